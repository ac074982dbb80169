//! An undo log that does not borrow the ledger, so that searches can run while it is open.

use crate::cluster::{HostId, Ledger, Need, Occupant};

enum Step {
    Took(Occupant),
    Lifted(Occupant),
    /// With the pods that the host had room for.
    Closed(HostId, u32),
}

/// Changes to the ledger, which the caller must [undo](Self::undo).
#[derive(Default)]
#[must_use]
pub struct WhatIf(Vec<Step>);

impl WhatIf {
    pub fn take(&mut self, host: HostId, need: &Need, ledger: &mut Ledger) {
        self.0
            .push(Step::Took(Occupant::arrive(host, need.clone(), ledger)));
    }

    /// Takes a need as a plan would, on the partly used card that it names.
    pub fn take_shared(
        &mut self,
        host: HostId,
        need: Need,
        shared: Option<u16>,
        ledger: &mut Ledger,
    ) {
        let cards = ledger.take(host, &need, shared);
        self.0.push(Step::Took(Occupant { host, need, cards }));
    }

    pub fn lift(&mut self, occupant: Occupant, ledger: &mut Ledger) {
        occupant.lift(ledger);
        self.0.push(Step::Lifted(occupant));
    }

    /// Lets nothing more onto a host, whatever leaves it.
    pub fn close(&mut self, id: HostId, ledger: &mut Ledger) {
        let pods = ledger.set_pod_limit(id, 0);
        self.0.push(Step::Closed(id, pods));
    }

    pub fn steps(&self) -> usize {
        self.0.len()
    }

    /// Undoes all but the first `kept` steps.
    pub fn undo_to(&mut self, kept: usize, ledger: &mut Ledger) {
        for step in self.0.drain(kept..).rev() {
            match step {
                Step::Took(occupant) => occupant.lift(ledger),
                Step::Lifted(occupant) => occupant.put_back(ledger),
                Step::Closed(id, pods) => _ = ledger.set_pod_limit(id, pods),
            }
        }
    }

    pub fn undo(mut self, ledger: &mut Ledger) {
        self.undo_to(0, ledger);
    }
}
