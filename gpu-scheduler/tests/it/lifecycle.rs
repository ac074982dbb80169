//! What the operator relies on between placing a gang and binding it, and when a gang wakes.

use std::time::Duration;

use gpu_scheduler::{Gang, ObjectKind, Placement, ReasonKind};
use gpu_types::{
    GpuJob,
    cluster::{Claim, Pod, PodPhase, Resources},
};
use serde_json::{Value, from_value, json};

use crate::build::{bound, gang, job, node, nodes_of, other, worker};
use crate::harness::Harness;

const NOW: Duration = Duration::ZERO;

fn cluster(gpus: &[u32]) -> Harness {
    let mut scheduler = Harness::thorough();
    for (at, gpus) in (1..).zip(gpus) {
        scheduler.set_node(&node(&format!("n{at}"), *gpus));
    }
    scheduler
}

/// Decides, and lists what was placed as `id: nodes`, then who was told to wait as `id: Kind`.
fn decide(scheduler: &mut Harness) -> Vec<String> {
    let decisions = scheduler.decide(NOW);
    let placed = decisions
        .placed
        .iter()
        .map(|(id, p)| format!("{id}: {}", nodes_of(p)));
    let waiting = decisions
        .waiting
        .iter()
        .map(|(id, r)| format!("{id}: {}", r.kind()));
    placed.chain(waiting).collect()
}

fn submit(scheduler: &mut Harness, name: &str, spec: Value) -> GpuJob {
    let job = job(name, spec);
    scheduler.submit(gang(&job), NOW);
    job
}

fn actual(job: &GpuJob, pods: &[Pod]) -> Gang {
    Gang::from_job_pods(gang(job).id(), job, &Vec::from_iter(pods)).unwrap()
}

fn on(nodes: &[&str]) -> Placement {
    Placement::recorded(nodes, Some("nvidia.com/gpu"))
}

fn cards_taken(scheduler: &Harness) -> u64 {
    scheduler.capacity().allocated_thousandths / 1000
}

#[test]
fn a_scheduler_can_move_between_threads() {
    let mut scheduler = cluster(&[1]);
    submit(&mut scheduler, "a", json!({}));
    let elsewhere = std::thread::spawn(move || decide(&mut scheduler));
    assert_eq!(elsewhere.join().unwrap(), ["a: n1"]);
}

#[test]
fn a_reason_is_reported_once_for_each_kind_and_its_numbers_stay_fresh() {
    let mut scheduler = cluster(&[4]);
    scheduler.set_pod(&other("busy", "n1", 3, 0));
    submit(&mut scheduler, "a", json!({"workers": 6}));
    assert_eq!(decide(&mut scheduler), ["a: ExceedsCluster"]);
    scheduler.set_node(&node("n2", 2));
    assert_eq!(decide(&mut scheduler), ["a: InsufficientResources"]);
    scheduler.set_pod(&other("busy", "n1", 1, 0));
    submit(&mut scheduler, "a", json!({"workers": 6}));
    assert_eq!(decide(&mut scheduler), [""; 0]);
    assert!(
        scheduler
            .reason("a")
            .unwrap()
            .to_string()
            .ends_with("has room for 5")
    );
}

#[test]
fn the_end_of_an_earlier_attempts_pod_does_not_free_the_new_assignment() {
    let mut scheduler = cluster(&[2]);
    let job = submit(&mut scheduler, "a", json!({}));
    decide(&mut scheduler);
    let mut old = bound(&worker(&job, 0, 1), "n1");
    scheduler.set_pod(&old);
    scheduler.requeue("a");
    assert_eq!(decide(&mut scheduler), ["a: n1"]);
    assert_eq!(cards_taken(&scheduler), 2);
    old.phase = PodPhase::Failed;
    scheduler.set_pod(&old);
    scheduler.confirm(gang(&job), NOW, &on(&["n1"])).unwrap();
    assert_eq!(cards_taken(&scheduler), 1);
    scheduler.set_pod(&bound(&worker(&job, 0, 2), "n1"));
    assert_eq!(cards_taken(&scheduler), 1);
}

#[test]
fn confirming_fails_when_another_scheduler_took_the_room() {
    let mut scheduler = cluster(&[2]);
    let job = submit(&mut scheduler, "a", json!({"workers": 2}));
    decide(&mut scheduler);
    scheduler.set_pod(&other("thief", "n1", 1, 0));
    let pods = [worker(&job, 0, 1), worker(&job, 1, 1)];
    let refused = scheduler.confirm(actual(&job, &pods), NOW, &on(&["n1", "n1"]));
    assert_eq!(
        refused.unwrap_err().to_string(),
        "n1, the node of worker 1, is short of free GPUs"
    );
    scheduler.delete(ObjectKind::Pod, "thief");
    assert_eq!(
        (decide(&mut scheduler).len(), cards_taken(&scheduler)),
        (0, 0)
    );
    scheduler.submit(actual(&job, &pods), NOW);
    assert_eq!(decide(&mut scheduler), ["a: n1*2"]);
}

