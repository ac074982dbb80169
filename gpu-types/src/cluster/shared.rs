//! Lets objects share the parts in which they are equal, as the pods of one template mostly are.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::thread::LocalKey;

const SLOTS: usize = 256;

/// The last value seen for each of a few hashes. It never grows, and a miss costs only memory.
pub(super) struct Recent<T: ?Sized>(RefCell<[Option<Arc<T>>; SLOTS]>);

impl<T: ?Sized + Hash + Eq> Recent<T> {
    pub const fn new() -> Self {
        Self(RefCell::new([const { None }; SLOTS]))
    }
}

/// `value`, or an equal one that this thread has seen of late.
pub(super) fn share<T: ?Sized + Hash + Eq>(
    recent: &'static LocalKey<Recent<T>>,
    value: Arc<T>,
) -> Arc<T> {
    let at = foldhash::fast::FixedState::default().hash_one(&value) as usize % SLOTS;
    let shared = recent.try_with(|recent| {
        let slot = &mut recent.0.borrow_mut()[at];
        slot.take_if(|known| *known != value);
        slot.get_or_insert_with(|| value.clone()).clone()
    });
    shared.unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    thread_local!(static RECENT: Recent<usize> = const { Recent::new() });

    #[test]
    fn equal_values_are_stored_once_and_others_stay_themselves() {
        for number in 0..4 * SLOTS {
            let [first, second] = [number; 2].map(|it| share(&RECENT, Arc::new(it)));
            assert!(Arc::ptr_eq(&first, &second));
            assert_eq!(*first, number);
        }
    }
}
