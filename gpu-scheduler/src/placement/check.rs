//! Checks that ranks still fit the hosts that were chosen for them.

use gpu_types::cluster::PodVolume;

use super::{
    filters::{Affinity, Filters, OUT_OF_REACH},
    fit::{Choice, Fit, When},
};
use crate::{
    cluster::{Change, ClaimKey, Cluster, HostId, Need},
    model::{Cards, Gang, Reason, ReasonKind},
    txn::Reversible,
};

/// See [`Placer::check`](super::Placer::check).
pub fn check(
    gang: &Gang,
    choice: &Choice,
    ranks: &[(usize, HostId)],
    claimed: impl Fn(usize) -> bool,
    mut affinity: Option<Affinity>,
    cluster: &mut Cluster,
    filters: &Filters,
) -> Result<(), Reason> {
    let sets: Vec<_> = gang.demand.set_of_each_rank().collect();
    let mut txn = cluster.begin();
    for &(rank, host) in ranks {
        let Some(node) = txn.ledger.node(host) else {
            let name = &txn.ledger.host(host).name;
            return Err(lost(name, rank, "gone"));
        };
        let set = sets[rank];
        let without_gpus = claimed(rank).then(|| without_gpus(&choice[set]));
        let fit = without_gpus.as_ref().unwrap_or(&choice[set]);
        let claims = ephemeral_claims(gang, rank);
        let mut reach = claims.flat_map(|claim| txn.storage.reach(&claim));
        let verdict = match reach.all(|selector| selector.matches(node)) {
            true => filters.slots(fit, host, When::Now, &txn),
            false => Err(OUT_OF_REACH),
        };
        drop(reach);
        if let Err(obstacle) = verdict {
            let why = filters.words(Err(obstacle), fit, When::Now, &|| Some(node), &txn);
            return Err(lost(&node.name, rank, &why));
        }
        if let Some(affinity) = &mut affinity {
            if !affinity.test(set, rank, &txn)(node) {
                let why = "ruled out by inter-pod affinity or anti-affinity";
                return Err(lost(&node.name, rank, why));
            }
            affinity.place(set, rank, node, &txn);
        }
        txn.make(Change::take(host, &fit.need, &txn));
    }
    Ok(())
}

fn lost(node: &str, rank: usize, why: &str) -> Reason {
    let message = format!("{node}, the node of worker {rank}, is {why}");
    Reason::new(ReasonKind::PlacementLost, message)
}

fn without_gpus(fit: &Fit) -> Fit {
    Fit {
        product: None,
        pinned: fit.pinned.clone(),
        need: Need {
            cards: Cards::NONE,
            portion: None,
            ..fit.need.clone()
        },
        ..*fit
    }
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
