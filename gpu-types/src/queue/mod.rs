//! The GpuQueue resource. Comments on its fields are what `kubectl explain` prints.

// The derive repeats `printcolumn(type_ = ..)` by design.
#![expect(clippy::duplicated_attributes)]

mod status;
mod validate;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use status::{GpuQueueStatus, RecentUse};
pub(crate) use validate::messages;

use crate::Span;
use crate::cluster::{self, Labels};

/// What a team is guaranteed, what it may borrow, and who belongs to it. Amounts are keyed by `gpu`,
/// by `gpu/TYPE` or by the name of another resource. With `@CLASS`, as in `gpu@spot`, a key counts only
/// on that class of the GpuTopology's nodes. Write a fraction as 500m or in quotes.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpucloud.dev",
    version = "v1",
    kind = "GpuQueue",
    shortname = "gq",
    status = "GpuQueueStatus",
    derive = "PartialEq",
    doc = "A share of the cluster, in a tree of such shares. Jobs go into the leaves.",
    printcolumn(name = "Parent", type_ = "string", json_path = ".spec.parent"),
    printcolumn(
        name = "Guarantee",
        type_ = "string",
        json_path = ".spec.guarantee.gpu"
    ),
    printcolumn(name = "Limit", type_ = "string", json_path = ".spec.limit.gpu"),
    printcolumn(name = "Used", type_ = "string", json_path = ".status.usage.gpu"),
    printcolumn(
        name = "Borrowed",
        type_ = "string",
        json_path = ".status.borrowed.gpu"
    ),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.runningJobs"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingJobs"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuQueueSpec {
    /// The queue whose share this one divides with its siblings. The restrictions of every ancestor
    /// apply too. Defaults to the whole cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = GpuQueue::MAX_NAME))]
    pub parent: Option<String>,

    /// What its jobs can always have. It is lent while idle and reclaimed on demand. A parent without
    /// one has the sum of its children's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = GpuQueueSpec::MAX_RESOURCES))]
    pub guarantee: BTreeMap<String, Quantity>,

    /// The most that its jobs hold together. A resource that is not named is unlimited.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = GpuQueueSpec::MAX_RESOURCES))]
    pub limit: BTreeMap<String, Quantity>,

    /// The most of its idle guarantee that others may borrow. Defaults to all of it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = GpuQueueSpec::MAX_RESOURCES))]
    pub lending_limit: BTreeMap<String, Quantity>,

    /// Its part of the surplus, against its siblings' weights. Defaults to 1; with 0 it gets only what
    /// no one else wants.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = GpuQueueSpec::MAX_WEIGHT))]
    pub weight: u32,

    /// Its jobs are not preempted until they have run this long, such as 10m. Defaults to 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_runtime: Option<Span>,

    /// The longest timeLimit that a job may state, such as 3d, and the limit of jobs that state none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_time_limit: Option<Span>,

    /// The highest priority of its jobs: a higher priority counts as this. The lowest of the queue's
    /// and its ancestors' applies. Defaults to no bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<i32>,

    /// The namespaces that may submit to it. Without this and namespaceSelector, all may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = GpuQueueSpec::MAX_NAMESPACES), inner(length(min = 1, max = 63)))]
    pub namespaces: Option<Vec<String>>,

    /// Namespaces that may submit to it, besides those in `namespaces`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,

    /// Starts nothing new. Running jobs go on.
    #[serde(default)]
    pub suspend: bool,
}

fn one() -> u32 {
    1
}

impl GpuQueue {
    /// The queue of jobs that name none, in namespaces that name none.
    pub const DEFAULT: &str = "default";
    /// The longest name. Pods name their queue in a label.
    pub(crate) const MAX_NAME: usize = 63;
}

impl GpuQueueSpec {
    /// In each of its amounts.
    pub(crate) const MAX_RESOURCES: usize = 64;
    pub(crate) const MAX_WEIGHT: u32 = 1_000_000;
    pub(crate) const MAX_NAMESPACES: usize = 1000;

    /// Whether this queue, leaving its ancestors aside, takes jobs from a namespace with these labels.
    pub fn allows(&self, namespace: &str, labels: &Labels) -> bool {
        if self.namespaces.is_none() && self.namespace_selector.is_none() {
            return true;
        }
        let selector = self.namespace_selector.as_ref();
        self.namespaces.iter().flatten().any(|n| n == namespace)
            || selector.is_some_and(|s| cluster::LabelSelector::from(s).matches(labels))
    }
}

/// An open queue with no guarantee and no limit.
impl Default for GpuQueueSpec {
    fn default() -> Self {
        Self {
            parent: None,
            guarantee: BTreeMap::new(),
            limit: BTreeMap::new(),
            lending_limit: BTreeMap::new(),
            weight: 1,
            min_runtime: None,
            max_time_limit: None,
            max_priority: None,
            namespaces: None,
            namespace_selector: None,
            suspend: false,
        }
    }
}
