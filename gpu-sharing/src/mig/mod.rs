//! Which MIG instances a card can hold, and where.
//!
//! A [`Profile`] is a name. It does not fix how much of a card it takes: a [`Model`] turns it into
//! a [`Shape`], and [`plan`] finds shapes their places on cards of the model's [`Geometry`].
//!
//! ```
//! use gpu_sharing::mig::{self, Model};
//! use gpu_types::cluster::GpuType;
//!
//! let h100 = Model::of(&GpuType::new("NVIDIA-H100-80GB-HBM3"), None).unwrap();
//! let shape = h100.shape("3g.40gb".parse()?).unwrap();
//! let plan = mig::plan(h100.geometry(), &[], &[shape])?;
//! // The second half, because only the first can hold a 4g.
//! assert_eq!(plan.places[0].start, 4);
//! # Ok::<(), mig::Error>(())
//! ```

mod geometry;
mod model;
mod plan;
mod profile;
mod room;

pub use geometry::{Geometry, Occupancy, Shape};
pub use model::Model;
pub use plan::{MAX_INSTANCES, Place, Plan, plan};
pub use profile::Profile;

/// Why a name cannot be read, or a plan cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This text is not a profile's name.
    #[error("{0:?} is not a MIG profile; write one as in 3g.40gb or 1g.10gb+me")]
    Name(String),
    /// More than [`MAX_INSTANCES`] are wanted.
    #[error("a plan takes at most {MAX_INSTANCES} instances; plan fewer at a time")]
    TooMany,
    /// A wanted shape comes from a model with another geometry.
    #[error("the instances are for cards of different geometries; plan each model by itself")]
    MixedGeometries,
}
