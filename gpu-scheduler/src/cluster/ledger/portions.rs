//! A host's account of the GPUs that are not a device plugin's whole cards.

use std::sync::Arc;

use gpu_types::cluster::{Node, Vendor};

use super::{
    BILLION, CardList, Catalog, Host, Need, Portion, Source, pools::Pools, supply::Supply,
};

impl Host {
    /// Whether its cards are given out through DRA.
    pub fn by_claims(&self) -> bool {
        !self.supply.devices.is_empty()
    }

    /// Finds out what a node offers. The cards of one that publishes both ways are given out by
    /// its device plugin, unless a claim holds one of them: the plugin would not keep clear of that.
    pub(super) fn restock(&mut self, node: &Node, pools: &Pools, catalog: &mut Catalog) {
        let published = pools.devices_on(&node.name);
        let gpus = node.gpus();
        let has_plugin = gpus.as_ref().is_some_and(|gpus| !gpus.offers.is_empty());
        // Claims outlive slices, which the kubelet removes while their driver is upgraded.
        let claims = pools.claims_on(&node.name);
        let has_dra = published.is_some() || !claims.is_empty();
        let by_claims = has_dra && (!has_plugin || !claims.is_empty());
        self.publishes_twice = has_plugin && has_dra;
        if has_dra || self.devices.is_some() {
            let devices = self.devices.get_or_insert_default();
            devices.publish(published.unwrap_or_default());
            devices.set_claims(claims);
            if by_claims {
                self.supply = Supply::of_devices(&devices.layout, catalog);
                return;
            }
        }
        if let Some(gpus) = gpus {
            self.supply = Supply::of_plugin(&gpus, node.divisible, catalog);
        }
    }

    /// Must follow every change.
    pub(super) fn settle(&mut self, catalog: &Catalog) {
        if let Some(mut devices) = self.devices.take() {
            let mut in_use = self.resources_in_use().map(|id| catalog.resource_name(id));
            let plugin_in_use =
                in_use.any(|name| Vendor::of_resource(name) == Some(Vendor::Nvidia));
            drop(in_use);
            devices.settle(&self.supply, plugin_in_use);
            self.devices = Some(devices);
        }
    }

    /// How many whole cards its DRA devices give, now or when nothing runs.
    pub(super) fn claimable_cards(&self, now: bool) -> u16 {
        let cards = self.supply.devices_of(self.supply.whole);
        let count = self.devices.as_ref().map(|it| it.count(cards, None, now));
        count.unwrap_or(0) as u16
    }

    /// How many workers with this portion it takes, now or when nothing runs.
    pub fn portions(&self, need: &Need, portion: &Portion, now: bool) -> u64 {
        let units = match &self.devices {
            Some(devices) if matches!(portion.source, Source::Devices(_)) => {
                let like = self.supply.devices_of(portion.product);
                devices.count(like, portion.amounts(), now)
            }
            _ if now => self.other(need.card_resource).free(),
            _ => self.other(need.card_resource).total,
        };
        units / portion.count
    }

    /// What a new worker with this portion would hold.
    pub(super) fn choose(&mut self, portion: &Portion) -> CardList {
        match &mut self.devices {
            Some(devices) if portion.source != Source::Units => {
                devices.choose(portion, &self.supply)
            }
            _ => CardList::new(),
        }
    }

    pub(super) fn book_portion(
        &mut self,
        need: &Need,
        portion: &Arc<Portion>,
        held: &[u16],
        sign: i128,
    ) {
        if portion.source == Source::Units {
            return self.account(need.card_resource).book(portion.count, sign);
        }
        let devices = self.devices.get_or_insert_default();
        match sign {
            1 => devices.add_worker(portion, held),
            _ => devices.remove_worker(portion, held),
        }
    }

    /// The indexes of the cards behind what a worker has just taken.
    pub(super) fn card_indexes(&self, need: &Need, held: &[u16]) -> CardList {
        match (need.uncounted(), &self.devices) {
            (None, _) => CardList::from_slice(held),
            (Some(portion), Some(devices)) if portion.source != Source::Units => {
                devices.cards(held)
            }
            (Some(portion), _) => {
                // The plugin chooses. This pretends that it fills one card after the other.
                let units = self.other(need.card_resource);
                let before = (units.total - units.free()).saturating_sub(portion.count);
                let each = u128::from(portion.billionths / portion.count);
                let filled = (u128::from(before) * each + each / 2) / u128::from(BILLION);
                let last = self.supply.shared_cards.unwrap_or(0).saturating_sub(1);
                let card = (filled + u128::from(self.capacity.cards)).min(last.into());
                CardList::from_slice(&[card as u16])
            }
        }
    }
}
