//! How a workload stands, worked out from its pods. The field names are those of `list -o json`.

use std::collections::HashMap;
use std::time::Duration;

use gpu_scheduler::Terms;
use gpu_scheduler::records::{self, PodAdmission};
use gpu_scheduler::workloads::owners::{Directory, Found};
use gpu_scheduler::workloads::pods::{PodGroup, group_of};
use gpu_types::cluster::{Namespace, Pod, PodPhase};
use gpu_types::{
    GpuQueue, Phase,
    names::{QUEUE_LABEL, submitter_key},
};
use jiff::Timestamp;
use serde::Serialize;

use super::{Owners, cards};
use crate::cluster::{Cluster, Kind};
use crate::output::first_few;

/// The reason of the pods that node autoscalers are to act on. It hides the scheduler's own.
pub const UNSCHEDULABLE: &str = "Unschedulable";

/// The queue of each namespace that the user may read.
#[derive(Default)]
pub struct Queues(HashMap<String, String>);

impl Queues {
    /// Also tells `owners` which queues there are, if the user may know.
    pub fn read(cluster: &Cluster, namespace: Option<&str>, owners: &mut Owners) -> Self {
        let queues = cluster.list::<GpuQueue>(Kind::QUEUE, None).ok();
        owners.queues =
            queues.map(|all| all.into_iter().filter_map(|it| it.metadata.name).collect());
        let namespaces = match namespace {
            Some(name) => cluster.get(Kind::NAMESPACE, None, name).map(|it| vec![it]),
            None => cluster.list::<Namespace>(Kind::NAMESPACE, None),
        };
        let mut queues = Self::default();
        (namespaces.iter().flatten()).for_each(|it| queues.insert(it));
        queues
    }

    pub fn insert(&mut self, namespace: &Namespace) {
        let queue = namespace.labels.get(QUEUE_LABEL);
        let queue = queue.unwrap_or(GpuQueue::DEFAULT);
        self.0.insert(namespace.name.clone(), queue.into());
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    /// As `kind/name`.
    pub name: String,
    pub phase: Phase,
    pub queue: Option<String>,
    /// Who submitted it, if that was recorded.
    pub user: Option<String>,
    /// Its pods that have not ended, or all of them once all have.
    pub pods: usize,
    pub waiting_pods: usize,
    /// The whole cards of those pods, and of the one that has the most.
    pub gpus: u64,
    pub gpus_per_pod: u64,
    /// Why its waiting pods wait, as one word.
    pub reason: Option<String>,
    pub message: String,
    pub created: Option<Timestamp>,
    #[serde(skip)]
    pub started: Option<Timestamp>,
    #[serde(skip)]
    pub terms: Option<Terms>,
    /// The start that the operator keeps nodes for.
    #[serde(skip)]
    pub reserved_start: Option<Timestamp>,
    #[serde(skip)]
    pub waiting_uids: Vec<String>,
}

fn time(since_epoch: Duration) -> Option<Timestamp> {
    Timestamp::UNIX_EPOCH.checked_add(since_epoch).ok()
}

fn count(pods: usize) -> String {
    format!("{pods} pod{}", if pods == 1 { "" } else { "s" })
}

impl Summary {
    /// `pods` is not empty.
    pub fn of(name: String, pods: &[&Pod], owners: &dyn Directory, queues: &Queues) -> Self {
        let mut live = Vec::from_iter(pods.iter().copied().filter(|it| !it.has_ended()));
        live.sort_by_key(|pod| (pod.creation_timestamp, &pod.name));
        let staying = live
            .iter()
            .copied()
            .filter(|it| it.deletion_timestamp.is_none());
        let (bound, waiting): (Vec<_>, Vec<_>) = staying.partition(|it| it.node_name.is_some());
        let counted = if live.is_empty() { pods } else { &live };
        let terms = terms(waiting.first().unwrap_or(&counted[0]), counted, owners);
        let recorded = counted.iter().find_map(|pod| records::recorded_queue(pod));
        let asked = terms
            .as_ref()
            .and_then(|it| it.queue.as_deref())
            .map(String::from);
        let mut nominations = waiting
            .iter()
            .filter_map(|pod| records::decode_nomination(records::pod_reservation(pod)?));
        let mut summary = Self {
            namespace: pods[0].namespace.clone(),
            name,
            queue: recorded
                .or(asked)
                .or_else(|| queues.0.get(&pods[0].namespace).cloned()),
            user: gpu_scheduler::workloads::owners::Lineage::of_owners(counted[0], owners)
                .submitter(counted[0])
                .map(String::from),
            pods: counted.len(),
            waiting_pods: waiting.len(),
            gpus: counted.iter().map(|pod| cards(pod)).sum(),
            gpus_per_pod: counted.iter().map(|pod| cards(pod)).max().unwrap_or(0),
            created: pods.iter().filter_map(|pod| pod.creation_timestamp).min(),
            started: bound
                .iter()
                .map(|pod| PodAdmission::start_of(pod))
                .min()
                .and_then(time),
            terms,
            reserved_start: nominations.find_map(|it| time(it.start?)),
            waiting_uids: waiting.iter().map(|pod| pod.uid.clone()).collect(),
            ..Self::default()
        };
        if bound.iter().any(|pod| pod.phase == PodPhase::Running) {
            summary.phase = Phase::Running;
        }
        match (&bound[..], &waiting[..]) {
            _ if live.is_empty() => (summary.phase, summary.message) = ending(pods),
            ([], []) => summary.message = format!("stopping {}", count(live.len())),
            (_, []) => {
                let mut nodes =
                    Vec::from_iter(bound.iter().filter_map(|pod| pod.node_name.as_deref()));
                nodes.sort_unstable();
                nodes.dedup();
                let verb = if summary.phase == Phase::Running {
                    "running"
                } else {
                    "starting"
                };
                summary.message =
                    format!("{verb} {} on {}", count(bound.len()), first_few(&nodes, 3));
            }
            ([], _) => (summary.reason, summary.message) = blocker(&waiting),
            _ => {
                let (reason, why) = blocker(&waiting);
                (summary.reason, summary.message) =
                    (reason, format!("{} waiting: {why}", count(waiting.len())));
            }
        }
        summary
    }

