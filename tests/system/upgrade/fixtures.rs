//! The staged cluster as a file.
//!
//! Records name UIDs, and pods' names follow from them. An API server lets no client choose a UID or
//! a timestamp, so the objects are loaded straight into its storage, as a backup would be.

use std::fs;
use std::path::Path;

use gpujob_testkit::upgrade_fixtures;
use k8s_openapi::ByteString;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{Client, Config};
use reconcile_testkit::{ControlPlane, eventually};
use serde_json::{Value, json};

use crate::world::World;

const OBJECTS: &str = "objects.json";

struct Kind {
    name: &'static str,
    /// The start of its URLs, and its plural.
    api: (&'static str, &'static str),
    is_namespaced: bool,
    /// Where kube-apiserver keeps it in etcd, under `/registry`.
    etcd_prefix: &'static str,
}

const CORE: &str = "/api/v1";
const OURS: &str = "/apis/gpucloud.dev/v1";

/// In the order of loading.
const KINDS: [Kind; 5] = [
    Kind::new("Node", (CORE, "nodes"), false, "minions"),
    Kind::new(
        "GpuQueue",
        (OURS, "gpuqueues"),
        false,
        "gpucloud.dev/gpuqueues",
    ),
    Kind::new("GpuJob", (OURS, "gpujobs"), true, "gpucloud.dev/gpujobs"),
    Kind::new("Service", (CORE, "services"), true, "services/specs"),
    Kind::new("Pod", (CORE, "pods"), true, "pods"),
];

impl Kind {
    const fn new(
        name: &'static str,
        api: (&'static str, &'static str),
        is_namespaced: bool,
        etcd_prefix: &'static str,
    ) -> Self {
        Self {
            name,
            api,
            is_namespaced,
            etcd_prefix,
        }
    }

    /// With resource version 0 a real server answers from its cache, from which it serves watches too.
    async fn list(&self, world: &World, query: &str) -> Value {
        let (group, plural) = self.api;
        let url = match self.is_namespaced {
            true => format!("{group}/namespaces/{}/{plural}?{query}", world.namespace),
            false => format!("{group}/{plural}?{query}"),
        };
        let request = http::Request::get(url).body(Vec::new()).unwrap();
        world.client.request(request).await.unwrap()
    }
}

fn items(list: &Value) -> &[Value] {
    list["items"].as_array().unwrap()
}

/// Writes the scene's objects to `folder`, one on each line.
pub async fn save(world: &World, folder: &Path) {
    let mut lines = Vec::new();
    for kind in &KINDS {
        let list = kind.list(world, "").await;
        for mut object in items(&list).iter().cloned() {
            // The items of a built-in kind's list do not repeat these.
            (object["apiVersion"], object["kind"]) = (list["apiVersion"].clone(), kind.name.into());
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.retain(|key, _| key != "managedFields" && key != "resourceVersion");
            lines.push(object.to_string());
        }
    }
    let (now, namespace) = (Timestamp::now(), &world.namespace);
    let head = format!(r#""savedAt": "{now:.0}", "namespace": "{namespace}""#);
    let text = format!("{{{head}, \"items\": [\n{}\n]}}\n", lines.join(",\n"));
    fs::write(folder.join(OBJECTS), text).unwrap();
}

/// Loads the saved objects into the world's namespace, as if they had been saved just now.
///
/// Their kubelets are left paused, since a simulated one would start every pod anew.
pub async fn load(world: &mut World) {
    let text = fs::read_to_string(upgrade_fixtures().join(OBJECTS)).unwrap();
    let saved: Value = serde_json::from_str(&text).unwrap();
    let text = text.replace(saved["namespace"].as_str().unwrap(), &world.namespace);
    let saved_at: Timestamp = saved["savedAt"].as_str().unwrap().parse().unwrap();
    let now = match world.is_real() {
        true => Timestamp::now(),
        false => world.server().now(),
    };
    let mut saved: Value = serde_json::from_str(&text).unwrap();
    shift_times(&mut saved, now.as_second() - saved_at.as_second());

    for kind in &KINDS {
        let objects = Vec::from_iter(items(&saved).iter().filter(|it| it["kind"] == kind.name));
        for &object in &objects {
            match world.is_real() {
                true => put_into_etcd(world.plane.as_deref().unwrap(), kind, object).await,
                false => world.server().store_raw(kind.api.1, object.clone()),
            }
        }
        eventually("the server to show what was loaded", async || {
            let cached = kind.list(world, "resourceVersion=0").await;
            (items(&cached).len() == objects.len()).then_some(())
        })
        .await;
        for node in objects.iter().filter(|it| it["kind"] == "Node") {
            let name = node["metadata"]["name"].as_str().unwrap();
            world.kubelets.node_down(name).await.unwrap();
            world.report_ready(name).await;
        }
    }
    world.forget_the_past().await;
}

async fn put_into_etcd(plane: &ControlPlane, kind: &Kind, object: &Value) {
    let metadata = &object["metadata"];
    let path = [&metadata["namespace"], &metadata["name"]];
    let path = Vec::from_iter(path.into_iter().filter_map(Value::as_str)).join("/");
    let key = format!("/registry/{}/{path}", kind.etcd_prefix);
    let put =
        json!({"key": ByteString(key.into()), "value": ByteString(object.to_string().into())});

    let etcd = Client::try_from(Config::new(plane.etcd_url().parse().unwrap())).unwrap();
    let request = http::Request::post("/v3/kv/put").body(put.to_string().into());
    etcd.request_text(request.unwrap()).await.unwrap();
}

/// Moves every timestamp, and the Unix seconds under `at` and `start` in the operator's records.
fn shift_times(value: &mut Value, seconds: i64) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| shift_times(it, seconds)),
        Value::Object(fields) => fields.values_mut().for_each(|it| shift_times(it, seconds)),
        Value::String(text) => match text.parse::<Timestamp>() {
            Ok(time) => *text = (time + SignedDuration::from_secs(seconds)).to_string(),
            Err(_) => {
                for key in [r#""at":"#, r#""start":"#] {
                    if let Some((head, tail)) = text.split_once(key) {
                        let (time, rest) = tail.split_at(tail.find([',', '}']).unwrap());
                        let time = time.parse::<i64>().unwrap() + seconds;
                        *text = format!("{head}{key}{time}{rest}");
                    }
                }
            }
        },
        _ => {}
    }
}
