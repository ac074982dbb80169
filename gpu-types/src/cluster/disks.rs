//! The disks that Kubernetes' in-tree volume plugins attach.

use super::wire::lenient;

/// The plugins that have moved to CSI: a volume's field, the plugin's name, and its driver.
const MIGRATED: [(&str, &str, &str); 5] = [
    (
        "awsElasticBlockStore",
        "kubernetes.io/aws-ebs",
        "ebs.csi.aws.com",
    ),
    (
        "azureDisk",
        "kubernetes.io/azure-disk",
        "disk.csi.azure.com",
    ),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    (
        "gcePersistentDisk",
        "kubernetes.io/gce-pd",
        "pd.csi.storage.gke.io",
    ),
    (
        "portworxVolume",
        "kubernetes.io/portworx-volume",
        "pxd.portworx.com",
    ),
];

/// The CSI driver that stands in for an in-tree plugin, which is named by its field or as a provisioner.
pub(super) fn csi_driver(plugin: &str) -> Option<&'static str> {
    let found = MIGRATED.iter().find(|it| it.0 == plugin || it.1 == plugin);
    found.map(|it| it.2)
}

/// A disk that a pod names itself, with no claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Disk {
    /// The field that names it, such as `gcePersistentDisk`.
    pub kind: &'static str,
    /// What tells it from the others of its kind.
    pub id: String,
    /// Whether the pod only reads it.
    pub read_only: bool,
    /// For `rbd`, the monitors of its cluster.
    monitors: Vec<String>,
}

impl Disk {
    /// The CSI driver whose attach limit it counts towards.
    pub fn driver(&self) -> Option<&'static str> {
        csi_driver(self.kind)
    }

    /// Whether two pods on one node cannot mount the two.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let is_written = !(self.read_only && other.read_only);
        (self.kind, &self.id) == (other.kind, &other.id)
            && match self.kind {
                "awsElasticBlockStore" => true,
                "gcePersistentDisk" | "iscsi" => is_written,
                "rbd" => is_written && self.monitors.iter().any(|it| other.monitors.contains(it)),
                _ => false,
            }
    }
}

lenient! {
    struct WireDisk {
        #[serde(alias = "volumeID", alias = "diskURI", alias = "pdName", alias = "iqn", alias = "image")]
        id: String,
        pool: Option<String>,
        monitors: Vec<String>,
        read_only: bool,
    }
}

impl WireDisk {
    pub(super) fn of_kind(self, kind: &'static str) -> Disk {
        let id = match kind {
            "rbd" => format!("{}/{}", self.pool.as_deref().unwrap_or("rbd"), self.id),
            _ => self.id,
        };
        Disk {
            kind,
            id,
            read_only: self.read_only,
            monitors: self.monitors,
        }
    }
}
