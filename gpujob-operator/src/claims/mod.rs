mod allocate;
mod release;

pub(crate) use self::allocate::{Refusal, Wanted, allocate_all, is_ready};
pub(crate) use self::release::install;
