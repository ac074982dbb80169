//! Places like workers in the fewest and tightest domains. Exact.
//!
//! [`choose_site`] chooses the one domain that the gang goes into, and [`fill`] divides the gang
//! among that domain's descendants.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use super::{counts::SlotCounts, segments};
use crate::{
    Map, Set,
    cluster::{Domain, HostId, Level, Segment, Span, Tree},
};

/// How many equally tight hosts the scores choose among.
const TIED_HOSTS: usize = 8;

/// A domain that takes a whole gang. The lesser is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// How many domains of the preferred level the gang spans there; 1 if it prefers none.
    pub spans: u64,
    level: Reverse<Level>,
    slots: u64,
    domain: Domain,
}

/// The narrowest and then tightest domain that takes the gang in the fewest preferred domains.
pub fn choose_site(counts: &mut SlotCounts, workers: u64, span: Span) -> Option<Site> {
    let site = |counts: &SlotCounts, spans, level, domain| Site {
        spans,
        level: Reverse(level),
        slots: counts.level(level).slots(domain),
        domain,
    };
    let preferred = span.preferred.unwrap_or(0).max(span.required);
    for level in (preferred..=counts.tree.host_level()).rev() {
        let mut holding = counts.level(level).with_room_for(workers);
        if let Some(domain) = holding.next() {
            return Some(site(counts, 1, level, domain));
        }
    }
    counts.level(span.required).with_room_for(workers).next()?;

    // No site can beat the roomiest domains of the whole cluster.
    let bound = counts.level(preferred).fewest(workers);
    let mut best: Option<(u64, Level, Domain)> = None;
    for level in (span.required..preferred).rev() {
        let fewest = |counts: &SlotCounts, domain| {
            Filler::new(counts, &|_| 0).fewest(level, domain, preferred, workers)
        };
        counts.ask_each((preferred, workers), level, fewest, |domain, spans| {
            if best.is_none_or(|(least, ..)| spans < least) {
                best = Some((spans, level, domain));
            }
            spans > bound
        });
        if best.is_some_and(|(spans, ..)| spans == bound) {
            break;
        }
    }
    best.map(|(spans, level, domain)| site(counts, spans, level, domain))
}

/// The host of each rank. Domains are filled in the tree's order, so ranks stay adjacent.
pub fn fill(counts: &SlotCounts, site: Site, workers: u64, span: Span, cost: Cost) -> Vec<HostId> {
    let (filler, Reverse(mut level)) = (Filler::new(counts, cost), site.level);
    let mut shares = Vec::new();
    if level == counts.tree.host_level() {
        shares = filler.cover(level, 0..counts.tree.width(level), workers);
    } else if let Some(preferred) = span.preferred.filter(|_| site.spans > 1) {
        for (range, workers) in filler.split(level, site.domain, preferred, workers) {
            shares.extend(filler.cover_closely(preferred, range, workers));
        }
        level = preferred;
    } else {
        shares.push((site.domain, workers));
    }
    let mut hosts = Vec::with_capacity(workers as usize);
    for share in shares {
        filler.descend(level, share, &mut hosts);
    }
    hosts
}

/// The cost of one worker on a host. It only breaks ties.
type Cost<'a> = &'a dyn Fn(HostId) -> i64;

/// A domain, and how many workers go there.
type Share = (Domain, u64);

/// Neighbouring domains, and how many workers go to them together.
type Part = (Range<Domain>, u64);

struct Filler<'a> {
    counts: &'a SlotCounts,
    tree: &'a Tree,
    cost: Cost<'a>,
}

impl<'a> Filler<'a> {
    fn new(counts: &'a SlotCounts, cost: Cost<'a>) -> Self {
        let tree = &counts.tree;
        Self { counts, tree, cost }
    }

