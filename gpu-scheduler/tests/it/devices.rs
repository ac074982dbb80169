//! The exact devices of DRA nodes.

mod quota;

use std::{collections::BTreeMap, time::Duration};

use gpu_scheduler::{Gang, ObjectKind, Placement, ReasonKind};
use gpu_types::{
    GpuJob, Worker,
    cluster::{Allocated, Pod, PodPhase, ResourceClaim},
    names,
};
use gpujob_testkit::dra::{self, H100_MIB, card, consumable, slice};
use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use crate::harness::Harness;
use crate::{
    build::{bound, gang, job, other, seeded},
    shares::{fill, place},
};

const NOW: Duration = Duration::ZERO;

/// One node, `n`, whose device plugin advertises so many cards.
fn cluster(slices: &[Value], plugin_cards: u32) -> Harness {
    let mut scheduler = Harness::thorough();
    let allocatable = json!({"cpu": 64, "nvidia.com/gpu": plugin_cards});
    let node = json!({"metadata": {"name": "n"}, "status": {"allocatable": allocatable}});
    scheduler.set_node(&from_value(node).unwrap());
    for slice in slices {
        scheduler.set_resource_slice(&from_value(slice.clone()).unwrap());
    }
    scheduler
}

fn foreign(scheduler: &mut Harness, name: &str, device: &str, memory_mib: Option<u64>) {
    let claim = dra::allocated(name, "n", device, memory_mib);
    scheduler.set_resource_claim(&from_value(claim).unwrap());
}

fn devices(scheduler: &Harness, id: &str) -> Vec<String> {
    let ranks = scheduler.pending_devices(id).into_iter();
    let all = ranks.flat_map(|(_, devices)| devices);
    all.map(|allocated| allocated.device).collect()
}

fn cards_that_fit(scheduler: &mut Harness) -> usize {
    let fits = |at: &usize| place(scheduler, &format!("card{at}"), json!({})).is_ok();
    let count = (0..100).take_while(fits).count();
    (0..count).for_each(|at| scheduler.remove(&format!("card{at}")));
    count
}

/// A one-worker job on its way from a placement to a bound pod.
struct Started {
    job: GpuJob,
    placement: Placement,
    pod: Pod,
}

impl Started {
    fn new(scheduler: &mut Harness, name: &str, spec: Value) -> Option<Self> {
        let job = job(name, spec);
        let placement = scheduler.place_now(gang(&job)).ok()?;
        let worker = Worker::default().on(placement.gpu_resource.as_deref().unwrap());
        let mut pod = Pod::try_from(&job.worker_pod(worker).unwrap()).unwrap();
        pod.uid = pod.name.clone();
        let started = Self {
            job,
            placement,
            pod,
        };
        started.confirm(scheduler).unwrap();
        Some(started)
    }

    fn id(&self) -> &str {
        self.job.metadata.uid.as_deref().unwrap()
    }

    fn confirm(&self, scheduler: &mut Harness) -> Result<(), gpu_scheduler::Reason> {
        let gang = Gang::from_job_pods(self.id(), &self.job, &[&self.pod]).unwrap();
        scheduler.confirm(gang, NOW, &self.placement)
    }

    /// The claim that the operator would write now.
    fn claim(&self, scheduler: &Harness) -> ResourceClaim {
        let name = &self.pod.name;
        let owner = json!({"kind": "Pod", "name": name, "uid": self.pod.uid, "controller": true});
        let labels = json!({names::JOB_UID_LABEL: self.id(), names::RANK_LABEL: "0"});
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
        let mut claim: ResourceClaim = from_value(json!({"metadata": metadata})).unwrap();
        claim.devices = scheduler.pending_devices(self.id()).remove(0).1;
        claim
    }
}

#[test]
fn whole_cards_keep_clear_of_others_claims_and_of_taints() {
    let mut tainted = card(3);
    tainted["taints"] = json!([{"key": "xid", "effect": "NoSchedule"}]);
    let mut scheduler = cluster(&[slice("n", [card(10), card(2), card(1), tainted])], 0);
    foreign(&mut scheduler, "theirs", "gpu-2", None);
    let spec = json!({"gpus": 3, "gpuTypes": ["H100"]});
    scheduler.submit(gang(&job("three", spec)), NOW);
    let waiting = scheduler.decide(NOW).waiting;
    assert_eq!(waiting[0].1.kind(), ReasonKind::InsufficientResources);

    scheduler.delete(ObjectKind::ResourceClaim, "theirs");
    let (_, placed) = scheduler.decide(NOW).placed.remove(0);
    assert_eq!(placed.gpu_resource.as_deref(), Some("gpu.nvidia.com/gpu"));
    assert_eq!(placed.workers[0].cards(), [0, 1, 3]);
    assert_eq!(devices(&scheduler, "three"), ["gpu-1", "gpu-2", "gpu-10"]);
}

