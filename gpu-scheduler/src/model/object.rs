//! The objects of a cluster, other than workloads, that decisions depend on.

use gpu_types::{
    GpuQueue, GpuTopology,
    cluster::{
        Claim, ClaimTemplate, CsiDriver, CsiNode, DeviceClass, DeviceTaintRule, Namespace, Node,
        Pod, ResourceClaim, ResourceSlice, StorageCapacity, StorageClass, Volume,
    },
};

macro_rules! cluster_objects {
    ($($(#[$doc:meta])* $kind:ident($type:ty),)*) => {
        /// An object for [`Scheduler::sync_object`](crate::Scheduler::sync_object).
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub enum ClusterObject<'a> {
            $($(#[$doc])* $kind(&'a $type),)*
        }

        /// The kinds of [`ClusterObject`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ObjectKind {
            $($(#[$doc])* $kind,)*
        }

        $(impl<'a> From<&'a $type> for ClusterObject<'a> {
            fn from(object: &'a $type) -> Self {
                Self::$kind(object)
            }
        })*
    };
}

cluster_objects! {
    /// A Node. When one is removed, the next decision reports the gangs that were placed on it.
    Node(Node),
    /// A Pod of any scheduler. A bound one occupies its node until it ends or is removed, and takes
    /// over what was assigned to its rank if it is a placed gang's.
    Pod(Pod),
    /// A GpuQueue. Its recorded recent use is taken up when it is first seen. When one is removed,
    /// its placed gangs stay, and its waiting ones wait for it to return.
    Queue(GpuQueue),
    /// A GpuTopology. Only the one named `default` counts, and without it well-known labels do.
    Topology(GpuTopology),
    /// A Namespace, whose labels queues and inter-pod affinity can select.
    Namespace(Namespace),
    /// A PersistentVolumeClaim.
    VolumeClaim(Claim),
    /// A PersistentVolume.
    Volume(Volume),
    /// A StorageClass.
    StorageClass(StorageClass),
    /// A CSINode, which has a node's attach limits.
    CsiNode(CsiNode),
    /// A CSIDriver, which says whether its capacities count.
    CsiDriver(CsiDriver),
    /// A CSIStorageCapacity.
    StorageCapacity(StorageCapacity),
    /// A DeviceClass.
    DeviceClass(DeviceClass),
    /// A DeviceTaintRule.
    DeviceTaintRule(DeviceTaintRule),
    /// A ResourceClaimTemplate.
    ClaimTemplate(ClaimTemplate),
    /// A ResourceSlice. Only those for one node count.
    ResourceSlice(ResourceSlice),
    /// A ResourceClaim, whoever allocated it. It holds its devices until it loses its allocation, or until
    /// its pods have run and ended. See [`lingering_claims`](crate::Scheduler::lingering_claims).
    ResourceClaim(ResourceClaim),
}
