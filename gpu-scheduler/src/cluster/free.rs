//! What is free on a host, measured so that a placeholder can take it.

use gpu_types::cluster::{Constraints, Resources};

use super::ledger::{HostId, Ledger, Need, ProductId, ResourceId};
use crate::model::Cards;

/// The plain amounts that are free on a host: no port, volume or part of a card.
#[derive(Default)]
pub struct Free {
    cpu: u64,
    memory: u64,
    others: Vec<(ResourceId, u64)>,
    /// How many whole DRA devices, which are no resource, of which product.
    devices: u16,
    product: ProductId,
}

impl Free {
    /// Measures the resources that any of these needs takes.
    pub fn of<'a>(host: HostId, needs: impl Iterator<Item = &'a Need>, ledger: &Ledger) -> Self {
        let (mut free, room) = (Self::default(), ledger.room(host));
        let mut resources = Vec::new();
        for need in needs {
            if need.cpu > 0 {
                free.cpu = room.cpu;
            }
            if need.memory > 0 {
                free.memory = room.memory;
            }
            resources.extend(need.others.iter().map(|(resource, _)| *resource));
            match need.portion.as_deref().filter(|it| it.is_of_devices()) {
                Some(_) if need.cards == Cards::NONE => {}
                Some(whole) => (free.devices, free.product) = (room.cards, whole.product),
                None => resources.extend((need.billionths() > 0).then_some(need.card_resource)),
            }
        }
        resources.sort_unstable();
        resources.dedup();
        let measure = |resource| (resource, ledger.host(host).other(resource).free());
        free.others.extend(resources.into_iter().map(measure));
        free
    }

    pub fn is_nothing(&self) -> bool {
        (self.cpu, self.memory, self.devices) == (0, 0, 0)
            && self.others.iter().all(|(_, amount)| *amount == 0)
    }

    /// A need for what was free when this was measured and is not now, if anything.
    pub fn lost(mut self, host: HostId, ledger: &mut Ledger) -> Option<Need> {
        let room = ledger.room(host);
        self.cpu = self.cpu.saturating_sub(room.cpu);
        self.memory = self.memory.saturating_sub(room.memory);
        self.devices = self.devices.saturating_sub(room.cards);
        for (resource, amount) in &mut self.others {
            *amount = amount.saturating_sub(ledger.host(host).other(*resource).free());
        }
        (!self.is_nothing()).then(|| self.into_need(ledger))
    }

    /// A need for `cards` of the whole cards that another need takes some of.
    pub fn cards(cards: u16, like: &Need, ledger: &mut Ledger) -> Option<Need> {
        let mut free = Self::default();
        match like.uncounted() {
            Some(portion) => (free.devices, free.product) = (cards, portion.product),
            None => free.others.push((like.card_resource, cards.into())),
        }
        (cards > 0 && like.cards != Cards::NONE).then(|| free.into_need(ledger))
    }

    fn into_need(mut self, ledger: &mut Ledger) -> Need {
        let requests = Resources::new(self.cpu, self.memory);
        let mut need = Need::new(&requests, &Constraints::default(), "", &mut ledger.catalog);
        self.others.retain(|(_, amount)| *amount > 0);
        need.others.extend(self.others);
        if self.devices > 0 {
            need.cards = Cards::Whole(self.devices.into());
            need.take_devices(self.product);
        }
        need
    }
}
