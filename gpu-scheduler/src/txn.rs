//! The transaction behind every what-if: changes that are rolled back when it is dropped.

use std::ops::{Deref, DerefMut, Range};

/// Something whose changes are values, each with an inverse.
pub trait Reversible: Sized {
    type Change;

    /// Makes a change, and returns the change that undoes it.
    fn apply(&mut self, change: Self::Change) -> Self::Change;

    /// Opens a transaction. Called on a transaction, it opens one inside it.
    fn begin(&mut self) -> Txn<'_, Self> {
        Txn {
            target: self,
            log: Vec::new(),
        }
    }
}

/// A position in a transaction: the number of changes that were made before it.
pub type Savepoint = usize;

/// Changes to a `T` that are rolled back when this is dropped.
///
/// It dereferences to the `T`, so that any search can run on the changed state. Only what goes
/// through [`make`](Self::make) is rolled back: caches that a search fills stay filled.
pub struct Txn<'a, T: Reversible> {
    target: &'a mut T,
    /// For each change: the change that reverses its present state, and whether it is in effect.
    log: Vec<(Option<T::Change>, bool)>,
}

impl<T: Reversible> Txn<'_, T> {
    /// Makes a change, and returns the savepoint just before it.
    pub fn make(&mut self, change: impl Into<T::Change>) -> Savepoint {
        let inverse = self.target.apply(change.into());
        self.log.push((Some(inverse), true));
        self.log.len() - 1
    }

    pub fn savepoint(&self) -> Savepoint {
        self.log.len()
    }

    /// Undoes and forgets the changes since a savepoint, the latest first.
    pub fn rollback_to(&mut self, savepoint: Savepoint) {
        for (inverse, in_effect) in self.log.drain(savepoint..).rev() {
            if let Some(inverse) = inverse.filter(|_| in_effect) {
                self.target.apply(inverse);
            }
        }
    }

    /// Undoes the changes between two savepoints, or makes them again. Later changes must not depend
    /// on them.
    pub fn toggle(&mut self, changes: Range<Savepoint>) {
        for (change, in_effect) in &mut self.log[changes] {
            *change = change.take().map(|change| self.target.apply(change));
            *in_effect = !*in_effect;
        }
    }

    /// Keeps the changes. Returns those that would undo them, in the order in which to make them.
    pub fn commit(mut self) -> Vec<T::Change> {
        let log = self.log.drain(..).rev();
        log.filter_map(|(inverse, in_effect)| inverse.filter(|_| in_effect))
            .collect()
    }
}

impl<T: Reversible> Deref for Txn<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.target
    }
}

impl<T: Reversible> DerefMut for Txn<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.target
    }
}

impl<T: Reversible> Drop for Txn<'_, T> {
    fn drop(&mut self) {
        self.rollback_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Reversible for i32 {
        type Change = i32;

        fn apply(&mut self, change: i32) -> i32 {
            *self += change;
            -change
        }
    }

    #[test]
    fn whatever_is_in_effect_is_rolled_back_unless_it_is_committed() {
        let mut sum = 0;
        let mut txn = sum.begin();
        let (one, ten) = (txn.make(1), txn.make(10));
        txn.begin().make(100);
        txn.toggle(one..ten);
        assert_eq!(*txn, 10);
        txn.rollback_to(ten);
        txn.toggle(one..ten);
        assert_eq!(*txn, 1);
        drop(txn);
        assert_eq!(sum, 0);

        let mut txn = sum.begin();
        txn.make(1);
        txn.make(10);
        assert_eq!(txn.commit(), [-10, -1]);
        assert_eq!(sum, 11);
    }
}
