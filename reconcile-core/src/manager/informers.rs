//! Hands out informers, and runs each for as long as some manager uses it.

use std::any::TypeId;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use kube_client::Resource;
use kube_client::core::{ApiResource, DynamicObject};
use kube_client::discovery::Scope;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Manager;
use super::monitor::{Phase, Signs};
use crate::cache::Codec;
use crate::error::describe_panic;
use crate::informer::{Feed, Informer, Reflector, Untyped, Watch};
use crate::permissions::Permission;
use crate::wire::ResourceType;
use crate::write::Children;

/// An informer that one manager or several use. It stops when the last of them drops this.
pub(super) struct InUse {
    pub informer: Arc<Untyped>,
    /// Its Rust type and what it watches. `None` if the program fills it itself.
    identity: Option<(TypeId, Watch)>,
    started: OnceLock<Started>,
    signs: Arc<Signs>,
}

struct Started {
    _reflectors: Vec<AbortOnDropHandle<()>>,
    /// Another replica may have been writing since its first list.
    as_standby: bool,
}

impl InUse {
    /// Those that reflectors fill.
    pub fn feeds(&self) -> &[Arc<Feed>] {
        match self.identity {
            Some(_) => &self.informer.feeds,
            None => &[],
        }
    }

    /// Does nothing if another manager has started it.
    pub fn start(&self) {
        self.started.get_or_init(|| {
            let signs = &self.signs;
            signs
                .observers
                .feeds
                .write()
                .extend_from_slice(self.feeds());
            let spawn = |feed: &Arc<Feed>| {
                let reflect = reflect(feed.clone(), signs.clone());
                AbortOnDropHandle::new(tokio::spawn(reflect.in_current_span()))
            };
            Started {
                as_standby: *signs.phase.borrow() < Phase::Leading,
                _reflectors: self.feeds().iter().map(spawn).collect(),
            }
        });
    }

    pub fn started_as_standby(&self) -> bool {
        self.started.get().is_some_and(|it| it.as_standby)
    }
}

async fn reflect(feed: Arc<Feed>, signs: Arc<Signs>) {
    let reflector = Reflector::new(&feed, &signs.observers.relisted);
    if let Err(panic) = AssertUnwindSafe(reflector.run()).catch_unwind().await {
        let broken = (format!("the informer of {feed}"), describe_panic(&*panic));
        signs.broken_informer.send_replace(Some(broken));
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.started.take());
        let is_ours = |feed: &Arc<Feed>| Arc::ptr_eq(&feed.cache, &self.informer.cache);
        self.signs.observers.feeds.write().retain(|it| !is_ours(it));
        // The informer's client counts requests in the metrics, so this also breaks a cycle.
        (self.signs.metrics.informers.lock()).retain(|it| !Arc::ptr_eq(it, &self.informer));
        self.informer.stop();
    }
}

impl Manager {
    /// The informer of whole `K`s. Everyone who asks with an equal `watch` shares one.
    ///
    /// With `PartialObjectMeta<K>`, the server sends only the metadata.
    pub fn informer<K>(&self, watch: Watch) -> Informer<K>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + Sync + 'static,
    {
        let resource = ResourceType::of::<K>();
        Informer::new(self.share(TypeId::of::<K>(), resource, watch, Codec::of_whole::<K>()))
    }

    /// The informer that watches `K`s but decodes each straight into a `P`, which names only the
    /// fields that you read. No `K` is ever built.
    ///
    /// `P` needs no metadata and no trait but `Deserialize`. Each different `P` has its own watch.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use reconcile_core::{Informer, Manager, Watch};
    /// #[derive(serde::Deserialize)]
    /// struct Placed { spec: PlacedSpec }
    ///
    /// #[derive(serde::Deserialize)]
    /// #[serde(rename_all = "camelCase")]
    /// struct PlacedSpec { node_name: Option<String> }
    ///
    /// # fn example(manager: &Manager) {
    /// let pods: Informer<Placed> = manager.projection::<Pod, _>(Watch::all());
    /// let by_node = pods.index(|pod| pod.spec.node_name.clone());
    /// # }
    /// ```
    ///
    /// Every write takes a `Resource` that is `Serialize`. Derive neither for `P`, and it cannot be
    /// written back, which would erase the fields that it lacks:
    ///
    /// ```compile_fail,E0277
    /// #[derive(serde::Deserialize)]
    /// struct Placed {}
    ///
    /// async fn write_back(client: &kube::Client, pod: &Placed) {
    ///     reconcile_core::apply_owned(client, "me", pod, Placed {}).await;
    /// }
    /// ```
    pub fn projection<K, P>(&self, watch: Watch) -> Informer<P>
    where
        K: Resource<DynamicType = ()> + 'static,
        P: DeserializeOwned + Send + Sync + 'static,
    {
        let resource = ResourceType::of::<K>();
        Informer::new(self.share(
            TypeId::of::<P>(),
            resource,
            watch,
            Codec::of_projection::<P>(),
        ))
    }

