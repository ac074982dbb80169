//! Waits out the delays in kube-runtime's actions.
//!
//! An action keeps its delay private, and only kube-runtime's `applier` can read it. So one runs here,
//! over a placeholder for each waiting key: its first call returns the action, and its second, which
//! comes when the delay is over, wakes the key.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use foldhash::HashMap;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use k8s_openapi::api::core::v1::ConfigMap;
use kube_client::core::PartialObjectMeta;
use kube_runtime::controller::{Action, Config, applier};
use kube_runtime::reflector::ObjectRef;
use kube_runtime::reflector::store::Writer;
use kube_runtime::watcher::Event;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::{Key, Trigger};

type Placeholder = PartialObjectMeta<ConfigMap>;

pub(super) struct Timers {
    waiting: Arc<Mutex<Waiting>>,
    calls: UnboundedSender<ObjectRef<Placeholder>>,
    _applier: AbortOnDropHandle<()>,
}

struct Waiting {
    /// Each key that waits, with its action until the applier has fetched it.
    actions: HashMap<Key, Option<Action>>,
    /// Has a placeholder for exactly those keys. The applier drops a timer that has none.
    placeholders: Writer<Placeholder>,
}

fn placeholder(key: &Key) -> Placeholder {
    let mut placeholder = Placeholder::default();
    placeholder.metadata.name = Some(key.name().into());
    placeholder.metadata.namespace = key.namespace().map(String::from);
    placeholder
}

impl Waiting {
    fn forget(&mut self, key: &Key) {
        if self.actions.remove(key).is_some() {
            self.placeholders
                .apply_watcher_event(&Event::Delete(placeholder(key)));
        }
    }
}

impl Timers {
    pub fn start(trigger: Trigger) -> Self {
        let mut placeholders = Writer::default();
        placeholders.apply_watcher_event(&Event::InitDone);
        let store = placeholders.as_reader();
        let actions = HashMap::default();
        let waiting = Arc::new(Mutex::new(Waiting {
            actions,
            placeholders,
        }));
        let call = move |placeholder: Arc<Placeholder>, waiting: Arc<Mutex<Waiting>>| {
            let (key, mut waiting) = (Key::of(&*placeholder), waiting.lock());
            let action = waiting.actions.get_mut(&key).map(Option::take);
            if action == Some(None) {
                waiting.forget(&key);
                trigger.wake(key);
            }
            ready(Ok::<_, Infallible>(
                action.flatten().unwrap_or(Action::await_change()),
            ))
        };
        let (calls, asked) = unbounded();
        let (asked, never) = (
            asked.map(Ok::<_, Infallible>),
            |_, it: &Infallible, _| match *it {},
        );
        let results = applier(
            call,
            never,
            waiting.clone(),
            store,
            asked,
            Config::default(),
        );
        // Its spans would speak of reconciling ConfigMaps that do not exist.
        let run = results
            .for_each(|_| ready(()))
            .with_subscriber(NoSubscriber::new());
        Self {
            waiting,
            calls,
            _applier: AbortOnDropHandle::new(tokio::spawn(run)),
        }
    }

    /// Replaces the key's timer.
    pub fn set(&self, key: &Key, action: Option<Action>) {
        let mut waiting = self.waiting.lock();
        let Some(action) = action else {
            return waiting.forget(key);
        };
        // If the last action has not been fetched, a call is on its way already.
        let is_asked = matches!(
            waiting.actions.insert(key.clone(), Some(action)),
            Some(Some(_))
        );
        if !is_asked {
            let placeholder = placeholder(key);
            let reference = ObjectRef::from_obj(&placeholder);
            waiting
                .placeholders
                .apply_watcher_event(&Event::Apply(placeholder));
            // The applier, which has the receiver, runs for as long as `self` lives.
            let _ = self.calls.unbounded_send(reference);
        }
    }
}
