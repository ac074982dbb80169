//! The cluster's domains, numbered so that the descendants of each are a range.

use std::ops::Range;

use gpu_types::TopologyLevel;

use super::{Level, NvlinkView};
use crate::{
    Map,
    cluster::ledger::{HostId, Ledger},
};

/// A domain's number within its level.
pub type Domain = u32;

/// Level 0 has one domain, the cluster. The domains of the last level are the nodes, among them
/// those that were removed since the tree was built.
pub struct Tree {
    /// The parent of each domain of each level.
    parents: Vec<Vec<Domain>>,
    /// The first child of each domain of each level but the last, and the end of the last child.
    first_children: Vec<Vec<Domain>>,
    hosts: Vec<HostId>,
    /// The inverse of `hosts`.
    leaves: Leaves,
}

enum Leaves {
    ByHost(Vec<Option<Domain>>),
    /// In the order of the hosts, for a tree that has few of them.
    Listed(Vec<(HostId, Domain)>),
}

impl NvlinkView {
    fn ignores(self, level: Level, levels: &[TopologyLevel], ledger: &Ledger) -> bool {
        let mut first = Map::default();
        let mut nodes = ledger.nodes().filter_map(|(_, node)| {
            let value = |level: Level| node.labels.get(&levels[level - 1].label);
            Some((value(self.nvlink)?, value(level)))
        });
        level < self.nvlink
            && !self.named.contains(&level)
            && nodes.any(|(domain, value)| *first.entry(domain).or_insert(value) != value)
    }
}

impl Tree {
    pub fn new(levels: &[TopologyLevel], view: Option<NvlinkView>, ledger: &Ledger) -> Self {
        let ignored = |level| view.is_some_and(|view| view.ignores(level, levels, ledger));
        let ignored: Vec<_> = (1..=levels.len()).map(ignored).collect();
        // A node that lacks a level's label is near only the nodes that its narrower labels put it
        // near, so it takes its step in the path from the next label that it has.
        let paths = ledger.nodes().map(|(host, node)| {
            let mut path = vec![(levels.len(), &*node.name); levels.len() + 1];
            for (at, level) in levels.iter().enumerate().rev() {
                let value = ignored[at].then_some("").or(node.labels.get(&level.label));
                path[at] = value.map_or(path[at + 1], |value| (at, value));
            }
            (path, host)
        });
        let mut paths: Vec<_> = paths.collect();
        paths.sort_unstable();

        let mut leaves = vec![None; ledger.id_limit() as usize];
        for (leaf, (_, host)) in (0..).zip(&paths) {
            leaves[*host as usize] = Some(leaf);
        }
        Self::of_paths(levels.len() + 1, &paths, Leaves::ByHost(leaves))
    }

    /// The tree of only some of its hosts, which must be in order.
    pub fn part(&self, hosts: &[HostId]) -> Self {
        let path = |leaf| {
            (1..=self.host_level())
                .map(|to| self.ancestor(self.host_level(), leaf, to))
                .collect()
        };
        let paths = hosts
            .iter()
            .filter_map(|host| Some((path(self.leaf(*host)?), *host)));
        let mut paths: Vec<(Vec<Domain>, _)> = paths.collect();
        paths.sort_unstable();
        let mut leaves = Vec::from_iter(paths.iter().map(|(_, host)| *host).zip(0..));
        leaves.sort_unstable();
        Self::of_paths(self.host_level(), &paths, Leaves::Listed(leaves))
    }

    /// `paths` has each host with its steps down from the cluster, in order.
    fn of_paths<T: PartialEq>(
        host_level: Level,
        paths: &[(Vec<T>, HostId)],
        leaves: Leaves,
    ) -> Self {
        let mut tree = Self {
            parents: vec![Vec::new(); host_level + 1],
            first_children: vec![Vec::new(); host_level],
            hosts: paths.iter().map(|(_, host)| *host).collect(),
            leaves,
        };
        tree.open(0, 0);
        let mut previous: &[_] = &[];
        for (path, _) in paths {
            let shared = path.iter().zip(previous).take_while(|(a, b)| a == b);
            for level in shared.count() + 1..=path.len() {
                tree.open(level, tree.width(level - 1) - 1);
            }
            previous = path;
        }
        for level in 0..tree.host_level() {
            let end = tree.width(level + 1);
            tree.first_children[level].push(end);
        }
        tree
    }

    fn open(&mut self, level: Level, parent: Domain) {
        self.parents[level].push(parent);
        if level < self.host_level() {
            let first = self.width(level + 1);
            self.first_children[level].push(first);
        }
    }

    pub fn host_level(&self) -> Level {
        self.parents.len() - 1
    }

    /// How many domains a level has.
    pub fn width(&self, level: Level) -> Domain {
        self.parents[level].len() as Domain
    }

    pub fn parent(&self, level: Level, domain: Domain) -> Domain {
        self.parents[level][domain as usize]
    }

    /// The domain of the level `to` that a domain lies in.
    pub fn ancestor(&self, level: Level, domain: Domain, to: Level) -> Domain {
        (to + 1..=level)
            .rev()
            .fold(domain, |domain, at| self.parent(at, domain))
    }

    /// The domains of the level `to` that lie in a domain.
    pub fn below(&self, level: Level, domain: Domain, to: Level) -> Range<Domain> {
        let steps = self.first_children[level..to].iter();
        steps.fold(domain..domain + 1, |range, first| {
            first[range.start as usize]..first[range.end as usize]
        })
    }

    /// The hosts in a domain, neighbours next to each other.
    pub fn hosts(&self, level: Level, domain: Domain) -> &[HostId] {
        let leaves = self.below(level, domain, self.host_level());
        &self.hosts[leaves.start as usize..leaves.end as usize]
    }

    /// The domain of a level that a host lies in.
    pub fn domain_of(&self, host: HostId, level: Level) -> Option<Domain> {
        Some(self.ancestor(self.host_level(), self.leaf(host)?, level))
    }

    /// The hosts of the domain of a level that a host lies in.
    pub fn around(&self, host: HostId, level: Level) -> Option<&[HostId]> {
        Some(self.hosts(level, self.domain_of(host, level)?))
    }

    /// The hosts of each domain, level by level, without the nodes that have been removed.
    pub fn outline(&self, ledger: &Ledger) -> Vec<Vec<HostId>> {
        let domains = (0..=self.host_level())
            .flat_map(|level| (0..self.width(level)).map(move |domain| self.hosts(level, domain)));
        let exists = |host: &HostId| ledger.node(*host).is_some();
        let domains = domains.map(|hosts| Vec::from_iter(hosts.iter().copied().filter(exists)));
        domains.filter(|hosts| !hosts.is_empty()).collect()
    }

    pub fn host(&self, leaf: Domain) -> HostId {
        self.hosts[leaf as usize]
    }

    pub fn leaf(&self, host: HostId) -> Option<Domain> {
        match &self.leaves {
            Leaves::ByHost(leaves) => *leaves.get(host as usize)?,
            Leaves::Listed(leaves) => {
                Some(leaves[leaves.binary_search_by_key(&host, |it| it.0).ok()?].1)
            }
        }
    }
}
