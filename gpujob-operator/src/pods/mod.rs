//! The controller for pods that others made with `schedulerName: gpujob`, one gang at a time.
//!
//! `members` says which pods make a gang, `seat` what the board makes of them, and `act` sends
//! the requests. Everything that must outlive a crash is in `records`.

mod act;
pub(crate) mod condition;
mod members;
mod records;
mod seat;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use gpu_types::cluster::Pod;
use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use kube::{Client, Resource};
use parking_lot::Mutex;
use reconcile_core::{
    Action, Context, Controller, Event, Key, Manager, Reconciler, Result, async_trait,
};
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::Instant;

use self::act::Act;
use self::condition::Teller;
use self::members::{Members, gang_key};
use self::seat::{Look, Seat};
use crate::autoscale::Wants;
use crate::board::{Board, Desk, State};
use crate::caches::Caches;
use crate::requests::allow;

/// How many gangs are reconciled at once, and so how many lone pods' Bindings are in flight.
const CONCURRENCY: usize = 64;

/// How often a gang looks whether the missing node of one of its pods has appeared.
const MISSING_NODE_POLL: Duration = Duration::from_secs(30);

pub(crate) struct PodController {
    caches: Arc<Caches>,
    board: Arc<Board>,
    wants: Arc<Wants>,
    desk: Arc<Desk>,
    /// Only a gang's own reconcile takes the inner lock, so it is never contended.
    notes: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<Notes>>>>,
}

/// What is remembered of a gang between reconciles.
#[derive(Default)]
struct Notes {
    seat: Seat,
    teller: Teller,
    /// Since when some of its pods run while those that it lacks wait.
    partial_since: Option<Instant>,
}

impl PodController {
    pub fn install(
        manager: &mut Manager,
        caches: Arc<Caches>,
        board: Arc<Board>,
        wants: Arc<Wants>,
    ) -> Arc<Self> {
        // A gang is no object, so its keys come from the second source alone.
        let controller = Controller::new("pods", caches.pods.filter(|_| false))
            .watches(caches.pods.filter(matters), gang_key)
            .concurrency(CONCURRENCY)
            .timeout(crate::LONGEST_RECONCILE)
            .rate_limiter(crate::RETRIES);
        let by_gang = (caches.pods).index(|pod| gang_key(pod).map(|key| key.to_string()));
        let pods = Arc::new(Self {
            desk: Arc::new(Desk {
                trigger: controller.trigger(),
                pods: Box::new(move |key| by_gang.get(&key.to_string())),
            }),
            notes: Mutex::default(),
            caches,
            board,
            wants,
        });
        manager.add(controller, Shared(pods.clone()));
        pods
    }

    /// Tells a new leader's board of the gangs that run, or were being bound.
    pub fn recover_placed(&self, board: &mut State) {
        self.recover(board, |seat, board, look| {
            look.charge_leaving(board);
            seat.recover_placed(board, look);
        });
    }

    /// Puts all waiting gangs in line before the first decision, so that the oldest goes first.
    pub fn recover_waiting(&self, board: &mut State) {
        self.recover(board, Seat::recover_waiting);
    }

    fn recover(&self, board: &mut State, recover: fn(&mut Seat, &mut State, &Look)) {
        let pods = self.caches.pods.list();
        let keys: BTreeSet<_> = pods.iter().filter_map(|pod| gang_key(pod)).collect();
        for key in &keys {
            let pods = (self.desk.pods)(key);
            let members = Members::new(&pods, |node| self.caches.node_exists(node));
            let look = self.look(key, &members);
            // A reconcile takes the lock only once the board is open.
            if let Ok(mut notes) = self.notes_of(key).try_lock() {
                recover(&mut notes.seat, board, &look);
            }
        }
    }

    fn look<'a>(&'a self, key: &'a Key, members: &'a Members) -> Look<'a> {
        let desk = &self.desk;
        Look { key, members, desk }
    }

    fn notes_of(&self, key: &Key) -> Arc<tokio::sync::Mutex<Notes>> {
        self.notes.lock().entry(key.clone()).or_default().clone()
    }

    async fn reconcile(&self, cx: &Context<'_>) -> Result<Action> {
        self.board.opened().await;
        let notes = self.notes_of(cx.key());
        let mut notes = notes.lock().await;
        let pods = (self.desk.pods)(cx.key());
        let members = Members::new(&pods, |node| self.caches.node_exists(node));
        let (seat, look) = (&mut notes.seat, self.look(cx.key(), &members));
        let advance = |board: &mut State| {
            let step = seat.advance(board, &look);
            look.charge_leaving(board);
            step
        };
        let step = self.board.with(advance).await;
        let poll = seat.lags(&members).then_some(MISSING_NODE_POLL);
        if seat.id().is_none() {
            self.notes.lock().remove(cx.key());
        }
        let mut act = Act {
            members: &members,
            notes: &mut notes,
            board: &self.board,
            wants: &self.wants,
            cx,
        };
        let again = act.on(step).await?.into_iter().chain(poll).min();
        Ok(again.map_or(Action::done(), Action::requeue_after))
    }
}

struct Shared(Arc<PodController>);

#[async_trait]
impl Reconciler for Shared {
    type Object = Pod;

    async fn reconcile(&self, _: Arc<Pod>, cx: &Context<'_>) -> Result<Action> {
        self.0.reconcile(cx).await
    }

    async fn absent(&self, cx: &Context<'_>) -> Result<Action> {
        self.0.reconcile(cx).await
    }
}

/// Leaves out what the kubelet reports of a pod while it runs.
fn matters(event: &Event<Pod>) -> bool {
    let Event::Updated { old, new, .. } = event else {
        return true;
    };
    old.node_name.is_none()
        || old.has_ended() != new.has_ended()
        || old.deletion_timestamp != new.deletion_timestamp
        || old.labels != new.labels
        || old.annotations != new.annotations
        || old.owner != new.owner
}

/// A pod that is gone or has changed is no error, since its event brings another reconcile.
async fn patch(
    client: &Client,
    pod: &Pod,
    subresource: Option<&str>,
    patch: &Value,
) -> Result<(), kube::Error> {
    let pods = Request::new(core::Pod::url_path(&(), Some(&pod.namespace)));
    let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
    let request = match subresource {
        Some(subresource) => pods.patch_subresource(subresource, &pod.name, &params, &patch),
        None => pods.patch(&pod.name, &params, &patch),
    };
    let request = request.map_err(kube::Error::BuildRequest)?;
    allow::<IgnoredAny>(&[404, 409], client.request(request).await).map(drop)
}
