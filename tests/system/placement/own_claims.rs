//! Pods' own ResourceClaims and local volumes, beside the real controllers that make and bind them.

use gpu_types::Phase;
use gpujob_testkit::dra::{DRIVER, card, slice};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams};
use kube::core::GroupVersionKind;
use kube::{Api, ResourceExt};
use reconcile_testkit::{ControlPlane, eventually, install_crd};
use serde_json::{Value, json};

use super::sharing::claims::{class_config, results};
use crate::objects::{DRA_ALPHA, DRA_GATES};
use crate::others::pod;
use crate::world::{World, gpu_node, reason};

const NIC: &str = "nic.example.com";
const CHANNEL: &str = "compute-domain-default-channel.nvidia.com";
const CLIQUE: &str = "nvidia.com/gpu.clique";

/// One test, since a control plane takes long to start.
#[tokio::test]
async fn claims_and_volumes_work_with_the_real_controllers() {
    let plane = ControlPlane::builder()
        .api_server_flag(DRA_GATES)
        .api_server_flag(DRA_ALPHA);
    let Some(plane) = plane
        .controller_manager(&[DRA_GATES])
        .start_for_test()
        .await
    else {
        return;
    };
    let mut world = World::on_own(&plane).await;
    let auditor = world.install_driver().await;
    world.start_synced_operator().await;
    a_template_gets_each_worker_its_devices_and_is_charged_and_preempted(&mut world).await;
    pods_that_name_one_claim_share_its_devices(&world).await;
    a_taint_rule_keeps_jobs_off_its_devices_until_it_goes(&world).await;
    a_start_that_is_given_up_frees_its_devices(&world).await;
    a_mapped_resource_gets_other_pods_dra_cards(&world).await;
    a_job_gets_a_compute_domain_of_its_own_in_one_clique(&world).await;
    local_volumes_are_bound_where_the_workers_go(&world).await;
    a_priority_class_orders_jobs_and_may_forbid_preemption(&world).await;
    assert_eq!(auditor.fouls(), [""; 0]);
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_write_leaves_a_gang_its_devices_and_gives_none_twice() {
    for writes in 1.. {
        let mut world = World::in_process_with_dra().await;
        let auditor = world.install_driver().await;
        world.publish("a", vec![slice("a", (0..4).map(card))]).await;
        for name in ["pair-0", "pair-1"] {
            world.create(dra("ResourceClaim", name, cards(2))).await;
            let spec = claiming("a", "resourceClaimName", name);
            world
                .create(pod_with(name, 0, "gang=pair gang-size=2", &spec))
                .await;
        }
        world.start_operator();
        world.connection().cut_off_after(writes);
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        world.kill_operator().await;
        let is_last = world.bound("pair").await.len() == 2;
        world.start_operator();
        world.until_bound("pair", 2).await;
        for name in ["pair-0", "pair-1"] {
            let claim = world.claim(name).await;
            assert_eq!(
                (
                    devices(&claim).len(),
                    &claim["status"]["reservedFor"][0]["name"]
                ),
                (2, &json!(name))
            );
        }
        assert_eq!(auditor.fouls(), [""; 0], "after write {writes}");
        world.close().await;
        if is_last {
            assert!(writes >= 6, "each pod takes three writes");
            break;
        }
    }
}

fn dra(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn class_of(name: &str, driver: &str) -> Value {
    dra(
        "DeviceClass",
        name,
        json!({"selectors": [{"cel": {"expression": format!("device.driver == '{driver}'")}}]}),
    )
}

fn other_slice(node: &str, driver: &str, devices: impl IntoIterator<Item = Value>) -> Value {
    let mut slice = slice(node, devices);
    (slice["metadata"]["name"], slice["spec"]["driver"]) =
        (json!(format!("{node}-{driver}")), json!(driver));
    slice
}

fn cards(count: u32) -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": DRIVER, "count": count}}]}})
}

/// A pod's spec for one node, with one claim that has `source` under `key`.
fn claiming(node: &str, key: &str, source: &str) -> Value {
    json!({"nodeSelector": {"test/node": node}, "tolerations": [{"operator": "Exists"}], "resourceClaims": [{"name": "own", key: source}]})
}

fn pod_with(name: &str, gpus: u32, terms: &str, spec: &Value) -> Value {
    let mut pod = crate::others::ownerless(pod(name, gpus, terms));
    let fields = pod["spec"].as_object_mut().unwrap();
    fields.extend(spec.as_object().cloned().unwrap());
    pod
}

fn devices(claim: &Value) -> Vec<&str> {
    results(claim)
        .map(|it| it["device"].as_str().unwrap())
        .collect()
}

impl World {
    async fn generated_claim(&self, pod: &Pod) -> Value {
        let name = &json!(pod)["status"]["resourceClaimStatuses"][0]["resourceClaimName"];
        self.claim(name.as_str().unwrap()).await
    }

    fn untyped(
        &self,
        group: &str,
        version: &str,
        kind: &str,
        namespaced: bool,
    ) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespaced {
            true => Api::namespaced_with(self.client.clone(), &self.namespace, &resource),
            false => Api::all_with(self.client.clone(), &resource),
        }
    }
}

