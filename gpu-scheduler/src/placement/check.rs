//! Checks that ranks still fit the hosts that were chosen for them.

use std::sync::Arc;

use gpu_types::cluster::PodVolume;

use super::{
    filters::{Affinity, OUT_OF_REACH},
    fit::{Fit, When},
    search::draft::Draft,
};
use crate::{
    cluster::{ClaimKey, Cluster, HostId, Unbound},
    model::{Cards, Gang, Reason, ReasonKind},
};

/// See [`Placer::check`](super::Placer::check).
pub fn check(
    mut draft: Draft,
    gang: &Gang,
    ranks: &[(usize, HostId)],
    claimed: impl Fn(usize) -> bool,
) -> Result<(), Reason> {
    let lost = |draft: &Draft, rank, host, why| {
        let node = &draft.nodes().cluster.ledger.host(host).name;
        let message = format!("{node}, the node of worker {rank}, is {why}");
        Err(Reason::new(ReasonKind::PlacementLost, message))
    };
    let mut skewed = None;
    for &(rank, host) in ranks {
        let (set, cluster) = (draft.sets[rank], draft.nodes().cluster);
        let mut fit = remaining(gang, rank, &draft.choice[set], cluster);
        if claimed(rank) {
            fit = without_gpus(&fit).into();
        }
        if let Some(why) = refusal(&draft, gang, rank, host, &fit) {
            return lost(&draft, rank, host, why);
        }
        let spread = draft
            .affinity
            .as_ref()
            .and_then(|it| it.test_spread(set, rank, cluster)(host));
        skewed =
            skewed.or(spread.map(|it| (rank, host, format!("ruled out by its {}", it.words()))));
        draft.take(rank, host, &fit.need);
    }
    // Ranks are bound in any order, so a skew on the way does no harm if none is left at the end.
    let is_spread = |affinity: &Affinity| {
        ranks
            .iter()
            .all(|&(rank, host)| affinity.is_spread(draft.sets[rank], &[host]))
    };
    match skewed.filter(|_| !draft.affinity.iter().all(is_spread)) {
        Some((rank, host, why)) => lost(&draft, rank, host, why),
        None => Ok(()),
    }
}

/// What a rank still needs of `fit`, now that some of its pod's own claims may have their volumes and devices.
pub fn remaining(gang: &Gang, rank: usize, fit: &Arc<Fit>, cluster: &Cluster) -> Arc<Fit> {
    let is_open = fit.need.wish().is_some() || !fit.need.unbound().is_empty();
    let Some(pod) = gang.pod(rank).filter(|_| is_open) else {
        return fit.clone();
    };
    let (mut fit, key) = (Fit::clone(fit), |name| {
        (gang.demand.namespace.clone(), name)
    });
    let extras = fit.need.extras_mut();
    let waits = |it: &&Unbound| {
        let own = key(format!("{}-{}", pod.name, it.name));
        it.shared.is_some()
            || !cluster.storage.claims.contains_key(&own)
            || cluster.storage.unbound(&own).is_some()
    };
    extras.unbound = extras.unbound.iter().filter(waits).cloned().collect();
    for it in extras
        .wish
        .iter_mut()
        .flat_map(|it| &mut Arc::make_mut(it).uses)
    {
        let own = pod
            .constraints
            .claims
            .iter()
            .find(|own| own.name == it.name);
        it.is_allocated = own.and_then(|own| pod.claim_name(own)).is_some_and(|name| {
            name.is_none_or(|name| {
                cluster
                    .claims
                    .claims
                    .get(&key(name.into()))
                    .is_some_and(|it| it.is_allocated)
            })
        });
    }
    Arc::new(fit)
}

/// Why a host does not take a rank, in words that follow "is".
fn refusal(draft: &Draft, gang: &Gang, rank: usize, host: HostId, fit: &Fit) -> Option<String> {
    let nodes = draft.nodes();
    let Some(node) = nodes.cluster.ledger.node(host) else {
        return Some("gone".into());
    };
    let mut reach = ephemeral_claims(gang, rank).flat_map(|it| nodes.cluster.storage.reach(&it));
    let slots = match reach.all(|selector| selector.matches(node)) {
        true => nodes.slots(fit, host, When::Now),
        false => Err(OUT_OF_REACH),
    };
    match slots {
        Err(obstacle) => Some(nodes.words(Err(obstacle), fit, When::Now, &|| Some(node))),
        Ok(_)
            if draft
                .affinity
                .iter()
                .all(|it| it.test_terms(draft.sets[rank], rank, nodes.cluster)(host)) =>
        {
            None
        }
        Ok(_) => Some("ruled out by inter-pod affinity or anti-affinity".into()),
    }
}

fn without_gpus(fit: &Fit) -> Fit {
    let mut fit = fit.clone();
    (fit.product, fit.need.cards, fit.need.portion) = (None, Cards::NONE, None);
    fit
}

/// The PersistentVolumeClaims that Kubernetes makes for the ephemeral volumes of a rank's pod.
pub fn ephemeral_claims(gang: &Gang, rank: usize) -> impl Iterator<Item = ClaimKey> {
    let pod = gang.pod(rank);
    let volumes = pod.into_iter().flat_map(|pod| &pod.constraints.volumes);
    volumes.filter_map(move |volume| match volume {
        PodVolume::Ephemeral { volume, .. } => Some((
            gang.demand.namespace.clone(),
            format!("{}-{volume}", pod?.name),
        )),
        _ => None,
    })
}
