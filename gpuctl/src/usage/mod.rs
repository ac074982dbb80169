//! `gpuctl usage`: physical cards and advertised units, used and free, under any scheduler.

mod census;
mod figures;
mod inventory;
mod measured;
mod tables;
mod troubles;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use gpu_types::cluster::Pod;
use serde::Serialize;

pub use census::{NodeUsage, census};
pub use figures::{Cards, Figures};
pub use inventory::Inventory;
use measured::{Held, Idle, Measured};

use crate::cluster::Connection;
use crate::output::{self, Format};
use crate::utilization;

#[derive(clap::Args)]
pub struct Arguments {
    /// What a row stands for
    #[arg(long, value_enum, default_value = "node")]
    by: By,
    /// Read a saved dump, not the cluster; - is standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Count all namespaces, as is done without -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    utilization: utilization::Arguments,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum By {
    Node,
    Type,
    Class,
    Namespace,
    Queue,
}

#[derive(Serialize)]
struct Report<'a, Row> {
    by: By,
    rows: Vec<Row>,
    total: Total,
    /// Like all that is measured, it is there only with a Prometheus.
    #[serde(flatten)]
    idle: Option<Idle<'a>>,
}

#[derive(Default, Serialize)]
struct Total {
    #[serde(flatten)]
    figures: Figures,
    #[serde(flatten)]
    measured: Option<Measured>,
}

impl Total {
    /// `held` is by node, in order.
    fn add(&mut self, node: &NodeUsage, held: Option<&[Held]>) {
        self.figures.add(&node.figures);
        if let Some(held) = held {
            let sum = self.measured.get_or_insert_default();
            let own = &held[held.partition_point(|it| it.node < node.name)..];
            let own = own.iter().take_while(|it| it.node == node.name);
            own.for_each(|it| *sum += it.measured);
        }
    }
}

/// A node, or the nodes of a type or of a class. An unknown type has no name, nor has the lack of a class.
#[derive(Serialize)]
struct Supply {
    name: Option<String>,
    r#type: Option<String>,
    nodes: usize,
    problem: Option<&'static str>,
    #[serde(flatten)]
    total: Total,
}

/// A namespace or a queue. Other schedulers' pods are in the queue with no name.
#[derive(Default, Serialize)]
struct Demand<'a> {
    name: Option<String>,
    pods: usize,
    used: Cards,
    units: BTreeMap<&'a str, Used>,
    #[serde(flatten)]
    measured: Option<Measured>,
}

#[derive(Default, Serialize)]
struct Used {
    used: u64,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let (by, format) = (arguments.by, arguments.output);
    let inventory = match by {
        By::Class => Inventory::with_classes(&arguments.files, connection)?,
        _ => Inventory::read(&arguments.files, connection, by == By::Queue)?,
    };
    let nodes = census(&inventory);
    if nodes.is_empty() {
        output::note("no node has GPUs: check that a device plugin or NVIDIA's DRA driver runs");
    }
    let measured = (arguments.utilization).ask(connection, async |prometheus| {
        Ok((
            measured::measure(&nodes, prometheus).await?,
            prometheus.rule,
        ))
    })?;
    let held = measured.as_ref().map(|(held, _)| &held[..]);
    let mut total = Total::default();
    nodes.iter().for_each(|node| total.add(node, held));
    let namespace = connection
        .namespace
        .as_deref()
        .filter(|_| !arguments.all_namespaces);
    let live = arguments.files.is_empty().then_some(connection);
    let idle = measured
        .as_ref()
        .map(|(held, rule)| Idle::among(held, namespace, *rule, live));
    let idle = idle.transpose()?;
    if matches!(by, By::Node | By::Type | By::Class) {
        if namespace.is_some() {
            output::note(
                "nodes are counted for all namespaces: -n applies to --by namespace and --by queue",
            );
        }
        let rows = supply(by, &inventory, &nodes, held);
        let report = Report {
            by,
            rows,
            total,
            idle,
        };
        output::show(format, &report, |out| report.write(out, format))?;
    } else {
        let rows = demand(by, &inventory, &nodes, held, namespace);
        let report = Report {
            by,
            rows,
            total,
            idle,
        };
        output::show(format, &report, |out| report.write(out, format))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn supply(
    by: By,
    inventory: &Inventory,
    nodes: &[NodeUsage],
    held: Option<&[Held]>,
) -> Vec<Supply> {
    let mut rows = BTreeMap::new();
    for node in nodes {
        let r#type = node.product.as_ref().map(ToString::to_string);
        let name = match by {
            By::Node => Some(node.name.into()),
            By::Class => (node.node.and_then(|it| inventory.class_of(it))).map(String::from),
            _ => r#type.clone(),
        };
        let row = rows.entry(name.clone()).or_insert_with(|| Supply {
            name,
            r#type: r#type.filter(|_| by != By::Class),
            nodes: 0,
            problem: node.problem.filter(|_| by == By::Node),
            total: Total::default(),
        });
        row.nodes += 1;
        row.total.add(node, held);
    }
    rows.into_values().collect()
}

fn demand<'a>(
    by: By,
    inventory: &'a Inventory,
    nodes: &'a [NodeUsage],
    measured: Option<&[Held<'a>]>,
    namespace: Option<&str>,
) -> Vec<Demand<'a>> {
    let queue_of = inventory.queues();
    let mut rows = BTreeMap::<_, Demand>::new();
    let mut pods = BTreeSet::new();
    let is_shown = |its: &str| namespace.is_none_or(|only| only == its);
    let name_of = |namespace: &str, pods: &[&'a Pod]| match by {
        By::Queue => pods.iter().copied().find_map(&queue_of),
        _ => Some(namespace.into()),
    };
    for held in measured
        .into_iter()
        .flatten()
        .filter(|it| is_shown(it.namespace))
    {
        let row = rows.entry(name_of(held.namespace, held.pods)).or_default();
        *row.measured.get_or_insert_default() += held.measured;
    }
    let holdings = nodes.iter().flat_map(|node| &node.holdings);
    for held in holdings.filter(|held| is_shown(held.namespace)) {
        let name = name_of(held.namespace, &held.pods);
        let row = rows.entry(name.clone()).or_default();
        row.name = name;
        row.used += census::cards_of(held);
        for pod in &held.pods {
            row.pods += usize::from(pods.insert((&pod.namespace, &pod.name)));
        }
        let units = row.units.entry(&held.resource).or_default();
        units.used = units.used.saturating_add(held.units);
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.used));
    rows
}
