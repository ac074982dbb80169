use gpu_types::cluster::{Device, NodeDevices, ResourceSlice};
use serde_json::json;

use super::Selector;

/// A card of 80 GiB with the compute capability 9.0, and one of 24 GiB with 8.9.
fn cards() -> Vec<Device> {
    let card = |name, memory, capability| {
        let attributes = json!({
            "uuid": {"string": name},
            "cores": {"int": 132},
            "capability": {"version": capability},
            "example.com/rail": {"string": "a"},
        });
        json!({"name": name, "attributes": attributes, "capacity": {"memory": {"value": memory}}})
    };
    let devices = [
        card("gpu-0", "80Gi", "9.0.0"),
        card("gpu-1", "24Gi", "8.9.0"),
    ];
    let spec = json!({"driver": "gpu.nvidia.com", "nodeName": "n", "devices": devices});
    let slice: ResourceSlice = serde_json::from_value(json!({"spec": spec})).unwrap();
    NodeDevices::of([&slice]).unwrap().devices
}

fn selector(text: &str) -> Selector {
    Selector::new(&text.replace("OURS", "device.attributes['gpu.nvidia.com']"))
}

#[test]
fn selectors_mean_what_they_do_in_kubernetes() {
    let (first, both, none) = ([true, false], [true; 2], [false; 2]);
    for (text, expected) in [
        (
            "device.driver == 'gpu.nvidia.com' && OURS.cores > 100",
            both,
        ),
        (
            "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) >= 0",
            first,
        ),
        (
            "device.capacity['gpu.nvidia.com'].memory == quantity('81920Mi')",
            first,
        ),
        ("OURS.capability.isGreaterThan(semver('8.10.0'))", first),
        ("OURS.uuid in ['gpu-0', 'gpu-7']", first),
        ("OURS['uuid'].upperAscii().matches('^GPU-0$')", first),
        (
            r"OURS.uuid.matches(r'^\w\w[\w.]\W\d$') && !OURS.uuid.matches(r'\\w|\s')",
            both,
        ),
        (r"OURS.uuid.matches(r'\S') && 'é'.matches(r'\w')", none),
        ("OURS.exists(name, OURS[name] == 'gpu-0')", first),
        (
            "cel.bind(it, OURS, it.uuid == 'gpu-0' && it.cores == 132)",
            first,
        ),
        ("device.attributes['example.com'].rail == 'a'", both),
        (
            "'example.com' in device.attributes && !('other.com' in device.attributes)",
            both,
        ),
        ("has(device.attributes['other.com'].rail)", none),
        ("'numa' in OURS", none),
        (
            "sets.contains([132, 7], [OURS.cores]) && OURS.uuid.replace('-', '') == 'gpu0'",
            first,
        ),
        (
            "OURS.?numa.orValue(1) == 1 && OURS.?cores.orValue(1) == 132",
            both,
        ),
    ] {
        let selector = selector(text);
        let found = Vec::from_iter(cards().iter().map(|it| selector.selects(it)));
        assert_eq!(
            (selector.fault(), selector.first_error()),
            (None, None),
            "{text}"
        );
        assert_eq!(found, expected, "{text}");
    }
}

#[test]
fn a_selector_that_fails_or_costs_too_much_selects_nothing_and_says_why() {
    let nested = |times, around: &str, inner: &str| {
        (0..times).fold(inner.to_owned(), |it, _| around.replace('#', &it))
    };
    let doubled = |value| nested(40, &format!("cel.bind(a, {value}, #)"), "size(a) > 0");
    for (text, why) in [
        ("OURS.numa == 1".into(), "numa"),
        ("OURS.cores".into(), "neither true nor false"),
        (
            nested(9, "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(n, #)", "true"),
            "too costly",
        ),
        (
            format!("cel.bind(a, 'x', {})", doubled("a + a")),
            "too costly",
        ),
        (
            format!("cel.bind(a, 'x', {})", doubled("[a, a]")),
            "too costly",
        ),
        ("lists.range(2000000000).size() > 0".into(), "no bound"),
        ("'%.999999999f'.format([1.0]) == ''".into(), "no bound"),
        (
            format!(
                "cel.bind(s, '{}', s.replace('', s) == '')",
                "x".repeat(4000)
            ),
            "too costly",
        ),
        (
            format!("sets.intersects([{0}], [{0}])", "1,".repeat(2000)),
            "too costly",
        ),
        (r"OURS.uuid.matches('\\pL{200}')".into(), "too large"),
        ("OURS.uuid.matches(OURS.uuid)".into(), "not a literal"),
        ("device.driver ==".into(), "is not CEL"),
        ("Thing{a: 1} == 1".into(), "builds an object"),
        (format!("1{} > 0", "+1".repeat(5000)), "nested"),
        ("true || ".repeat(2000) + "true", "longer"),
    ] {
        let selector = selector(&text);
        assert!(!selector.selects(&cards()[0]), "{text}");
        let said = selector
            .fault()
            .map(String::from)
            .or(selector.first_error());
        assert!(
            said.as_ref().is_some_and(|it| it.contains(why)),
            "{why}: {said:?}"
        );
    }
}

#[test]
fn a_long_list_of_cards_to_avoid_is_within_the_budget_of_any_cluster() {
    let avoided = String::from_iter((0..200).map(|at| format!("'GPU-{at:036}',")));
    let (selector, card) = (
        selector(&format!("!(OURS.uuid in [{avoided}])")),
        &cards()[0],
    );
    assert!(selector.selects(card));
    assert!(selector.memory.lock().unwrap().steps <= super::STEPS_A_DEVICE);
}
