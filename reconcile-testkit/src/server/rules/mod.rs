//! What makes an object well formed: decoding, defaults and validation, by kind.

pub(super) mod built_in;
mod cel;
mod definition;
pub(super) mod meta;
pub(super) mod pod;
pub(super) mod schema;
mod workload;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::failure::{Failure, Outcome, Problems};
use super::kind::{CRDS, Kind, Model, round_trip};
use super::store::Store;
use crate::json::{at, entries, fill, items, join, put, text};

/// Fields that are maps in Go, and so are left out when empty. An empty struct is kept.
const MAPS: [&str; 11] = [
    "allocatable",
    "annotations",
    "binaryData",
    "capacity",
    "data",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "parameters",
    "requests",
];

/// Checks the types of an object's fields, drops unknown ones (or refuses them, if `strict`), and
/// fills in defaults.
pub(super) fn decode(kind: &Kind, mut object: Value, strict: bool) -> Outcome<Value> {
    let refuse = |why: String| {
        Failure::bad_request(format!(
            "{0} in version {1:?} cannot be handled as a {0}: {why}",
            kind.name, kind.version
        ))
    };
    if !object.is_object() {
        return Err(refuse("it is not an object".into()));
    }
    if kind.schema().is_none() {
        fill(&mut object, "apiVersion", kind.api_version());
        fill(&mut object, "kind", kind.name.as_str());
    }
    if object["apiVersion"] != kind.api_version() || object["kind"] != kind.name {
        return Err(refuse(format!(
            "its apiVersion is {} and its kind is {}",
            object["apiVersion"], object["kind"]
        )));
    }
    fill(&mut object, "metadata", json!({}));
    meta::tidy(&mut object["metadata"]);
    // Large, written by the server, and read leniently: not worth the round trip.
    let managed = object["metadata"]
        .as_object_mut()
        .and_then(|meta| meta.remove("managedFields"));
    let mut unknown = Vec::new();
    match &kind.model {
        Model::Typed(round_trip) => {
            let known = round_trip(&object).map_err(|error| refuse(error.to_string()))?;
            if strict {
                find_dropped(&object, &known, "", &mut unknown);
            }
            object = known;
            if &*kind.table != CRDS {
                drop_empty(&mut object);
            }
            built_in::default(kind, &mut object).map_err(refuse)?;
            if kind.is_workload {
                workload::default(kind, &mut object);
            }
        }
        Model::Custom(schema) => {
            let mut known = round_trip::<ObjectMeta>(&object["metadata"])
                .map_err(|error| refuse(error.to_string()))?;
            find_dropped(&object["metadata"], &known, "metadata", &mut unknown);
            drop_empty(&mut known);
            object["metadata"] = known;
            schema.prune_and_default(&mut object, &mut unknown);
        }
    }
    put(&mut object, "metadata.managedFields", managed);
    if strict && !unknown.is_empty() {
        let fields: Vec<_> = unknown
            .iter()
            .map(|path| format!("unknown field {path:?}"))
            .collect();
        return Err(refuse(format!(
            "strict decoding error: {}",
            fields.join(", ")
        )));
    }
    Ok(object)
}

pub(super) fn validate(kind: &Kind, object: &Value, old: Option<&Value>) -> Outcome {
    let mut problems = Problems::default();
    meta::validate(
        kind,
        &object["metadata"],
        old.map(|old| &old["metadata"]),
        &mut problems,
    );
    match (&*kind.table, kind.schema()) {
        (_, Some(schema)) => schema.validate(object, old, &mut problems)?,
        ("pods", _) => pod::validate(object, old, &mut problems),
        (CRDS, _) => definition::validate(object, old, &mut problems)?,
        _ if kind.is_workload => workload::validate(kind, object, old, &mut problems),
        _ => built_in::validate(kind, object, old, &mut problems),
    }
    problems.into_outcome(kind, text(&object["metadata"]["name"]))
}

impl Store {
    /// What the default admission plugins add to an object, before any webhook sees it.
    pub(in crate::server) fn admit_built_in(
        &self,
        kind: &Kind,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Outcome {
        if &*kind.table != "pods" {
            return Ok(());
        }
        pod::tolerate_node_trouble(&mut object["spec"]);
        let Some(old) = old else {
            return self.resolve_priority(kind, object);
        };
        for kept in ["spec.priority", "spec.preemptionPolicy"] {
            fill(object, kept, at(old, kept).clone());
        }
        Ok(())
    }

    /// Fills in what the server itself decides about an object.
    pub(in crate::server) fn prepare(
        &mut self,
        kind: &Kind,
        object: &mut Value,
        old: Option<&Value>,
    ) {
        match &*kind.table {
            "pods" if old.is_none() => pod::start_status(object, &self.clock),
            "namespaces" => built_in::prepare_namespace(object, old),
            "services" => built_in::prepare_service(object, old, self.version),
            "persistentvolumes" | "persistentvolumeclaims" => {
                fill(object, "status.phase", "Pending")
            }
            CRDS => definition::establish(object, &self.clock),
            _ => {}
        }
    }
}

fn find_dropped(sent: &Value, kept: &Value, path: &str, found: &mut Vec<String>) {
    for (key, value) in entries(sent).filter(|(_, value)| !value.is_null()) {
        match kept.get(key) {
            Some(kept) => find_dropped(value, kept, &join(path, key), found),
            None => found.push(join(path, key)),
        }
    }
    for (index, (sent, kept)) in items(sent).iter().zip(items(kept)).enumerate() {
        find_dropped(sent, kept, &format!("{path}[{index}]"), found);
    }
}

fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(drop_empty),
        Value::Object(map) => map.retain(|key, value| {
            drop_empty(value);
            match value {
                Value::Array(list) => !list.is_empty(),
                Value::Object(map) => !map.is_empty() || !MAPS.contains(&key.as_str()),
                _ => true,
            }
        }),
        _ => {}
    }
}
