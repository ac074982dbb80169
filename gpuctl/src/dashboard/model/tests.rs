//! A change to any object reaches the rows that it bears on, in whatever order objects arrive.

use gpujob_testkit::dra;
use serde_json::value::to_raw_value;

use super::*;

struct Rig {
    model: Model,
    tables: Tables,
    followed: Vec<String>,
}

impl Rig {
    fn new() -> Self {
        let mut model = Model::new("", "default", None);
        for source in Source::FIRST {
            model.update(Update::Listed(source, Ok(Access::All)));
        }
        Self {
            model,
            tables: Tables::default(),
            followed: Vec::new(),
        }
    }

    fn change(&mut self, source: Source, object: &Value, exists: bool) {
        let text = |key: &str| object["metadata"][key].as_str().unwrap_or("").to_owned();
        let raw = exists.then(|| to_raw_value(object).unwrap());
        (self.model).update(Update::Object(
            source,
            (text("namespace"), text("name")),
            raw,
        ));
        let batch = self.model.publish(|it| self.followed.push(it.name()));
        self.tables.apply(batch);
    }

    fn set(&mut self, source: Source, object: &Value) {
        self.change(source, object, true);
    }

    /// The rows of a table, by their keys.
    fn rows(&self, table: &str) -> Value {
        let all: Value = serde_json::from_str(&self.tables.since(0)).unwrap();
        let rows = all["changes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it[0] == table);
        rows.map(|it| (it[1].as_str().unwrap(), it[2].clone()))
            .collect()
    }

    fn cards(&self) -> [Option<f64>; 3] {
        ["cards", "used", "free"].map(|it| self.rows("nodes")["n"][it].as_f64())
    }
}

fn node(labels: Value, gpus: u32) -> Value {
    json!({"metadata": {"name": "n", "labels": labels}, "status": {"allocatable": {"nvidia.com/gpu": gpus}}})
}

fn pod(owners: Value) -> Value {
    let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}});
    json!({
        "metadata": {"namespace": "team", "name": "p", "uid": "p", "ownerReferences": owners},
        "spec": {"schedulerName": "gpujob", "nodeName": "n", "containers": [container]},
        "status": {"phase": "Running"},
    })
}

#[test]
fn a_claim_takes_its_part_of_a_card_until_it_goes() {
    let mut rig = Rig::new();
    let claim = dra::allocated("c", "n", "gpu-0", Some(1024));
    rig.set(Source::Claims, &claim);
    rig.set(Source::Nodes, &node(json!({}), 0));
    assert_eq!(rig.rows("nodes"), json!({}));
    let slice = dra::slice("n", [dra::consumable(0, 4096), dra::card(1)]);
    rig.set(Source::Slices, &slice);
    assert_eq!(rig.cards(), [2.0, 0.25, 1.75].map(Some));
    rig.change(Source::Claims, &claim, false);
    assert_eq!(rig.cards(), [2.0, 0.0, 2.0].map(Some));
    rig.change(Source::Slices, &slice, false);
    assert_eq!(rig.rows("nodes"), json!({}));
}

#[test]
fn a_replica_is_part_of_a_card_until_its_pod_ends() {
    let (mut rig, mut pod) = (Rig::new(), pod(json!([])));
    rig.set(Source::Pods, &pod);
    let sliced = json!({"nvidia.com/gpu.count": "2", "nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.sharing-strategy": "time-slicing"});
    rig.set(Source::Nodes, &node(sliced, 8));
    assert_eq!(rig.cards(), [2.0, 0.25, 1.75].map(Some));
    pod["status"]["phase"] = "Succeeded".into();
    rig.set(Source::Pods, &pod);
    assert_eq!(rig.cards(), [2.0, 0.0, 2.0].map(Some));
    assert_eq!(rig.rows("workloads")["team/pod/p"]["state"], "Succeeded");
}

#[test]
fn an_owner_that_arrives_late_renames_the_workload_in_the_list_and_on_the_map() {
    let owned_by = |api_version, kind, name| json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true}]);
    let mut rig = Rig::new();
    rig.set(Source::Nodes, &node(json!({}), 8));
    rig.set(Source::Pods, &pod(owned_by("batch/v1", "Job", "step")));
    assert_eq!(rig.followed, ["jobs.batch"]);
    let named = |rig: &Rig| {
        let keys = Vec::from_iter(rig.rows("workloads").as_object().unwrap().keys().cloned());
        assert_eq!(
            keys,
            [rig.rows("nodes")["n"]["holdings"][0]["workload"]
                .as_str()
                .unwrap()]
        );
        keys.concat()
    };
    assert_eq!(named(&rig), "team/job/step");
    let above = owned_by("jobset.x-k8s.io/v1alpha2", "JobSet", "run");
    let job = json!({"metadata": {"namespace": "team", "name": "step", "uid": "step", "ownerReferences": above}, "spec": {}});
    rig.set(Source::Owners("job"), &job);
    assert_eq!(named(&rig), "team/jobset/run");
}

#[test]
fn a_job_that_cannot_be_read_hides_no_other() {
    let job = |name, spec| json!({"metadata": {"namespace": "team", "name": name}, "spec": spec});
    let mut rig = Rig::new();
    rig.set(Source::Jobs, &job("bad", json!({"workers": "many"})));
    let roles = json!([{"name": "a", "workers": 3, "gpus": 2}, {"name": "b", "workers": 2, "share": {"fraction": 0.25}}]);
    rig.set(
        Source::Jobs,
        &job("good", json!({"image": "i", "roles": roles})),
    );
    let rows = rig.rows("workloads");
    assert_eq!(rows.as_object().unwrap().len(), 1);
    assert_eq!(
        (&rows["team/good"]["workers"], &rows["team/good"]["gpus"]),
        (&json!(5), &json!(6.5))
    );
}
