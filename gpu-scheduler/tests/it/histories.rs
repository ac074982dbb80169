//! Random histories of changes, with every decision checked against the exhaustive reference.

use std::{collections::BTreeMap, time::Duration};

use gpu_scheduler::{Decisions, Gang, ObjectKind, Order, Placement, ReasonKind, Settings, Terms};
use gpu_types::{
    GpuTopology, GpuTopologySpec, TopologyLevel,
    cluster::{Pod, PodPhase},
};
use proptest::{collection::vec, option, prelude::*};

use crate::harness::Harness;
use crate::{
    build::{bound, gang, other, seeded, worker},
    reference::{Ask, LEVELS, Machine, Reference, ask, machine},
};

const MACHINES: usize = 7;
const JOBS: usize = 6;

#[derive(Clone, Debug)]
enum Change {
    SetNode(usize, Option<Machine>),
    /// A slot for another scheduler's pod, and its machine, cards and CPU.
    SetOther(usize, Option<(usize, u64, u64)>),
    Submit(usize, Ask),
    Remove(usize),
    Requeue(usize),
    /// A job and one of its ranks. The pod is bound, then ends, then is deleted.
    Advance(usize, usize),
    /// The pods that earlier attempts left behind are deleted.
    Collect,
    /// A new scheduler is told everything, and adopts the placements.
    Restart,
}

fn change() -> impl Strategy<Value = Change> {
    let pod = option::of((0..MACHINES, 0..5u64, 0..6u64));
    prop_oneof![
        3 => (0..MACHINES, option::weighted(0.8, machine())).prop_map(|(at, m)| Change::SetNode(at, m)),
        3 => (0..3usize, pod).prop_map(|(slot, pod)| Change::SetOther(slot, pod)),
        6 => (0..JOBS, ask()).prop_map(|(job, ask)| Change::Submit(job, ask)),
        2 => (0..JOBS).prop_map(Change::Remove),
        1 => (0..JOBS).prop_map(Change::Requeue),
        6 => (0..JOBS, 0..2usize).prop_map(|(job, rank)| Change::Advance(job, rank)),
        1 => Just(Change::Collect),
        1 => Just(Change::Restart),
    ]
}

struct Job {
    ask: Ask,
    submitted: Duration,
    /// Each rank's machine and its pod, bound or not. Empty while the job waits.
    ranks: Vec<(usize, Pod)>,
    told: Option<ReasonKind>,
}

#[derive(Default)]
struct World {
    scheduler: Harness,
    machines: Vec<Option<Machine>>,
    /// Every bound pod, by name.
    pods: BTreeMap<String, Pod>,
    jobs: BTreeMap<String, Job>,
    /// Numbers submissions and attempts.
    clock: u32,
}

impl World {
    fn new(machines: Vec<Machine>) -> Self {
        let mut world = Self::default();
        world.machines.extend(machines.into_iter().map(Some));
        world.restart();
        world
    }

    fn set_pod(&mut self, pod: Pod) {
        self.scheduler.set_pod(&pod);
        self.pods.insert(pod.name.clone(), pod);
    }

    fn remove_pod(&mut self, name: &str) {
        self.scheduler.delete(ObjectKind::Pod, name);
        self.pods.remove(name);
    }

    fn requeue(&mut self, id: &str) {
        self.scheduler.requeue(id);
        self.jobs
            .entry(id.into())
            .and_modify(|job| job.ranks.clear());
    }

    fn apply(&mut self, change: Change) {
        self.clock += 1;
        match change {
            Change::SetNode(at, machine) => self.set_node(at, machine),
            Change::SetOther(slot, pod) => {
                let name = format!("other-{slot}");
                match pod {
                    Some((at, gpus, cpu)) => self.set_pod(other(&name, &at.to_string(), gpus, cpu)),
                    None => self.remove_pod(&name),
                }
            }
            Change::Submit(id, ask) => {
                let (id, now) = (id.to_string(), Duration::from_secs(self.clock.into()));
                self.scheduler.submit(plain(gang(&ask.job(&id))), now);
                let submitted = self.jobs.get(&id).map_or(now, |job| job.submitted);
                let (ranks, told) = (Vec::new(), None);
                self.jobs.insert(
                    id.clone(),
                    Job {
                        ask,
                        submitted,
                        ranks,
                        told,
                    },
                );
                self.requeue(&id);
            }
            Change::Remove(id) => {
                self.scheduler.remove(&id.to_string());
                self.jobs.remove(&id.to_string());
            }
            Change::Requeue(id) => self.requeue(&id.to_string()),
            Change::Advance(id, rank) => {
                let job = self.jobs.get_mut(&id.to_string());
                let Some((at, pod)) = job.and_then(|job| job.ranks.get_mut(rank)) else {
                    return;
                };
                let before = pod.clone();
                match pod.node_name {
                    None => *pod = bound(pod, &at.to_string()),
                    Some(_) => pod.phase = PodPhase::Succeeded,
                }
                match pod.clone() {
                    pod if pod == before => self.remove_pod(&pod.name),
                    pod => self.set_pod(pod),
                }
            }
            Change::Collect => {
                let ranks = self.jobs.values().flat_map(|job| &job.ranks);
                let current: Vec<_> = ranks.map(|(_, pod)| pod.name.clone()).collect();
                let stale = |pod: &&Pod| pod.owner.is_some() && !current.contains(&pod.name);
                for pod in self.pods.clone().values().filter(stale) {
                    self.remove_pod(&pod.name);
                }
            }
            Change::Restart => self.restart(),
        }
    }