#[test]
fn only_the_newest_complete_generation_of_a_pool_counts() {
    let mut slices = dra::dynamic_mig("n", 2);
    let mut scheduler = cluster(&slices[..1], 0);
    assert_eq!(cards_that_fit(&mut scheduler), 0);
    for (at, generation, cards) in [(1, 1, 2), (0, 2, 0), (1, 2, 2)] {
        slices[at]["spec"]["pool"]["generation"] = json!(generation);
        scheduler.set_resource_slice(&from_value(slices[at].clone()).unwrap());
        assert_eq!(cards_that_fit(&mut scheduler), cards);
    }
    scheduler.delete(ObjectKind::ResourceSlice, "n-gpu-0");
    assert_eq!(cards_that_fit(&mut scheduler), 0);
}

#[test]
fn fractions_fill_a_card_exactly() {
    for (memory_mib, share, count) in [
        (46068, json!({"memory": "2000Mi"}), 23),
        (H100_MIB, json!({"fraction": 0.25}), 4),
        (H100_MIB, json!({"fraction": 0.1}), 10),
        (H100_MIB, json!({"fraction": 0.1, "isolated": true}), 1),
    ] {
        let mut scheduler = cluster(&[slice("n", [consumable(0, memory_mib)])], 0);
        assert_eq!(fill(&mut scheduler, share.clone()).len(), count, "{share}");
        assert_eq!(cards_that_fit(&mut scheduler), 0);
    }
}

#[test]
fn nine_and_seven_gibibytes_never_share_fifteen() {
    let cards = [consumable(0, 15360), consumable(1, 15360)];
    let mut scheduler = cluster(&[slice("n", cards)], 0);
    foreign(&mut scheduler, "theirs", "gpu-1", Some(9 << 10));
    for (memory, card) in [("7Gi", "gpu-0"), ("6Gi", "gpu-1"), ("8Gi", "gpu-0")] {
        place(&mut scheduler, memory, json!({"share": {"memory": memory}})).unwrap();
        assert_eq!(devices(&scheduler, memory), [card]);
    }
    assert_eq!(fill(&mut scheduler, json!({"memory": "1Mi"})), [""; 0]);
}

#[test]
fn a_limited_number_of_shares_is_kept_and_charged() {
    let mut card = consumable(0, H100_MIB);
    let policy = json!({"default": 1, "validRange": {"min": 1, "max": 4, "step": 1}});
    card["capacity"]["shares"] = json!({"value": 4, "requestPolicy": policy});
    let mut scheduler = cluster(&[slice("n", [card])], 0);
    place(&mut scheduler, "small", json!({"share": {"memory": "1Gi"}})).unwrap();
    let consumed = vec![("memory".into(), 1 << 30), ("shares".into(), 1)];
    let expected = Allocated::new("n", "gpu-0", Some(consumed));
    assert_eq!(scheduler.pending_devices("small"), [(0, vec![expected])]);
    assert_eq!(scheduler.capacity().allocated_thousandths, 250);
    assert_eq!(fill(&mut scheduler, json!({"memory": "1Gi"})).len(), 3);
}

#[test]
fn the_mig_layout_follows_demand_with_counters_and_without() {
    for counters in [true, false] {
        let mut slices = dra::dynamic_mig("n", 2);
        // As an API server without the feature gate stores them.
        for slice in slices.iter_mut().filter(|_| !counters) {
            slice["spec"]["sharedCounters"].take();
            for device in slice["spec"]["devices"].as_array_mut().unwrap() {
                device["consumesCounters"].take();
            }
        }
        let mut scheduler = cluster(&slices, 0);
        // Taking the first free start would leave no room for the 4g, which starts only at 0.
        for (profile, device) in [
            ("1g.10gb+me", "gpu-0-mig-1g10gb-me-20-6"),
            ("2g.20gb", "gpu-0-mig-2g20gb-14-4"),
            ("4g.40gb", "gpu-0-mig-4g40gb-5-0"),
        ] {
            place(&mut scheduler, profile, json!({"share": {"mig": profile}})).unwrap();
            assert_eq!(devices(&scheduler, profile), [device]);
        }
        assert_eq!(scheduler.capacity().allocated_thousandths, 875);
        assert_eq!(cards_that_fit(&mut scheduler), 1);
        scheduler.remove("4g.40gb");
        assert_eq!(fill(&mut scheduler, json!({"mig": "1g.10gb+me"})).len(), 1);
        assert_eq!(
            fill(&mut scheduler, json!({"memory": "9Gi"})),
            ["mig-1g.10gb"; 10]
        );
    }
}

