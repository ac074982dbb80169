//! The free room that is kept for the gangs that are stopping in order to move.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    cluster::{HostId, Occupant},
    model::GangId,
    placement::Fit,
};

/// Where each worker of a gang is to go, and what it needs there.
pub type Destination = Vec<(HostId, Arc<Fit>)>;

/// By gang, the placeholders that take its new room until it waits again.
#[derive(Default)]
pub struct Moves(pub BTreeMap<GangId, Vec<Occupant>>);

impl Moves {
    pub fn placeholders(&self) -> impl Iterator<Item = &Occupant> {
        self.0.values().flatten()
    }
}
