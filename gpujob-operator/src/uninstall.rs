//! What has to be done once no operator runs any more.

use gpu_scheduler::records::SUSPENDED;
use gpu_scheduler::workloads::owners::{KINDS, Kind, Owner};
use gpu_types::{cluster::Pod, names::JOB_LABEL};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use crate::{autoscaling, owners, requests};

/// Leaves nothing that waits for an operator: it [releases the workers' pods](release_pods), resumes the
/// workloads that were suspended to be preempted, withdraws all that autoscalers were asked, and
/// deletes the Lease. Running workers go on.
///
/// # Errors
///
/// The first request that failed. The other steps are taken all the same, and it may be called again.
pub async fn clean_up(client: &Client, lease_namespace: &str) -> kube::Result<()> {
    let mut outcome = release_pods(client).await;
    outcome = outcome.and(autoscaling::withdraw_all(client, lease_namespace).await);
    for kind in KINDS.iter().filter(|it| it.is_patched) {
        for version in kind.versions {
            outcome = outcome.and(resume(client, kind, version).await);
        }
    }
    let leases = Api::<Lease>::namespaced(client.clone(), lease_namespace);
    let deleted = leases.delete(crate::NAME, &DeleteParams::default()).await;
    outcome.and(requests::unless_gone(deleted))
}

/// Resumes the objects of one kind that the operator has suspended, if the cluster serves that version.
async fn resume(client: &Client, kind: &Kind, version: &str) -> kube::Result<()> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &owners::api_resource(kind, version));
    let suspended = requests::allow(&[404], requests::annotated(&api, SUSPENDED).await)?;
    let mut outcome = Ok(());
    for object in suspended.into_iter().flatten() {
        let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
        let objects = owners::collection(kind, version, &namespace);
        let resumed = async {
            let owner: Owner =
                requests::send(client, objects.get(&name, &GetParams::default())).await?;
            let patch = Patch::Merge(owner.resumption());
            requests::send::<Owner>(
                client,
                objects.patch(&name, &PatchParams::default(), &patch),
            )
            .await
        };
        outcome = outcome.and(requests::unless_gone(resumed.await));
    }
    outcome
}

/// Takes the operator's finalizer off every worker's pod, so that none waits for an operator when it is
/// deleted.
///
/// # Errors
///
/// If pods cannot be listed or patched.
pub async fn release_pods(client: &Client) -> kube::Result<()> {
    let api = Api::<core::Pod>::all(client.clone());
    let of_jobs = ListParams::default().labels(JOB_LABEL);
    let found = requests::find(&api, of_jobs, |it| it.finalizers.is_some()).await?;
    let pods = found.into_iter().map(|it| {
        Pod::try_from(&core::Pod {
            metadata: it.metadata,
            ..Default::default()
        })
    });
    let pods: Result<Vec<_>, _> = pods.collect();
    let pods = pods.map_err(kube::Error::SerdeError)?;
    requests::release(client, &Vec::from_iter(&pods)).await
}
