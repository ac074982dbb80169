//! A need together with the host and the cards that it has taken.

use super::ledger::{HostId, Ledger, Need};
use crate::model::CardList;

/// A pod, a placed worker or a placeholder that has room on a host.
#[derive(Clone)]
pub struct Occupant {
    pub host: HostId,
    pub need: Need,
    pub cards: CardList,
}

impl Occupant {
    pub fn arrive(host: HostId, need: Need, ledger: &mut Ledger) -> Self {
        let shared = ledger.host(host).tightest_part(need.cards);
        let cards = ledger.take(host, &need, shared);
        Self { host, need, cards }
    }

    pub fn lift(&self, ledger: &mut Ledger) {
        ledger.give_back(self.host, &self.need, &self.cards);
    }

    /// Undoes [`lift`](Self::lift). Its cards must not have been given out in between.
    pub fn put_back(&self, ledger: &mut Ledger) {
        ledger.retake(self.host, &self.need, &self.cards);
    }
}
