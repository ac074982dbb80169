//! The devices that are kept on one node for the own claims of placed workers.

use super::{
    allocator::{Allocator, Gpus, Pick},
    layout::{Layout, Usage},
    wish::{ClaimKey, Lack, Wish},
};
use crate::model::CardList;

/// The handles of picks follow a worker's cards in its [`CardList`], and are told from those by their size.
const HANDLES: std::ops::Range<u16> = 0x8000..u16::MAX;

/// A node's slots are counted up to this many.
const MAX_COUNTED: u64 = 256;

/// A worker's cards, and the handles of its picks.
#[inline]
pub fn split(cards: &[u16]) -> (&[u16], &[u16]) {
    cards.split_at(
        cards
            .iter()
            .position(|it| HANDLES.contains(it))
            .unwrap_or(cards.len()),
    )
}

#[derive(Clone, PartialEq)]
struct Known {
    /// Its device's index is out of range while the node does not publish that device.
    pick: Pick,
    pool: String,
    name: String,
    shared: Option<ClaimKey>,
}

#[derive(Clone, Default)]
pub struct Picks {
    /// By handle.
    known: Vec<Known>,
    /// The handles of each worker.
    pub workers: Vec<CardList>,
}

impl Picks {
    /// Follows a change to the node's devices.
    pub fn publish(&mut self, layout: &Layout) {
        for it in &mut self.known {
            it.pick.device = layout
                .published
                .find(&it.pool, &it.name)
                .unwrap_or(usize::MAX);
        }
    }

    /// Frees the handles if no worker has any. No transaction may be open.
    pub fn tidy(&mut self) {
        if self.workers.is_empty() {
            self.known.clear();
        }
    }

    pub fn book(&mut self, handles: &[u16], arrives: bool) {
        if arrives {
            self.workers.push(CardList::from_slice(handles));
        } else if let Some(at) = self.workers.iter().rposition(|it| **it == *handles) {
            self.workers.remove(at);
        }
    }

    fn get(&self, handle: u16) -> &Known {
        &self.known[usize::from(handle - HANDLES.start)]
    }

    /// The picks behind some handles whose devices are still there, each with its claim if that is shared.
    pub fn of<'a>(
        &'a self,
        handles: &'a [u16],
    ) -> impl Iterator<Item = (&'a Pick, Option<&'a ClaimKey>)> {
        let known = handles.iter().map(|it| self.get(*it));
        known
            .filter(|it| it.pick.device != usize::MAX)
            .map(|it| (&it.pick, it.shared.as_ref()))
    }

    /// Adds all that the workers have, and a shared claim's devices once.
    pub fn add_to(&self, usage: &mut Usage, layout: &Layout) {
        let mut counted = Vec::new();
        for handles in &self.workers {
            let before = counted.len();
            for (pick, shared) in self.of(handles) {
                if !pick.is_admin && shared.is_none_or(|key| !counted[..before].contains(&key)) {
                    layout.allocate(usage, pick.device, pick.amounts.as_deref());
                    counted.extend(shared);
                }
            }
        }
    }

    /// What a worker here has for a shared claim.
    fn shared(&self, key: Option<&ClaimKey>) -> Option<CardList> {
        key?;
        let of_claim = |handles: &CardList| {
            CardList::from_iter(
                handles
                    .iter()
                    .copied()
                    .filter(|it| self.get(*it).shared.as_ref() == key),
            )
        };
        self.workers.iter().map(of_claim).find(|it| !it.is_empty())
    }

    fn allocator<'a>(
        &self,
        layout: &'a Layout,
        wish: &'a Wish,
        gpus: Gpus,
        now: bool,
    ) -> Result<Allocator<'a>, Lack> {
        let is_served = |at: usize| now && self.shared(wish.uses[at].shared.as_ref()).is_some();
        Allocator::new(layout, wish, gpus, |at| {
            !wish.uses[at].is_allocated && !is_served(at)
        })
    }

    /// How many workers get their wish beside `usage`, up to `most`, and what the next one lacks.
    pub fn count(
        &self,
        layout: &Layout,
        usage: Option<&Usage>,
        wish: &Wish,
        gpus: Gpus,
        most: u64,
    ) -> (u64, Option<Lack>) {
        let mut allocator = match self.allocator(layout, wish, gpus, usage.is_some()) {
            Ok(allocator) => allocator,
            Err(lack) => return (0, Some(lack)),
        };
        let mut usage = usage.map_or_else(|| layout.idle(), Usage::clone);
        for count in 0..most.min(MAX_COUNTED) {
            match allocator.allocate(&mut usage) {
                Ok(picks) if picks.iter().all(|it| it.is_admin) => return (most, None),
                Ok(_) => allocator.drop_shared(),
                Err(lack) => return (count, Some(lack)),
            }
        }
        (most.min(MAX_COUNTED), None)
    }

    /// The handles for a new worker, or none if the node lacks its devices.
    pub fn choose(
        &mut self,
        layout: &Layout,
        usage: &Usage,
        wish: &Wish,
        gpus: Gpus,
    ) -> Option<CardList> {
        let allocator = self.allocator(layout, wish, gpus, true).ok()?;
        let open = wish.uses.iter().filter(|it| !it.is_allocated);
        let mut handles = CardList::from_iter(
            open.filter_map(|it| self.shared(it.shared.as_ref()))
                .flatten(),
        );
        for pick in allocator.allocate(&mut usage.clone()).ok()? {
            let device = &layout.published.devices[pick.device];
            let known = Known {
                pick: pick.clone(),
                pool: device.pool.clone(),
                name: device.name.clone(),
                shared: wish.uses[pick.claim].shared.clone(),
            };
            let at = self
                .known
                .iter()
                .position(|it| *it == known)
                .unwrap_or(self.known.len());
            handles.push(HANDLES.clone().nth(at)?);
            self.known.extend((at == self.known.len()).then_some(known));
        }
        Some(handles)
    }
}
