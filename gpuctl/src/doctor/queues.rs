//! Checks that the queues are sound, and that the nodes can keep their guarantees.

use gpu_scheduler::{ExcessGuarantee, Scheduler};
use gpu_types::GpuQueue;
use kube::ResourceExt;

use super::{Findings, Verdict, nodes, or_ok};
use crate::cluster::{Cluster, Failure, Kind};
use crate::jobs::condition;
use crate::output;
use crate::queues::amount_text;

pub fn faults(cluster: &Cluster) -> Result<Findings, Failure> {
    let queues: Vec<GpuQueue> = cluster.list(Kind::QUEUE, None)?;
    let faults = queues.iter().filter_map(|queue| {
        let status = queue.status.as_ref()?;
        let is_faulty =
            condition(&status.conditions, "Ready").is_some_and(|ready| ready.status == "False");
        is_faulty.then(|| {
            (
                Verdict::Warning,
                format!("{}: {}", queue.name_any(), status.message),
            )
        })
    });
    let fine = match queues.len() {
        0 => "there are none, so no job has a limit".into(),
        count => format!("{count}, and none reports a fault"),
    };
    or_ok(faults.collect(), fine)
}

pub fn guarantees(cluster: &Cluster) -> Result<Findings, Failure> {
    let queues: Vec<GpuQueue> = cluster.list(Kind::QUEUE, None)?;
    if queues.iter().all(|it| it.spec.guarantee.is_empty()) {
        return or_ok(Findings::new(), "no queue has any");
    }
    let (it, mut scheduler) = (nodes::inventory(cluster)?, Scheduler::new());
    (it.topologies.iter()).for_each(|topology| scheduler.sync_object(topology));
    (it.nodes.iter()).for_each(|node| scheduler.sync_object(node));
    (it.slices.iter()).for_each(|slice| scheduler.sync_object(slice));
    (queues.iter()).for_each(|queue| scheduler.sync_object(queue));
    let excess = scheduler.excess_guarantees();
    or_ok(
        Vec::from_iter(excess.iter().map(|it| (Verdict::Warning, explain(it)))),
        "the ready nodes have enough for all at once",
    )
}

fn explain(excess: &ExcessGuarantee) -> String {
    let resource = &excess.resource;
    let text = |billionths: f64| amount_text(resource, billionths / 1e9);
    let mut queues = Vec::from_iter(&excess.queues);
    queues.sort_by_key(|(_, amount)| std::cmp::Reverse(amount));
    let each = (queues.iter()).map(|(name, amount)| format!("{name} {}", text(*amount as f64)));
    let each = Vec::from_iter(each);
    format!(
        "{resource}: queues are guaranteed {} ({}), and the ready nodes have {}; lower a guarantee, or add nodes",
        text(queues.iter().map(|it| it.1 as f64).sum()),
        output::first_few(&Vec::from_iter(each.iter().map(String::as_str)), 5),
        text(excess.capacity as f64),
    )
}
