//! Watches: the stream of one table's changes, as the faults in force let it through.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Shared;
use super::call::Call;
use super::failure::{Failure, Outcome, Problems};
use super::faults::{OpenWatch, WatchFault};
use super::kind::Kind;
use super::object::{Key, Object, View, render};
use super::selector::Selector;
use super::store::{Change, Store};
use crate::json::put;

const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
const DEFAULT_TIMEOUT: u32 = 1800;

enum Event {
    Object(&'static str, Arc<Object>),
    /// The object's last state, under the version at which it went.
    Deleted(Arc<Object>, u64),
    Bookmark {
        version: u64,
        ends_list: bool,
    },
    Error(Failure),
    End,
}

/// What the store sends to one watch, before any fault.
pub(super) struct Feed {
    kind: Arc<Kind>,
    view: View,
    selector: Selector,
    /// Changes up to this version are not sent.
    after: u64,
    changes: UnboundedReceiver<Change>,
    /// Each with the time at which it happened.
    queue: VecDeque<(Instant, Event)>,
    next_bookmark: Option<Instant>,
    deadline: Instant,
}

impl Store {
    pub(super) fn watch(&mut self, call: &Call, kind: &Arc<Kind>) -> Outcome<Feed> {
        let streaming = call.flag("sendInitialEvents");
        let mut problems = Problems::default();
        if call.query.contains_key("sendInitialEvents")
            != (call.param("resourceVersionMatch") == "NotOlderThan")
        {
            problems.forbidden(
                "resourceVersionMatch",
                "NotOlderThan and sendInitialEvents go together",
            );
        }
        problems.into_outcome(kind, "")?;

        let asked = call
            .number::<u64>("resourceVersion")?
            .filter(|&version| version > 0);
        let timeout = call
            .number::<u32>("timeoutSeconds")?
            .filter(|&seconds| seconds > 0);
        let (sender, changes) = unbounded_channel();
        let now = Instant::now();
        let mut feed = Feed {
            kind: kind.clone(),
            view: call.view(),
            selector: Selector::of(call, kind)?,
            after: asked.unwrap_or_default(),
            changes,
            queue: VecDeque::new(),
            next_bookmark: call
                .flag("allowWatchBookmarks")
                .then_some(now + BOOKMARK_EVERY),
            deadline: now + Duration::from_secs(timeout.unwrap_or(DEFAULT_TIMEOUT).into()),
        };
        let table = &self.tables[&kind.table];
        if streaming && !self.streaming_lists {
            let why = "a watch stream was requested by the client but the required storage feature \
                       RequestWatchProgress is disabled";
            feed.fail(Failure::new(500, "InternalError", why));
        } else if let (true, Err(too_large)) = (streaming, self.asked_version(call)) {
            feed.fail(too_large);
        } else if streaming || (asked.is_none() && call.param("sendInitialEvents") != "false") {
            let objects = table.snapshot(self.version, Key::default(), &call.namespace);
            let objects = objects.filter(|object| feed.selector.matches(object));
            feed.queue
                .extend(objects.map(|object| (now, Event::Object("ADDED", object.clone()))));
            if streaming && feed.next_bookmark.is_some() {
                feed.queue.push_back((
                    now,
                    Event::Bookmark {
                        version: self.version,
                        ends_list: true,
                    },
                ));
            }
        } else if let Some(asked) = asked {
            if asked < table.forgotten {
                feed.fail(Failure::expired(format!("{asked} ({})", table.forgotten)));
            } else {
                table
                    .changes_after(asked)
                    .for_each(|change| feed.accept(change.clone()));
            }
        }
        if let Some(table) = self.tables.get_mut(&kind.table) {
            table.watchers.retain(|watcher| !watcher.is_closed());
            table.watchers.push(sender);
        }
        Ok(feed)
    }
}

impl Feed {
    /// Makes an error the next event, and so the last.
    pub fn fail(&mut self, failure: Failure) {
        self.queue
            .push_front((Instant::now(), Event::Error(failure)));
    }

    fn accept(&mut self, change: Change) {
        let selected =
            |object: Option<Arc<Object>>| object.filter(|object| self.selector.matches(object));
        let event = match (selected(change.old), selected(change.new)) {
            _ if change.version <= self.after => return,
            (None, None) => return,
            (None, Some(new)) => Event::Object("ADDED", new),
            (Some(_), Some(new)) => Event::Object("MODIFIED", new),
            (Some(old), None) => Event::Deleted(old, change.version),
        };
        self.queue.push_back((change.at, event));
    }