    /// The informer of a type that is known only at run time, as from discovery.
    pub fn dynamic(&self, api: ApiResource, scope: Scope, watch: Watch) -> Informer<DynamicObject> {
        let (rust_type, resource) = (TypeId::of::<DynamicObject>(), dynamic_type(api, &scope));
        Informer::new(self.share(
            rust_type,
            resource,
            watch,
            Codec::of_whole::<DynamicObject>(),
        ))
    }

    /// A [projection](Self::projection) of a type that is known only at run time.
    pub fn dynamic_projection<P>(&self, api: ApiResource, scope: Scope, watch: Watch) -> Informer<P>
    where
        P: DeserializeOwned + Send + Sync + 'static,
    {
        let resource = dynamic_type(api, &scope);
        Informer::new(self.share(
            TypeId::of::<P>(),
            resource,
            watch,
            Codec::of_projection::<P>(),
        ))
    }

    /// The `K`s that `O`s [declare](Children::declare), cached by the informer of `watch`, and applied
    /// under the manager's name.
    pub fn children<O, K>(&mut self, watch: Watch) -> Children<O, K>
    where
        O: Resource<DynamicType = ()> + Sync,
        K: Resource<DynamicType = ()>
            + Clone
            + Serialize
            + DeserializeOwned
            + Send
            + Sync
            + 'static,
    {
        let informer = self.informer::<K>(watch);
        let writes = Permission::within(&informer.untyped, ["create", "delete", "patch"]);
        self.permissions
            .extend([writes.to_block_deletion_of::<O>(), writes]);
        Children::new(informer, &self.name)
    }

    fn share(
        &self,
        rust_type: TypeId,
        resource: ResourceType,
        watch: Watch,
        codec: &'static Codec,
    ) -> Arc<Untyped> {
        let identity = Some((rust_type, watch.clone()));
        let is_it = |it: &InUse| it.identity == identity && *it.informer.resource == resource;
        let make = || {
            let informer = Untyped::new(&self.unfenced, resource.clone(), &watch, codec);
            Some((informer, identity.clone()))
        };
        let informer = self.find_or_make(is_it, make);
        informer.expect("`make` gives an informer")
    }

    /// An informer for which no reflector runs, and no write waits.
    #[cfg(feature = "kube-runtime")]
    pub(crate) fn unfed_informer<K>(&self) -> Informer<K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let (resource, codec) = (ResourceType::of::<K>(), Codec::of_projection::<K>());
        let make = || {
            Some((
                Untyped::new(&self.unfenced, resource, &Watch::all(), codec),
                None,
            ))
        };
        let informer = self.find_or_make(|_| false, make);
        Informer::new(informer.expect("`make` gives an informer"))
    }

    /// Keeps an informer running for this manager too. Returns false if it has stopped, or belongs to
    /// an unrelated manager.
    pub(super) fn hold(&self, informer: &Arc<Untyped>) -> bool {
        let is_it = |it: &InUse| Arc::ptr_eq(&it.informer, informer);
        self.find_or_make(is_it, || None).is_some()
    }

    fn find_or_make(
        &self,
        is_it: impl Fn(&InUse) -> bool,
        make: impl FnOnce() -> Option<(Untyped, Option<(TypeId, Watch)>)>,
    ) -> Option<Arc<Untyped>> {
        let signs = self.signs();
        let make = || {
            let (informer, identity) = make()?;
            let informer = Arc::new(informer);
            signs.metrics.informers.lock().push(informer.clone());
            Some(InUse {
                informer,
                identity,
                started: OnceLock::new(),
                signs: signs.clone(),
            })
        };
        let in_use = signs.informers.find_or_make(is_it, make)?;
        (in_use.informer.is_essential).fetch_or(self.ending.is_top, Ordering::Relaxed);
        let mut held = self.informers.lock();
        if !held.iter().any(|it| Arc::ptr_eq(it, &in_use)) {
            held.push(in_use.clone());
        }
        Some(in_use.informer.clone())
    }
}

fn dynamic_type(api: ApiResource, scope: &Scope) -> ResourceType {
    ResourceType {
        api,
        namespaced: *scope == Scope::Namespaced,
        metadata_only: false,
    }
}
