//! Claims, volumes, storage classes and attach limits.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    LabelSelector, Labels, NodeSelector, Quantity, Vacancy, VolumeRequest,
    disks::csi_driver,
    selector::{NodeTerm, Operator, Requirement},
    wire::{Metadata, lenient},
};

/// The older way to name the class of a claim or a volume, which wins.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// How widely a volume can be mounted at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// `ReadWriteOncePod`.
    OnePod,
    /// `ReadWriteOnce` alone.
    OneNode,
    /// `ReadOnlyMany` or `ReadWriteMany`.
    ManyNodes,
}

impl Access {
    pub(super) fn of(modes: &[String]) -> Self {
        match modes {
            [mode] if mode == "ReadWriteOncePod" => Self::OnePod,
            [mode] if mode == "ReadWriteOnce" => Self::OneNode,
            _ => Self::ManyNodes,
        }
    }
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireClaim")]
#[non_exhaustive]
pub struct Claim {
    /// `metadata.name`.
    pub name: String,
    /// `metadata.namespace`, or `default`.
    pub namespace: String,
    /// `metadata.uid`.
    pub uid: String,
    /// The UID of its controlling owner.
    pub owner_uid: Option<String>,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// Its volume, once its phase is `Bound`.
    pub volume: Option<String>,
    /// Whether it names a volume, bound or not.
    pub names_volume: bool,
    /// What it asks for.
    pub request: Arc<VolumeRequest>,
    /// The access that it asks for.
    pub access: Access,
    /// The value of [`Claim::SELECTED_NODE`].
    pub selected_node: Option<String>,
}

impl Claim {
    /// The annotation that tells a provisioner which node the volume is for.
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
}

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireVolume")]
#[non_exhaustive]
pub struct Volume {
    /// `metadata.name`.
    pub name: String,
    /// A node must match each of these: its node affinity, and its zone and region labels.
    pub reach: Vec<NodeSelector>,
    /// Its CSI driver.
    pub driver: Option<String>,
    /// The access that it allows.
    pub access: Access,
    /// `None` once it is bound, released or being deleted.
    pub vacancy: Option<Box<Vacancy>>,
}

/// A StorageClass.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireClass")]
#[non_exhaustive]
pub struct StorageClass {
    /// `metadata.name`.
    pub name: String,
    /// Whether it is marked as the default.
    pub is_default: bool,
    /// The CSI driver, or other provisioner, that makes its volumes. `None` if an administrator makes them.
    pub provisioner: Option<String>,
    /// Whether its binding mode is `WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// The nodes for which it can make volumes. `None` allows all.
    pub allowed_nodes: Option<NodeSelector>,
}

/// A CSINode.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireCsiNode")]
#[non_exhaustive]
pub struct CsiNode {
    /// The node's name.
    pub name: String,
    /// The drivers that have an attach limit there, each with that limit.
    pub limits: Vec<(String, u64)>,
}

lenient! {
    struct WireClaim {
        metadata: Metadata,
        spec: ClaimSpec,
        status: ClaimStatus,
    }
    struct ClaimSpec {
        access_modes: Vec<String>,
        storage_class_name: Option<String>,
        volume_name: String,
        volume_mode: String,
        volume_attributes_class_name: String,
        selector: Option<LabelSelector>,
        resources: ClaimResources,
    }
    struct ClaimResources {
        requests: Size,
    }
    struct Size {
        storage: Quantity,
    }
    struct ClaimRef {
        namespace: String,
        name: String,
    }
    struct ClaimStatus {
        phase: Option<String>,
    }
    struct WireVolume {
        metadata: Metadata,
        spec: VolumeSpec,
        status: ClaimStatus,
    }
    struct VolumeSpec {
        access_modes: Vec<String>,
        node_affinity: VolumeAffinity,
        capacity: Size,
        storage_class_name: String,
        volume_mode: String,
        volume_attributes_class_name: String,
        claim_ref: Option<ClaimRef>,
        csi: Option<Csi>,
        aws_elastic_block_store: Option<IgnoredAny>,
        azure_disk: Option<IgnoredAny>,
        cinder: Option<IgnoredAny>,
        gce_persistent_disk: Option<IgnoredAny>,
        portworx_volume: Option<IgnoredAny>,
    }
    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }
    struct Csi {
        driver: String,
    }
    struct WireClass {
        metadata: Metadata,
        provisioner: String,
        volume_binding_mode: String,
        allowed_topologies: Vec<NodeTerm>,
    }
    struct WireCsiNode {
        metadata: Metadata,
        spec: CsiNodeSpec,
    }
    struct CsiNodeSpec {
        drivers: Vec<Driver>,
    }
    struct Driver {
        name: String,
        allocatable: Allocatable,
    }
    struct Allocatable {
        count: Option<i64>,
    }
}

