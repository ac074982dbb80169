//! The ResourceClaims of the pods that this scheduler binds.

mod allocate;
mod own;
mod release;

pub(crate) use self::allocate::{Refusal, Wanted, allocate_all, is_ready};
pub(crate) use self::own::{create_extended, deallocate, reserve, unreserve};
pub(crate) use self::release::install;
