//! Tests of what the scheduler's public API cannot reach.

use gpu_types::cluster::{Node, Pod};
use serde_json::{from_value, json};

use super::{Cluster, Need};

fn need(resource: &str, cluster: &mut Cluster) -> Need {
    let spec = json!({"containers": [{"resources": {"requests": {resource: 2}}}]});
    let pod: Pod = from_value(json!({"metadata": {"name": "p"}, "spec": spec})).unwrap();
    Need::of_pod(&pod, &mut cluster.ledger.catalog)
}

#[test]
fn a_pod_on_a_node_that_was_never_seen_is_charged_by_its_resources_name() {
    for (resource, vendor, billionths) in [
        ("nvidia.com/gpu", "NVIDIA", 2_000_000_000),
        ("nvidia.com/gpu.shared", "NVIDIA", 2_000_000_000),
        ("nvidia.com/mig-2g.20gb", "NVIDIA", 500_000_000),
        ("amd.com/cpx_nps4", "AMD", 250_000_000),
        ("gpu.intel.com/xe", "Intel", 2_000_000_000),
    ] {
        let mut cluster = Cluster::default();
        let (need, ledger) = (need(resource, &mut cluster), &mut cluster.ledger);
        let host = ledger.enrol("unseen");
        ledger.take(host, &need, None);
        let (product, amount) = ledger.charge(host, &need).unwrap();
        let label = ledger.catalog.product(product).unwrap().label();
        assert_eq!((&*label, amount), (vendor, billionths), "{resource}");
    }
}

#[test]
fn the_invariants_fail_for_an_occupant_too_many_or_too_few() {
    let mut cluster = Cluster::default();
    let (need, ledger) = (need("nvidia.com/gpu", &mut cluster), &mut cluster.ledger);
    let host = ledger.enrol("n");
    ledger.set_node(host, Some(&Node::from_table("n", 1000, 1, 8, "H100")));
    ledger.take(host, &need, None);
    let check = |pods| cluster.check_invariants(std::iter::repeat_n((host, &need, &[][..]), pods));
    assert_eq!(check(1), Ok(()));
    assert!(check(0).unwrap_err().contains("pods is 1, but should be 0"));
    assert!(check(2).is_err());
}
