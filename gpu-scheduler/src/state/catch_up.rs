//! Works off the backlog: what follows from the changes since the last pass, and from the time.

use std::time::Duration;

use super::{State, Stray, nodes, placed, routing, waiting};
use crate::{
    model::Stop,
    quota::ROOT,
    running::{Exit, Source},
};

/// All that has to be so before a pass can decide at the time `now`.
pub fn for_pass(state: &mut State, now: Duration) {
    state.now = now;
    state.preemption_budget.earn(now);
    state.reservation_budget.earn(now);
    state.placer.trim();
    state.health.expire_suspects(now);
    nodes::taint_suspects(state);
    charges(state);
    changed_hosts(state);
    timers(state);
    stuck_workers(state);
}

/// Follows the changes to queues, to nodes and to namespaces' labels.
pub fn queues(state: &mut State) {
    let rebuilt = state.quota.outdated;
    if rebuilt {
        rebuild_quota(state);
    }
    if std::mem::take(&mut state.backlog.nodes_changed) || rebuilt {
        state.quota.columns.learn(&state.cluster.ledger);
        state.quota_freed(ROOT);
    }
    if !rebuilt && state.backlog.relabelled.is_empty() {
        return;
    }
    let relabelled = std::mem::take(&mut state.backlog.relabelled);
    let pending = state.pending.iter().map(|it| (it.position, &it.gang));
    let unadmitted = (state.running.iter()).filter(|it| it.source == Source::Unadmitted);
    let gangs = pending.chain(unadmitted.map(|it| (it.position, &it.gang)));
    let gangs = gangs.filter(|(_, gang)| rebuilt || relabelled.contains(&gang.demand.namespace));
    let mut gangs = Vec::from_iter(gangs.map(|(position, gang)| (position, gang.id.clone())));
    gangs.sort_unstable();
    for (_, id) in gangs {
        waiting::reroute(state, &id);
        placed::edit(state, &id, |state, it| {
            let (named, namespace) = (it.gang.terms.queue.as_deref(), &it.gang.demand.namespace);
            it.queue = routing::queue_to_charge(state, named, namespace);
        });
    }
}

/// Builds the tree of queues anew, and charges everything to it again.
fn rebuild_quota(state: &mut State) {
    // Gangs that are shielded stay so, and are therefore counted first.
    let order = state
        .running
        .iter()
        .map(|it| (!it.shielded, it.position, it.id().clone()));
    let mut order = Vec::from_iter(order);
    order.sort_unstable();
    let gangs = Vec::from_iter(order.iter().filter_map(|(.., id)| placed::take(state, id)));
    let leftovers = Vec::from_iter(state.running.leftovers.iter().map(|(key, _)| key.clone()));
    let leftovers = leftovers.into_iter().filter_map(|key| {
        let leftover = placed::drop_leftover(state, &key)?;
        Some((key, leftover))
    });
    let leftovers = Vec::from_iter(leftovers);

    state.quota.build(&mut state.cluster.ledger);
    gangs.into_iter().for_each(|gang| placed::put(state, gang));
    for (key, leftover) in leftovers {
        placed::charge_leftover(state, &key, leftover.queue, leftover.exit);
    }
    let mut nominations = std::mem::take(&mut state.nominations);
    for nominee in nominations.nominees_mut() {
        if let Some(gang) = state.gang(&nominee.id) {
            nominee.charge = state.charge_for(&gang.demand, &nominee.site.choice);
        }
    }
    for (account, queue, charge) in nominations.charges() {
        state.quota.add(account, queue, charge);
    }
    nominations.hosts_changed([]);
    state.nominations = nominations;

    let classes = &mut state.pending.classes;
    (0..state.quota.id_limit()).for_each(|queue| classes.retry_for_quota(queue));
    let all = Vec::from_iter(classes.groups.all());
    classes.groups.unexplained.extend(all);
    classes.retry_fenced();
    // What groups would be charged depends on which resources the queues count.
    state.placer.invalidate();
}

/// Brings every queue's usage up to date.
pub fn charges(state: &mut State) {
    queues(state);
    while let Some(id) = state.running.outdated.first().cloned() {
        placed::edit(state, &id, |_, _| {});
    }
    for Stray { pod, queue, grace } in std::mem::take(&mut state.backlog.strays) {
        let known = state
            .running
            .leftovers
            .get(&pod)
            .map(|it| (it.queue, it.exit));
        let (Some((key, bound)), Some((namespace, _))) =
            (state.running.pods.get(&pod), pod.split_once('/'))
        else {
            continue;
        };
        if bound.serves().is_none() && known.is_none_or(|(_, exit)| exit == Exit::Unknown) {
            let (key, exit) = (key.clone(), grace.map_or(Exit::Unknown, Exit::After));
            let queue = routing::queue_to_charge(state, Some(&queue), namespace);
            placed::charge_leftover(state, &key, queue, exit);
        }
    }
}

/// Takes in which hosts the ledger has changed since the last pass.
fn changed_hosts(state: &mut State) {
    let journal = &state.cluster.ledger.journal;
    if state.outlook.seen == journal.end() {
        return;
    }
    let mut hosts = match journal.since(state.outlook.seen) {
        Some(changed) => changed.to_vec(),
        None => state.nominations.hosts().collect(),
    };
    hosts.sort_unstable();
    hosts.dedup();
    hosts.into_iter().for_each(|host| state.host_changed(host));
    state.preemption_budget.due = true;
}

/// Stops the gangs that are suspended or out of time, and lets others become victims.
fn timers(state: &mut State) {
    while let Some(((at, _), id)) = state.running.index.timers.first_key_value()
        && *at <= state.now
    {
        let (id, gang) = (id.clone(), &state.running[id]);
        let is_over = gang.bound_at.is_some() && gang.deadline().is_some_and(|at| at <= state.now);
        let timed_out = gang.time_limit().filter(|_| is_over);
        let suspended =
            (gang.gang.terms.suspended && gang.staying() > 0).then_some(Stop::Suspended);
        match timed_out
            .map(|limit| Stop::TimedOut { limit })
            .or(suspended)
        {
            Some(order) => placed::order_stop(state, &id, order, 0),
            None => placed::edit(state, &id, |_, _| {}),
        }
    }
}

/// Stops counting on the workers that should have gone long ago, and starts the clock of new ones.
pub fn stuck_workers(state: &mut State) {
    let now = state.now;
    while let Some((_, key)) = state.running.leftovers.next_due().filter(|it| it.0 <= now) {
        let key = key.clone();
        // A pod on a dead node must not keep its queue at the limit for ever.
        if let Some(leftover) = placed::drop_leftover(state, &key)
            && let Exit::After(grace) = leftover.exit
        {
            let exit = Exit::At(now.saturating_add(grace));
            placed::charge_leftover(state, &key, leftover.queue, exit);
        }
    }
    while let Some(((at, _), id)) = state.running.index.stopping.first_key_value()
        && *at <= now
    {
        placed::set_stopping(state, &id.clone(), |gang, _| {
            let mut stopping = gang.stopping.take()?;
            stopping.end = None;
            Some(stopping)
        });
    }
    while let Some((_, id)) = state.nominations.expiries.first().filter(|it| it.0 <= now) {
        waiting::requeue(state, &id.clone());
    }
}
