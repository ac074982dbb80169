//! One gang that has to evict others, in the shapes of Kueue's and KAI's own benchmarks.

use std::{collections::HashMap, time::Duration};

use gpu_scheduler::{Attempt, Gang, ObjectKind, Placement, Scheduler};
use gpu_types::{
    GpuJob, GpuQueue, Worker,
    cluster::{Node, Pod},
    names::NVIDIA_GPU,
};
use serde_json::{Value, from_value, json};

use crate::cluster::{named_job, plain_node, queue};
use crate::timed;

const NOW: Duration = Duration::from_secs(1_000_000);
const ROUNDS: usize = 11;

/// A full cluster, and the gang that comes to it.
struct Shape {
    nodes: Vec<Node>,
    queues: Vec<GpuQueue>,
    /// In the order in which they started.
    running: Vec<Running>,
    preemptor: Gang,
}

struct Running {
    gang: Gang,
    placement: Placement,
    pods: Vec<Pod>,
}

struct Figures {
    victims: usize,
    /// Milliseconds until the victims are chosen, and in all until the gang has its place.
    decide: f64,
    in_all: f64,
}

impl Running {
    fn new(job: &GpuJob, nodes: &[usize]) -> Self {
        let names = Vec::from_iter(nodes.iter().map(|at| format!("node-{at}")));
        let pods = names.iter().zip(0..).map(|(node, rank)| {
            let mut pod = Pod::try_from(&job.worker_pod(Worker::new(rank, 1)).unwrap()).unwrap();
            (pod.uid, pod.node_name) = (pod.name.clone(), Some(node.clone()));
            pod
        });
        Self {
            gang: gang(job),
            placement: Placement::recorded(&names, (job.spec.gpus > 0).then_some(NVIDIA_GPU)),
            pods: pods.collect(),
        }
    }
}

fn gang(job: &GpuJob) -> Gang {
    Gang::from_job(job.metadata.uid.as_ref().unwrap(), job, None).unwrap()
}

/// Cores, GiB, and as much of 28 other resources as of cores.
fn thirty_resources(cores: u64, gib: u64) -> Value {
    let mut amounts = json!({"cpu": cores.to_string(), "memory": format!("{gib}Gi")});
    for other in 0..28 {
        amounts[format!("example.com/r{other}")] = cores.to_string().into();
    }
    amounts
}

/// Gangs of many sizes fill 1,000 nodes. A gang of higher priority needs 200 half nodes of one eighth.
fn kueue() -> Shape {
    let nodes = (0..1000).map(|at| {
        let labels = json!({"eighth": (at / 25 % 8).to_string()});
        let status = json!({"allocatable": thirty_resources(10, 100)});
        let metadata = json!({"name": format!("node-{at}"), "labels": labels});
        from_value(json!({"metadata": metadata, "status": status})).unwrap()
    });
    let spec = |workers, cores, gib, priority| {
        let resources = json!({"limits": thirty_resources(cores, gib)});
        json!({"queue": "main", "workers": workers, "gpus": 0, "priority": priority, "resources": resources})
    };
    let (mut random, mut running) = (fastrand::Rng::with_seed(4), Vec::new());
    let mut free = [(10, 100); 1000];
    loop {
        let (workers, cores, gib) = (
            random.usize(1..=31),
            random.u64(1..=10),
            random.u64(1..=100),
        );
        let first_fit = (0..workers).map(|_| {
            let at = free
                .iter()
                .position(|free| free.0 >= cores && free.1 >= gib)?;
            free[at] = (free[at].0 - cores, free[at].1 - gib);
            Some(at)
        });
        let Some(nodes) = first_fit.collect::<Option<Vec<_>>>() else {
            break;
        };
        let at = running.len();
        let job = named_job(&format!("job-{at}"), spec(workers, cores, gib, at));
        running.push(Running::new(&job, &nodes));
    }
    let mut preemptor = spec(200, 5, 50, running.len());
    preemptor["template"] = json!({"spec": {"nodeSelector": {"eighth": "0"}}});
    let ample = thirty_resources(100_000, 1_000_000);
    Shape {
        nodes: nodes.collect(),
        queues: vec![queue("main", json!({"guarantee": ample, "limit": ample}))],
        running,
        preemptor: gang(&named_job("preemptor", preemptor)),
    }
}

