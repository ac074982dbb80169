//! Checks that nodes tell what GPUs they have and where they are, and that they are healthy.

use std::collections::BTreeMap;

use super::{Findings, Verdict, or_ok};
use crate::cluster::{Cluster, Failure, Kind};
use crate::nodes::{domain, levels};
use crate::output;
use crate::usage::{Inventory, NodeUsage, census};

/// The cluster's inventory without its pods, which no check needs.
pub fn inventory(cluster: &Cluster) -> Result<Inventory, Failure> {
    Ok(Inventory {
        nodes: cluster.list(Kind::NODE, None)?,
        slices: cluster.list_if_served(Kind::RESOURCE_SLICE)?,
        topologies: cluster.list_if_served(Kind::TOPOLOGY)?,
        ..Inventory::default()
    })
}

/// A warning that names the first few of the nodes for which `is_affected` holds, if there are any.
fn warn(
    nodes: &[NodeUsage],
    is_affected: impl Fn(&NodeUsage) -> bool,
    problem: &str,
) -> Option<(Verdict, String)> {
    let affected = Vec::from_iter(
        nodes
            .iter()
            .filter(|node| is_affected(node))
            .map(|node| node.name),
    );
    let names = output::first_few(&affected, 3);
    (!affected.is_empty()).then(|| (Verdict::Warning, format!("{names}: {problem}")))
}

pub fn gpus(cluster: &Cluster) -> Result<Findings, Failure> {
    let inventory = inventory(cluster)?;
    let nodes = census(&inventory);
    let is_silent = |node: &NodeUsage| {
        node.figures
            .units
            .values()
            .all(|units| units.advertised == 0)
    };
    if nodes.iter().all(is_silent) {
        let message = "no node advertises a GPU: install the device plugin or NVIDIA's DRA driver, unless an autoscaler has yet to add the nodes";
        return Ok(vec![(Verdict::Problem, message.into())]);
    }
    let findings = [
        warn(
            &nodes,
            is_silent,
            "labelled with GPUs, but none is advertised; see the device plugin's log there",
        ),
        warn(
            &nodes,
            |node| node.product.is_none(),
            "no label gives the GPU type, so gpuTypes and quotas by type never match; install GPU feature discovery",
        ),
        warn(
            &nodes,
            |node| node.node.is_some_and(|it| !it.ready || it.cordoned),
            "not ready or cordoned",
        ),
    ];
    let cards = nodes
        .iter()
        .fold(0, |sum, node| node.figures.cards.saturating_add(sum));
    or_ok(
        findings.into_iter().flatten().collect(),
        format!("{cards} cards on {} nodes, all of known types", nodes.len()),
    )
}

/// How many causes are listed. A sick cluster can have one for each node.
const MAX_CAUSES: usize = 10;

pub fn health(cluster: &Cluster) -> Result<Findings, Failure> {
    let inventory = inventory(cluster)?;
    let (nodes, mut causes) = (census(&inventory), BTreeMap::<_, Vec<_>>::new());
    for node in &nodes {
        for it in node.troubles.iter().filter(|it| !it.cause.is_empty()) {
            causes
                .entry((!it.closes, it.state, &it.cause))
                .or_default()
                .push(node.name);
        }
    }
    let program = crate::program();
    let findings = causes
        .iter()
        .take(MAX_CAUSES)
        .map(|((_, state, cause), names)| {
            let remedy = match *state {
                "Suspect" => format!(
                    "; once it is mended, run `{program} nodes --clear {}`",
                    names[0]
                ),
                "Tainted" => "; only jobs that tolerate it run there".into(),
                _ => String::new(),
            };
            (
                Verdict::Warning,
                format!("{}: {state}: {cause}{remedy}", output::first_few(names, 3)),
            )
        });
    let more = (causes.len() > MAX_CAUSES).then(|| {
        (
            Verdict::Warning,
            format!("{} more: see `{program} nodes`", causes.len() - MAX_CAUSES),
        )
    });
    or_ok(
        findings.chain(more).collect(),
        "no GPU node is unhealthy, suspect, tainted or short of cards",
    )
}

pub fn topology(cluster: &Cluster) -> Result<Findings, Failure> {
    let inventory = inventory(cluster)?;
    let (nodes, (levels, is_declared)) = (census(&inventory), levels(cluster, &inventory.nodes)?);
    if levels.is_empty() {
        let verdict = if nodes.len() > 1 && !is_declared {
            Verdict::Warning
        } else {
            Verdict::Ok
        };
        let message =
            "the only level is host: to keep gangs close, name your rack labels in a GpuTopology";
        return Ok(vec![(verdict, message.into())]);
    }
    let findings = levels.iter().filter_map(|level| {
        let problem = format!(
            "no label {}, so jobs that require one {} do not go there",
            level.label, level.name
        );
        warn(&nodes, |node| domain(node, level).is_none(), &problem)
    });
    let names = Vec::from_iter(levels.iter().map(|level| &*level.name)).join(" > ");
    let source = if is_declared {
        "the GpuTopology"
    } else {
        "well-known labels"
    };
    or_ok(findings.collect(), format!("{names} > host, from {source}"))
}
