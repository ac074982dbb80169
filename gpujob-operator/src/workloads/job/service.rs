//! The headless Service that gives a job's workers their names.

use gpu_scheduler::workloads::Why;
use k8s_openapi::api::core::v1::Service;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Error, ResourceExt, Result};
use reconcile_core::Key;
use serde_json::json;

use super::reconcile::Reconcile;
use super::status;
use crate::requests::{self, unless_gone};

/// Makes the Service select the current attempt. Returns why not, if trying again would not help.
pub(super) async fn publish(it: &Reconcile<'_>) -> Result<Option<Why>> {
    let Some(wanted) = it.job.service(status::attempt(it.job)) else {
        return Ok(None);
    };
    let (name, services) = (wanted.name_any(), it.api::<Service>());
    let found = it.launcher.caches.services.get(&Key::of(&wanted));
    let written = async {
        match found.ok().flatten() {
            Some(found) if is_ours(it, &found) => return set_selector(it, &found, &wanted).await,
            // The garbage collector has yet to remove that of an earlier job of this name.
            Some(found) if is_of_this_name(it, &found) => remove(it, &found).await?,
            _ => {}
        }
        (services.create(&requests::post_params(), &wanted).await).map(drop)
    };
    let refusal = match written.await {
        Ok(()) => return Ok(None),
        Err(Error::Api(status)) if status.reason == "AlreadyExists" => {
            let found = services.get(&name).await?;
            if is_ours(it, &found) || is_of_this_name(it, &found) {
                return Err(Error::Api(status));
            }
            format!(
                "the Service {name} is not this job's: delete it, or, if it is headless and \
                 selects the workers, name it in spec.template.spec.subdomain"
            )
        }
        Err(error) => match requests::refusal(&error) {
            Some(why) => format!("the API server refuses its Service {name}: {why}"),
            None => return Err(error),
        },
    };
    Ok(Some(Why::new("ServiceRefused", refusal)))
}

/// Restores the Service under running workers. One that is refused is no reason to stop them.
pub(super) async fn keep_published(it: &Reconcile<'_>) -> Result<()> {
    let has_none = (it.launcher.caches.services_of(&Key::of(&**it.job))).is_empty();
    let wants_one = || it.job.service(status::attempt(it.job)).is_some();
    if it.unreadable.is_some() || has_none && (!wants_one() || it.is_gone().await?) {
        return Ok(());
    }
    if let Some(why) = publish(it).await? {
        tracing::warn!("{}", why.message);
    }
    Ok(())
}

/// Deletes the Service of a job that has ended, since it counts against the namespace's quota.
pub(super) async fn unpublish(it: &Reconcile<'_>) -> Result<()> {
    for service in it.launcher.caches.services_of(&Key::of(&**it.job)) {
        if is_ours(it, &service) && service.metadata.deletion_timestamp.is_none() {
            remove(it, &service).await?;
        }
    }
    Ok(())
}

async fn set_selector(it: &Reconcile<'_>, found: &Service, wanted: &Service) -> Result<()> {
    let selector = |service: &Service| service.spec.as_ref()?.selector.clone();
    if selector(found) == selector(wanted) {
        return Ok(());
    }
    // Replaces the whole selector, whatever has been added to it.
    let mut keys = json!({});
    for key in selector(found).into_iter().flat_map(|it| it.into_keys()) {
        keys[key] = json!(null);
    }
    for (key, value) in selector(wanted).into_iter().flatten() {
        keys[key] = json!(value);
    }
    let patch = Patch::Merge(json!({"metadata": {"uid": found.uid()}, "spec": {"selector": keys}}));
    let (services, params) = (it.api::<Service>(), PatchParams::default());
    (services.patch(&found.name_any(), &params, &patch).await).map(drop)
}

async fn remove(it: &Reconcile<'_>, service: &Service) -> Result<()> {
    let this_one = requests::only(&service.uid().unwrap_or_default(), None);
    let params = DeleteParams::default().preconditions(this_one);
    unless_gone(
        it.api::<Service>()
            .delete(&service.name_any(), &params)
            .await,
    )
}

fn is_ours(it: &Reconcile<'_>, service: &Service) -> bool {
    (service.owner_references().iter()).any(|owner| owner.uid == it.id)
}

fn is_of_this_name(it: &Reconcile<'_>, service: &Service) -> bool {
    let mut owners = service.owner_references().iter();
    owners.any(|owner| owner.kind == "GpuJob" && owner.name == it.job.name_any())
}
