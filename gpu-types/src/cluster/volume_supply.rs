//! What a claim asks of a volume, and where storage is to be had for it.

use serde::Deserialize;

use super::{
    LabelSelector, Labels, Quantity,
    storage::ClaimSpec,
    wire::{Metadata, lenient},
};

/// What a claim, or the template of an ephemeral volume, asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct VolumeRequest {
    /// The storage class. In a template, `None` asks for the default one.
    pub class: Option<String>,
    /// `resources.requests.storage`.
    pub bytes: u64,
    modes: Vec<String>,
    is_block: bool,
    attributes_class: String,
    selector: Option<LabelSelector>,
}

impl From<ClaimSpec> for VolumeRequest {
    fn from(spec: ClaimSpec) -> Self {
        Self {
            class: spec.storage_class_name,
            bytes: spec.resources.requests.storage.units(),
            modes: spec.access_modes,
            is_block: spec.volume_mode == "Block",
            attributes_class: spec.volume_attributes_class_name,
            selector: spec.selector,
        }
    }
}

/// What a PersistentVolume has to give while no claim is bound to it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vacancy {
    /// Its storage class.
    pub class: String,
    /// Its size.
    pub bytes: u64,
    /// The namespace and the name in its `claimRef`. Only that claim may have it.
    pub kept_for: Option<(String, String)>,
    /// `metadata.resourceVersion`.
    pub resource_version: String,
    pub(super) labels: Labels,
    pub(super) modes: Vec<String>,
    pub(super) is_block: bool,
    pub(super) attributes_class: String,
}

impl Vacancy {
    /// Whether it is all that a request asks for, leaving the storage class aside.
    pub fn suits(&self, request: &VolumeRequest) -> bool {
        let is_chosen = || {
            request.selector.iter().all(|it| it.matches(&self.labels))
                && request.modes.iter().all(|it| self.modes.contains(it))
        };
        self.bytes >= request.bytes
            && (self.is_block, &self.attributes_class)
                == (request.is_block, &request.attributes_class)
            && (self.kept_for.is_some() || is_chosen())
    }
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireCapacity")]
#[non_exhaustive]
pub struct StorageCapacity {
    /// `metadata.name`.
    pub name: String,
    /// `metadata.namespace`, or `default`.
    pub namespace: String,
    /// The storage class that it is for.
    pub class: String,
    /// The nodes that reach it. `None` is no node.
    pub nodes: Option<LabelSelector>,
    /// The bytes that are left, if it says.
    pub bytes: Option<u64>,
    /// The largest volume that can be made, if it says.
    pub largest: Option<u64>,
}

/// A CSIDriver.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireDriver")]
#[non_exhaustive]
pub struct CsiDriver {
    /// `metadata.name`.
    pub name: String,
    /// Whether it makes volumes only where a [`StorageCapacity`] has room.
    pub tracks_capacity: bool,
}

lenient! {
    struct WireCapacity {
        metadata: Metadata,
        storage_class_name: String,
        node_topology: Option<LabelSelector>,
        capacity: Option<Quantity>,
        maximum_volume_size: Option<Quantity>,
    }
    struct WireDriver {
        metadata: Metadata,
        spec: DriverSpec,
    }
    struct DriverSpec {
        storage_capacity: bool,
    }
}

impl From<WireCapacity> for StorageCapacity {
    fn from(mut wire: WireCapacity) -> Self {
        Self {
            namespace: wire.metadata.take_namespace(),
            name: wire.metadata.name,
            class: wire.storage_class_name,
            nodes: wire.node_topology,
            bytes: wire.capacity.map(Quantity::units),
            largest: (wire.maximum_volume_size.or(wire.capacity)).map(Quantity::units),
        }
    }
}

impl From<WireDriver> for CsiDriver {
    fn from(WireDriver { metadata, spec }: WireDriver) -> Self {
        Self {
            name: metadata.name,
            tracks_capacity: spec.storage_capacity,
        }
    }
}
