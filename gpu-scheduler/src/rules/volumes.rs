//! Keeps workers on different hosts from counting on the same vacant volume, or the same room for one.
//!
//! The filters judge each host by itself. So a plan is checked as a whole. If a worker would go short, each
//! host that has no volume left keeps room only for the workers that got one, and the plan is made again.

use crate::{
    Map,
    cluster::{Change, Cluster, HostId, Unbound},
    model::{Gang, Reason, ReasonKind},
    placement::{Choice, Failure, Plan, Whereabouts},
    state::State,
    txn::Reversible,
    wording::bytes,
};

/// How many plans one search may make.
const MAX_PLANS: usize = 64;

/// A claim that gets no volume, and the limits on hosts that keep the next plan from repeating that.
struct Shortfall<'a> {
    claim: &'a Unbound,
    limits: Vec<Change>,
}

/// The first plan that `find` makes in which every worker gets its volumes.
pub fn plan<'a>(
    state: &mut State,
    gang: &Gang,
    find: impl Fn(&mut State) -> Result<Plan<'a>, Failure>,
) -> Result<Plan<'a>, Failure> {
    let check = |plan: &Plan<'a>, cluster: &Cluster| {
        let workers = plan
            .hosts
            .iter()
            .copied()
            .zip(gang.demand.set_of_each_rank());
        shortfall(plan.choice, workers, cluster)
    };
    let first = find(state)?;
    let Some(short) = check(&first, &state.cluster) else {
        return Ok(first);
    };
    let claim = short.claim;
    replan(state, short, |state| find(state).ok(), check).ok_or_else(|| {
        let (size, class, name) = (bytes(claim.request.bytes), &claim.class, &claim.name);
        let message = format!(
            "too few volumes of {size} in storage class {class} are left for {name} where its workers have room"
        );
        Failure::Shared(Reason::new(ReasonKind::VolumeUnavailable, message))
    })
}

/// The same for the hosts that `find` gives to some of a gang's `ranks`.
pub fn beside(
    state: &mut State,
    gang: &Gang,
    ranks: &[Whereabouts],
    choice: &Choice,
    find: impl Fn(&mut State) -> Option<Vec<Option<HostId>>>,
) -> Option<Vec<Option<HostId>>> {
    let check = |hosts: &Vec<Option<HostId>>, cluster: &Cluster| {
        let workers = hosts.iter().zip(ranks).zip(gang.demand.set_of_each_rank());
        let workers = workers.filter_map(|((host, was), set)| {
            let host = host.filter(|it| *was != Whereabouts::Assigned(*it))?;
            Some((host, set))
        });
        shortfall(choice, workers, cluster)
    };
    let first = find(state)?;
    match check(&first, &state.cluster) {
        Some(short) => replan(state, short, find, check),
        None => Some(first),
    }
}

fn replan<'a, T>(
    state: &mut State,
    mut short: Shortfall<'a>,
    find: impl Fn(&mut State) -> Option<T>,
    check: impl Fn(&T, &Cluster) -> Option<Shortfall<'a>>,
) -> Option<T> {
    let mut txn = state.begin();
    for _ in 0..MAX_PLANS {
        short.limits.into_iter().for_each(|it| _ = txn.make(it));
        let next = find(&mut txn)?;
        match check(&next, &txn.cluster) {
            Some(again) => short = again,
            None => return Some(next),
        }
    }
    None
}

/// `workers` has the host and the set of each one that the ledger does not count yet.
fn shortfall<'a>(
    choice: &'a Choice,
    workers: impl Iterator<Item = (HostId, usize)>,
    Cluster {
        storage, ledger, ..
    }: &Cluster,
) -> Option<Shortfall<'a>> {
    if choice.iter().all(|fit| fit.need.unbound().is_empty()) {
        return None;
    }
    let mut allocator = storage.allocator(ledger.nodes().map(|(host, _)| ledger.host(host)));
    let (mut served, mut unserved) = (Map::<HostId, u32>::default(), None);
    for (host, set) in workers {
        let wanted = choice[set].need.unbound();
        match allocator.allocate(ledger.node(host)?, wanted) {
            Ok(_) => *served.entry(host).or_default() += 1,
            Err(at) => _ = unserved.get_or_insert(&wanted[at]),
        }
    }
    let claim = unserved?;
    let spent = ledger
        .nodes()
        .filter(|(_, node)| !allocator.can_serve(node, claim));
    let limits = spent.filter_map(|(id, _)| {
        let host = ledger.host(id);
        let pods = host.occupants + served.get(&id).unwrap_or(&0);
        (pods < host.capacity.pods).then_some(Change::PodLimit(id, pods))
    });
    Some(Shortfall {
        claim,
        limits: limits.collect(),
    })
}
