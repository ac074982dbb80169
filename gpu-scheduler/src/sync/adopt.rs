//! Makes a recorded placement a gang's assignment, after checking the ranks that are not bound yet.

use gpu_types::names::is_claimed;

use crate::{
    Set,
    cluster::{CLAIMED, CardList, ClaimKey, HostId, Ledger, Need, Occupant},
    model::{
        Attempt, AttemptPhase, Gang, Member, Placement, Position, Preemptible, Reason, ReasonKind,
    },
    nominations::product_of,
    placement::Choice,
    running::{Assignment, PodKey, Rank, Role, RunningGang, Source, Stage, WorkerPod, pod_key},
    state::{State, affinity, placed, routing, waiting},
};

/// How far the pod of a rank has come.
#[derive(Clone, PartialEq)]
enum Found {
    /// It must still fit.
    Unbound,
    /// The gang's copy of it is bound, but it has not been synced as an object.
    Unseen,
    Bound(PodKey),
    Over,
}

fn lost(message: String) -> Reason {
    Reason::new(ReasonKind::PlacementLost, message)
}

/// Whether a gang's assignment is that of the attempt already, with no pod left to check.
pub fn is_current(ledger: &Ledger, running: &RunningGang, gang: &Gang, attempt: &Attempt) -> bool {
    let (assignment, workers) = (&running.assignment, &attempt.placement.workers);
    let mut ranks = assignment.ranks.iter().zip(workers).enumerate();
    assignment.ranks.len() == workers.len()
        && ranks.all(|(at, (rank, worker))| {
            let is_known = |pod: &Member| {
                let is_same = assignment.gang.pod(at).is_some_and(|it| it.uid == pod.uid);
                pod.has_ended && rank.is_over()
                    || is_same && (pod.node_name.is_some() || rank.held().is_none())
            };
            (rank.is_over() || ledger.host(rank.host).name == worker.node)
                && gang.pod(at).is_none_or(is_known)
        })
}

/// Gives a gang the placement of an attempt in place of whatever it had.
pub fn attempt(
    state: &mut State,
    gang: &Gang,
    position: Position,
    attempt: &Attempt,
) -> Result<(), Reason> {
    waiting::dequeue(state, &gang.id);
    let (earlier, assignment) = match attempt.phase {
        AttemptPhase::Active => active(state, gang, &attempt.placement)?,
        _ => (None, broken(state, gang, &attempt.placement)?),
    };
    if let Some(mut running) = earlier {
        running.assignment = assignment;
        placed::put(state, running);
        return Ok(());
    }
    let (named, namespace) = (gang.terms.queue.as_deref(), &gang.demand.namespace);
    let queue = match &attempt.admission {
        Some(admission) => state.quota.intern(&admission.queue),
        None => routing::queue_to_charge(state, named, namespace),
    };
    let (gang, now) = (gang.clone(), state.now);
    let mut running = RunningGang::new(gang, position, assignment, queue, &state.quota, now);
    running.source = Source::Unadmitted;
    running.preemptions = state.precedents.preemptions(&running.gang);
    if running.gang.terms.preemptible != Preemptible::Yes {
        running.just_adopted = true;
        (state.backlog.adopted).insert((position, running.id().clone()));
    }
    placed::put(state, running);
    Ok(())
}

/// Takes the gang out of `running` if it is there. Returns that, and its active attempt's assignment.
fn active(
    state: &mut State,
    gang: &Gang,
    placement: &Placement,
) -> Result<(Option<Box<RunningGang>>, Assignment), Reason> {
    let size = placement.workers.len() as u32;
    let may_resize = gang.members().is_empty() && size != gang.demand.workers();
    let sized = match (gang.min_workers()..=gang.max_workers()).contains(&size) && may_resize {
        true => gang.resized(size),
        false => gang.clone(),
    };
    // A recorded placement comes before any nomination, so it is checked without fences.
    for worker in &placement.workers {
        if let Some(host) = state.cluster.ledger.id(&worker.node) {
            state.outlook.clear(host, &mut state.cluster);
        }
    }
    let found = find_pods(state, &sized, placement, false);
    let earlier = placed::unassign(state, &gang.id);
    let assignment = assign(state, sized, placement, found);
    if let Some(earlier) = &earlier {
        placed::leave_pods(state, earlier);
    }
    Ok((earlier, assignment?))
}

