//! Random histories of failures, lost nodes, resizing and preemption, carried out with pods.

use std::{collections::BTreeMap, time::Duration};

use gpu_scheduler::{Gang, ObjectKind, Placement};
use gpu_types::{
    GpuJob,
    cluster::{Pod, PodPhase},
};
use proptest::{collection::vec, prelude::*};
use serde_json::{from_value, json};

use crate::build::{bound, gang, job, node, seeded, worker};
use crate::harness::Harness;

const NODES: usize = 5;
const GPUS: u32 = 4;
const LIMIT: u32 = 14;

#[derive(Clone, Debug)]
enum Change {
    /// Its least workers, its extras, each one's GPUs, and its priority.
    Submit(u32, u32, u32, i32),
    Finish(usize),
    /// A pod fails, and its job says so at once or not yet.
    Fail(usize, bool),
    /// One more pod of a job that is stopping goes.
    Stop(usize),
    RemoveNode(usize),
    /// With whether it is cordoned.
    SetNode(usize, bool),
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        3 => (1..4u32, 0..4u32, 1..4u32, 0..2).prop_map(|(a, b, c, d)| Change::Submit(a, b, c, d)),
        1 => (0..8usize).prop_map(Change::Finish),
        2 => (0..8usize, any::<bool>()).prop_map(|(job, tells)| Change::Fail(job, tells)),
        6 => (0..8usize).prop_map(Change::Stop),
        1 => (0..NODES).prop_map(Change::RemoveNode),
        2 => (0..NODES, any::<bool>()).prop_map(|(at, cordoned)| Change::SetNode(at, cordoned)),
    ]
}

struct Job {
    spec: GpuJob,
    attempt: u32,
    placement: Option<Placement>,
    pods: Vec<Pod>,
    stopping: bool,
}

struct World {
    scheduler: Harness,
    now: Duration,
    jobs: BTreeMap<String, Job>,
    /// Whether each node takes new pods.
    open: [bool; NODES],
}

impl World {
    fn new() -> Self {
        let mut world = Self {
            scheduler: Harness::thorough(),
            now: Duration::ZERO,
            jobs: BTreeMap::new(),
            open: [false; NODES],
        };
        let queue = json!({"metadata": {"name": "default"}, "spec": {"limit": {"gpu": LIMIT}}});
        world.scheduler.set_queue(&from_value(queue).unwrap());
        (0..NODES).for_each(|at| world.apply(Change::SetNode(at, false)));
        world
    }