    fn descend(&self, level: Level, (domain, workers): Share, hosts: &mut Vec<HostId>) {
        if level == self.tree.host_level() {
            let host = self.tree.host(domain);
            return hosts.extend(std::iter::repeat_n(host, workers as usize));
        }
        let children = self.tree.below(level, domain, level + 1);
        // A domain takes all that its children take, unless segments are confined to it.
        let is_plain = self.counts.segment.is_none_or(|it| it.within != level);
        if is_plain && workers == self.counts.level(level).slots(domain) {
            let slots = children.map(|child| (child, self.counts.level(level + 1).slots(child)));
            for share in slots.filter(|(_, slots)| *slots > 0) {
                self.descend(level + 1, share, hosts);
            }
        } else {
            for share in self.cover(level + 1, children, workers) {
                self.descend(level + 1, share, hosts);
            }
        }
    }

    /// The fewest domains of the level `to`, inside a domain, that take `workers`.
    fn fewest(&self, level: Level, domain: Domain, to: Level, workers: u64) -> u64 {
        let parts = self.split(level, domain, to, workers).into_iter();
        let counts = parts.map(|(range, workers)| {
            if range.len() == self.tree.width(to) as usize {
                return self.counts.level(to).fewest(workers);
            }
            self.roomiest(to, range, workers).len() as u64
        });
        counts.sum()
    }

    /// Ranges of the level `to` inside a domain, each with the workers to cover within it. There
    /// are several only if segments are confined to a level in between.
    fn split(&self, level: Level, domain: Domain, to: Level, workers: u64) -> Vec<Part> {
        let between = |segment: &Segment| (level + 1..to).contains(&segment.within);
        let Some(segment) = self.counts.segment.filter(between) else {
            return vec![(self.tree.below(level, domain, to), workers)];
        };
        let domains = self.tree.below(level, domain, segment.within);
        let domains = domains.filter(|h| self.counts.level(segment.within).slots(*h) > 0);
        let ranges = Vec::from_iter(domains.map(|it| self.tree.below(segment.within, it, to)));
        let slots = ranges.iter().map(|range| {
            let roomiest = self.roomiest(to, range.clone(), workers).into_iter();
            roomiest.map(|(_, slots)| slots).collect()
        });
        let shares = segments::divide(&Vec::from_iter(slots), segment.size, workers);
        let parts = ranges.into_iter().zip(shares);
        parts.filter(|(_, workers)| *workers > 0).collect()
    }

    /// Whether filtering the level's ranking beats sorting the range.
    fn is_wide(&self, level: Level, range: &Range<Domain>) -> bool {
        range.len() > 64 && range.len() * 8 >= self.tree.width(level) as usize
    }

    /// The roomiest domains of a range with their slots, just enough of them to take `workers`.
    fn roomiest(&self, level: Level, range: Range<Domain>, workers: u64) -> Vec<Share> {
        let ranked = self.counts.level(level);
        let mut left = workers;
        let mut needed = |(_, slots): &Share| {
            let needed = left > 0;
            left = left.saturating_sub(*slots);
            needed
        };
        let with_slots = |domain| (domain, ranked.slots(domain));
        if self.is_wide(level, &range) {
            let inside = ranked.roomiest().filter(|domain| range.contains(domain));
            return inside.map(with_slots).take_while(needed).collect();
        }
        let mut all = Vec::with_capacity(range.len());
        all.extend(range.map(with_slots).filter(|(_, slots)| *slots > 0));
        all.sort_unstable_by_key(|(domain, slots)| (Reverse(*slots), *domain));
        all.truncate(all.iter().take_while(|share| needed(share)).count());
        all
    }

