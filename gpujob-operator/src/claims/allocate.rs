//! Creates a worker's claim, and writes the allocation and the reservation as a scheduler must.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use gpu_types::cluster::{Allocated, Pod, ResourceClaim};
use gpu_types::names;
use k8s_openapi::api::resource::v1 as resource;
use kube::api::{Patch, PatchParams};
use kube::{Client, Error};
use reconcile_core::Key;
use serde_json::{Value, json};

use super::release::{is_for, is_spent, release};
use crate::caches::Caches;
use crate::requests::{self, Interrupted};

/// The name of a claim's one request.
const REQUEST: &str = "gpu";

/// The devices that the scheduler has chosen for one worker.
pub(crate) struct Wanted<'a> {
    pub pod: &'a Pod,
    pub node: &'a str,
    /// The placement's GPU resource, such as `gpu.nvidia.com/mig-1g.10gb`.
    pub resource: &'a str,
    pub devices: &'a [Allocated],
}

/// Why asking again would not help.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the API server refused its ResourceClaim: {0}")]
    Refused(String),
    #[error("a ResourceClaim called {0} exists that is not this worker's: delete it")]
    NameTaken(String),
    #[error(
        "the API server dropped the size of its share from ResourceClaim {0}: turn on the feature \
         gate DRAConsumableCapacity, or turn off the DRA driver's consumable shares"
    )]
    ShareDropped(String),
    #[error("the API server stored other devices in ResourceClaim {0} than were written")]
    Altered(String),
    #[error(
        "the API server dropped the extended resources' claim from the status of pod {0}: turn on the \
         feature gate DRAExtendedResource, or give the pod a claim of its own"
    )]
    MappingDropped(String),
}

/// Whether a worker's claim has its devices and may be used.
pub(crate) fn is_ready(caches: &Caches, pod: &Pod) -> bool {
    let claim = claim_named_after(caches, pod);
    claim.is_some_and(|it| is_for(&it, pod) && !it.deleting && it.is_reserved_for(&pod.uid))
}

/// Gives workers their devices, or returns the first refusal with its worker's node. It can be cut
/// short anywhere and run again.
pub(crate) async fn allocate_all<'a>(
    client: &Client,
    caches: &Caches,
    wanted: &[Wanted<'a>],
) -> Result<Option<(&'a str, Refusal)>, Interrupted> {
    release_spent(client, caches, wanted).await?;
    let refused = OnceLock::new();
    let allocate = |at: usize| {
        let (wanted, refused) = (&wanted[at], &refused);
        async move {
            if refused.get().is_none()
                && let Some(refusal) = allocate(client, caches, wanted).await?
            {
                let _ = refused.set((wanted.node, refusal));
            }
            Ok(())
        }
    };
    let sent = requests::for_each(0..wanted.len(), allocate).await;
    refused
        .into_inner()
        .map_or(sent.map(|()| None), |it| Ok(Some(it)))
}

/// The claim that has this pod's name, whoever made it.
fn claim_named_after(caches: &Caches, pod: &Pod) -> Option<Arc<ResourceClaim>> {
    let key = Key::new(&pod.namespace, &pod.name);
    caches.resource_claims.get(&key).ok()?
}

