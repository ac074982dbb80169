//! Says what would have to change for a gang to fit, with numbers.

use std::fmt::Write;

use super::{counts::SlotCounts, indexes::Indexes};
use crate::{
    Set,
    cluster::{Cluster, Level, Span, Tree},
    model::{Cards, Demand, Reason, ReasonKind},
    placement::{
        filters::{Affinity, Filters, GONE, OTHER_GPUS, SHORT_OF_GPUS, Verdict},
        fit::{Choice, Fit, When},
        products::vendor_hint,
        request::Request,
    },
    wording,
};

/// The most workers that one domain of a level takes.
fn most(counts: &SlotCounts, level: Level) -> u64 {
    let ranked = counts.level(level);
    ranked.roomiest().next().map_or(0, |d| ranked.slots(d))
}

/// Whether every node is ruled out, however little runs there.
fn excludes_all(counts: &SlotCounts) -> bool {
    let mut nodes_by_verdict = counts.nodes_by_verdict.iter();
    nodes_by_verdict
        .all(|(verdict, nodes)| *nodes == 0 || verdict.is_err_and(|it| !it.passes_with_time()))
}

fn largest_node(fit: &Fit, tree: &Tree, cluster: &Cluster) -> Option<u16> {
    let rooms = tree
        .hosts(0, 0)
        .iter()
        .map(|h| &cluster.ledger.host(*h).capacity);
    let ours = rooms.filter(|room| Some(room.product) == fit.product);
    ours.map(|room| room.cards).max()
}

/// Why a gang that has room found no place that its inter-pod constraints allow.
pub fn affinity(
    demand: &Demand,
    request: &Request,
    affinity: &Affinity,
    cluster: &Cluster,
    filters: &Filters,
) -> Reason {
    let workers = demand.workers() as usize;
    let allows = affinity.test(0, 0, cluster);
    let nodes = |when, choice: &Choice| {
        let fits = |host| filters.slots(&choice[0], host, when, cluster).is_ok();
        let nodes = cluster.ledger.nodes();
        let usable =
            nodes.filter(|(host, node)| fits(*host) && (when == When::Idle || allows(node)));
        Vec::from_iter(usable.map(|(_, node)| node))
    };
    let cases = [
        (When::Idle, ReasonKind::ExceedsCluster, "even when idle, "),
        (When::Now, ReasonKind::PodAffinity, ""),
    ];
    for (when, kind, even) in cases
        .into_iter()
        .filter(|_| demand.sets.len() == 1 && workers > 1)
    {
        for key in affinity.keys_apart(cluster) {
            let distinct = request.choices().map(|choice| {
                // A node without the label takes any number.
                let values = nodes(when, choice)
                    .into_iter()
                    .map(|node| node.labels.get(key));
                values
                    .collect::<Option<Set<_>>>()
                    .map_or(workers, |v| v.len())
            });
            if let Some(has) = distinct.max().filter(|has| *has < workers) {
                let message = format!(
                    "its anti-affinity needs {workers} nodes with room that differ in {key}; {even}the cluster has {has}"
                );
                return Reason::new(kind, message);
            }
        }
    }
    let first: usize = request.choices().map(|c| nodes(When::Now, c).len()).sum();
    let message = match first {
        0 => "required inter-pod affinity or anti-affinity, its own or other pods', rules out \
              every node that has room"
            .into(),
        _ => format!(
            "required inter-pod affinity and anti-affinity allow its first worker on {}, but a \
             bounded search found no place for all {workers}",
            wording::count(first as u64, "node"),
        ),
    };
    Reason::new(ReasonKind::PodAffinity, message)
}