async fn a_template_gets_each_worker_its_devices_and_is_charged_and_preempted(world: &mut World) {
    let root = "resource.kubernetes.io/pcieRoot";
    let on_root = |mut device: Value, at: u32| {
        device["attributes"][root] = json!({"string": format!("pci0000:0{at}")});
        device
    };
    let nics = (0..2).map(|at| on_root(json!({"name": format!("nic-{at}")}), 1 - at));
    let slices = vec![
        slice("a", (0..2).map(|at| on_root(card(at), at))),
        other_slice("a", NIC, nics),
    ];
    world.publish("a", slices).await;
    world.create(class_of(NIC, NIC)).await;
    let mut job = json!({"gpus": 0, "workers": 2, "template": {"spec": claiming("a", "resourceClaimTemplateName", "pair")}});
    world.submit("low", job.clone()).await;
    world
        .until_waiting("low", "ResourceClaimTemplate pair does not exist")
        .await;

    let mut pair = cards(1);
    let requests = pair["devices"]["requests"].as_array_mut().unwrap();
    requests.push(json!({"name": "nic", "exactly": {"deviceClassName": NIC}}));
    pair["devices"]["constraints"] = json!([{"matchAttribute": root}]);
    world
        .create(dra("ResourceClaimTemplate", "pair", json!({"spec": pair})))
        .await;
    world.until_phase("low", Phase::Running).await;
    let mut pairs = Vec::new();
    for pod in world.pods("low").await {
        let claim = world.generated_claim(&pod).await;
        assert_eq!(claim["status"]["reservedFor"][0]["uid"], json!(pod.uid()));
        assert_eq!(
            claim["status"]["allocation"]["devices"]["config"][0]["opaque"],
            class_config()
        );
        pairs.push(devices(&claim).join(" "));
    }
    pairs.sort();
    assert_eq!(pairs, ["gpu-0 nic-1", "gpu-1 nic-0"]);

    world.restart_operator().await;
    world.create(json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuQueue", "metadata": {"name": "default"}, "spec": {}})).await;
    let queues = world.untyped("gpucloud.dev", "v1", "GpuQueue", false);
    let usage = async || queues.get("default").await.unwrap().data["status"]["usage"]["gpu"].take();
    eventually("the charge", async || {
        [json!("2"), json!(2)]
            .contains(&usage().await)
            .then_some(())
    })
    .await;
    job["priority"] = json!(1);
    world.submit("high", job).await;
    world.finish("high").await;
    assert_eq!(world.finish("low").await.preemptions, Some(1));
}

async fn pods_that_name_one_claim_share_its_devices(world: &World) {
    for node in ["b", "c"] {
        world
            .publish(node, vec![slice(node, (0..2).map(card))])
            .await;
    }
    world.create(dra("ResourceClaim", "shared", cards(2))).await;
    let mut spec = claiming("b", "resourceClaimName", "shared");
    spec["nodeSelector"] = Value::Null;
    for (count, name) in (1..).zip(["sharer-0", "sharer-1"]) {
        world.create(pod_with(name, 0, "", &spec)).await;
        world.until_bound("sharer", count).await;
    }
    let (nodes, claim) = (world.bound("sharer").await, world.claim("shared").await);
    assert_eq!((&nodes[0], devices(&claim).len()), (&nodes[1], 2));
    assert_eq!(claim["status"]["reservedFor"].as_array().unwrap().len(), 2);

    let elsewhere =
        json!({"gpus": 2, "template": {"spec": {"nodeSelector": {"test/node": nodes[0]}}}});
    world.submit("after", elsewhere).await;
    for name in ["sharer-0", "sharer-1"] {
        world.until_waiting("after", "2 free GPUs").await;
        assert!(world.pods("after").await.is_empty());
        let exit = async || world.kubelets.exit(&world.namespace, name, 0).await.ok();
        eventually("the pod to end", exit).await;
    }
    world.finish("after").await;
    assert_eq!(devices(&world.claim("shared").await), [""; 0]);
}

async fn a_taint_rule_keeps_jobs_off_its_devices_until_it_goes(world: &World) {
    let spec = json!({"deviceSelector": {"driver": DRIVER, "pool": "b", "device": "gpu-0"}, "taint": {"key": "example.com/worn", "effect": "NoSchedule"}});
    let mut rule = dra("DeviceTaintRule", "worn", spec);
    rule["apiVersion"] = json!("resource.k8s.io/v1alpha3");
    world.create(rule).await;
    // The rule has another watch than the job.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let on_b = json!({"spec": {"nodeSelector": {"test/node": "b"}}});
    world
        .submit("both", json!({"gpus": 2, "template": on_b}))
        .await;
    world.until_waiting("both", "1 node short of GPUs").await;
    world.submit("one", json!({"template": on_b})).await;
    world.until_phase("one", Phase::Running).await;
    assert_eq!(world.devices_of("one").await, ["gpu-1"]);
    world.finish("one").await;
    let rules = world.untyped("resource.k8s.io", "v1alpha3", "DeviceTaintRule", false);
    rules
        .delete("worn", &DeleteParams::default())
        .await
        .unwrap();
    world.finish("both").await;
}

/// As a leader leaves it that has crashed between the allocation and the binding.
async fn a_start_that_is_given_up_frees_its_devices(world: &World) {
    let mut claim = gpujob_testkit::dra::allocated("left", "c", "gpu-0", None);
    claim["metadata"]["namespace"] = json!(world.namespace);
    claim["metadata"]["finalizers"] = json!(["resource.kubernetes.io/delete-protection"]);
    let spec = claiming("c", "resourceClaimName", "left");
    world
        .create(pod_with("lone-0", 0, "gang=lone gang-size=2", &spec))
        .await;
    let uid = world.api::<Pod>().get("lone-0").await.unwrap().uid();
    claim["status"]["reservedFor"] = json!([{"resource": "pods", "name": "lone-0", "uid": uid}]);
    assert_eq!(
        devices(&crate::objects::create_with_status(&world.client, claim).await),
        ["gpu-0"]
    );
    world
        .patch_pod(
            "lone-0",
            json!({"metadata": {"labels": {"touched": "yes"}}}),
        )
        .await;
    let is_free = async || devices(&world.claim("left").await).is_empty().then_some(());
    eventually("the claim to lose its device", is_free).await;
}

async fn a_mapped_resource_gets_other_pods_dra_cards(world: &World) {
    let on_c = json!({"nodeSelector": {"test/node": "c"}});
    for name in ["plain-0", "plain-1"] {
        world
            .create(pod_with(name, 1, "gang=plain gang-size=2", &on_c))
            .await;
    }
    world
        .until_told("plain-0", "Unschedulable", "nvidia.com/gpu")
        .await;
    let mut class = class_of("mapped", DRIVER);
    class["spec"]["extendedResourceName"] = json!("nvidia.com/gpu");
    world.create(class).await;
    assert_eq!(world.until_bound("plain", 2).await, ["c", "c"]);
    let mut all = Vec::new();
    for name in ["plain-0", "plain-1"] {
        let status = json!(world.api::<Pod>().get(name).await.unwrap())["status"]["extendedResourceClaimStatus"].take();
        let claim = world
            .claim(status["resourceClaimName"].as_str().unwrap())
            .await;
        let request = &results(&claim).next().unwrap()["request"];
        assert_eq!(
            status["requestMappings"],
            json!([{"containerName": "c", "resourceName": "nvidia.com/gpu", "requestName": request}])
        );
        all.push(devices(&claim).concat());
    }
    let first_card = all[0].clone();
    all.sort();
    assert_eq!(all, ["gpu-0", "gpu-1"]);

    let exit = async || {
        world
            .kubelets
            .exit(&world.namespace, "plain-0", 0)
            .await
            .ok()
    };
    eventually("the pod to end", exit).await;
    world
        .submit("next", json!({"template": {"spec": on_c}}))
        .await;
    world.until_phase("next", Phase::Running).await;
    assert_eq!(world.devices_of("next").await, [first_card]);
    world.finish("next").await;
}

async fn a_job_gets_a_compute_domain_of_its_own_in_one_clique(world: &World) {
    world
        .create(class_of(CHANNEL, "compute-domain.nvidia.com"))
        .await;
    for (node, clique) in [("x1", "x"), ("y1", "y"), ("y2", "y")] {
        world
            .add(gpu_node(node, 4).label(CLIQUE, clique).label("kind", "nvl"))
            .await;
        world
            .create(other_slice(
                node,
                "compute-domain.nvidia.com",
                [json!({"name": "channel-0"})],
            ))
            .await;
    }
    let job = json!({"gpus": 4, "workers": 2, "computeDomain": true});
    world.submit("nvl", job).await;
    let status = world
        .until_waiting("nvl", "install NVIDIA's DRA driver")
        .await;
    assert_eq!(reason(&status, "Admitted"), "ComputeDomainRefused");

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"metadata": {"name": "computedomains.resource.nvidia.com"}, "spec": {
        "group": "resource.nvidia.com", "scope": "Namespaced", "names": {"kind": "ComputeDomain", "plural": "computedomains"},
        "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
    }});
    install_crd(&world.client, &serde_json::from_value(crd).unwrap())
        .await
        .unwrap();
    let domains = world.untyped("resource.nvidia.com", "v1beta1", "ComputeDomain", true);
    let first = async || {
        domains
            .list(&ListParams::default())
            .await
            .unwrap()
            .items
            .pop()
    };
    let domain = eventually("the ComputeDomain", first).await;
    // The driver's part.
    let template = domain.data["spec"]["channel"]["resourceClaimTemplate"]["name"]
        .as_str()
        .unwrap();
    let opaque =
        json!({"driver": "compute-domain.nvidia.com", "parameters": {"domainID": domain.uid()}});
    let request = json!({"name": "channel", "exactly": {"deviceClassName": CHANNEL}});
    let spec = json!({"spec": {"devices": {"requests": [request], "config": [{"requests": ["channel"], "opaque": opaque}]}}});
    world
        .create(dra("ResourceClaimTemplate", template, spec))
        .await;

    world.until_phase("nvl", Phase::Running).await;
    assert_eq!(world.nodes_of("nvl").await, ["y1", "y2"]);
    let claim = world.generated_claim(&world.pods("nvl").await[0]).await;
    assert_eq!(devices(&claim), ["channel-0"]);
    assert_eq!(
        claim["status"]["allocation"]["devices"]["config"][0]["opaque"],
        opaque
    );
    world.finish("nvl").await;
    eventually("the ComputeDomain to go", async || {
        first().await.is_none().then_some(())
    })
    .await;
}

