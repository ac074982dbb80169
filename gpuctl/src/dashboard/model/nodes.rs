//! The rows of the map: each GPU node's cards, and who holds them, as `gpuctl nodes` counts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use gpu_scheduler::{GpuHolding, workloads::job::owner_of};
use gpu_types::cluster::{Node, Pod, ResourceClaim, ResourceSlice, Vendor};
use gpu_types::{GpuTopology, TopologyLevel};
use serde_json::{Value, json};

use super::{grouped::Grouped, id, others::Others};
use crate::dashboard::feed::Key;
use crate::dashboard::tables::{Batch, Table};
use crate::nodes::{domain, levels_of};
use crate::usage::{Cards, Inventory, NodeUsage, census};
use crate::utilization::Readings;

#[derive(Default)]
pub struct Nodes {
    nodes: HashMap<String, Node>,
    /// Only those that hold GPUs, by their nodes.
    pods: Grouped<Arc<Pod>, String>,
    /// By their nodes.
    slices: Grouped<ResourceSlice, String>,
    /// By the pools of their devices.
    claims: Grouped<ResourceClaim, String>,
    topologies: BTreeMap<Key, GpuTopology>,
    readings: Option<Readings>,
    levels: Vec<TopologyLevel>,
    levels_are_stale: bool,
    /// The nodes whose rows are out of date, and the pools of further such nodes.
    stale: BTreeSet<String>,
    stale_pools: BTreeSet<String>,
}

fn holds_gpus(pod: &Pod) -> bool {
    let mut requests = pod.requests.others();
    let asks =
        !pod.resource_claims.is_empty() || requests.any(|it| Vendor::of_resource(it.0).is_some());
    asks && !pod.has_ended()
}

impl Nodes {
    pub fn set_node(&mut self, (_, name): &Key, node: Option<Node>) {
        let old = match node {
            Some(node) => self.nodes.insert(name.clone(), node),
            None => self.nodes.remove(name),
        };
        let (old, new) = (old.as_ref(), self.nodes.get(name));
        self.levels_are_stale |= old.map(|it| &it.labels) != new.map(|it| &it.labels);
        self.stale.extend((old != new).then(|| name.clone()));
    }

    pub fn set_pod(&mut self, key: &Key, pod: Option<Arc<Pod>>) {
        let bound = pod.filter(|it| holds_gpus(it)).and_then(|pod| {
            let node = pod.node_name.clone()?;
            Some((pod, vec![node]))
        });
        self.stale.extend(self.pods.set(key, bound));
    }

    /// For a pod whose workload may have another name now.
    pub fn touch_pod(&mut self, key: &Key) {
        (self.stale).extend(self.pods.get(key).and_then(|it| it.node_name.clone()));
    }

    pub fn set_slice(&mut self, key: &Key, slice: Option<ResourceSlice>) {
        let placed = slice.map(|it| (Vec::from_iter(it.node.clone()), it));
        (self.stale).extend(self.slices.set(key, placed.map(|(nodes, it)| (it, nodes))));
    }

    pub fn set_claim(&mut self, key: &Key, claim: Option<ResourceClaim>) {
        let pooled = claim.map(|claim| {
            let pools = Vec::from_iter(claim.devices.iter().map(|it| it.pool.clone()));
            (claim, pools)
        });
        self.stale_pools.extend(self.claims.set(key, pooled));
    }

    pub fn set_topology(&mut self, key: &Key, topology: Option<GpuTopology>) {
        match topology {
            Some(topology) => self.topologies.insert(key.clone(), topology),
            None => self.topologies.remove(key),
        };
        // It has the health rules too.
        self.stale.extend(self.nodes.keys().cloned());
        self.levels_are_stale = true;
    }

    pub fn set_readings(&mut self, readings: Option<Readings>) {
        self.readings = readings;
        (self.stale).extend(self.pods.values().filter_map(|it| it.node_name.clone()));
    }

    pub fn has_readings(&self) -> bool {
        self.readings.is_some()
    }

