//! What is free on a host, measured so that a placeholder can take it.

use std::sync::Arc;

use gpu_types::cluster::{Constraints, Resources};

use super::ledger::{HostId, Ledger, Need, Portion, ProductId, ResourceId, Source};
use crate::model::{BILLION, Cards};

/// The plain amounts that are free on a host: no port, volume or part of a card.
pub struct Free {
    cpu: u64,
    memory: u64,
    others: Vec<(ResourceId, u64)>,
    /// Whole DRA devices, which are no resource, with their product.
    devices: Option<(u16, ProductId)>,
}

impl Free {
    /// Measures the resources that any of these needs takes.
    pub fn of<'a>(host: HostId, needs: impl Iterator<Item = &'a Need>, ledger: &Ledger) -> Self {
        let (mut resources, mut product) = (Vec::new(), None);
        let (mut cpu, mut memory) = (false, false);
        for need in needs {
            (cpu, memory) = (cpu || need.cpu > 0, memory || need.memory > 0);
            resources.extend(need.others.iter().map(|(resource, _)| *resource));
            match need
                .portion
                .as_ref()
                .map(|portion| (&portion.source, portion.product))
            {
                Some((Source::Devices(_), _)) if need.cards == Cards::NONE => {}
                Some((Source::Devices(_), whole)) => product = Some(whole),
                _ => resources.extend((need.billionths() > 0).then_some(need.card_resource)),
            }
        }
        resources.sort_unstable();
        resources.dedup();
        let free = |resource| (resource, ledger.host(host).other(resource).free());
        let room = ledger.room(host);
        Self {
            cpu: if cpu { room.cpu } else { 0 },
            memory: if memory { room.memory } else { 0 },
            others: resources.into_iter().map(free).collect(),
            devices: product.map(|product| (room.cards, product)),
        }
    }

    pub fn is_nothing(&self) -> bool {
        (self.cpu, self.memory) == (0, 0)
            && self.others.iter().all(|(_, amount)| *amount == 0)
            && self.devices.is_none_or(|(cards, _)| cards == 0)
    }

    /// A need for what was free when this was measured and is not now, if anything.
    pub fn lost(mut self, host: HostId, ledger: &mut Ledger) -> Option<Need> {
        let room = ledger.room(host);
        self.cpu = self.cpu.saturating_sub(room.cpu);
        self.memory = self.memory.saturating_sub(room.memory);
        for (resource, amount) in &mut self.others {
            *amount = amount.saturating_sub(ledger.host(host).other(*resource).free());
        }
        if let Some((cards, _)) = &mut self.devices {
            *cards = cards.saturating_sub(room.cards);
        }
        self.into_need(ledger)
    }

    /// A need for `cards` of the whole cards that another need takes some of.
    pub fn cards(cards: u16, like: &Need, ledger: &mut Ledger) -> Option<Need> {
        let devices = like.uncounted().map(|portion| (cards, portion.product));
        let others = Vec::from_iter(
            devices
                .is_none()
                .then_some((like.card_resource, cards.into())),
        );
        let free = Self {
            cpu: 0,
            memory: 0,
            others,
            devices,
        };
        free.into_need(ledger).filter(|_| like.cards != Cards::NONE)
    }

    fn into_need(mut self, ledger: &mut Ledger) -> Option<Need> {
        self.others.retain(|(_, amount)| *amount > 0);
        let devices = self.devices.filter(|(cards, _)| *cards > 0);
        let any = self.cpu > 0 || self.memory > 0 || !self.others.is_empty() || devices.is_some();
        any.then(|| {
            let requests = Resources::new(self.cpu, self.memory);
            let mut need = Need::new(&requests, &Constraints::default(), "", &mut ledger.catalog);
            need.others.extend(self.others);
            if let Some((cards, product)) = devices {
                need.cards = Cards::Whole(cards.into());
                need.portion = Some(Arc::new(Portion {
                    product,
                    count: cards.into(),
                    billionths: u64::from(cards) * BILLION,
                    source: Source::Devices(None),
                }));
            }
            need
        })
    }
}
