//! What the tests of the scheduler, the operator and gpuctl share.
//!
//! It depends on none of the crates that it tests, so the checker cannot share a mistake with them.

#[cfg(feature = "cluster")]
pub mod chart;
#[cfg(feature = "cluster")]
pub mod checker;
pub mod dra;
pub mod manual;
#[cfg(feature = "cluster")]
pub mod node;
#[cfg(feature = "cluster")]
pub mod story;

use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder of what an earlier release stored in a cluster. `scripts/upgrade` writes it.
pub fn upgrade_fixtures() -> PathBuf {
    repository().join("gpujob-testkit/fixtures/upgrade")
}