/// The assignment of an attempt that has broken: no room but what its pods still occupy.
fn broken(state: &mut State, gang: &Gang, placement: &Placement) -> Result<Assignment, Reason> {
    if placement.workers.is_empty() {
        return Err(lost("no workers were placed".into()));
    }
    let found = find_pods(state, gang, placement, true).into_iter();
    let ranks = Vec::from_iter(found.enumerate().map(|(at, found)| match found {
        Found::Bound(key) => take_over(state, gang, at, key),
        _ => Rank::OVER,
    }));
    let sized = gang.resized(ranks.len() as u32);
    placed::note_workers(state, &sized, true);
    Ok(Assignment::new(sized, ranks, None))
}

/// The pod of each rank: the one that the gang names or, if it names none, one that it owns with that
/// rank and node. Only with `retired` is that also one that is terminating.
fn find_pods(state: &State, gang: &Gang, placement: &Placement, retired: bool) -> Vec<Found> {
    let (pods, ledger) = (&state.running.pods, &state.cluster.ledger);
    let named = placement.workers.iter().enumerate().map(|(at, worker)| {
        let Some(member) = gang.pod(at) else {
            return Found::Unbound;
        };
        let key = pod_key(&gang.demand.namespace, &member.name);
        let pod = pods.get(&key).filter(|pod| pod.uid == member.uid);
        match pod.map(|pod| &pod.occupies) {
            Some(Some((host, _))) if ledger.host(*host).name == worker.node => {
                Found::Bound(key.into())
            }
            Some(None) => Found::Over,
            _ if member.has_ended => Found::Over,
            _ if member.node_name.as_deref() == Some(&worker.node) => Found::Unseen,
            _ => Found::Unbound,
        }
    });
    let mut found = Vec::from_iter(named);
    for (key, pod, worker) in pods.of_gang(&gang.id).filter(|_| gang.members().is_empty()) {
        let placed = placement.workers.get(worker.rank);
        if placed.is_some_and(|placed| *placed.node == *worker.node)
            && key.split('/').next() == Some(&gang.demand.namespace)
            && (retired || worker.role != Role::Retired)
            && !matches!(found[worker.rank], Found::Bound(_))
        {
            let bound = pod.occupies.as_ref().map(|_| Found::Bound(key.clone()));
            found[worker.rank] = bound.unwrap_or(Found::Over);
        }
    }
    found
}

/// Takes the room of the ranks that have no bound pod, if they fit, and takes over the pods of the rest.
fn assign(
    state: &mut State,
    gang: Gang,
    placement: &Placement,
    found: Vec<Found>,
) -> Result<Assignment, Reason> {
    let (placed, workers) = (placement.workers.len(), gang.demand.workers());
    if placed != workers as usize {
        return Err(lost(format!("{placed} workers were placed, not {workers}")));
    }
    let hosts = (0..placed).map(|at| {
        let node = &placement.workers[at].node;
        let bound_to = gang.pod(at).and_then(Member::node_name);
        match (&found[at], state.host_of_node(node), bound_to) {
            (Found::Over, ..) => Ok(Rank::OVER.host),
            (_, None, _) => Err(format!("{node}, the node of worker {at}, is gone")),
            (Found::Unbound, _, Some(other)) => {
                Err(format!("worker {at} is bound to {other}, not {node}"))
            }
            (_, Some(host), _) => Ok(host),
        }
    });
    let hosts: Vec<_> = hosts.collect::<Result<_, _>>().map_err(lost)?;
    // What is bound stays, whatever has become of its node's labels or of its volumes.
    let unbound = (0..placed).filter(|at| found[*at] == Found::Unbound);
    let unbound = Vec::from_iter(unbound.map(|at| (at, hosts[at])));
    let (choice, claimed) = match unbound.is_empty() {
        true => Default::default(),
        false => check(state, &gang, placement, &unbound)?,
    };
    let workers = found.into_iter().zip(gang.demand.set_of_each_rank());
    let ranks = workers.enumerate().map(|(at, (found, set))| {
        let (ledger, host) = (&mut state.cluster.ledger, hosts[at]);
        let stage = match (found, gang.pod(at)) {
            (Found::Bound(key), _) => return take_over(state, &gang, at, key),
            (Found::Unbound, _) if claimed.contains(&at) => {
                ledger.retake(host, &choice[set].need, CLAIMED);
                Stage::Assigned(choice[set].clone(), CardList::from_slice(CLAIMED))
            }
            (Found::Unbound, _) => {
                let cards = Occupant::arrive(host, choice[set].need.clone(), ledger).cards;
                Stage::Assigned(choice[set].clone(), cards)
            }
            (Found::Unseen, Some(pod)) => {
                let need = Need::of_member(&gang.demand.namespace, pod, &mut ledger.catalog);
                ledger.take(host, &need, None);
                Stage::Unseen(Box::new(need))
            }
            _ => Stage::Over,
        };
        Rank { host, stage }
    });
    let ranks = ranks.collect();
    placed::note_workers(state, &gang, true);
    Ok(Assignment::new(gang, ranks, product_of(&choice)))
}

