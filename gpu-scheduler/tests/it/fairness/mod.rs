//! What queues, preemption and backfill promise, over random trees and workloads.
//!
//! `PROPTEST_CASES=100000` searches further. The two tests of backfill and that of spared victims then
//! fail, on limits that docs/queues.md states and the oracle does not know: stopping workers count as
//! gone together, and a job preempts on the first type of GPU that has victims.

mod oracle;
mod sample;
mod world;

use std::cell::Cell;

use gpu_scheduler::NominationKind;
use proptest::{prelude::*, test_runner::TestError, test_runner::TestRunner};

use crate::build::seeded;
use oracle::Stay;
use sample::{Sample, sample};
use world::{Step, World, play};

const QUEUES: usize = 6;

/// `property` returns how often the sample put it to the test. Too few such samples fail as well.
fn check(
    samples: impl Strategy<Value = Sample>,
    property: impl Fn(&Sample) -> Result<usize, TestCaseError>,
) {
    let mut config = seeded(300);
    config.max_shrink_time = 5000;
    let (cases, telling) = (config.cases, Cell::new(0));
    let result = TestRunner::new(config).run(&samples, |sample| {
        telling.set(telling.get() + u32::from(property(&sample)? > 0));
        Ok(())
    });
    if let Err(TestError::Fail(why, sample)) = &result {
        panic!("{why}{sample}");
    }
    result.unwrap();
    let telling = telling.get();
    assert!(
        telling >= cases / 20,
        "only {telling} samples told anything"
    );
}

#[test]
fn no_limit_is_ever_passed() {
    check(sample(QUEUES), |sample| {
        let mut held_back = 0;
        let mut unlimited = sample.clone();
        unlimited.queues.iter_mut().for_each(|queue| {
            (queue.limit, queue.lending_limit) = Default::default();
        });
        play(sample, |world, _| {
            let mut free = world.cluster.clone();
            free.sample = &unlimited;
            let quota_binds = |job: &&usize| free.admits(**job) && !world.cluster.admits(**job);
            held_back += world.waiting.iter().filter(quota_binds).count();
            let stays = world.cluster.without(|it| world.stopping.contains(&it.job));
            let excess = world.cluster.excess().or_else(|| stays.firm_excess());
            excess.map_or(Ok(()), Err)
        })?;
        Ok(held_back)
    });
}

#[test]
fn demand_within_a_guarantee_is_served_if_it_can_be_placed() {
    check(sample(QUEUES), |sample| {
        let mut reclaims = 0;
        play(sample, |world, step| {
            let owed = |job: &&usize| step.before.owed(**job, world.now).is_some();
            reclaims += step.victims.keys().filter(owed).count();
            if !step.settled || !world.stopping.is_empty() {
                return Ok(());
            }
            // Only a borrower's reservation has to yield, and not to the jobs behind it in its queue.
            let reserver = world.nominations(NominationKind::Reservation).last();
            let binds = |job: usize| {
                reserver.as_ref().is_some_and(|(reserver, nomination)| {
                    let own = sample.jobs[*reserver].queue;
                    let elsewhere = |stay: &Stay| sample.jobs[stay.job].queue != own;
                    let start = nomination.start.map(|start| start.as_secs());
                    let ends =
                        |stay: &Stay| world.cluster.end(stay).is_some_and(|it| Some(it) <= start);
                    let alone = world.cluster.without(|stay| elsewhere(stay) || ends(stay));
                    let mut ways = alone.with(*reserver);
                    let entitled = ways.any(|next| next.is_within_guarantee(*reserver));
                    *reserver != job && (entitled || sample.jobs[job].queue == own)
                })
            };
            // Nor may a job keep one ahead of it in its queue from getting under a limit.
            let follows_limited = |job: usize| {
                world.waiting.iter().any(|other| {
                    sample.jobs[*other].queue == sample.jobs[job].queue
                        && sample.rank(*other) < sample.rank(job)
                        && world.cluster.is_limited(*other)
                })
            };
            for job in &world.waiting {
                if !binds(*job)
                    && !follows_limited(*job)
                    && let Some(victims) = world.cluster.owed(*job, world.now)
                {
                    return Err(format!("j{job} could start by evicting {victims:?}"));
                }
            }
            Ok(())
        })?;
        Ok(reclaims)
    });
}

