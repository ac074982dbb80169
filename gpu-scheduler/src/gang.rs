//! Workers that start together: who they are, and how they are made from a job, pods or a task.

use std::sync::Arc;

use gpu_types::{
    GpuJob, JobTopology,
    cluster::{GpuType, Labels, Pod, PodTerm, Resources},
    names::RANK_LABEL,
};

use crate::{
    Cards, Member, Policy, Reason,
    demand::{CARD, Demand, PodSet, Wanted, invalid},
};

/// Identifies a gang. For a GpuJob it is the job's UID, by which its pods name their owner.
pub type GangId = Arc<str>;

/// A row of a task table: one worker, with no constraint but the GPU model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// Thousandths of a core.
    pub cpu_millis: u64,
    /// Bytes.
    pub memory: u64,
    /// Its GPUs. A thousand thousandths or more are rounded up to whole cards.
    pub cards: Cards,
    /// The models that it runs on equally well. If there are none, any will do.
    pub models: Vec<String>,
}

impl Task {
    /// A task with these fields.
    pub fn new(cpu_millis: u64, memory: u64, cards: Cards, models: Vec<String>) -> Self {
        Self {
            cpu_millis,
            memory,
            cards,
            models,
        }
    }
}

/// Workers that start together or not at all. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gang {
    pub(crate) id: GangId,
    pub(crate) demand: Arc<Demand>,
    pub(crate) members: Members,
    pub(crate) policy: Arc<Policy>,
}

/// Who the workers are, as opposed to what they need.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Members {
    /// No pods exist yet. These are the labels of rank 0.
    Planned(Labels),
    /// One pod for each rank.
    Created(Arc<[Member]>),
}

impl Gang {
    /// The gang of a job that has no pods yet. With `minWorkers` it has that many, and may be placed
    /// with more.
    ///
    /// `worker` is rank 0 as admission left it in a dry run. Without it, the pod counts as written.
    ///
    /// # Errors
    ///
    /// [`InvalidJob`](crate::ReasonKind::InvalidJob) if the job cannot be honoured as written.
    pub fn from_job(id: &str, job: &GpuJob, worker: Option<&Pod>) -> Result<Self, Reason> {
        let written;
        let worker = if let Some(worker) = worker {
            job.validate().map_err(invalid)?;
            worker
        } else {
            let pod = job.worker_pod(Default::default()).map_err(invalid)?;
            written = Pod::try_from(&pod).map_err(invalid)?;
            &written
        };
        let sets = vec![PodSet::of(
            job,
            worker,
            job.spec.min_workers.unwrap_or(job.spec.workers),
        )?];
        let members = Members::Planned(worker.labels.clone());
        Self::of_job(id, job, worker, sets, members)
    }

    /// The gang of a job's actual pods, one for each rank and in that order. They may differ.
    ///
    /// # Errors
    ///
    /// [`InvalidJob`](crate::ReasonKind::InvalidJob) if the job is invalid, or has another number of workers.
    pub fn from_job_pods(id: &str, job: &GpuJob, pods: &[&Pod]) -> Result<Self, Reason> {
        job.validate().map_err(invalid)?;
        let (workers, found) = (job.spec.workers, pods.len());
        if !(job.spec.min_workers.unwrap_or(workers) as usize..=workers as usize).contains(&found) {
            return Err(invalid(format!("has {workers} workers but {found} pods")));
        }
        let mut sets: Vec<PodSet> = Vec::new();
        for pod in pods {
            let count = sets.last().map_or(1, |last| last.count);
            let set = PodSet::of(job, pod, count)?;
            match sets.last_mut() {
                Some(last) if *last == set => last.count += 1,
                _ => sets.push(PodSet { count: 1, ..set }),
            }
        }
        let members = Members::Created(pods.iter().map(|pod| Member::of(pod)).collect());
        Self::of_job(id, job, pods[0], sets, members)
    }

    /// The same gang, with `nodes` ruled out for every worker.
    #[must_use]
    pub fn avoiding(mut self, nodes: &[String]) -> Self {
        if !nodes.is_empty() {
            self.demand =
                (self.demand).constrained(|it| nodes.iter().for_each(|node| it.exclude(node)));
        }
        self
    }

    /// A gang of one task.
    pub fn from_task(id: &str, task: &Task) -> Self {
        let cards = match task.cards {
            Cards::Thousandths(part @ (0 | CARD..)) => Cards::Whole(part.div_ceil(CARD).into()),
            cards => cards,
        };
        let set = PodSet {
            count: 1,
            cards,
            ask: Default::default(),
            requests: Resources::new(task.cpu_millis, task.memory),
            constraints: Arc::default(),
            gated: false,
        };
        let models = task.models.iter().map(|m| Wanted::Model(GpuType::new(m)));
        let mut models: Vec<_> = models.collect();
        models.sort();
        models.dedup();
        let types = Vec::from_iter((!models.is_empty()).then_some(models));
        Self {
            id: id.into(),
            demand: Demand::new("default".into(), vec![set], types, JobTopology::default()),
            members: Members::Planned(Labels::default()),
            policy: Arc::default(),
        }
    }

