//! Deletes the claims that a scheduler makes, for a worker or for extended resources, once their pods have ended.
//!
//! kube-controller-manager and the garbage collector would, but they can be minutes behind, and
//! the claim of a finished pod would stay for as long as its pod is kept for the logs.

use std::sync::Arc;

use gpu_types::cluster::{Pod, ResourceClaim};
use gpu_types::names::SCHEDULER;
use k8s_openapi::api::resource::v1 as resource;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Client, Error};
use reconcile_core::{Action, Context, Controller, Key, Manager, Reconciler, async_trait};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::caches::Caches;
use crate::controllers;
use crate::requests::{self, send};

/// How many claims of one namespace are released at once.
const CONCURRENCY: usize = 32;

/// How often a claim that others keep changing is read again before that counts as a failure.
const TRIES: usize = 4;

struct Releaser(Arc<Caches>);

/// Adds the controller that releases claims.
pub(crate) fn install(manager: &mut Manager, caches: Arc<Caches>) {
    let claims_of = |pod: &Pod| {
        Vec::from_iter(
            pod.resource_claims
                .iter()
                .map(|name| Key::new(&pod.namespace, name)),
        )
    };
    let controller = Controller::new("resourceclaim", &caches.resource_claims);
    let controller = controller.watches(&caches.pods, claims_of);
    manager.add(
        controllers::for_tenants(controller, CONCURRENCY),
        Releaser(caches),
    );
}

#[async_trait]
impl Reconciler for Releaser {
    type Object = ResourceClaim;

    async fn reconcile(
        &self,
        claim: Arc<ResourceClaim>,
        cx: &Context<'_>,
    ) -> reconcile_core::Result<Action> {
        if is_spent(&self.0, &claim) {
            release(cx.client(), &claim).await?;
        }
        Ok(Action::done())
    }
}

/// Whether a scheduler made the claim for a pod that has ended or is gone. Ours are made only for a
/// pod that the cache has shown, so the cache cannot merely be behind.
pub(super) fn is_spent(caches: &Caches, claim: &ResourceClaim) -> bool {
    let pod = |name| caches.pods.get(&Key::new(&claim.namespace, name));
    match (&claim.worker, &claim.extends) {
        (Some(_), _) => pod(&claim.name)
            .is_ok_and(|pod| pod.is_none_or(|pod| !is_for(claim, &pod) || pod.has_ended())),
        // kube-scheduler makes such claims too, perhaps for a pod that the cache has yet to show.
        (_, Some(name)) => pod(name).is_ok_and(|pod| {
            pod.is_some_and(|pod| {
                pod.scheduler_name == SCHEDULER
                    && claim.owner_uid.as_ref() == Some(&pod.uid)
                    && pod.has_ended()
            })
        }),
        _ => false,
    }
}

pub(super) fn is_for(claim: &ResourceClaim, pod: &Pod) -> bool {
    claim.worker.as_ref().is_some_and(|it| it.pod == pod.uid)
}

/// Returns once the claim holds no device.
pub(super) async fn release(client: &Client, claim: &ResourceClaim) -> Result<(), Error> {
    let mut tries = 1;
    loop {
        match delete(client, claim).await {
            Err(Error::Api(status)) if status.code == 404 => return Ok(()),
            Err(Error::Api(status)) if status.code == 409 && tries < TRIES => tries += 1,
            outcome => return outcome,
        }
    }
}

/// The patch that takes a claim's devices back.
pub(super) fn unallocated() -> Value {
    json!({"allocation": null, "reservedFor": null, "devices": null})
}

/// Deletes first: a claim that had lost only its finalizer would keep its devices for good if the
/// operator were removed just then.
async fn delete(client: &Client, claim: &ResourceClaim) -> Result<(), Error> {
    let claims = requests::in_namespace::<resource::ResourceClaim>(&claim.namespace);
    let (name, params) = (&claim.name, PatchParams::default());
    let this_one = DeleteParams::default().preconditions(requests::only(&claim.uid, None));
    let left: Value = send(client, claims.delete(name, &this_one)).await?;
    let Some(finalizers) = left["metadata"]["finalizers"].as_array() else {
        return Ok(());
    };
    let others: Vec<_> = finalizers
        .iter()
        .filter(|it| *it != ResourceClaim::FINALIZER)
        .collect();
    let mut version = left["metadata"]["resourceVersion"].clone();
    // kube-scheduler looks at its waiting pods again when a claim loses its allocation, but not when
    // one vanishes. And someone else's finalizer may keep the claim.
    if left["status"]["allocation"].is_object() {
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": version},
            "status": unallocated(),
        }));
        let request = claims.patch_subresource("status", name, &params, &patch);
        let emptied: Value = send(client, request).await?;
        version = emptied["metadata"]["resourceVersion"].clone();
    }
    if others.len() < finalizers.len() {
        let patch = json!({"metadata": {"resourceVersion": version, "finalizers": others}});
        let IgnoredAny = send(client, claims.patch(name, &params, &Patch::Merge(patch))).await?;
    }
    Ok(())
}
