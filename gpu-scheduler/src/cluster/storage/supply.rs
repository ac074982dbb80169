//! The volumes that no claim has yet, and the room that provisioners have for new ones.

use std::collections::{BTreeMap, BTreeSet};

use gpu_types::cluster::{CsiDriver, Node, StorageCapacity, StorageClass, Volume};

use crate::{
    Map,
    cluster::ledger::{Anchor, ClaimKey, Unbound, anchor},
    set_presence,
};

/// Names by their storage class, and by labels of which a node that reaches them has one.
#[derive(Default)]
struct Index<T>(Map<String, Map<Option<Anchor>, BTreeSet<T>>>);

impl<T: Ord + Clone> Index<T> {
    fn track(&mut self, class: &str, labels: Option<Vec<(&str, &str)>>, name: T, present: bool) {
        let anchors = labels.map_or(vec![None], |it| {
            it.into_iter()
                .map(|(key, value)| Some(anchor(key, value)))
                .collect()
        });
        let by_label = self.0.entry(class.into()).or_default();
        for anchor in anchors {
            let names = by_label.entry(anchor).or_default();
            set_presence(names, name.clone(), present);
            if names.is_empty() {
                by_label.remove(&anchor);
            }
        }
        if by_label.is_empty() {
            self.0.remove(class);
        }
    }

    /// At least those of a class that a node reaches.
    fn near<'a>(&'a self, class: &str, node: &'a Node) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.0.get(class).into_iter().flat_map(|by_label| {
            let anchors = node
                .labels
                .iter()
                .map(|(key, value)| Some(anchor(key, value)));
            anchors
                .chain([None])
                .filter_map(|it| by_label.get(&it))
                .flatten()
        })
    }
}

#[derive(Default)]
pub struct Supply {
    volumes: Map<String, Volume>,
    vacant: Index<String>,
    /// The volume that is kept for a claim which is not bound to it yet.
    kept: Map<ClaimKey, String>,
    capacities: Map<ClaimKey, StorageCapacity>,
    reachable: Index<ClaimKey>,
    pub drivers: Map<String, CsiDriver>,
}

impl Supply {
    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.volumes.get(name)
    }

    pub fn kept_for(&self, claim: &ClaimKey) -> Option<&Volume> {
        self.volume(self.kept.get(claim)?)
    }

    /// Sets or removes a volume, and says whether that has changed it.
    pub fn set_volume(&mut self, name: &str, new: Option<&Volume>) -> bool {
        let old = self.volumes.remove(name);
        for (volume, present) in [(old.as_ref(), false), (new, true)] {
            let Some((volume, vacancy)) = volume.and_then(|it| Some((it, it.vacancy.as_ref()?)))
            else {
                continue;
            };
            match &vacancy.kept_for {
                Some(claim) if present => _ = self.kept.insert(claim.clone(), name.into()),
                Some(claim) => _ = self.kept.remove(claim),
                None => {
                    let labels = volume.reach.last().and_then(|it| it.required_labels());
                    self.vacant
                        .track(&vacancy.class, labels, name.into(), present);
                }
            }
        }
        self.volumes.extend(new.map(|it| (name.into(), it.clone())));
        old.as_ref() != new
    }

    /// The same for a CSIStorageCapacity.
    pub fn set_capacity(&mut self, key: ClaimKey, new: Option<&StorageCapacity>) -> bool {
        let old = self.capacities.remove(&key);
        for (capacity, present) in [(old.as_ref(), false), (new, true)] {
            if let Some(StorageCapacity {
                class,
                nodes: Some(nodes),
                ..
            }) = capacity
            {
                let labels = nodes.required().last().map(|it| vec![it]);
                self.reachable.track(class, labels, key.clone(), present);
            }
        }
        self.capacities.extend(new.map(|it| (key, it.clone())));
        old.as_ref() != new
    }

    fn tracks_capacity(&self, class: &StorageClass) -> bool {
        let driver = class
            .provisioner
            .as_ref()
            .and_then(|it| self.drivers.get(it));
        driver.is_some_and(|it| it.tracks_capacity)
    }

    /// Whether a class makes any volume on any node that it allows, and has none ready.
    pub fn is_unlimited(&self, class: &StorageClass) -> bool {
        class.provisioner.is_some()
            && !self.tracks_capacity(class)
            && !self.vacant.0.contains_key(&class.name)
    }
}

/// Hands out the storage that one node reaches, to one worker after another.
pub struct Dealer<'a> {
    supply: &'a Supply,
    classes: &'a BTreeMap<String, StorageClass>,
    node: &'a Node,
    taken: Vec<&'a str>,
    /// By class, the bytes that earlier workers will have made.
    provisioned: Map<&'a str, u64>,
}

impl<'a> Dealer<'a> {
    pub fn new(
        supply: &'a Supply,
        classes: &'a BTreeMap<String, StorageClass>,
        node: &'a Node,
    ) -> Self {
        Self {
            supply,
            classes,
            node,
            taken: Vec::new(),
            provisioned: Map::default(),
        }
    }

    /// For each claim of one worker, the smallest volume that suits it or else `None` for a new one.
    /// The error is the index of a claim that gets neither. Small claims must come first.
    pub fn deal<'c>(
        &mut self,
        claims: impl Iterator<Item = (usize, &'c Unbound)>,
    ) -> Result<Vec<Option<&'a Volume>>, usize> {
        let (mut dealt, mut new) = (Vec::new(), Vec::new());
        for (at, claim) in claims {
            let volume = self.smallest(claim);
            match (volume, self.classes.get(&claim.class)) {
                (Some(volume), _) => self.taken.push(&volume.name),
                (None, Some(class)) if self.can_make(class, claim.request.bytes) => {
                    new.push((class, claim.request.bytes))
                }
                _ => return Err(at),
            }
            dealt.push(volume);
        }
        // kube-scheduler judges each claim of one pod by itself.
        for (class, bytes) in new {
            let sum = self.provisioned.entry(&class.name).or_default();
            *sum = sum.saturating_add(bytes);
        }
        Ok(dealt)
    }

    fn smallest(&self, claim: &Unbound) -> Option<&'a Volume> {
        let near = self
            .supply
            .vacant
            .near(&claim.class, self.node)
            .map(|name| &self.supply.volumes[name]);
        let free = near.filter(|it| {
            !self.taken.contains(&&*it.name) && it.reach.iter().all(|it| it.matches(self.node))
        });
        let sized = free.filter_map(|it| {
            Some((
                it.vacancy
                    .as_ref()
                    .filter(|it| it.suits(&claim.request))?
                    .bytes,
                it,
            ))
        });
        sized
            .min_by_key(|(bytes, it)| (*bytes, &it.name))
            .map(|it| it.1)
    }

    fn can_make(&self, class: &StorageClass, bytes: u64) -> bool {
        let before = self.provisioned.get(&*class.name).copied();
        let has_room = |key| {
            let it: &StorageCapacity = &self.supply.capacities[key];
            it.nodes.iter().all(|it| it.matches(&self.node.labels))
                && it.largest >= Some(bytes)
                && (before.zip(it.bytes))
                    .is_none_or(|(before, all)| before.saturating_add(bytes) <= all)
        };
        class.provisioner.is_some()
            && class.allowed_nodes.iter().all(|it| it.matches(self.node))
            && (!self.supply.tracks_capacity(class)
                || self
                    .supply
                    .reachable
                    .near(&class.name, self.node)
                    .any(has_room))
    }
}
