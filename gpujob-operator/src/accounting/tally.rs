//! Adds up what one queue's pods held during a span of time.

use std::collections::BTreeMap;
use std::ops::Range;

use gpu_types::{AccountKey, Usage};

use super::{DAY, HOUR, Second, loss::Loss};

/// Billionths of a card for a second, in one GPU-millisecond.
const PER_MILLISECOND: f64 = 1e6;

/// One pod's time on its GPUs, which are of a kind `K`.
pub(super) struct Holding<K> {
    pub key: AccountKey,
    pub kind: K,
    pub billionths: u64,
    pub start: Second,
    pub end: Option<Second>,
    /// How long its gang waited, if it is the pod that says so.
    pub waited: Option<Second>,
    /// The work that its end undid.
    pub lost: Option<(Loss, Second)>,
}

/// The use in each hour of a `span` within one day. `borrowed` gives the part of each amount that is
/// beyond the guarantee, when the queue holds all of them.
pub(super) fn tally<K: Copy + Ord>(
    holdings: &[Holding<K>],
    span: Range<Second>,
    mut borrowed: impl FnMut(&[(K, u128)]) -> Vec<f64>,
) -> BTreeMap<usize, BTreeMap<&AccountKey, Usage>> {
    let hour = |time: Second| (time % DAY / HOUR) as usize;
    let milliseconds =
        |billionths: f64, seconds: Second| billionths * seconds as f64 / PER_MILLISECOND;
    let mut hours = BTreeMap::<_, BTreeMap<_, Usage>>::new();
    // Between two of these times the queue holds the same, and the hour does not change.
    let mut changes = BTreeMap::<_, Vec<_>>::from([(span.end, Vec::new())]);
    let full_hours = (span.start.next_multiple_of(HOUR)..span.end).step_by(HOUR as usize);
    changes.extend(full_hours.map(|it| (it, Vec::new())));
    for it in holdings {
        let (from, to) = (
            it.start.max(span.start),
            it.end.unwrap_or(span.end).min(span.end),
        );
        if from < to {
            changes.entry(from).or_default().push((it, true));
            changes.entry(to).or_default().push((it, false));
        }
        if let Some(waited) = it.waited.filter(|_| span.contains(&it.start)) {
            let usage = hours
                .entry(hour(it.start))
                .or_default()
                .entry(&it.key)
                .or_default();
            usage.starts += 1;
            usage.wait_seconds = usage.wait_seconds.saturating_add(waited);
        }
        if let Some((end, (loss, seconds))) = it.end.filter(|it| span.contains(it)).zip(it.lost) {
            let usage = hours
                .entry(hour(end))
                .or_default()
                .entry(&it.key)
                .or_default();
            *match loss {
                Loss::Preemption => &mut usage.lost_to_preemption,
                Loss::Failure => &mut usage.lost_to_failure,
            } += milliseconds(it.billionths as f64, seconds).round() as u64;
        }
    }

    let mut held = BTreeMap::<(K, &AccountKey), u128>::new();
    // All that was held and the borrowed part of it, by hour and key. They are rounded only at the end.
    let (mut sums, mut since) = (BTreeMap::<_, [f64; 2]>::new(), span.start);
    for (time, changes) in changes {
        let mut kinds = BTreeMap::<_, u128>::new();
        (held.iter()).for_each(|((kind, _), amount)| *kinds.entry(*kind).or_default() += amount);
        let kinds = Vec::from_iter(kinds);
        let parts = BTreeMap::from_iter(kinds.iter().map(|it| it.0).zip(borrowed(&kinds)));
        for ((kind, key), amount) in &held {
            let [all, beyond] = sums.entry((hour(since), *key)).or_default();
            let more = milliseconds(*amount as f64, time - since);
            (*all, *beyond) = (*all + more, *beyond + more * parts[kind]);
        }
        for (it, begins) in changes {
            let (amount, change) = (
                held.entry((it.kind, &it.key)).or_default(),
                u128::from(it.billionths),
            );
            *amount = if begins {
                *amount + change
            } else {
                *amount - change
            };
        }
        held.retain(|_, amount| *amount > 0);
        since = time;
    }
    for ((hour, key), sums) in sums {
        let [all, beyond] = sums.map(|it| it.round() as u64);
        let usage = hours.entry(hour).or_default().entry(key).or_default();
        (usage.guaranteed, usage.borrowed) = (all.saturating_sub(beyond), beyond);
    }
    hours
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(user: &str, cards: f64, start: Second, end: Option<Second>) -> Holding<()> {
        let (namespace, gpu_type) = (String::new(), String::new());
        Holding {
            key: AccountKey {
                namespace,
                user: user.into(),
                gpu_type,
            },
            kind: (),
            billionths: (cards * 1e9) as u64,
            start,
            end,
            waited: Some(7),
            lost: Some((Loss::Failure, 10)),
        }
    }

    /// With a guarantee of two cards.
    fn totals(holdings: &[Holding<()>], cuts: &[Second]) -> BTreeMap<(usize, String), Usage> {
        let borrowed = |held: &[((), u128)]| {
            Vec::from_iter(held.iter().map(|it| (1.0 - 2e9 / it.1 as f64).max(0.0)))
        };
        let mut totals = BTreeMap::<_, Usage>::new();
        for span in cuts.windows(2) {
            for (hour, usages) in tally(holdings, span[0]..span[1], borrowed) {
                for (key, usage) in usages {
                    *totals.entry((hour, key.user.clone())).or_default() += usage;
                }
            }
        }
        totals
    }

    #[test]
    fn borrowing_is_shared_by_those_who_hold_cards_at_the_time_however_the_day_is_cut() {
        let holdings = [
            holding("a", 0.5, HOUR - 20, None),
            holding("b", 3.5, HOUR - 10, Some(HOUR + 30)),
        ];
        let whole = totals(&holdings, &[0, HOUR + 60]);
        let figures = whole.iter().map(|((hour, user), it)| {
            (
                *hour,
                &**user,
                [
                    it.guaranteed,
                    it.borrowed,
                    it.lost_to_failure,
                    it.starts,
                    it.wait_seconds,
                ],
            )
        });
        let expected = [
            (0, "a", [7_500, 2_500, 0, 1, 7]),
            (0, "b", [17_500, 17_500, 0, 1, 7]),
            (1, "a", [22_500, 7_500, 0, 0, 0]),
            (1, "b", [52_500, 52_500, 35_000, 0, 0]),
        ];
        assert_eq!(Vec::from_iter(figures), expected);
        for cut in HOUR - 25..HOUR + 35 {
            assert_eq!(
                totals(&holdings, &[0, cut, HOUR + 60]),
                whole,
                "cut at {cut}"
            );
        }
    }
}