/// Why the workers of one set do not fit, even with no others beside them. `None` if they do.
pub fn shortfall(
    indexes: &mut Indexes,
    demand: &Demand,
    set: usize,
    request: &Request,
    cluster: &Cluster,
    filters: &Filters,
) -> Option<Reason> {
    let workers = u64::from(demand.sets[set].count);
    let mut span = request.span;
    if demand.sets.len() > 1 {
        // A segment may be completed by the workers of another set.
        span.segment = None;
    }
    let (tree, cache) = indexes.get(span, cluster);
    let fits: Vec<_> = request.choices().map(|choice| &choice[set]).collect();
    let closeness = fits.iter().rev().map(|&fit| {
        let mut counts = |segment, when, level| {
            let counts = cache.get((fit.clone(), segment, when), tree, cluster, filters);
            (most(counts, level), !excludes_all(counts))
        };
        let (idle, matches) = counts(span.segment, When::Idle, span.required);
        let now = (idle >= workers).then(|| counts(span.segment, When::Now, span.required).0);
        let largest = (idle == 0 && fits.len() > 1).then(|| largest_node(fit, tree, cluster));
        ((now, idle, matches, largest), fit)
    });
    // Describe the product that comes closest.
    let ((now, ..), fit) = closeness.max_by_key(|(closeness, _)| *closeness)?;
    if now >= Some(workers) {
        return None;
    }
    let when = now.map_or(When::Idle, |_| When::Now);
    let idle = cache.get((fit.clone(), None, When::Idle), tree, cluster, filters);
    let one_to_a_node = workers == 1 || most(idle, tree.host_level()) <= 1;
    let broken_segment = span.segment.and_then(|segment| {
        let counts = cache.get((fit.clone(), None, when), tree, cluster, filters);
        Some((segment, most(counts, segment.within))).filter(|(_, has)| *has < segment.size)
    });
    let shortfall = Shortfall {
        demand,
        fit,
        when,
        span,
        workers,
        one_to_a_node,
        counts: cache.get((fit.clone(), span.segment, when), tree, cluster, filters),
        tree,
        cluster,
        filters,
    };
    let mut message = shortfall.sentence();
    if let Some((segment, has)) = broken_segment {
        let name = cluster.topology.name(segment.within);
        let _ = write!(message, "; no {name} has room for more than {has}");
    }
    if request.bound_by_volume {
        message.push_str("; its workers share a ReadWriteOnce claim, and so one host");
    }
    let product = fit
        .product
        .and_then(|id| cluster.ledger.catalog.product(id));
    if let Some(product) = product.filter(|it| fits.len() > 1 && it.piece.is_none()) {
        let (types, name) = (fits.len(), product.label());
        let _ = write!(message, "; of {types} GPU types, {name} comes closest");
    }
    if when == When::Idle {
        message.extend(vendor_hint(demand, &cluster.ledger));
    }
    for wanted in demand.gpu_types.iter().flatten() {
        let whole = if demand.share().is_none() {
            "whole "
        } else {
            ""
        };
        let mut products = cluster.ledger.catalog.products();
        if !products.any(|(_, p)| p.is(wanted) && (p.piece.is_none() || whole.is_empty())) {
            let _ = write!(message, "; no node has {whole}GPUs of type {wanted}");
        }
    }
    let kind = match when {
        When::Now => ReasonKind::InsufficientResources,
        When::Idle if excludes_all(shortfall.counts) => ReasonKind::NoMatchingNodes,
        When::Idle => ReasonKind::ExceedsCluster,
    };
    Some(Reason::new(kind, message))
}

struct Shortfall<'a> {
    demand: &'a Demand,
    fit: &'a Fit,
    when: When,
    span: Span,
    workers: u64,
    /// Whether counting nodes says the same as counting workers.
    one_to_a_node: bool,
    counts: &'a SlotCounts,
    tree: &'a Tree,
    cluster: &'a Cluster,
    filters: &'a Filters,
}

