//! Random clusters, trees of queues and workloads, as plain numbers and as manifests.

use gpu_types::{GpuJob, GpuQueue, cluster::Node};
use proptest::{collection::vec, option, prelude::*, sample::Index};
use serde_json::{Map, Value, from_value, json};

use crate::build;

/// The keys of the amounts below.
pub const RESOURCES: [&str; 3] = ["gpu", "gpu/H100", "cpu"];
pub const GPU: usize = 0;
pub const H100: usize = 1;
pub const CPU: usize = 2;
pub const CORES: u64 = 16;

pub type Amounts = [u64; 3];
pub type Bounds = [Option<u64>; 3];

/// Times are seconds.
#[derive(Clone, Debug)]
pub struct Sample {
    pub machines: Vec<Machine>,
    /// Parents come before their children. With none, all jobs share one unlimited queue.
    pub queues: Vec<Queue>,
    pub jobs: Vec<Job>,
    /// Whether many unlike jobs that can never run wait ahead of them.
    pub is_crowded: bool,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub cards: u64,
    /// Otherwise its cards are L4s.
    pub h100: bool,
    pub rack: u8,
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub parent: Option<usize>,
    pub guarantee: Bounds,
    pub limit: Bounds,
    pub lending_limit: Bounds,
    pub weight: u32,
    pub min_runtime: u64,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub queue: Option<usize>,
    pub workers: u64,
    pub cards: u64,
    pub cores: u64,
    /// Whether it accepts only H100s, or only L4s.
    pub h100: Option<bool>,
    pub one_rack: bool,
    pub priority: i32,
    pub preemptible: bool,
    pub submit_at: u64,
    pub time_limit: Option<u64>,
    pub runs_for: Option<u64>,
    /// It never takes longer to stop than this.
    pub grace: u64,
    pub stops_in: u64,
}

/// Up to `queues` queues, whose guarantees subdivide the cluster.
pub fn sample(queues: usize) -> impl Strategy<Value = Sample> {
    let machine = (1..=8u64, prop::bool::weighted(0.7), 0..2u8);
    let machine = machine.prop_map(|(cards, h100, rack)| Machine { cards, h100, rack });
    let parts = (
        vec(machine, 1..=4),
        vec(wish(), queues.min(1)..=queues),
        vec((any::<Index>(), job()), 1..=14),
        prop::bool::weighted(0.1),
    );
    parts.prop_map(|(machines, wishes, jobs, is_crowded)| {
        let mut sample = Sample {
            machines,
            queues: Vec::new(),
            jobs: Vec::new(),
            is_crowded,
        };
        sample.plant(wishes);
        let leaves = (0..sample.queues.len()).filter(|at| sample.children(Some(*at)).count() == 0);
        let leaves = Vec::from_iter(leaves);
        let jobs = jobs.into_iter().map(|(leaf, job)| Job {
            queue: (!leaves.is_empty()).then(|| *leaf.get(&leaves)),
            ..job
        });
        sample.jobs = jobs.collect();
        sample
    })
}

/// A queue, before it is fitted into the tree.
#[derive(Clone, Debug)]
struct Wish {
    parent: Option<Index>,
    /// Quarters of what its elder siblings have left.
    guarantee: Option<u64>,
    /// What the guarantee names beside cards, and whether a leaf's names nothing else.
    also_named: (usize, bool),
    /// A resource, and how far above the guarantee its limit is.
    limit: Option<(usize, u64)>,
    lending_limit: Option<u64>,
    weight: u32,
    min_runtime: u64,
}

fn wish() -> impl Strategy<Value = Wish> {
    let parts = (
        option::weighted(0.5, any::<Index>()),
        option::weighted(0.8, 0..=4u64),
        (
            prop_oneof![2 => Just(GPU), 1 => Just(H100), 1 => Just(CPU)],
            prop::bool::weighted(0.3),
        ),
        option::weighted(0.35, (0..3usize, 0..8u64)),
        option::weighted(0.2, 0..4u64),
        prop_oneof![4 => Just(1), 3 => 0..4u32],
        prop_oneof![5 => Just(0), 1 => 1..200u64],
    );
    parts.prop_map(
        |(parent, guarantee, also_named, limit, lending_limit, weight, min_runtime)| Wish {
            parent,
            guarantee,
            also_named,
            limit,
            lending_limit,
            weight,
            min_runtime,
        },
    )
}

