//! Works out, from a write and its answer, what each cache must show and who must wait for that.

use std::sync::Arc;

use bytes::Bytes;

use super::barrier::{Barrier, Expectation};
use super::reads::Selection;
use super::target::{Target, Verb};
use super::{Collector, Observers};
use crate::cache::{Uid, Version};
use crate::controller::{Bodies, Written};
use crate::informer::Feed;
use crate::key::Key;
use crate::wire::{Head, lookup, lookup_text};

/// A write on its way, to a type that some informer follows.
pub(super) struct Write<'a> {
    observers: &'a Observers,
    target: &'a Target,
    body: &'a Bytes,
    /// Each with its count of lists so far. Emptied once the outcome has been recorded.
    feeds: Vec<(Arc<Feed>, u64)>,
    /// The reconcile that is writing, if any.
    collector: Option<Collector>,
}

impl<'a> Write<'a> {
    pub fn begin(observers: &'a Observers, target: &'a Target, body: &'a Bytes) -> Option<Self> {
        let follows = |feed: &&Arc<Feed>| {
            feed.resource.is(&target.group, &target.plural)
                && feed.covers(target.namespace.as_deref())
        };
        let feeds: Vec<_> = observers
            .feeds
            .read()
            .iter()
            .filter(follows)
            .map(|feed| (feed.clone(), feed.progress.borrow().lists))
            .collect();
        (!feeds.is_empty()).then(|| Self {
            observers,
            target,
            body,
            feeds,
            collector: Collector::current(),
        })
    }

    pub fn refused(mut self) {
        self.feeds.clear();
    }

    pub fn succeeded(mut self, answer: &Bytes) {
        if let Some(head) = Head::parse(answer) {
            self.tell_brake(&head, answer);
            self.record(Some(&head));
        }
    }

    fn tell_brake(&self, head: &Head<'_>, answer: &Bytes) {
        let (Some(collector), Some((feed, _))) = (&self.collector, self.feeds.first()) else {
            return;
        };
        let version = match self.target.verb {
            Verb::Store if head.kind != "Status" => Some(Version::parse(&head.version)),
            Verb::Delete => None,
            _ => return,
        };
        let namespace = self.target.namespace.as_deref().unwrap_or_default();
        let name = self.target.name.as_deref().unwrap_or(&head.name);
        collector.note(Written {
            resource: feed.resource.to_string().into(),
            key: Key::new(namespace, name),
            bodies: version.is_some().then(|| Bodies {
                sent: self.body.clone(),
                answer: answer.clone(),
                is_status: self.target.is_status,
            }),
            version,
        });
    }

    fn record(&mut self, answer: Option<&Head<'_>>) {
        let feeds = std::mem::take(&mut self.feeds);
        let object = answer.filter(|answer| answer.kind != "Status" && !answer.name.is_empty());
        let namespace = self.target.namespace.as_deref();
        let name = self.target.name.as_deref();
        let name = name.or(object.map(|object| &*object.name));
        let key = name.map(|name| Key::new(namespace.unwrap_or_default(), name));

        let barrier = |(feed, lists): &(Arc<Feed>, u64)| {
            let known = key.clone().zip(answer);
            let known = known.and_then(|(key, answer)| self.expectation(feed, key, answer));
            let unknown = || {
                Expectation::Read(Selection {
                    namespace: namespace.map(String::from),
                    name: name.map(String::from),
                })
            };
            Barrier::new(feed.clone(), known.unwrap_or_else(unknown), *lists)
        };
        let barriers: Vec<Barrier> = feeds.iter().map(barrier).collect();

        let cached = || {
            feeds
                .iter()
                .find_map(|(it, _)| it.cache.get(key.as_ref()?)?.owners)
        };
        let owners = object.and_then(Head::owners);
        let owners = owners.or_else(|| Head::parse(self.body)?.owners());
        let owners = owners.or_else(cached);
        for ledger in self.observers.ledgers.read().iter() {
            let owners = owners.as_deref().unwrap_or_default();
            ledger.record_write(self.target, key.as_ref(), owners, &barriers);
        }
        if let Some(collector) = &self.collector {
            collector.extend(barriers);
        }
    }

    /// `None` if only a read can tell.
    fn expectation(&self, feed: &Feed, key: Key, answer: &Head<'_>) -> Option<Expectation> {
        let uid_at = |json, path: &[&str]| {
            let uid = lookup_text(json, path.iter().copied());
            uid.filter(|uid| !uid.is_empty()).map(|uid| Uid::of(&uid))
        };
        match self.target.verb {
            Verb::Other => None,
            Verb::Bind => {
                let visible = !feed.resource.metadata_only && !feed.watch.selects_by("nodeName");
                let uid = uid_at(self.body, &["metadata", "uid"]);
                visible.then_some(Expectation::Bound(key, uid))
            }
            Verb::Evict => {
                let uid = uid_at(self.body, &["deleteOptions", "preconditions", "uid"]);
                Some(Expectation::Deleting(key, uid))
            }
            Verb::Delete if answer.kind == "Status" => {
                let uid = uid_at(answer.json, &["details", "uid"]);
                Some(Expectation::Gone(key, uid))
            }
            // The version in such an answer may be the one from before the deletion.
            verb if (verb == Verb::Delete || answer.deleting) && !self.lingers(answer) => {
                Some(Expectation::Gone(key, Some(Uid::of(&answer.uid))))
            }
            _ if answer.version.is_empty() => None,
            // Fields cannot be judged from an answer that has only the metadata.
            _ if answer.kind == "PartialObjectMetadata" && feed.watch.selects_by("=") => None,
            _ => Some(match feed.watch.selects(answer.json)? {
                true => Expectation::Reached(key, Version::parse(&answer.version)),
                false => Expectation::Left(key, Version::parse(&answer.version)),
            }),
        }
    }

    /// Whether something keeps a deleted object in being.
    fn lingers(&self, object: &Head<'_>) -> bool {
        let has_finalizers = |parent| {
            lookup(object.json, [parent, "finalizers"]).is_some_and(|list| list.contains(&b'"'))
        };
        let is_namespace = self.target.group.is_empty() && self.target.plural == "namespaces";
        let grace = lookup(object.json, ["metadata", "deletionGracePeriodSeconds"]);
        object.deleting
            && (has_finalizers("metadata")
                || (is_namespace && has_finalizers("spec"))
                || grace.is_some_and(|seconds| seconds != b"0"))
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        if !self.feeds.is_empty() {
            self.record(None);
        }
    }
}
