//! The rules of quota and placement, worked out from scratch and by exhaustion for every question.
//!
//! It uses nothing of the scheduler, nor of the types that the scheduler reads.

use std::collections::HashSet;

use super::sample::{Amounts, CORES, CPU, GPU, H100, RESOURCES, Sample};

/// A job on its machines, from its start until its cards are free.
#[derive(Clone, Debug)]
pub struct Stay {
    pub job: usize,
    /// Each rank's.
    pub machines: Vec<usize>,
    pub start: u64,
}

/// A cluster with exactly these jobs on it.
#[derive(Clone)]
pub struct Oracle<'a> {
    pub sample: &'a Sample,
    pub stays: Vec<Stay>,
}

impl Oracle<'_> {
    pub fn without(&self, gone: impl Fn(&Stay) -> bool) -> Self {
        let mut rest = self.clone();
        rest.stays.retain(|stay| !gone(stay));
        rest
    }

    /// The first bound that is passed: a machine's size, a limit, or what others may not borrow.
    pub fn excess(&self) -> Option<String> {
        let sample = self.sample;
        if let Some(at) = (0..sample.machines.len()).find(|at| self.free(*at).is_none()) {
            return Some(format!("machine {at} is overcommitted"));
        }
        for (resource, name) in RESOURCES.into_iter().enumerate() {
            let tops = sample.children(None).map(|top| self.charge(top, resource));
            if tops.sum::<u64>() > sample.capacity()[resource] {
                return Some(format!("a lending limit on {name} is passed"));
            }
            for (at, queue) in sample.queues.iter().enumerate() {
                if queue.limit[resource].is_some_and(|limit| self.charge(at, resource) > limit) {
                    return Some(format!("q{at} is over its limit on {name}"));
                }
            }
        }
        None
    }

    /// The first leaf whose jobs that cannot be preempted hold more than it is guaranteed.
    pub fn firm_excess(&self) -> Option<String> {
        let sample = self.sample;
        let firm = self.without(|stay| sample.jobs[stay.job].preemptible);
        let mut leaves = (0..sample.queues.len()).filter(|at| self.is_leaf(*at));
        leaves.find_map(|at| {
            let is_over = |of: &usize| {
                sample.queues[at].guarantee[*of].is_some()
                    && firm.held(at, *of) > sample.guarantee(at, *of)
            };
            let name = RESOURCES[(0..RESOURCES.len()).find(is_over)?];
            Some(format!("q{at} borrows {name} for good"))
        })
    }

    /// The cluster with the job on it too, for each GPU type on which it fits and passes no bound.
    pub fn with(&self, job: usize) -> impl Iterator<Item = Self> {
        let ways = [true, false].into_iter().filter_map(move |h100| {
            let mut next = self.clone();
            next.stays.push(Stay {
                job,
                machines: self.place(job, h100)?,
                start: 0,
            });
            Some(next)
        });
        ways.filter(move |next| {
            let firm = !self.sample.jobs[job].preemptible;
            let alike = next.without(|stay| self.sample.jobs[stay.job].preemptible);
            next.excess().or_else(|| next.firm_excess()).is_none()
                && (!firm || alike.is_within_guarantee(job))
        })
    }

    pub fn admits(&self, job: usize) -> bool {
        self.with(job).next().is_some()
    }

    /// Whether a limit of the job's queue, or of one above it, may keep it from starting now.
    pub fn is_limited(&self, job: usize) -> bool {
        let job = &self.sample.jobs[job];
        let most = [job.cards, job.cards, job.cores].map(|each| each * job.workers);
        self.sample.path(job.queue).any(|queue| {
            let mut limits = self.sample.queues[queue].limit.into_iter().enumerate();
            limits.any(|(of, limit)| limit.is_some_and(|n| self.charge(queue, of) + most[of] > n))
        })
    }

    /// Whether the job's queue and all above it hold no more than they are guaranteed.
    pub fn is_within_guarantee(&self, job: usize) -> bool {
        let sample = self.sample;
        let named = |resource: &usize| {
            let mut queues = sample.queues.iter();
            *resource == GPU || queues.any(|queue| queue.guarantee[*resource].is_some())
        };
        sample.path(sample.jobs[job].queue).all(|queue| {
            let mut resources = (0..RESOURCES.len()).filter(named);
            resources.all(|one| self.usage(queue, one) <= sample.guarantee(queue, one))
        })
    }

    /// Whether the job could start within its guarantee at `now`, after evicting borrowers only.
    /// If so, the victims of one way to do it.
    pub fn owed(&self, job: usize, now: u64) -> Option<Vec<usize>> {
        let own = self.sample.jobs[job].queue;
        let alone = self.without(|stay| self.sample.jobs[stay.job].queue != own);
        alone.with(job).find(|next| next.is_within_guarantee(job))?;

        let (mut seen, mut open) = (HashSet::new(), vec![Vec::new()]);
        while let Some(victims) = open.pop() {
            let rest = self.without(|stay| victims.contains(&stay.job));
            if rest.with(job).any(|next| next.is_within_guarantee(job)) {
                return Some(victims);
            }
            for stay in &rest.stays {
                let mut more = [&victims[..], &[stay.job]].concat();
                more.sort_unstable();
                if rest.may_reclaim(stay, job, now) && seen.insert(more.clone()) {
                    open.push(more);
                }
            }
        }
        None
    }

    /// When its cards are free at the latest.
    pub fn end(&self, stay: &Stay) -> Option<u64> {
        let job = &self.sample.jobs[stay.job];
        Some(stay.start + job.time_limit? + job.grace)
    }

    /// When the job fits at the latest, if no other starts: by time limits and grace periods alone.
    pub fn earliest_start(&self, job: usize, now: u64) -> Option<u64> {
        let end = |stay: &Stay| self.end(stay);
        let instants = self.stays.iter().filter_map(end).chain([now]);
        let fits = |at: &u64| {
            let gone = |stay: &Stay| end(stay).is_some_and(|end| end <= *at);
            self.without(gone).admits(job)
        };
        instants.filter(fits).min()
    }

    /// Whether the stay is old enough, and every queue that it does not share with the preemptor
    /// borrows cards.
    fn may_reclaim(&self, stay: &Stay, preemptor: usize, now: u64) -> bool {
        let (sample, victim) = (self.sample, &self.sample.jobs[stay.job]);
        let shared = Vec::from_iter(sample.path(sample.jobs[preemptor].queue));
        let mut branch = sample.path(victim.queue).filter(|at| !shared.contains(at));
        victim.preemptible
            && victim.queue != sample.jobs[preemptor].queue
            && self.is_ripe(stay, now)
            && branch.all(|queue| self.held(queue, GPU) > sample.guarantee(queue, GPU))
    }

    /// Whether the stay has lasted the `minRuntime` of its queue and of all above it.
    pub fn is_ripe(&self, stay: &Stay, now: u64) -> bool {
        let mut path = self.sample.path(self.sample.jobs[stay.job].queue);
        path.all(|queue| stay.start + self.sample.queues[queue].min_runtime <= now)
    }

    /// Whether the queue uses more of some resource than it is guaranteed.
    pub fn borrows(&self, queue: usize) -> bool {
        let queues = &self.sample.queues;
        (0..RESOURCES.len()).any(|resource| {
            (resource == GPU || queues.iter().any(|q| q.guarantee[resource].is_some()))
                && self.usage(queue, resource) > self.sample.guarantee(queue, resource)
        })
    }

    fn is_leaf(&self, queue: usize) -> bool {
        self.sample.children(Some(queue)).count() == 0
    }

    fn amounts(&self, stay: &Stay) -> Amounts {
        let job = &self.sample.jobs[stay.job];
        let mut amounts = Amounts::default();
        for machine in &stay.machines {
            amounts[GPU] += job.cards;
            amounts[H100] += job.cards * u64::from(self.sample.machines[*machine].h100);
            amounts[CPU] += job.cores;
        }
        amounts
    }

    /// By the jobs at or below the queue.
    fn held(&self, queue: usize, resource: usize) -> u64 {
        let below = self.stays.iter().filter(|stay| {
            let mut path = self.sample.path(self.sample.jobs[stay.job].queue);
            path.any(|up| up == queue)
        });
        below.map(|stay| self.amounts(stay)[resource]).sum()
    }

    /// What a leaf holds, or the sum of the children's charges.
    fn usage(&self, queue: usize, resource: usize) -> u64 {
        if self.is_leaf(queue) {
            return self.held(queue, resource);
        }
        let children = self.sample.children(Some(queue));
        children.map(|child| self.charge(child, resource)).sum()
    }

    /// What is used, or else kept from being lent.
    fn charge(&self, queue: usize, resource: usize) -> u64 {
        let lent = self.sample.queues[queue].lending_limit[resource];
        let kept = lent.map_or(0, |lent| self.sample.guarantee(queue, resource) - lent);
        self.usage(queue, resource).max(kept)
    }

    /// Cards and cores, unless more is taken than the machine has.
    fn free(&self, machine: usize) -> Option<(u64, u64)> {
        let (mut cards, mut cores) = (self.sample.machines[machine].cards, CORES);
        for stay in &self.stays {
            let job = &self.sample.jobs[stay.job];
            let workers = stay.machines.iter().filter(|at| **at == machine).count() as u64;
            cards = cards.checked_sub(workers * job.cards)?;
            cores = cores.checked_sub(workers * job.cores)?;
        }
        Some((cards, cores))
    }

    /// Like workers fit if their slots add up, so any choice of slots will do.
    fn place(&self, job: usize, h100: bool) -> Option<Vec<usize>> {
        let job = &self.sample.jobs[job];
        if job.h100 == Some(!h100) {
            return None;
        }
        [0, 1].into_iter().find_map(|rack| {
            let machines = self.sample.machines.iter().enumerate();
            let suitable =
                machines.filter(|(_, m)| m.h100 == h100 && (!job.one_rack || m.rack == rack));
            let slots = suitable.flat_map(|(at, _)| {
                let (cards, cores) = self.free(at).unwrap_or_default();
                let by_cores = cores.checked_div(job.cores).unwrap_or(u64::MAX);
                std::iter::repeat_n(at, by_cores.min(cards / job.cards) as usize)
            });
            let slots = Vec::from_iter(slots.take(job.workers as usize));
            (slots.len() as u64 == job.workers).then_some(slots)
        })
    }
}
