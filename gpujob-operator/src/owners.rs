//! Other projects' objects: their caches, and the requests about them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gpu_scheduler::workloads::owners::{Directory, Found, KINDS, Kind, Lookup, Owner, Unseen};
use gpu_types::GpuQueue;
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::{ApiResource, GroupVersionKind, Request, discovery::Scope};
use kube::{Client, Result};
use parking_lot::Mutex;
use reconcile_core::{Informer, Key, Manager, Watch};
use serde::Deserialize;
use serde_json::Value;

use crate::requests;

/// How many absent owners are remembered. Forgetting one costs a request.
const MAX_GONE: usize = 65_536;

/// A cache of every [`Kind`], cut down to an [`Owner`]. A kind that is not installed has no objects.
pub(crate) struct Owners {
    /// By the kind's name, one for each of its versions.
    informers: HashMap<&'static str, Vec<Informer<Owner>>>,
    queues: Informer<GpuQueue>,
    /// The owners that the API server has said do not exist: each one's kind, and whom it was seen from.
    gone: Mutex<HashSet<(&'static str, String)>>,
}

impl Owners {
    pub fn new(manager: &Manager) -> Self {
        let watch = |kind: &Kind, version| {
            let scope = if kind.is_namespaced() {
                Scope::Namespaced
            } else {
                Scope::Cluster
            };
            let api = api_resource(kind, version);
            manager.dynamic_projection(api, scope, Watch::all().best_effort())
        };
        let versions = |kind: &&Kind| {
            (
                kind.name,
                kind.versions.iter().map(|it| watch(kind, it)).collect(),
            )
        };
        Self {
            informers: KINDS.iter().map(versions).collect(),
            queues: manager.informer(Watch::all()),
            gone: Mutex::default(),
        }
    }

    /// Every cache, with its kind.
    pub fn informers(&self) -> impl Iterator<Item = (&'static Kind, &Informer<Owner>)> {
        (KINDS.iter()).flat_map(|kind| self.informers[kind.name].iter().map(move |it| (*kind, it)))
    }

    /// Has the caches of a kind that was not installed look for it now.
    pub fn look_again(&self, kind: &Kind) {
        self.informers[kind.name]
            .iter()
            .for_each(Informer::look_again);
    }

    /// Asks the API server for an owner that is not cached, and remembers if there is none.
    pub async fn look_up(&self, client: &Client, namespace: &str, unseen: &Unseen) -> Result<()> {
        #[derive(Deserialize)]
        struct List {
            /// A list of metadata has `null` if it is empty.
            items: Option<Vec<kube::core::PartialObjectMeta>>,
        }
        // A list needs no right beyond those of the cache.
        let by_name = ListParams::default().fields(&format!("metadata.name={}", unseen.name));
        for version in unseen.kind.versions {
            let request = collection(unseen.kind, version, namespace).list_metadata(&by_name);
            let list =
                requests::allow::<List>(&[400, 403, 404], requests::send(client, request).await)?;
            let mut uids = list
                .into_iter()
                .flat_map(|it| it.items.unwrap_or_default())
                .flat_map(|it| it.metadata.uid);
            if uids.any(|uid| unseen.uid.is_empty() || uid == unseen.uid) {
                self.look_again(unseen.kind);
                return Ok(());
            }
        }
        let mut gone = self.gone.lock();
        if gone.len() >= MAX_GONE {
            gone.clear();
        }
        gone.insert((unseen.kind.name, unseen.seen_from.clone()));
        Ok(())
    }

    /// The `apiVersion` in which an object is cached.
    pub fn api_version(&self, found: &Found) -> String {
        format!("{}/{}", found.kind.group, self.version(found))
    }

    fn version(&self, Found { kind, owner }: &Found) -> &'static str {
        let key = Key::new(&owner.namespace, &owner.name);
        let mut versions = self.informers[kind.name].iter().zip(kind.versions);
        let cached = versions.find(|(it, _)| matches!(it.get(&key), Ok(Some(_))));
        cached.map_or(kind.versions[0], |(_, version)| version)
    }

    /// Sends a merge patch, and returns the object as it is then. `None` if it is gone or replaced.
    pub async fn patch(
        &self,
        client: &Client,
        found: &Found,
        patch: &Value,
    ) -> Result<Option<Owner>> {
        let objects = collection(found.kind, self.version(found), &found.owner.namespace);
        let params = PatchParams {
            field_manager: Some(crate::NAME.into()),
            ..PatchParams::default()
        };
        let request = objects.patch(&found.owner.name, &params, &Patch::Merge(patch));
        requests::allow(&[404, 409], requests::send(client, request).await)
    }
}

pub(crate) fn api_resource(kind: &Kind, version: &str) -> ApiResource {
    let gvk = GroupVersionKind::gvk(kind.group, version, kind.kind);
    ApiResource::from_gvk_with_plural(&gvk, kind.plural)
}

pub(crate) fn collection(kind: &Kind, version: &str, namespace: &str) -> Request {
    Request::new(format!(
        "/apis/{}/{version}/namespaces/{namespace}/{}",
        kind.group, kind.plural
    ))
}

impl Directory for Owners {
    fn find(&self, kind: &'static Kind, namespace: &str, name: &str) -> Lookup {
        let key = if kind.is_namespaced() {
            Key::new(namespace, name)
        } else {
            Key::cluster(name)
        };
        let mut lookup = Lookup::Missing;
        for informer in &self.informers[kind.name] {
            match informer.get(&key) {
                Ok(Some(owner)) => return Lookup::Found(Arc::clone(&owner)),
                Err(_) if informer.is_forbidden() => {
                    let (plural, group) = (kind.plural, kind.group);
                    lookup = Lookup::Unreadable(format!(
                        "let the operator list and watch {plural}.{group}"
                    ));
                }
                Err(why) if informer.is_synced() => lookup = Lookup::Unreadable(why.to_string()),
                Ok(None) | Err(_) => {}
            }
        }
        lookup
    }

    fn is_gone(&self, owner: &Unseen) -> bool {
        self.gone
            .lock()
            .contains(&(owner.kind.name, owner.seen_from.clone()))
    }

    fn has_queue(&self, name: &str) -> bool {
        name == GpuQueue::DEFAULT || !matches!(self.queues.get(&Key::cluster(name)), Ok(None))
    }
}
