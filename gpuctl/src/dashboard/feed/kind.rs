//! Follows one kind as far as the user may: in all namespaces or in one, by a watch or else by lists.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt};
use kube::api::{ListParams, WatchParams};
use kube::core::{ListMeta, Request};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::{Access, Key, Source, Update};
use crate::cluster::{Cluster, Failure, Kind};

const PAGE: u32 = 500;
/// The least time between two lists of a kind.
const PAUSE: Duration = Duration::from_secs(2);
/// A pause is at least this many times as long as the list before it, to spare a large cluster.
const REST: u32 = 4;
/// How often a kind that is forbidden or not served is tried again.
const RETRY: Duration = Duration::from_secs(30);
/// The server ends a watch after this long. One that lasts much longer is dead.
const WATCH_SECONDS: u32 = 240;

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Box<RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    resource_version: String,
}

/// An object's key and resource version.
fn identify(object: &RawValue) -> Option<(Key, String)> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Metadata,
    }
    let Head { metadata: it } = serde_json::from_str(object.get()).ok()?;
    Some(((it.namespace, it.name), it.resource_version))
}

/// Where a list has succeeded, and the version to watch from.
struct Position {
    path: String,
    version: String,
}

pub struct Feed {
    cluster: Cluster,
    source: Source,
    updates: mpsc::Sender<Update>,
    /// The resource version of each object that the model has.
    known: HashMap<Key, String>,
}

impl Feed {
    pub fn new(cluster: &Cluster, source: Source, updates: &mpsc::Sender<Update>) -> Self {
        Self {
            cluster: cluster.clone(),
            source,
            updates: updates.clone(),
            known: HashMap::new(),
        }
    }

    /// Starts afresh whenever the cluster has `recovered`, since its connections may be dead.
    pub async fn run(mut self, mut recovered: watch::Receiver<()>) {
        loop {
            recovered.mark_unchanged();
            tokio::select! {
                () = self.round() => {}
                Ok(()) = recovered.changed() => {}
            }
        }
    }

    /// Lists, watches for as long as that works, and waits until the next list is due.
    async fn round(&mut self) {
        let began = Instant::now();
        let (access, position) = match self.list_permitted().await {
            Ok((access, position)) => (Ok(access), position),
            Err(failure) => (Err(failure.to_string()), None),
        };
        let pause = match access {
            Ok(Access::Forbidden | Access::Unserved) => RETRY,
            _ => PAUSE.max(began.elapsed() * REST).min(RETRY),
        };
        let rested = sleep(pause);
        _ = self.updates.send(Update::Listed(self.source, access)).await;
        if let Some(mut position) = position {
            let longest = Duration::from_secs(u64::from(WATCH_SECONDS) + 30);
            loop {
                // A proxy may end every watch at once.
                let paced = sleep(PAUSE / 2);
                let Ok(Some(())) = timeout(longest, self.watch(&mut position)).await else {
                    break;
                };
                paced.await;
            }
        }
        rested.await;
    }

    async fn list_permitted(&mut self) -> Result<(Access, Option<Position>), Failure> {
        let (kinds, has_namespaces) = self.source.kinds();
        let own = self.cluster.namespace().to_owned();
        let scopes = [(None, Access::All), (Some(&*own), Access::Namespace)];
        let mut refusal = Access::Unserved;
        for kind in kinds {
            for (namespace, access) in &scopes[..1 + usize::from(has_namespaces)] {
                match self.list(kind, kind.path(*namespace)).await {
                    Ok(position) => return Ok((*access, Some(position))),
                    Err(failure) if failure.is_forbidden() => refusal = Access::Forbidden,
                    Err(failure) if failure.is_unserved() => break,
                    Err(failure) => return Err(failure),
                }
            }
        }
        self.keep_only(&HashSet::new()).await;
        Ok((refusal, None))
    }

    /// Objects stay as text here, so that the model's thread does the decoding.
    async fn list(&mut self, kind: Kind, path: String) -> Result<Position, Failure> {
        let (mut parameters, mut listed) = (ListParams::default().limit(PAGE), HashSet::new());
        loop {
            let request = Request::new(&path).list(&parameters);
            let page: Page = self.cluster.send(kind, request).await?;
            for object in page.items.into_iter().flatten() {
                if let Some((key, version)) = identify(&object) {
                    listed.insert(key.clone());
                    self.set(key, version, object).await;
                }
            }
            parameters.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if parameters.continue_token.is_none() {
                self.keep_only(&listed).await;
                let version = page.metadata.resource_version.unwrap_or_default();
                return Ok(Position { path, version });
            }
        }
    }

    /// `None` if it is refused or breaks off, and a list has to follow.
    async fn watch(&mut self, position: &mut Position) -> Option<()> {
        let parameters = WatchParams::default().timeout(WATCH_SECONDS);
        let request = Request::new(&position.path).watch(&parameters, &position.version);
        let mut lines = pin!(self.cluster.stream(request).await.ok()?.lines());
        while let Some(line) = lines.next().await {
            let event: Event = serde_json::from_str(&line.ok()?).ok()?;
            let (key, version) = identify(&event.object)?;
            match &*event.r#type {
                "ADDED" | "MODIFIED" => self.set(key, version.clone(), event.object).await,
                "DELETED" => self.remove(key).await,
                "BOOKMARK" => {}
                _ => return None,
            }
            position.version = version;
        }
        Some(())
    }

    /// `known` changes only after the model has been told, since a round may be dropped at any wait.
    async fn set(&mut self, key: Key, version: String, object: Box<RawValue>) {
        if self.known.get(&key) != Some(&version) {
            let update = Update::Object(self.source, key.clone(), Some(object));
            _ = self.updates.send(update).await;
            self.known.insert(key, version);
        }
    }

    async fn remove(&mut self, key: Key) {
        let update = Update::Object(self.source, key.clone(), None);
        _ = self.updates.send(update).await;
        self.known.remove(&key);
    }

    async fn keep_only(&mut self, listed: &HashSet<Key>) {
        let gone = self.known.keys().filter(|it| !listed.contains(it));
        for key in Vec::from_iter(gone.cloned()) {
            self.remove(key).await;
        }
    }
}
