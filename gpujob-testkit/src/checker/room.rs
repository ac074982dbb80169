//! What must never be given out twice: a node's room, a device and a queue's quota.

use std::collections::BTreeSet;

use super::books::{Books, Resident};
use super::facts::{Amounts, Claim, Device, GPU, Slice, add};

/// Whether `amount` is more than `most` by more than rounding explains.
pub fn exceeds(amount: f64, most: f64) -> bool {
    amount > most + 1e-6 + most * 1e-12
}

pub fn amount(amounts: &Amounts, name: &str) -> f64 {
    amounts.get(name).copied().unwrap_or(0.0)
}

impl Books {
    /// Judges the binding of a pod, which the books already show.
    pub fn judge_room(&self, uid: &str) -> Vec<String> {
        let resident = &self.pods[uid];
        let fouls = (self.overfull_node(resident).into_iter())
            .chain(self.sick_node(resident))
            .chain(self.missing_devices(uid))
            .chain(self.overfull_queue(resident));
        let tell = |foul| format!("binding pod {} {foul}", resident.pod.name);
        fouls.map(tell).collect()
    }

    fn overfull_node(&self, new: &Resident) -> Option<String> {
        let (name, horizon) = (new.pod.node.as_ref()?, self.horizon(self.now));
        let mut used = Amounts::new();
        for it in self.pods.values() {
            let is_known = it.pod.is_ours || it.bound < Some(horizon);
            if it.pod.node == new.pod.node && it.is_live() && is_known {
                add(&mut used, &it.pod.requests);
            }
        }
        let versions = Vec::from_iter(self.nodes.get(name)?.since(horizon).flatten());
        let mut asked = new.pod.requests.iter().filter(|(_, asked)| **asked > 0.0);
        asked.find_map(|(resource, _)| {
            let rooms = versions.iter().map(|it| amount(&it.allocatable, resource));
            let (used, room) = (used[resource], rooms.reduce(f64::max)?);
            exceeds(used, room)
                .then(|| format!("overcommits node {name}: {used} of {room} {resource}"))
        })
    }

    fn sick_node(&self, new: &Resident) -> Option<String> {
        let name = new.pod.node.as_ref()?;
        let mut versions = self.nodes.get(name)?.since(self.horizon(self.now));
        (versions.all(|it| it.is_some_and(|it| it.is_sick)))
            .then(|| format!("uses the sick node {name}"))
    }

    fn missing_devices(&self, uid: &str) -> Option<String> {
        let pod = &self.pods[uid].pod;
        let is_here = |(device, _): &(String, _)| {
            let found = self.device(device);
            found.is_none_or(|(slice, _)| Some(&slice.node) == pod.node.as_ref())
        };
        let is_ready = |name: &&String| {
            self.claims.values().any(|(claim, _)| {
                (&claim.name, &claim.namespace) == (name, &pod.namespace)
                    && claim.reserved_for.iter().any(|user| user == uid)
                    && !claim.devices.is_empty()
                    && claim.devices.iter().all(is_here)
            })
        };
        let claim = pod.claims.iter().find(|name| !is_ready(name))?;
        Some(format!("came before claim {claim} had devices on its node"))
    }

    /// Running gangs keep their quota when a limit is lowered, so the highest limit since this
    /// gang's admission is what counts.
    fn overfull_queue(&self, new: &Resident) -> Option<String> {
        let (admitted, leaf) = self.admission(new)?;
        let since = self.horizon(admitted);
        let depth = match self.tree_changed >= Some(since) {
            true => 1,
            false => usize::MAX,
        };
        let charge = self.charge(new);
        self.path(&leaf).take(depth).find_map(|name| {
            let past = self.queues.get(name)?;
            // With no queue at all, this one is unlimited.
            if name == "default" && past.began() >= since {
                return None;
            }
            let used = self.usage(name, |it| it.queue.as_ref() == Some(&leaf) || depth > 1);
            charge.keys().find_map(|resource| {
                let limits = past.since(since).map(|it| it?.limit.get(resource).copied());
                let limits = limits.map(|limit| limit.unwrap_or(f64::INFINITY));
                let (used, limit) = (amount(&used, resource), limits.fold(0.0, f64::max));
                (charge[resource] > 0.0 && exceeds(used, limit))
                    .then(|| format!("overcommits queue {name}: {used} of {limit} {resource}"))
            })
        })
    }

