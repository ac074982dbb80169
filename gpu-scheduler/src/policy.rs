//! How a gang is to be treated, as opposed to what it needs.

use std::{sync::Arc, time::Duration};

use gpu_types::{GpuJob, Span, cluster::Pod};

use crate::{Reason, demand::invalid};

/// A gang's queue, priority and limits. To change them, start from a clone of
/// [`Gang::policy`](crate::Gang::policy).
///
/// When a placed gang is submitted again, a new `queue` waits until it is requeued. The other
/// fields act at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// What other gangs' messages call it, such as `namespace/name`. If empty, its id.
    pub name: Arc<str>,
    /// If `None`, the queue that its namespace's label names, or else `default`.
    pub queue: Option<Arc<str>>,
    /// Orders and preempts inside its queue only.
    pub priority: i32,
    /// Whether it may be stopped to make room.
    pub preemptible: Preemptible,
    /// How long it may run once it is [bound](crate::Scheduler::report_bound).
    pub time_limit: Option<Duration>,
    /// How long its pods may take to stop.
    pub grace: Duration,
    /// It does not start, and is told to stop if it has.
    pub suspended: bool,
    /// It never ends by itself. No place drains behind it, and no `maxTimeLimit` applies to it.
    pub service: bool,
    /// The ranks from this one up are extras, which are preempted before any whole gang.
    pub min_workers: Option<u32>,
    /// How many workers it can use. Only a job's gang has this, since only its pods can be made again.
    pub(crate) most_workers: Option<u32>,
}

/// Whether a gang may be stopped to make room. No choice shields more than a queue's guarantee.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Preemptible {
    /// It may.
    #[default]
    Yes,
    /// It may not, and it waits until its queue's guarantee has room for it.
    No,
    /// It starts like any other gang, and is shielded if its queue's guarantee has room for it.
    BeyondGuarantee,
}

impl Policy {
    pub(crate) fn of(job: &GpuJob, worker: &Pod) -> Result<Self, Reason> {
        let (spec, name) = (&job.spec, job.metadata.name.as_deref().unwrap_or_default());
        let time_limit = spec.time_limit.as_ref().map(Span::get).transpose();
        Ok(Self {
            name: [&worker.namespace, name].join("/").into(),
            queue: spec.queue.as_deref().map(Arc::from),
            priority: spec.priority,
            preemptible: match spec.preemptible {
                true => Preemptible::Yes,
                false => Preemptible::No,
            },
            time_limit: time_limit.map_err(invalid)?,
            grace: Duration::from_secs(worker.grace_seconds.into()),
            suspended: spec.suspend,
            service: false,
            min_workers: spec.min_workers,
            most_workers: Some(spec.workers),
        })
    }
}
