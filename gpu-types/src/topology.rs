//! The GpuTopology resource. Comments on its fields are what `kubectl explain` prints.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::invalid::{Invalid, refuse_if};
use crate::names;

/// Refusals that the definition's rules give in the same words.
pub(crate) mod messages {
    pub const NAME: &str = "a cluster has one GpuTopology: name it default";
    pub const HOST: &str = "host always follows the last level: remove it from the list";
}

/// The levels of the cluster's network.
#[derive(
    CustomResource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema,
)]
#[kube(
    group = "gpucloud.dev",
    version = "v1",
    kind = "GpuTopology",
    derive = "PartialEq",
    doc = "The node labels that describe a cluster's network. There is one, named default; without it, well-known labels are used.",
    printcolumn(name = "Widest", type_ = "string", json_path = ".spec.levels[0].name"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[non_exhaustive]
pub struct GpuTopologySpec {
    /// The levels, widest first. The level `host` always follows them.
    #[schemars(
        length(max = GpuTopologySpec::MAX_LEVELS),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"])
    )]
    pub levels: Vec<TopologyLevel>,
}

/// One level of the network, such as a block or a rack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TopologyLevel {
    /// What jobs call this level.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,

    /// The node label whose value names a node's domain at this level.
    #[schemars(length(min = 1, max = 317))]
    pub label: String,
}

impl TopologyLevel {
    /// The level `name`, whose domains are the values of the node label `label`.
    pub fn new(name: impl Into<String>, label: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            label: label.into(),
        }
    }
}

impl GpuTopologySpec {
    /// The most levels above the host.
    const MAX_LEVELS: usize = 32;

    /// A topology of `levels`, widest first.
    pub fn new(levels: impl IntoIterator<Item = TopologyLevel>) -> Self {
        Self {
            levels: levels.into_iter().collect(),
        }
    }
}

impl GpuTopology {
    /// The name of a cluster's one topology.
    pub const NAME: &str = "default";

    /// Makes the API server's checks, for a topology that comes from a file.
    ///
    /// # Errors
    ///
    /// The first field that is wrong.
    pub fn validate(&self) -> Result<(), Invalid> {
        let levels = &self.spec.levels;
        refuse_if(
            self.metadata.name.as_deref() != Some(Self::NAME),
            "metadata.name",
            messages::NAME,
        )?;
        let most = GpuTopologySpec::MAX_LEVELS;
        refuse_if(
            levels.len() > most,
            "spec.levels",
            &format!("list at most {most} levels"),
        )?;
        for (index, level) in levels.iter().enumerate() {
            let at = |field| format!("spec.levels[{index}].{field}");
            let repeated = levels[..index].iter().any(|wider| wider.name == level.name);
            refuse_if(
                !(1..=63).contains(&level.name.chars().count()),
                &at("name"),
                "a name must have 1 to 63 characters",
            )?;
            refuse_if(level.name == names::HOST_LEVEL, &at("name"), messages::HOST)?;
            refuse_if(
                repeated,
                &at("name"),
                "another level has this name: rename one of the two",
            )?;
            refuse_if(
                !(1..=317).contains(&level.label.chars().count()),
                &at("label"),
                "must be the key of a node label",
            )?;
        }
        Ok(())
    }
}
