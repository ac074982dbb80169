//! What a GpuJob's status records of its current attempt.

use std::{sync::Arc, time::Duration};

use gpu_types::{GpuJob, GpuJobSpec, GpuJobStatus, RoleRuns};
use serde::{Deserialize, Serialize};

use super::values::{NodeRuns, VERSION, from_seconds, from_time};
use crate::model::{Admission, PlacedRoles, Placement};

/// The condition of a job that has gone to the back of its queue. It stays true, since the job's queue
/// position is read from its transition time.
pub const OVERSTAYED: &str = "Overstayed";

/// What the job's queue granted its latest attempt.
pub fn job_admission(status: &GpuJobStatus) -> Option<Admission> {
    let mut admission = Admission::new(status.queue.as_deref()?);
    admission.max_time_limit = status.max_time_limit.as_ref().and_then(|it| it.get().ok());
    admission.shielded = status.preemptible == Some(false);
    Some(admission)
}

/// Stores an admission. Without one, `status.queue` stays, since a waiting job shows it too.
pub fn set_job_admission(status: &mut GpuJobStatus, admission: Option<&Admission>) {
    status.max_time_limit = admission.and_then(|it| it.max_time_limit).map(Into::into);
    status.preemptible = admission.map(|it| !it.shielded);
    if let Some(admission) = admission {
        status.queue = Some(admission.queue.to_string());
    }
}

/// When the workers of the latest attempt were bound.
pub fn job_bound_at(status: &GpuJobStatus) -> Option<Duration> {
    status.start_time.as_ref().map(from_time)
}

/// When the job's first attempt in its present room was bound, if that attempt has ended.
pub fn job_first_bound_at(status: &GpuJobStatus) -> Option<Duration> {
    status.first_start_time.as_ref().map(from_time)
}

/// The time that gives the job its queue position: when it was created, or last went to the back.
pub fn job_queued_at(job: &GpuJob) -> Option<Duration> {
    let mut conditions = job.status.iter().flat_map(|it| &it.conditions);
    let overstayed = conditions.find(|it| it.type_ == OVERSTAYED);
    let overstayed = overstayed.map(|it| &it.last_transition_time);
    (overstayed.max(job.metadata.creation_timestamp.as_ref())).map(from_time)
}

/// How often the job has been preempted.
pub fn job_preemptions(job: &GpuJob) -> u32 {
    (job.status.as_ref().and_then(|it| it.preemptions)).unwrap_or(0)
}

/// The ranks of the job's latest attempt that are on record as having succeeded, as inclusive ranges.
pub fn job_succeeded_ranks(job: &GpuJob) -> Vec<(u32, u32)> {
    if let Some(record) = JobRecord::of(job) {
        return record.map(|it| it.done).unwrap_or_default();
    }
    let text = job.status.iter().flat_map(|it| &it.succeeded_ranks);
    let ranges = text.flat_map(|it| it.split(',')).filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse().ok()?, last.parse().ok()?))
    });
    ranges.collect()
}

/// The text of `status.succeededRanks`, for a job whose attempt loses its placement.
pub fn encode_succeeded_ranks(job: &GpuJob) -> Option<String> {
    let ranges = job_succeeded_ranks(job)
        .into_iter()
        .map(|range| match range {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
    Some(Vec::from_iter(ranges).join(",")).filter(|it| !it.is_empty())
}

/// `status.placement`. It is one line of JSON, so that managedFields does not repeat it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRecord {
    v: u32,
    /// The fingerprint of the spec that was placed, in hexadecimal.
    spec: String,
    /// The resource under which the nodes advertise cards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resource: Option<String>,
    nodes: NodeRuns,
    /// For a job with several roles: the role of each rank, and each role's resource in place of the above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    roles: Option<(RoleRuns, Vec<Option<String>>)>,
    /// Inclusive ranges of ranks that have succeeded. Their pods may go before the job ends, as
    /// when an autoscaler removes the idle node, and that must not look like a lost worker.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    done: Vec<(u32, u32)>,
    /// Set once the attempt has broken. The nodes are then kept for the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    /// The seconds that the job waited for this placement. A restart in place has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited: Option<u64>,
}

/// Why an attempt's workers are being stopped, and since when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// What broke the attempt.
    pub cause: EndingCause,
    /// Seconds since the Unix epoch.
    at: u64,
}

