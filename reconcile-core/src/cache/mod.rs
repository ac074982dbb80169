//! The objects that an informer holds, their indexes, and the delivery of changes.
//!
//! Nothing here knows an object's type, so it is compiled once. Every map keeps insertion order,
//! so the same history gives the same order of reads and events in every run.

mod entry;
mod mailbox;
mod object;
mod objects;
mod quarantined;
mod store;
mod version;

pub(crate) use self::entry::{Change, Entry, Owner, Uid};
pub(crate) use self::mailbox::{Mailbox, Message};
pub(crate) use self::object::{Codec, Decoded, Object};
pub(crate) use self::objects::{IndexFn, Indexed, Listing};
pub use self::quarantined::Quarantined;
pub(crate) use self::store::{Cache, Sink};
pub(crate) use self::version::Version;
