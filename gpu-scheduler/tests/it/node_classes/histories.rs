//! Random histories of starts, preemption, reservations, growth and repair under limits on classes.

use std::collections::BTreeMap;

use gpu_types::{GpuJob, cluster::Pod};

use super::*;

const NODES: usize = 6;

/// Each queue with its limits on the first two classes. `parent` is above the others.
const LIMITS: [(&str, [u32; 2]); 3] = [("a", [4, 8]), ("b", [7, 3]), ("parent", [9, 10])];

#[derive(Clone, Debug)]
enum Change {
    Submit(Value),
    Finish(usize),
    /// One more pod of a job that is stopping goes.
    Stop(usize),
    RemoveNode(usize),
    AddNode(usize),
    /// A node goes to another class.
    Relabel(usize, usize),
}

fn change() -> impl Strategy<Value = Change> {
    let spec = (0..2usize, 1..5u32, 0..3u32, 1..4u32, 0..2, any::<bool>());
    let spec = spec.prop_map(|(queue, least, extras, gpus, priority, ends)| {
        json!({
            "queue": LIMITS[queue].0, "minWorkers": least, "workers": least + extras, "gpus": gpus,
            "priority": priority, "timeLimit": ends.then_some("9d"),
        })
    });
    prop_oneof![
        8 => spec.prop_map(Change::Submit),
        4 => (0..8usize).prop_map(Change::Finish),
        16 => (0..8usize).prop_map(Change::Stop),
        2 => (0..NODES).prop_map(Change::RemoveNode),
        4 => (0..NODES).prop_map(Change::AddNode),
        1 => (0..NODES, 0..CLASSES.len()).prop_map(|(at, class)| Change::Relabel(at, class)),
    ]
}

struct Job {
    spec: GpuJob,
    attempts: u32,
    placement: Option<Placement>,
    pods: Vec<Pod>,
    stopping: bool,
    /// Whether a node was relabelled while it was placed. It may keep what it has had since.
    is_excused: bool,
}

struct World {
    scheduler: Harness,
    now: Duration,
    jobs: BTreeMap<String, Job>,
    classes: [usize; NODES],
}

impl World {
    fn new() -> Self {
        let mut world = Self {
            scheduler: Harness::thorough(),
            now: START,
            jobs: BTreeMap::new(),
            classes: [0, 0, 0, 1, 1, 2],
        };
        world.scheduler.set_topology(&topology(&CLASSES));
        for (name, [spot, reserved]) in LIMITS {
            let mut spec = json!({"limit": {"gpu@spot": spot, "gpu@reserved": reserved}});
            spec["parent"] = json!((name != "parent").then_some("parent"));
            spec["guarantee"] = match name {
                "a" => json!({"gpu": 8, "gpu@reserved": 4, "gpu@spot": 2}),
                _ => json!({}),
            };
            set_queue(&mut world.scheduler, name, spec);
        }
        (0..NODES).for_each(|at| world.apply(Change::AddNode(at)));
        world
    }