/// What broke an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EndingCause {
    /// A worker failed, and a restart has been counted.
    Failure,
    /// A worker failed with no restart left.
    LastFailure,
    /// Nothing that the job did.
    Disruption,
}

impl Ending {
    /// When the attempt broke.
    pub fn time(self) -> Duration {
        from_seconds(self.at)
    }
}

/// A `status.placement` that this release cannot act on.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// It has this format.
    #[error("status.placement has format {0}, from a newer operator: upgrade this one")]
    Newer(u32),
    /// It is not what any operator writes.
    #[error("status.placement is damaged: remove it from the status to have the job placed again")]
    Damaged,
}

impl JobRecord {
    /// The record of a new attempt.
    pub fn new(spec: &GpuJobSpec, placement: &Placement) -> Self {
        Self {
            v: VERSION,
            spec: fingerprint(spec),
            resource: placement.gpu_resource.as_deref().map(String::from),
            nodes: NodeRuns::new(&placement.workers, |worker| &worker.node),
            roles: placement.roles.as_deref().map(|it| {
                let resources = it.gpu_resources.iter();
                let resources = resources.map(|it| it.as_deref().map(String::from));
                (it.runs.clone(), resources.collect())
            }),
            done: Vec::new(),
            ending: None,
            waited: None,
        }
    }

    /// `None` if the job is not placed.
    pub fn of(job: &GpuJob) -> Option<Result<Self, Unreadable>> {
        Self::in_status(job.status.as_ref()?)
    }

    /// The same from a status.
    pub fn in_status(status: &GpuJobStatus) -> Option<Result<Self, Unreadable>> {
        status.placement.as_deref().map(Self::decode)
    }

    fn decode(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }
        let Version { v } = serde_json::from_str(text).map_err(|_| Unreadable::Damaged)?;
        if v > VERSION {
            return Err(Unreadable::Newer(v));
        }
        let record: Self = serde_json::from_str(text).map_err(|_| Unreadable::Damaged)?;
        let (workers, done) = (record.workers(), &record.done);
        let ranks = |runs: &RoleRuns| runs.ranges().last().map(|(_, it)| it.end);
        let is_sound = workers > 0
            && (record.roles.iter()).all(|(runs, _)| ranks(runs) == Some(workers))
            && (done.iter()).all(|&(first, last)| first <= last && last < workers)
            && done.is_sorted_by(|a, b| a.1 < b.0);
        is_sound.then_some(record).ok_or(Unreadable::Damaged)
    }

    /// The text to store.
    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Whether the workers were made from `spec`.
    pub fn is_for(&self, spec: &GpuJobSpec) -> bool {
        self.spec == fingerprint(spec)
    }

    /// Each rank's node.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter()
    }

    /// How many workers the attempt has.
    pub fn workers(&self) -> u32 {
        self.nodes.ranks().unwrap_or(0)
    }

    /// The resource under which the nodes advertise cards.
    pub fn gpu_resource(&self) -> Option<&str> {
        self.resource.as_deref()
    }

    /// The nodes and the resource, for the scheduler.
    pub fn placement(&self) -> Placement {
        let mut placement = Placement::recorded(self.nodes(), self.resource.as_deref());
        placement.roles = self.roles.as_ref().map(|(runs, resources)| {
            let resources = resources.iter().map(|it| it.as_deref().map(Arc::from));
            Arc::new(PlacedRoles {
                runs: runs.clone(),
                gpu_resources: resources.collect(),
            })
        });
        placement
    }

    /// The role of each rank, in a job that has several.
    pub fn roles(&self) -> Option<&RoleRuns> {
        self.roles.as_ref().map(|(runs, _)| runs)
    }

    /// Whether a rank is recorded as having succeeded.
    pub fn is_done(&self, rank: u32) -> bool {
        let at = self.done.partition_point(|&(_, last)| last < rank);
        self.done.get(at).is_some_and(|&(first, _)| first <= rank)
    }

    /// The same record, with exactly `ranks`, which ascend, as the ones that have succeeded.
    #[must_use]
    pub fn with_done(&self, ranks: &[u32]) -> Self {
        let runs = ranks.chunk_by(|a, b| a + 1 == *b);
        Self {
            done: runs.map(|run| (run[0], run[run.len() - 1])).collect(),
            ..self.clone()
        }
    }

    /// The same record, for an attempt that breaks at `now`.
    #[must_use]
    pub fn ended_by(&self, cause: EndingCause, now: Duration) -> Self {
        let at = now.as_secs();
        Self {
            ending: Some(Ending { cause, at }),
            ..self.clone()
        }
    }
}

