//! Turns the records of `sinfo` into nodes, and keeps what the jobs need to know of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::anyhow;
use gpu_types::GpuJobSpec;
use gpu_types::cluster::Node;

use super::hosts::{Host, Hosts, Part};
use super::records::{JobRecord, NodeRecord, NodeState};
use super::tres::{Gpus, Sharing};
use super::{counted, hostlist, names};
use crate::output::first_few;
use crate::simulate::input::Reader;
use crate::simulate::scenario::ScriptedNode;

/// The memory in MiB of a node whose `RealMemory` is not configured.
const UNKNOWN_MEMORY: u64 = 1;
/// What such a node has in the replay: so much that its memory holds no job back.
const AMPLE_MEMORY: u64 = 1 << 25;

/// What `sinfo` says of the cluster. It is empty if the nodes come from other files.
#[derive(Default)]
pub(super) struct Site {
    pub partitions: BTreeMap<String, Partition>,
    /// All nodes as one partition, without a label.
    pub whole: Partition,
    /// The types of whole cards.
    pub kinds: HashSet<Box<str>>,
    hosts: HashMap<String, Host>,
}

impl Site {
    /// The nodes that a job ran on, if its record names them and `sinfo` has them all.
    pub fn hosts_of(&self, job: &JobRecord) -> Option<Hosts> {
        let mut hosts = Hosts::default();
        for name in hostlist::expand(job.hostlist.as_deref()?).ok()? {
            hosts.add(self.hosts.get(&name)?);
        }
        Some(hosts)
    }
}

#[derive(Default)]
pub(super) struct Partition {
    /// The label that its nodes have.
    pub label: String,
    pub hosts: Hosts,
    pub has_cards: bool,
    pub has_instances: bool,
    /// For each way of sharing, a type of card that is shared so, and the shares of one card.
    pub shared: Vec<(Sharing, Gpus)>,
}

impl Partition {
    fn include(&mut self, node: &NodeRecord, host: &Host) {
        self.hosts.add(host);
        self.has_cards |= node.gres.gpus.iter().any(|it| it.mig().is_none());
        self.has_instances |= node.gres.gpus.iter().any(|it| it.mig().is_some());
        if let (Some((sharing, shares)), Some(cards)) = (node.gres.shares, node.gres.gpus.first())
            && !self.shared.iter().any(|it| it.0 == sharing)
        {
            let (kind, count) = (cards.kind.clone(), shares.div_ceil(node.gres.total()));
            self.shared.push((sharing, Gpus { kind, count }));
        }
    }
}

pub(super) fn add(
    reader: &mut Reader,
    mut records: BTreeMap<String, NodeRecord>,
    jobs: &[JobRecord],
) -> anyhow::Result<Site> {
    let mut note = |names: Vec<&str>, what: &str| {
        let count = counted(names.len() as u64, "node");
        let note = || {
            format!(
                "sinfo: {}: {}",
                what.replace("{}", &count),
                first_few(&names, 5)
            )
        };
        reader.notes.extend((!names.is_empty()).then(note));
    };
    let named = |state| {
        Vec::from_iter(
            records
                .iter()
                .filter(|it| it.1.state == state)
                .map(|it| it.0.clone()),
        )
    };
    let (future, out) = (named(NodeState::Future), named(NodeState::Out));
    let unused = unused(&out, jobs);
    let (dead, used): (Vec<_>, _) = out
        .iter()
        .map(|it| &**it)
        .partition(|it| unused.contains(it));
    records.retain(|name, it| it.state != NodeState::Future && !unused.contains(&**name));
    note(
        future.iter().map(|it| &**it).collect(),
        "left out {} in the state FUTURE",
    );
    note(
        dead,
        "left out {} that ran no job and that it shows as down or drained",
    );
    note(used, "counted as up {} that it shows as down or drained");
    let mixed = records.iter().filter(|it| cards(it.1).count() > 1);
    note(
        mixed.map(|it| &**it.0).collect(),
        "split {} into one for each type of card",
    );
    let mut unknown = Vec::new();
    for (name, record) in &mut records {
        if record.memory_mib == UNKNOWN_MEMORY {
            record.memory_mib = AMPLE_MEMORY;
            unknown.push(&**name);
        }
    }
    note(
        unknown,
        "set no limit on the memory of {} whose MEMORY is 1, Slurm's default",
    );

    let mut site = Site::default();
    let partitions = records
        .values()
        .flat_map(|it| it.partitions.iter().map(|it| &**it));
    for (name, label) in names::labels(partitions) {
        let label = format!("partition.sim.gpucloud.dev/{label}");
        site.partitions.insert(
            name,
            Partition {
                label,
                ..Partition::default()
            },
        );
    }
    for (name, record) in &records {
        let refuse = |why| anyhow!("the node {name:?} of sinfo: {why}");
        if record.gres.total() > GpuJobSpec::MAX_GPUS.into() {
            return Err(refuse(format!(
                "a node has at most {} GPUs: correct its GRES",
                GpuJobSpec::MAX_GPUS
            )));
        }
        let (host, mut labels) = (Host::of(record), BTreeSet::new());
        site.whole.include(record, &host);
        site.kinds.extend(cards(record).map(|it| it.kind.clone()));
        for partition in &record.partitions {
            if let Some(partition) = site.partitions.get_mut(&**partition) {
                partition.include(record, &host);
                labels.insert(partition.label.clone());
            }
        }
        for mut node in nodes(name, &host) {
            node.labels = node
                .labels
                .iter()
                .chain(labels.iter().map(|it| (&**it, "true")))
                .collect();
            let node = ScriptedNode {
                node,
                down_at: None,
                up_at: None,
            };
            reader.add_node(node).map_err(refuse)?;
        }
        site.hosts.insert(name.clone(), host);
    }
    Ok(site)
}

/// Those of the nodes that are known to have run none of the jobs. `sinfo` shows one moment, and a node
/// that is down then may have worked all month.
fn unused<'a>(nodes: &'a [String], jobs: &[JobRecord]) -> HashSet<&'a str> {
    let mut unused = HashSet::from_iter(nodes.iter().map(|it| &**it).filter(|_| !jobs.is_empty()));
    for job in jobs.iter().filter(|it| it.start.is_some()) {
        match job
            .hostlist
            .as_deref()
            .filter(|_| !unused.is_empty())
            .map(hostlist::expand)
        {
            Some(Ok(names)) => names.iter().for_each(|it| _ = unused.remove(&**it)),
            _ => return HashSet::new(),
        }
    }
    unused
}

fn cards(record: &NodeRecord) -> impl Iterator<Item = &Gpus> {
    record.gres.gpus.iter().filter(|it| it.mig().is_none())
}

/// A node has one type of card here, as under NVIDIA's device plugin. So one with several becomes several.
fn nodes(name: &str, host: &Host) -> Vec<Node> {
    let node = |part: &Part| {
        let Gpus { kind, count } = &part.cards;
        let name = match host.parts.len() {
            1 => name.into(),
            _ => format!("{name}/{kind}"),
        };
        Node::from_table(
            &name,
            part.cpu_millis,
            part.memory_mib << 20,
            *count as u32,
            kind,
        )
    };
    let mut nodes = Vec::from_iter(host.parts.iter().map(node));
    let instances = host
        .instances
        .iter()
        .filter_map(|it| Some((it.mig()?, it.count)));
    for ((_, profile), count) in instances {
        let (resource, has) = (
            format!("nvidia.com/mig-{profile}"),
            &mut nodes[0].allocatable,
        );
        *has = has.clone().with(&resource, has.other(&resource) + count);
    }
    nodes
}
