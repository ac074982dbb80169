//! The words for amounts and obstacles.

use gpu_types::cluster::Node;

use crate::{
    cluster::{Cluster, Need},
    placement::fit::{Filters, Fit, Obstacle, When},
    wording::bytes,
};

/// The amount and the name of the resource that an obstacle stands for.
fn requested<'a>(obstacle: Obstacle, need: &Need, cluster: &'a Cluster) -> (String, &'a str) {
    match obstacle {
        Obstacle::Resource(at) => {
            let (resource, amount) = need.others[usize::from(at)];
            match &**cluster.ledger.catalog.resource_name(resource) {
                // Kubernetes' own are storage and hugepages; an extended resource has a domain.
                extended if extended.contains('/') => (amount.to_string(), extended),
                own => (bytes(amount), own),
            }
        }
        Obstacle::Cpu if need.cpu == 1000 => ("1".into(), "CPU"),
        Obstacle::Cpu => ((need.cpu as f64 / 1000.0).to_string(), "CPUs"),
        _ => (bytes(need.memory), "memory"),
    }
}

/// Words that follow "3 nodes", for nodes that take some workers and then run out of this.
pub fn limit(limit: Obstacle, need: &Need, cluster: &Cluster) -> String {
    match limit {
        Obstacle::Gpus => "limited by GPUs".into(),
        Obstacle::Pods => "limited by the pod limit".into(),
        Obstacle::Ports => "limited to one worker by its host port".into(),
        Obstacle::AttachLimit => "limited by the volume attach limit".into(),
        _ => {
            let (amount, name) = requested(limit, need, cluster);
            format!("limited by the {amount} {name} that each worker needs")
        }
    }
}

/// Words that follow "3 nodes" or "is". `example` is a node that has the obstacle.
pub fn obstacle(
    obstacle: Obstacle,
    example: Option<&Node>,
    fit: &Fit,
    when: When,
    cluster: &Cluster,
    filters: &Filters,
) -> String {
    let rules = &filters.get(fit.filter).rules;
    let free = if when == When::Now { " free" } else { "" };
    match obstacle {
        Obstacle::Gpus => format!("short of{free} GPUs"),
        Obstacle::Cpu | Obstacle::Memory | Obstacle::Resource(_) => {
            let (amount, name) = requested(obstacle, &fit.need, cluster);
            format!("without {amount}{free} {name}")
        }
        Obstacle::Pods => "at the pod limit".into(),
        Obstacle::Ports => "already using its host port".into(),
        Obstacle::AttachLimit => "at the volume attach limit".into(),
        Obstacle::VolumeElsewhere => {
            let node = fit.pinned.as_deref().unwrap_or_default();
            format!("away from {node}, which holds its claim")
        }
        Obstacle::NotReady => "not ready".into(),
        Obstacle::Cordoned => "cordoned".into(),
        Obstacle::Taint | Obstacle::Condition => {
            let taint = example.and_then(|node| {
                let any = || node.taints.iter().find(|taint| !rules.tolerates(taint));
                rules.lasting_taint(node).or_else(any)
            });
            if taint.is_some_and(|taint| taint.key == crate::placement::fit::SUSPECT_TAINT) {
                return "avoided for a while, since several jobs failed there".into();
            }
            let such_as = taint.map(|taint| format!(" such as {taint}"));
            format!("under an untolerated taint{}", such_as.unwrap_or_default())
        }
        Obstacle::Selector => "outside its node selector or affinity".into(),
        Obstacle::Os => "running another operating system".into(),
        Obstacle::Unlabelled => format!("without the label {}", rules.labels.join(" or ")),
        Obstacle::VolumeReach => "out of reach of its volumes".into(),
        Obstacle::Indivisible => "unable to divide a card".into(),
        Obstacle::SharedGpus => "with only shared or partitioned GPUs".into(),
        Obstacle::OtherGpus => "without whole GPUs of the gang's type".into(),
        Obstacle::Absent => "gone".into(),
    }
}
