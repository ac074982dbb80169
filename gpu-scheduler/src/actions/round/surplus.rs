//! Notes which queues have less than their part of the surplus, and since when.

use std::time::Duration;

use crate::{
    precedents::Short,
    quota::{Ask, QueueId, Tree},
    state::{State, waiting},
};

/// For how long a queue evens out before its clock starts again, so that an imbalance that keeps coming
/// back costs one round of evictions in each period.
const EVENING_OUT: Duration = Duration::from_secs(60);

/// A review looks at every queue. So with many, it pauses this long for each, up to `MAX_PAUSE`.
const PAUSE_A_QUEUE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MANY_QUEUES: usize = 32;

/// Starts and stops each queue's clock. Returns, by queue, the highest share among its children, or
/// nothing while it pauses.
pub fn review(state: &mut State) -> Vec<f64> {
    if !state.quota.has_queues() || state.pending.groups().waiting == 0 {
        state.precedents.short.clear();
        return Vec::new();
    }
    let (quota, backlog) = (&state.quota, &mut state.backlog);
    let pause = (PAUSE_A_QUEUE * quota.id_limit() as u32).min(MAX_PAUSE);
    let next = state.precedents.reviewed_at.saturating_add(pause);
    if quota.id_limit() > MANY_QUEUES && backlog.has_decided && state.now < next {
        backlog.next_evening_out = Some(next);
        return Vec::new();
    }
    let highest = |id: QueueId| {
        let shares = quota[id].children.iter().map(|child| quota.share(*child));
        shares.fold(0.0, f64::max)
    };
    let highest = Vec::from_iter((0..quota.id_limit()).map(highest));
    for queue in 0..highest.len() {
        let least = waiting::update_queue_charges(state, queue);
        match least.and_then(|it| rival(&state.quota, Ask::new(queue, &it), &highest)) {
            Some(shares) => keep_time(state, queue, shares),
            None => _ = state.precedents.short.remove(&queue),
        }
    }
    // The queues that have stalled even out together, so that none takes what another is due.
    let (short, after) = (&mut state.precedents.short, state.settings.even_out_after);
    let last = std::mem::replace(&mut state.precedents.reviewed_at, state.now);
    let is_new = |at| last < at && at <= state.now;
    let mut stalls = short.values().map(|it| it.stalled_since);
    if let Some(first) = stalls.find(|since| is_new(since.saturating_add(after))) {
        for it in short.values_mut().filter(|it| it.stalled_since == it.since) {
            it.stalled_since = it.stalled_since.min(first);
            it.evens_out_until = Some(state.now.saturating_add(EVENING_OUT));
        }
    }
    let queues = state.precedents.short.keys();
    let times = queues.filter_map(|queue| state.evens_out_at(*queue));
    // A queue that has stalled may even out at any time, and needs no more wake-ups.
    let times = times.filter(|[_, stalled]| *stalled > state.now).flatten();
    state.backlog.next_evening_out = times.filter(|at| *at > state.now).min();
    highest
}

/// Runs the clocks of a queue whose branch has the share `own`, beside a `rival`'s.
fn keep_time(state: &mut State, queue: QueueId, [own, rival]: [f64; 2]) {
    let (now, groups) = (state.now, state.pending.groups());
    let is_due = (state.evens_out_at(queue)).is_some_and(|[a, b]| a.min(b) <= now);
    let short = state.precedents.short.entry(queue).or_insert_with(|| {
        // A new leader cannot tell for how long that has been so. Starting the clock anew would let
        // frequent restarts put the evening out off for ever.
        let submitted = groups.of_queue(queue).map(|(_, id)| groups[id].order().1.0);
        let since = (!state.backlog.has_decided).then(|| submitted.min());
        let since = since.flatten().unwrap_or(now).min(now);
        Short {
            since,
            stalled_since: since,
            closest: [own, rival],
            rival: (rival, false),
            evens_out_until: None,
        }
    });
    if is_due && *(short.evens_out_until).get_or_insert(now.saturating_add(EVENING_OUT)) < now {
        (short.since, short.evens_out_until) = (now, None);
    }
    short.rival = (rival, short.rival.1 || short.rival.0 != rival);
    let [own_high, rivals_low] = short.closest;
    if (own > own_high || rival < rivals_low) && short.evens_out_until.is_none() {
        (short.stalled_since, short.closest) = (now, [own.max(own_high), rival.min(rivals_low)]);
    }
}

/// Where a charge leaves a queue of its path with a lower share than a sibling has: the present share of
/// that queue, and the highest such sibling's.
pub fn rival(quota: &Tree, ask: Ask, highest: &[f64]) -> Option<[f64; 2]> {
    let rivals = quota
        .path(ask.queue)
        .map(|at| (at, highest[quota[at].parent]));
    let above = rivals.filter(|(at, highest)| quota.share_with(*at, ask) < *highest);
    let (at, highest) = above.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some([quota.share(at), highest])
}