/// Makes a bound pod serve a rank, whatever it served or was charged for before.
fn take_over(state: &mut State, gang: &Gang, rank: usize, key: PodKey) -> Rank {
    let Some((host, ..)) = state.running.pods.occupied_by(&key) else {
        return Rank::OVER;
    };
    placed::drop_leftover(state, &key);
    let worker = WorkerPod {
        gang: gang.id.clone(),
        rank,
        node: (*state.cluster.ledger.host(host).name).into(),
        role: Role::Serving,
    };
    if let Some(before) = state.running.pods.set_worker(&key, worker)
        && let Some(other) = state.running.get_mut(&before.gang)
        && before.role == Role::Serving
    {
        other.assignment.ranks[before.rank].stage = Stage::Over;
        state.running.outdated.insert(before.gang);
    }
    let stage = Stage::Bound(key);
    Rank { host, stage }
}

/// Checks that the unbound ranks fit their hosts. Returns the GPU product that they are to run on, and
/// the ranks whose devices are taken already by their ResourceClaims.
fn check(
    state: &mut State,
    gang: &Gang,
    placement: &Placement,
    unbound: &[(usize, HostId)],
) -> Result<(Choice, Set<usize>), Reason> {
    let choice = recorded_choice(state, gang, placement, unbound)?;
    let mut claimed = Set::default();
    for &(at, host) in unbound {
        let host = state.cluster.ledger.host(host);
        if let Some(claim) = allocated_claim(state, gang, at) {
            if !host.devices.as_ref().is_some_and(|it| it.is_sound(&claim)) {
                return Err(lost(format!(
                    "a GPU of worker {at} on {} is gone, or another claim was given it too",
                    host.name
                )));
            }
            claimed.insert(at);
        }
    }
    let (affinity, is_claimed) = (affinity::of(state, gang), |at| claimed.contains(&at));
    let (placer, cluster) = (&state.placer, &mut state.cluster);
    placer.check(gang, &choice, unbound, is_claimed, affinity, cluster)?;
    Ok((choice, claimed))
}

/// The ResourceClaim that was made for this very worker, if it has its devices.
fn allocated_claim(state: &State, gang: &Gang, rank: usize) -> Option<ClaimKey> {
    let pod = gang.pod(rank).filter(|pod| pod.has_own_claim())?;
    let key = (gang.demand.namespace.clone(), pod.name().into());
    let worker = state.cluster.ledger.pools.claim(&key)?.worker.as_ref()?;
    (worker.pod == pod.uid()).then_some(key)
}

/// The GPU product that the host of an unbound rank offers under the recorded resource.
fn recorded_choice(
    state: &mut State,
    gang: &Gang,
    placement: &Placement,
    unbound: &[(usize, HostId)],
) -> Result<Choice, Reason> {
    state.placer.trim();
    let request = state.request(&gang.demand)?;
    let request = request.across_classes();
    let sets = Vec::from_iter(gang.demand.set_of_each_rank());
    let wants_gpus = |at: usize| gang.demand.sets[sets[at]].wants_gpus();
    let with_gpus = unbound.iter().find(|(at, _)| wants_gpus(*at));
    let (at, host) = *with_gpus.unwrap_or(&unbound[0]);
    let (catalog, host) = (&state.ledger().catalog, state.ledger().host(host));
    let name = &host.name;
    let resource = |choice: &Choice| {
        let product = choice[sets[at]].product.filter(|_| wants_gpus(at))?;
        Some(catalog.resource_name(catalog.product(product)?.resource))
    };
    let is_recorded = |choice: &Choice| {
        resource(choice).is_none_or(|it| placement.gpu_resource.as_ref() == Some(it))
    };
    let offers = |id| id == host.supply.whole || host.supply.pieces.contains(&id);
    let choices = request.choices();
    let offered = choices.filter(|it| it[sets[at]].product.is_none_or(offers));
    let Some(choice) = offered.min_by_key(|choice| !is_recorded(choice)) else {
        return Err(lost(format!("{name} has no GPUs that the job accepts")));
    };
    if let Some(resource) = resource(choice) {
        let asks = |pod: &Member| match is_claimed(resource) {
            true => pod.has_own_claim(),
            false => pod.requests.other(resource) > 0,
        };
        let mut with_gpus = (0..sets.len()).filter(|at| wants_gpus(*at));
        if !is_recorded(choice) || !with_gpus.all(|at| gang.pod(at).is_none_or(asks)) {
            let message = format!("{name} offers its GPUs as {resource}, unlike the pods");
            return Err(lost(message));
        }
    }
    Ok(choice.clone())
}
