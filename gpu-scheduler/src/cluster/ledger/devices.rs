//! Who has the DRA devices of one node: claims, and placed workers that have no claim yet.

use std::sync::Arc;

use gpu_types::cluster::{Allocated, Device, NodeDevices, ResourceClaim};

use super::{
    allocator::Gpus,
    layout::{Layout, Usage},
    need::Portion,
    picks::Picks,
    supply::Supply,
    wish::{ClaimKey, Lack, Wish},
};
use crate::model::CardList;

/// Stands for a worker's devices once its claim is allocated, since the claim then counts for them.
pub const CLAIMED: &[u16] = &[u16::MAX];

/// `usage` is worked out from the lists of workers and claims after every change. So nothing is
/// lost when the driver publishes other devices, and any change can be undone exactly.
#[derive(Clone, Default)]
pub struct Devices {
    pub layout: Layout,
    /// The layout before the ResourceSlices last went away, which still says how large devices are.
    withdrawn: Layout,
    /// The devices that the numbers in a [`CardList`] stand for: a pool and a name, which outlive any
    /// layout, and the index that the device has now.
    handles: Vec<(String, String, Option<usize>)>,
    /// The placed workers. One without handles found too few devices free, and gets the next that are.
    pub(super) workers: Vec<(Arc<Portion>, CardList)>,
    /// What is kept for their own claims.
    pub picks: Picks,
    grants: Vec<Grant>,
    /// The claims of the pods that are bound here, once for each pod.
    pub(super) claims_in_use: Vec<ClaimKey>,
    pub usage: Usage,
    plugin_in_use: bool,
    /// Whether no GPU may be given out.
    closed: bool,
}

/// An allocated claim.
#[derive(Clone)]
struct Grant {
    claim: Arc<ResourceClaim>,
    devices: Vec<(usize, Option<Vec<u64>>)>,
    /// Whether it ends with its pods, and those have all been bound. It then counts only as long as
    /// they do: the operator takes its devices back before it allocates them again.
    follows_pod: bool,
}

impl Grant {
    fn is(&self, (namespace, name): &ClaimKey) -> bool {
        self.claim.name == *name && self.claim.namespace == *namespace
    }
}

impl Devices {
    pub fn publish(&mut self, published: Arc<NodeDevices>) {
        if self.layout.published != published {
            let old = std::mem::replace(&mut self.layout, Layout::new(published));
            if self.layout.published.cards.is_empty() && !old.published.cards.is_empty() {
                self.withdrawn = old;
            }
            self.picks.publish(&self.layout);
            for (pool, name, at) in &mut self.handles {
                *at = self.layout.published.find(pool, name);
            }
            for grant in &mut self.grants {
                grant.devices = resolve(&grant.claim, &self.layout.published);
            }
        }
    }

    /// Replaces the claims that are allocated here.
    pub fn set_claims(&mut self, claims: Vec<Arc<ResourceClaim>>) {
        self.picks.tidy();
        let mut old = std::mem::take(&mut self.grants);
        for claim in claims {
            let same = |grant: &Grant| {
                let known = &grant.claim;
                (&known.name, &known.namespace, &known.uid)
                    == (&claim.name, &claim.namespace, &claim.uid)
                    && known.all_devices().eq(claim.all_devices())
                    && claim
                        .reserved_for
                        .iter()
                        .all(|it| known.is_reserved_for(&it.uid))
            };
            self.grants.push(match old.iter().position(same) {
                Some(at) => Grant {
                    claim,
                    ..old.swap_remove(at)
                },
                None => Grant {
                    devices: resolve(&claim, &self.layout.published),
                    claim,
                    follows_pod: false,
                },
            });
        }
    }

    pub fn has_claimed_gpus(&self) -> bool {
        self.grants.iter().any(|it| !it.claim.devices.is_empty())
    }

    fn is_live(&self, grant: &Grant) -> bool {
        !grant.follows_pod || self.claims_in_use.iter().any(|key| grant.is(key))
    }

    /// The claims that no longer count, but for workers' own, which the operator deletes.
    pub fn lingering(&self) -> impl Iterator<Item = ClaimKey> {
        let spent = self
            .grants
            .iter()
            .filter(|it| !self.is_live(it) && it.claim.worker.is_none());
        spent.map(|it| (it.claim.namespace.clone(), it.claim.name.clone()))
    }

    fn gpus(&self, allowed: bool, now: bool) -> Gpus {
        if allowed && !(now && self.closed) {
            Gpus::Bounded
        } else {
            Gpus::None
        }
    }

    /// See [`Picks::count`]. Unless `gpus` allows it, no GPU is given out.
    pub fn wishes(&self, wish: &Wish, gpus: bool, now: bool, most: u64) -> (u64, Option<Lack>) {
        let usage = now.then_some(&self.usage);
        self.picks
            .count(&self.layout, usage, wish, self.gpus(gpus, now), most)
    }

    pub fn choose_picks(&mut self, wish: &Wish, gpus: bool) -> Option<CardList> {
        let gpus = self.gpus(gpus, true);
        self.picks.choose(&self.layout, &self.usage, wish, gpus)
    }

    /// Brings `usage` up to date. While pods have cards of a device plugin, no device is given out,
    /// because nothing says which cards those are.
    pub fn settle(&mut self, supply: &Supply, plugin_in_use: bool) {
        for grant in self.grants.iter_mut().filter(|grant| !grant.follows_pod) {
            let users = self
                .claims_in_use
                .iter()
                .filter(|key| grant.is(key))
                .count();
            let claim = &grant.claim;
            grant.follows_pod = users >= claim.reserved_for.len().max(1)
                && (claim.worker.is_some() || claim.has_finalizer());
        }
        let mut usage = self.claimed(|_| true);
        for (portion, handles) in &self.workers {
            for at in self.indexes(handles) {
                self.layout.allocate(&mut usage, at, portion.amounts());
            }
        }
        self.picks.add_to(&mut usage, &self.layout);
        let mut debts = self.workers.iter().filter(|(_, cards)| cards.is_empty());
        let covered = debts.all(|(portion, _)| self.pick(&mut usage, portion, supply).is_some());
        self.plugin_in_use = plugin_in_use;
        (self.usage, self.closed) = (usage, plugin_in_use || !covered);
    }

