//! Models of the work queue.

use std::sync::{Arc, LazyLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use loom::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use loom::thread::{JoinHandle, spawn};

use crate::shared::{Found, Held, Shared};
use crate::state::{Outcome, Priority, Request};
use crate::sync::Sleeper;

type Queue = Arc<Shared<char>>;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

fn later() -> Instant {
    *START + Duration::from_secs(1)
}

fn add_at(queue: &Queue, key: char, due: Option<Instant>) {
    let request = Request {
        due,
        ..Request::now(Priority::Normal, "model")
    };
    queue.add([(key, request)], *START);
}

fn add(queue: &Queue, key: char) {
    add_at(queue, key, None);
}

/// `Queue::get`, with a clock that jumps to whatever time the waiter is told to wait for.
fn get(queue: &Queue) -> Option<Held<char>> {
    let (sleeper, waker) = Sleeper::new();
    let mut waiter = queue.waiter();
    let mut now = *START;
    loop {
        match waiter.look(&waker, now) {
            Found::Key(held) => return Some(held),
            Found::Closed => return None,
            Found::Nothing(Some(due)) => now = due,
            Found::Nothing(None) => sleeper.sleep(),
        }
    }
}

fn try_get(queue: &Queue, now: Instant) -> Option<Held<char>> {
    match queue.waiter().look(Waker::noop(), now) {
        Found::Key(held) => Some(held),
        _ => None,
    }
}

fn thread<T: 'static>(queue: &Queue, run: impl FnOnce(&Queue) -> T + 'static) -> JoinHandle<T> {
    let queue = queue.clone();
    spawn(move || run(&queue))
}

fn get_key(queue: &Queue) -> Option<char> {
    get(queue).map(|held| held.item.key)
}

#[test]
fn an_add_that_races_done_runs_the_key_exactly_once_more() {
    loom::model(|| {
        let queue = Shared::new();
        add(&queue, 'a');
        let held = get(&queue).unwrap();
        let adder = thread(&queue, |queue| add(queue, 'a'));
        add(&queue, 'b');
        drop(held);
        adder.join().unwrap();
        let drained = std::iter::from_fn(|| try_get(&queue, later()).map(|held| held.item.key));
        let mut keys: Vec<char> = drained.collect();
        keys.sort_unstable();
        assert_eq!(keys, ['a', 'b']);
    });
}

#[test]
fn no_key_has_two_workers() {
    loom::model(|| {
        let queue = Shared::new();
        let working = Arc::new(AtomicUsize::new(0));
        let workers = [working.clone(), working].map(|working| {
            thread(&queue, move |queue| {
                add(queue, 'a');
                if let Some(_held) = try_get(queue, *START) {
                    assert_eq!(working.fetch_add(1, SeqCst), 0);
                    working.fetch_sub(1, SeqCst);
                }
            })
        });
        for worker in workers {
            worker.join().unwrap();
        }
    });
}

#[test]
fn an_add_wakes_a_waiter() {
    loom::model(|| {
        let queue = Shared::new();
        let worker = thread(&queue, get_key);
        add(&queue, 'a');
        assert_eq!(worker.join().unwrap(), Some('a'));
    });
}

#[test]
fn a_batch_wakes_a_waiter_for_each_key() {
    loom::model(|| {
        let queue = Shared::new();
        let workers = [thread(&queue, get_key), thread(&queue, get_key)];
        let request = Request::now(Priority::Normal, "model");
        queue.add([('a', request), ('b', request)], *START);
        let mut keys = workers.map(|worker| worker.join().unwrap());
        keys.sort_unstable();
        assert_eq!(keys, [Some('a'), Some('b')]);
    });
}

#[test]
fn a_worker_that_is_not_straight_back_after_all_wakes_another() {
    loom::model(|| {
        let queue = Shared::new();
        let mut hasty = queue.waiter();
        hasty.straight_back = true;
        let other = thread(&queue, get_key);
        hasty.look(Waker::noop(), *START);
        let request = Request::now(Priority::Normal, "model");
        queue.add([('a', request), ('b', request)], *START);
        let held = hasty.look(Waker::noop(), *START);
        assert!(matches!(held, Found::Key(_)));
        queue.wake_next();
        assert!(other.join().unwrap().is_some());
    });
}

