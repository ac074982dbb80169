//! The arithmetic of quota, on trees with no gangs.

use std::time::Duration;

use gpu_types::{GpuQueue, cluster::Labels};
use serde_json::{Value, from_value, json};

use super::{Account, Amounts, Ask, Counting, GPU, ROOT, Tree, UNIT, amounts::Decimal};
use crate::{ReasonKind, cluster::Ledger};

/// `queues` maps names to specs.
fn tree(cards: u128, queues: Value) -> Tree {
    let mut tree = Tree::default();
    for (name, spec) in queues.as_object().unwrap() {
        let spec = from_value(spec.clone()).unwrap();
        tree.declare(name, Some(&GpuQueue::new(name, spec)));
    }
    tree.build(&mut Ledger::default());
    tree.capacity = gpus(cards * UNIT);
    tree
}

fn gpus(billionths: u128) -> Amounts {
    let mut amounts = Amounts::default();
    *amounts.at(GPU) = billionths;
    amounts
}

fn charge(tree: &mut Tree, name: &str, billionths: u128) {
    tree.book(
        Account::Used,
        tree.id(name).unwrap(),
        &gpus(billionths),
        true,
    );
}

/// The most whole cards that a queue is permitted on top of what it has.
fn headroom(tree: &Tree, name: &str) -> u128 {
    let queue = tree.id(name).unwrap();
    let permits = |cards: &u128| {
        let charge = &gpus(cards * UNIT);
        tree.refusal_now(Ask::new(queue, charge)).is_none()
    };
    (1..=1000).take_while(permits).count() as u128
}

fn fair_shares(tree: &Tree, wants: &[(&str, u128)]) -> Vec<u128> {
    let mut waiting = vec![Amounts::default(); tree.id_limit()];
    for (name, cards) in wants {
        waiting[tree.id(name).unwrap()] = gpus(cards * UNIT);
    }
    let shares = tree.fair_shares(&waiting);
    let share = |(name, _): &(&str, _)| shares[tree.id(name).unwrap()].get(GPU) / UNIT;
    wants.iter().map(share).collect()
}

#[test]
fn a_lending_limit_keeps_idle_guarantee_from_others() {
    let lender = json!({"guarantee": {"gpu": "12"}, "lendingLimit": {"gpu": "1"}});
    let mut tree = tree(21, json!({"a": {"guarantee": {"gpu": "9"}}, "b": lender}));
    assert_eq!(headroom(&tree, "a"), 10);
    charge(&mut tree, "b", 10 * UNIT);
    assert_eq!(headroom(&tree, "a"), 10);
    assert_eq!(tree[ROOT].usage(Counting::Soon, GPU), 11 * UNIT);
    tree.book(
        Account::Stopping,
        tree.id("a").unwrap(),
        &gpus(3 * UNIT),
        true,
    );
    assert_eq!(headroom(&tree, "a"), 7);
}

#[test]
fn what_a_child_withholds_counts_against_its_parents_limit() {
    let keeper = json!({"parent": "p", "guarantee": {"gpu": "4"}, "lendingLimit": {"gpu": "0"}});
    let queues = json!({"p": {"limit": {"gpu": "6"}}, "a": {"parent": "p"}, "b": keeper});
    let mut tree = tree(100, queues);
    assert_eq!([headroom(&tree, "a"), headroom(&tree, "b")], [2, 6]);
    charge(&mut tree, "a", 2 * UNIT);
    assert_eq!([headroom(&tree, "a"), headroom(&tree, "b")], [0, 4]);
}

#[test]
fn fractions_add_up_exactly() {
    let mut tree = tree(1, json!({"a": {"limit": {"gpu": "0.3"}}}));
    charge(&mut tree, "a", UNIT / 10);
    let refusal = |billionths| {
        let (queue, charge) = (tree.id("a").unwrap(), &gpus(billionths));
        let ask = Ask {
            queue,
            charge,
            non_preemptible: false,
        };
        Some(tree.explain(ask, tree.refusal_now(ask)?).to_string())
    };
    assert_eq!(refusal(UNIT / 5), None);
    assert_eq!(
        refusal(UNIT / 5 + 1).unwrap(),
        "needs 0.200000001 gpu; queue a is limited to 0.3 and uses 0.1"
    );
    assert_eq!(Decimal(12 * UNIT).to_string(), "12");
}

