//! What the operator leaves on pods, for the commands that read pods without it.

use gpu_types::cluster::Pod;
use serde::Deserialize;

/// The terms that a pod was bound under.
#[derive(Deserialize)]
pub struct Admitted {
    /// The format.
    v: u32,
    pub queue: String,
}

impl Admitted {
    /// An unbound pod has none, even if it was copied from one that had.
    pub fn of(pod: &Pod) -> Option<Self> {
        pod.node_name.as_ref()?;
        let record = serde_json::from_str(pod.annotations.get("gpucloud.dev/admission")?);
        record.ok().filter(|it: &Self| it.v == 1)
    }
}

/// The name of the GpuJob whose worker it is.
pub fn job_of(pod: &Pod) -> Option<&str> {
    let owner = pod.owner.as_ref().filter(|owner| owner.kind == "GpuJob")?;
    Some(&owner.name)
}

/// Whether it only shows a waiting job to an autoscaler, and is never bound.
pub fn is_placeholder(pod: &Pod) -> bool {
    pod.labels.get("gpucloud.dev/stands-for").is_some()
}
