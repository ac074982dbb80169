//! The writes that nearly every reconciler makes: its children, and its own status.

mod children;
mod owned;
mod status;

pub use self::children::Children;
pub use self::owned::{ChildTaken, adopt_owned, apply_owned};
pub use self::status::{WithStatus, set_status};
