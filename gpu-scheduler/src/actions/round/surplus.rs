//! Notes which queues have less than their part of the surplus, and since when.

use std::time::Duration;

use crate::{
    imbalances::Gap,
    quota::{Ask, QueueId, Tree},
    state::{State, waiting},
};

/// A review looks at every queue. So with many, it pauses this long for each, up to `MAX_PAUSE`.
const PAUSE_A_QUEUE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MANY_QUEUES: usize = 32;

/// Starts and stops each queue's clock. Returns, by queue, the highest share among its children, or
/// nothing while it pauses.
pub fn review(state: &mut State) -> Vec<f64> {
    if !state.quota.has_queues() || state.pending.groups().waiting == 0 {
        state.imbalances.clear();
        return Vec::new();
    }
    let (quota, backlog) = (&state.quota, &mut state.backlog);
    let pause = (PAUSE_A_QUEUE * quota.id_limit() as u32).min(MAX_PAUSE);
    let next = state.imbalances.reviewed_at.saturating_add(pause);
    if quota.id_limit() > MANY_QUEUES && backlog.has_decided && state.now < next {
        backlog.next_evening_out = Some(next);
        return Vec::new();
    }
    let highest = |id: QueueId| {
        let shares = quota[id].children.iter().map(|child| quota.share(*child));
        shares.fold(0.0, f64::max)
    };
    let highest = Vec::from_iter((0..quota.id_limit()).map(highest));
    let (now, period) = (state.now, state.settings.even_out_after);
    for queue in 0..highest.len() {
        let least = waiting::update_queue_charges(state, queue);
        match least.and_then(|it| gap(&state.quota, Ask::new(queue, &it), &highest)) {
            Some(gap) => {
                let since = lasted_since(state, queue);
                state.imbalances.observe(queue, gap, since, now, period);
            }
            None => state.imbalances.end(queue),
        }
    }
    state.backlog.next_evening_out = state.imbalances.end_review(now, period);
    highest
}

/// When an imbalance began that is found only now. A new leader cannot tell, and starting the clock anew
/// would let frequent restarts put the evening out off for ever.
fn lasted_since(state: &State, queue: QueueId) -> Duration {
    let groups = state.pending.groups();
    let submitted = groups.of_queue(queue).map(|(_, id)| groups[id].order().1.0);
    let since = (!state.backlog.has_decided).then(|| submitted.min());
    since.flatten().unwrap_or(state.now).min(state.now)
}

/// The gap at a queue of a charge's path that the charge would leave with a lower share than a sibling.
pub fn gap(quota: &Tree, ask: Ask, highest: &[f64]) -> Option<Gap> {
    let rivals = quota
        .path(ask.queue)
        .map(|at| (at, highest[quota[at].parent]));
    let above = rivals.filter(|(at, highest)| quota.share_with(*at, ask) < *highest);
    let (at, highest) = above.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(Gap {
        own: quota.share(at),
        rival: highest,
    })
}
