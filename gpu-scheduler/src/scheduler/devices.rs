//! Changes to DRA devices and their claims, and the devices that placed workers are yet to claim.

use gpu_types::cluster::{Allocated, ResourceClaim, ResourceSlice};

use super::{Scheduler, State, holds::Stage};
use crate::Gang;
use crate::cluster::{CLAIMED, CardList, ClaimKey, HostId, Source};

impl Scheduler {
    /// Adds or updates a ResourceSlice. Only those of NVIDIA's GPU driver count.
    pub fn set_resource_slice(&mut self, slice: &ResourceSlice) {
        self.slice_changed(&slice.name, Some(slice));
    }

    /// Removes a ResourceSlice.
    pub fn remove_resource_slice(&mut self, name: &str) {
        self.slice_changed(name, None);
    }

    /// Adds or updates a ResourceClaim, whoever allocated it.
    ///
    /// A claim holds its devices until it loses its allocation. A worker's own holds them only until
    /// its pod has run and ended, so delete that claim before allocating the devices again.
    pub fn set_resource_claim(&mut self, claim: &ResourceClaim) {
        let key = (claim.namespace.clone(), claim.name.clone());
        self.resource_claim_changed(&key, Some(claim));
        self.hand_over(claim);
    }

    /// Removes a ResourceClaim.
    pub fn remove_resource_claim(&mut self, namespace: &str, name: &str) {
        self.resource_claim_changed(&(namespace.into(), name.into()), None);
    }

    /// The ranks of a placed gang whose claims are yet to be allocated, each with its devices.
    ///
    /// Ask after [`confirm`](Self::confirm) with the pods. Once the allocated claims have been
    /// reported, confirm again: another scheduler may have given out the same devices first.
    pub fn pending_devices(&self, id: &str) -> Vec<(u32, Vec<Allocated>)> {
        let Some(State::Placed(hold)) = self.gangs.get(id).map(|entry| &entry.state) else {
            return Vec::new();
        };
        let pending = (0..).zip(&hold.ranks).filter_map(|(at, rank)| {
            let (need, handles) = rank.held(&hold.choice)?;
            let devices = self.cluster.ledger.host(rank.host).devices.as_ref()?;
            let portion = need.portion.as_ref()?;
            matches!(portion.source, Source::Devices(_)).then_some(())?;
            let allocation = devices.allocation(portion, handles);
            (allocation.len() as u64 == portion.count).then_some((at, allocation))
        });
        pending.collect()
    }

    /// The claim that was made for this very worker, if it has its devices.
    pub(super) fn allocated_claim(&self, gang: &Gang, rank: usize) -> Option<ClaimKey> {
        let pod = gang.pod(rank).filter(|pod| pod.has_own_claim())?;
        let key = (gang.demand.namespace.clone(), pod.name().into());
        let worker = self.cluster.ledger.pools.claim(&key)?.worker.as_ref()?;
        (worker.pod == pod.uid()).then_some(key)
    }

    fn slice_changed(&mut self, name: &str, slice: Option<&ResourceSlice>) {
        for node in self.cluster.ledger.pools.set_slice(name, slice) {
            if let Some(host) = self.cluster.ledger.id(&node) {
                self.restock(host);
                // What a claim is charged is read from its devices.
                if self.cluster.ledger.host(host).by_claims() {
                    for (id, _) in self.runs.on_host(host).to_vec() {
                        self.recharge(&id);
                    }
                }
            }
        }
    }

    fn resource_claim_changed(&mut self, key: &ClaimKey, claim: Option<&ResourceClaim>) {
        for node in self.cluster.ledger.pools.set_claim(key, claim) {
            let Some(host) = self.cluster.ledger.id(&node) else {
                continue;
            };
            if !self.cluster.ledger.recount_claims(host) {
                self.restock(host);
            }
            self.freed.extend(self.line.has_sleepers().then_some(host));
        }
    }

    fn restock(&mut self, host: HostId) {
        if let Some(node) = self.cluster.ledger.node(host).cloned() {
            self.replace_node(host, Some(&node));
        }
    }

    /// Lets a worker's claim count in place of the devices held for its rank, so that a share is
    /// never counted twice.
    fn hand_over(&mut self, claim: &ResourceClaim) {
        let Some(worker) = &claim.worker else { return };
        if let Some(entry) = self.gangs.get_mut(&*worker.job)
            && let State::Placed(hold) = &mut entry.state
            && let Some(pod) = hold.gang.pod(worker.rank as usize)
            && (pod.uid(), &hold.gang.demand.namespace) == (&*worker.pod, &claim.namespace)
            && let Some(rank) = hold.ranks.get_mut(worker.rank as usize)
            && let Stage::Held(handles) = &mut rank.stage
            && let need = &hold.choice[rank.set as usize].need
            && (need.portion.iter()).any(|it| matches!(it.source, Source::Devices(_)))
            && !claim.devices.is_empty()
        {
            self.cluster.ledger.give_back(rank.host, need, handles);
            self.cluster.ledger.retake(rank.host, need, CLAIMED);
            *handles = CardList::from_slice(CLAIMED);
        }
    }
}
