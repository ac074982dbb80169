//! Reads what can be read of a job that does not decode.
//!
//! The API server accepts some values that Kubernetes' own types do not, such as a port beyond 32 bits.
//! Such a job is treated like one with an invalid spec, so its workers keep the terms in its status.

use gpu_scheduler::workloads::one_line;
use gpu_types::{GpuJob, GpuJobSpec};
use reconcile_core::Quarantined;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// The job with those fields of its spec and its status that decode. Its spec is never valid.
pub(super) fn salvage(job: &Quarantined) -> GpuJob {
    let stored: Value = job.decode().unwrap_or_default();
    let mut spec = sound_fields(&stored["spec"]).unwrap_or_else(|| GpuJobSpec::new(""));
    // No pod may be made from a part of a spec.
    spec.workers = 0;
    GpuJob {
        metadata: job.metadata().clone(),
        spec,
        status: sound_fields(&stored["status"]),
    }
}

pub(super) fn message(job: &Quarantined) -> String {
    let error = job.error();
    one_line(&format!(
        "the operator cannot read this job ({error}): correct that field"
    ))
}

fn sound_fields<T: DeserializeOwned>(object: &Value) -> Option<T> {
    let mut fields: Map<_, _> = object.as_object()?.clone();
    fields.retain(|name, value| T::deserialize(json!({name: value})).is_ok());
    T::deserialize(Value::Object(fields)).ok()
}
