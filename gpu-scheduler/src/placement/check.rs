//! Checks that ranks still fit the hosts that were chosen for them.

use gpu_types::cluster::PodVolume;

use super::{
    filters::OUT_OF_REACH,
    fit::{Fit, When},
    search::draft::Draft,
};
use crate::{
    cluster::{ClaimKey, HostId},
    model::{Cards, Gang, Reason, ReasonKind},
};

/// See [`Placer::check`](super::Placer::check).
pub fn check(
    mut draft: Draft,
    gang: &Gang,
    ranks: &[(usize, HostId)],
    claimed: impl Fn(usize) -> bool,
) -> Result<(), Reason> {
    for &(rank, host) in ranks {
        let without_gpus = claimed(rank).then(|| without_gpus(draft.fit(rank)));
        let fit = without_gpus.as_ref().unwrap_or(draft.fit(rank));
        if let Some(why) = refusal(&draft, gang, rank, host, fit) {
            let node = &draft.nodes().cluster.ledger.host(host).name;
            let message = format!("{node}, the node of worker {rank}, is {why}");
            return Err(Reason::new(ReasonKind::PlacementLost, message));
        }
        draft.take(rank, host, &fit.need);
    }
    Ok(())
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
        Ok(_) if draft.allows(rank)(host) => None,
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
        PodVolume::Claim(_) => None,
    })
}
