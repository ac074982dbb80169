//! The changes to room and quota that a search can try out in a [transaction](crate::txn).

use std::ops::Range;

use super::State;
use crate::{
    cluster::{self, HostId, Need, Occupant},
    model::GangId,
    nominations::Site,
    quota::{Account, Amounts, QueueId},
    txn::{Reversible, Txn},
};

/// A transaction on the whole state. `state.begin()` opens one.
pub type WhatIf<'a> = Txn<'a, State>;

pub enum Change {
    Room(cluster::Change),
    /// Adds to an account of a queue, or else subtracts from it.
    Quota(Account, QueueId, Amounts, bool),
    /// Sets a gang's entry in [`State::evicted`].
    Evicted(GangId, Option<u32>),
}

impl From<cluster::Change> for Change {
    fn from(change: cluster::Change) -> Self {
        Self::Room(change)
    }
}

impl Reversible for State {
    type Change = Change;

    fn apply(&mut self, change: Change) -> Change {
        match change {
            Change::Room(change) => Change::Room(self.cluster.apply(change)),
            Change::Quota(account, queue, amounts, adds) => {
                self.quota.book(account, queue, &amounts, adds);
                Change::Quota(account, queue, amounts, !adds)
            }
            Change::Evicted(id, from) => {
                let before = match from {
                    Some(rank) => self.evicted.insert(id.clone(), rank),
                    None => self.evicted.remove(&id),
                };
                Change::Evicted(id, before)
            }
        }
    }
}

impl WhatIf<'_> {
    pub fn take(&mut self, host: HostId, need: &Need) {
        self.make(cluster::Change::take(host, need, &self.cluster));
    }

    /// Keeps the changes, which must all be to room. Returns those that would undo them.
    pub fn commit_room(self) -> Vec<cluster::Change> {
        let room = self.commit().into_iter().filter_map(|change| match change {
            Change::Room(change) => Some(change),
            _ => None,
        });
        room.collect()
    }

    /// Lets nothing more onto a host, whatever leaves it.
    pub fn close(&mut self, host: HostId) {
        self.make(cluster::Change::close(host));
    }

    /// Takes what a site's workers need of one host, and says whether they all fitted.
    pub fn occupy(&mut self, site: &Site, host: HostId) -> bool {
        site.workers_on(host).fold(true, |fitted, fit| {
            let fits = self.placer.accepts(fit, host, &self.cluster);
            self.take(host, &fit.need);
            fitted && fits
        })
    }

    /// Takes down the fence on a host, so that it shows only what really occupies it.
    pub fn unfence(&mut self, host: HostId) {
        if let Some(fence) = self.outlook.fence(host).cloned() {
            self.make(cluster::Change::GiveBack(fence));
        }
    }

    /// Frees the room of some ranks of a placed gang, and returns how many held any.
    pub fn vacate(&mut self, id: &str, ranks: Range<u32>) -> usize {
        let running = &self.running;
        let occupied = running[id].assignment.occupied(ranks, &running.pods);
        let occupants: smallvec::SmallVec<[_; 1]> = occupied.map(Occupant::from).collect();
        let vacate = |occupant| self.make(cluster::Change::GiveBack(occupant));
        occupants.into_iter().map(vacate).count()
    }

    /// Has inter-pod terms overlook a placed gang's workers from this rank up.
    pub fn mark_evicted(&mut self, id: &GangId, from: u32) {
        self.make(Change::Evicted(id.clone(), Some(from)));
    }

    /// Charges a queue as for a gang that starts.
    pub fn charge(&mut self, queue: QueueId, charge: &Amounts, shielded: bool) {
        let add = |account| Change::Quota(account, queue, charge.clone(), true);
        self.make(add(Account::Used));
        if shielded {
            self.make(add(Account::Shielded));
        }
    }

    /// Takes no more than the account has. Otherwise undoing it would leave the excess charged for good.
    pub fn refund(&mut self, account: Account, queue: QueueId, charge: Amounts) {
        let there = self.quota.account(account, queue);
        let is_there = |(column, amount)| amount <= there.get(column);
        debug_assert!(charge.iter().all(is_there), "a charge is refunded twice");
        let charge = charge.least(there.clone());
        self.make(Change::Quota(account, queue, charge, false));
    }
}
