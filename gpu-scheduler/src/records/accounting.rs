//! What the accounts need to know of a pod that its workload may no longer be there to tell.

use gpu_types::{GpuAccount, cluster::Pod};
use serde::{Deserialize, Serialize};

use super::values::VERSION;
use crate::model::Terms;

/// The annotation that holds a [`PodAccounting`]. A Binding leaves it on each pod that has GPUs.
pub const ACCOUNTING: &str = "gpucloud.dev/accounting";

/// Whose use a bound pod is, and what it would lose.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodAccounting {
    v: u32,
    /// Who submitted its workload, or empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub user: String,
    /// Its workload as `kind/name`, unless that is a GpuJob.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// The seconds between its checkpoints. With 0 it has no work to lose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<u64>,
    /// The seconds that its gang waited. Only one pod of a gang has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited: Option<u64>,
}

impl PodAccounting {
    /// The record for the pods of a gang with these terms.
    pub fn new(user: Option<&str>, terms: &Terms) -> Self {
        let user = user.unwrap_or_default();
        let interval = terms.checkpoint_interval.map(|it| it.as_secs());
        Self {
            v: VERSION,
            user: user[..user.floor_char_boundary(GpuAccount::MAX_USER)].into(),
            checkpoint: terms.service.then_some(0).or(interval),
            ..Self::default()
        }
    }

    /// What is stored on a pod. An empty record if that is nothing, or is not understood.
    pub fn of(pod: &Pod) -> Self {
        let stored = pod.annotations.get(ACCOUNTING);
        let stored = stored.and_then(|it| serde_json::from_str::<Self>(it).ok());
        let is_sound = |it: &Self| it.v == VERSION && it.user.len() <= GpuAccount::MAX_USER;
        stored.filter(is_sound).unwrap_or_default()
    }

    /// The text to store.
    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// As clusters hold it. Every release must read this.
    #[test]
    fn format_1_is_written_and_read() {
        let stored = r#"{"checkpoint":600,"user":"ada","v":1,"waited":7,"workload":"job/a"}"#;
        let pod = json!({"metadata": {"annotations": {ACCOUNTING: stored}}});
        let record = PodAccounting::of(&serde_json::from_value(pod).unwrap());
        assert_eq!((&*record.user, record.checkpoint), ("ada", Some(600)));
        assert_eq!(record.encode(), stored);
    }
}
