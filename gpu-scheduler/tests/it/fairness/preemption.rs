//! Guarantees are served, evictions stop, and no victim is needless.

use std::collections::BTreeSet;

use gpu_scheduler::{Nomination, NominationKind};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};

use super::{
    QUEUES, check,
    oracle::{Oracle, Stay},
    sample::{H100, Sample, job, sample},
    world::{Step, World, play},
};
use crate::build::seeded;

/// Returns how many preemptions were for a guarantee.
pub fn guarantees_are_served(sample: &Sample) -> Result<usize, TestCaseError> {
    let mut reclaims = 0;
    play(sample, |world, step| {
        let owed = |job: &&usize| step.before.owed(**job, world.now).is_some();
        reclaims += step.victims.keys().filter(owed).count();
        if !step.settled || !world.stopping.is_empty() {
            return Ok(());
        }
        // A queue's guarantee goes to the jobs at and below it in their order.
        let is_passed_over = |job: usize, owed_by: usize| {
            world.waiting.iter().any(|other| {
                let queue = sample.jobs[*other].queue;
                let is_ahead = match queue == sample.jobs[job].queue {
                    true => sample.rank(*other) < sample.rank(job),
                    false => sample.path(queue).any(|at| at == owed_by),
                };
                is_ahead && (world.reserves(*other) || world.cluster.is_limited(*other))
            })
        };
        // Nobody is evicted for a job that starts by time limits before victims would have stopped.
        let grace = sample.jobs.iter().map(|job| job.grace).max().unwrap_or(0);
        let is_due = |job| {
            world
                .cluster
                .earliest_start(job, world.now)
                .is_some_and(|at| world.now < at && at <= world.now + grace)
        };
        for job in world.waiting.iter().filter(|job| !is_due(**job)) {
            if let Some((owed_by, victims)) = world.cluster.owed(*job, world.now)
                && !is_passed_over(*job, owed_by)
            {
                return Err(format!("j{job} could start by evicting {victims:?}"));
            }
        }
        Ok(())
    })?;
    Ok(reclaims)
}

#[test]
fn every_guarantee_that_can_be_served_is_served() {
    check(sample(QUEUES), guarantees_are_served);
}

fn endless(mut sample: Sample) -> Sample {
    for job in &mut sample.jobs {
        (job.runs_for, job.time_limit) = (None, None);
    }
    sample
}

/// Returns the number of evictions. `play` fails unless the scheduler comes to rest.
fn evictions_stop(sample: &Sample) -> Result<usize, TestCaseError> {
    let last_arrival = sample.jobs.iter().map(|job| job.submit_at).max();
    let (mut last, mut unstarted) = (None, BTreeSet::new());
    let world = play(sample, |world, step| {
        let quantity = world.scheduler.quantity();
        if let Some(before) = last.take()
            && (quantity > before || quantity == before && !step.victims.is_empty())
        {
            return Err(format!("the quantity went from {before:?} to {quantity:?}"));
        }
        last = (Some(world.now) >= last_arrival).then_some(quantity);
        unstarted.extend(step.victims.keys().copied().filter(|_| last.is_some()));
        unstarted.retain(|job| world.waiting.contains(job));
        let is_given_up = |job: &&usize| {
            world
                .nominations(NominationKind::Preemption)
                .all(|it| it.0 != **job)
        };
        // Priority and guarantees do not wait, not even for a job that is just about to start.
        let outranks = |other: usize, job: usize| {
            let (theirs, ours) = (&sample.jobs[other], &sample.jobs[job]);
            let is_lower = |job: usize| {
                sample.jobs[job].queue == theirs.queue
                    && sample.jobs[job].priority < theirs.priority
            };
            let later = Vec::from_iter(step.placed.iter().skip_while(|it| **it != other));
            let with = world.cluster.without(|it| {
                later.contains(&&it.job) || world.stopping.contains(&it.job) || is_lower(it.job)
            });
            theirs.queue == ours.queue && theirs.priority > ours.priority
                || with.with(other).any(|it| it.guaranteeing(other).is_some())
        };
        for job in Vec::from_iter(unstarted.iter().filter(is_given_up).copied()) {
            unstarted.remove(&job);
            let held = world.nominations(NominationKind::Preemption).map(|it| it.0);
            let others = step.placed.iter().chain(step.victims.keys()).copied();
            if !others.chain(held).any(|other| outranks(other, job)) {
                return Err(format!("j{job} has evicted others, and does not start"));
            }
        }
        Ok(())
    })?;
    let held = world.nominations(NominationKind::Preemption).next();
    prop_assert!(held.is_none(), "{held:?} never starts, and is not given up");
    Ok(world.evictions)
}

