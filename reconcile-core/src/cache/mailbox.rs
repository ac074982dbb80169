//! A subscriber's backlog, which holds at most two changes for a key however far behind it falls.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use foldhash::HashMap;

use super::{Change, Sink};
use crate::key::Key;
use crate::sync::Mutex;

pub(crate) enum Message {
    Change(Change),
    Synced,
}

pub(crate) struct Mailbox(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    /// By arrival. A change runs from the last state delivered to the newest, and keeps its place.
    /// An update stays apart from the deletion that follows it, so that an object's last state is seen.
    messages: BTreeMap<u64, Message>,
    /// Where in `messages` each key's latest change is, and whether it is the second for that key.
    places: HashMap<Key, (u64, bool)>,
    arrivals: u64,
    reader: Option<Waker>,
    closed: bool,
}

impl Backlog {
    fn push(&mut self, message: Message) -> u64 {
        self.arrivals += 1;
        self.messages.insert(self.arrivals, message);
        self.arrivals
    }

    fn merge(&mut self, change: &Change) {
        let known = self.places.get(&change.key).copied();
        if let Some((place, is_second)) = known
            && let Some(Message::Change(waiting)) = self.messages.get_mut(&place)
            && (is_second || !is_last_state(waiting, change))
        {
            waiting.new.clone_from(&change.new);
            if waiting.old.is_none() && waiting.new.is_none() {
                self.messages.remove(&place);
                self.places.remove(&change.key);
            }
        } else {
            let place = self.push(Message::Change(change.clone()));
            self.places
                .insert(change.key.clone(), (place, known.is_some()));
        }
    }
}

/// Whether `waiting` updates an object that `next` deletes or replaces.
fn is_last_state(waiting: &Change, next: &Change) -> bool {
    let [old, new, next] =
        [&waiting.old, &waiting.new, &next.new].map(|it| Some(&it.as_ref()?.uid));
    new.is_some() && old == new && next != new
}

impl Mailbox {
    pub fn new() -> Self {
        Self(Mutex::new(Backlog::default()))
    }

    /// Takes the oldest message, or `None` after the last. `reader` is woken when there is more.
    pub fn poll(&self, reader: Option<&Waker>) -> Poll<Option<Message>> {
        let mut backlog = self.0.lock();
        let Some((place, message)) = backlog.messages.pop_first() else {
            if backlog.closed {
                return Poll::Ready(None);
            }
            if let Some(reader) = reader {
                backlog.reader = Some(reader.clone());
            }
            return Poll::Pending;
        };
        if let Message::Change(change) = &message
            && let Some((latest, is_second)) = backlog.places.get_mut(&change.key)
        {
            *is_second = false;
            if *latest == place {
                backlog.places.remove(&change.key);
            }
        }
        Poll::Ready(Some(message))
    }

    fn post(&self, write: impl FnOnce(&mut Backlog)) {
        let mut backlog = self.0.lock();
        write(&mut backlog);
        let reader = backlog.reader.take();
        drop(backlog);
        if let Some(reader) = reader {
            reader.wake();
        }
    }
}

impl Sink for Mailbox {
    fn deliver(&self, changes: &[Change], _initial: bool) {
        self.post(|backlog| changes.iter().for_each(|change| backlog.merge(change)));
    }

    fn synced(&self) {
        self.post(|backlog| {
            backlog.push(Message::Synced);
        });
    }

    fn closed(&self) {
        self.post(|backlog| backlog.closed = true);
    }
}