impl Shortfall<'_> {
    fn sentence(&self) -> String {
        let (workers, topology) = (self.workers, &self.cluster.topology);
        let (each, room) = match self.one_to_a_node {
            true => ("", ""),
            false => (" each", "room for "),
        };
        let noun = if self.one_to_a_node { "node" } else { "worker" };
        let mut text = format!("needs {room}{}", wording::count(workers, noun));
        match self.cards() {
            Some(cards) => _ = write!(text, " with {cards}{each}"),
            None if self.one_to_a_node => text.push_str(" with room for a worker"),
            None => {}
        }
        let level = self.span.required;
        let name = topology.name(level);
        if level > 0 {
            let _ = write!(text, " in one {name}");
        }
        if let Some(segment) = self.span.segment {
            let (size, within) = (segment.size, topology.name(segment.within));
            let _ = write!(text, ", in segments of {size} within a {within}");
        }
        text.push_str(if self.when == When::Idle {
            "; even when idle, "
        } else {
            "; "
        });
        let has = most(self.counts, level);
        let _ = match self.best_domain() {
            Some(best) => write!(text, "the best {name}, {best}, has {room}{has}"),
            None if level > 0 => write!(text, "no {name} has {room}any"),
            None if has == 0 => write!(text, "the cluster has {room}none"),
            None => write!(text, "the cluster has {room}{has}"),
        };
        // That the nodes run out of GPUs goes without saying.
        let obvious = |(Ok(obstacle) | Err(obstacle)): Verdict| obstacle == SHORT_OF_GPUS;
        if !self.nodes_by_verdict().all(|(verdict, _)| obvious(verdict)) {
            let nodes_by_verdict = self
                .nodes_by_verdict()
                .filter(|(v, _)| *v != Ok(SHORT_OF_GPUS));
            let clauses: Vec<_> = nodes_by_verdict
                .map(|(v, nodes)| self.clause(v, nodes))
                .collect();
            let _ = write!(text, " ({})", clauses.join(", "));
        } else if let Some(largest) = self.largest_node() {
            let _ = write!(text, " (the largest node has {largest})");
        }
        text
    }

    fn clause(&self, verdict: Verdict, nodes: u32) -> String {
        let ledger = &self.cluster.ledger;
        let example = || ledger.node(self.counts.example(verdict, self.tree)?);
        let what = (self.filters).words(verdict, self.fit, self.when, &example, self.cluster);
        format!("{} {what}", wording::count(nodes.into(), "node"))
    }

    /// How many of the nodes with the right GPUs have each verdict.
    fn nodes_by_verdict(&self) -> impl Iterator<Item = (Verdict, u32)> {
        let counts = self
            .counts
            .nodes_by_verdict
            .iter()
            .map(|(v, nodes)| (*v, *nodes));
        counts.filter(|(verdict, nodes)| *nodes > 0 && !matches!(verdict, Err(OTHER_GPUS | GONE)))
    }

    /// The most cards on one node, if that is too few for a worker.
    fn largest_node(&self) -> Option<u16> {
        (self.when == When::Idle && most(self.counts, self.tree.host_level()) == 0).then_some(())?;
        let largest = largest_node(self.fit, self.tree, self.cluster)?;
        (Cards::Whole(largest.into()).thousandths() < self.fit.need.cards.thousandths())
            .then_some(largest)
    }

    /// Such as "8 free H100s", in the job's own name for the type.
    fn cards(&self) -> Option<String> {
        let product = self.cluster.ledger.catalog.product(self.fit.product?)?;
        let mut wanted = self.demand.gpu_types.iter().flatten();
        let wanted = wanted.find(|wanted| product.is(wanted));
        let free = if self.when == When::Now { "free " } else { "" };
        let noun = wanted.map_or("GPU".into(), ToString::to_string);
        if let Some(share) = self.demand.share() {
            let on = wanted.map(|wanted| format!(" of type {wanted}"));
            return Some(format!("a {free}{share}{}", on.unwrap_or_default()));
        }
        if let (Some(portion), Some(_)) = (&self.fit.need.portion, &product.piece) {
            let resource = self.cluster.ledger.catalog.resource_name(product.resource);
            return Some(format!("{} {free}{resource}", portion.count));
        }
        match self.fit.need.cards {
            Cards::NONE => None,
            Cards::Whole(cards) => Some(wording::count(cards.into(), &format!("{free}{noun}"))),
            Cards::Thousandths(part) => {
                Some(format!("{} {free}of one {noun}", f64::from(part) / 1000.0))
            }
        }
    }

    fn best_domain(&self) -> Option<&str> {
        let level = Some(self.span.required).filter(|level| *level > 0)?;
        let domain = self.counts.level(level).roomiest().next()?;
        let mut hosts = self.tree.hosts(level, domain).iter();
        let node = hosts.find_map(|host| self.cluster.ledger.node(*host))?;
        match self.cluster.topology.label(level) {
            Some(label) => node.labels.get(label),
            None => Some(&node.name),
        }
    }
}
