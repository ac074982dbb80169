//! The GPUs that a bound pod has, and how much of a queue's holdings its guarantee covers.

use gpu_types::cluster::Pod;

use crate::{
    cluster::{Need, NodeClassId, ProductId},
    quota::Amounts,
    records,
    running::pod_key,
    state::State,
};

/// A type of GPU on a class of nodes. It means something only to the scheduler that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuKind(ProductId, NodeClassId);

/// The GPUs of one bound pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodGpus {
    /// The queue that they are charged to.
    pub queue: String,
    /// Their type, as [`stock`](crate::Scheduler::stock) names it.
    pub gpu_type: String,
    /// What guarantees tell them apart by.
    pub kind: GpuKind,
    /// How many, in billionths of a card.
    pub billionths: u64,
}

pub fn gpus_of(state: &mut State, pod: &Pod) -> Option<PodGpus> {
    let ledger = &mut state.cluster.ledger;
    // Without its node, a part of a card could pass for a whole one.
    let host = (ledger.id(pod.node_name.as_ref()?)).filter(|it| ledger.node(*it).is_some())?;
    let bound = state.running.pods.get(&pod_key(&pod.namespace, &pod.name));
    let bound = bound.filter(|it| *it.uid == pod.uid);
    let (product, billionths) = match bound.and_then(|it| it.occupies.as_ref()) {
        Some((_, need)) => ledger.charge(host, need)?,
        None => {
            let need = Need::of_pod(pod, &mut ledger.catalog);
            ledger.charge(host, &need)?
        }
    };
    // A pod that came with its `nodeName` has no record, and is charged through its gang.
    let queue = records::recorded_queue(pod).or_else(|| {
        let gang = state.running.get(&bound?.serves()?.gang)?;
        Some(state.quota[gang.queue].name.to_string())
    })?;
    let gpu_type = ledger.catalog.product(product).map(|it| it.label());
    Some(PodGpus {
        queue,
        gpu_type: gpu_type.unwrap_or_default(),
        kind: GpuKind(product, ledger.host(host).class),
        billionths,
    })
}

/// What a queue borrows is divided among the kinds by how much less it would borrow without each. So a
/// type that it is guaranteed by name does not pay for one that it is not.
pub fn borrowed_parts(state: &State, queue: &str, held: &[(GpuKind, u128)]) -> Vec<f64> {
    let (quota, ledger) = (&state.quota, &state.cluster.ledger);
    let Some(queue) = quota.id(queue) else {
        return vec![1.0; held.len()];
    };
    let borrowed_without = |left_out: Option<GpuKind>| {
        let mut usage = Amounts::default();
        for &(GpuKind(product, class), amount) in held.iter().filter(|it| Some(it.0) != left_out) {
            (quota.columns).add_gpus(&mut usage, (product, Some(class)), amount, ledger);
        }
        quota[queue].borrowed_gpus(|column| usage.get(column)) as f64
    };
    let borrowed = borrowed_without(None);
    let weights = Vec::from_iter(
        held.iter()
            .map(|it| borrowed - borrowed_without(Some(it.0))),
    );
    let sum = weights.iter().sum::<f64>().max(1.0);
    let part = |(weight, (_, amount)): (&f64, &(GpuKind, u128))| {
        (borrowed * (weight / sum) / (*amount).max(1) as f64).clamp(0.0, 1.0)
    };
    weights.iter().zip(held).map(part).collect()
}