#[test]
fn a_restart_adopts_bound_pods_and_holds_room_for_the_rest() {
    let mut scheduler = cluster(&[3]);
    let job = job("a", json!({"workers": 3}));
    let mut pods: Vec<_> = (0..3).map(|rank| worker(&job, rank, 1)).collect();
    scheduler.set_pod(&bound(&pods[0], "n1"));
    scheduler.confirm(gang(&job), NOW, &on(&["n1"; 3])).unwrap();
    assert_eq!(cards_taken(&scheduler), 3);
    // The caller hears of a binding before the watch reports it.
    pods[1] = bound(&pods[1], "n1");
    scheduler
        .confirm(actual(&job, &pods), NOW, &on(&["n1"; 3]))
        .unwrap();
    scheduler.set_pod(&pods[1]);
    assert_eq!(cards_taken(&scheduler), 3);
    scheduler.remove("a");
    assert_eq!(cards_taken(&scheduler), 2);
}

#[test]
fn workers_that_admission_made_unlike_are_placed_largest_first() {
    let mut scheduler = cluster(&[2, 2]);
    let job = job("a", json!({"workers": 3}));
    let mut pods: Vec<_> = (0..3).map(|rank| worker(&job, rank, 1)).collect();
    for (pod, cores) in pods.iter_mut().zip([30, 30, 60]) {
        pod.requests = Resources::new(cores * 1000, 0).with("nvidia.com/gpu", 1);
    }
    scheduler.set_pod(&other("busy", "n2", 0, 10));
    scheduler.submit(actual(&job, &pods), NOW);
    assert_eq!(decide(&mut scheduler), ["a: SearchLimit"]);
    scheduler.delete(ObjectKind::Pod, "busy");
    assert_eq!(decide(&mut scheduler), ["a: n2*2 n1"]);
}

#[test]
fn pods_on_another_vendors_nodes_must_ask_for_its_resource() {
    let mut scheduler = Harness::thorough();
    let amd = json!({"metadata": {"name": "n1"}, "status": {"capacity": {"amd.com/gpu": 8}}});
    scheduler.set_node(&from_value(amd).unwrap());
    let job = job("a", json!({}));
    let placement = scheduler.place_now(gang(&job)).unwrap();
    assert_eq!(placement.gpu_resource.as_deref(), Some("amd.com/gpu"));
    let mut pods = [worker(&job, 0, 1)];
    let refused = scheduler.confirm(actual(&job, &pods), NOW, &placement);
    assert_eq!(refused.unwrap_err().kind(), ReasonKind::PlacementLost);
    pods[0].requests = Resources::default().with("amd.com/gpu", 1);
    scheduler
        .confirm(actual(&job, &pods), NOW, &placement)
        .unwrap();
}

#[test]
fn claims_that_wait_for_a_consumer_are_listed_until_they_are_bound() {
    let mut scheduler = cluster(&[1]);
    let class = json!({"metadata": {"name": "late"}, "provisioner": "disk", "volumeBindingMode": "WaitForFirstConsumer"});
    scheduler.set_storage_class(&from_value(class).unwrap());
    let spec = json!({"storageClassName": "late", "accessModes": ["ReadWriteOnce"]});
    let volumes = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}},
    ]);
    let job = submit(
        &mut scheduler,
        "a",
        json!({"template": {"spec": {"volumes": volumes}}}),
    );
    assert_eq!(decide(&mut scheduler), ["a: VolumeUnavailable"]);
    let mut data: Claim = from_value(json!({"metadata": {"name": "data"}, "spec": spec})).unwrap();
    scheduler.set_volume_claim(&data);
    assert_eq!(decide(&mut scheduler), ["a: n1"]);

    let pods = [worker(&job, 0, 1)];
    scheduler
        .confirm(actual(&job, &pods), NOW, &on(&["n1"]))
        .unwrap();
    let pending = |scheduler: &Harness| {
        let claims = scheduler.pending_volume_claims("a").into_iter();
        Vec::from_iter(claims.map(|claim| (claim.name, claim.select_node)))
    };
    let mut tmp = data.clone();
    (tmp.name, tmp.owner_uid) = (format!("{}-tmp", pods[0].name), Some(pods[0].uid.clone()));
    let n1 = Some("n1".to_string());
    assert_eq!(
        pending(&scheduler),
        [(tmp.name.clone(), None), ("data".into(), n1.clone())]
    );
    data.selected_node = n1.clone();
    scheduler.set_volume_claim(&data);
    scheduler.set_volume_claim(&tmp);
    assert_eq!(
        pending(&scheduler),
        [(tmp.name.clone(), n1), ("data".into(), None)]
    );

    let elsewhere =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]});
    let far = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [elsewhere]}}});
    for (claim, spec) in [(&mut data, json!({})), (&mut tmp, far)] {
        claim.volume = Some(claim.name.clone());
        scheduler.set_volume(
            &from_value(json!({"metadata": {"name": claim.name}, "spec": spec})).unwrap(),
        );
        scheduler.set_volume_claim(claim);
    }
    assert_eq!(pending(&scheduler), []);
    let refused = scheduler.confirm(actual(&job, &pods), NOW, &on(&["n1"]));
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .ends_with("out of reach of its volumes")
    );
}