    fn pick(&self, at: usize, stopping: bool) -> Option<String> {
        let placed = self.jobs.iter().filter(|(_, job)| job.placement.is_some());
        let (id, _) = placed
            .filter(|it| it.1.stopping == stopping)
            .cycle()
            .nth(at)?;
        Some(id.clone())
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Submit(spec) => {
                let name = format!("j{}", self.now.as_secs());
                let job = Job {
                    spec: job(&name, spec),
                    attempts: 0,
                    placement: None,
                    pods: Vec::new(),
                    stopping: false,
                    is_excused: false,
                };
                self.scheduler.submit(gang(&job.spec), self.now);
                self.jobs.insert(name, job);
            }
            Change::Finish(at) => self.pick(at, false).iter().for_each(|id| self.finish(id)),
            Change::Stop(at) => self.pick(at, true).iter().for_each(|id| self.stop_one(id)),
            Change::RemoveNode(at) => self.scheduler.delete(ObjectKind::Node, &at.to_string()),
            Change::AddNode(at) => {
                let node = labelled(&at.to_string(), 4, CLASSES[self.classes[at]], "a");
                self.scheduler.set_node(&node);
            }
            Change::Relabel(at, class) => {
                self.classes[at] = class;
                for job in self.jobs.values_mut() {
                    job.is_excused |= job.attempts > 0;
                }
                self.apply(Change::AddNode(at));
            }
        }
    }

    fn finish(&mut self, id: &str) {
        self.scheduler.remove(id);
        for pod in self.jobs.remove(id).unwrap().pods {
            self.scheduler.delete(ObjectKind::Pod, &pod.name);
        }
    }

    fn stop_one(&mut self, id: &str) {
        let job = self.jobs.get_mut(id).unwrap();
        let (placement, pod) = (job.placement.as_ref().unwrap(), job.pods.pop().unwrap());
        (self.scheduler).interrupt(gang(&job.spec), self.now, placement);
        self.scheduler.delete(ObjectKind::Pod, &pod.name);
        if job.pods.is_empty() {
            (job.placement, job.stopping) = (None, false);
            self.scheduler.restart(id);
        }
    }

    /// The cards that a job's pods have on a class.
    fn cards(&self, job: &Job, class: usize) -> u32 {
        let nodes = job.pods.iter().map(|pod| pod.node_name.as_ref().unwrap());
        let there = nodes.filter(|node| self.classes[node.parse::<usize>().unwrap()] == class);
        there.count() as u32 * job.spec.spec.gpus
    }

    /// Says whether anything was decided.
    fn decide(&mut self) -> bool {
        self.now += Duration::from_secs(20);
        let decisions = self.scheduler.decide(self.now);
        let interrupted = decisions.interrupted.iter().map(|(id, _)| id);
        let told = Vec::from_iter(interrupted.chain(decisions.stop.iter().map(|(id, _)| id)));
        for (id, placement) in &decisions.placed {
            let job = self.jobs.get_mut(&**id).unwrap();
            (job.attempts, job.placement) = (job.attempts + 1, Some(placement.clone()));
            let ranks = (0..).zip(&placement.workers);
            let pods =
                ranks.map(|(rank, on)| bound(&worker(&job.spec, rank, job.attempts), &on.node));
            job.pods = pods.collect();
            job.pods.iter().for_each(|pod| self.scheduler.set_pod(pod));
            self.scheduler.report_bound(id, self.now);
        }
        for id in &told {
            let job = self.jobs.get_mut(&***id).unwrap();
            job.stopping = job.placement.is_some();
        }
        let started = decisions.placed.iter().map(|(id, _)| &self.jobs[&**id]);
        started
            .filter(|job| !job.is_excused)
            .for_each(|job| self.check_limits(job));
        !decisions.placed.is_empty() || !told.is_empty()
    }

    /// A job that has just started must be within every limit on the classes that it uses.
    fn check_limits(&self, started: &Job) {
        for (queue, limits) in LIMITS {
            let is_under =
                |job: &&Job| queue == "parent" || job.spec.spec.queue.as_deref() == Some(queue);
            for class in (0..2).filter(|it| is_under(&started) && self.cards(started, *it) > 0) {
                let running = self
                    .jobs
                    .values()
                    .filter(is_under)
                    .filter(|it| !it.stopping);
                let used: u32 = running.map(|job| self.cards(job, class)).sum();
                assert!(
                    used <= limits[class],
                    "{queue} has {used} on {}",
                    CLASSES[class]
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn no_start_passes_a_limit_on_a_class(changes in vec(change(), 1..100)) {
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
        for (class, key) in ["gpu@spot", "gpu@reserved"].into_iter().enumerate() {
            let used = world.jobs.values().map(|job| world.cards(job, class)).sum::<u32>();
            prop_assert_eq!(usage(&mut world.scheduler, "parent", key), used);
        }
    }
}
