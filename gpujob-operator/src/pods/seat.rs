//! Keeps the board's picture of one gang in line with its pods, and says what to do next. No I/O.
//!
//! A gang's running pods are one placed gang to the scheduler, so that they are preempted together.
//! Pods that join them later, such as replacements, wait under a second id and are merged once bound.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::{Gang, GangId, Member, PendingVolumeClaim, Placement, Stop};
use gpu_types::cluster::Pod;
use reconcile_core::Key;
use tokio::time::Instant;

use super::members::{Members, gang_of};
use super::records::{self, Admitted, Plan};
use crate::board::{Desk, Keeper, Standing, State};
use crate::clock;
use crate::why::Why;

/// What remains to be done for a gang.
pub(super) enum Step<'a> {
    /// Nothing, until it is woken.
    Rest,
    /// The first `batch` waiting pods are in line under `id`, if there is one.
    Wait {
        why: Why,
        id: Option<GangId>,
        batch: usize,
    },
    Provision(Vec<PendingVolumeClaim>),
    /// Bind these, as [`Seat::start`] says.
    Bind(Vec<&'a Pod>),
    Stop(Stop),
}

/// A placement that is being carried out.
pub(super) struct Start {
    pub id: GangId,
    pub plan: Plan,
    pub admitted: Admitted,
    /// Whether some of its pods are bound.
    pub begun: bool,
    pub since: Instant,
}

/// What the board has been told of one gang.
#[derive(Default)]
pub(super) struct Seat {
    /// The gang's id, and the one for pods that join it.
    ids: Option<[GangId; 2]>,
    /// The running pods, as they were last confirmed.
    held: Option<Gang>,
    queued: Option<Box<Gang>>,
    pub start: Option<Box<Start>>,
    /// Nodes that refused a binding.
    pub shunned: Vec<String>,
    /// After a failed start, it stays out of line until then, for that reason.
    pause: Option<Box<(Instant, Why)>>,
}

/// One look at one gang.
pub(super) struct Look<'a> {
    pub key: &'a Key,
    pub members: &'a Members<'a>,
    pub desk: &'a Arc<Desk>,
}

impl Look<'_> {
    /// Pods that are being deleted are no part of the gang any more, but still hold its queue's GPUs.
    pub fn charge_leaving(&self, board: &mut State) {
        for pod in &self.members.leaving {
            if let Some(admitted) = Admitted::of(pod) {
                board.scheduler().report_stopping(pod, &admitted.queue);
            }
        }
    }

    fn gang(&self, id: &GangId, pods: &[&Pod]) -> Result<Gang, Why> {
        let name = self.key.to_string();
        let gang = Gang::from_members(id.clone(), &name, pods, &self.members.running);
        gang.map_err(|reason| Why::from(&reason))
    }
}