#[test]
fn surplus_goes_by_weight_and_past_those_that_cannot_take_it() {
    let queue = |gpu: &str, weight| json!({"guarantee": {"gpu": gpu}, "weight": weight});
    let weighted = tree(
        100,
        json!({"a": queue("10", 3), "b": queue("10", 1), "c": queue("0", 0)}),
    );
    assert_eq!(
        fair_shares(&weighted, &[("a", 100), ("b", 100), ("c", 100)]),
        [70, 30, 0]
    );
    assert_eq!(
        fair_shares(&weighted, &[("a", 5), ("b", 40), ("c", 100)]),
        [5, 40, 55]
    );

    let capped = json!({"guarantee": {"gpu": "2"}, "limit": {"gpu": "5"}});
    let capped = tree(12, json!({"a": capped, "b": queue("2", 1)}));
    assert_eq!(fair_shares(&capped, &[("a", 6), ("b", 6)]), [5, 6]);

    let nested = tree(
        12,
        json!({"p": {}, "a": {"parent": "p"}, "b": {"parent": "p"}, "c": {}}),
    );
    assert_eq!(
        fair_shares(&nested, &[("a", 9), ("b", 9), ("c", 9)]),
        [3, 3, 6]
    );
}

#[test]
fn guarantees_are_summed_from_children_and_from_types() {
    let typed = json!({"parent": "p", "guarantee": {"gpu/H100": "3", "gpu/L4": "2"}});
    let tree = tree(
        9,
        json!({"p": {}, "a": typed, "b": {"parent": "p", "guarantee": {"gpu": "1"}}}),
    );
    let guarantee = |name| tree[tree.id(name).unwrap()].guarantee.get(GPU) / UNIT;
    assert_eq!(["a", "b", "p"].map(guarantee), [5, 1, 6]);
}

#[test]
fn a_fault_closes_a_queue_and_those_below_it() {
    let queues = json!({
        "x": {"parent": "y"}, "y": {"parent": "x"}, "under": {"parent": "x"},
        "orphan": {"parent": "gone"}, "bad": {"limit": {"gpus": "1"}}, "sound": {},
    });
    let tree = tree(8, queues);
    let open_queue = |name| tree.open_queue(name, "default", &Labels::default());
    let cases = [
        ("under", "form a cycle, under -> x -> y -> x"),
        ("orphan", "has the parent gone, which does not exist"),
        ("bad", "queue bad is invalid"),
    ];
    for (name, words) in cases {
        let reason = open_queue(name).unwrap_err();
        assert_eq!(reason.kind(), ReasonKind::InvalidQueue);
        assert!(reason.to_string().contains(words), "{reason}");
    }
    assert_eq!(
        open_queue("default").unwrap_err().kind(),
        ReasonKind::QueueNotFound
    );
    assert!(open_queue("sound").is_ok());
}

#[test]
fn recent_use_halves_with_each_half_life() {
    let mut tree = tree(8, json!({"a": {}}));
    let (a, hours) = (tree.id("a").unwrap(), |n: u64| {
        Duration::from_secs(n * 3600)
    });
    tree.half_life = hours(1);
    charge(&mut tree, "a", 8 * UNIT);
    tree.record_usage(hours(0));
    assert_eq!(tree.recent_use(a, hours(1))["gpu"], 4.0);
    tree.book(Account::Used, a, &gpus(8 * UNIT), false);
    tree.record_usage(hours(2));
    assert_eq!(tree.recent_use(a, hours(2))["gpu"], 6.0);
    assert_eq!(tree.recent_use(a, hours(4))["gpu"], 1.5);
}

#[test]
fn a_lending_limit_on_cards_holds_for_each_guaranteed_type() {
    let spec = json!({"guarantee": {"gpu/H100": "8"}, "lendingLimit": {"gpu": "2"}});
    let tree = tree(16, json!({"a": spec}));
    let withheld = Vec::from_iter(tree[tree.id("a").unwrap()].withheld.iter());
    assert_eq!(withheld, [(GPU, 6 * UNIT), (1, 6 * UNIT)]);
}
