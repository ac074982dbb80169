//! What the scheduler remembers of past preemptions: enough to spare a gang that has been evicted, and
//! to make evictions stop while demand is unchanged. docs/administrators/preemption.md has the argument.

use std::{collections::VecDeque, hash::BuildHasher, time::Duration};

use crate::{
    Map,
    model::{Gang, GangId},
    quota::QueueId,
    slot,
};

/// How long a gang that was removed is expected back.
const RETURNS_WITHIN: Duration = Duration::from_secs(3600);

/// How often a gang may reclaim from its equals while its queue's demand is unchanged. Any number makes
/// evictions stop. With one, a gang that reclaims and is then displaced by a sibling could not reclaim again.
const TOKENS: u32 = 4;

/// Counts the changes in demand: gangs that come, go or are edited, and edits to queues.
pub type Generation = u64;

/// What a preemptor gains and spends when it starts.
#[derive(Clone, Copy, Default)]
pub struct Entitlement {
    /// The depth of the deepest queue whose guarantee has room for it, or 0.
    pub level: usize,
    pub uses_token: bool,
}

/// What a gang has left to preempt with, where its rank does not suffice.
#[derive(Clone, Copy)]
pub struct Tokens {
    /// For evening out and for rollouts. Using any token spends it, and any change in demand renews it.
    pub to_share: bool,
    pub to_reclaim: u32,
}

#[derive(Clone, Copy, Default)]
struct Record {
    preemptions: u32,
    /// When it last used a token, and how many it had used by then since its queue's demand changed.
    tokens_used: Option<(Generation, u32)>,
}

#[derive(Clone, Default)]
pub struct Precedents {
    /// Only gangs that have been preempted or have used a token.
    records: Map<GangId, Record>,
    /// The records of removed gangs by [`lineage`], and those lineages by the time of removal.
    departed: Map<u64, VecDeque<(Duration, Record)>>,
    departures: VecDeque<(Duration, u64)>,
    generation: Generation,
    /// The generation of the last change to each queue's own demand, and of the last edit to any queue.
    changed: Vec<Generation>,
    edited: Generation,
    /// The queues in which a gang has used a token to reclaim, since their demand last changed.
    contested: Vec<QueueId>,
}

/// Tells which gang takes a removed one's place. Pods that others made come back under new names.
pub fn lineage(gang: &Gang) -> u64 {
    let (hasher, set) = (foldhash::fast::FixedState::default(), &gang.demand.sets[0]);
    match gang.terms.restartable {
        true => hasher.hash_one(&gang.id),
        false if gang.terms.keeps_name => hasher.hash_one(&gang.terms.name),
        false => hasher.hash_one((&gang.demand.namespace, &set.requests, gang.terms.priority)),
    }
}

impl Precedents {
    pub fn generation(&self) -> Generation {
        self.generation
    }

    /// Notes a change in the demand of one queue, or of all.
    pub fn demand_changed(&mut self, queue: Option<QueueId>) {
        self.generation += 1;
        *queue.map_or(&mut self.edited, |it| slot(&mut self.changed, it)) = self.generation;
        (self.contested).retain(|it| queue.is_some_and(|changed| changed != *it));
    }

    pub fn is_unchanged_since(&self, queue: QueueId, generation: Generation) -> bool {
        self.edited
            .max(self.changed.get(queue).copied().unwrap_or(0))
            <= generation
    }

    /// Takes in a gang that the scheduler did not know. Says whether it is one that was expected back.
    pub fn on_added(&mut self, gang: &Gang) -> bool {
        if self.departed.is_empty() {
            return false;
        }
        let departed = self.departed.get_mut(&lineage(gang));
        let record = departed.and_then(VecDeque::pop_front);
        (self.records).extend(record.map(|(_, record)| (gang.id.clone(), record)));
        record.is_some()
    }

    /// Forgets a gang that is removed, but for a while keeps its record for its return.
    pub fn on_removed(&mut self, gang: &Gang, now: Duration) {
        if let Some(record) = self.records.remove(&gang.id) {
            let lineage = lineage(gang);
            let departed = self.departed.entry(lineage).or_default();
            departed.push_back((now, record));
            self.departures.push_back((now, lineage));
        }
    }

    /// As [`on_removed`](Self::on_removed), and the gang is expected back even if nothing is on its record.
    pub fn expect_back(&mut self, gang: &Gang, now: Duration) {
        self.records.entry(gang.id.clone()).or_default();
        self.on_removed(gang, now);
    }

    pub fn expire(&mut self, now: Duration) {
        let is_over = |at: Duration| at.saturating_add(RETURNS_WITHIN) < now;
        while let Some((_, lineage)) = self.departures.pop_front_if(|(at, _)| is_over(*at)) {
            if let Some(departed) = self.departed.get_mut(&lineage) {
                departed.pop_front_if(|(at, _)| is_over(*at));
                if departed.is_empty() {
                    self.departed.remove(&lineage);
                }
            }
        }
    }

    pub fn preemptions(&self, gang: &Gang) -> u32 {
        let counted = self.records.get(&gang.id).map_or(0, |it| it.preemptions);
        counted.max(gang.preemptions)
    }

    pub fn set_preemptions(&mut self, id: &GangId, times: u32) {
        self.records.entry(id.clone()).or_default().preemptions = times;
    }

    pub fn tokens(&self, id: &str, queue: QueueId) -> Tokens {
        let used = self.records.get(id).and_then(|it| it.tokens_used);
        let counted = used.filter(|(at, _)| self.is_unchanged_since(queue, *at));
        Tokens {
            to_share: used.is_none_or(|(at, _)| at < self.generation),
            to_reclaim: TOKENS.saturating_sub(counted.map_or(0, |(_, count)| count)),
        }
    }

    pub fn contested(&self) -> &[QueueId] {
        &self.contested
    }

    /// Spends a token of a gang that has preempted at this [`level`](Entitlement::level).
    pub fn use_token(&mut self, id: &GangId, queue: QueueId, level: usize) {
        if level > 0 && !self.contested.contains(&queue) {
            self.contested.push(queue);
        }
        let used = TOKENS - self.tokens(id, queue).to_reclaim + 1;
        self.records.entry(id.clone()).or_default().tokens_used = Some((self.generation, used));
    }

    pub fn check_invariants(&self, is_known: impl Fn(&str) -> bool) -> Result<(), String> {
        let stale = self.records.keys().find(|id| !is_known(id));
        ensure!(stale.is_none(), "{stale:?} is gone, but has a record");
        Ok(())
    }
}
