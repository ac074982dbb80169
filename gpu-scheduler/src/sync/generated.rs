//! The claims that Kubernetes has made for a waiting pod, where those count in place of their templates.

use std::sync::Arc;

use gpu_types::cluster::{Pod, PodVolume};

use crate::cluster::Cluster;

/// See [`Scheduler::with_generated_claims`](crate::Scheduler::with_generated_claims).
pub fn resolve(pod: &Pod, volumes: bool, cluster: &Cluster) -> Option<Pod> {
    let (key, mut resolved) = (|name: &str| (pod.namespace.clone(), name.to_owned()), None);
    let is_own = |owner: &Option<String>| owner.as_ref() == Some(&pod.uid);
    for (at, own) in pod.constraints.claims.iter().enumerate() {
        if let Some((_, Some(name))) = pod.generated_claims.iter().find(|it| it.0 == own.name)
            && let Some(claim) = cluster
                .claims
                .claims
                .get(&key(name))
                .filter(|it| is_own(&it.owner_uid))
            && let asked =
                cluster
                    .claims
                    .spec(own, &pod.constraints, &pod.namespace, &cluster.ledger)
            && asked.ok().is_none_or(|it| it != claim.spec)
        {
            let constraints = &mut resolved.get_or_insert_with(|| pod.clone()).constraints;
            let own = &mut Arc::make_mut(constraints).claims[at];
            (own.source, own.is_template) = (name.clone(), false);
        }
    }
    for (at, volume) in pod
        .constraints
        .volumes
        .iter()
        .enumerate()
        .filter(|_| volumes)
    {
        if let PodVolume::Ephemeral { volume, .. } = volume
            && let Some(claim) = cluster
                .storage
                .claims
                .get(&key(&format!("{}-{volume}", pod.name)))
            && is_own(&claim.owner_uid)
            && (claim.volume.is_some() || claim.selected_node.is_some())
        {
            let constraints = &mut resolved.get_or_insert_with(|| pod.clone()).constraints;
            Arc::make_mut(constraints).volumes[at] = PodVolume::Claim(claim.name.clone());
        }
    }
    resolved
}