    fn set_node(&mut self, at: usize, machine: Option<Machine>) {
        match &machine {
            Some(machine) => self.scheduler.set_node(&machine.node(at)),
            None => self.scheduler.delete(ObjectKind::Node, &at.to_string()),
        }
        self.machines[at] = machine;
    }

    fn restart(&mut self) {
        self.scheduler = Harness::thorough();
        // The reference knows no reservations.
        let mut settings = Settings::default();
        settings.order = Order::Greedy;
        self.scheduler.configure(settings);
        self.pods
            .values()
            .for_each(|pod| self.scheduler.set_pod(pod));
        let levels = LEVELS[1..4]
            .iter()
            .map(|name| TopologyLevel::new(*name, *name));
        let topology = GpuTopology::new("default", GpuTopologySpec::new(levels));
        self.scheduler.set_topology(&topology);
        for (at, machine) in self.machines.clone().into_iter().enumerate() {
            self.set_node(at, machine);
        }
        for (id, mut job) in std::mem::take(&mut self.jobs) {
            let (ask, spec) = (&job.ask, job.ask.job(id.as_str()));
            if !job.ranks.is_empty() {
                let pods: Vec<_> = job.ranks.iter().map(|(_, pod)| pod).collect();
                let actual = Gang::from_job_pods(&id, &spec, &pods).unwrap();
                let nodes = job.ranks.iter().map(|(at, _)| at.to_string());
                let recorded =
                    Placement::recorded(nodes, (ask.gpus > 0).then_some("nvidia.com/gpu"));
                let unbound = job.ranks.iter().filter(|(_, pod)| pod.node_name.is_none());
                let unbound: Vec<_> = unbound.map(|(at, _)| *at).collect();
                let mut live = job.ranks.iter().filter(|(_, pod)| !pod.has_ended());
                let lenient = Ask {
                    workers: unbound.len(),
                    required: None,
                    segment: None,
                    ..ask.clone()
                };
                let holds = live.all(|(at, _)| self.machines[*at].is_some())
                    && (unbound.is_empty() || self.free().allows(&lenient, &unbound));
                let confirmed = self
                    .scheduler
                    .confirm(plain(actual), job.submitted, &recorded);
                assert_eq!(confirmed.is_ok(), holds, "{confirmed:?}");
                if !holds {
                    job.ranks.clear();
                }
            }
            self.scheduler.submit(plain(gang(&spec)), job.submitted);
            job.told = None;
            self.jobs.insert(id, job);
        }
    }

    fn free(&self) -> Reference {
        let mut machines = self.machines.clone();
        let bound = self.pods.values().filter(|pod| !pod.has_ended());
        let bound = bound.map(|pod| (pod.node_name.as_ref().unwrap().parse().unwrap(), pod));
        let ranks = self.jobs.values().flat_map(|job| &job.ranks);
        let held = ranks.filter(|(_, pod)| pod.node_name.is_none());
        for (at, pod) in bound.chain(held.map(|(at, pod)| (*at, pod))) {
            if let Some(machine) = &mut machines[at] {
                machine.gpus = machine
                    .gpus
                    .saturating_sub(pod.requests.other("nvidia.com/gpu"));
                machine.cpu = machine.cpu.saturating_sub(pod.requests.cpu_millis / 1000);
            }
        }
        Reference(machines)
    }

    fn idle(&self) -> Reference {
        let mut machines = self.machines.clone();
        machines
            .iter_mut()
            .flatten()
            .for_each(|m| m.cordoned = false);
        Reference(machines)
    }

