//! Defaults and validation for the built-in kinds other than pods and definitions.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::meta::is_qualified_name;
use super::pod;
use crate::json::{at, copy, entries, fill, items, items_mut, put, text};
use crate::quantity;
use crate::server::failure::Problems;
use crate::server::kind::{CRDS, Kind, PRIORITY_CLASSES};

const MAX_DATA_BYTES: usize = 1024 * 1024;

pub(super) fn default(kind: &Kind, object: &mut Value) -> Result<(), String> {
    match &*kind.table {
        "pods" => pod::default(object)?,
        "nodes" => {
            fill(object, "spec", json!({}));
            let capacity = object["status"]["capacity"].clone();
            fill(object, "status.allocatable", capacity);
            spell_quantities(object, "/status/capacity")?;
            spell_quantities(object, "/status/allocatable")?;
        }
        "secrets" => {
            fill(object, "type", "Opaque");
            let encode = |value| json!(ByteString(text(value).into()));
            let data: Value = entries(&object["stringData"])
                .map(|(key, value)| (key, encode(value)))
                .collect();
            if entries(&data).next().is_some() {
                json_patch::merge(object, &json!({"data": data}));
            }
            put(object, "stringData", Value::Null);
        }
        "services" => {
            fill(object, "spec.type", "ClusterIP");
            fill(object, "spec.sessionAffinity", "None");
            if object["spec"]["type"] != "ExternalName" {
                fill(object, "spec.internalTrafficPolicy", "Cluster");
            }
            for port in items_mut(&mut object["spec"], "ports") {
                fill(port, "protocol", "TCP");
                fill(port, "targetPort", port["port"].clone());
            }
        }
        "persistentvolumes" => {
            fill(object, "spec.persistentVolumeReclaimPolicy", "Retain");
            fill(object, "spec.volumeMode", "Filesystem");
            spell_quantities(object, "/spec/capacity")?;
        }
        "persistentvolumeclaims" => {
            fill(object, "spec.volumeMode", "Filesystem");
            spell_quantities(object, "/spec/resources/requests")?;
        }
        "storageclasses.storage.k8s.io" => {
            fill(object, "reclaimPolicy", "Delete");
            fill(object, "volumeBindingMode", "Immediate");
        }
        PRIORITY_CLASSES => fill(object, "preemptionPolicy", "PreemptLowerPriority"),
        CRDS => {
            fill(object, "spec.conversion.strategy", "None");
            let name = text(&object["spec"]["names"]["kind"]).to_owned();
            fill(object, "spec.names.singular", name.to_lowercase());
            fill(object, "spec.names.listKind", format!("{name}List"));
        }
        _ => {}
    }
    Ok(())
}

/// Rewrites the map of quantities at a JSON pointer in their canonical spelling.
pub(super) fn spell_quantities(value: &mut Value, pointer: &str) -> Result<(), String> {
    for (name, amount) in value
        .pointer_mut(pointer)
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        let spelled = quantity::canonical(text(amount));
        *amount = spelled
            .ok_or_else(|| format!("{name}: {amount} is not a quantity such as 2, 500m or 4Gi"))?
            .into();
    }
    Ok(())
}

pub(in crate::server) fn prepare_namespace(namespace: &mut Value, old: Option<&Value>) {
    let label = json!({
        "metadata": {"labels": {"kubernetes.io/metadata.name": namespace["metadata"]["name"]}},
    });
    json_patch::merge(namespace, &label);
    fill(namespace, "status.phase", "Active");
    match old {
        Some(old) => copy(old, namespace, "spec"),
        None => put(namespace, "spec.finalizers", json!(["kubernetes"])),
    }
}

/// `serial` differs for every service that is created.
pub(super) fn prepare_service(service: &mut Value, old: Option<&Value>, serial: u64) {
    fill(service, "status.loadBalancer", json!({}));
    if service["spec"]["type"] != "ExternalName" {
        let [.., a, b, c] = serial.to_be_bytes();
        fill(
            service,
            "spec.clusterIP",
            old.map(|old| old["spec"]["clusterIP"].clone()),
        );
        fill(
            service,
            "spec.clusterIP",
            format!("10.{}.{b}.{c}", a.wrapping_add(96)),
        );
        let address = service["spec"]["clusterIP"].clone();
        fill(service, "spec.clusterIPs", json!([address]));
    }
}

