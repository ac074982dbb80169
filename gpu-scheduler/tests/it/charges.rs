//! What a running pod is charged does not depend on what its node advertises at the moment.

use std::time::Duration;

use gpu_scheduler::{Admission, Attempt, Gang, ObjectKind, Placement, ReasonKind, Scheduler};
use gpu_types::{
    GpuQueue, Worker,
    cluster::{Node, Pod, ResourceClaim, ResourceSlice},
};
use gpujob_testkit::dra::{self, H100_MIB, consumable, slice};
use serde_json::{Value, from_value, json};

use crate::build::{bound, gang, job};

const NOW: Duration = Duration::ZERO;
const CARD: u128 = 1_000_000_000;
const H100: &str = "gpu.product=NVIDIA-H100-80GB-HBM3 gpu.count=8 gpu.memory=81559";

/// The node `n`. A label without a domain is NVIDIA's.
fn node(labels: &str, status: Value) -> Node {
    let labels = labels.split_whitespace().map(|label| {
        let (key, value) = label.split_once('=').unwrap();
        let domain = if key.contains('/') { "" } else { "nvidia.com/" };
        (format!("{domain}{key}"), value)
    });
    let metadata = json!({"name": "n", "labels": Value::from_iter(labels)});
    from_value(json!({"metadata": metadata, "status": status})).unwrap()
}

/// A scheduler whose default queue is limited to 8 cards, and counts those of one type.
fn scheduler(gpu_type: &str) -> Scheduler {
    let mut scheduler = Scheduler::new();
    let spec = json!({"limit": {"gpu": 8, format!("gpu/{gpu_type}"): 8}});
    scheduler.sync_object(&GpuQueue::new("default", from_value(spec).unwrap()));
    scheduler
}

/// Reports a job whose one pod runs on `n`, with units of a resource or with a claim.
fn run(scheduler: &mut Scheduler, resource: &str, units: u32) {
    let job = job("a", json!({"gpus": units}));
    let mut pod = Pod::try_from(&job.worker_pod(Worker::default().on(resource)).unwrap()).unwrap();
    pod.uid = pod.name.clone();
    let pod = bound(&pod, "n");
    scheduler.sync_object(&pod);
    let mut attempt = Attempt::new(Placement::recorded(["n"], Some(resource)));
    (attempt.admission, attempt.bound_at) = (Some(Admission::new("default")), Some(NOW));
    let gang = Gang::from_job_pods("a", &job, &[&pod]).unwrap();
    scheduler.sync(gang.observed_as(attempt)).unwrap();
}

/// The billionths charged in all, and to the type.
fn charged(scheduler: &mut Scheduler, gpu_type: &str) -> [u128; 2] {
    scheduler.decide(NOW);
    scheduler.check_invariants().unwrap();
    let usage = scheduler.queue_report("default").unwrap().usage;
    ["gpu", &format!("gpu/{gpu_type}")].map(|name| usage.get(name).copied().unwrap_or(0))
}

#[test]
fn a_pod_is_charged_the_same_whatever_its_device_plugin_advertises() {
    let t4 = "gpu.product=Tesla-T4 gpu.count=2 gpu.replicas=4";
    let mps = "gpu.product=NVIDIA-H100-80GB-HBM3-SHARED gpu.count=1 gpu.replicas=10 gpu.sharing-strategy=mps";
    let single = "gpu.product=NVIDIA-H100-80GB-HBM3-MIG-1g.10gb gpu.count=7 gpu.memory=9984";
    let shared_mig = &format!("{H100} mig-3g.40gb.replicas=2");
    let gke = "cloud.google.com/gke-accelerator=nvidia-l4 cloud.google.com/gke-max-shared-clients-per-gpu=2";
    let amd = "amd.com/gpu.product-name=AMD_Instinct_MI300X_OAM";
    let cpx = &format!("{amd} amd.com/compute-memory-partition=cpx_nps4");
    for (labels, gpu_type, resource, healthy, units, expected) in [
        (H100, "H100", "nvidia.com/gpu", 8, 3, 3 * CARD),
        ("", "NVIDIA", "nvidia.com/gpu", 8, 2, 2 * CARD),
        (H100, "H100", "nvidia.com/mig-1g.20gb", 4, 1, CARD / 4),
        (
            shared_mig,
            "H100",
            "nvidia.com/mig-3g.40gb.shared",
            4,
            1,
            CARD / 4,
        ),
        (single, "H100", "nvidia.com/gpu", 7, 1, CARD / 8),
        (t4, "T4", "nvidia.com/gpu", 8, 1, CARD / 4),
        (t4, "T4", "nvidia.com/gpu.shared", 8, 1, CARD / 4),
        (mps, "H100", "nvidia.com/gpu", 10, 1, CARD / 10),
        (gke, "L4", "nvidia.com/gpu", 4, 1, CARD / 2),
        (amd, "MI300X", "amd.com/gpu", 8, 2, 2 * CARD),
        (cpx, "MI300X", "amd.com/gpu", 64, 1, CARD / 8),
        (amd, "MI300X", "amd.com/cpx_nps4", 64, 1, CARD / 8),
    ] {
        let status = |capacity: u32, allocatable: u32| json!({"capacity": {resource: capacity}, "allocatable": {resource: allocatable}});
        let states = [
            status(healthy, healthy),
            status(healthy, healthy - 1),
            status(healthy, 0),
            status(0, 0),
            json!({}),
        ];
        for first in &states {
            let mut scheduler = scheduler(gpu_type);
            scheduler.sync_object(&node(labels, first.clone()));
            run(&mut scheduler, resource, units);
            for state in [first].into_iter().chain(&states) {
                scheduler.sync_object(&node(labels, state.clone()));
                let case = format!("{labels}: {resource}, from {first} to {state}");
                assert_eq!(charged(&mut scheduler, gpu_type), [expected; 2], "{case}");
            }
        }
    }
}