#[test]
fn inter_pod_constraints_wake_a_gang_when_the_pod_comes_or_goes() {
    let term = |kind: &str| {
        let term = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "kubernetes.io/hostname"});
        let affinity = json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        json!({"template": {"spec": {"affinity": affinity}}})
    };
    let mut scheduler = cluster(&[2]);
    submit(&mut scheduler, "near", term("podAffinity"));
    assert_eq!(decide(&mut scheduler), ["near: PodAffinity"]);
    let mut db = other("db", "n1", 0, 1);
    db.labels = [("app", "db")].into_iter().collect();
    scheduler.set_pod(&db);
    submit(&mut scheduler, "far", term("podAntiAffinity"));
    assert_eq!(decide(&mut scheduler), ["near: n1", "far: PodAffinity"]);
    scheduler.delete(ObjectKind::Pod, "db");
    assert_eq!(decide(&mut scheduler), ["far: n1"]);
}

#[test]
fn like_gangs_that_repel_each_other_take_turns_and_unlike_ones_pass_them() {
    let mut scheduler = cluster(&[8]);
    let selector = json!({"matchLabels": {"app": "x"}});
    let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
    let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    let spec = |app, terms: &Value| {
        let pod = json!({"affinity": {"podAntiAffinity": terms}});
        json!({"template": {"metadata": {"labels": {"app": app}}, "spec": pod}})
    };
    let first = submit(&mut scheduler, "a", spec("x", &terms));
    submit(&mut scheduler, "b", spec("x", &terms));
    submit(&mut scheduler, "c", spec("x", &json!({})));
    submit(&mut scheduler, "d", spec("y", &json!({})));
    assert_eq!(
        decide(&mut scheduler),
        ["a: n1", "d: n1", "b: PodAffinity", "c: PodAffinity"]
    );
    let pod = bound(&worker(&first, 0, 1), "n1");
    scheduler.set_pod(&pod);
    scheduler.remove("a");
    assert_eq!(decide(&mut scheduler), [""; 0]);
    scheduler.delete(ObjectKind::Pod, &pod.name);
    assert_eq!(decide(&mut scheduler), ["b: n1"]);
    scheduler.remove("b");
    assert_eq!(decide(&mut scheduler), ["c: n1"]);
}

#[test]
fn a_pod_that_asks_for_two_kinds_of_card_is_refused() {
    let job = job("a", json!({}));
    let mut pod = worker(&job, 0, 1);
    pod.requests = pod.requests.with("amd.com/spx_nps1", 2);
    let refused = Gang::from_job("a", &job, Some(&pod)).unwrap_err();
    assert_eq!(refused.kind(), ReasonKind::InvalidJob);
}

#[test]
fn absurd_requests_neither_overflow_nor_stay_charged() {
    let mut scheduler = cluster(&[1]);
    for name in ["x", "y", "z"] {
        scheduler.set_pod(&other(name, "n1", u64::MAX, u64::MAX));
    }
    let cpu = |cpu| json!({"resources": {"requests": {"cpu": cpu, "memory": cpu}}});
    submit(&mut scheduler, "greedy", cpu("9e18"));
    submit(&mut scheduler, "a", cpu("64"));
    assert_eq!(
        decide(&mut scheduler),
        ["greedy: ExceedsCluster", "a: InsufficientResources"]
    );
    for name in ["x", "y", "z"] {
        scheduler.delete(ObjectKind::Pod, name);
    }
    assert_eq!(decide(&mut scheduler), ["a: n1"]);
}

#[test]
fn more_distinct_gangs_than_the_caches_hold_all_get_their_own_nodes() {
    let mut scheduler = cluster(&[0, 0, 0]);
    for at in 0..1500 {
        let wanted = format!("n{}", at % 3 + 1);
        let pod = json!({"nodeSelector": {"kubernetes.io/hostname": wanted}, "tolerations": [{"key": at.to_string()}]});
        let job = job(
            "a",
            json!({"workers": 2, "gpus": 0, "template": {"spec": pod}}),
        );
        assert_eq!(scheduler.accepting_nodes(&gang(&job)), [&*wanted]);
        assert_eq!(
            nodes_of(&scheduler.place_now(gang(&job)).unwrap()),
            format!("{wanted}*2")
        );
    }
}

#[test]
fn no_gang_is_ever_placed_with_no_workers() {
    let mut scheduler = cluster(&[2]);
    let whole = gang(&job("a", json!({"workers": 2})));
    let nowhere = Placement::recorded([""; 0], None);
    assert!(!scheduler.interrupt(whole, Duration::ZERO, &nowhere));
}