#[test]
fn with_fixed_demand_every_preemption_lowers_the_quantity() {
    check(sample(QUEUES).prop_map(endless), evictions_stop);
}

/// Cycles are too rare for random samples to hit, but lie near the samples that evict most.
#[test]
fn evictions_stop_and_guarantees_are_served_near_the_samples_that_evict_most() {
    const KEPT: usize = 16;
    let mut runner = TestRunner::new(seeded(300));
    let mut worst: Vec<(usize, Sample)> = Vec::new();
    for case in 0..runner.config().cases {
        let strategy = (sample(QUEUES), job(), any::<[prop::sample::Index; 4]>());
        let (fresh, other, [parent, change, at, to]) =
            strategy.new_tree(&mut runner).unwrap().current();
        // Every so often the search begins again, so that it does not stay on one hill.
        worst.truncate(if case % 2000 == 0 { 0 } else { KEPT });
        let mut next = fresh;
        if case % 2000 >= 100 {
            next = parent.get(&worst).1.clone();
            let (queue, count) = (to.get(&next.jobs).queue, next.jobs.len());
            let job = &mut next.jobs[at.index(count)];
            match change.index(9) {
                0 => (job.cards, job.cores, job.h100) = (other.cards, other.cores, other.h100),
                1 => job.cores = other.cores.max(1),
                2 => job.workers = other.workers,
                3 => job.priority = other.priority,
                4 => job.submit_at = other.submit_at,
                5 => job.queue = queue,
                6 => at.get_mut(&mut next.queues).weight = to.index(4) as u32,
                7 if count > 1 => _ = next.jobs.remove(at.index(count)),
                _ if count < 14 => next.jobs.push(super::sample::Job { queue, ..other }),
                _ => {}
            }
        }
        let next = endless(next);
        let evictions = guarantees_are_served(&next).and_then(|_| evictions_stop(&next));
        worst.insert(
            0,
            (evictions.unwrap_or_else(|why| panic!("{why}{next}")), next),
        );
        worst.sort_by_key(|(evictions, _)| std::cmp::Reverse(*evictions));
    }
    assert!(worst[0].0 >= 4, "no sample evicts much");
}

#[test]
fn victims_are_fair_game_and_none_could_have_been_spared() {
    check(sample(QUEUES), |sample| {
        let world = play(sample, |world, step| {
            for (preemptor, victims) in &step.victims {
                for victim in victims {
                    check_victim(world, step, *preemptor, *victim)?;
                }
            }
            Ok(())
        })?;
        Ok(world.evictions)
    });
}

fn machines(nodes: &[impl AsRef<str>]) -> Vec<usize> {
    nodes
        .iter()
        .map(|it| it.as_ref().parse().unwrap())
        .collect()
}

