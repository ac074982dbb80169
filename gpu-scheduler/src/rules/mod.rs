//! What a gang may have, given its queue and the nominations of others. The actions ask these rules,
//! which leave the state as they found it.

pub mod backfill;
pub mod limits;
pub mod mixing;
pub mod relocation;
pub mod room;
pub mod starvation;
mod volumes;
