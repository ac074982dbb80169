//! Waits until a cache shows a write.
//!
//! A barrier that times out is not waived. It has the feed list again, which shows every write.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures::future::join_all;
use tokio::time::{Instant, sleep_until, timeout};

use super::reads::Selection;
use crate::cache::{Uid, Version};
use crate::informer::{Feed, ListQuery, Progress};
use crate::key::Key;
use crate::wire::{Failure, Head};

/// How long a watch may lag behind a write before the feed lists again.
const LONGEST_LAG: Duration = Duration::from_secs(10);
/// How long a write whose object has no known UID is waited for before that object is read.
const DOUBT: Duration = Duration::from_secs(1);
/// With more writes of unknown outcome than this, one read of their namespace settles them all.
const MAX_SINGLE_READS: usize = 16;

/// What the cache must show. Where a UID is known, another object of that name also proves it.
#[derive(Clone)]
pub(super) enum Expectation {
    /// The object at this version or later.
    Reached(Key, Version),
    /// At this version the selectors exclude the object, so there may be no event.
    Left(Key, Version),
    Gone(Key, Option<Uid>),
    Bound(Key, Option<Uid>),
    Deleting(Key, Option<Uid>),
    /// Whatever a consistent read of these objects shows.
    Read(Selection),
    /// Anything, as long as it comes from a list.
    Listed,
}

/// One write, as one feed should come to see it.
///
/// Barriers must be passed in the order of their writes: an object's absence shows its deletion
/// only once the cache has seen it created.
#[derive(Clone)]
pub(crate) struct Barrier {
    feed: Arc<Feed>,
    expectation: Expectation,
    /// The first consistent list that began, or will begin, after the write.
    list: u64,
    /// Likewise for reads.
    read: u64,
    /// How many lists had been stored when the write was sent.
    lists_before: u64,
    pub(super) since: Instant,
}

impl Barrier {
    pub(super) fn new(feed: Arc<Feed>, expectation: Expectation, lists_before: u64) -> Self {
        let list = feed.progress.borrow().list_begun + 1;
        Self {
            read: feed.reads.next_number(),
            feed,
            expectation,
            list,
            lists_before,
            since: Instant::now(),
        }
    }

    /// Stands until a feed that was set aside has its first list.
    pub fn until_listed(feed: Arc<Feed>) -> Self {
        Self::new(feed, Expectation::Listed, 0)
    }

    pub fn is_passed(&self) -> bool {
        let is_excused = self.is_excused(&self.feed.progress.borrow());
        is_excused || self.shows(&self.expectation)
    }

    fn is_excused(&self, progress: &Progress) -> bool {
        match self.expectation {
            Expectation::Listed => progress.version.is_some() || progress.stopped,
            _ => progress.excuses(self.list),
        }
    }

    /// Whether a list may have taken the cache past the write without an event for it. What was
    /// written may then have been undone, and no one has been told.
    pub(super) fn was_skipped(&self) -> bool {
        let was_relisted = self.feed.progress.borrow().lists > self.lists_before.max(1);
        was_relisted
            && match &self.expectation {
                Expectation::Reached(key, version) => {
                    (self.feed.cache.get(key)).is_none_or(|it| it.version != *version)
                }
                Expectation::Read(_) => true,
                _ => false,
            }
    }

    fn shows(&self, expectation: &Expectation) -> bool {
        let progress = self.feed.progress.borrow().version.clone();
        let Some(progress) = progress else {
            return false;
        };
        let cached = |key| self.feed.cache.get_announced(key);
        let same =
            |key, uid: &Option<Uid>| cached(key).filter(|it| uid.is_none_or(|uid| uid == it.uid));
        match expectation {
            Expectation::Reached(key, version) => {
                progress.reaches(version)
                    || cached(key).is_some_and(|it| it.version.reaches(version))
            }
            Expectation::Left(key, version) => {
                progress.reaches(version)
                    || cached(key).is_none_or(|it| it.version.reaches(version))
            }
            Expectation::Gone(key, uid) => same(key, uid).is_none(),
            Expectation::Bound(key, uid) => same(key, uid).is_none_or(|it| it.bound),
            Expectation::Deleting(key, uid) => same(key, uid).is_none_or(|it| it.deleting),
            Expectation::Read(_) | Expectation::Listed => false,
        }
    }

    async fn wait(&self, deadline: Instant) {
        let mut progress = self.feed.progress.subscribe();
        let listed = async {
            // `self` holds the sender, so this cannot fail.
            let _ = progress.wait_for(|it| self.is_excused(it)).await;
        };
        tokio::select! {
            biased;
            () = listed => {}
            () = self.follow() => {}
            () = self.order_list(deadline) => {}
        }
    }