impl From<WireClaim> for Claim {
    fn from(claim: WireClaim) -> Self {
        let (mut metadata, mut spec) = (claim.metadata, claim.spec);
        // A manifest has no status, and is taken at its word.
        let bound = claim.status.phase.is_none_or(|phase| phase == "Bound");
        let annotation = |key| metadata.annotations.get(key).map(String::from);
        spec.storage_class_name = annotation(CLASS_ANNOTATION).or(spec.storage_class_name);
        Self {
            selected_node: annotation(Self::SELECTED_NODE),
            namespace: metadata.take_namespace(),
            owner_uid: metadata.take_controller().map(|owner| owner.uid),
            name: metadata.name,
            deleting: metadata.deletion_timestamp.0.is_some(),
            uid: metadata.uid,
            volume: Some(spec.volume_name.clone()).filter(|name| bound && !name.is_empty()),
            names_volume: !spec.volume_name.is_empty(),
            access: Access::of(&spec.access_modes),
            request: Arc::new(spec.into()),
        }
    }
}

impl From<WireVolume> for Volume {
    fn from(
        WireVolume {
            metadata,
            spec,
            status,
        }: WireVolume,
    ) -> Self {
        let zones = zone_selectors(&metadata.labels);
        let in_tree = [
            ("awsElasticBlockStore", spec.aws_elastic_block_store),
            ("azureDisk", spec.azure_disk),
            ("cinder", spec.cinder),
            ("gcePersistentDisk", spec.gce_persistent_disk),
            ("portworxVolume", spec.portworx_volume),
        ];
        let in_tree = in_tree
            .iter()
            .find_map(|(kind, is)| is.and(csi_driver(kind)));
        // A manifest has no status, and is taken at its word.
        let is_vacant = status.phase.is_none_or(|it| it == "Available")
            && metadata.deletion_timestamp.0.is_none();
        let class = metadata.annotations.get(CLASS_ANNOTATION);
        Self {
            reach: zones.chain(spec.node_affinity.required).collect(),
            driver: (spec.csi.map(|csi| csi.driver)).or(in_tree.map(String::from)),
            access: Access::of(&spec.access_modes),
            vacancy: is_vacant.then(|| {
                Box::new(Vacancy {
                    class: class.map_or(spec.storage_class_name, String::from),
                    bytes: spec.capacity.storage.units(),
                    kept_for: spec.claim_ref.map(|it| (it.namespace, it.name)),
                    resource_version: metadata.resource_version,
                    labels: metadata.labels.clone(),
                    modes: spec.access_modes,
                    is_block: spec.volume_mode == "Block",
                    attributes_class: spec.volume_attributes_class_name,
                })
            }),
            name: metadata.name,
        }
    }
}

/// Older volumes give their zones as labels. These bind only nodes that have a zone or region.
fn zone_selectors(labels: &Labels) -> impl Iterator<Item = NodeSelector> {
    const KEYS: [&str; 4] = [
        "failure-domain.beta.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
    ];
    let requirement = |key: &str, operator, values| Requirement {
        key: key.into(),
        operator,
        values,
    };
    let term = |match_expressions| NodeTerm {
        match_expressions,
        match_fields: Vec::new(),
    };
    (0..KEYS.len()).filter_map(move |at| {
        let values = labels.get(KEYS[at])?.split("__").map(String::from);
        let values: Vec<_> = values.collect();
        let within = |key| term(vec![requirement(key, Operator::In, values.clone())]);
        let nowhere = KEYS.map(|key| requirement(key, Operator::DoesNotExist, Vec::new()));
        // An old label on the volume is also met by its successor on the node.
        let successor = KEYS[at % 2 + 2];
        let terms = vec![within(KEYS[at]), within(successor), term(nowhere.into())];
        Some(NodeSelector { terms })
    })
}

impl From<WireClass> for StorageClass {
    fn from(class: WireClass) -> Self {
        let annotations = &class.metadata.annotations;
        let terms = class.allowed_topologies;
        Self {
            is_default: annotations.get("storageclass.kubernetes.io/is-default-class")
                == Some("true"),
            name: class.metadata.name,
            provisioner: Some(
                csi_driver(&class.provisioner).map_or(class.provisioner, String::from),
            )
            .filter(|p| p != "kubernetes.io/no-provisioner"),
            waits_for_consumer: class.volume_binding_mode == "WaitForFirstConsumer",
            allowed_nodes: (!terms.is_empty()).then_some(NodeSelector { terms }),
        }
    }
}

impl From<WireCsiNode> for CsiNode {
    fn from(node: WireCsiNode) -> Self {
        let limit = |d: Driver| Some((d.name, d.allocatable.count?.try_into().unwrap_or(0)));
        Self {
            name: node.metadata.name,
            limits: node.spec.drivers.into_iter().filter_map(limit).collect(),
        }
    }
}