pub fn job() -> impl Strategy<Value = Job> {
    let shape = (
        prop_oneof![3 => Just(1), 2 => 2..=4u64],
        prop_oneof![1 => Just(0), 6 => 1..=2u64, 3 => 3..=6u64],
        prop_oneof![3 => Just(0), 2 => 1..=12u64],
        option::weighted(0.2, any::<bool>()),
        prop::bool::weighted(0.2),
    );
    let rank = (
        prop_oneof![2 => Just(0), 1 => 0..3],
        prop::bool::weighted(0.9),
    );
    // Multiples of ten, so that much happens at the same instant.
    let times = (
        0..30u64,
        option::weighted(0.7, 1..60u64),
        option::weighted(0.7, 1..60u64),
        0..4u64,
        0..4u64,
    );
    (shape, rank, times).prop_map(|(shape, (priority, preemptible), times)| {
        let (workers, cards, cores, h100, one_rack) = shape;
        let (submit_at, time_limit, runs_for, grace, stops_in) = times;
        Job {
            queue: None,
            workers,
            cards,
            cores: cores.max(u64::from(cards == 0)),
            h100: h100.filter(|_| cards > 0),
            one_rack,
            priority,
            preemptible,
            submit_at: 10 * submit_at,
            time_limit: time_limit.map(|limit| 10 * limit),
            runs_for: runs_for.map(|time| 10 * time),
            grace: 10 * grace,
            stops_in: 10 * stops_in.min(grace),
        }
    })
}

impl Sample {
    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.queues.len()).filter(move |at| self.queues[*at].parent == parent)
    }

    /// The queue and its ancestors, upwards.
    pub fn path(&self, queue: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(queue, |at| self.queues[*at].parent)
    }

    /// In its queue's line, the lower goes first.
    pub fn rank(&self, job: usize) -> (i32, u64, usize) {
        (-self.jobs[job].priority, self.jobs[job].submit_at, job)
    }

    pub fn capacity(&self) -> Amounts {
        let sum = |of: fn(&Machine) -> u64| self.machines.iter().map(of).sum();
        [
            sum(|machine| machine.cards),
            sum(|machine| machine.cards * u64::from(machine.h100)),
            sum(|_| CORES),
        ]
    }

    fn plant(&mut self, wishes: Vec<Wish>) {
        let mut left_at_root = self.capacity();
        let mut left: Vec<Amounts> = Vec::new();
        let parent_of = |at: usize| Some(wishes[at].parent.filter(|_| at > 0)?.index(at));
        for (at, wish) in wishes.iter().enumerate() {
            let (parent, (also_named, alone)) = (parent_of(at), wish.also_named);
            let mut guarantee = Bounds::default();
            for resource in (0..RESOURCES.len()).filter(|it| [GPU, also_named].contains(it)) {
                // A queue that states no guarantee has its children's, which come from further up.
                let stated = |up: &usize| self.queues[*up].guarantee[resource].is_some();
                let source = match self.path(parent).find(stated) {
                    Some(up) => &mut left[up][resource],
                    None => &mut left_at_root[resource],
                };
                let most = guarantee[GPU].filter(|_| resource == H100);
                let amount = |n: u64| (*source * n / 4).min(most.unwrap_or(u64::MAX));
                guarantee[resource] = wish.guarantee.map(amount);
                *source -= guarantee[resource].unwrap_or(0);
            }
            if alone && also_named != GPU && (0..wishes.len()).all(|it| parent_of(it) != Some(at)) {
                guarantee[GPU] = None;
            }
            let amounts = guarantee.map(Option::unwrap_or_default);
            left.push(amounts);
            let (mut limit, mut lending_limit) = (Bounds::default(), Bounds::default());
            if let Some((resource, above)) = wish.limit {
                limit[resource] = Some(amounts[resource] + above);
            }
            lending_limit[GPU] = wish.lending_limit.min(guarantee[GPU]);
            self.queues.push(Queue {
                parent,
                guarantee,
                limit,
                lending_limit,
                weight: wish.weight,
                min_runtime: wish.min_runtime,
            });
        }
        // No limit may be below the guarantee, also where that is a sum.
        for at in 0..self.queues.len() {
            for resource in 0..RESOURCES.len() {
                let least = self.guarantee(at, resource);
                let limit = &mut self.queues[at].limit[resource];
                *limit = limit.map(|limit| limit.max(least));
            }
        }
    }

    /// Whether a queue's guarantee names a resource, or else that of one below it does.
    pub fn names(&self, queue: usize, resource: usize) -> bool {
        match self.queues[queue].guarantee {
            [None, None, None] => self
                .children(Some(queue))
                .any(|it| self.names(it, resource)),
            stated => stated[resource].is_some(),
        }
    }

    /// The stated guarantee, or else the sum of the children's. One of H100s is one of cards.
    pub fn guarantee(&self, queue: usize, resource: usize) -> u64 {
        let children = self.children(Some(queue));
        let stated = self.queues[queue].guarantee[resource];
        let typed = self.queues[queue].guarantee[H100].filter(|_| resource == GPU);
        let sum = || {
            children
                .map(|child| self.guarantee(child, resource))
                .sum::<u64>()
        };
        stated.unwrap_or_else(|| sum().max(typed.unwrap_or(0)))
    }
}

