//! Who submitted a workload is recorded, and a tenant cannot put another's name.

use gpu_scheduler::workloads::owners::{KINDS, Purpose};
use gpu_types::names::submitter_key;
use gpu_types::{GpuJob, Phase};
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::api::{ApiResource, DynamicObject, Patch, PostParams};
use kube::{Api, ResourceExt};
use reconcile_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::world::{World, gpu_node};

fn manifest(resource: &ApiResource, name: &str, claims_to_be: Option<&str>) -> DynamicObject {
    let container =
        json!({"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 1}}});
    let pod = json!({"schedulerName": "gpujob", "restartPolicy": "Never", "containers": [container], "tolerations": [{"operator": "Exists"}]});
    let spec = match &*resource.kind {
        "GpuJob" => json!({"image": "i", "gpus": 1, "array": {"indexes": "0"}}),
        "Job" => json!({"template": {"spec": pod}}),
        _ => pod,
    };
    let mut object = DynamicObject::new(name, resource).data(json!({"spec": spec}));
    let claim = claims_to_be.map(|it| (submitter_key(&resource.kind), it.into()));
    object.annotations_mut().extend(claim);
    object
}

fn renamed(kind: &ApiResource, name: Value) -> Patch<Value> {
    Patch::Merge(json!({"metadata": {"annotations": {submitter_key(&kind.kind): name}}}))
}

#[test]
fn a_label_is_not_taken_for_the_name() {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"labels": {submitter_key("Job"): "bo"}}});
    let owner: gpu_scheduler::workloads::owners::Owner = serde_json::from_value(job).unwrap();
    assert_eq!(owner.words.get(&submitter_key("Job")), None);
}

fn submitter(object: &DynamicObject) -> Option<&str> {
    Some(
        object
            .annotations()
            .get(&submitter_key(&object.types.as_ref()?.kind))?,
    )
}

#[tokio::test]
async fn the_creator_is_recorded_and_no_other_name_gets_in_with_or_without_the_operator() {
    let Some(plane) = ControlPlane::builder().start_for_test().await else {
        return;
    };
    let mut world = World::on_own(&plane).await;
    world.add(gpu_node("a", 8)).await;
    let rules = json!([{"apiGroups": ["", "batch", "gpucloud.dev"], "resources": ["pods", "jobs", "gpujobs"], "verbs": ["*"]}]);
    let rbac = "rbac.authorization.k8s.io";
    let role = json!({"apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": {"name": "r"}, "rules": rules});
    let binding = json!({"apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": {"name": "r"},
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "r"}, "subjects": [{"kind": "User", "name": "ada"}]});
    world.create(role).await;
    world.create(binding).await;
    let mut config = plane.config();
    config.auth_info.impersonate = Some("ada".into());
    let (ada, namespace): (kube::Client, _) = (config.try_into().unwrap(), world.namespace.clone());
    let api = |kind| Api::<DynamicObject>::namespaced_with(ada.clone(), &namespace, kind);
    let kinds = [
        ApiResource::erase::<GpuJob>(&()),
        ApiResource::erase::<Job>(&()),
        ApiResource::erase::<Pod>(&()),
    ];
    let (real, dry_run) = (
        PostParams::default(),
        PostParams {
            dry_run: true,
            ..Default::default()
        },
    );
    let is_refused = |answer: kube::Result<_>| {
        answer.is_err_and(|it| it.to_string().contains("only be your own name"))
    };

    for kind in &kinds {
        let forged = manifest(kind, "forged", Some("bo"));
        eventually("the policy", async || {
            is_refused(api(kind).create(&dry_run, &forged).await).then_some(())
        })
        .await;
    }
    world.start_operator_with_webhook().await;
    for kind in &kinds {
        let signs = async || {
            let admitted = api(kind)
                .create(&dry_run, &manifest(kind, "probe", None))
                .await
                .unwrap();
            (submitter(&admitted) == Some("ada")).then_some(())
        };
        eventually("the webhook", signs).await;
        let copy = api(kind)
            .create(&real, &manifest(kind, "copy", Some("bo")))
            .await
            .unwrap();
        assert_eq!(submitter(&copy), Some("ada"));
        let is_kept = async |name: Value| {
            let answer = api(kind)
                .patch("copy", &Default::default(), &renamed(kind, name))
                .await;
            answer.ok().filter(|it| submitter(it) == Some("ada"))
        };
        eventually("the name to be kept", async || is_kept("bo".into()).await).await;
        assert!(is_kept(Value::Null).await.is_some());
    }

    // Naming another's object as the owner does not charge them.
    world
        .create(json!(manifest(&kinds[1], "theirs", None)))
        .await;
    let theirs = api(&kinds[1]).get("theirs").await.unwrap();
    let mut parasite = manifest(&kinds[2], "parasite", None);
    parasite.metadata.owner_references = Some(Vec::from_iter(
        kube::Resource::controller_owner_ref(&theirs, &kinds[1]),
    ));
    parasite
        .labels_mut()
        .insert("batch.kubernetes.io/job-name".into(), "theirs".into());
    api(&kinds[2]).create(&real, &parasite).await.unwrap();

    // The name reaches a sweep's jobs, and a pod that another controller makes for its owner.
    let mut owned = manifest(&kinds[2], "owned", None);
    let job = api(&kinds[1]).get("copy").await.unwrap();
    owned.metadata.owner_references = Some(Vec::from_iter(kube::Resource::controller_owner_ref(
        &job, &kinds[1],
    )));
    owned
        .labels_mut()
        .insert("batch.kubernetes.io/job-name".into(), "copy".into());
    let controller = gpujob_testkit::chart::operator_client(&plane);
    let pods = Api::<DynamicObject>::namespaced_with(controller, &namespace, &kinds[2]);
    assert_eq!(submitter(&pods.create(&real, &owned).await.unwrap()), None);
    eventually("the sweep's job", async || {
        world.api::<GpuJob>().get("copy-0").await.ok()
    })
    .await;
    world.until_phase("copy-0", Phase::Running).await;
    for name in [
        world.pods("copy-0").await[0].name_any(),
        "copy".into(),
        "owned".into(),
        "parasite".into(),
    ] {
        let record = async || {
            world
                .api::<Pod>()
                .get(&name)
                .await
                .ok()?
                .annotations()
                .get("gpucloud.dev/accounting")
                .cloned()
        };
        let record: Value = eventually("the binding", record).await.parse().unwrap();
        assert_eq!(record["user"], "ada", "{name}");
    }

    world.kill_operator().await;
    for kind in &kinds {
        assert!(is_refused(
            api(kind)
                .patch("copy", &Default::default(), &renamed(kind, "bo".into()))
                .await
        ));
    }
    let unsigned = api(&kinds[0])
        .create(&real, &manifest(&kinds[0], "later", None))
        .await
        .unwrap();
    assert_eq!(submitter(&unsigned), None);

    // A kind whose annotation was believed and not guarded would let any name in.
    let policies = Api::<ValidatingAdmissionPolicy>::all(world.client.clone());
    let policy = json!(policies.get("gpujob-submitter").await.unwrap());
    let groups = policy["spec"]["matchConstraints"]["resourceRules"][1]["apiGroups"]
        .as_array()
        .unwrap();
    for kind in KINDS
        .iter()
        .filter(|it| [Purpose::Work, Purpose::Service, Purpose::Schedule].contains(&it.purpose))
    {
        assert!(groups.contains(&kind.group.into()), "{}", kind.group);
    }
    world.close().await;
}
