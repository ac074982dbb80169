//! Waits until the operator has seen what a test has done, without relying on time.
//!
//! A watch delivers the changes to one kind in order. So once the operator has answered a new object,
//! it has seen every earlier change to that kind.

use std::sync::atomic::{AtomicUsize, Ordering};

use gpu_types::GpuJob;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;

use crate::others::pod;
use crate::world::World;

fn new_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("barrier-{:04}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl World {
    /// Returns once the operator has seen every change to a GpuJob so far.
    pub async fn until_jobs_seen(&self) {
        let name = new_name();
        self.submit(&name, json!({"suspend": true})).await;
        self.until(&name, |status| !status.conditions.is_empty())
            .await;
        let jobs = self.api::<GpuJob>();
        jobs.delete(&name, &DeleteParams::default()).await.unwrap();
    }

    /// Returns once the operator has seen every change to a pod so far.
    pub async fn until_pods_seen(&self) {
        let name = new_name();
        self.create(pod(&name, 0, "priority=invalid")).await;
        self.until_told(&name, "InvalidJob", "").await;
        let at_once = DeleteParams::default().grace_period(0);
        self.api::<Pod>().delete(&name, &at_once).await.unwrap();
    }

    /// Returns once the operator has seen every change to `node` so far. The default queue must be open.
    pub async fn until_node_seen(&self, node: &str) {
        let name = new_name();
        let label = Patch::Merge(json!({"metadata": {"labels": {"test/barrier": name}}}));
        let (nodes, params) = (self.nodes(), PatchParams::default());
        nodes.patch(node, &params, &label).await.unwrap();
        let anywhere = json!([{"operator": "Exists"}]);
        let spec = json!({"nodeSelector": {"test/barrier": name}, "tolerations": anywhere});
        self.submit(&name, json!({"gpus": 0, "template": {"spec": spec}}))
            .await;
        self.finish(&name).await;
    }
}
