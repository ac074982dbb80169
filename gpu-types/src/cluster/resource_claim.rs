//! ResourceClaims: who holds which DRA device.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    Quantity,
    wire::{Metadata, lenient},
};
use crate::names::{GPU_DRIVER, JOB_UID_LABEL, RANK_LABEL};

/// A ResourceClaim, as far as it concerns NVIDIA GPUs.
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
    /// Whether it is being deleted.
    pub deleting: bool,
    /// The GPUs allocated to it. Administrative access takes nothing, and is left out.
    pub devices: Vec<Allocated>,
    /// The UIDs of the pods that it is reserved for.
    pub reserved_for: Vec<String>,
    /// Whom it is for, if the operator made it.
    pub worker: Option<ClaimedFor>,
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
    /// The device's pool.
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
        status: Status,
    }
    struct Status {
        allocation: Allocation,
        reserved_for: Vec<Consumer>,
    }
    struct Allocation {
        devices: Devices,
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
    struct Consumer {
        uid: String,
    }
}

impl From<WireClaim> for ResourceClaim {
    fn from(claim: WireClaim) -> Self {
        let (mut metadata, status) = (claim.metadata, claim.status);
        let results = status.allocation.devices.results.into_iter();
        let ours = results.filter(|result| result.driver == GPU_DRIVER && !result.admin_access);
        let allocated = |result: WireResult| {
            let consumed = result.consumed_capacity.into_iter();
            let consumed = consumed.map(|(name, amount)| (name, amount.units()));
            Allocated {
                pool: result.pool,
                device: result.device,
                consumed: result.share_id.map(|_| consumed.collect()),
            }
        };
        let owner = metadata.take_controller().filter(|it| it.kind == "Pod");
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
            deleting: metadata.deletion_timestamp.0.is_some(),
            devices: ours.map(allocated).collect(),
            reserved_for: status.reserved_for.into_iter().map(|it| it.uid).collect(),
            worker,
        }
    }
}
