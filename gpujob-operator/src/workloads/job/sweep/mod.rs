//! A job with `spec.array`: it has no workers, but creates one job for each index, a few at a time.
//!
//! Its status records which indexes have had their job and how those ended, so a job that is deleted is not made again.

mod tally;

use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::workloads::Why;
use gpu_types::{Array, GpuJob, names};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use reconcile_core::{Key, Result, set_status};
use serde_json::json;

use self::tally::Tally;
use super::reconcile::{Reconcile, Requeue};
use super::{dependencies, status};
use crate::caches::Caches;
use crate::requests;

/// How soon a job that the API server has refused is tried again.
const RETRY: Duration = Duration::from_secs(30);

pub(super) async fn run(it: &mut Reconcile<'_>, array: &Array) -> Result<Requeue> {
    it.withdraw().await;
    let (sweep, problem) = (it.job, it.spec_problem());
    let mut tally = Tally::take(sweep, array, &it.launcher.caches, it.successes);
    let is_edited =
        (sweep.status.iter()).all(|it| it.observed_generation != sweep.metadata.generation);
    if is_edited && problem.is_none() {
        pass_on(it, &tally.unfinished).await?;
    }

    let held = dependencies::status(it);
    let mut refusal = None;
    if problem.is_none() && held.is_none() && !sweep.spec.suspend {
        refusal = create(it, &mut tally, array).await?;
    }
    let again = refusal.is_some().then_some(RETRY);
    let obstacle = problem.map(Why::invalid).or(refusal);
    let mut status = held.unwrap_or_else(|| tally.status(sweep, obstacle));
    status.array = Some(tally.stored());
    (it.scheduling(|state| status::add_queue_state(sweep, &mut status, state))).await;
    // Its jobs have Events and are counted, so the sweep itself is not.
    set_status(it.client(), &**sweep, &status).await?;
    Ok(again)
}

/// Gives the sweep's spec to its jobs that have not finished. One that had it already keeps its own edits.
async fn pass_on(it: &Reconcile<'_>, members: &[Arc<GpuJob>]) -> Result<()> {
    let (api, model) = (&it.api::<GpuJob>(), &it.job.member(0));
    let params = &PatchParams {
        field_manager: Some(crate::NAME.into()),
        ..PatchParams::default()
    };
    let edit = |at: usize| async move {
        let member = &members[at];
        let mut annotations = member.annotations().clone();
        annotations.extend(model.annotations().clone());
        let steps = json!([
            {"op": "test", "path": "/metadata/uid", "value": member.uid()},
            {"op": "replace", "path": "/spec", "value": model.spec},
            {"op": "add", "path": "/metadata/annotations", "value": annotations},
        ]);
        let steps = serde_json::from_value(steps).map_err(kube::Error::SerdeError)?;
        let (name, patch) = (member.name_any(), Patch::<()>::Json(steps));
        requests::unless_gone(api.patch(&name, params, &patch).await)
    };
    let given = |job: &GpuJob| job.annotations().get(names::SWEEP_SPEC_ANNOTATION).cloned();
    let outdated = (0..members.len()).filter(|at| given(&members[*at]) != given(model));
    let edited = requests::for_each(Vec::from_iter(outdated), edit).await;
    Ok(edited.map_err(kube::Error::from)?)
}

/// Creates as many jobs as may wait or run. Returns why the API server refuses them, if it does.
async fn create(it: &Reconcile<'_>, tally: &mut Tally, array: &Array) -> Result<Option<Why>> {
    let indexes = &tally.next(array);
    // Were the sweep gone unseen, its jobs would run for a moment.
    if indexes.is_empty() || tally.unfinished.is_empty() && it.is_gone().await? {
        return Ok(None);
    }
    let (api, params) = (it.api::<GpuJob>(), requests::post_params());
    // One at a time, so that a sweep goes at the API server's pace and other requests do not queue behind it.
    for &index in indexes {
        // If the name is taken, the event of that job brings the next reconcile.
        let member = api.create(&params, &it.job.member(index)).await;
        match requests::allow(&[409], member) {
            Ok(Some(member)) => tally.add(index, Some(member.into())),
            Ok(None) => {}
            Err(error) => {
                let Some(why) = requests::refusal(&error) else {
                    return Err(error.into());
                };
                let message = format!("the API server refuses its next job: {why}");
                return Ok(Some(Why::new("JobRefused", message)));
            }
        }
    }
    Ok(None)
}

/// Deletes the unfinished jobs of sweeps that had this key and are gone. The garbage collector would too, but it
/// may take minutes to come to them among thousands that have finished.
pub(super) async fn remove_strays(
    client: &Client,
    caches: &Caches,
    key: &Key,
    present: Option<&str>,
) -> Result<()> {
    let owner = |job: &GpuJob| job.sweep().map(|(_, uid)| uid.to_owned());
    let mut members = caches.unfinished_members_of(key);
    members
        .retain(|it| owner(it).as_deref() != present && it.metadata.deletion_timestamp.is_none());
    if members.is_empty() {
        return Ok(());
    }
    let api = &Api::<GpuJob>::namespaced(client.clone(), key.namespace().unwrap_or_default());
    let living = api
        .get_metadata_opt(key.name())
        .await?
        .and_then(|it| it.uid());
    members.retain(|it| owner(it) != living);
    let delete = |member: &GpuJob| {
        // Only this version, since `--cascade=orphan` may have taken the job from its sweep.
        let this_version = requests::only(crate::caches::uid_of(member), member.resource_version());
        let (name, params) = (
            member.name_any(),
            DeleteParams::background().preconditions(this_version),
        );
        async move { requests::allow(&[404, 409], api.delete(&name, &params).await).map(drop) }
    };
    let deleted = requests::for_each(0..members.len(), |at| delete(&members[at])).await;
    Ok(deleted.map_err(kube::Error::from)?)
}

/// The keys of the sweeps that a job concerns: its own, and the one whose job would have its name.
pub(super) fn concerned(job: &GpuJob, caches: &Caches) -> Option<Key> {
    let (namespace, name) = (
        job.metadata.namespace.as_deref()?,
        job.metadata.name.as_deref()?,
    );
    if let Some((sweep, _)) = job.sweep() {
        return Some(Key::new(namespace, sweep));
    }
    let key = Key::new(namespace, name.rsplit_once('-')?.0);
    let sweep = caches.jobs.get(&key).ok()??;
    sweep.spec.array.is_some().then_some(key)
}
