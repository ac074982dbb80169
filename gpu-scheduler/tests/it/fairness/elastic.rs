//! The same trees and jobs, where each gang can run with one worker. The oracle knows no such gangs.

use std::collections::BTreeMap;
use std::time::Duration;

use gpu_scheduler::{GangId, Stop};
use gpu_types::{GpuTopology, GpuTopologySpec, TopologyLevel};
use proptest::prelude::*;

use super::sample::{Sample, sample};
use super::{QUEUES, check};
use crate::build::gang;
use crate::harness::Harness;

const CARD: u128 = 1_000_000_000;

/// Far more decisions than any sample needs to come to rest.
const MAX_ROUNDS: usize = 200;

#[test]
fn gangs_that_shrink_and_grow_are_charged_for_just_their_workers() {
    check(sample(QUEUES), |sample| {
        let (mut scheduler, mut workers, mut shrinks) = (cluster(sample), BTreeMap::new(), 0);
        for (at, job) in sample.jobs.iter().enumerate() {
            let mut manifest = job.manifest(at);
            manifest.spec.workers *= 2;
            (manifest.spec.min_workers, manifest.spec.time_limit) = (Some(1), None);
            let now = Duration::from_secs(300 * at as u64);
            scheduler.submit(gang(&manifest), now);
            shrinks += come_to_rest(&mut scheduler, now, &mut workers)?;
            for queue in 0..sample.queues.len() {
                let jobs = sample.jobs.iter().enumerate();
                let its = jobs.filter(|(_, job)| sample.path(job.queue).any(|it| it == queue));
                let size = |at| workers.get(&*format!("j{at}")).copied().unwrap_or(0);
                let cards: u64 = its.map(|(at, job)| job.cards * size(at)).sum();
                let usage = scheduler.queue_report(&format!("q{queue}")).unwrap().usage;
                let charged = usage.get("gpu").copied().unwrap_or(0);
                prop_assert_eq!(
                    charged,
                    u128::from(cards) * CARD,
                    "q{} after j{}",
                    queue,
                    at
                );
            }
        }
        Ok(shrinks)
    });
}

fn cluster(sample: &Sample) -> Harness {
    let mut scheduler = Harness::new();
    let racks = GpuTopologySpec::new([TopologyLevel::new("rack", "rack")]);
    scheduler.set_topology(&GpuTopology::new(GpuTopology::NAME, racks));
    for (at, machine) in sample.machines.iter().enumerate() {
        scheduler.set_node(&machine.node(at));
    }
    for (at, queue) in sample.queues.iter().enumerate() {
        scheduler.set_queue(&queue.manifest(at));
    }
    scheduler
}

/// Carries out every decision at once, and keeps each gang's number of `workers`. Returns how many shrank.
fn come_to_rest(
    scheduler: &mut Harness,
    now: Duration,
    workers: &mut BTreeMap<GangId, u64>,
) -> Result<usize, TestCaseError> {
    let mut shrinks = 0;
    for _ in 0..MAX_ROUNDS {
        let decisions = scheduler.decide(now);
        for (id, placement) in &decisions.placed {
            workers.insert(id.clone(), placement.workers.len() as u64);
            scheduler.report_bound(id, now);
        }
        for (id, order) in &decisions.stop {
            workers.remove(id);
            if matches!(order, Stop::Preempted { keep: 1.., .. }) {
                shrinks += 1;
                scheduler.restart(id);
            } else {
                scheduler.requeue(id);
            }
        }
        (decisions.interrupted.iter()).for_each(|(id, _)| scheduler.restart(id));
        if decisions.placed.len() + decisions.stop.len() + decisions.interrupted.len() == 0 {
            return Ok(shrinks);
        }
    }
    Err(TestCaseError::fail("the scheduler does not come to rest"))
}
