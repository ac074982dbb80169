//! The figures by type that the metrics show.

use gpu_types::cluster::Node;

use crate::build::{node, other};
use crate::harness::Harness;

#[test]
fn free_cards_are_fragmented_only_on_open_nodes_that_are_partly_used() {
    let mut scheduler = Harness::new();
    let mut cordoned = node("cordoned", 8);
    cordoned.cordoned = true;
    let t4 = Node::from_table("t4", 8000, 1 << 30, 4, "T4");
    for node in [
        node("empty", 8),
        node("used", 8),
        node("cpu", 0),
        cordoned,
        t4,
    ] {
        scheduler.set_node(&node);
    }
    scheduler.set_pod(&other("a", "used", 3, 1));
    scheduler.set_pod(&other("b", "cordoned", 1, 1));
    let stock = scheduler.stock();
    let figures = stock.iter().map(|(name, it)| {
        (
            &**name,
            [it.cards, it.allocated_thousandths, it.free, it.fragmented],
        )
    });
    assert_eq!(
        figures.collect::<Vec<_>>(),
        [("H100", [24, 4000, 13, 5]), ("T4", [4, 0, 4, 0])]
    );
}