    /// Decides, and checks each waiting job against the reference. Returns the gangs that lost a node.
    fn decide(&mut self) -> Vec<String> {
        let Decisions {
            placed,
            waiting,
            lost,
            ..
        } = self.scheduler.decide(Duration::ZERO);
        for (id, job) in &self.jobs {
            let mut live = job.ranks.iter().filter(|(_, pod)| !pod.has_ended());
            let stranded = live.any(|(at, _)| self.machines[*at].is_none());
            assert!(!stranded || lost.iter().any(|(lost, _)| **lost == **id));
        }
        let mut line: Vec<_> = self.jobs.keys().cloned().collect();
        line.retain(|id| self.jobs[id].ranks.is_empty());
        line.sort_by_key(|id| self.jobs[id].submitted);
        let mut placed = placed.into_iter().peekable();
        for id in line {
            let (free, idle) = (self.free(), self.idle());
            let job = self.jobs.get_mut(&id).unwrap();
            let fewest = free.fewest(&job.ask);
            let Some((_, placement)) = placed.next_if(|(placed, _)| **placed == *id) else {
                let reason = self.scheduler.reason(&id);
                assert_eq!(fewest, None, "job {id} fits, but waits: {reason:?}");
                let told = waiting.iter().find(|(told, _)| **told == *id);
                job.told = told.map(|(_, reason)| reason.kind()).or(job.told);
                let hopeless = idle.fewest(&job.ask).is_none();
                assert_eq!(
                    job.told.map(ReasonKind::is_permanent),
                    Some(hopeless),
                    "job {id}"
                );
                assert!(self.scheduler.reason(&id).is_some());
                continue;
            };
            let ranks = placement.workers.iter().map(|w| w.node.parse().unwrap());
            let ranks: Vec<usize> = ranks.collect();
            assert!(free.allows(&job.ask, &ranks), "job {id} on {ranks:?}");
            assert_eq!(
                Some(free.spans(&ranks, job.ask.preferred.unwrap_or(0))),
                fewest
            );
            assert!(free.keeps_ranks_adjacent(&ranks), "job {id} on {ranks:?}");
            self.clock += 1;
            let spec = job.ask.job(&id);
            let pods = (0..).map(|rank| worker(&spec, rank, self.clock));
            (job.ranks, job.told) = (ranks.into_iter().zip(pods).collect(), None);
        }
        assert_eq!(placed.next(), None, "placed out of turn");
        let cards = |world: Reference| world.0.iter().flatten().map(|m| m.gpus).sum::<u64>();
        let (all, free) = (cards(self.idle()), cards(self.free()));
        let capacity = self.scheduler.capacity();
        assert_eq!(
            (capacity.cards, capacity.allocated_thousandths),
            (all, (all - free) * 1000)
        );
        lost.into_iter().map(|(id, _)| id.to_string()).collect()
    }
}

/// The reference knows no repairs, and a gang gets none without its job's policy.
fn plain(gang: Gang) -> Gang {
    gang.with_terms(Terms::default())
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_decision_agrees_with_the_reference(
        machines in vec(machine(), MACHINES),
        batches in vec(vec(change(), 1..4), 1..25),
    ) {
        let mut world = World::new(machines);
        for batch in batches {
            batch.into_iter().for_each(|change| world.apply(change));
            for id in world.decide() {
                world.requeue(&id);
            }
        }
    }

    #[test]
    fn a_gang_spans_the_fewest_domains_of_a_larger_cluster(
        machines in vec(machine(), 9),
        asks in vec(ask(), 3),
    ) {
        let mut world = World::new(machines);
        for (id, ask) in asks.into_iter().enumerate() {
            world.apply(Change::Submit(id, ask));
            world.decide();
        }
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    /// Too large to try every way, but with one model the roomiest hosts are the fewest.
    #[test]
    fn a_gang_takes_the_fewest_of_many_hosts(
        machines in vec(machine(), 200),
        sizes in vec((2..120usize, option::of(Just(1usize))), 6),
    ) {
        let plain = |machine| Machine { model: 0, cordoned: false, ..machine };
        let mut world = World::new(machines.into_iter().map(plain).collect());
        for (id, (workers, required)) in sizes.into_iter().enumerate() {
            let (model, preferred, segment) = (None, Some(4), None);
            let ask = Ask { workers, gpus: 1, cpu: 0, model, fast: false, required, preferred, segment };
            let free = world.free();
            let fewest = [0, 1].into_iter().filter_map(|zone| {
                let hosts = free.0.iter().flatten().filter(|m| required.is_none() || m.path[0] == zone);
                let mut slots: Vec<_> = hosts.map(|machine| machine.gpus as usize).collect();
                slots.sort_by(|a, b| b.cmp(a));
                (1..=slots.len()).find(|n| slots[..*n].iter().sum::<usize>() >= workers)
            });
            let placement = world.scheduler.place_now(gang(&ask.job(&id.to_string())));
            let ranks = placement.iter().flat_map(|placement| &placement.workers);
            let ranks: Vec<usize> = ranks.map(|worker| worker.node.parse().unwrap()).collect();
            prop_assert_eq!(free.spans(&ranks, 4), fewest.min().unwrap_or(0));
            prop_assert!(ranks.is_empty() || free.allows(&ask, &ranks) && free.keeps_ranks_adjacent(&ranks));
            ranks.iter().for_each(|at| world.machines[*at].as_mut().unwrap().gpus -= 1);
        }
    }
}