#[test]
fn with_fixed_demand_evictions_stop() {
    let endless = sample(QUEUES).prop_map(|mut sample| {
        for job in &mut sample.jobs {
            (job.runs_for, job.time_limit) = (None, None);
        }
        sample
    });
    // `play` fails unless the scheduler comes to rest.
    check(endless, |sample| Ok(play(sample, |_, _| Ok(()))?.evictions));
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

fn check_victim(world: &World, step: &Step, preemptor: usize, victim: usize) -> Result<(), String> {
    // The preemptor may have started already, on free room that only quota had kept from it.
    let cluster = &world.cluster.without(|stay| stay.job == preemptor);
    let sample = cluster.sample;
    let (ours, theirs) = (&sample.jobs[preemptor], &sample.jobs[victim]);
    let shared = |job: usize| {
        let path = sample.path(sample.jobs[job].queue);
        path.filter(|at| sample.path(ours.queue).any(|up| up == *at))
            .count()
    };
    let stay = cluster.stays.iter().find(|stay| stay.job == victim);
    let branch = sample.path(theirs.queue);
    let branch = branch.filter(|at| sample.path(ours.queue).all(|up| up != *at));
    // What is promised to other jobs, as if they had started.
    let nominated = |kind| {
        let others = world
            .nominations(kind)
            .filter(move |(job, _)| *job != preemptor);
        others.map(|(job, nomination)| Stay {
            job,
            machines: nomination
                .nodes
                .iter()
                .map(|n| n.parse().unwrap())
                .collect(),
            start: world.now,
        })
    };
    let mut charged = cluster.clone();
    charged.stays.extend(nominated(NominationKind::Preemption));
    let fair = match branch.last() {
        Some(branch) => charged.borrows(branch),
        None => theirs.priority < ours.priority,
    };
    if !fair || !theirs.preemptible || !stay.is_some_and(|stay| cluster.is_ripe(stay, world.now)) {
        return Err(format!("j{preemptor} may not evict j{victim}"));
    }

    let victims = &step.victims[&preemptor];
    let ending = cluster.without(|stay| world.stopping.contains(&stay.job));
    if !ending.admits(preemptor) {
        return Err(format!("j{preemptor} evicts, but has no place"));
    }
    let mut spared = charged.without(|stay| stay.job != victim && victims.contains(&stay.job));
    spared.stays.extend(nominated(NominationKind::Reservation));
    // A victim close to the preemptor may be what brings their branch's share down far enough to
    // reclaim from a distant one.
    let lowers_share = victims.iter().any(|other| shared(*other) < shared(victim));
    let mut ways = spared.with(preemptor);
    match ways.any(|next| !lowers_share || next.is_within_guarantee(preemptor)) {
        true => Err(format!("j{preemptor} could have spared j{victim}")),
        false => Ok(()),
    }
}

/// With one line and one priority, the oracle knows by itself who must not be delayed.
#[test]
fn backfill_never_delays_the_first_in_the_queue() {
    let one_line = sample(0).prop_map(|mut sample| {
        for job in &mut sample.jobs {
            job.priority = 0;
            job.time_limit = job.time_limit.or(Some(600));
        }
        sample
    });
    check(one_line, |sample| {
        let mut backfilled = 0;
        play(sample, |world, step| {
            let turn = |job: &usize| (sample.jobs[*job].submit_at, *job);
            let idle = world.cluster.without(|_| true);
            let line = world.waiting.iter().copied();
            let Some(first) = line.filter(|job| idle.admits(*job)).min_by_key(turn) else {
                return Ok(());
            };
            let behind = |job: &usize| step.placed.contains(job) && turn(job) > turn(&first);
            backfilled += step.placed.iter().filter(|job| behind(job)).count();
            let without = world.cluster.without(|stay| behind(&stay.job));
            let [could, can] =
                [&without, &world.cluster].map(|c| c.earliest_start(first, world.now));
            match could == can {
                true => Ok(()),
                false => Err(format!(
                    "j{first} could start at {could:?}, but now at {can:?}"
                )),
            }
        })?;
        Ok(backfilled)
    });
}

#[test]
fn a_reservation_can_be_kept_and_moves_back_only_for_a_job_that_outranks_it() {
    check(sample(QUEUES), |sample| {
        let (mut last, mut backfilled) = (None, 0);
        play(sample, |world, step| {
            let reservation = world.nominations(NominationKind::Reservation).last();
            let reservation = reservation.and_then(|(job, one)| Some((job, one.start?.as_secs())));
            let (Some((job, start)), before) =
                (reservation, std::mem::replace(&mut last, reservation))
            else {
                return Ok(());
            };
            backfilled += step.placed.len();
            let can = world.cluster.earliest_start(job, world.now);
            if world.stopping.is_empty() && can.is_none_or(|can| can > start) {
                return Err(format!("j{job} is promised {start}s, but fits at {can:?}"));
            }
            let may_outrank = |other: &usize| {
                sample.jobs[*other].queue != sample.jobs[job].queue
                    || sample.rank(*other) < sample.rank(job)
            };
            let holds = world
                .nominations(NominationKind::Preemption)
                .map(|(job, _)| job);
            let mut others = step.placed.iter().copied().chain(holds);
            match before {
                Some((same, was))
                    if same == job && was < start && !others.any(|o| may_outrank(&o)) =>
                {
                    Err(format!("j{job} was promised {was}s, and now {start}s"))
                }
                _ => Ok(()),
            }
        })?;
        Ok(backfilled)
    });
}