    fn claimed(&self, counts: impl Fn(&Grant) -> bool) -> Usage {
        let mut usage = self.layout.idle();
        for grant in self
            .grants
            .iter()
            .filter(|it| self.is_live(it) && counts(it))
        {
            for (at, amounts) in &grant.devices {
                self.layout.allocate(&mut usage, *at, amounts.as_deref());
            }
        }
        usage
    }

    fn pick(&self, usage: &mut Usage, portion: &Portion, supply: &Supply) -> Option<Vec<usize>> {
        let (devices, amounts) = (supply.devices_of(portion.product), portion.amounts());
        let picks = (0..portion.count).map(|_| {
            let at = self.layout.choose(usage, devices, amounts)?;
            self.layout.allocate(usage, at, amounts);
            Some(at)
        });
        picks.collect()
    }

    /// How many allocations of `amounts` a product's devices take, now or when nothing runs.
    pub fn count(&self, devices: &[usize], amounts: Option<&[u64]>, now: bool) -> u64 {
        match now {
            true if self.closed => 0,
            true => self.layout.count(&self.usage, devices, amounts),
            false => self.layout.count(&self.layout.idle(), devices, amounts),
        }
    }

    /// The handles of the devices that a new worker should get, or none if too few are free.
    pub fn choose(&mut self, portion: &Portion, supply: &Supply) -> CardList {
        let picked = self.pick(&mut self.usage.clone(), portion, supply);
        let picked = picked.filter(|_| !self.closed).unwrap_or_default();
        picked.into_iter().map(|at| self.handle(at)).collect()
    }

    fn handle(&mut self, at: usize) -> u16 {
        let known = self.handles.iter().position(|handle| handle.2 == Some(at));
        known.unwrap_or_else(|| {
            let device = &self.layout.published.devices[at];
            let (pool, name) = (device.pool.clone(), device.name.clone());
            self.handles.push((pool, name, Some(at)));
            self.handles.len() - 1
        }) as u16
    }

    fn indexes(&self, handles: &[u16]) -> impl Iterator<Item = usize> {
        let indexes = handles.iter();
        indexes.filter_map(|handle| self.handles.get(usize::from(*handle))?.2)
    }

    /// Adds a placed worker, or removes it.
    pub fn book(&mut self, portion: &Arc<Portion>, handles: &[u16], arrives: bool) {
        let worker = (portion.clone(), CardList::from_slice(handles));
        if arrives {
            self.workers.push(worker);
        } else if let Some(at) = self.workers.iter().rposition(|other| *other == worker) {
            self.workers.remove(at);
        }
    }

    /// The card of each device.
    pub fn cards(&self, handles: &[u16]) -> CardList {
        let devices = &self.layout.published.devices;
        let cards = self.indexes(handles).map(|at| devices[at].card as u16);
        cards.collect()
    }

    /// What a worker's claim must be given. A shareable device that it has to itself is a share of
    /// everything.
    pub fn allocation(&self, portion: &Portion, handles: &[u16]) -> Vec<Allocated> {
        let devices = &self.layout.published.devices;
        let allocated = self.indexes(handles).map(|at| {
            let device = &devices[at];
            let consumed = device.capacities.iter().enumerate().map(|(at, capacity)| {
                let amount = portion.amounts().and_then(|amounts| amounts.get(at));
                (capacity.name.clone(), *amount.unwrap_or(&capacity.total))
            });
            let consumed = device.shareable.then(|| consumed.collect());
            Allocated::new(&device.pool, &device.name, consumed)
        });
        allocated.collect()
    }

    /// Whether a claim's devices are all still offered, and clear of every other claim.
    pub fn is_sound(&self, key: &ClaimKey) -> bool {
        let Some(grant) = self.grants.iter().find(|grant| grant.is(key)) else {
            return false;
        };
        let mut usage = self.claimed(|other| !other.is(key));
        // Any other claim than a worker's may tolerate a taint.
        let is_usable =
            |at: usize| self.layout.published.devices[at].usable || grant.claim.worker.is_none();
        (!self.plugin_in_use || grant.claim.devices.is_empty())
            && grant.devices.len() == grant.claim.all_devices().count()
            && grant.devices.iter().all(|(at, amounts)| {
                let has_room = self.layout.room(&usage, *at, amounts.as_deref()) > 0;
                self.layout.allocate(&mut usage, *at, amounts.as_deref());
                has_room && is_usable(*at)
            })
    }

    /// An allocated device as it was last published, and the billionths of a card that are allocated.
    pub fn describe(&self, allocated: &Allocated) -> Option<(&Device, u64)> {
        [&self.layout, &self.withdrawn].iter().find_map(|layout| {
            let at = layout.published.find(&allocated.pool, &allocated.device)?;
            let device = &layout.published.devices[at];
            let amounts = device.amounts(allocated);
            Some((device, layout.billionths(at, amounts.as_deref())))
        })
    }
}

fn resolve(claim: &ResourceClaim, published: &NodeDevices) -> Vec<(usize, Option<Vec<u64>>)> {
    let devices = claim.all_devices().filter_map(|allocated| {
        let at = published.find(&allocated.pool, &allocated.device)?;
        Some((at, published.devices[at].amounts(allocated)))
    });
    devices.collect()
}
