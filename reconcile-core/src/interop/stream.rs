//! Fills an informer from a kube-runtime `watcher` stream.

use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use kube_client::Resource;
use kube_runtime::watcher;
use serde::de::DeserializeOwned;

use crate::cache::{Change, Entry, Listing, Version};
use crate::error::describe;
use crate::informer::{BACKOFF, Feed};
use crate::time::jitter;
use crate::{Informer, Key, Manager};

/// How many of a stream's events are stored at a time, if that many are ready.
const BATCH: usize = 256;

/// An informer that an existing `watcher` stream fills. It backs off after the stream's errors, and
/// the manager fails if the stream ends.
///
/// Relists are atomic and reveal deletions, as with [`Manager::informer`]. But the manager does not
/// know what the stream selects, so nothing waits for this informer to show a write, or to catch up
/// after a takeover; and an object that does not decode fails the stream's whole list.
pub fn informer<K>(
    manager: &mut Manager,
    stream: impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send + 'static,
) -> Informer<K>
where
    K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
{
    let informer = manager.unfed_informer::<K>();
    let feed = informer.untyped.feeds[0].clone();
    manager.task(format!("the watcher of {feed}"), |stop| async move {
        tokio::select! {
            biased;
            () = stop.requested() => Ok(()),
            () = follow(&feed, stream.map(Step::of).boxed()) => Err("its stream ended".into()),
        }
    });
    informer
}

/// A watcher's event, with the object already where the cache will keep it.
enum Step {
    Changed(Key, Option<Entry>),
    ListBegun,
    Listed(Key, Entry),
    ListEnded,
    Failed(String),
}

impl Step {
    fn of<K: Resource + Send + Sync + 'static>(event: watcher::Result<watcher::Event<K>>) -> Self {
        use watcher::Event;
        match event {
            Ok(Event::Apply(object)) => Self::Changed(Key::of(&object), Some(Entry::of(object))),
            Ok(Event::Delete(object)) => Self::Changed(Key::of(&object), None),
            Ok(Event::Init) => Self::ListBegun,
            Ok(Event::InitApply(object)) => Self::Listed(Key::of(&object), Entry::of(object)),
            Ok(Event::InitDone) => Self::ListEnded,
            Err(error) => Self::Failed(describe(&error)),
        }
    }
}

async fn follow(feed: &Feed, mut steps: BoxStream<'static, Step>) {
    let (mut listing, mut batch, mut failures) = (Listing::default(), Vec::new(), 0u32);
    loop {
        let ready = (batch.len() < BATCH).then(|| steps.next().now_or_never());
        let step = match ready.flatten() {
            Some(step) => step,
            None => {
                feed.cache.apply(&mut batch);
                tokio::task::yield_now().await;
                steps.next().await
            }
        };
        if !matches!(step, Some(Step::Changed(..))) && !batch.is_empty() {
            feed.cache.apply(&mut batch);
        }
        match step {
            Some(Step::Changed(key, new)) => {
                failures = 0;
                batch.push(Change {
                    key,
                    old: None,
                    new,
                });
            }
            Some(Step::ListBegun) => listing.clear(),
            Some(Step::Listed(key, new)) => {
                let cached = feed.cache.get(&key);
                let same = cached.filter(|old| old.is_at(new.uid, &new.version));
                listing.insert(key, same.unwrap_or(new));
            }
            Some(Step::ListEnded) => {
                feed.cache.replace(None, std::mem::take(&mut listing));
                feed.progress.send_modify(|progress| {
                    progress.version = Some(Version::parse(""));
                    progress.trouble = None;
                });
                failures = 0;
            }
            Some(Step::Failed(mut cause)) => {
                // A decoding error may quote a Secret's value.
                if feed.resource.is("", "secrets") {
                    cause = "the cause is not shown for Secrets".into();
                }
                let trouble = format!("cannot list or watch {feed}: {cause}");
                tracing::warn!("{trouble}");
                // A resumed watch gives no sign until something changes, so only a failing first
                // list counts against readiness.
                feed.progress
                    .send_modify(|it| it.trouble = it.version.is_none().then_some(trouble));
                tokio::time::sleep(jitter(BACKOFF.after(failures), 1.0)).await;
                failures = failures.saturating_add(1);
            }
            None => return,
        }
    }
}