impl Seat {
    pub fn advance<'a>(&mut self, board: &mut State, look: &Look<'a>) -> Step<'a> {
        let Some([id, joining]) = self.enter(board, look) else {
            return Step::Rest;
        };
        self.review_start(board, look, &id);
        if self.start.as_ref().is_none_or(|start| start.id != id) {
            self.hold(board, look, &id);
            if let Some(stop) = board.stop_order(&id).filter(|_| self.held.is_some()) {
                return Step::Stop(stop);
            }
        }
        if self.start.is_none() {
            let alone = look.members.running.is_empty();
            if let Some(step) = self.queue(board, look, if alone { &id } else { &joining }, None) {
                return step;
            }
        }
        self.check_start(board, look)
    }

    /// After a change of leader: holds what the running pods have, and what was planned with them.
    pub fn recover_placed(&mut self, board: &mut State, look: &Look) {
        let Some([id, joining]) = self.enter(board, look) else {
            return;
        };
        self.hold(board, look, &id);
        let Members {
            running, waiting, ..
        } = look.members;
        let unfinished = running.iter().rev().find_map(|pod| {
            let mut plan = Plan::of(pod)?;
            plan.keep(waiting);
            (plan.size() > 0).then_some((plan, Admitted::of(pod)?))
        });
        if let Some((plan, admitted)) = unfinished {
            self.start = Some(Box::new(Start {
                id: joining.clone(),
                plan,
                admitted: admitted.clone(),
                begun: true,
                since: Instant::now(),
            }));
            self.check_start(board, look);
            (board.scheduler()).restore_admission(&joining, &admitted.admission());
        }
    }

    /// After that, once all that runs is known: puts the waiting pods in line, with their promise.
    pub fn recover_waiting(&mut self, board: &mut State, look: &Look) {
        if let (Some([id, joining]), None) = (self.ids.clone(), &self.start) {
            let alone = look.members.running.is_empty();
            let mut waiting = look.members.waiting.iter();
            let promise = waiting.find_map(|pod| records::reservation(pod));
            self.queue(board, look, if alone { &id } else { &joining }, promise);
        }
    }

    pub fn id(&self) -> Option<&GangId> {
        self.ids.as_ref().map(|[id, _]| id)
    }

    /// Whether the board has yet to be told of some running pods.
    pub fn lags(&self, members: &Members) -> bool {
        members.stranded > 0 || (self.held.is_none() && !members.running.is_empty())
    }

    /// How long it still stays out of line.
    pub fn pause(&self) -> Option<Duration> {
        clock::left_until(self.pause.as_ref()?.0)
    }

    /// Notes that all bindings have landed. The next look sees them, but may be far down the queue.
    /// Pods that joined others keep their start until then, to be merged.
    pub fn bound(&mut self) {
        if self.start.as_ref().map(|start| &start.id) == self.id() {
            self.start = None;
            self.shunned.clear();
        }
    }

    /// Gives up the start. The next look, which sees every binding made so far, frees its places.
    pub fn set_back(&mut self, why: Why, pause: Duration) {
        self.pause = Some(Box::new((Instant::now() + pause, why)));
    }

    /// Gives up all that the gang holds. It keeps its place in line.
    pub fn withdraw(&mut self, board: &mut State) {
        self.ids.iter().flatten().for_each(|id| board.withdraw(id));
        (self.held, self.queued, self.start) = (None, None, None);
    }

    /// Makes the gang known to the board, or forgotten if it has no pods to speak of.
    fn enter(&mut self, board: &mut State, look: &Look) -> Option<[GangId; 2]> {
        let oldest = look
            .members
            .active()
            .min_by_key(|pod| pod.creation_timestamp);
        let id = match (gang_of(look.key), oldest) {
            // Those who replace its evicted pods inherit their place in line.
            (Some(_), None) if !look.members.leaving.is_empty() => {
                self.withdraw(board);
                return None;
            }
            (_, None) => None,
            (Some(_), _) => Some(look.key.to_string()),
            (None, Some(pod)) => Some(pod.uid.clone()),
        };
        if self.id().map(|id| &**id) != id.as_deref() {
            let old = std::mem::take(self).ids;
            old.iter().flatten().for_each(|id| board.forget(id));
            let id = GangId::from(id?);
            let ids = match gang_of(look.key) {
                Some(_) => [id.clone(), format!("{id}+").into()],
                // Nobody joins a lone pod.
                None => [id.clone(), id],
            };
            for id in &ids {
                let (desk, key) = (look.desk.clone(), look.key.clone());
                board.enter(id.clone(), Keeper { desk, key }, records::created(oldest?));
            }
            self.ids = Some(ids);
        }
        self.ids.clone()
    }

    /// Ends a start that is done, or that cannot go on.
    fn review_start(&mut self, board: &mut State, look: &Look, id: &GangId) {
        let paused = self.pause().is_some();
        let Some(start) = &mut self.start else { return };
        let planned = |pod: &&Pod| start.plan.node_of(pod).is_some();
        let pods: Vec<_> = look.members.active().filter(planned).collect();
        let bound = pods.iter().filter(|pod| pod.node_name.is_some()).count();
        start.begun |= bound > 0;
        let whole = pods.len() == start.plan.size();
        let stopped = board.view().stopping(&start.id).is_some();
        if bound < pods.len() && (whole || start.begun) && !paused && !stopped {
            start.plan.keep(&pods);
            return;
        }
        if start.id != *id || bound == 0 {
            board.withdraw(&start.id);
        }
        if start.id == *id && !(whole && bound == pods.len()) {
            self.held = None;
        }
        if bound == pods.len() {
            self.shunned.clear();
        }
        self.start = None;
    }

    /// Confirms the running pods as the placed gang `id`, if they have changed.
    fn hold(&mut self, board: &mut State, look: &Look, id: &GangId) {
        let starting = |pod: &Pod| self.start.iter().any(|s| s.plan.node_of(pod).is_some());
        let mut pods = look.members.running.clone();
        pods.retain(|pod| !starting(pod));
        let gang = (!pods.is_empty()).then(|| look.gang(id, &pods).ok());
        let Some(gang) = gang.flatten() else {
            if self.held.take().is_some() {
                board.withdraw(id);
            }
            return;
        };
        if self.held.as_ref().is_some_and(|held| is_same(held, &gang)) {
            return;
        }
        self.queued.take_if(|queued| queued.id() == id);
        let nodes = gang.members().iter().filter_map(Member::node_name);
        let placement = Placement::recorded(nodes, None);
        let confirmed = matches!(board.confirm(gang.clone(), &placement), Some(Ok(_)));
        self.held = confirmed.then_some(gang);
        if let Some(mut admitted) = pods.iter().find_map(|pod| Admitted::of(pod)) {
            // Pods that join on borrowed GPUs must not come under the first one's shield.
            admitted.shielded =
                (pods.iter()).all(|pod| Admitted::of(pod).is_some_and(|it| it.shielded));
            (board.scheduler()).restore_admission(id, &admitted.admission());
        }
        board
            .scheduler()
            .report_bound(id, Admitted::start_of(pods[0]));
    }

    /// Keeps the next batch in line under `id`. Returns `None` once it has a start.
    fn queue<'a>(
        &mut self,
        board: &mut State,
        look: &Look<'a>,
        id: &GangId,
        promise: Option<&str>,
    ) -> Option<Step<'a>> {
        let gang = (!look.members.waiting.is_empty()).then(|| self.next_batch(board, look, id));
        let wanted = gang.as_ref().and_then(|gang| gang.as_ref().ok());
        if let Some(old) = self
            .queued
            .take_if(|old| Some(old.id()) != wanted.map(Gang::id))
        {
            board.withdraw(old.id());
        }
        let gang = match gang {
            None => return Some(Step::Rest),
            Some(Ok(gang)) => gang,
            Some(Err(why)) => {
                let (id, batch) = (None, 0);
                return Some(Step::Wait { why, id, batch });
            }
        };
        match board.standing(id) {
            Standing::Offered(placement) if self.queued.as_deref() == Some(&gang) => {
                return self.accept(board, look, &gang, &placement);
            }
            // Those nodes get another chance when no other will do.
            Standing::Waiting(_) if !self.shunned.is_empty() => {
                self.shunned.clear();
                return self.queue(board, look, id, None);
            }
            Standing::Waiting(reason) if self.queued.as_deref() == Some(&gang) => {
                let why = Why::waiting(&reason, board.obstacle(id));
                let (id, batch) = (Some(id.clone()), gang.members().len());
                return Some(Step::Wait { why, id, batch });
            }
            Standing::Submitted if self.queued.as_deref() == Some(&gang) => {
                return Some(Step::Rest);
            }
            _ => {}
        }
        match promise {
            Some(promise) => board.restore_waiting(gang.clone(), promise),
            None => board.submit(gang.clone()),
        }
        self.queued = Some(Box::new(gang));
        Some(Step::Rest)
    }

    fn next_batch(&self, board: &mut State, look: &Look, id: &GangId) -> Result<Gang, Why> {
        if let Some((_, why)) = self.pause.as_deref().filter(|_| self.pause().is_some()) {
            return Err(why.clone());
        }
        let mut gang = look.gang(id, look.members.batch(look.key)?)?;
        if let Some(peer) = look.members.running.first() {
            let mut policy = gang.terms().clone();
            let queue = Admitted::of(peer).map(|admitted| admitted.queue.into());
            policy.queue = queue.or(policy.queue);
            let node = peer.node_name.as_deref().unwrap_or_default();
            gang = board.view().confined_beside(gang.with_terms(policy), node);
        }
        Ok(match &self.shunned[..] {
            [] => gang,
            nodes => gang.avoiding(nodes),
        })
    }

    fn accept<'a>(
        &mut self,
        board: &mut State,
        look: &Look<'a>,
        gang: &Gang,
        placement: &Placement,
    ) -> Option<Step<'a>> {
        let id = gang.id();
        let Some(admission) = board.view().admission(id) else {
            return Some(Step::Rest);
        };
        board.accept(id);
        let peer = look.members.running.first();
        let mut admitted = peer.and_then(|pod| Admitted::of(pod));
        if let Some(admitted) = &mut admitted {
            admitted.shielded &= admission.shielded;
        }
        let fresh = || Admitted::new(gang_of(look.key), &admission, clock::now());
        self.queued = None;
        self.start = Some(Box::new(Start {
            id: id.clone(),
            plan: Plan::new(gang, placement),
            admitted: admitted.unwrap_or_else(fresh),
            begun: false,
            since: Instant::now(),
        }));
        None
    }

    /// Checks the start against the cluster as it is now: another scheduler may have taken the room.
    fn check_start<'a>(&mut self, board: &mut State, look: &Look<'a>) -> Step<'a> {
        let is_first = self.start.as_ref().map(|start| &start.id) == self.id();
        let Some(start) = &mut self.start else {
            return Step::Rest;
        };
        let planned = |pod: &&Pod| start.plan.node_of(pod).is_some();
        let mut pods: Vec<_> = look.members.active().filter(planned).collect();
        let checked = look.gang(&start.id, &pods).and_then(|gang| {
            let (placement, held) = (start.plan.placement(&gang), gang.clone());
            let confirmed = board.confirm(gang, &placement).transpose();
            let claims = confirmed.map_err(|reason| Why::from(&reason))?;
            Ok((claims.unwrap_or_default(), held))
        });
        match checked {
            Ok((claims, _)) if !claims.is_empty() => Step::Provision(claims),
            Ok((_, held)) => {
                if is_first {
                    if !start.begun {
                        start.admitted.restart(clock::now());
                    }
                    board
                        .scheduler()
                        .report_bound(&start.id, start.admitted.start());
                    self.held = Some(held);
                }
                pods.retain(|pod| pod.node_name.is_none());
                Step::Bind(pods)
            }
            Err(_) => {
                board.withdraw(&start.id);
                self.held.take_if(|_| is_first);
                self.start = None;
                look.desk.trigger.wake(look.key.clone());
                Step::Rest
            }
        }
    }
}

/// Whether the two have the same pods and the same policy.
fn is_same(one: &Gang, other: &Gang) -> bool {
    fn uids(gang: &Gang) -> BTreeSet<&str> {
        gang.members().iter().map(Member::uid).collect()
    }
    one.terms() == other.terms() && uids(one) == uids(other)
}
