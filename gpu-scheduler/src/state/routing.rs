//! Which queue a gang belongs to.

use std::time::Duration;

use gpu_types::{GpuQueue, Span, cluster::Labels, names::QUEUE_LABEL};

use super::State;
use crate::{
    model::{Gang, Reason, ReasonKind},
    quota::QueueId,
};

/// The queue of what may be charged to no other. No GpuQueue can have this name.
const NO_QUEUE: &str = "";

/// The name of the queue that a gang asks for, or else its namespace.
pub fn wanted_queue<'a>(state: &'a State, gang: &'a Gang) -> &'a str {
    let named = gang.terms.queue.as_deref();
    named.map_or_else(|| usual_queue(state, &gang.demand.namespace), or_default)
}

fn usual_queue<'a>(state: &'a State, namespace: &str) -> &'a str {
    let labels = state.cluster.namespaces.get(namespace);
    let label = labels.and_then(|it| it.get(QUEUE_LABEL));
    label.map_or(GpuQueue::DEFAULT, or_default)
}

fn or_default(name: &str) -> &str {
    match name {
        "" => GpuQueue::DEFAULT,
        name => name,
    }
}

/// The queue of this name, if it starts gangs of this namespace.
pub fn open_queue(state: &State, name: &str, namespace: &str) -> Result<QueueId, Reason> {
    match state.cluster.namespaces.get(namespace) {
        Some(labels) => state.quota.open_queue(name, namespace, labels),
        None => state.quota.open_queue(name, namespace, &Labels::default()),
    }
}

/// The queue that a gang may wait in, and its [`Entry::length`](crate::pending::Entry::length) there.
pub fn route(state: &State, gang: &Gang) -> Result<(QueueId, Duration), Reason> {
    let terms = &gang.terms;
    if terms.suspended {
        let message = "suspended; set spec.suspend to false to let it start".into();
        return Err(Reason::new(ReasonKind::Suspended, message));
    }
    let name = wanted_queue(state, gang);
    let queue = open_queue(state, name, &gang.demand.namespace)?;
    let max = state.quota[queue].max_time_limit.filter(|_| !terms.service);
    if let Some((limit, max)) = terms.time_limit.zip(max).filter(|(own, max)| own > max) {
        let message = format!(
            "its time limit is {}, and queue {name} allows {}; lower it, or use another queue",
            Span::from(limit),
            Span::from(max)
        );
        return Err(Reason::new(ReasonKind::TimeLimitTooLong, message));
    }
    let limit = terms.time_limit.or(max).unwrap_or(Duration::MAX);
    let grace = terms.grace.min(state.max_grace(queue, terms.service));
    Ok((queue, limit.saturating_add(grace)))
}

/// The queue to charge for pods that run without having been admitted. A tenant can write any name on
/// a pod, so the one that it names counts only if it is for the pod's namespace.
pub fn queue_to_charge(state: &mut State, named: Option<&str>, namespace: &str) -> QueueId {
    let labels = state.cluster.namespaces.get(namespace);
    let labels = labels.cloned().unwrap_or_default();
    let usual = usual_queue(state, namespace).to_owned();
    let mut names = named.map(or_default).into_iter().chain([&*usual]);
    let name = names.find(|name| state.quota.is_for(name, namespace, &labels));
    state.quota.intern(name.unwrap_or(NO_QUEUE))
}