#[test]
fn replicas_that_no_label_counts_are_sized_by_capacity_or_else_as_whole_cards() {
    for (capacity, allocatable, expected) in [
        (32, 32, CARD / 4),
        (32, 9, CARD / 4),
        (32, 0, CARD / 4),
        (0, 0, CARD),
    ] {
        let gpus = |units: u32| json!({"nvidia.com/gpu": units});
        let status = json!({"capacity": gpus(capacity), "allocatable": gpus(allocatable)});
        let mut scheduler = scheduler("H100");
        scheduler.sync_object(&node(H100, status));
        run(&mut scheduler, "nvidia.com/gpu", 1);
        assert_eq!(
            charged(&mut scheduler, "H100"),
            [expected; 2],
            "{allocatable}"
        );
    }
}

#[test]
fn a_limit_binds_while_the_device_plugin_of_a_running_job_restarts() {
    let mut scheduler = scheduler("H100");
    scheduler.sync_object(&node(H100, json!({"allocatable": {"nvidia.com/gpu": 0}})));
    scheduler.sync_object(&crate::build::node("other", 8));
    run(&mut scheduler, "nvidia.com/gpu", 8);
    scheduler.submit(gang(&job("b", json!({"gpus": 8}))), NOW);
    assert_eq!(
        scheduler.decide(NOW).waiting[0].1.kind(),
        ReasonKind::OverQuota
    );
}

#[test]
fn a_claim_is_charged_without_its_slices() {
    let (mig, shared) = (
        dra::dynamic_mig("n", 1).remove(0),
        slice("n", [consumable(0, H100_MIB)]),
    );
    let tenth = 8000 * CARD / u128::from(H100_MIB);
    // The last column is the charge on a node that has no labels either.
    for (slice, device, memory_mib, expected, unlabelled) in [
        (&mig, "gpu-0", None, CARD, CARD),
        (&mig, "gpu-0-mig-3g40gb-9-4", None, CARD / 2, CARD / 2),
        (&mig, "gpu-0-mig-1g10gb-me-20-0", None, CARD / 8, CARD / 8),
        (&mig, "gpu-0-mig-1g20gb-15-2", None, CARD / 4, CARD / 8),
        (&shared, "gpu-0", Some(8000), tenth, CARD),
    ] {
        let slice: ResourceSlice = from_value(slice.clone()).unwrap();
        let name = job("a", json!({}))
            .worker_pod(Worker::default())
            .unwrap()
            .metadata
            .name;
        let claim = dra::allocated(&name.unwrap(), "n", device, memory_mib);
        let claim: ResourceClaim = from_value(claim).unwrap();
        for (labels, at_first) in [(H100, [expected; 2]), ("", [unlabelled, 0])] {
            let mut scheduler = scheduler("H100");
            scheduler.sync_object(&node(labels, json!({})));
            scheduler.sync_object(&claim);
            run(&mut scheduler, "gpu.nvidia.com/gpu", 1);
            assert_eq!(charged(&mut scheduler, "H100"), at_first, "{device}");
            scheduler.sync_object(&slice);
            assert_eq!(charged(&mut scheduler, "H100"), [expected; 2], "{device}");
            scheduler.remove_object(ObjectKind::ResourceSlice, "", &slice.name);
            assert_eq!(charged(&mut scheduler, "H100"), [expected; 2], "{device}");
        }
    }
}