fn check_victim(world: &World, step: &Step, preemptor: usize, victim: usize) -> Result<(), String> {
    // The preemptor may have started already, on free room that only quota had kept from it.
    let cluster = &world.cluster.without(|stay| stay.job == preemptor);
    let (sample, victims) = (cluster.sample, &step.victims[&preemptor]);
    let (ours, theirs) = (&sample.jobs[preemptor], &sample.jobs[victim]);
    // What is nominated for other jobs, as if they had started.
    let as_started = |nominations: Vec<(usize, Nomination)>| {
        let others = nominations
            .into_iter()
            .filter(move |(job, _)| *job != preemptor);
        others.map(|(job, nomination)| Stay {
            job,
            machines: machines(&nomination.nodes),
            start: world.now,
        })
    };
    let nominated = |kind| as_started(world.nominations(kind).collect());
    let mut charged = cluster.clone();
    charged.stays.extend(nominated(NominationKind::Preemption));

    let ending = cluster.without(|stay| world.stopping.contains(&stay.job));
    if !ending.admits(preemptor) {
        return Err(format!("j{preemptor} evicts, but has no place"));
    }
    // The jobs that started in the same pass may have done so after the search.
    let ending = ending.without(|stay| step.placed.contains(&stay.job));
    let is_guaranteed = || {
        let is_above = |job: usize| sample.jobs[job].priority >= ours.priority;
        let own = ending.without(|it| sample.jobs[it.job].queue != ours.queue || !is_above(it.job));
        own.with(preemptor)
            .any(|it| it.guaranteeing(preemptor).is_some())
    };
    let can_move = || {
        let borrows = |stay: &Stay| charged.guaranteeing(stay.job) != sample.jobs[stay.job].queue;
        ending.without(borrows).admits(victim)
    };
    let is_owed_type = sample
        .path(ours.queue)
        .any(|at| sample.guarantee(at, H100) > 0);
    let is_fair = match ours.queue == theirs.queue {
        true => theirs.priority < ours.priority,
        false => {
            let borrows = sample.path(theirs.queue).next() != charged.guaranteeing(victim);
            borrows || is_guaranteed() && (can_move() || is_owed_type)
        }
    };
    let lacks_guarantee = theirs.cards == 0 && charged.guaranteeing(victim).is_none();
    let is_exposed = theirs.preemptible || lacks_guarantee && is_guaranteed();
    if !is_fair || !is_exposed || !cluster.is_ripe(cluster.stay(victim), world.now) {
        return Err(format!("j{preemptor} may not evict j{victim}"));
    }

    let mut spared = charged.without(|stay| stay.job != victim && victims.contains(&stay.job));
    let moving = world.stopping.iter().filter(|job| !victims.contains(job));
    spared.stays.extend(moving.map(|job| Stay {
        job: *job,
        machines: machines(&world.scheduler.destination(&format!("j{job}"))),
        start: world.now,
    }));
    // A reservation that the search had to keep clear of may have moved since.
    let mut reserved = [
        as_started(step.reserved.clone()),
        nominated(NominationKind::Reservation),
    ]
    .into_iter();
    // On a GPU type that it would have to borrow, it has no ground against its other victims.
    let is_foreign = |job: &usize| *job != victim && sample.jobs[*job].queue != ours.queue;
    let rest = charged.without(|stay| victims.contains(&stay.job));
    let reclaims = victims.iter().any(is_foreign)
        && (rest.with(preemptor)).any(|it| it.guaranteeing(preemptor).is_some());
    // The H100s that a limit has left are kept for a job that waits for more of them.
    let is_kept = |way: &Oracle| {
        let mut others = world.waiting.iter().filter(|it| **it != preemptor);
        way.takes_h100s(preemptor) && others.any(|it| cluster.lacks_h100s(*it, preemptor))
    };
    let admits = |reserved| {
        let mut spared = spared.clone();
        let is_waiting = |it: &Stay| cluster.stays.iter().all(|placed| placed.job != it.job);
        spared.stays.extend(Iterator::filter(reserved, is_waiting));
        let mut ways = spared.with(preemptor).filter(|it| !is_kept(it));
        ways.any(|it| !reclaims || it.guaranteeing(preemptor).is_some())
    };
    match reserved.all(admits) {
        true => Err(format!("j{preemptor} could have spared j{victim}")),
        false => Ok(()),
    }
}