    /// Has the feed list again once its watch has had its chance, and never returns. Time spent on
    /// a list does not count: if it did, writes made during each slow list would order the next.
    async fn order_list(&self, deadline: Instant) {
        let mut progress = self.feed.progress.subscribe();
        loop {
            let listed_at = progress.borrow_and_update().listed_at;
            match listed_at.map(|at| deadline.max(at + LONGEST_LAG)) {
                Some(due) if due <= Instant::now() => break,
                Some(due) => sleep_until(due).await,
                None => drop(progress.changed().await),
            }
        }
        self.feed.list_wanted.send_if_modified(|wanted| {
            let is_news = *wanted < self.list;
            if is_news {
                tracing::warn!("the watch of {} is behind; listing again", self.feed);
                *wanted = self.list;
            }
            is_news
        });
        std::future::pending().await
    }

    /// Waits for the watch to bring the write.
    async fn follow(&self) {
        use Expectation::{Bound, Deleting, Gone, Read};
        let shown = self.until_shown(std::slice::from_ref(&self.expectation));
        let selection = match &self.expectation {
            Read(selection) => selection.clone(),
            // Without a UID, a successor of the same name looks as if nothing had happened.
            Gone(key, None) | Bound(key, None) | Deleting(key, None) => {
                if timeout(DOUBT, shown).await.is_ok() {
                    return;
                }
                Selection {
                    namespace: key.namespace().map(String::from),
                    name: Some(key.name().into()),
                }
            }
            _ => return shown.await,
        };
        let settle = || self.agree_with_read(&selection);
        self.feed.reads.share(&selection, self.read, settle).await;
    }

    async fn until_shown(&self, expectations: &[Expectation]) {
        let mut progress = self.feed.progress.subscribe();
        for expectation in expectations {
            while !self.shows(expectation) {
                let _ = progress.changed().await;
            }
        }
    }

    /// Waits until the cache agrees with a consistent list. The list's own version is no use as
    /// a goal: it also counts other types' changes, so the watch may never reach it.
    async fn agree_with_read(&self, selection: &Selection) -> Result<(), Failure> {
        let (namespace, name) = (selection.namespace.as_deref(), selection.name.as_deref());
        let query = ListQuery {
            namespace,
            name,
            metadata_only: true,
            ..ListQuery::default()
        };
        let mut listed = HashSet::default();
        let mut expectations = Vec::new();
        let mut expect = |head: &Head<'_>| {
            let key = head.key();
            listed.insert(key.clone());
            expectations.push(Expectation::Reached(key, Version::parse(&head.version)));
        };
        let version = Version::parse(&self.feed.list(query, &mut expect).await?);
        // The cache must get that far before its extra objects mean anything.
        self.until_shown(&expectations).await;
        let namespace = namespace.or(self.feed.namespace.as_deref());
        let candidates = match name {
            Some(name) => vec![Key::new(namespace.unwrap_or_default(), name)],
            None => self.feed.cache.read(|objects| {
                let inside = |key: &&Key| namespace.is_none() || key.namespace() == namespace;
                objects.entries().keys().filter(inside).cloned().collect()
            }),
        };
        let extra = candidates.into_iter().filter(|key| !listed.contains(key));
        let gone: Vec<_> = extra
            .map(|key| Expectation::Left(key, version.clone()))
            .collect();
        self.until_shown(&gone).await;
        Ok(())
    }
}

/// Waits until the caches show all these writes, which must be in the order they were made.
pub(crate) async fn wait_for_all(barriers: Vec<Barrier>) {
    let deadline = Instant::now() + LONGEST_LAG;
    let is_read = |it: &&Barrier| matches!(it.expectation, Expectation::Read(_));
    let widen = barriers.iter().filter(is_read).count() > MAX_SINGLE_READS;
    for mut barrier in barriers {
        if let Expectation::Read(selection) = &mut barrier.expectation {
            selection.name.take_if(|_| widen);
        }
        if !barrier.is_passed() {
            barrier.wait(deadline).await;
        }
    }
}

/// Waits until the caches show everything that anyone wrote before now.
pub(crate) async fn catch_up(feeds: Vec<Arc<Feed>>) {
    let everything = Expectation::Read(Selection::default());
    let barrier = |feed| vec![Barrier::new(feed, everything.clone(), 0)];
    join_all(feeds.into_iter().map(barrier).map(wait_for_all)).await;
}
