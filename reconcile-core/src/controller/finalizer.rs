//! Puts a controller's finalizer on its objects, takes it off again, and reports those that keep it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use kube_client::core::ObjectMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::{Action, Context, Reconciler};
use crate::cache::Uid;
use crate::error::Result;
use crate::informer::Untyped;
use crate::key::Key;
use crate::recorder::{Recorder, Severity};
use crate::wire::{JSON_PATCH, MERGE_PATCH, ResourceType, call};

pub(super) struct Finalizer<T> {
    name: String,
    objects: Arc<Untyped>,
    metadata: fn(&T) -> &ObjectMeta,
    /// How long an object may take to be finalized before it is reported.
    pub patience: Duration,
    /// The objects for which `finalize` has been called and has not finished.
    finalizing: Mutex<BTreeMap<Key, Finalizing>>,
}

struct Finalizing {
    uid: String,
    since: Instant,
    /// What the last call came to.
    state: &'static str,
    is_logged: bool,
}

impl<T> Finalizer<T> {
    pub fn new(name: String, objects: Arc<Untyped>, metadata: fn(&T) -> &ObjectMeta) -> Self {
        Self {
            name,
            objects,
            metadata,
            patience: Duration::MAX,
            finalizing: Mutex::default(),
        }
    }

    fn note(&self, key: &Key, metadata: &ObjectMeta, state: &'static str) {
        let uid = metadata.uid.clone().unwrap_or_default();
        let mut finalizing = self.finalizing.lock();
        let known = finalizing.remove(key).filter(|known| known.uid == uid);
        let (since, is_logged) =
            known.map_or((Instant::now(), false), |it| (it.since, it.is_logged));
        finalizing.insert(
            key.clone(),
            Finalizing {
                uid,
                since,
                state,
                is_logged,
            },
        );
    }

    pub fn report_stuck(&self, recorder: &Recorder) -> usize {
        let (name, patience, resource) = (&self.name, self.patience, &self.objects.resource);
        let mut finalizing = self.finalizing.lock();
        finalizing.retain(|key, it| {
            (self.objects.cache.get(key)).is_some_and(|entry| entry.uid == Uid::of(&it.uid))
        });
        let stuck = (finalizing.iter_mut()).filter(|(_, it)| it.since.elapsed() >= patience);
        let report = |(key, it): (&Key, &mut Finalizing)| {
            let message = format!(
                "finalizer {name} has held up the deletion for over {patience:?}: `finalize` {}; \
                 it is removed once `finalize` returns `Action::done()`",
                it.state
            );
            if !std::mem::replace(&mut it.is_logged, true) {
                tracing::warn!(%resource, object = %key, "{message}");
            }
            let object = resource.reference(key, &it.uid);
            recorder.record(object, Severity::Warning, "FinalizerStuck", &message);
        };
        stuck.map(report).count()
    }

    /// `reconcile` runs only once the finalizer is stored, so nothing it makes can be left behind.
    pub async fn run<R>(&self, reconciler: &R, object: Arc<T>, cx: &Context<'_>) -> Result<Action>
    where
        R: Reconciler<Object = T>,
    {
        let metadata = (self.metadata)(&object);
        let resource = &self.objects.resource;
        let finalizers = metadata.finalizers.iter().flatten();
        let present = finalizers.clone().any(|name| *name == self.name);
        match (metadata.deletion_timestamp.is_some(), present) {
            (false, true) => reconciler.reconcile(object.clone(), cx).await,
            (false, false) => {
                let with_ours = finalizers.chain([&self.name]).collect();
                match store(resource, metadata, with_ours, cx).await? {
                    // A predicate may hide this write's event.
                    Some(stored) if stored.contains(&self.name) => {
                        Ok(Action::requeue_after(Duration::ZERO))
                    }
                    Some(_) => Err(format!(
                        "finalizer {} was not stored; look for a webhook that removes it",
                        self.name
                    )
                    .into()),
                    None => Ok(Action::done()),
                }
            }
            (true, true) => {
                self.note(cx.key(), metadata, "fails or does not return");
                let action = reconciler.finalize(object.clone(), cx).await?;
                if action != Action::done() {
                    self.note(cx.key(), metadata, "keeps asking to be called again");
                    return Ok(action);
                }
                let others = finalizers.filter(|name| **name != self.name).collect();
                store(resource, metadata, others, cx).await?;
                self.finalizing.lock().remove(cx.key());
                Ok(action)
            }
            (true, false) => {
                self.finalizing.lock().remove(cx.key());
                Ok(Action::done())
            }
        }
    }
}

#[derive(Deserialize)]
struct Answer {
    metadata: ObjectMeta,
}

/// Replaces the list, on the condition that no one has changed it. Returns the list as stored,
/// unless the object is gone.
async fn store(
    resource: &ResourceType,
    seen: &ObjectMeta,
    finalizers: Vec<&String>,
    cx: &Context<'_>,
) -> Result<Option<Vec<String>>> {
    let (content_type, patch) = match &seen.finalizers {
        // Unlike a version, this condition survives a status that `finalize` wrote.
        Some(before) if !before.is_empty() => {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": seen.uid},
                {"op": "test", "path": "/metadata/finalizers", "value": before},
                {"op": "replace", "path": "/metadata/finalizers", "value": finalizers},
            ]);
            (JSON_PATCH, patch)
        }
        _ => {
            let metadata =
                json!({"resourceVersion": seen.resource_version, "finalizers": finalizers});
            (MERGE_PATCH, json!({"metadata": metadata}))
        }
    };
    let path = resource.object_path(cx.key());
    match call(
        cx.client(),
        Method::PATCH,
        &path,
        Some((content_type, &patch)),
    )
    .await
    {
        Ok(Answer { metadata }) => Ok(Some(metadata.finalizers.unwrap_or_default())),
        Err(kube_client::Error::Api(status)) if status.is_not_found() => Ok(None),
        Err(error) => Err(error.into()),
    }
}
