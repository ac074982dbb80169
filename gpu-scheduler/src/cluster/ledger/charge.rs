//! What a worker's GPUs count for in a quota: billionths of a card, rounded down.

use super::{Catalog, GpuCapacity, Host, HostId, Ledger, Need, ProductId, ResourceId, Room};
use crate::model::{BILLION, CARD};

const THOUSANDTH: u64 = BILLION / CARD as u64;

impl Need {
    /// The charge for the GPUs that the scheduler chooses, on whichever host.
    pub fn billionths(&self) -> u64 {
        match &self.portion {
            Some(portion) => portion.billionths,
            None => self.cards.thousandths() * THOUSANDTH,
        }
    }
}

impl Ledger {
    /// The product and the amount of the GPUs that a placed worker or a bound pod has on a host.
    pub fn charge(&self, id: HostId, need: &Need) -> Option<(ProductId, u64)> {
        let host = self.host(id);
        let product = need.portion.as_ref().map(|portion| portion.product);
        let chosen = (product.unwrap_or(host.supply.whole), need.billionths());
        let requested = need.others.iter().filter_map(|&(resource, units)| {
            let mut offers = host.plugin_offers(&self.catalog);
            let (product, _, each) = offers.find(|(_, offered, _)| *offered == resource)?;
            Some((product, each.saturating_mul(units)))
        });
        let claims = need.ties.iter().flat_map(|ties| &ties.device_claims);
        let claimed = claims.filter_map(|key| host.devices.as_ref()?.charge(key, &host.supply));
        let all = [chosen].into_iter().chain(requested).chain(claimed);
        all.filter(|(_, amount)| *amount > 0)
            .reduce(|(product, sum), (_, more)| (product, sum.saturating_add(more)))
    }
}

impl Host {
    /// The product behind each GPU resource of its device plugin, and the billionths in a unit.
    fn plugin_offers(
        &self,
        catalog: &Catalog,
    ) -> impl Iterator<Item = (ProductId, ResourceId, u64)> {
        let whole = self.supply.whole;
        self.supply.pieces.iter().filter_map(move |&id| {
            let product = catalog.product(id)?;
            let each = product.piece.as_ref()?.billionths;
            let is_whole = catalog.product(whole).map(|it| it.resource) == Some(product.resource);
            Some((if is_whole { whole } else { id }, product.resource, each))
        })
    }

    /// Its physical cards, and how much of them is taken.
    #[inline]
    pub fn gpu_capacity(&self, room: &Room, catalog: &Catalog) -> GpuCapacity {
        let whole = u64::from(self.capacity.cards);
        let Some(cards) = self.supply.shared_cards else {
            let opened = (whole - u64::from(room.cards)) * u64::from(CARD);
            let free = self.parts.iter().map(|part| u64::from(part.free));
            return GpuCapacity {
                cards: whole,
                allocated_thousandths: opened.saturating_sub(free.sum()),
            };
        };
        let allocated = match self.devices.as_ref().filter(|_| self.by_claims()) {
            Some(devices) => devices.allocated(),
            None => {
                let each = self.plugin_offers(catalog).map(|(_, resource, each)| {
                    let account = self.other(resource);
                    (account.total - account.free()).saturating_mul(each)
                });
                each.fold(0, u64::saturating_add)
            }
        };
        let cards = cards.min(u16::MAX.into());
        GpuCapacity {
            cards,
            // Three thirds, each rounded down, are a whole card.
            allocated_thousandths: (allocated.min(cards * BILLION) + THOUSANDTH / 2) / THOUSANDTH,
        }
    }
}