fn model(h100: bool) -> &'static str {
    if h100 { "H100" } else { "L4" }
}

impl Machine {
    pub fn node(&self, at: usize) -> Node {
        let product = format!("NVIDIA-{}", model(self.h100));
        let labels = json!({"rack": format!("r{}", self.rack), "nvidia.com/gpu.product": product});
        from_value(json!({
            "metadata": {"name": at.to_string(), "labels": labels},
            "status": {"allocatable": {"cpu": CORES, "nvidia.com/gpu": self.cards}},
        }))
        .unwrap()
    }
}

impl Queue {
    pub fn manifest(&self, at: usize) -> GpuQueue {
        let amounts = |bounds: Bounds| -> Map<_, _> {
            let named = RESOURCES.into_iter().zip(bounds);
            let entry = |(key, n): (&str, Option<u64>)| Some((key.into(), n?.to_string().into()));
            named.filter_map(entry).collect()
        };
        let spec = json!({
            "parent": self.parent.map(|parent| format!("q{parent}")),
            "guarantee": amounts(self.guarantee),
            "limit": amounts(self.limit),
            "lendingLimit": amounts(self.lending_limit),
            "weight": self.weight,
            "minRuntime": format!("{}s", self.min_runtime),
        });
        GpuQueue::new(&format!("q{at}"), from_value(spec).unwrap())
    }
}

impl Job {
    pub fn manifest(&self, at: usize) -> GpuJob {
        let in_rack = json!({"required": "rack"});
        let spec = json!({
            "queue": self.queue.map(|queue| format!("q{queue}")),
            "workers": self.workers,
            "gpus": self.cards,
            "gpuTypes": Vec::from_iter(self.h100.map(model)),
            "resources": {"requests": {"cpu": self.cores.to_string()}},
            "topology": if self.one_rack { in_rack } else { Value::Null },
            "priority": self.priority,
            "preemptible": self.preemptible,
            "timeLimit": self.time_limit.map(|limit| format!("{limit}s")),
            "template": {"spec": {"terminationGracePeriodSeconds": self.grace}},
        });
        build::job(&format!("j{at}"), spec)
    }
}

/// One line for each object.
impl std::fmt::Display for Sample {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (at, machine) in self.machines.iter().enumerate() {
            writeln!(f, "{at}: {machine:?}")?;
        }
        for (at, queue) in self.queues.iter().enumerate() {
            writeln!(f, "q{at}: {queue:?}")?;
        }
        writeln!(f, "crowded: {}", self.is_crowded)?;
        let mut jobs = self.jobs.iter().enumerate();
        jobs.try_for_each(|(at, job)| writeln!(f, "j{at}: {job:?}"))
    }
}