    /// Maintenance windows open and suspicions lapse with no change to the node.
    pub fn time_has_passed(&mut self) {
        let timed =
            (self.nodes.values()).filter(|it| it.maintenance.is_some() || it.suspicion.is_some());
        self.stale.extend(timed.map(|it| it.name.clone()));
    }

    pub fn level_names(&self) -> Vec<&str> {
        self.levels.iter().map(|it| &*it.name).collect()
    }

    pub fn publish(&mut self, batch: &mut Batch, others: &Others) {
        if std::mem::take(&mut self.levels_are_stale) {
            let declared = Vec::from_iter(self.topologies.values().cloned());
            let levels = levels_of(&declared, self.nodes.values());
            if std::mem::replace(&mut self.levels, levels) != self.levels {
                self.stale.extend(self.nodes.keys().cloned());
            }
        }
        let pools = std::mem::take(&mut self.stale_pools);
        if !pools.is_empty() {
            let slices = self.slices.values().filter(|it| pools.contains(&it.pool));
            self.stale.extend(slices.filter_map(|it| it.node.clone()));
        }
        let mut stale = std::mem::take(&mut self.stale);
        let inventory = self.inventory(&stale);
        for usage in census(&inventory) {
            batch.set(Table::Nodes, usage.name, Some(self.row(&usage, others)));
            stale.remove(usage.name);
        }
        (stale.iter()).for_each(|name| batch.set(Table::Nodes, name, None::<()>));
    }

    /// All that bears on the cards of these nodes.
    fn inventory(&self, names: &BTreeSet<String>) -> Inventory {
        let mut inventory = Inventory::default();
        for name in names {
            inventory.nodes.extend(self.nodes.get(name).cloned());
            (inventory.pods).extend(self.pods.values_in(name).map(|it| Pod::clone(it)));
            (inventory.slices).extend(self.slices.values_in(name).cloned());
        }
        let claims = (inventory.slices.iter()).flat_map(|it| self.claims.keys_in(&it.pool));
        let claims = BTreeSet::from_iter(claims).into_iter();
        (inventory.claims).extend(claims.filter_map(|it| self.claims.get(it)).cloned());
        (inventory.topologies).extend(self.topologies.values().cloned());
        inventory
    }

    fn row(&self, usage: &NodeUsage, others: &Others) -> Value {
        // A claim has a holding for each device, and the page shows one for each pod.
        let mut held = BTreeMap::<_, Cards>::new();
        for holding in &usage.holdings {
            let pods = Vec::from_iter(holding.pods.iter().map(|it| &*it.name));
            let key = (workload_of(holding, others), holding.namespace, pods);
            *held.entry(key).or_default() +=
                Cards::whole(holding.units).times(holding.each.0, holding.each.1);
        }
        let holdings = held.into_iter().map(|((workload, namespace, pods), cards)| {
            let mut row = json!({"workload": workload, "namespace": namespace, "pod": pods.first(), "cards": cards});
            let real = (self.readings.as_ref()).map(|it| it.of_pods(namespace, &pods, cards.get()));
            if let Some((real, percent)) = real.and_then(|it| Some((it, it.percent()?))) {
                (row["idle"], row["busy"]) = (real.idle.into(), (percent.round() / 100.0).into());
            }
            row
        });
        json!({
            "name": usage.name,
            "type": usage.product.as_ref().map(ToString::to_string),
            "domains": Vec::from_iter(self.levels.iter().map(|it| domain(usage, it))),
            "cards": usage.figures.cards,
            "used": usage.figures.used,
            "free": usage.figures.free,
            "hasSlices": usage.has_slices,
            "problem": usage.problem,
            "troubles": usage.troubles,
            "holdings": Vec::from_iter(holdings),
        })
    }
}

/// The key of the holder's row among the workloads. `None` for another scheduler's pod, or a claim with none.
fn workload_of(holding: &GpuHolding, others: &Others) -> Option<String> {
    let pod = holding.pods.first()?;
    match owner_of(pod) {
        Some(job) => Some(id(&pod.namespace, &job.name)),
        None => others.workload_of(pod).map(String::from),
    }
}
