//! ResourceClaims: who holds which DRA device.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    DeviceClaim, ExtendedClaim, NodeSelector, Quantity,
    device_claim::WireSpec,
    slice::pool_id,
    wire::{Metadata, lenient},
};
use crate::names::{GPU_DRIVER, JOB_UID_LABEL, RANK_LABEL};

/// A ResourceClaim.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireClaim")]
#[non_exhaustive]
pub struct ResourceClaim {
    /// `metadata.name`.
    pub name: String,
    /// `metadata.namespace`, or `default`.
    pub namespace: String,
    /// `metadata.uid`.
    pub uid: String,
    /// The UID of its controlling owner.
    pub owner_uid: Option<String>,
    /// The name of the pod whose [extended resources](super::ExtendedClaim) it serves.
    pub extends: Option<String>,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// `metadata.resourceVersion`.
    pub resource_version: String,
    /// `metadata.finalizers`.
    pub finalizers: Vec<String>,
    /// What it asks for.
    pub spec: Arc<DeviceClaim>,
    /// Whether it has an allocation.
    pub is_allocated: bool,
    /// The nodes on which that can be used. `None` is all.
    pub nodes: Option<NodeSelector>,
    /// The GPUs allocated to it. Administrative access takes nothing, and is left out.
    pub devices: Vec<Allocated>,
    /// The same of its other devices.
    pub other_devices: Vec<Allocated>,
    /// The pods that it is reserved for.
    pub reserved_for: Vec<Consumer>,
    /// Whom it is for, if the operator made it.
    pub worker: Option<ClaimedFor>,
}

impl ResourceClaim {
    /// While a claim has this finalizer, Kubernetes takes its devices back after its last pod.
    pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

    /// The most consumers that a claim can have.
    pub const MAX_CONSUMERS: usize = 256;

    /// Its GPUs, and then its other devices.
    pub fn all_devices(&self) -> impl Iterator<Item = &Allocated> {
        self.devices.iter().chain(&self.other_devices)
    }

    /// Whether it is reserved for the pod with this UID.
    pub fn is_reserved_for(&self, uid: &str) -> bool {
        self.reserved_for.iter().any(|it| it.uid == uid)
    }

    /// Whether it has the [finalizer](Self::FINALIZER).
    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|it| it == Self::FINALIZER)
    }
}

/// An entry of `status.reservedFor`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    /// `None` for a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    /// Such as `pods`.
    pub resource: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

/// The worker that a claim was made for. Its pod has the claim's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClaimedFor {
    /// The UID of its job.
    pub job: String,
    /// Its rank.
    pub rank: u32,
    /// The UID of its pod.
    pub pod: String,
}

/// A device, or a share of one, in a claim's allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocated {
    /// The device's [pool](super::Device::pool).
    pub pool: String,
    /// The device's name.
    pub device: String,
    /// For a share, how much it takes of each capacity.
    pub consumed: Option<Vec<(String, u64)>>,
}

impl Allocated {
    /// A whole device, or with `consumed` a share of it.
    pub fn new(pool: &str, device: &str, consumed: Option<Vec<(String, u64)>>) -> Self {
        Self {
            pool: pool.into(),
            device: device.into(),
            consumed,
        }
    }
}

lenient! {
    struct WireClaim {
        metadata: Metadata,
        spec: WireSpec,
        status: Status,
    }
    struct Status {
        allocation: Option<Allocation>,
        reserved_for: Vec<Consumer>,
    }
    struct Allocation {
        devices: Devices,
        node_selector: Option<NodeSelector>,
    }
    struct Devices {
        results: Vec<WireResult>,
    }
    struct WireResult {
        driver: String,
        pool: String,
        device: String,
        admin_access: bool,
        #[serde(rename = "shareID")]
        share_id: Option<String>,
        consumed_capacity: BTreeMap<String, Quantity>,
    }
}

impl From<WireClaim> for ResourceClaim {
    fn from(claim: WireClaim) -> Self {
        let (mut metadata, status) = (claim.metadata, claim.status);
        let is_allocated = status.allocation.is_some();
        let allocation = status.allocation.unwrap_or_default();
        let taken = (allocation.devices.results.into_iter()).filter(|result| !result.admin_access);
        let (gpus, others): (Vec<_>, Vec<_>) =
            taken.partition(|result| result.driver == GPU_DRIVER);
        let allocated = |result: WireResult| {
            let consumed = result.consumed_capacity.into_iter();
            let consumed = consumed.map(|(name, amount)| (name, amount.units()));
            Allocated {
                pool: pool_id(&result.driver, result.pool),
                device: result.device,
                consumed: result.share_id.map(|_| consumed.collect()),
            }
        };
        let owner = metadata.take_controller().filter(|it| it.kind == "Pod");
        let owner_uid = owner.as_ref().map(|it| it.uid.clone());
        let is_extended = metadata
            .annotations
            .get(ExtendedClaim::ANNOTATION)
            .is_some();
        let extends = owner
            .as_ref()
            .filter(|_| is_extended)
            .map(|it| it.name.clone());
        let worker = owner.and_then(|owner| {
            Some(ClaimedFor {
                job: metadata.labels.get(JOB_UID_LABEL)?.into(),
                rank: metadata.labels.get(RANK_LABEL)?.parse().ok()?,
                pod: (owner.name == metadata.name).then_some(owner.uid)?,
            })
        });
        Self {
            namespace: metadata.take_namespace(),
            name: metadata.name,
            uid: metadata.uid,
            owner_uid,
            extends,
            deleting: metadata.deletion_timestamp.0.is_some(),
            resource_version: metadata.resource_version,
            finalizers: metadata.finalizers,
            spec: Arc::new(claim.spec.devices),
            is_allocated,
            nodes: allocation.node_selector,
            devices: gpus.into_iter().map(allocated).collect(),
            other_devices: others.into_iter().map(allocated).collect(),
            reserved_for: status.reserved_for,
            worker,
        }
    }
}
