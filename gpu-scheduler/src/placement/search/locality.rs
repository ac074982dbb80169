//! Chooses among equally roomy domains so that they share the fewest wider ones.

use std::cmp::Reverse;

use crate::{
    Map, Set,
    cluster::{Domain, Level, Tree},
};

/// Sorts `tied` domains of a level: first those beside the `settled` ones, then the largest groups.
pub fn sort(tied: &mut [Domain], settled: &[Domain], level: Level, tree: &Tree) {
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