/// Deletes the spent claims that may hold what is wanted. The scheduler counts their devices as free,
/// and other schedulers must never see a device in two claims.
async fn release_spent(
    client: &Client,
    caches: &Caches,
    wanted: &[Wanted<'_>],
) -> Result<(), Error> {
    let pools = BTreeSet::from_iter(wanted.iter().flat_map(|it| it.devices).map(|it| &it.pool));
    let mut spent = Vec::from_iter(pools.iter().flat_map(|it| caches.claims_by_pool.get(it)));
    spent.extend(
        wanted
            .iter()
            .filter_map(|it| claim_named_after(caches, it.pod)),
    );
    spent.retain(|claim| is_spent(caches, claim));
    Ok(requests::for_each(0..spent.len(), |at| release(client, &spent[at])).await?)
}

async fn allocate(
    client: &Client,
    caches: &Caches,
    wanted: &Wanted<'_>,
) -> Result<Option<Refusal>, Error> {
    let name = || wanted.pod.name.clone();
    let uid = match claim_named_after(caches, wanted.pod) {
        Some(claim) if is_for(&claim, wanted.pod) && !claim.deleting => Ok(claim.uid.clone()),
        Some(claim) if !is_spent(caches, &claim) => return Ok(Some(Refusal::NameTaken(name()))),
        _ => create(client, wanted).await,
    };
    let stored = match uid {
        Ok(uid) => write_allocation(client, caches, wanted, &uid).await,
        Err(error) => Err(error),
    };
    let stored = match stored {
        Ok(stored) => stored,
        Err(error) => match requests::refusal(&error) {
            Some(refusal) => return Ok(Some(Refusal::Refused(refusal.into()))),
            None => return Err(error),
        },
    };
    // Without its feature gate the server drops a share's size and still answers 200. That only
    // does no harm where the share was the whole device.
    let mut unshared = wanted.devices.to_vec();
    unshared
        .iter_mut()
        .for_each(|device| device.consumed = None);
    let refusal = if stored.devices == unshared && wanted.is_share() {
        Refusal::ShareDropped(name())
    } else if stored.devices != unshared && stored.devices != wanted.devices {
        Refusal::Altered(name())
    } else {
        return Ok(None);
    };
    release(client, &stored).await?;
    Ok(Some(refusal))
}

async fn write_allocation(
    client: &Client,
    caches: &Caches,
    wanted: &Wanted<'_>,
    uid: &str,
) -> Result<ResourceClaim, Error> {
    let Wanted { pod, node, .. } = wanted;
    let result = |device: &Allocated| {
        let mut result = json!({
            "request": REQUEST,
            "driver": names::GPU_DRIVER,
            "pool": device.pool,
            "device": device.device,
        });
        if let Some(consumed) = &device.consumed {
            // It must be a UUID that no other share of the device has.
            result["shareID"] = json!(pod.uid);
            result["consumedCapacity"] = quantities(consumed);
        }
        result
    };
    // The driver reads its configuration from the allocation alone.
    let class = caches.device_classes.get(&Key::cluster(wanted.class()));
    let class = class.ok().flatten();
    let config = class.iter().flat_map(|it| &it.config);
    let config =
        config.map(|it| json!({"source": "FromClass", "requests": [REQUEST], "opaque": it}));
    let on_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    let patch = Patch::Merge(json!({
        "metadata": {"uid": uid},
        "status": {
            "allocation": {
                "devices": {
                    "results": Value::from_iter(wanted.devices.iter().map(result)),
                    "config": Value::from_iter(config),
                },
                "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [on_node]}]},
            },
            "reservedFor": [{"resource": "pods", "name": pod.name, "uid": pod.uid}],
        },
    }));
    let params = PatchParams {
        field_manager: Some(crate::NAME.into()),
        ..PatchParams::default()
    };
    let claims = requests::in_namespace::<resource::ResourceClaim>(&pod.namespace);
    let request = claims.patch_subresource("status", &pod.name, &params, &patch);
    requests::send(client, request).await
}

/// Returns the new claim's UID.
async fn create(client: &Client, wanted: &Wanted<'_>) -> Result<String, Error> {
    let pod = wanted.pod;
    let mut request = json!({
        "deviceClassName": wanted.class(),
        "allocationMode": "ExactCount",
        "count": wanted.devices.len(),
    });
    if let Some(profile) = wanted.profile() {
        let driver = names::GPU_DRIVER;
        let expression = format!("device.attributes['{driver}'].profile == '{profile}'");
        request["selectors"] = json!([{"cel": {"expression": expression}}]);
    }
    if let Some(consumed) = wanted.devices.first().and_then(|it| it.consumed.as_ref()) {
        request["capacity"] = json!({"requests": quantities(consumed)});
    }
    let claim = json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {
            "name": pod.name,
            "labels": {
                names::JOB_LABEL: pod.labels.get(names::JOB_LABEL),
                names::RANK_LABEL: pod.labels.get(names::RANK_LABEL),
                names::JOB_UID_LABEL: pod.owner.as_ref().map(|job| &job.uid),
            },
            "finalizers": [ResourceClaim::FINALIZER],
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": true},
            ],
        },
        "spec": {"devices": {"requests": [{"name": REQUEST, "exactly": request}]}},
    });
    let claims = requests::in_namespace::<resource::ResourceClaim>(&pod.namespace);
    let request = claims.create(&requests::post_params(), claim.to_string().into());
    let created: ResourceClaim = requests::send(client, request).await?;
    Ok(created.uid)
}

impl Wanted<'_> {
    fn is_share(&self) -> bool {
        self.resource.ends_with(".shared")
    }

    /// As the driver spells it, which has `+` where a resource's name has a dot.
    fn profile(&self) -> Option<String> {
        let (_, profile) = self.resource.split_once("/mig-")?;
        Some(profile.replacen("gb.", "gb+", 1))
    }

    fn class(&self) -> &'static str {
        self.profile()
            .map_or(names::GPU_DRIVER, |_| names::MIG_CLASS)
    }
}

fn quantities(amounts: &[(String, u64)]) -> Value {
    let quantity = |amount: u64| match amount > 0 && amount.is_multiple_of(1 << 20) {
        true => format!("{}Mi", amount >> 20),
        false => amount.to_string(),
    };
    let amounts = amounts.iter();
    Value::from_iter(amounts.map(|(name, amount)| (name, quantity(*amount))))
}