    /// A queue and its ancestors. It ends even if they form a cycle.
    pub fn path<'a>(&'a self, leaf: &'a str) -> impl Iterator<Item = &'a str> {
        let parent = |name: &&str| self.queue(name)?.parent.as_deref();
        std::iter::successors(Some(leaf), parent).take(self.queues.len() + 1)
    }

    /// What the pods that `count` hold in a queue and below it.
    pub fn usage(&self, queue: &str, counts: impl Fn(&Resident) -> bool) -> Amounts {
        let mut used = Amounts::new();
        for it in self.pods.values() {
            let is_below = |leaf: &String| self.path(leaf).any(|name| name == queue);
            if it.is_live()
                && !it.is_stranded(self.now)
                && it.queue.as_ref().is_some_and(is_below)
                && counts(it)
            {
                add(&mut used, &self.charge(it));
            }
        }
        used
    }

    /// A bound pod's requests, with all its cards and parts of cards as `gpu`.
    pub fn charge(&self, resident: &Resident) -> Amounts {
        let pod = &resident.pod;
        let node = pod.node.as_ref().and_then(|name| self.node(name));
        let part = |resource: &str| match resource.strip_prefix("nvidia.com/mig-") {
            // The narrowest instance with that many compute slices.
            Some(profile) => {
                let slices = profile.split('g').next().and_then(|it| it.parse().ok());
                f64::from(slices.map_or(0, u32::next_power_of_two)) / 8.0
            }
            None if resource.starts_with(GPU) => node.map_or(0.0, |node| 1.0 / node.replicas),
            None => 0.0,
        };
        let requested = pod.requests.iter().map(|(name, n)| n * part(name));
        let claims = self.claims.values().map(|(claim, _)| claim);
        let claims = claims.filter(|it| it.namespace == pod.namespace);
        let claims = claims.filter(|it| pod.claims.contains(&it.name));
        let claimed = claims.flat_map(|it| &it.devices).map(|(name, share)| {
            let Some((_, device)) = self.device(name) else {
                return 0.0;
            };
            let slices = device.counters.keys();
            match slices.filter(|it| it.contains("memory-slice")).count() {
                0 => share.map_or(1.0, |memory| memory / device.memory),
                slices => slices as f64 / 8.0,
            }
        });
        let mut charge = pod.requests.clone();
        charge.insert("gpu".into(), requested.chain(claimed).sum());
        charge
    }

    fn device(&self, name: &str) -> Option<(&Slice, &Device)> {
        let mut slices = self.slices.values();
        slices.find_map(|slice| Some((slice, slice.devices.get(name)?)))
    }

    /// Judges a claim that has just got its devices, which the books already show.
    pub fn judge_allocation(&self, new: &Claim) -> Vec<String> {
        let horizon = self.horizon(self.now);
        let known = self.claims.values();
        let known = known.filter(|(claim, since)| claim.is_ours || *since < horizon);
        let held = Vec::from_iter(known.flat_map(|(claim, _)| &claim.devices));
        let mut counted = Amounts::new();
        for name in BTreeSet::from_iter(held.iter().map(|(name, _)| name)) {
            if let Some((_, device)) = self.device(name) {
                add(&mut counted, &device.counters);
            }
        }
        let is_overcommitted = |name: &&String| {
            let Some((slice, device)) = self.device(name) else {
                return false;
            };
            let shares = held.iter().filter(|(its, _)| its == *name);
            let parts = shares.map(|(_, share)| share.map_or(1.0, |it| it / device.memory));
            let is_over = |it: &String| exceeds(counted[it], amount(&slice.counters, it));
            exceeds(parts.sum(), 1.0) || device.counters.keys().any(is_over)
        };
        let devices = new.devices.iter().filter(|_| new.is_ours);
        let devices = devices.map(|(name, _)| name).filter(is_overcommitted);
        let tell = |device| format!("claim {} overcommits device {device}", new.name);
        devices.map(tell).collect()
    }

    /// Judges a claim that has just lost its devices.
    pub fn judge_release(&self, old: &Claim) -> Vec<String> {
        let users = old.reserved_for.iter().filter_map(|uid| self.pods.get(uid));
        let users = users.filter(|it| old.is_ours && it.is_live() && !it.is_stranded(self.now));
        let tell = |it: &Resident| format!("pod {} lost its devices while it ran", it.pod.name);
        users.map(tell).collect()
    }
}
