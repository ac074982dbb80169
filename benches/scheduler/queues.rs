//! A full cluster with many queues and many waiting jobs, while jobs come and go.

use std::{collections::HashMap, time::Duration};

use gpu_scheduler::{Attempt, Gang, GangId, Scheduler, Stop};
use serde_json::json;

use crate::cluster::{named_job, plain_node, queue};
use crate::timed;

const NODES: usize = 1000;
const TEAMS_IN_DEPARTMENT: usize = 10;
const STEPS: usize = 500;

struct Cluster {
    scheduler: Scheduler,
    random: fastrand::Rng,
    teams: usize,
    now: Duration,
    gangs: HashMap<GangId, Gang>,
    running: Vec<GangId>,
    evictions: usize,
}

impl Cluster {
    /// Three quarters of the cards are guaranteed, in equal parts.
    fn new(teams: usize) -> Self {
        let mut scheduler = Scheduler::new();
        (0..NODES).for_each(|at| scheduler.set_node(&plain_node(at)));
        for at in 0..teams / TEAMS_IN_DEPARTMENT {
            scheduler.sync_object(&queue(&format!("department-{at}"), json!({})));
        }
        for at in 0..teams {
            let guarantee = 6 * NODES / teams;
            let spec = json!({
                "parent": format!("department-{}", at / TEAMS_IN_DEPARTMENT),
                "guarantee": {"gpu": guarantee.to_string()},
                "limit": {"gpu": (8 * guarantee).to_string()},
                "weight": 1 + at % 3,
            });
            scheduler.sync_object(&queue(&format!("team-{at}"), spec));
        }
        Self {
            scheduler,
            random: fastrand::Rng::with_seed(5),
            teams,
            now: Duration::ZERO,
            gangs: HashMap::new(),
            running: Vec::new(),
            evictions: 0,
        }
    }

    fn gang(&mut self) -> Gang {
        let random = &mut self.random;
        let (workers, gpus) = match random.u8(..20) {
            0 => (random.u32(2..=4), 8),
            _ => (1, [1, 1, 1, 2, 2, 4, 8][random.usize(..7)]),
        };
        let spec = json!({
            "queue": format!("team-{}", random.usize(..self.teams)),
            "workers": workers,
            "gpus": gpus,
            "priority": i32::from(random.u8(..10) == 0),
            "timeLimit": format!("{}h", random.u8(1..=24)),
        });
        let name = format!("job-{}", self.gangs.len() + 1);
        let gang = Gang::from_job(&name, &named_job(&name, spec), None).unwrap();
        self.gangs.insert(gang.id().clone(), gang.clone());
        gang
    }

    /// Decides and carries out the decisions until there are none. Victims stop at once.
    fn settle(&mut self) -> Duration {
        let mut total = Duration::ZERO;
        loop {
            let (scheduler, now) = (&mut self.scheduler, self.now);
            let (time, decisions) = timed(|| {
                let decisions = scheduler.decide(now);
                for (id, placement) in &decisions.placed {
                    let mut attempt = Attempt::new(placement.clone());
                    attempt.bound_at = Some(now);
                    scheduler
                        .sync(self.gangs[id].clone().observed_as(attempt))
                        .unwrap();
                }
                for (id, stop) in &decisions.stop {
                    assert!(matches!(stop, Stop::Preempted { .. }));
                    scheduler.submit(self.gangs[id].clone(), now);
                }
                decisions
            });
            total += time;
            let placed = decisions.placed.into_iter();
            self.running.extend(placed.map(|(id, _)| id));
            if decisions.stop.is_empty() {
                return total;
            }
            self.evictions += decisions.stop.len();
            let stays = |id: &GangId| decisions.stop.iter().all(|(victim, _)| victim != id);
            self.running.retain(stays);
        }
    }

    /// A second passes, a running job ends and another is submitted.
    fn step(&mut self) -> Duration {
        self.now += Duration::from_secs(1);
        let gang = self.gang();
        let ended = self.random.usize(..self.running.len());
        let ended = self.running.swap_remove(ended);
        let (time, ()) = timed(|| {
            self.scheduler.remove(&ended);
            self.scheduler.submit(gang, self.now);
        });
        time + self.settle()
    }
}

pub fn report() {
    println!("Milliseconds on {NODES} full nodes\n");
    println!(
        "| Queues | Waiting jobs | Cold start | Step: mean | Median | p99 | Evictions | Allocated | All statuses |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (teams, waiting) in [(30, 15_000), (1000, 5000), (1000, 50_000)] {
        let mut cluster = Cluster::new(teams);
        let mut cold = Duration::ZERO;
        // The second batch replaces the jobs that the first has started.
        for _ in 0..2 {
            let missing = (waiting + cluster.running.len()).saturating_sub(cluster.gangs.len());
            let gangs = Vec::from_iter((0..missing).map(|_| cluster.gang()));
            let submit = |gang| cluster.scheduler.submit(gang, Duration::ZERO);
            cold += timed(|| gangs.into_iter().for_each(submit)).0;
            cold += cluster.settle();
        }
        cluster.evictions = 0;
        let mut steps = Vec::from_iter((0..STEPS).map(|_| cluster.step()));
        steps.sort();
        let mean = steps.iter().sum::<Duration>() / STEPS as u32;
        let scheduler = &mut cluster.scheduler;
        let (statuses, _) = timed(|| {
            let changed = scheduler.changed_queues();
            Vec::from_iter(changed.iter().map(|name| scheduler.queue_report(name)))
        });
        let capacity = scheduler.capacity();
        let full = capacity.allocated_thousandths as f64 / 10.0 / capacity.cards as f64;
        let times = [
            cold,
            mean,
            steps[STEPS / 2],
            steps[STEPS * 99 / 100],
            statuses,
        ];
        let [cold, mean, median, p99, statuses] = times.map(|time| time.as_secs_f64() * 1e3);
        let evictions = cluster.evictions;
        println!(
            "| {teams} | {waiting} | {cold:.0} | {mean:.3} | {median:.3} | {p99:.2} | {evictions} | {full:.1}% | {statuses:.1} |"
        );
    }
}