/// One queue's one-GPU jobs fill the nodes, dealt out in turn, and it is guaranteed `kept` cards.
/// Another's gang needs `workers` whole nodes, which it is guaranteed.
fn kai(nodes: usize, workers: usize, kept: usize) -> Shape {
    let running = (0..8 * nodes).map(|at| {
        let job = named_job(&format!("job-{at}"), json!({"queue": "borrower"}));
        Running::new(&job, &[at % nodes])
    });
    let guaranteed = |cards: usize| json!({"guarantee": {"gpu": cards.to_string()}});
    let preemptor = json!({"queue": "owner", "workers": workers, "gpus": 8});
    Shape {
        nodes: (0..nodes).map(plain_node).collect(),
        queues: vec![
            queue("borrower", guaranteed(kept)),
            queue("owner", guaranteed(8 * workers)),
        ],
        running: running.collect(),
        preemptor: gang(&named_job("preemptor", preemptor)),
    }
}

impl Shape {
    /// As an operator has it after a restart, with no index built for the preemptor.
    fn scheduler(&self) -> Scheduler {
        let mut scheduler = Scheduler::new();
        self.nodes.iter().for_each(|node| scheduler.set_node(node));
        self.queues
            .iter()
            .for_each(|one| scheduler.sync_object(one));
        for (job, second) in self.running.iter().zip(0..) {
            let at = Duration::from_secs(second);
            job.pods.iter().for_each(|pod| scheduler.sync_object(pod));
            let mut attempt = Attempt::new(job.placement.clone());
            attempt.bound_at = Some(at);
            let gang = job.gang.clone().submitted_at(at);
            scheduler.sync(gang.observed_as(attempt)).unwrap();
        }
        assert!(scheduler.decide(NOW).stop.is_empty());
        scheduler
    }

    /// Medians. The preemptor must be placed if anyone was evicted.
    fn measure(&self) -> Figures {
        let jobs = self.running.iter().map(|job| (job.gang.id(), job));
        let jobs: HashMap<_, _> = jobs.collect();
        let (mut victims, mut decide, mut in_all) = (0, Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let mut scheduler = self.scheduler();
            let (first, chosen) = timed(|| {
                scheduler.submit(self.preemptor.clone(), NOW);
                scheduler.decide(NOW)
            });
            let (second, after) = timed(|| {
                for (victim, _) in &chosen.stop {
                    let job = jobs[victim];
                    scheduler.submit(job.gang.clone(), NOW);
                    for pod in &job.pods {
                        scheduler.remove_object(ObjectKind::Pod, &pod.namespace, &pod.name);
                    }
                }
                scheduler.decide(NOW)
            });
            victims = chosen.stop.len();
            let placed = after.placed.iter().any(|(id, _)| id == self.preemptor.id());
            assert!(chosen.placed.is_empty() && placed == (victims > 0));
            decide.push(first);
            in_all.push(first + second);
        }
        let [decide, in_all] = [decide, in_all].map(|mut times| {
            times.sort();
            times[ROUNDS / 2].as_secs_f64() * 1e3
        });
        Figures {
            victims,
            decide,
            in_all,
        }
    }
}

pub fn report_peers() {
    println!("Milliseconds to preempt\n");
    println!("| Shape | Victims | To decide | Until placed |");
    println!("|---|--:|--:|--:|");
    for (name, shape, evicts) in [
        ("Kueue: 200 pods into an eighth", kueue(), true),
        ("KAI: reclaim half", kai(1000, 500, 4000), true),
        ("KAI: cannot reclaim", kai(100, 10, 721), false),
    ] {
        let Figures {
            victims,
            decide,
            in_all,
        } = shape.measure();
        assert_eq!(victims > 0, evicts, "{name}");
        let in_all = if evicts {
            format!("{in_all:.2}")
        } else {
            "-".into()
        };
        println!("| {name} | {victims} | {decide:.2} | {in_all} |");
    }
}

pub fn report_growth() {
    println!("A gang reclaims half of a cluster of one-GPU jobs\n");
    println!("| Nodes | Victims | Milliseconds to decide | Microseconds a victim |");
    println!("|--:|--:|--:|--:|");
    for nodes in [100, 300, 1000, 3000, 10_000] {
        let figures = kai(nodes, nodes / 2, 4 * nodes).measure();
        let (victims, decide) = (figures.victims, figures.decide);
        assert_eq!(victims, 4 * nodes);
        let each = 1e3 * decide / victims as f64;
        println!("| {nodes} | {victims} | {decide:.2} | {each:.2} |");
    }
}