fn fingerprint(spec: &GpuJobSpec) -> String {
    format!("{:016x}", spec.fingerprint())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1, as clusters hold it. Every release must read this line and know its spec.
    const STORED: &str = r#"{"done":[[0,1],[3,3]],"nodes":[["a",2],["b",1],["a",1]],"resource":"amd.com/gpu","spec":"3a881f61a53252a8","v":1}"#;

    #[test]
    fn format_1_is_written_and_read() {
        let mut spec = GpuJobSpec::new("train:1");
        spec.workers = 4;
        let placement = Placement::recorded(["a", "a", "b", "a"], Some("amd.com/gpu"));
        let record = JobRecord::new(&spec, &placement).with_done(&[0, 1, 3]);
        assert_eq!(record.encode(), STORED);

        let read = JobRecord::decode(STORED).unwrap();
        assert_eq!(read.nodes().collect::<Vec<_>>(), ["a", "a", "b", "a"]);
        assert_eq!(
            [0, 1, 2, 3, 4].map(|rank| read.is_done(rank)),
            [true, true, false, true, false]
        );
        assert!(read.is_for(&spec));
        spec.checkpoint_interval = Some(Duration::from_secs(600).into());
        assert!(read.is_for(&spec));
        spec.gpus = 2;
        assert!(!read.is_for(&spec));
    }

    #[test]
    fn succeeded_ranks_outlast_the_placement() {
        let mut job = GpuJob::new("a", GpuJobSpec::new("train:1"));
        job.status.get_or_insert_default().placement = Some(STORED.into());
        let text = encode_succeeded_ranks(&job);
        assert_eq!(text.as_deref(), Some("0-1,3"));
        job.status.insert(GpuJobStatus::default()).succeeded_ranks = text;
        assert_eq!(job_succeeded_ranks(&job), [(0, 1), (3, 3)]);
    }

    #[test]
    fn an_ending_is_read_and_written() {
        for (name, cause) in [
            ("failure", EndingCause::Failure),
            ("lastFailure", EndingCause::LastFailure),
            ("disruption", EndingCause::Disruption),
        ] {
            let ending = format!(r#""ending":{{"at":9,"cause":"{name}"}}"#);
            let stored = format!(r#"{{{ending},"nodes":[["a",1]],"spec":"","v":1}}"#);
            let record = JobRecord::decode(&stored).unwrap();
            assert_eq!(record.ending, Some(Ending { cause, at: 9 }));
            assert_eq!(record.encode(), stored);
        }
    }

    #[test]
    fn an_admission_is_written_and_read() {
        let mut admission = Admission::new("q");
        (admission.max_time_limit, admission.shielded) = (Some(Duration::from_secs(7200)), true);
        let mut status = GpuJobStatus::default();
        set_job_admission(&mut status, Some(&admission));
        let stored = r#"{"maxTimeLimit":"2h","phase":"Pending","preemptible":false,"queue":"q"}"#;
        assert_eq!(serde_json::json!(status).to_string(), stored);
        assert_eq!(job_admission(&status), Some(admission));
    }

    #[test]
    fn a_first_binding_is_read_if_there_is_one() {
        let read = |stored| job_first_bound_at(&serde_json::from_str(stored).unwrap());
        let stored =
            r#"{"firstStartTime":"1970-01-01T00:01:00Z","startTime":"1970-01-01T00:02:00Z"}"#;
        assert_eq!(read(stored), Some(Duration::from_secs(60)));
        assert_eq!(read(r#"{"startTime":"1970-01-01T00:02:00Z"}"#), None);
    }

    #[test]
    fn other_records_are_refused() {
        assert_eq!(
            JobRecord::decode(r#"{"v":2,"nodes":"other"}"#),
            Err(Unreadable::Newer(2))
        );
        for rest in [
            r#""nodes":[]"#,
            r#""nodes":[["a",4000000000],["b",4000000000]]"#,
            r#""nodes":[["a",2]],"done":[[0,2]]"#,
            r#""nodes":[["a",2]],"done":[[1,1],[0,0]]"#,
            r#""nodes":"#,
        ] {
            assert_eq!(
                JobRecord::decode(&format!(r#"{{"v":1,"spec":"",{rest}}}"#)),
                Err(Unreadable::Damaged)
            );
        }
    }
}
