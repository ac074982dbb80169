//! Parts of cards and DRA devices, from a job's submission to the release of its claims.

pub mod claims;

use std::time::Duration;

use gpu_types::{GpuJob, Phase};
use gpujob_testkit::dra::{self, DRIVER, H100_MIB, card, consumable, slice};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::ResourceClaim;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use reconcile_testkit::{Chaos, ControlPlane, Fault, Match, Verb, eventually, for_each_seed};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::claims::{class_config, results};
use crate::world::{RUNS_FOR, World, gpu_node, reason};

crate::on_both_servers!(a_share_requests_the_instance_or_replica_that_it_was_given);

async fn a_share_requests_the_instance_or_replica_that_it_was_given(world: &mut World) {
    let mig = gpu_node("mig", 0).resource("nvidia.com/mig-2g.20gb", 1);
    world
        .add(mig.label("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3"))
        .await;
    let sliced = gpu_node("sliced", 0).resource("nvidia.com/gpu.shared", 4);
    let sliced = sliced.label("nvidia.com/gpu.product", "Tesla-T4");
    world
        .add(sliced.label("nvidia.com/gpu.replicas", "4"))
        .await;
    for (job, memory, resource) in [
        ("large", "9Gi", "nvidia.com/mig-2g.20gb"),
        ("small", "3Gi", "nvidia.com/gpu.shared"),
    ] {
        world
            .submit(job, json!({"share": {"memory": memory}}))
            .await;
        world.until_phase(job, Phase::Running).await;
        let pod = json!(world.pods(job).await[0]);
        let limits = &pod["spec"]["containers"][0]["resources"]["limits"];
        assert_eq!(*limits, json!({resource: "1"}));
    }
    world
        .submit("next", json!({"share": {"memory": "9Gi"}}))
        .await;
    world.until_waiting("next", "a free GPU share of 9Gi").await;
    world.finish("large").await;
    world.until_phase("next", Phase::Running).await;
}

fn on(node: &str, mut spec: Value) -> Value {
    spec["template"]["spec"]["nodeSelector"] = json!({"test/node": node});
    spec
}

async fn run(world: &World, job: &str, spec: Value) -> Vec<String> {
    world.submit(job, spec).await;
    world.until_phase(job, Phase::Running).await;
    world.devices_of(job).await
}