#[test]
fn a_node_that_publishes_both_ways_is_counted_once() {
    let mut scheduler = cluster(&[slice("n", (0..4).map(card))], 4);
    let counts = |it: &mut Harness| (it.capacity().cards, cards_that_fit(it));
    assert_eq!(counts(&mut scheduler), (4, 4));
    scheduler.set_pod(&other("plugin", "n", 1, 1));
    assert_eq!(counts(&mut scheduler), (4, 3));
    // Neither way can now keep clear of the other's card.
    foreign(&mut scheduler, "theirs", "gpu-0", None);
    assert_eq!(counts(&mut scheduler), (4, 0));
    scheduler.delete(ObjectKind::Pod, "plugin");
    assert_eq!(counts(&mut scheduler), (4, 3));
    scheduler.delete(ObjectKind::ResourceClaim, "theirs");
    let placed = place(&mut scheduler, "all", json!({"gpus": 4})).unwrap();
    assert_eq!(placed.gpu_resource.as_deref(), Some(names::NVIDIA_GPU));
}

#[test]
fn a_claim_keeps_its_card_from_the_device_plugin_while_the_slices_are_gone() {
    for slices in [vec![], vec![slice("n", (0..4).map(card))]] {
        let mut scheduler = cluster(&slices, 4);
        foreign(&mut scheduler, "theirs", "gpu-0", None);
        scheduler.delete(ObjectKind::ResourceSlice, "n-gpus");
        assert_eq!(cards_that_fit(&mut scheduler), 0);
        scheduler.delete(ObjectKind::ResourceClaim, "theirs");
        assert_eq!(cards_that_fit(&mut scheduler), 4);
    }
}

#[test]
fn a_share_counts_once_from_its_placement_to_the_end_of_its_pod() {
    let slices = [slice("n", [consumable(0, 80_000)])];
    let mut scheduler = cluster(&slices, 0);
    let started = Started::new(&mut scheduler, "a", json!({"share": {"fraction": 0.25}})).unwrap();
    let taken = |scheduler: &Harness| scheduler.capacity().allocated_thousandths;
    let claim = started.claim(&scheduler);
    scheduler.set_resource_claim(&claim);
    assert_eq!(taken(&scheduler), 250);

    let mut restarted = cluster(&slices, 0);
    restarted.set_resource_claim(&claim);
    for scheduler in [&mut scheduler, &mut restarted] {
        started.confirm(scheduler).unwrap();
        assert_eq!((taken(scheduler), devices(scheduler, "a")), (250, vec![]));
        let mut pod = bound(&started.pod, "n");
        scheduler.set_pod(&pod);
        assert_eq!(taken(scheduler), 250);
        pod.phase = PodPhase::Succeeded;
        scheduler.set_pod(&pod);
        assert_eq!(taken(scheduler), 0);
    }
}

#[test]
fn a_failed_workers_device_is_kept_for_its_restart() {
    for spec in [json!({}), json!({"share": {"fraction": 0.75}})] {
        let mut scheduler = cluster(&[slice("n", [consumable(0, 80_000)])], 0);
        let started = Started::new(&mut scheduler, "a", spec.clone()).unwrap();
        scheduler.set_resource_claim(&started.claim(&scheduler));
        let mut pod = bound(&started.pod, "n");
        scheduler.set_pod(&pod);
        scheduler.submit(gang(&job("newcomer", spec)), NOW);
        pod.phase = PodPhase::Failed;
        scheduler.set_pod(&pod);
        assert_eq!(scheduler.decide(NOW).placed, []);

        let again = Gang::from_job("a", &started.job, Some(&pod)).unwrap();
        assert!(scheduler.interrupt(again, NOW, &started.placement));
        scheduler.delete(ObjectKind::Pod, &pod.name);
        scheduler.delete(ObjectKind::ResourceClaim, &pod.name);
        assert_eq!(scheduler.decide(NOW).placed, []);
        scheduler.restart("a");
        assert_eq!(
            scheduler.decide(NOW).placed,
            [("a".into(), started.placement)]
        );
        assert_eq!(devices(&scheduler, "a").len(), 1);
    }
}