    fn pick(&self, at: usize, stopping: bool) -> Option<String> {
        let jobs = self.jobs.iter();
        let jobs = jobs.filter(|(_, job)| job.placement.is_some() && job.stopping == stopping);
        Some(jobs.cycle().nth(at)?.0.clone())
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Submit(least, extras, gpus, priority) => {
                let name = format!("j{}", self.now.as_secs());
                let workers = least + extras;
                let spec = json!({"minWorkers": least, "workers": workers, "gpus": gpus, "priority": priority});
                let spec = job(&name, spec);
                self.scheduler.submit(gang(&spec), self.now);
                let job = Job {
                    spec,
                    attempt: 0,
                    placement: None,
                    pods: Vec::new(),
                    stopping: false,
                };
                self.jobs.insert(name, job);
            }
            Change::Finish(at) => self.pick(at, false).iter().for_each(|id| self.remove(id)),
            Change::Fail(at, tells) => {
                let Some(id) = self.pick(at, false) else {
                    return;
                };
                let job = self.jobs.get_mut(&id).unwrap();
                job.stopping = true;
                job.pods[0].phase = PodPhase::Failed;
                self.scheduler.set_pod(&job.pods[0]);
                if tells {
                    self.interrupt(&id);
                }
            }
            Change::Stop(at) => self.pick(at, true).iter().for_each(|id| self.stop_one(id)),
            Change::RemoveNode(at) => {
                self.open[at] = false;
                self.scheduler.delete(ObjectKind::Node, &at.to_string());
            }
            Change::SetNode(at, cordoned) => {
                let mut node = node(&at.to_string(), GPUS);
                (node.cordoned, self.open[at]) = (cordoned, !cordoned);
                self.scheduler.set_node(&node);
            }
        }
    }

    fn interrupt(&mut self, id: &str) {
        let Job {
            spec, placement, ..
        } = &self.jobs[id];
        (self.scheduler).interrupt(gang(spec), self.now, placement.as_ref().unwrap());
    }

    fn stop_one(&mut self, id: &str) {
        self.interrupt(id);
        let job = self.jobs.get_mut(id).unwrap();
        let pod = job.pods.pop().unwrap();
        self.scheduler.delete(ObjectKind::Pod, &pod.name);
        if job.pods.is_empty() {
            (job.placement, job.stopping) = (None, false);
            self.scheduler.restart(id);
        }
    }

    fn remove(&mut self, id: &str) {
        self.scheduler.remove(id);
        for pod in self.jobs.remove(id).unwrap().pods {
            self.scheduler.delete(ObjectKind::Pod, &pod.name);
        }
    }

    /// Says whether anything was decided.
    fn decide(&mut self) -> bool {
        self.now += Duration::from_secs(1000);
        let decisions = self.scheduler.decide(self.now);
        for (id, placement) in &decisions.placed {
            let job = self.jobs.get_mut(&**id).unwrap();
            let (spec, workers) = (&job.spec.spec, placement.workers.len() as u32);
            assert!(job.placement.is_none(), "{id} runs twice");
            assert!((spec.min_workers.unwrap()..=spec.workers).contains(&workers));
            job.attempt += 1;
            let pods =
                Vec::from_iter((0..workers).map(|rank| worker(&job.spec, rank, job.attempt)));
            let actual = Gang::from_job_pods(id, &job.spec, &Vec::from_iter(&pods)).unwrap();
            self.scheduler.confirm(actual, self.now, placement).unwrap();
            for (pod, on) in pods.iter().zip(&placement.workers) {
                assert!(self.open[on.node.parse::<usize>().unwrap()]);
                job.pods.push(bound(pod, &on.node));
                self.scheduler.set_pod(&bound(pod, &on.node));
            }
            self.scheduler.report_bound(id, self.now);
            job.placement = Some(placement.clone());
        }
        let interrupted = decisions.interrupted.iter().map(|(id, _)| id);
        let told = Vec::from_iter(interrupted.chain(decisions.stop.iter().map(|(id, _)| id)));
        for id in &told {
            let job = self.jobs.get_mut(&***id).unwrap();
            job.stopping = job.placement.is_some();
        }

        let mut used = [0; NODES];
        for job in self.jobs.values() {
            for pod in job.pods.iter().filter(|pod| !pod.has_ended()) {
                let at: usize = pod.node_name.as_ref().unwrap().parse().unwrap();
                used[at] += job.spec.spec.gpus;
            }
        }
        assert!(used.iter().all(|gpus| *gpus <= GPUS), "{used:?}");
        // A pod that has lost its node, or whose rank has moved off it, is no longer charged.
        let charged = used.iter().zip(self.open).filter(|(_, open)| *open);
        let charged: u32 = charged.map(|(gpus, _)| gpus).sum();
        let is_calm = self.jobs.values().all(|job| !job.stopping);
        assert!(charged <= LIMIT || !is_calm, "{used:?}");
        !decisions.placed.is_empty() || !told.is_empty()
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn restarts_overcommit_nothing_come_to_rest_and_leak_nothing(changes in vec(change(), 1..80)) {
        let mut world = World::new();
        for change in changes {
            world.apply(change);
            world.decide();
        }
        let rests = (0..100).any(|_| {
            while let Some(id) = world.pick(0, true) {
                world.stop_one(&id);
            }
            !world.decide() && !world.decide()
        });
        prop_assert!(rests);
        for id in Vec::from_iter(world.jobs.keys().cloned()) {
            world.remove(&id);
        }
        (0..NODES).for_each(|at| world.apply(Change::SetNode(at, false)));
        world.decide();
        prop_assert_eq!(world.scheduler.capacity().allocated_thousandths, 0);
        let usage = world.scheduler.queue_report("default").unwrap().usage;
        prop_assert!(usage.values().all(|used| *used == 0), "{usage:?}");
    }
}