/// A pod for kube-scheduler, with a claim of the same name.
async fn rival(world: &World, name: &str, node: &str, request: Value) {
    let devices = json!({"requests": [{"name": "gpu", "exactly": request}]});
    world
        .create(json!({
            "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
            "metadata": {"name": name}, "spec": {"devices": devices},
        }))
        .await;
    let spec = json!({
        "containers": [{"name": "c", "image": "i", "resources": {"claims": [{"name": "gpu"}]}}],
        "resourceClaims": [{"name": "gpu", "resourceClaimName": name}],
        "nodeSelector": {"test/node": node},
        "tolerations": [{"operator": "Exists"}],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    world.create(pod).await;
}

/// The device that kube-scheduler gave the rival, or `None` if it found none.
async fn verdict(world: &World, name: &str) -> Option<String> {
    let is_bound = eventually("kube-scheduler's verdict", async || {
        let pod = json!(world.api::<Pod>().get(name).await.unwrap());
        let message = pod["status"]["conditions"][0]["message"].as_str();
        let refused = message.is_some_and(|it| it.contains("cannot allocate all claims"));
        let is_bound = pod["spec"]["nodeName"].is_string();
        (is_bound || refused).then_some(is_bound)
    });
    is_bound.await.then_some(())?;
    let claim = world.claim(name).await;
    Some(results(&claim).next()?["device"].as_str()?.into())
}

async fn until_served(world: &World, name: &str) -> String {
    eventually("the rival to be bound", async || verdict(world, name).await).await
}

async fn whole_cards_are_claimed_and_released(world: &World, rivals: bool) {
    world
        .publish("whole", vec![slice("whole", (0..4).map(card))])
        .await;
    let pair = on("whole", json!({"workers": 2, "gpus": 2}));
    assert_eq!(
        run(world, "pair", pair).await,
        ["gpu-0", "gpu-1", "gpu-2", "gpu-3"]
    );
    let pod = &world.pods("pair").await[0];
    let (claim, spec) = (world.claim(&pod.name_any()).await, json!(pod.spec));
    assert_eq!(
        spec["resourceClaims"][0]["resourceClaimName"],
        pod.name_any()
    );
    assert_eq!(
        spec["containers"][0]["resources"],
        json!({"claims": [{"name": "gpujob-gpu"}]})
    );
    let config = json!([{"source": "FromClass", "requests": ["gpu"], "opaque": class_config()}]);
    assert_eq!(claim["status"]["allocation"]["devices"]["config"], config);

    if rivals {
        rival(world, "rival", "whole", json!({"deviceClassName": DRIVER})).await;
        assert_eq!(verdict(world, "rival").await, None);
    }
    world.finish("pair").await;
    world.until_no_claims("pair").await;
    let theirs = match rivals {
        true => until_served(world, "rival").await,
        false => {
            world.allocate("rival", "whole", "gpu-1").await;
            "gpu-1".into()
        }
    };
    let ours = run(world, "three", on("whole", json!({"gpus": 3}))).await;
    assert!(!ours.contains(&theirs), "{theirs} is in {ours:?}");
    world.submit("one", on("whole", json!({}))).await;
    world.until_waiting("one", "1 free GPU").await;
    let (jobs, params) = (world.api::<GpuJob>(), DeleteParams::default());
    jobs.delete("three", &params).await.unwrap();
    world.until_phase("one", Phase::Running).await;
    world.until_no_claims("three").await;
}

async fn fractions_are_claimed_by_capacity(world: &World, rivals: bool) {
    world
        .publish("parts", vec![slice("parts", [consumable(0, H100_MIB)])])
        .await;
    let quarters = on("parts", json!({"workers": 3, "share": {"fraction": 0.25}}));
    assert_eq!(run(world, "quarters", quarters).await, ["gpu-0"; 3]);
    let claim = world
        .claim(&world.pods("quarters").await[0].name_any())
        .await;
    let consumed = &results(&claim).next().unwrap()["consumedCapacity"];
    assert_eq!(*consumed, json!({"memory": "20389Mi"}));
    if rivals {
        // 20,392 MiB are left.
        for (name, memory, device) in [
            ("greedy", "20393Mi", None),
            ("modest", "10Gi", Some("gpu-0")),
        ] {
            let capacity = json!({"requests": {"memory": memory}});
            rival(
                world,
                name,
                "parts",
                json!({"deviceClassName": DRIVER, "capacity": capacity}),
            )
            .await;
            assert_eq!(verdict(world, name).await.as_deref(), device);
        }
        world
            .submit("rest", on("parts", json!({"share": {"memory": "10Gi"}})))
            .await;
        world
            .until_waiting("rest", "a free GPU share of 10Gi")
            .await;
    }
    world.finish("quarters").await;
    world.until_no_claims("quarters").await;
    if rivals {
        assert_eq!(until_served(world, "greedy").await, "gpu-0");
        world.until_phase("rest", Phase::Running).await;
    }
}

async fn mig_instances_are_made_on_demand(world: &World, rivals: bool) {
    world.publish("mig", dra::dynamic_mig("mig", 1)).await;
    for (job, profile, device) in [
        ("media", "1g.10gb+me", "gpu-0-mig-1g10gb-me-20-6"),
        ("half", "4g.40gb", "gpu-0-mig-4g40gb-5-0"),
    ] {
        let spec = on("mig", json!({"share": {"mig": profile}}));
        assert_eq!(run(world, job, spec).await, [device]);
    }
    world.submit("card", on("mig", json!({}))).await;
    world.until_waiting("card", "1 free GPU").await;
    if rivals {
        for (profile, device) in [
            ("3g.40gb", None),
            ("2g.20gb", Some("gpu-0-mig-2g20gb-14-4")),
        ] {
            let expression = format!("device.attributes['{DRIVER}'].profile == '{profile}'");
            let selectors = json!([{"cel": {"expression": expression}}]);
            let request = json!({"deviceClassName": "mig.nvidia.com", "selectors": selectors});
            rival(world, profile, "mig", request).await;
            assert_eq!(verdict(world, profile).await.as_deref(), device);
        }
        return;
    }
    world.finish("media").await;
    world.finish("half").await;
    world.until_phase("card", Phase::Running).await;
    assert_eq!(world.devices_of("card").await, ["gpu-0"]);
}

#[tokio::test(start_paused = true)]
async fn claims_in_process() {
    let mut world = World::in_process_with_dra().await;
    let auditor = world.install_driver().await;
    world.start_operator();
    whole_cards_are_claimed_and_released(&world, false).await;
    fractions_are_claimed_by_capacity(&world, false).await;
    mig_instances_are_made_on_demand(&world, false).await;
    assert_eq!(auditor.fouls(), [""; 0]);
    world.close().await;
}

#[tokio::test]
async fn claims_beside_kube_scheduler_with_the_gates_on() {
    const GATES: &str = "--feature-gates=DRAPartitionableDevices=true,DRAConsumableCapacity=true";
    let plane = ControlPlane::builder().api_server_flag(GATES);
    let plane = plane.scheduler(&[GATES]).controller_manager(&[GATES]);
    let Some(plane) = plane.start_for_test().await else {
        return;
    };
    let mut world = World::on_own(&plane).await;
    let auditor = world.install_driver().await;
    world.start_synced_operator().await;
    whole_cards_are_claimed_and_released(&world, true).await;
    fractions_are_claimed_by_capacity(&world, true).await;
    mig_instances_are_made_on_demand(&world, true).await;
    assert_eq!(auditor.fouls(), [""; 0]);
    world.close().await;
}

/// There is no kube-controller-manager here, so the operator alone must release the claims.
#[tokio::test]
async fn claims_beside_kube_scheduler_with_the_gates_off() {
    let Some(plane) = ControlPlane::builder()
        .scheduler(&[])
        .start_for_test()
        .await
    else {
        return;
    };
    let mut world = World::on_own(&plane).await;
    let auditor = world.install_driver().await;
    world.start_synced_operator().await;
    whole_cards_are_claimed_and_released(&world, true).await;
    // The server drops the counters, so kube-scheduler would see no overlap.
    mig_instances_are_made_on_demand(&world, false).await;

    // It also drops what makes a card shareable, so a share takes all of one.
    world
        .publish("parts", vec![slice("parts", [consumable(0, H100_MIB)])])
        .await;
    let quarter = on("parts", json!({"share": {"fraction": 0.25}}));
    assert_eq!(run(&world, "first", quarter.clone()).await, ["gpu-0"]);
    world.submit("second", quarter).await;
    world
        .until_waiting("second", "a free GPU share of 0.25")
        .await;
    assert_eq!(auditor.fouls(), [""; 0]);
    world.close().await;
}

fn lasting(seconds: u32, mut spec: Value) -> Value {
    spec["template"]["metadata"]["annotations"] = json!({RUNS_FOR: seconds.to_string()});
    spec
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_write_gives_no_device_twice_and_leaves_no_claim() {
    for writes in 1.. {
        let mut world = World::in_process_with_dra().await;
        let auditor = world.install_driver().await;
        world
            .publish("a", vec![slice("a", [consumable(0, H100_MIB)])])
            .await;
        world.start_operator();
        world.connection().cut_off_after(writes);
        let spec = lasting(10, json!({"workers": 2, "share": {"fraction": 0.4}}));
        world.submit("first", spec.clone()).await;
        world.submit("second", spec).await;
        sleep(Duration::from_secs(30)).await;
        world.kill_operator().await;
        // The second job's writes are those of the first again.
        let second = world.pods("second").await;
        let is_last = second.iter().any(|pod| json!(pod.spec)["nodeName"] == "a");
        for pod in world.api::<Pod>().list(&Default::default()).await.unwrap() {
            if json!(pod.status)["phase"] == "Running" {
                assert_eq!(results(&world.claim(&pod.name_any()).await).count(), 1);
            }
        }
        world.start_operator();
        for job in ["first", "second"] {
            let status = world.until_phase(job, Phase::Succeeded).await;
            assert!(status.attempt <= Some(2), "{job}, after write {writes}");
            world.until_no_claims(job).await;
        }
        assert_eq!(auditor.fouls(), [""; 0], "after write {writes}");
        world.close().await;
        if is_last {
            assert!(writes > 14, "each worker takes seven writes");
            break;
        }
    }
}

#[test]
fn no_device_is_given_twice_while_the_server_misbehaves() {
    for_each_seed(6, async |seed| {
        let mut world = World::in_process_with_dra().await;
        let auditor = world.install_driver().await;
        world.publish("a", dra::dynamic_mig("a", 1)).await;
        world
            .publish("b", vec![slice("b", [consumable(0, H100_MIB)])])
            .await;
        world.start_operator();
        world.connection().chaos(Chaos::new(seed));
        let specs = [
            json!({"workers": 2}),
            json!({"workers": 3, "share": {"mig": "2g.20gb"}}),
            json!({"workers": 2, "share": {"fraction": 0.3}}),
        ];
        for (at, spec) in specs.iter().cycle().take(6).enumerate() {
            world
                .submit(&format!("j{at}"), lasting(5, spec.clone()))
                .await;
        }
        sleep(Duration::from_secs(120)).await;
        world.connection().calm();
        for job in (0..6).map(|at| format!("j{at}")) {
            world.until_phase(&job, Phase::Succeeded).await;
            world.until_no_claims(&job).await;
        }
        assert_eq!(auditor.fouls(), [""; 0]);
        world.close().await;
    });
}

#[tokio::test(start_paused = true)]
async fn a_worker_whose_card_another_scheduler_took_first_is_never_bound_to_it() {
    let mut world = World::in_process_with_dra().await;
    world.publish("a", vec![slice("a", (0..2).map(card))]).await;
    world.start_operator();
    let ours = Match::new(Verb::Patch, "resourceclaims/status").client(&world.operator_name());
    let held = world.server().inject(ours, Fault::Hold);
    world.submit("train", json!({})).await;
    held.reached().await;
    world.allocate("theirs", "a", "gpu-0").await;
    held.lift();
    world.until_attempt_runs("train", 2).await;
    assert_eq!(world.devices_of("train").await, ["gpu-1"]);
    assert_eq!(
        world
            .server()
            .count(Match::new(Verb::Create, "pods/binding")),
        1
    );
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_share_whose_size_the_server_drops_is_not_bound() {
    let mut world = World::in_process_with_dra().await;
    world.server().admit("resourceclaims/status", |write| {
        let result = write
            .object
            .pointer_mut("/status/allocation/devices/results/0");
        if let Some(Value::Object(result)) = result {
            result.retain(|key, _| key != "shareID" && key != "consumedCapacity");
        }
        Ok(())
    });
    world
        .publish("a", vec![slice("a", [consumable(0, H100_MIB)])])
        .await;
    world.start_operator();
    world
        .submit("part", json!({"share": {"memory": "8Gi"}}))
        .await;
    let status = world.until_waiting("part", "DRAConsumableCapacity").await;
    assert_eq!(reason(&status, "Admitted"), "ClaimRefused");
    assert_eq!(
        world
            .server()
            .count(Match::new(Verb::Create, "pods/binding")),
        0
    );
    let (jobs, params) = (world.api::<GpuJob>(), DeleteParams::default());
    jobs.delete("part", &params).await.unwrap();
    assert_eq!(run(&world, "whole", json!({})).await, ["gpu-0"]);
    world.until_no_claims("part").await;
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn someone_elses_finalizer_keeps_a_claim_but_not_its_card() {
    let mut world = World::in_process_with_dra().await;
    let auditor = world.install_driver().await;
    world.publish("a", vec![slice("a", [card(0)])]).await;
    world.start_operator();
    run(&world, "first", json!({})).await;
    let name = world.pods("first").await[0].name_any();
    let finalizers = [
        "resource.kubernetes.io/delete-protection",
        "example.com/audit",
    ];
    let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
    let (claims, params) = (world.api::<ResourceClaim>(), PatchParams::default());
    claims.patch(&name, &params, &patch).await.unwrap();
    world.finish("first").await;
    assert_eq!(run(&world, "second", json!({})).await, ["gpu-0"]);
    assert_eq!(
        world.claim(&name).await["metadata"]["finalizers"],
        json!(["example.com/audit"])
    );
    assert_eq!(auditor.fouls(), [""; 0]);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_and_a_preemption_pass_the_cards_on_to_new_claims() {
    let mut world = World::in_process_with_dra().await;
    let auditor = world.install_driver().await;
    world.publish("a", vec![slice("a", (0..2).map(card))]).await;
    world.start_operator();
    run(&world, "train", json!({"workers": 2})).await;
    let name = world.pods("train").await[0].name_any();
    world
        .kubelets
        .exit(&world.namespace, &name, 1)
        .await
        .unwrap();
    world.until_attempt_runs("train", 2).await;
    assert_eq!(world.status("train").await.restarts, Some(1));

    let urgent = json!({"gpus": 2, "priority": 9});
    assert_eq!(run(&world, "urgent", urgent).await, ["gpu-0", "gpu-1"]);
    world.until_no_claims("train").await;
    world.finish("urgent").await;
    world.until_attempt_runs("train", 3).await;
    assert_eq!(auditor.fouls(), [""; 0]);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn dra_is_used_once_the_cluster_comes_to_serve_it() {
    let mut world = World::in_process().await;
    world.start_operator();
    world.submit("train", json!({})).await;
    world.until_waiting("train", "no GPUs").await;
    world.serve_dra();
    world.publish("a", vec![slice("a", [card(0)])]).await;
    world.until_phase("train", Phase::Running).await;
    assert_eq!(world.devices_of("train").await, ["gpu-0"]);
    world.close().await;
}