async fn local_volumes_are_bound_where_the_workers_go(world: &World) {
    world.create(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer",
    })).await;
    let disk = |node: &str, size: &str| {
        let here = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{node}-disk")}, "spec": {
            "storageClassName": "local", "local": {"path": "/mnt"}, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"],
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }})
    };
    world.create(disk("x1", "1Ti")).await;
    world.create(disk("y1", "1Gi")).await;
    let spec = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}});
    let volumes =
        json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]);
    world
        .submit(
            "scratch",
            json!({"workers": 2, "template": {"spec": {"volumes": volumes}}}),
        )
        .await;
    world
        .until_waiting(
            "scratch",
            "100Gi of storage class local for the volume scratch",
        )
        .await;
    world.create(disk("y2", "1Ti")).await;
    world.until_attempt_runs("scratch", 1).await;
    for pod in world.pods("scratch").await {
        let claim = world
            .api::<PersistentVolumeClaim>()
            .get(&format!("{}-scratch", pod.name_any()))
            .await;
        let node = pod.spec.unwrap().node_name.unwrap();
        assert_eq!(
            claim.unwrap().spec.unwrap().volume_name,
            Some(format!("{node}-disk"))
        );
    }
    world.finish("scratch").await;
}

async fn a_priority_class_orders_jobs_and_may_forbid_preemption(world: &World) {
    let on_x1 = |class: Option<&str>| json!({"gpus": 4, "template": {"spec": {"nodeSelector": {CLIQUE: "x"}, "priorityClassName": class}}});
    for (name, value, policy) in [
        ("polite", 20, "Never"),
        ("urgent", 10, "PreemptLowerPriority"),
    ] {
        world.create(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value, "preemptionPolicy": policy})).await;
    }
    world.submit("first", on_x1(None)).await;
    world.until_phase("first", Phase::Running).await;
    world.submit("urgent", on_x1(Some("urgent"))).await;
    world.until_phase("urgent", Phase::Running).await;
    world.submit("polite", on_x1(Some("polite"))).await;
    world.until_waiting("polite", "free GPUs").await;
    let urgent = world.finish("urgent").await;
    assert_eq!(
        (urgent.priority, urgent.preemptions.unwrap_or(0)),
        (Some(10), 0)
    );
    world.finish("polite").await;
    assert_eq!(world.finish("first").await.preemptions, Some(1));
}
