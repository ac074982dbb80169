//! What queues, preemption and backfill promise, over random trees and workloads.
//!
//! `PROPTEST_CASES=100000` searches further.

mod elastic;
mod oracle;
mod preemption;
mod rare;
mod sample;
mod world;

use std::cell::Cell;

use gpu_scheduler::NominationKind;
use proptest::{prelude::*, test_runner::TestError, test_runner::TestRunner};

use crate::build::seeded;
use sample::{Sample, sample};
use world::play;

const QUEUES: usize = 6;

/// `property` returns how often the sample put it to the test. Too few such samples fail as well.
fn check(
    samples: impl Strategy<Value = Sample>,
    property: impl Fn(&Sample) -> Result<usize, TestCaseError>,
) {
    let mut config = seeded(300);
    config.max_shrink_time = 10_000;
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

/// With one queue and one priority, the oracle knows by itself who must not be delayed.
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
    check(sample(QUEUES), reservations_hold);
}

fn reservations_hold(sample: &Sample) -> Result<usize, TestCaseError> {
    let (mut last, mut backfilled) = (None, 0);
    play(sample, |world, step| {
        let reservation = world.nominations(NominationKind::Reservation).last();
        let reservation = reservation.and_then(|(job, one)| Some((job, one.start?.as_secs())));
        let (Some((job, start)), before) = (reservation, std::mem::replace(&mut last, reservation))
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
        let holds = world.nominations(NominationKind::Preemption);
        let reserved = world.nominations(NominationKind::Reservation);
        let new = reserved.filter(|it| it.0 != job && !step.reserved.contains(it));
        let mut others = (holds.chain(new).map(|it| it.0)).chain(step.placed.iter().copied());
        match before {
            Some((same, was)) if same == job && was < start && !others.any(|o| may_outrank(&o)) => {
                Err(format!("j{job} was promised {was}s, and now {start}s"))
            }
            _ => Ok(()),
        }
    })?;
    Ok(backfilled)
}
