//! The cluster's ResourceSlices and allocated ResourceClaims, by node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use gpu_types::cluster::{NodeDevices, ResourceClaim, ResourceSlice};

use super::need::ClaimKey;
use crate::Map;

#[derive(Default, PartialEq)]
pub struct Pools {
    node_of_slice: Map<String, String>,
    /// A claim names only a device's pool. This gives each pool's node and number of slices.
    node_of_pool: Map<String, (String, usize)>,
    nodes: Map<String, Published>,
    claims: Map<ClaimKey, Arc<ResourceClaim>>,
    claims_of_pool: Map<String, BTreeSet<ClaimKey>>,
}

#[derive(Default, PartialEq)]
struct Published {
    slices: BTreeMap<String, ResourceSlice>,
    devices: Arc<NodeDevices>,
}

impl Pools {
    /// Sets or removes a slice, and returns the nodes that this changes.
    pub fn set_slice(&mut self, name: &str, new: Option<&ResourceSlice>) -> BTreeSet<String> {
        let new = new.filter(|slice| slice.is_gpus());
        let node = self.node_of_slice.get(name);
        let mut changed = BTreeSet::new();
        if node.and_then(|node| self.nodes.get(node)?.slices.get(name)) == new {
            return changed;
        }
        if let Some(node) = self.node_of_slice.remove(name) {
            let published = self.nodes.get_mut(&node);
            if let Some(old) = published.and_then(|it| it.slices.remove(name))
                && let Some((_, slices)) = self.node_of_pool.get_mut(&old.pool)
            {
                *slices -= 1;
                if *slices == 0 {
                    self.node_of_pool.remove(&old.pool);
                }
            }
            changed.insert(node);
        }
        if let Some((slice, node)) = new.and_then(|slice| Some((slice, slice.node.clone()?))) {
            self.node_of_slice.insert(name.into(), node.clone());
            let pool = self.node_of_pool.entry(slice.pool.clone()).or_default();
            *pool = (node.clone(), pool.1 + 1);
            let slices = &mut self.nodes.entry(node.clone()).or_default().slices;
            slices.insert(name.into(), slice.clone());
            changed.insert(node);
        }
        for node in &changed {
            if let Some(it) = self.nodes.get_mut(node).filter(|it| !it.slices.is_empty()) {
                it.devices = Arc::new(NodeDevices::of(it.slices.values()).unwrap_or_default());
            } else {
                self.nodes.remove(node);
            }
        }
        changed
    }

    /// Sets or removes a claim, and returns the nodes that this changes.
    pub fn set_claim(&mut self, key: &ClaimKey, new: Option<&ResourceClaim>) -> BTreeSet<String> {
        let new = new.filter(|claim| !claim.devices.is_empty());
        if self.claim(key) == new {
            return BTreeSet::new();
        }
        let old = match new {
            Some(claim) => self.claims.insert(key.clone(), Arc::new(claim.clone())),
            None => self.claims.remove(key),
        };
        for device in old.iter().flat_map(|claim| &claim.devices) {
            let keys = self.claims_of_pool.get_mut(&device.pool);
            if keys.is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.claims_of_pool.remove(&device.pool);
            }
        }
        for device in new.iter().flat_map(|claim| &claim.devices) {
            let keys = self.claims_of_pool.entry(device.pool.clone()).or_default();
            keys.insert(key.clone());
        }
        let claims = old.as_deref().into_iter().chain(new);
        let devices = claims.flat_map(|claim| &claim.devices);
        devices.map(|it| self.node_of(&it.pool).into()).collect()
    }

    /// NVIDIA's driver names a pool after its node, which is all there is to go by without a slice.
    fn node_of<'a>(&'a self, pool: &'a str) -> &'a str {
        self.node_of_pool.get(pool).map_or(pool, |(node, _)| node)
    }

    /// The claim, if it has GPUs allocated.
    pub fn claim(&self, key: &ClaimKey) -> Option<&ResourceClaim> {
        self.claims.get(key).map(Arc::as_ref)
    }

    /// `None` if the node has no slice. While its pool is incomplete it has no device.
    pub fn devices_on(&self, node: &str) -> Option<Arc<NodeDevices>> {
        self.nodes.get(node).map(|it| it.devices.clone())
    }

    /// Whether its indexes are those that its slices and claims give.
    pub(super) fn is_indexed(&self) -> bool {
        let mut fresh = Self::default();
        for (name, slice) in self.nodes.values().flat_map(|it| &it.slices) {
            fresh.set_slice(name, Some(slice));
        }
        for (key, claim) in &self.claims {
            fresh.set_claim(key, Some(claim));
        }
        fresh == *self
    }

    pub(super) fn claims_on(&self, node: &str) -> Vec<Arc<ResourceClaim>> {
        let published = self.nodes.get(node).into_iter();
        let slices = published.flat_map(|it| it.slices.values());
        let namesake = Some(node).filter(|pool| self.node_of(pool) == node);
        let pools = BTreeSet::from_iter(slices.map(|slice| &*slice.pool).chain(namesake));
        let keys = pools.iter().filter_map(|it| self.claims_of_pool.get(*it));
        let keys = BTreeSet::from_iter(keys.flatten()).into_iter();
        keys.map(|key| self.claims[key].clone()).collect()
    }
}
