//! Random storage: zonal and local volumes, a driver that tracks its capacity, and in-tree disks.

use fastrand::Rng;
use serde_json::{Value, json};

use super::NODES;
use super::draw::{pick, sometimes};
use super::pods::ZONES;

const SIZES: [&str; 4] = ["1Gi", "10Gi", "50Gi", "200Gi"];
const MODES: [&str; 3] = ["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"];
const DISK_DRIVER: &str = "pd.csi.storage.gke.io";

/// How many claims there are of each sort.
const CLAIMS: usize = 6;

fn object(version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (json!(version), json!(kind));
    (rest["metadata"]["name"], rest["metadata"]["namespace"]) = (json!(name), json!("default"));
    rest
}

fn storage(kind: &str, name: &str, rest: Value) -> Value {
    object("storage.k8s.io/v1", kind, name, rest)
}

fn only_on(key: &str, value: &str) -> Value {
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}})
}

fn claim(name: &str, class: &str, random: &mut Rng) -> Value {
    let size = json!({"requests": {"storage": pick(random, &SIZES)}});
    let spec = json!({"storageClassName": class, "accessModes": [pick(random, &MODES)], "resources": size});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

fn of_node(index: usize, random: &mut Rng) -> Vec<Value> {
    let (node, mut all) = (format!("n{index:02}"), Vec::new());
    for at in 0..random.usize(..4) {
        let spec = json!({
            "storageClassName": "local", "local": {"path": "/mnt"}, "capacity": {"storage": pick(random, &SIZES)},
            "accessModes": &MODES[1..random.usize(2..4)], "nodeAffinity": only_on("kubernetes.io/hostname", &node),
            "volumeMode": sometimes(random, 8, |_| json!("Block")),
        });
        let labels = json!({"speed": pick(random, &["fast", "slow"])});
        let phase = pick(random, &["Available", "Available", "Available", "Released"]);
        let volume =
            json!({"metadata": {"labels": labels}, "spec": spec, "status": {"phase": phase}});
        all.push(object(
            "v1",
            "PersistentVolume",
            &format!("{node}-{at}"),
            volume,
        ));
    }
    if random.u32(..4) > 0 {
        all.push(storage("CSIStorageCapacity", &node, json!({
            "storageClassName": "tracked", "nodeTopology": {"matchLabels": {"kubernetes.io/hostname": node}},
            "capacity": pick(random, &SIZES), "maximumVolumeSize": sometimes(random, 3, |_| json!("1Gi")),
        })));
    }
    let driver =
        json!({"name": DISK_DRIVER, "nodeID": node, "allocatable": {"count": random.u32(1..4)}});
    let migrated = json!({"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/gce-pd"});
    all.push(storage(
        "CSINode",
        &node,
        json!({"metadata": {"annotations": migrated}, "spec": {"drivers": [driver]}}),
    ));
    all
}

pub fn cluster(random: &mut Rng) -> Vec<Value> {
    let class = |name, provisioner: &str, zones: Value| {
        storage(
            "StorageClass",
            name,
            json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": zones}),
        )
    };
    let zones = json!([{"matchLabelExpressions": [{"key": "zone", "values": &ZONES[..2]}]}]);
    let mut all = vec![
        class("local", "kubernetes.io/no-provisioner", Value::Null),
        class("tracked", "lvm.example.com", Value::Null),
        class("zonal", DISK_DRIVER, zones),
        storage(
            "CSIDriver",
            "lvm.example.com",
            json!({"spec": {"storageCapacity": true}}),
        ),
    ];
    all.extend((0..NODES).flat_map(|index| of_node(index, random)));
    for at in 0..CLAIMS {
        let mut local = claim(&format!("local-{at}"), "local", random);
        local["spec"]["selector"] =
            sometimes(random, 3, |_| json!({"matchLabels": {"speed": "fast"}}));
        all.push(local);
        all.extend(
            ["tracked", "zonal"].map(|class| claim(&format!("{class}-{at}"), class, random)),
        );

        let name = format!("bound-{at}");
        let mut bound = claim(&name, "zonal", random);
        bound["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        (bound["spec"]["volumeName"], bound["status"]) = (json!(name), json!({"phase": "Bound"}));
        let spec = json!({
            "csi": {"driver": DISK_DRIVER, "volumeHandle": name}, "capacity": {"storage": "1Ti"}, "accessModes": MODES[1..],
            "nodeAffinity": only_on("zone", pick(random, &ZONES)),
        });
        all.extend([
            bound,
            object(
                "v1",
                "PersistentVolume",
                &name,
                json!({"spec": spec, "status": {"phase": "Bound"}}),
            ),
        ]);
    }
    all
}

pub fn disk(random: &mut Rng) -> Value {
    json!({"name": "disk", "gcePersistentDisk": {"pdName": pick(random, &["a", "b", "c"]), "readOnly": random.bool()}})
}

/// It has one tracked claim at most: kube-scheduler does not add two up, and we do.
pub fn of_pod(random: &mut Rng) -> Value {
    let first = random.usize(..CLAIMS);
    let mut sorts = ["local", "local", "tracked", "zonal", "bound", "disk"];
    random.shuffle(&mut sorts);
    let chosen = sorts.into_iter().take(random.usize(1..3)).enumerate();
    Value::from_iter(chosen.map(|(at, sort)| match sort {
        "disk" => disk(random),
        _ => json!({"name": format!("v{at}"), "persistentVolumeClaim": {"claimName": format!("{sort}-{}", (first + at) % CLAIMS)}}),
    }))
}