    /// The id that it was made with.
    pub fn id(&self) -> &GangId {
        &self.id
    }

    /// The same gang under another policy. A `min_workers` of 0 counts as 1.
    ///
    /// Start from its own [`policy`](Self::policy) to keep a job's gang one that can grow and
    /// [restart](crate::Scheduler::restart) in place.
    #[must_use]
    pub fn with_policy(mut self, mut policy: Policy) -> Self {
        let most = policy.most_workers.unwrap_or(u32::MAX);
        policy.min_workers = policy.min_workers.map(|least| least.min(most).max(1));
        self.policy = Arc::new(policy);
        self
    }

    /// Its queue, priority and limits.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    fn of_job(
        id: &str,
        job: &GpuJob,
        pod: &Pod,
        sets: Vec<PodSet>,
        members: Members,
    ) -> Result<Self, Reason> {
        let types = job.spec.gpu_types.iter();
        let types = types
            .map(|name| vec![Wanted::Named(name.clone())])
            .collect();
        let topology = job.spec.topology.clone().unwrap_or_default();
        Ok(Self {
            id: id.into(),
            demand: Demand::new(pod.namespace.clone(), sets, types, topology),
            members,
            policy: Arc::new(Policy::of(job, pod)?),
        })
    }

    /// The fewest workers that it runs with.
    pub(crate) fn least(&self) -> u32 {
        let least = self.policy.min_workers.or(self.policy.most_workers);
        least.unwrap_or_else(|| self.demand.workers())
    }

    /// By how many workers at a time it grows.
    pub(crate) fn step(&self) -> u32 {
        let segment = self.demand.topology.segment.as_ref();
        segment.map_or(1, |segment| segment.size.max(1))
    }

    /// A gang of this many workers that are like its first, and have no pods yet.
    pub(crate) fn resized(&self, count: u32) -> Self {
        let (old, first) = (&self.demand, &self.demand.sets[0]);
        let set = PodSet {
            count,
            requests: first.requests.clone(),
            constraints: first.constraints.clone(),
            ..*first
        };
        let (types, topology) = (old.gpu_types.clone(), old.topology.clone());
        Self {
            id: self.id.clone(),
            demand: Demand::new(old.namespace.clone(), vec![set], types, topology),
            members: Members::Planned(self.labels(0, false)),
            policy: self.policy.clone(),
        }
    }

    /// The gang as it waits. That of an elastic job's pods may have more than it needs.
    pub(crate) fn at_its_least(self) -> Self {
        let has_extras = self.policy.most_workers.is_some() && self.demand.workers() > self.least();
        match self.members {
            Members::Created(_) if has_extras => self.resized(self.least()),
            _ => self,
        }
    }

    /// The same gang with this many workers, if it has no pods yet and may run with as many.
    pub(crate) fn sized_for(self, workers: usize) -> Self {
        let sizes = self.policy.min_workers.zip(self.policy.most_workers);
        let allows = |(least, most)| (least as usize..=most as usize).contains(&workers);
        match self.members {
            Members::Planned(_) if sizes.is_some_and(allows) => self.resized(workers as u32),
            _ => self,
        }
    }

    /// The pod of a rank, if the gang was made from pods.
    pub(crate) fn pod(&self, rank: usize) -> Option<&Member> {
        match &self.members {
            Members::Planned(_) => None,
            Members::Created(pods) => pods.get(rank),
        }
    }

    /// The labels of all its pods, but for the rank label of pods that do not exist yet.
    pub(crate) fn distinct_labels(&self) -> impl Iterator<Item = &Labels> {
        let (planned, pods) = match &self.members {
            Members::Planned(labels) => (Some(labels), &[][..]),
            Members::Created(pods) => (None, &pods[..]),
        };
        planned
            .into_iter()
            .chain(pods.iter().map(|pod| &pod.labels))
    }

    /// The labels that the pod of a rank has or will have. Its rank label is right only if `by_rank`.
    pub(crate) fn labels(&self, rank: usize, by_rank: bool) -> Labels {
        match &self.members {
            Members::Planned(labels) if rank == 0 || !by_rank => labels.clone(),
            Members::Planned(labels) => {
                let rank = rank.to_string();
                labels.iter().chain([(RANK_LABEL, &*rank)]).collect()
            }
            Members::Created(pods) => pods[rank].labels.clone(),
        }
    }
}

/// Whether a term can tell the planned workers of one gang apart.
pub(crate) fn reads_rank(term: &PodTerm) -> bool {
    term.label_keys().any(|key| key == RANK_LABEL)
}
