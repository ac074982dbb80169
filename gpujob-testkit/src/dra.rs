//! H100 nodes as NVIDIA's DRA driver publishes them, and claims as others allocate them.

use serde_json::{Value, json};

/// The driver's name, which is also that of its device class for whole cards.
pub const DRIVER: &str = "gpu.nvidia.com";
/// The memory of an H100.
pub const H100_MIB: u64 = 81559;

/// A name, the driver's id, the memory slices, the starts, the SMs and the MiB.
pub type Profile = (&'static str, u8, u8, &'static [u8], u32, u64);

/// The MIG profiles of an H100.
pub const PROFILES: [Profile; 7] = [
    ("1g.10gb", 19, 1, &[0, 1, 2, 3, 4, 5, 6], 16, 9984),
    ("1g.10gb+me", 20, 1, &[0, 1, 2, 3, 4, 5, 6], 16, 9984),
    ("1g.20gb", 15, 2, &[0, 2, 4, 6], 26, 20096),
    ("2g.20gb", 14, 2, &[0, 2, 4], 32, 20096),
    ("3g.40gb", 9, 4, &[0, 4], 60, 40448),
    ("4g.40gb", 5, 4, &[0], 64, 40448),
    ("7g.80gb", 0, 8, &[0], 132, 81152),
];

fn mib(amount: u64) -> Value {
    json!({"value": format!("{amount}Mi")})
}

/// The device for a whole card.
pub fn card(number: u32) -> Value {
    json!({
        "name": format!("gpu-{number}"),
        "attributes": {
            "type": {"string": "gpu"},
            "productName": {"string": "NVIDIA H100 80GB HBM3"},
            "uuid": {"string": format!("GPU-{number}")},
        },
        "capacity": {"memory": mib(H100_MIB)},
    })
}

/// With `--consumable-shares=memory`.
pub fn consumable(number: u32, memory_mib: u64) -> Value {
    let (mut card, all) = (card(number), format!("{memory_mib}Mi"));
    let range = json!({"min": "1Mi", "max": all, "step": "1Mi"});
    card["allowMultipleAllocations"] = json!(true);
    card["capacity"]["memory"] =
        json!({"value": all, "requestPolicy": {"default": all, "validRange": range}});
    card
}

/// The only slice of a node's pool.
pub fn slice(node: &str, devices: impl IntoIterator<Item = Value>) -> Value {
    json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": format!("{node}-gpus")},
        "spec": {
            "driver": DRIVER,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
            "devices": Value::from_iter(devices),
        },
    })
}

/// With `DynamicMIG`: a slice for each card, which holds the card and every possible instance.
pub fn dynamic_mig(node: &str, cards: u32) -> Vec<Value> {
    let counters = |slices: std::ops::Range<u8>, sms: u32, memory, media: bool| {
        let slices = slices.map(|at| (format!("memory-slice-{at}"), json!({"value": "1"})));
        let mut counters = Value::from_iter(slices);
        counters["multiprocessors"] = json!({"value": sms.to_string()});
        counters["ofa-engines"] = json!({"value": u8::from(media).to_string()});
        counters["memory"] = mib(memory);
        counters
    };
    let of_card = |number| {
        let (set, all) = (
            format!("gpu-{number}-counter-set"),
            counters(0..8, 132, 81152, true),
        );
        let mut devices = vec![card(number)];
        devices[0]["consumesCounters"] = json!([{"counterSet": set, "counters": all}]);
        for (profile, id, size, starts, sms, memory) in PROFILES {
            let plain = profile.replace('.', "").replace('+', "-");
            for &start in starts {
                let own = counters(start..start + size, sms, memory, profile.ends_with("me"));
                devices.push(json!({
                    "name": format!("gpu-{number}-mig-{plain}-{id}-{start}"),
                    "attributes": {
                        "type": {"string": "mig"},
                        "profile": {"string": profile},
                        "productName": {"string": "NVIDIA H100 80GB HBM3"},
                        "parentUUID": {"string": format!("GPU-{number}")},
                    },
                    "capacity": {"memory": mib(memory)},
                    "consumesCounters": [{"counterSet": set, "counters": own}],
                }));
            }
        }
        let mut slice = slice(node, devices);
        slice["metadata"]["name"] = json!(format!("{node}-gpu-{number}"));
        slice["spec"]["pool"]["resourceSliceCount"] = json!(cards);
        slice["spec"]["sharedCounters"] = json!([{"name": set, "counters": all}]);
        slice
    };
    (0..cards).map(of_card).collect()
}

/// A device's card, and a bit for each memory slice of it that the device takes.
pub fn footprint(device: &str) -> (u32, u8) {
    let words: Vec<_> = device.split('-').collect();
    let slices = match words[..] {
        [_, _, "mig", .., id, start] => {
            let profile = PROFILES.iter().find(|it| it.1.to_string() == id).unwrap();
            (u8::MAX >> (8 - profile.2)) << start.parse::<u8>().unwrap()
        }
        _ => u8::MAX,
    };
    (words[1].parse().unwrap(), slices)
}

/// Someone else's claim on a device, or on so many MiB of it.
pub fn allocated(name: &str, node: &str, device: &str, memory_mib: Option<u64>) -> Value {
    let mut result = json!({"request": "gpu", "driver": DRIVER, "pool": node, "device": device});
    if let Some(memory) = memory_mib {
        result["shareID"] = json!("00000000-0000-4000-8000-000000000001");
        result["consumedCapacity"] = json!({"memory": format!("{memory}Mi")});
    }
    json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": name},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER}}]}},
        "status": {"allocation": {"devices": {"results": [result]}}},
    })
}
