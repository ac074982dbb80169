//! What the server knows of each kind of object, and the built-in kinds that it starts with.

use std::sync::Arc;

use k8s_openapi::api::{
    admissionregistration, apps, batch, coordination, core, events, policy, scheduling, storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::rules::schema::Schema;

pub(super) const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub(super) const BUDGETS: &str = "poddisruptionbudgets.policy";
pub(super) const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";

/// Both Event groups show the same objects, some fields under other names: (shown, stored).
const EVENT_RENAMES: &[(&str, &str)] = &[
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedCount", "count"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
];

/// One served version of one resource.
pub(super) struct Kind {
    pub group: String,
    pub version: String,
    pub name: String,
    pub plural: String,
    /// Where its objects are stored. All versions of a resource share one table.
    pub table: Arc<str>,
    pub namespaced: bool,
    pub has_status: bool,
    pub has_generation: bool,
    /// Whether it gets the defaults and checks of a Deployment, ReplicaSet, StatefulSet or Job.
    pub is_workload: bool,
    /// What a field selector may name besides the name and the namespace.
    pub selectable: Vec<String>,
    pub renames: &'static [(&'static str, &'static str)],
    pub model: Model,
    pub converter: Option<Converter>,
}

/// A definition's conversion webhook.
pub(super) struct Converter {
    pub client_config: Value,
    /// The `apiVersion` in which objects are stored.
    pub storage: String,
}

pub(super) enum Model {
    /// Passing through the Rust type checks the types of fields and drops unknown ones.
    Typed(fn(&Value) -> serde_json::Result<Value>),
    Custom(Box<Schema>),
}

impl Kind {
    pub fn typed<K>() -> Self
    where
        K: k8s_openapi::Resource + Serialize + DeserializeOwned,
    {
        let scope = std::any::type_name::<K::Scope>();
        let namespaced = scope == std::any::type_name::<k8s_openapi::NamespaceResourceScope>();
        Self::new(
            K::GROUP,
            K::VERSION,
            K::KIND,
            K::URL_PATH_SEGMENT,
            namespaced,
            Model::Typed(round_trip::<K>),
        )
    }

    pub fn new(
        group: &str,
        version: &str,
        name: &str,
        plural: &str,
        namespaced: bool,
        model: Model,
    ) -> Self {
        let keeps = |field: &str| match model {
            Model::Typed(decode) => {
                decode(&serde_json::json!({field: {}})).is_ok_and(|kept| kept[field].is_object())
            }
            Model::Custom(_) => true,
        };
        let mut kind = Self {
            group: group.into(),
            version: version.into(),
            name: name.into(),
            plural: plural.into(),
            table: Arc::default(),
            namespaced,
            has_status: keeps("status"),
            has_generation: keeps("spec")
                && keeps("status")
                && (!group.is_empty() || plural == "pods"),
            is_workload: false,
            selectable: Vec::new(),
            renames: &[],
            model,
            converter: None,
        };
        kind.table = kind.resource().into();
        kind
    }

    fn selecting(mut self, fields: &[&str]) -> Self {
        self.selectable = fields.iter().map(|&field| field.into()).collect();
        self
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// As messages name it: `pods`, `leases.coordination.k8s.io`.
    pub fn resource(&self) -> String {
        self.qualified(&self.plural)
    }

    pub fn qualified(&self, word: &str) -> String {
        if self.group.is_empty() {
            word.to_owned()
        } else {
            format!("{word}.{}", self.group)
        }
    }

    pub fn schema(&self) -> Option<&Schema> {
        match &self.model {
            Model::Custom(schema) => Some(schema),
            Model::Typed(_) => None,
        }
    }

    pub fn has_subresource(&self, name: &str) -> bool {
        match name {
            "" => true,
            "status" => self.has_status,
            "binding" | "eviction" => &*self.table == "pods",
            _ => false,
        }
    }

    /// Whether an update must carry a resourceVersion.
    pub fn needs_version(&self) -> bool {
        self.schema().is_some()
            || matches!(&*self.table, CRDS | BUDGETS | "leases.coordination.k8s.io")
    }

    /// Whether a delete answers with the object rather than a `Status`.
    pub fn returns_deleted(&self) -> bool {
        matches!(
            &*self.table,
            "pods"
                | "services"
                | "serviceaccounts"
                | "persistentvolumes"
                | "persistentvolumeclaims"
        ) || matches!(self.group.as_str(), "storage.k8s.io" | "resource.k8s.io")
    }
}

pub(super) fn round_trip<K: Serialize + DeserializeOwned>(
    value: &Value,
) -> serde_json::Result<Value> {
    let typed: K = serde_json::from_str(&value.to_string())?;
    serde_json::from_str(&serde_json::to_string(&typed)?)
}

pub(super) fn workloads() -> [Kind; 4] {
    let kinds = [
        Kind::typed::<apps::v1::Deployment>(),
        Kind::typed::<apps::v1::ReplicaSet>(),
        Kind::typed::<apps::v1::StatefulSet>(),
        Kind::typed::<batch::v1::Job>(),
    ];
    kinds.map(|kind| Kind {
        is_workload: true,
        ..kind
    })
}

pub(super) fn built_in() -> Vec<Kind> {
    let events = Kind::typed::<core::v1::Event>().selecting(&[
        "involvedObject.apiVersion",
        "involvedObject.kind",
        "involvedObject.name",
        "involvedObject.namespace",
        "involvedObject.uid",
        "reason",
        "reportingComponent",
        "type",
    ]);
    let new_events = Kind {
        table: events.table.clone(),
        selectable: events.selectable.clone(),
        renames: EVENT_RENAMES,
        ..Kind::typed::<events::v1::Event>()
    };
    vec![
        events,
        new_events,
        Kind::typed::<core::v1::Pod>().selecting(&[
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "status.nominatedNodeName",
            "status.phase",
            "status.podIP",
        ]),
        Kind::typed::<core::v1::Node>().selecting(&["spec.unschedulable"]),
        Kind::typed::<core::v1::Namespace>().selecting(&["status.phase"]),
        Kind::typed::<core::v1::ConfigMap>(),
        Kind::typed::<core::v1::PodTemplate>(),
        Kind::typed::<core::v1::Secret>().selecting(&["type"]),
        Kind::typed::<core::v1::Service>().selecting(&["spec.clusterIP", "spec.type"]),
        Kind::typed::<core::v1::ServiceAccount>(),
        Kind::typed::<core::v1::PersistentVolume>(),
        Kind::typed::<core::v1::PersistentVolumeClaim>(),
        Kind::typed::<coordination::v1::Lease>(),
        Kind::typed::<policy::v1::PodDisruptionBudget>(),
        Kind::typed::<scheduling::v1::PriorityClass>(),
        Kind::typed::<storage::v1::StorageClass>(),
        Kind::typed::<storage::v1::CSINode>(),
        Kind::typed::<storage::v1::CSIDriver>(),
        Kind::typed::<storage::v1::CSIStorageCapacity>(),
        Kind::typed::<CustomResourceDefinition>(),
        Kind::typed::<admissionregistration::v1::MutatingWebhookConfiguration>(),
        Kind::typed::<admissionregistration::v1::ValidatingWebhookConfiguration>(),
    ]
}
