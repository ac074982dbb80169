//! Declared children: applies those that differ, and prunes those that are no longer wanted.

mod likeness;

use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, stream};
use kube_client::core::ObjectMeta;
use kube_client::{Client, Error, Resource};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::owned::Family;
use crate::cache::Entry;
use crate::controller::Source;
use crate::informer::Informer;
use crate::key::{Key, hash_text};

/// Holds `FIELD_MANAGER:SHAPE`: who declared the child, and a digest of which fields that named.
const DECLARED: &str = "reconcile-core/declared";
/// How many children of one owner are written at once.
const CONCURRENCY: usize = 8;

/// The `K`s that each `O` should have. [`Manager::children`](crate::Manager::children) makes one, and
/// [`Controller::owns`](crate::Controller::owns) takes it. Clones share it.
///
/// ```
/// # use k8s_openapi::api::{apps::v1::Deployment as Website, core::v1::ConfigMap};
/// # use reconcile_core::{Children, Context, Result};
/// # async fn reconcile(pages: &Children<Website, ConfigMap>, site: &Website, cx: &Context<'_>) -> Result<()> {
/// # let page = |_| ConfigMap::default();
/// let stored = pages.declare(cx.client(), site, ["index", "about"].map(page)).await?;
/// # Ok(()) }
/// ```
pub struct Children<O, K> {
    informer: Informer<K>,
    field_manager: Arc<str>,
    adopts: bool,
    prunes_undeclared: bool,
    rewritten: Arc<Mutex<Rewritten>>,
    owner: PhantomData<fn(O)>,
}

/// The children that the server stores otherwise than they were applied, as it does `0.5` CPUs or a
/// list that a webhook adds to. Each has a digest of what was applied, with what that became.
#[derive(Default)]
struct Rewritten {
    digests: HashMap<Key, u64>,
    /// How many were left when those of deleted children were last dropped.
    swept: usize,
}

impl<O, K> Clone for Children<O, K> {
    fn clone(&self) -> Self {
        Self {
            informer: self.informer.clone(),
            field_manager: self.field_manager.clone(),
            rewritten: self.rewritten.clone(),
            ..*self
        }
    }
}

impl<O, K> std::fmt::Debug for Children<O, K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Children").field(&self.informer).finish()
    }
}

impl<O, K> From<&Children<O, K>> for Source<K> {
    fn from(children: &Children<O, K>) -> Self {
        Self::from(&children.informer)
    }
}