    /// Waits until an event is queued, and tells when it happened. Cancel-safe.
    async fn ready(&mut self, shared: &Shared) -> Instant {
        loop {
            if let Some((happened, _)) = self.queue.front() {
                return *happened;
            }
            let wake = self
                .next_bookmark
                .map_or(self.deadline, |next| next.min(self.deadline));
            tokio::select! {
                biased;
                () = sleep_until(wake) => self.tick(shared),
                change = self.changes.recv() => match change {
                    Some(change) => self.accept(change),
                    None => self.queue.push_back((Instant::now(), Event::End)),
                },
            }
        }
    }

    fn tick(&mut self, shared: &Shared) {
        let now = Instant::now();
        // Under the lock, so that the bookmark follows every change that it covers.
        let store = shared.store.lock();
        while let Ok(change) = self.changes.try_recv() {
            self.accept(change);
        }
        if let Some(next) = &mut self.next_bookmark {
            *next = now + BOOKMARK_EVERY;
            if store.version >= self.after {
                self.queue.push_back((
                    now,
                    Event::Bookmark {
                        version: store.version,
                        ends_list: false,
                    },
                ));
            }
        }
        if now >= self.deadline {
            self.queue.push_back((now, Event::End));
        }
    }

    /// Has the next event's object converted, if that takes a webhook.
    async fn convert_next(&mut self, shared: &Shared) {
        if let Some((_, Event::Object(_, object) | Event::Deleted(object, _))) = self.queue.front()
            && let Err(failure) = shared.convert_watched(&self.kind, object).await
        {
            self.fail(failure);
        }
    }

    fn pop_line(&mut self) -> Option<Bytes> {
        let (kind, view) = (&self.kind, self.view);
        let (label, object) = match self.queue.pop_front()?.1 {
            Event::End => return None,
            Event::Object(label, object) => (label, object.render(kind, view)),
            Event::Deleted(object, version) => {
                let mut value = object.value(kind);
                put(&mut value, "metadata.resourceVersion", version.to_string());
                ("DELETED", render(value, view))
            }
            Event::Bookmark { version, ends_list } => {
                let mut value = json!({"kind": kind.name, "apiVersion": kind.api_version()});
                put(&mut value, "metadata.resourceVersion", version.to_string());
                if ends_list {
                    put(
                        &mut value,
                        "metadata.annotations",
                        json!({"k8s.io/initial-events-end": "true"}),
                    );
                }
                ("BOOKMARK", render(value, view))
            }
            Event::Error(failure) => {
                self.queue.push_front((Instant::now(), Event::End));
                ("ERROR", failure.to_status().to_string())
            }
        };
        Some(format!("{{\"type\":\"{label}\",\"object\":{object}}}\n").into())
    }
}

struct Delivery {
    shared: Arc<Shared>,
    feed: Feed,
    open: Arc<OpenWatch>,
    faults_changed: watch::Receiver<()>,
}

pub(super) fn deliver(
    shared: Arc<Shared>,
    feed: Feed,
    open: Arc<OpenWatch>,
) -> impl Stream<Item = io::Result<Bytes>> {
    let faults_changed = shared.faults_changed.subscribe();
    let delivery = Delivery {
        shared,
        feed,
        open,
        faults_changed,
    };
    futures::stream::try_unfold(delivery, async |mut delivery| {
        Ok(delivery.next_line().await?.map(|line| (line, delivery)))
    })
}

impl Delivery {
    async fn next_line(&mut self) -> io::Result<Option<Bytes>> {
        // Chaos gets one draw for each event, once it is there.
        let mut paused_until = None;
        loop {
            self.faults_changed.mark_unchanged();
            let fate = self.open.fate.lock().take();
            match fate {
                Some(WatchFault::Close) => return Ok(None),
                Some(WatchFault::Drop) => return Err(io::ErrorKind::ConnectionReset.into()),
                Some(WatchFault::Hang) => std::future::pending().await,
                Some(WatchFault::Expire) => {
                    self.feed.fail(Failure::expired("the watch fell behind"));
                    return Ok(self.feed.pop_line());
                }
                None => {}
            }
            let happened = tokio::select! {
                biased;
                _ = self.faults_changed.changed() => continue,
                happened = self.feed.ready(&self.shared) => happened,
            };
            let due = {
                let mut faults = self.shared.faults.lock();
                let Some(pause) = paused_until.or_else(|| faults.disturb(&self.open)) else {
                    continue;
                };
                paused_until = Some(pause);
                let pause = if faults.is_chaotic(&self.open) {
                    pause
                } else {
                    happened
                };
                faults
                    .lag(&self.open)
                    .and_then(|lag| happened.checked_add(lag))
                    .map(|due| due.max(pause))
            };
            match due {
                Some(due) if due <= Instant::now() => {
                    self.feed.convert_next(&self.shared).await;
                    return Ok(self.feed.pop_line());
                }
                Some(due) => {
                    drop(tokio::time::timeout_at(due, self.faults_changed.changed()).await)
                }
                None => drop(self.faults_changed.changed().await),
            }
        }
    }
}
