//! The headless Service that gives a job's workers their names.

use gpu_scheduler::workloads::Why;
use k8s_openapi::api::core::v1::Service;
use kube::{Error, ResourceExt, Result};
use reconcile_core::ChildTaken;

use super::reconcile::Reconcile;
use super::status;
use crate::requests;

async fn declare(it: &Reconcile<'_>, wanted: Option<Service>) -> Result<()> {
    let services = &it.launcher.caches.services;
    services
        .declare(it.client(), it.job, wanted)
        .await
        .map(drop)
}

/// Makes the Service select the current attempt. Returns why not, if trying again would not help.
pub(super) async fn publish(it: &Reconcile<'_>) -> Result<Option<Why>> {
    let Some(wanted) = it.job.service(status::attempt(it.job)) else {
        return Ok(None);
    };
    let name = wanted.name_any();
    let refusal = match declare(it, Some(wanted)).await {
        Ok(()) => return Ok(None),
        Err(Error::Service(cause)) if cause.is::<ChildTaken>() => format!(
            "the Service {name} is not this job's: delete it, or, if it is headless and \
             selects the workers, name it in spec.template.spec.subdomain"
        ),
        Err(error) => match requests::refusal(&error) {
            Some(why) => format!("the API server refuses its Service {name}: {why}"),
            None => return Err(error),
        },
    };
    Ok(Some(Why::new("ServiceRefused", refusal)))
}

/// Restores the Service under running workers. One that is refused is no reason to stop them.
pub(super) async fn keep_published(it: &Reconcile<'_>) -> Result<()> {
    let services = it.launcher.caches.services.informer();
    let has_none = services.owned_by(&**it.job).is_ok_and(|own| own.is_empty());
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
    declare(it, None).await
}