pub(super) fn validate(kind: &Kind, object: &Value, old: Option<&Value>, problems: &mut Problems) {
    let mut require = |paths: &[&str]| {
        for path in paths
            .iter()
            .filter(|path| at(object, path).is_null() || at(object, path) == "")
        {
            problems.required(path);
        }
    };
    let frozen: &[&str] = match &*kind.table {
        "configmaps" | "secrets" => {
            validate_data(kind, object, old, problems);
            &["type"]
        }
        "services" => {
            let spec = &object["spec"];
            if spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
                require(&["spec.ports"]);
            }
            validate_ports(items(&spec["ports"]), problems);
            &["spec.clusterIP"]
        }
        "events" if !kind.renames.is_empty() && old.is_none() => {
            require(&[
                "eventTime",
                "reportingController",
                "reportingInstance",
                "action",
                "reason",
                "type",
            ]);
            validate_event(object, problems);
            &[]
        }
        "events" if !kind.renames.is_empty() => &[
            "note",
            "reason",
            "action",
            "type",
            "regarding",
            "related",
            "eventTime",
        ],
        "events" => {
            validate_regarded(object, problems);
            &[]
        }
        "leases.coordination.k8s.io" => {
            let seconds = &object["spec"]["leaseDurationSeconds"];
            if seconds.as_i64().is_some_and(|seconds| seconds <= 0) {
                problems.invalid(
                    "spec.leaseDurationSeconds",
                    seconds,
                    "must be greater than 0",
                );
            }
            &[]
        }
        "nodes" => {
            for (index, taint) in items(&object["spec"]["taints"]).iter().enumerate() {
                let effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
                problems.one_of(
                    &format!("metadata.taints[{index}].effect"),
                    &taint["effect"],
                    effects,
                );
            }
            &[]
        }
        "persistentvolumes" => {
            require(&["spec.accessModes", "spec.capacity"]);
            &["spec.volumeMode"]
        }
        "persistentvolumeclaims" => {
            require(&["spec.accessModes", "spec.resources.requests.storage"]);
            &["spec.accessModes", "spec.volumeMode", "spec.selector"]
        }
        "storageclasses.storage.k8s.io" => {
            require(&["provisioner"]);
            &[
                "provisioner",
                "parameters",
                "reclaimPolicy",
                "volumeBindingMode",
            ]
        }
        PRIORITY_CLASSES => &["value", "preemptionPolicy"],
        _ => &[],
    };
    for path in frozen
        .iter()
        .filter(|path| old.is_some_and(|old| at(old, path) != at(object, path)))
    {
        problems.invalid(path, at(object, path), "field is immutable");
    }
}

fn validate_data(kind: &Kind, object: &Value, old: Option<&Value>, problems: &mut Problems) {
    let mut size = 0;
    for field in ["data", "binaryData"] {
        let encoded = field == "binaryData" || &*kind.table == "secrets";
        for (key, value) in entries(&object[field]) {
            size += if encoded {
                text(value).trim_end_matches('=').len() * 3 / 4
            } else {
                text(value).len()
            };
            if key.is_empty()
                || key.len() > 253
                || key == "."
                || key.starts_with("..")
                || !key
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            {
                let why =
                    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
                problems.invalid(&format!("{field}[{key}]"), &key.as_str().into(), why);
            }
        }
    }
    for (key, _) in entries(&object["data"]).filter(|(key, _)| !object["binaryData"][key].is_null())
    {
        problems.invalid(
            &format!("data[{key}]"),
            &key.as_str().into(),
            "duplicate of key present in binaryData",
        );
    }
    if object["type"] == "kubernetes.io/tls" {
        for key in ["tls.crt", "tls.key"]
            .into_iter()
            .filter(|it| object["data"][it].is_null())
        {
            problems.required(&format!("data[{key}]"));
        }
    }
    if size > MAX_DATA_BYTES {
        problems.too_long("data", MAX_DATA_BYTES);
    }
    for field in ["data", "binaryData", "immutable"] {
        if old.is_some_and(|old| old["immutable"] == true && old[field] != object[field]) {
            problems.forbidden(field, "field is immutable when `immutable` is set");
        }
    }
}

fn validate_ports(ports: &[Value], problems: &mut Problems) {
    for (index, port) in ports.iter().enumerate() {
        if ports.len() > 1 && text(&port["name"]).is_empty() {
            problems.required(&format!("spec.ports[{index}].name"));
        }
        if !port["port"]
            .as_u64()
            .is_some_and(|it| (1..=65535).contains(&it))
        {
            let why = "must be between 1 and 65535, inclusive";
            problems.invalid(&format!("spec.ports[{index}].port"), &port["port"], why);
        }
    }
}

/// An Event in the old form must be in its object's namespace.
fn validate_regarded(event: &Value, problems: &mut Problems) {
    let regarded = &event["involvedObject"]["namespace"];
    let expected = regarded
        .as_str()
        .filter(|it| !it.is_empty())
        .unwrap_or("default");
    if event["eventTime"].is_null() && event["metadata"]["namespace"] != expected {
        problems.invalid(
            "involvedObject.namespace",
            regarded,
            "does not match event.namespace",
        );
    }
}

fn validate_event(event: &Value, problems: &mut Problems) {
    problems.one_of("type", &event["type"], ["Normal", "Warning"]);
    let controller = &event["reportingController"];
    if !is_qualified_name(text(controller)) {
        problems.invalid("reportingComponent", controller, "must be a qualified name");
    }
    for (field, value) in entries(event).filter(|it| it.0.starts_with("deprecated")) {
        problems.invalid(field, value, "needs to be unset");
    }
    for (field, limit) in [
        ("note", 1024),
        ("reason", 128),
        ("action", 128),
        ("reportingInstance", 128),
    ] {
        if text(&event[field]).len() > limit {
            problems.too_long(field, limit);
        }
    }
    let (own, regarded) = (
        text(&event["metadata"]["namespace"]),
        &event["regarding"]["namespace"],
    );
    if text(regarded).is_empty() && !matches!(own, "default" | "kube-system") {
        problems.invalid(
            "involvedObject.namespace",
            regarded,
            "does not match event.namespace",
        );
    }
    let count = &event["series"]["count"];
    if count.as_i64().is_some_and(|count| count < 2) {
        problems.invalid("series.count", count, "should be at least 2");
    }
}
