//! An informer apart from its Rust type: a cache, and the feeds that fill it.

use std::sync::{Arc, OnceLock};

use kube_client::Client;
use tokio::sync::watch;

use super::{DecodeFn, Feed, Watch};
use crate::cache::Cache;
use crate::wire::ResourceType;

pub(crate) struct Untyped {
    pub resource: Arc<ResourceType>,
    pub cache: Arc<Cache>,
    pub feeds: Vec<Arc<Feed>>,
    /// The index by owner's UID, made on first use.
    pub owner_index: OnceLock<usize>,
}

impl Untyped {
    pub fn new(client: &Client, resource: ResourceType, watch: &Watch, decode: DecodeFn) -> Self {
        let parts = watch.parts(resource.namespaced);
        let resource = Arc::new(resource);
        let cache = Arc::new(Cache::new(parts.clone()));
        let feed = |namespace| Feed {
            resource: resource.clone(),
            watch: watch.clone(),
            namespace,
            cache: cache.clone(),
            progress: watch::Sender::default(),
            list_wanted: watch::Sender::default(),
            reads: Default::default(),
            client: client.clone(),
            decode,
        };
        Self {
            feeds: parts.into_iter().map(feed).map(Arc::new).collect(),
            resource,
            cache,
            owner_index: OnceLock::new(),
        }
    }

    /// What is wrong with the way it was asked for.
    pub fn fault(&self) -> Option<String> {
        let resource = &self.resource;
        self.feeds.is_empty().then(|| {
            format!(
                "the informer of {resource} has an empty list of namespaces; \
                 name one, or leave out `Watch::namespaces` to watch them all"
            )
        })
    }

    pub fn covers(&self, namespace: Option<&str>) -> bool {
        self.feeds.iter().any(|feed| feed.covers(namespace))
    }

    pub fn is_synced(&self) -> bool {
        let listed = |feed: &Arc<Feed>| feed.progress.borrow().version.is_some();
        self.feeds.iter().all(listed)
    }

    pub async fn synced(&self) {
        for feed in &self.feeds {
            let mut progress = feed.progress.subscribe();
            // The feed, which holds the sender, outlives this wait.
            let _ = progress.wait_for(|it| it.version.is_some()).await;
        }
    }

    /// What keeps the cache from being complete and current.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        self.feeds.iter().filter_map(|feed| {
            let progress = feed.progress.borrow();
            let unlisted = || format!("{feed} have not been listed yet");
            let trouble = progress.trouble.clone();
            trouble.or_else(|| progress.version.is_none().then(unlisted))
        })
    }
}
