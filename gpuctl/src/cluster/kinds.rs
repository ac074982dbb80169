//! The kinds of object that commands read, and where the API serves them.

/// A kind of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

macro_rules! kinds {
    ($($name:ident: $api_version:literal $kind:literal $plural:literal;)*) => {
        $(pub const $name: Self = Self { api_version: $api_version, kind: $kind, plural: $plural };)*
    };
}

impl Kind {
    kinds! {
        JOB: "gpucloud.dev/v1" "GpuJob" "gpujobs";
        QUEUE: "gpucloud.dev/v1" "GpuQueue" "gpuqueues";
        TOPOLOGY: "gpucloud.dev/v1" "GpuTopology" "gputopologies";
        ACCOUNT: "gpucloud.dev/v1" "GpuAccount" "gpuaccounts";
        NODE: "v1" "Node" "nodes";
        POD: "v1" "Pod" "pods";
        EVENT: "v1" "Event" "events";
        CONFIG_MAP: "v1" "ConfigMap" "configmaps";
        SECRET: "v1" "Secret" "secrets";
        NAMESPACE: "v1" "Namespace" "namespaces";
        VOLUME: "v1" "PersistentVolume" "persistentvolumes";
        VOLUME_CLAIM: "v1" "PersistentVolumeClaim" "persistentvolumeclaims";
        STORAGE_CLASS: "storage.k8s.io/v1" "StorageClass" "storageclasses";
        CSI_NODE: "storage.k8s.io/v1" "CSINode" "csinodes";
        CSI_DRIVER: "storage.k8s.io/v1" "CSIDriver" "csidrivers";
        STORAGE_CAPACITY: "storage.k8s.io/v1" "CSIStorageCapacity" "csistoragecapacities";
        PRIORITY_CLASS: "scheduling.k8s.io/v1" "PriorityClass" "priorityclasses";
        DEVICE_CLASS: "resource.k8s.io/v1" "DeviceClass" "deviceclasses";
        TAINT_RULE: "resource.k8s.io/v1" "DeviceTaintRule" "devicetaintrules";
        CLAIM_TEMPLATE: "resource.k8s.io/v1" "ResourceClaimTemplate" "resourceclaimtemplates";
        RESOURCE_SLICE: "resource.k8s.io/v1" "ResourceSlice" "resourceslices";
        RESOURCE_CLAIM: "resource.k8s.io/v1" "ResourceClaim" "resourceclaims";
        LEASE: "coordination.k8s.io/v1" "Lease" "leases";
        DEFINITION: "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions";
        ROLE_BINDING: "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "clusterrolebindings";
        ACCESS_REVIEW: "authorization.k8s.io/v1" "SubjectAccessReview" "subjectaccessreviews";
        OWN_IDENTITY: "authentication.k8s.io/v1" "SelfSubjectReview" "selfsubjectreviews";
        OWN_ACCESS_REVIEW: "authorization.k8s.io/v1" "SelfSubjectAccessReview" "selfsubjectaccessreviews";
    }

    /// The path of its objects in one namespace, or in the whole cluster.
    pub fn path(self, namespace: Option<&str>) -> String {
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let scope = namespace.map_or(String::new(), |name| format!("/namespaces/{name}"));
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }

    /// The kind in each version that a cluster may serve it in, the newest first.
    pub fn versions(self) -> impl Iterator<Item = Self> {
        let older = ["resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"].into_iter();
        let older = older.filter(move |_| self == Self::TAINT_RULE);
        [self].into_iter().chain(older.map(move |api_version| Self {
            api_version,
            ..self
        }))
    }

    pub fn is_ours(self) -> bool {
        self.api_version == Self::JOB.api_version
    }
}
