//! One subscriber's stream of events.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures::Stream;

use super::event::{Event, events_of};
use crate::cache::{Cache, Mailbox, Message, Object, Sink};

/// An informer's objects as `Added` events, then [`Event::Synced`], then every change.
///
/// A slow subscriber holds up no one. Its backlog has, for each object, only the state last
/// delivered and the newest, so it may skip states, and misses an object that came and went. It
/// does see the last state of an object that it knows before that object's deletion. The
/// informer's cache is always at least as new as the event in hand.
pub struct Subscription<T> {
    mailbox: Arc<Mailbox>,
    /// The rest of the events of the change taken last.
    opened: VecDeque<Event<T>>,
}

impl<T> std::fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

impl<T: Send + Sync + 'static> Subscription<T> {
    pub(super) fn new(cache: &Cache) -> Self {
        let mailbox = Arc::new(Mailbox::new());
        cache.subscribe(&(mailbox.clone() as Arc<dyn Sink>));
        Self {
            mailbox,
            opened: VecDeque::new(),
        }
    }

    /// Waits for the next event. Returns `None` once the informer has stopped. It is cancel-safe.
    pub async fn recv(&mut self) -> Option<Event<T>> {
        // A subscriber with a long backlog must not keep its thread from the watch.
        tokio::task::coop::consume_budget().await;
        poll_fn(|cx| self.poll(Some(cx.waker()))).await
    }

    /// The next event, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Event<T>> {
        match self.poll(None) {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        }
    }

    fn poll(&mut self, reader: Option<&Waker>) -> Poll<Option<Event<T>>> {
        while self.opened.is_empty() {
            match ready!(self.mailbox.poll(reader)) {
                Some(Message::Change(change)) => {
                    self.opened.extend(events_of(&change, Object::read))
                }
                Some(Message::Synced) => self.opened.push_back(Event::Synced),
                None => break,
            }
        }
        Poll::Ready(self.opened.pop_front())
    }
}

impl<T: Send + Sync + 'static> Stream for Subscription<T> {
    type Item = Event<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event<T>>> {
        self.get_mut().poll(Some(cx.waker()))
    }
}