    /// Divides `workers` among the fewest domains of a range: the roomiest are filled until one
    /// domain takes the rest, and the rest goes to the tightest that does.
    fn cover(&self, level: Level, range: Range<Domain>, workers: u64) -> Vec<Share> {
        let ranked = self.counts.level(level);
        let mut shares = self.roomiest(level, range.clone(), workers);
        let fallback = shares.pop().map(|(domain, _)| domain);
        shares.sort_unstable();
        let rest = workers - shares.iter().map(|(_, slots)| slots).sum::<u64>();

        let place = |domain: Domain| shares.binary_search_by_key(&domain, |share| share.0);
        let open = |d: &Domain| range.contains(d) && ranked.slots(*d) >= rest && place(*d).is_err();
        let last = if self.is_wide(level, &range) {
            let tightest_first = ranked.with_room_for(rest).filter(open);
            self.tightest(level, tightest_first.take(TIED_HOSTS))
        } else {
            self.tightest(level, range.clone().filter(open))
        };
        if let Some(last) = last.or(fallback)
            && let Err(at) = place(last)
        {
            shares.insert(at, (last, rest));
        }
        shares
    }

    /// As [`cover`](Self::cover), for a range that spans several parents.
    fn cover_closely(&self, level: Level, range: Range<Domain>, workers: u64) -> Vec<Share> {
        let ranked = self.counts.level(level);
        let mut shares = self.cover(level, range.clone(), workers);
        // Any domain with as many slots can stand in for a chosen one. Only the two smallest sizes
        // can have any left unchosen: that of the last domain filled, and that of the remainder's.
        let sizes = BTreeSet::from_iter(shares.iter().map(|(domain, _)| ranked.slots(*domain)));
        for size in Vec::from_iter(sizes.into_iter().take(2)).into_iter().rev() {
            let is_tied = |domain: &Domain| ranked.slots(*domain) == size;
            let of_size = ranked.with_room_for(size).take_while(is_tied);
            let mut tied: Vec<_> = match self.is_wide(level, &range) {
                true => of_size.filter(|domain| range.contains(domain)).collect(),
                false => range.clone().filter(is_tied).collect(),
            };
            let settled = shares.iter().map(|share| share.0).filter(|d| !is_tied(d));
            let settled: Vec<_> = settled.collect();
            if settled.len() + tied.len() > shares.len() {
                sort_by_closeness(&mut tied, &settled, level, self.tree);
                let movable = shares.iter_mut().filter(|(domain, _)| is_tied(domain));
                movable.zip(tied).for_each(|(share, to)| share.0 = to);
            }
        }
        shares.sort_unstable();
        shares
    }

    fn tightest(&self, level: Level, domains: impl Iterator<Item = Domain>) -> Option<Domain> {
        let ranked = self.counts.level(level);
        let mut tied = smallvec::SmallVec::<[Domain; TIED_HOSTS]>::new();
        let mut least = u64::MAX;
        for domain in domains {
            if ranked.slots(domain) < least {
                least = ranked.slots(domain);
                tied.clear();
            }
            if ranked.slots(domain) == least && tied.len() < TIED_HOSTS {
                tied.push(domain);
            }
        }
        if level < self.tree.host_level() || tied.len() == 1 {
            return tied.into_iter().min();
        }
        let cost = |leaf: &Domain| ((self.cost)(self.tree.host(*leaf)), *leaf);
        tied.into_iter().min_by_key(cost)
    }
}

/// Sorts equally roomy domains so that the first share the fewest wider ones: first those beside the
/// `settled` domains, then the largest groups.
fn sort_by_closeness(tied: &mut [Domain], settled: &[Domain], level: Level, tree: &Tree) {
    let wider = |domain| (1..level).map(move |up| (up, tree.ancestor(level, domain, up)));
    let entered: Set<_> = settled.iter().copied().flat_map(wider).collect();
    let mut sizes = Map::<_, u32>::default();
    for ancestor in tied.iter().copied().flat_map(wider) {
        *sizes.entry(ancestor).or_default() += 1;
    }
    tied.sort_by_cached_key(|&domain| {
        let key = wider(domain).map(|a| (!entered.contains(&a), Reverse(sizes[&a]), a));
        (Vec::from_iter(key), domain)
    });
}
