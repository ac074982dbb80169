//! Allocates and reserves the claims that a pod names itself or that serve its extended resources, and takes
//! that back if the pod is not bound.
//!
//! Every write is for one version of its claim, since other schedulers and Kubernetes write them too.

use gpu_scheduler::PendingClaim;
use gpu_types::cluster::{Consumer, ExtendedClaim, Pod, ResourceClaim};
use k8s_openapi::api::{core::v1 as core, resource::v1 as resource};
use kube::api::{Patch, PatchParams};
use kube::{Client, Result};
use reconcile_core::Key;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::allocate::Refusal;
use super::release::unallocated;
use crate::caches::Caches;
use crate::requests::{self, Interrupted, allow, send};

/// Writes what a claim lacks for these pods. A claim that has gone meanwhile needs nothing.
pub(crate) async fn reserve(client: &Client, pending: &PendingClaim, pods: &[&Pod]) -> Result<()> {
    let Some(claim) = &pending.claim else {
        return Ok(());
    };
    let mut version = claim.resource_version.clone();
    // Without the finalizer, nothing would take the devices back.
    if pending.allocation.is_some() && !claim.has_finalizer() {
        let finalizers = [&claim.finalizers[..], &[ResourceClaim::FINALIZER.into()]].concat();
        let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
        let claims = requests::in_namespace::<resource::ResourceClaim>(&claim.namespace);
        let request = claims.patch(&claim.name, &PatchParams::default(), &Patch::Merge(patch));
        let Some(stored) = allow::<ResourceClaim>(&[404], send(client, request).await)? else {
            return Ok(());
        };
        version = stored.resource_version;
    }
    let consumers = pods.iter().map(|pod| Consumer {
        api_group: None,
        resource: "pods".into(),
        name: pod.name.clone(),
        uid: pod.uid.clone(),
    });
    let consumers = Vec::from_iter(claim.reserved_for.iter().cloned().chain(consumers));
    let mut status = json!({"reservedFor": consumers});
    if let Some(allocation) = &pending.allocation {
        status["allocation"] = allocation.clone();
    }
    write_status(client, claim, &version, status).await
}

/// Makes the claim for a pod's extended resources, and names it in the pod's status.
pub(crate) async fn create_extended(
    client: &Client,
    pod: &Pod,
    claim: &ExtendedClaim,
) -> Result<Option<Refusal>> {
    // The name follows from the pod, so that a second try finds the claim of the first.
    let start = pod.name[..pod.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    let name = format!("{start}-extended-{}", pod.uid);
    let body = json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {
            "name": name,
            "annotations": {ExtendedClaim::ANNOTATION: "true"},
            "finalizers": [ResourceClaim::FINALIZER],
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": true},
            ],
        },
        "spec": {"devices": claim.devices},
    });
    let claims = requests::in_namespace::<resource::ResourceClaim>(&pod.namespace);
    let request = claims.create(&requests::post_params(), body.to_string().into());
    allow::<IgnoredAny>(&[409], send(client, request).await)?;

    let status = json!({"resourceClaimName": name, "requestMappings": claim.mappings(&pod.extended_containers)});
    let patch =
        json!({"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}});
    let pods = requests::in_namespace::<core::Pod>(&pod.namespace);
    let request = pods.patch_subresource(
        "status",
        &pod.name,
        &PatchParams::default(),
        &Patch::Merge(patch),
    );
    let stored = allow::<Pod>(&[404], send(client, request).await)?;
    let is_dropped = stored.is_some_and(|it| !it.resource_claims.contains(&name));
    Ok(is_dropped.then(|| Refusal::MappingDropped(pod.name.clone())))
}

/// Takes pods that are not going to be bound as planned out of their claims. Says whether it wrote.
pub(crate) async fn unreserve(
    client: &Client,
    caches: &Caches,
    pods: &[&Pod],
) -> Result<bool, Interrupted> {
    let mut claims = Vec::from_iter(pods.iter().flat_map(|pod| {
        let keys = pod
            .resource_claims
            .iter()
            .map(|it| Key::new(&pod.namespace, it));
        let claims = keys.filter_map(|key| caches.resource_claims.get(&key).ok()?);
        claims.filter(|it| it.is_reserved_for(&pod.uid) && it.worker.is_none())
    }));
    claims.sort_by(|a, b| a.uid.cmp(&b.uid));
    claims.dedup_by(|a, b| a.uid == b.uid);
    let write = |at: usize| {
        let claim = &claims[at];
        let mut others = claim.reserved_for.clone();
        others.retain(|it| pods.iter().all(|pod| pod.uid != it.uid));
        let status = match others.is_empty() && claim.has_finalizer() {
            true => unallocated(),
            false => json!({"reservedFor": others}),
        };
        write_status(client, claim, &claim.resource_version, status)
    };
    requests::for_each(0..claims.len(), write).await?;
    Ok(!claims.is_empty())
}

/// Takes the devices back from a claim whose pods have all ended.
pub(crate) async fn deallocate(client: &Client, claim: &ResourceClaim) -> Result<()> {
    write_status(client, claim, &claim.resource_version, unallocated()).await
}

async fn write_status(
    client: &Client,
    claim: &ResourceClaim,
    version: &str,
    status: Value,
) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "status": status}));
    let claims = requests::in_namespace::<resource::ResourceClaim>(&claim.namespace);
    let request = claims.patch_subresource("status", &claim.name, &PatchParams::default(), &patch);
    requests::unless_gone::<IgnoredAny>(send(client, request).await)
}