impl<O, K> Children<O, K>
where
    O: Resource<DynamicType = ()> + Sync,
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    /// Children that `informer` caches, such as a [fixed](Informer::fixed) one in a unit test.
    pub fn new(informer: Informer<K>, field_manager: &str) -> Self {
        Self {
            informer,
            field_manager: field_manager.into(),
            adopts: false,
            prunes_undeclared: false,
            rewritten: Arc::default(),
            owner: PhantomData,
        }
    }

    /// Applies under this name in place of the manager's: that under which a ported program applied, or one for
    /// each of two controllers that declare children of one type for the same owners.
    #[must_use]
    pub fn field_manager(mut self, name: &str) -> Self {
        self.field_manager = name.into();
        self
    }

    /// Also takes existing objects that have no controller, as [`adopt_owned`](crate::adopt_owned) does.
    #[must_use]
    pub fn adopting(mut self) -> Self {
        self.adopts = true;
        self
    }

    /// Also prunes those that the owner controls and that were never declared, such as the ones that an
    /// earlier version of the program created.
    #[must_use]
    pub fn pruning_undeclared(mut self) -> Self {
        self.prunes_undeclared = true;
        self
    }

    /// The informer that caches the children.
    pub fn informer(&self) -> &Informer<K> {
        &self.informer
    }

    /// Makes `wanted` the owner's children of this type, and returns them as stored, in that order.
    ///
    /// Each is applied as by [`apply_owned`](crate::apply_owned), unless the cache shows that it is so
    /// already. Then those that were declared for this owner before, and are not now, are deleted.
    /// A child gets the annotation `reconcile-core/declared`.
    ///
    /// # Errors
    /// If two have one name, or the informer would not see one; then nothing is written. Otherwise the
    /// first failure of a write, after all have been tried. Nothing is pruned unless all were applied.
    pub async fn declare(
        &self,
        client: &Client,
        owner: &O,
        wanted: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Arc<K>>, Error> {
        let family = Family::of::<O, K>(client, &self.field_manager, owner, self.adopts);
        let wanted = wanted.into_iter().map(|it| self.prepare(&family, it));
        let wanted = wanted.collect::<Result<Vec<_>, _>>()?;
        let mut keys = HashSet::default();
        if let Some((key, _)) = wanted.iter().find(|(key, _)| !keys.insert(key.clone())) {
            return Err(family.refuse(key, "it is declared twice; give each child its own name"));
        }
        let applies: Vec<_> = wanted
            .into_iter()
            .map(|(key, it)| self.ensure(&family, key, it))
            .collect();
        let stored: Vec<_> = stream::iter(applies).buffered(CONCURRENCY).collect().await;
        let stored = stored.into_iter().collect::<Result<_, _>>()?;
        // The user has asked for the children to be kept.
        if !family.owner_awaits("orphan") {
            self.prune(&family, &keys).await?;
        }
        Ok(stored)
    }

    fn prepare(&self, family: &Family<'_>, mut child: K) -> Result<(Key, Value), Error> {
        family.enrol(child.meta_mut())?;
        let key = Key::of(&child);
        let child = serde_json::to_value(child).map_err(Error::SerdeError)?;
        let mut child = likeness::intent(child, family.resource.is("", "secrets"));
        child["metadata"]["annotations"][DECLARED] = "".into();
        let mark = format!("{}:{:016x}", self.field_manager, likeness::shape(&child));
        child["metadata"]["annotations"][DECLARED] = mark.into();
        match self.informer.untyped.would_miss(&key, &child) {
            Some(why) => Err(family.refuse(&key, why)),
            None => Ok((key, child)),
        }
    }

    async fn ensure(&self, family: &Family<'_>, key: Key, wanted: Value) -> Result<Arc<K>, Error> {
        let cached = self.informer.untyped.cache.get(&key);
        let digest =
            |live: &Value| hash_text(&format!("{wanted}{}", likeness::overlap(live, &wanted)));
        let quarantined = cached.as_ref().and_then(|it| it.quarantined.as_ref());
        let mut is_marked = quarantined.is_some_and(|it| mark_of(it.metadata()).is_some());
        if let Some(child) = cached.as_ref().and_then(decoded::<K>) {
            is_marked = mark_of(child.meta()).is_some();
            let live = serde_json::to_value(&*child).map_err(Error::SerdeError)?;
            let was_rewritten = || self.rewritten.lock().digests.get(&key) == Some(&digest(&live));
            let is_going =
                child.meta().deletion_timestamp.is_some() && is_controlled(family, child.meta());
            if is_going || likeness::overlap(&live, &wanted) == wanted || was_rewritten() {
                return Ok(child);
            }
        }
        let mut intent = wanted.clone();
        if cached.is_some() && !is_marked {
            // The mark comes last, so that a migration of its fields that is cut short is tried again.
            let mut unmarked = wanted.clone();
            if let Some(annotations) = unmarked["metadata"]["annotations"].as_object_mut() {
                annotations.remove(DECLARED);
            }
            let mut stored = family.apply(&key, unmarked, Some(cached.clone())).await?;
            intent["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].take();
        }
        let stored = family.apply(&key, intent, Some(cached)).await?;
        let child: K = family.decode(&key, &stored)?;
        let live = serde_json::to_value(&child).map_err(Error::SerdeError)?;
        if likeness::overlap(&live, &wanted) != wanted {
            self.note_rewritten(key, digest(&live));
        }
        Ok(Arc::new(child))
    }

    fn note_rewritten(&self, key: Key, digest: u64) {
        let Rewritten { digests, swept } = &mut *self.rewritten.lock();
        if digests.len() > 1024 + 2 * *swept {
            digests.retain(|key, _| self.informer.untyped.cache.get(key).is_some());
            *swept = digests.len();
        }
        digests.insert(key, digest);
    }

    async fn prune(&self, family: &Family<'_>, wanted: &HashSet<Key>) -> Result<(), Error> {
        let owned = self.informer.entries_owned_by(family.owner);
        let owned = owned.map_err(|unknown| Error::Service(unknown.into()))?;
        let mut outcome = Ok(());
        for (key, entry) in owned
            .iter()
            .filter(|(key, it)| !wanted.contains(key) && !it.deleting)
        {
            let meta = match (&entry.quarantined, decoded::<K>(entry)) {
                (Some(report), _) => report.metadata().clone(),
                (None, child) => child.map(|it| it.meta().clone()).unwrap_or_default(),
            };
            let declarer = mark_of(&meta)
                .and_then(|it| it.rsplit_once(':'))
                .map(|it| it.0);
            let is_ours = declarer.map_or(self.prunes_undeclared, |it| it == &*self.field_manager);
            if is_ours && is_controlled(family, &meta) {
                outcome = outcome.and(family.prune(key, &meta).await);
            }
        }
        outcome
    }
}

fn decoded<K: Send + Sync + 'static>(entry: &Entry) -> Option<Arc<K>> {
    let object = entry
        .object
        .as_ref()
        .filter(|_| entry.quarantined.is_none());
    object?.take().downcast().ok()
}

fn mark_of(child: &ObjectMeta) -> Option<&String> {
    child.annotations.as_ref()?.get(DECLARED)
}

fn is_controlled(family: &Family<'_>, child: &ObjectMeta) -> bool {
    let mut references = child.owner_references.iter().flatten();
    references.any(|it| it.controller == Some(true) && it.uid == family.owner_uid())
}
