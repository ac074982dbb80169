//! `gpuctl nodes`: the GPU nodes in their topology, with used and free cards at every level.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::bail;
use gpu_scheduler::Scheduler;
use gpu_types::cluster::Node;
use gpu_types::{GpuTopology, TopologyLevel, names};
use serde_json::json;

use crate::cluster::{Cluster, Connection, Failure, Kind};
use crate::output::{self, Format};
use crate::usage::{Figures, Inventory, NodeUsage, census};

const BAR: usize = 16;

#[derive(clap::Args)]
pub struct Arguments {
    /// Go no deeper than this level of the topology, such as rack
    #[arg(long, value_name = "NAME")]
    level: Option<String>,
    /// End the suspicion against these nodes, once they are mended
    #[arg(long, value_name = "NODE", num_args = 1.., conflicts_with_all = ["level", "output"])]
    clear: Vec<String>,
    /// JSON and YAML list the levels, and every node with its domains
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// The levels that the scheduler uses, and whether a GpuTopology declares them.
pub fn levels(cluster: &Cluster, nodes: &[Node]) -> Result<(Vec<TopologyLevel>, bool), Failure> {
    let declared: Vec<GpuTopology> = cluster.list_if_served(Kind::TOPOLOGY)?;
    let is_declared = (declared.iter()).any(|it| it.spec.declared_levels().is_some());
    Ok((levels_of(&declared, nodes), is_declared))
}

/// The levels that the scheduler uses with these topologies and nodes.
pub fn levels_of<'a>(
    declared: &[GpuTopology],
    nodes: impl IntoIterator<Item = &'a Node>,
) -> Vec<TopologyLevel> {
    let mut scheduler = Scheduler::new();
    declared.iter().for_each(|it| scheduler.sync_object(it));
    nodes.into_iter().for_each(|node| scheduler.set_node(node));
    scheduler.levels().to_vec()
}

pub fn domain<'a>(node: &NodeUsage<'a>, level: &TopologyLevel) -> Option<&'a str> {
    node.node?.labels.get(&level.label)
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let cluster = connection.open()?;
    if !arguments.clear.is_empty() {
        return annotate(&cluster, &arguments.clear, names::SUSPECT, None, "cleared");
    }
    let inventory = Inventory::of_cluster(&cluster)?;
    let (levels, _) = levels(&cluster, &inventory.nodes)?;
    let known = Vec::from_iter(
        levels
            .iter()
            .map(|level| &*level.name)
            .chain([names::HOST_LEVEL]),
    );
    let deepest = arguments.level.as_deref().unwrap_or(names::HOST_LEVEL);
    let Some(depth) = known.iter().position(|name| *name == deepest) else {
        bail!(
            "the cluster has no topology level {deepest:?}: use one of {}",
            known.join(", ")
        );
    };

    let nodes = census(&inventory);
    let data = nodes.iter().map(|node| {
        let domains = BTreeMap::from_iter(levels.iter().map(|level| (&level.name, domain(node, level))));
        let Figures { cards, used, free, .. } = &node.figures;
        let product = node.product.as_ref().map(ToString::to_string);
        json!({"name": node.name, "type": product, "domains": domains, "cards": cards, "used": used, "free": free, "problem": node.problem, "troubles": node.troubles})
    });
    let data = json!({"levels": levels, "nodes": Vec::from_iter(data)});
    output::show(arguments.output, &data, |out| {
        if nodes.is_empty() {
            output::note(format_args!(
                "no node has GPUs: see `{} doctor`",
                crate::program()
            ));
            return Ok(());
        }
        let all = Vec::from_iter(&nodes);
        let mut rows = vec![row("cluster".into(), &all)];
        branch(&mut rows, "", &all, &levels, depth);
        let heading = [
            "NAME",
            "TYPE",
            "+NODES",
            "+IDLE-NODES",
            "CARDS",
            "USED",
            "FREE",
            "USE",
            "PROBLEM",
        ];
        output::table_for(arguments.output, out, heading, rows)?;
        let troubles = nodes.iter().flat_map(|node| {
            let explained = node.troubles.iter().filter(|it| !it.cause.is_empty());
            explained.map(|it| [node.name.into(), it.state.into(), it.cause.clone()])
        });
        if troubles.clone().next().is_some() {
            writeln!(out)?;
            output::table(out, ["NODE", "STATE", "CAUSE"], troubles)?;
        }
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Sets or removes an annotation on each of `nodes`. One that cannot be changed does not stop the others.
pub fn annotate(
    cluster: &Cluster,
    nodes: &[String],
    key: &str,
    value: Option<&str>,
    done: &str,
) -> anyhow::Result<ExitCode> {
    let (patch, mut code) = (
        json!({"metadata": {"annotations": {key: value}}}),
        ExitCode::SUCCESS,
    );
    for name in nodes {
        match cluster.merge(Kind::NODE, None, name, &patch) {
            Ok(_) => output::print(|out| writeln!(out, "node/{name} {done}"))?,
            Err(failure) => {
                output::error(
                    &anyhow::Error::new(failure).context(format!("node {name} is unchanged")),
                );
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

/// Adds a row for each domain of the first level, and for `depth` more levels below each.
fn branch(
    rows: &mut Vec<[String; 9]>,
    above: &str,
    nodes: &[&NodeUsage],
    levels: &[TopologyLevel],
    depth: usize,
) {
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        let name = levels
            .first()
            .map_or(Some(node.name), |level| domain(node, level));
        domains
            .entry((name.is_none(), name))
            .or_default()
            .push(*node);
    }
    for (at, ((_, name), members)) in (1..).zip(&domains) {
        let twig = output::twig(above, at == domains.len());
        let level = levels
            .first()
            .map_or(String::new(), |level| format!("{} ", level.name));
        rows.push(row(
            format!("{twig}{level}{}", name.unwrap_or("<unlabelled>")),
            members,
        ));
        if depth > 0 {
            branch(rows, &twig, members, &levels[1..], depth - 1);
        }
    }
}

fn row(name: String, nodes: &[&NodeUsage]) -> [String; 9] {
    let (mut sum, mut types, mut problems) = (Figures::default(), BTreeSet::new(), BTreeMap::new());
    for node in nodes {
        sum.add(&node.figures);
        types.insert(
            node.product
                .as_ref()
                .map_or("<unknown>".into(), ToString::to_string),
        );
        if let Some(trouble) = node.troubles.first() {
            *problems.entry(trouble.state).or_insert(0) += 1;
        }
    }
    let idle = nodes
        .iter()
        .filter(|node| node.problem.is_none() && node.holdings.is_empty());
    let problems = problems
        .into_iter()
        .map(|(problem, count)| match nodes.len() {
            1 => problem.to_owned(),
            _ => format!("{count} {problem}"),
        });
    [
        name,
        if types.len() > 1 {
            format!("{} types", types.len())
        } else {
            String::from_iter(types)
        },
        nodes.len().to_string(),
        idle.count().to_string(),
        sum.cards.to_string(),
        sum.used.to_string(),
        sum.free.to_string(),
        output::bar(sum.used.get(), sum.cards as f64, BAR),
        Vec::from_iter(problems).join(", "),
    ]
}