    /// For an object that has no pods of this scheduler.
    pub fn without_pods(Found { owner, kind }: &Found) -> Self {
        let (reason, message) = match owner.recorded_suspension() {
            _ if owner.finished => (Self::FINISHED, "it has finished, and its pods are gone"),
            Some(_) if owner.suspended => (
                "Preempted",
                "the operator has suspended it to stop its pods, and resumes it once they have gone",
            ),
            _ if owner.suspended => ("Suspended", "it is suspended, and has no pods"),
            _ => (
                "NoPods",
                "it has no pods of this scheduler: see its Events, and whether its namespace has the label gpucloud.dev/managed",
            ),
        };
        Self {
            namespace: owner.namespace.clone(),
            name: format!("{}/{}", kind.name, owner.name),
            user: owner.words.get(&submitter_key(kind.kind)).map(String::from),
            reason: Some(reason.into()),
            message: message.into(),
            created: time(owner.created),
            ..Self::default()
        }
    }

    /// The reason of an object that has finished and has no pods left to tell how.
    pub const FINISHED: &str = "Finished";

    /// Its phase for people.
    pub fn state(&self) -> String {
        match self.reason.as_deref() {
            Some(Self::FINISHED) => Self::FINISHED.into(),
            _ => self.phase.to_string(),
        }
    }
}

/// What the gang of `pod` asks for.
fn terms(pod: &Pod, pods: &[&Pod], owners: &dyn Directory) -> Option<Terms> {
    let key = group_of(pod, owners)?;
    let group = PodGroup::read(&key, pods.iter().copied(), owners, |_| true);
    let gang = group.gang_of(&"".into(), &Vec::from_iter(group.active()));
    Some(gang.ok()?.terms().clone())
}

/// The reason and the message that the operator has given the oldest of the waiting pods.
fn blocker(waiting: &[&Pod]) -> (Option<String>, String) {
    let mut told = waiting.iter().filter_map(|pod| pod.unscheduled.as_deref());
    let Some(first) = told.next() else {
        let doctor = format!("see `{} doctor`", crate::program());
        return (
            None,
            format!("the operator has not reported on it yet; if that lasts, {doctor}"),
        );
    };
    let own = told.find(|it| {
        first.reason == UNSCHEDULABLE && it.reason != UNSCHEDULABLE && it.message == first.message
    });
    (
        Some(own.unwrap_or(first).reason.clone()),
        first.message.clone(),
    )
}

/// A failed pod does not count if one that was made later has succeeded, as in a Job that retries.
fn ending(pods: &[&Pod]) -> (Phase, String) {
    let (succeeded, failed): (Vec<&Pod>, Vec<&Pod>) =
        pods.iter().partition(|it| it.phase == PodPhase::Succeeded);
    let last_success = succeeded.iter().map(|pod| pod.creation_timestamp).max();
    match failed.iter().max_by_key(|pod| pod.creation_timestamp) {
        Some(pod) if Some(pod.creation_timestamp) >= last_success => {
            (Phase::Failed, format!("pod {} has failed", pod.name))
        }
        _ => (
            Phase::Succeeded,
            format!("{} succeeded", count(succeeded.len())),
        ),
    }
}
