//! Models of the cache and of a subscriber's mailbox.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

use loom::thread::spawn;

use crate::cache::{
    Cache, Change, Codec, Decoded, Entry, Listing, Mailbox, Message, Object, Sink, Uid, Version,
};
use crate::key::Key;
use crate::sync::Sleeper;

type View = BTreeMap<String, u64>;

fn entry(version: u64) -> Entry {
    Entry {
        object: Some(Object::decoded(Arc::new(version))),
        quarantined: None,
        uid: Uid::of("uid"),
        version: Version::Small(version),
        owners: None,
        deleting: false,
        bound: false,
    }
}

fn value(entry: &Entry) -> u64 {
    *entry
        .object
        .as_ref()
        .unwrap()
        .peek()
        .downcast_ref()
        .unwrap()
}

fn listing(objects: &[(&str, u64)]) -> Listing {
    let item = |&(name, version)| (Key::cluster(name), entry(version));
    objects.iter().map(item).collect()
}

fn view(objects: &[(&str, u64)]) -> View {
    let item = |&(name, version): &(&str, u64)| (name.to_owned(), version);
    objects.iter().map(item).collect()
}

fn listed(objects: &[(&str, u64)]) -> Arc<Cache> {
    let cache = Arc::new(Cache::new(vec![None]));
    cache.replace(None, listing(objects));
    cache
}

fn write(cache: &Cache, name: &str, version: Option<u64>) {
    cache.apply(&mut vec![Change {
        key: Key::cluster(name),
        old: None,
        new: version.map(entry),
    }]);
}

fn subscribe(cache: &Cache) -> Arc<Mailbox> {
    let mailbox = Arc::new(Mailbox::new());
    cache.subscribe(&(mailbox.clone() as Arc<dyn Sink>));
    mailbox
}

/// Replays the mailbox, checking that each change starts from the state last delivered and that
/// the initial objects are announced as complete exactly once.
fn replay(mailbox: &Mailbox) -> View {
    let (mut view, mut syncs) = (View::new(), 0);
    while let Poll::Ready(Some(message)) = mailbox.poll(None) {
        let Message::Change(Change { key, old, new }) = message else {
            syncs += 1;
            continue;
        };
        assert_eq!(view.remove(key.name()), old.as_ref().map(value));
        view.extend(new.map(|new| (key.to_string(), value(&new))));
    }
    assert_eq!(syncs, 1);
    view
}

#[test]
fn subscribing_during_writes_misses_and_repeats_nothing() {
    loom::model(|| {
        let cache = listed(&[("a", 1), ("b", 2)]);
        let written = cache.clone();
        let writer = spawn(move || {
            write(&written, "a", Some(3));
            write(&written, "c", Some(4));
            write(&written, "b", None);
        });
        let mailbox = subscribe(&cache);
        writer.join().unwrap();
        assert_eq!(replay(&mailbox), view(&[("a", 3), ("c", 4)]));
    });
}

#[test]
fn subscribing_during_a_first_list_and_a_relist_misses_and_repeats_nothing() {
    loom::model(|| {
        let cache = Arc::new(Cache::new(vec![None]));
        let written = cache.clone();
        let writer = spawn(move || {
            written.replace(None, listing(&[("a", 1), ("b", 2)]));
            written.replace(None, listing(&[("b", 3), ("c", 4)]));
        });
        let mailbox = subscribe(&cache);
        writer.join().unwrap();
        assert_eq!(replay(&mailbox), view(&[("b", 3), ("c", 4)]));
    });
}

#[test]
fn a_reader_sees_a_relist_and_its_index_whole_or_not_at_all() {
    loom::model(|| {
        let cache = listed(&[("a", 1), ("b", 2)]);
        let index = cache.add_index(Box::new(|_| vec!["all".into()]));
        let written = cache.clone();
        let writer = spawn(move || written.replace(None, listing(&[("b", 3), ("c", 4)])));
        let mut seen: Vec<u64> =
            cache.read(|it| it.indexed(index, "all").map(|it| value(it.1)).collect());
        seen.sort_unstable();
        assert!(seen == [1, 2] || seen == [3, 4], "saw {seen:?}");
        writer.join().unwrap();
    });
}

#[test]
fn a_subscriber_is_woken_and_finds_the_cache_as_new_as_its_event() {
    loom::model(|| {
        let cache = Arc::new(Cache::new(vec![None]));
        let mailbox = subscribe(&cache);
        let written = cache.clone();
        let writer = spawn(move || write(&written, "a", Some(1)));
        let (sleeper, waker) = Sleeper::new();
        while mailbox.poll(Some(&waker)).is_pending() {
            sleeper.sleep();
        }
        assert_eq!(cache.get(&Key::cluster("a")).as_ref().map(value), Some(1));
        writer.join().unwrap();
    });
}

#[test]
fn a_barrier_sees_no_write_before_the_subscribers_have_it() {
    loom::model(|| {
        let cache = Arc::new(Cache::new(vec![None]));
        let mailbox = subscribe(&cache);
        let written = cache.clone();
        let writer = spawn(move || write(&written, "a", Some(1)));
        if cache.get_announced(&Key::cluster("a")).is_some() {
            assert!(mailbox.poll(None).is_ready());
        }
        writer.join().unwrap();
    });
}

static NUMBERS: Codec = Codec {
    decode: |json| Ok(Arc::new(serde_json::from_str::<u64>(json)?) as Decoded),
    shrink: Some(|number| number),
};

#[test]
fn readers_who_race_a_reconcile_and_the_sweep_share_one_decoded_copy() {
    loom::model(|| {
        let object = Object::compact("7", &NUMBERS, None);
        let readers = [object.clone(), object.clone()].map(|it| spawn(move || it.read()));
        assert_eq!(object.take().downcast_ref(), Some(&7u64));
        object.age();
        let [first, second] = readers.map(|it| it.join().unwrap());
        assert!(Arc::ptr_eq(&first, &second));
        let copy = Arc::downgrade(&first);
        drop((first, second));
        (0..2).for_each(|_| object.age());
        assert_eq!(copy.strong_count(), 0);
    });
}

#[test]
fn setting_a_namespace_aside_during_anothers_list_syncs_a_subscriber_once() {
    loom::model(|| {
        let cache = Arc::new(Cache::new(vec![Some("open".into()), Some("closed".into())]));
        let (listed, refused) = (cache.clone(), cache.clone());
        let threads = [
            spawn(move || listed.replace(Some("open"), listing(&[("a", 1)]))),
            spawn(move || refused.set_aside(Some("closed"))),
        ];
        let mailbox = subscribe(&cache);
        threads.into_iter().for_each(|it| it.join().unwrap());
        cache.replace(Some("closed"), Listing::default());
        assert_eq!(replay(&mailbox), view(&[("a", 1)]));
    });
}