#[test]
fn a_device_that_another_scheduler_gave_out_too_is_not_confirmed() {
    let mut scheduler = cluster(&[slice("n", (0..3).map(card))], 0);
    let started = Started::new(&mut scheduler, "a", json!({})).unwrap();
    foreign(&mut scheduler, "early", "gpu-0", None);
    started.confirm(&mut scheduler).unwrap();
    assert_eq!(devices(&scheduler, "a"), ["gpu-1"]);

    foreign(&mut scheduler, "late", "gpu-1", None);
    scheduler.set_resource_claim(&started.claim(&scheduler));
    let lost = started.confirm(&mut scheduler).unwrap_err();
    assert_eq!(lost.kind(), ReasonKind::PlacementLost);
}

/// Whether claims fit their cards, judged by the devices' names alone.
fn is_sound<'a>(all: impl Iterator<Item = &'a Allocated>) -> bool {
    let mut cards = BTreeMap::<u32, (u8, u64)>::new();
    all.into_iter().all(|allocated| {
        let (card, slices) = dra::footprint(&allocated.device);
        let (taken, shared) = cards.entry(card).or_default();
        match &allocated.consumed {
            Some(consumed) => *shared += consumed[0].1,
            None if *taken & slices != 0 => return false,
            None => *taken |= slices,
        }
        *shared <= H100_MIB << 20 && (*shared == 0 || *taken == 0)
    })
}

proptest! {
    #![proptest_config(seeded(24))]

    /// Each step starts a job, takes one a stage further, or restarts the scheduler.
    #[test]
    fn no_device_is_given_out_twice_and_all_come_back(steps in prop::collection::vec((0..16usize, 0..64usize), 60)) {
        let specs = [
            json!({}),
            json!({"share": {"mig": "1g.10gb"}}),
            json!({"share": {"mig": "3g.40gb"}}),
            json!({"share": {"memory": "15Gi", "isolated": true}}),
            json!({"share": {"memory": "30Gi"}}),
            json!({"share": {"fraction": 0.2}}),
        ];
        let mut slices = dra::dynamic_mig("n", 3);
        for (number, slice) in (0..2).zip(&mut slices) {
            let card = &mut slice["spec"]["devices"][0];
            card["capacity"] = consumable(number, H100_MIB)["capacity"].take();
            card["allowMultipleAllocations"] = json!(true);
        }
        let mut scheduler = cluster(&slices, 0);
        // Each with its claim once it has one, and whether it is bound.
        let mut jobs: Vec<(Started, Option<ResourceClaim>, bool)> = Vec::new();
        for (at, (step, which)) in steps.into_iter().enumerate() {
            if let Some(spec) = specs.get(step) {
                let started = Started::new(&mut scheduler, &format!("j{at}"), spec.clone());
                jobs.extend(started.map(|started| (started, None, false)));
            } else if step == 15 {
                scheduler = cluster(&slices, 0);
                for (started, claim, is_bound) in &jobs {
                    is_bound.then(|| scheduler.set_pod(&bound(&started.pod, "n")));
                    claim.iter().for_each(|claim| scheduler.set_resource_claim(claim));
                }
                // Only one without a claim may find its room gone.
                let kept = jobs.extract_if(.., |job| job.0.confirm(&mut scheduler).is_err());
                prop_assert!(Vec::from_iter(kept).iter().all(|job| job.1.is_none()));
            } else if let Some(which) = which.checked_rem(jobs.len()) {
                match &mut jobs[which] {
                    (started, claim @ None, _) => {
                        let new = claim.insert(started.claim(&scheduler));
                        scheduler.set_resource_claim(new);
                    }
                    (started, _, is_bound @ false) => {
                        prop_assert_eq!(started.confirm(&mut scheduler), Ok(()));
                        scheduler.set_pod(&bound(&started.pod, "n"));
                        *is_bound = true;
                    }
                    _ => {
                        let (started, ..) = jobs.remove(which);
                        scheduler.delete(ObjectKind::Pod, &started.pod.name);
                        scheduler.remove(started.id());
                    }
                }
            }
            let held = jobs.iter().map(|(started, claim, _)| {
                claim.clone().unwrap_or_else(|| started.claim(&scheduler)).devices
            });
            let held: Vec<_> = held.flatten().collect();
            prop_assert!(is_sound(held.iter()), "{held:?}");
        }
        for (started, ..) in jobs {
            scheduler.delete(ObjectKind::Pod, &started.pod.name);
            scheduler.delete(ObjectKind::ResourceClaim, &started.pod.name);
            scheduler.remove(started.id());
        }
        prop_assert_eq!(cards_that_fit(&mut scheduler), 3);
    }
}
