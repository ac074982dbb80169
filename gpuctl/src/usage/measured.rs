//! What is held beside how busy it is, and the workloads that hold idle cards.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::AddAssign;

use gpu_scheduler::workloads::job::owner_of;
use gpu_types::cluster::Pod;
use serde::{Serialize, Serializer};

use super::census::{NodeUsage, cards_of};
use crate::cluster::Connection;
use crate::output;
use crate::utilization::{IdleRule, Prometheus, RealUse};
use crate::workloads::{Names, Owners};

/// Cards that are held, with their real use.
#[derive(Clone, Copy, Default)]
pub struct Measured {
    held: f64,
    real: RealUse,
}

impl Measured {
    fn not_measured(self) -> f64 {
        round((self.held - self.real.measured).max(0.0))
    }

    /// Neither is known if cards are held and none of them is measured.
    fn busy_and_idle(self) -> [Option<f64>; 2] {
        let is_known = self.real.measured > 0.0 || self.held == 0.0;
        [self.real.busy, self.real.idle].map(|it| is_known.then(|| round(it)))
    }

    pub fn cells(self) -> [String; 3] {
        let [busy, idle] = self.busy_and_idle();
        [busy, idle, Some(self.not_measured())].map(|it| it.map_or("-".into(), output::number))
    }
}

fn round(cards: f64) -> f64 {
    (cards * 1e6).round() / 1e6
}

impl AddAssign for Measured {
    fn add_assign(&mut self, other: Self) {
        self.held += other.held;
        self.real += other.real;
    }
}

impl Serialize for Measured {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ([busy, idle], rest) = (self.busy_and_idle(), Some(self.not_measured()));
        serializer.collect_map([("busy", busy), ("idle", idle), ("notMeasured", rest)])
    }
}

/// What one pod holds on a node, or several pods through their claims.
pub struct Held<'a> {
    pub node: &'a str,
    pub namespace: &'a str,
    pub pods: &'a [&'a Pod],
    pub measured: Measured,
}

impl Held<'_> {
    /// Whether any of its cards is idle.
    fn is_idle(&self) -> bool {
        self.measured.real.idle > 0.0
    }
}

/// All that is held on these nodes, by node.
pub async fn measure<'a>(
    nodes: &'a [NodeUsage<'a>],
    prometheus: &Prometheus,
) -> anyhow::Result<Vec<Held<'a>>> {
    let readings = prometheus.now().await?;
    // The exporter names a card's pod, and not which of the pod's claims has the card.
    let mut holders = BTreeMap::new();
    for node in nodes {
        for held in &node.holdings {
            let names = Vec::from_iter(held.pods.iter().map(|pod| &*pod.name));
            let holder = holders.entry((node.name, held.namespace, names));
            holder.or_insert((&held.pods, 0.0)).1 += cards_of(held).get();
        }
    }
    let measure = |((node, namespace, names), (pods, held)): ((_, _, Vec<_>), (&'a Vec<_>, _))| {
        let real = readings.of_pods(namespace, &names, held);
        Held {
            node,
            namespace,
            pods,
            measured: Measured { held, real },
        }
    };
    let held = Vec::from_iter(holders.into_iter().map(measure));
    let lacking = held.iter().filter(|it| it.measured.not_measured() > 0.0);
    let mut lacking = Vec::from_iter(lacking.map(|it| it.node));
    lacking.dedup();
    if readings.is_empty() {
        output::note(prometheus.has_no_cards());
    } else if !lacking.is_empty() {
        output::note(format_args!(
            "some of what is held on {} is not measured: the DCGM exporter must run there, with KUBERNETES_VIRTUAL_GPUS=true for shared cards or KUBERNETES_ENABLE_DRA=true for claims",
            output::first_few(&lacking, 3)
        ));
    }
    Ok(held)
}

/// The workloads that hold idle cards, those with the most first.
#[derive(Serialize)]
pub struct Idle<'a> {
    #[serde(rename = "idleWorkloads")]
    workloads: Vec<IdleWorkload<'a>>,
    #[serde(skip)]
    rule: IdleRule,
}

#[derive(Serialize)]
struct IdleWorkload<'a> {
    namespace: &'a str,
    /// A GpuJob's name, or else `kind/name`.
    name: String,
    used: f64,
    #[serde(flatten)]
    measured: Measured,
    /// Those where its cards are idle.
    nodes: Vec<&'a str>,
}

impl<'a> Idle<'a> {
    /// Those of one namespace, or of all. With a `live` cluster to read their pods' owners from, they
    /// are named as `list` names them.
    pub fn among(
        held: &[Held<'a>],
        namespace: Option<&str>,
        rule: IdleRule,
        live: Option<&Connection>,
    ) -> anyhow::Result<Self> {
        let held = held
            .iter()
            .filter(|it| namespace.is_none_or(|only| only == it.namespace));
        let held = Vec::from_iter(held.filter_map(|it| Some((it, *it.pods.first()?))));
        let others = held.iter().filter(|(_, pod)| owner_of(pod).is_none());
        let mut owners = Owners::default();
        if let Some(connection) = live.filter(|_| others.clone().any(|it| it.0.is_idle())) {
            let (cluster, pods) = (connection.open()?, Vec::from_iter(others.map(|it| it.1)));
            cluster.block_on(owners.load(&cluster, namespace, &pods, |_, _| ()))?;
        }
        let mut workloads = BTreeMap::<_, (Measured, Vec<_>)>::new();
        for (held, pod) in held {
            let name = match owner_of(pod) {
                Some(job) => job.name.to_string(),
                None => Names::of(pod, &owners).workload.to_string(),
            };
            let (measured, nodes) = workloads.entry((held.namespace, name)).or_default();
            *measured += held.measured;
            if held.is_idle() && nodes.last() != Some(&held.node) {
                nodes.push(held.node);
            }
        }
        let idle = workloads.into_iter().filter(|(_, it)| !it.1.is_empty());
        let mut idle =
            Vec::from_iter(
                idle.map(|((namespace, name), (measured, nodes))| IdleWorkload {
                    namespace,
                    name,
                    used: round(measured.held),
                    measured,
                    nodes,
                }),
            );
        idle.sort_by(|a, b| b.measured.real.idle.total_cmp(&a.measured.real.idle));
        Ok(Self {
            workloads: idle,
            rule,
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (idle, rule) = (&self.workloads, self.rule);
        if idle.is_empty() {
            return writeln!(out, "\nNo measured card that is held has been {rule}.");
        }
        writeln!(out, "\nWorkloads with cards that have been {rule}:")?;
        let rows = idle.iter().map(|it| {
            let [busy, idle, _] = it.measured.cells();
            let (used, nodes) = (output::number(it.used), output::first_few(&it.nodes, 3));
            [
                it.namespace.into(),
                it.name.clone(),
                used,
                busy,
                idle,
                nodes,
            ]
        });
        let heading = ["NAMESPACE", "WORKLOAD", "USED", "BUSY", "IDLE", "IDLE ON"];
        output::table(out, heading, rows)
    }
}