#[test]
fn done_wakes_a_waiter_for_a_key_added_meanwhile() {
    loom::model(|| {
        let queue = Shared::new();
        add(&queue, 'a');
        let held = get(&queue).unwrap();
        let worker = thread(&queue, get_key);
        add(&queue, 'a');
        drop(held);
        assert_eq!(worker.join().unwrap(), Some('a'));
    });
}

#[test]
fn a_cancelled_get_passes_on_its_wake_up() {
    for due in [None, Some(later())] {
        loom::model(move || {
            let queue = Shared::new();
            let patient = thread(&queue, get_key);
            let mut cancelled = queue.waiter();
            let found = cancelled.look(Waker::noop(), *START);
            assert!(matches!(found, Found::Nothing(None)));
            let adder = thread(&queue, move |queue| add_at(queue, 'a', due));
            drop(cancelled);
            adder.join().unwrap();
            assert_eq!(patient.join().unwrap(), Some('a'));
        });
    }
}

#[test]
fn shutdown_wakes_every_waiter_and_keeps_queued_keys() {
    loom::model(|| {
        let queue = Shared::new();
        let workers = [thread(&queue, get_key), thread(&queue, get_key)];
        add(&queue, 'a');
        queue.close();
        let mut keys = workers.map(|worker| worker.join().unwrap());
        keys.sort_unstable();
        assert_eq!(keys, [None, Some('a')]);
    });
}

#[test]
fn a_drain_ends_when_the_last_key_is_done() {
    loom::model(|| {
        let queue = Shared::new();
        let finished = Arc::new(AtomicUsize::new(0));
        add(&queue, 'a');
        let counter = finished.clone();
        let worker = thread(&queue, move |queue| {
            let _held = get(queue);
            counter.fetch_add(1, SeqCst);
        });
        queue.close();
        let (sleeper, waker) = Sleeper::new();
        while queue.poll_drained(&waker).is_pending() {
            sleeper.sleep();
        }
        assert_eq!(finished.load(SeqCst), 1);
        worker.join().unwrap();
    });
}

#[test]
fn a_timer_and_an_add_merge_into_one_run() {
    loom::model(|| {
        let queue = Shared::new();
        let timer = thread(&queue, |queue| add_at(queue, 'a', Some(later())));
        add(&queue, 'a');
        timer.join().unwrap();
        let held = try_get(&queue, *START).expect("the add must not wait for the timer");
        held.again(
            Outcome::Failed(Some(later())),
            "retry",
            Some(later() + Duration::from_secs(9)),
        );
        assert!(
            try_get(&queue, later()).is_none(),
            "the first timer is spent"
        );
    });
}

#[test]
fn a_timer_that_fires_during_an_add_loses_neither() {
    loom::model(|| {
        let queue = Shared::new();
        let wishes = Arc::new(AtomicUsize::new(1));
        add_at(&queue, 'a', Some(later()));
        let read = wishes.clone();
        let worker = thread(&queue, move |queue| {
            let _held = get(queue).unwrap();
            read.load(SeqCst)
        });
        wishes.store(2, SeqCst);
        add(&queue, 'a');
        let served = worker.join().unwrap();
        assert!(served == 2 || try_get(&queue, *START).is_some());
        assert!(try_get(&queue, later()).is_none() || served == 2);
    });
}

#[test]
fn a_retry_sets_a_timer_that_a_sleeping_waiter_learns_of() {
    loom::model(|| {
        let queue = Shared::new();
        add(&queue, 'a');
        let held = get(&queue).unwrap();
        let worker = thread(&queue, |queue| get(queue).unwrap().item.failures);
        held.again(Outcome::Failed(Some(later())), "retry", Some(later()));
        assert_eq!(worker.join().unwrap(), 1);
    });
}
