//! Claims, volumes, storage classes and attach limits.

use serde::Deserialize;

use super::{
    Labels, NodeSelector,
    selector::{NodeTerm, Operator, Requirement},
    wire::{Metadata, lenient},
};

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
    /// The UID of its controlling owner.
    pub owner_uid: Option<String>,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// Its volume, once its phase is `Bound`.
    pub volume: Option<String>,
    /// Its storage class.
    pub class: Option<String>,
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
    /// The driver that makes its volumes. `None` if an administrator makes them.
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
    }
    struct ClaimStatus {
        phase: Option<String>,
    }
    struct WireVolume {
        metadata: Metadata,
        spec: VolumeSpec,
    }
    struct VolumeSpec {
        access_modes: Vec<String>,
        node_affinity: VolumeAffinity,
        csi: Option<Csi>,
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
        let (mut metadata, spec) = (claim.metadata, claim.spec);
        // A manifest has no status, and is taken at its word.
        let bound = claim.status.phase.is_none_or(|phase| phase == "Bound");
        let annotation = |key| metadata.annotations.get(key).map(String::from);
        Self {
            class: annotation("volume.beta.kubernetes.io/storage-class")
                .or(spec.storage_class_name),
            selected_node: annotation(Self::SELECTED_NODE),
            namespace: metadata.take_namespace(),
            owner_uid: metadata.take_controller().map(|owner| owner.uid),
            name: metadata.name,
            deleting: metadata.deletion_timestamp.0.is_some(),
            volume: Some(spec.volume_name).filter(|name| bound && !name.is_empty()),
            access: Access::of(&spec.access_modes),
        }
    }
}

impl From<WireVolume> for Volume {
    fn from(WireVolume { metadata, spec }: WireVolume) -> Self {
        let zones = zone_selectors(&metadata.labels);
        Self {
            reach: zones.chain(spec.node_affinity.required).collect(),
            name: metadata.name,
            driver: spec.csi.map(|csi| csi.driver),
            access: Access::of(&spec.access_modes),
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
            provisioner: Some(class.provisioner).filter(|p| p != "kubernetes.io/no-provisioner"),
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
