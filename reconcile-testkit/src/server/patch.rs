//! The four kinds of patch, each turned into the whole object that an update then takes.

use json_patch::{PatchError, PatchOperation};
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome, Problems};
use super::kind::Kind;
use super::ownership::{self, Authorship};
use super::rules;
use super::shape::{Merge, Shape};
use super::store::Store;
use super::write::check_uid;
use crate::json::{entries, fill, items, put};

impl Store {
    pub(super) fn patch(&mut self, call: &Call, kind: &Kind) -> Outcome<(u16, Value)> {
        let format = call.content_type.split(';').next().unwrap_or_default();
        if format == "application/apply-patch+yaml" {
            return self.apply(call, kind);
        }
        let old = self.require(kind, &call.key())?.value(kind);
        let patch = call.json()?;
        let mut new = old.clone();
        match format {
            "application/merge-patch+json" => json_patch::merge(&mut new, &patch),
            "application/json-patch+json" => {
                let operations: json_patch::Patch =
                    serde_json::from_value(patch).map_err(|error| {
                        Failure::bad_request(format!("error decoding patch: {error}"))
                    })?;
                run_operations(&mut new, &operations).map_err(|error| {
                    Failure::new(422, "Invalid", format!("the server rejected our request due to an error in our request: {error}"))
                })?;
            }
            "application/strategic-merge-patch+json" if kind.schema().is_none() => {
                if let Some(directive) = directive(&patch) {
                    return Err(Failure::not_imitated(format_args!(
                        "the strategic merge directive {directive}"
                    )));
                }
                Merge::Strategic.merge(&mut new, &patch, Shape::of(kind));
            }
            _ => {
                let message = format!("{} cannot be patched with {format:?}", kind.resource());
                return Err(Failure::new(415, "UnsupportedMediaType", message));
            }
        }
        let new = rules::decode(kind, new, call.param("fieldValidation") == "Strict")
            .map_err(|failure| Failure::new(422, "Invalid", failure.message))?;
        Ok((200, self.update(call, kind, old, new, Authorship::Update)?))
    }

    fn apply(&mut self, call: &Call, kind: &Kind) -> Outcome<(u16, Value)> {
        if call.param("fieldManager").is_empty() {
            let mut problems = Problems::default();
            problems.required("fieldManager");
            problems.into_outcome(kind, &call.name)?;
        }
        let mut intent = call.json()?;
        if intent["apiVersion"] != kind.api_version() || intent["kind"] != kind.name {
            let message = format!(
                "an applied object must say apiVersion: {} and kind: {}",
                kind.api_version(),
                kind.name
            );
            return Err(Failure::bad_request(message));
        }
        if !intent["metadata"]["managedFields"].is_null() {
            return Err(Failure::bad_request("metadata.managedFields must be nil"));
        }
        let is_named = !intent["metadata"]["name"].is_null();
        fill(&mut intent, "metadata.name", call.name.as_str());
        let decode = |object| {
            rules::decode(kind, object, true).map_err(|failure| {
                Failure::new(
                    500,
                    "",
                    format!("failed to create typed patch object: {}", failure.message),
                )
            })
        };
        match self.require(kind, &call.key()) {
            Ok(old) => {
                let old = old.value(kind);
                let (new, authorship) = ownership::apply(call, kind, &old, intent);
                Ok((200, self.update(call, kind, old, decode(new)?, authorship)?))
            }
            Err(missing) if !call.subresource.is_empty() => Err(missing),
            Err(_) if !is_named => Err(Failure::bad_request("name must be provided")),
            Err(_) => {
                check_uid(kind, &call.name, &intent, "")?;
                let (mut new, authorship) = ownership::apply(call, kind, &json!({}), intent);
                put(&mut new, "metadata.resourceVersion", Value::Null);
                Ok((201, self.create(call, kind, decode(new)?, authorship)?))
            }
        }
    }
}

/// Unlike the standard, Kubernetes lets a test for null pass on a field that is absent.
fn run_operations(object: &mut Value, operations: &[PatchOperation]) -> Result<(), PatchError> {
    for operation in operations {
        if let PatchOperation::Test(test) = operation
            && test.value.is_null()
            && test.path.resolve(&*object).is_err()
            && test
                .path
                .parent()
                .is_some_and(|parent| parent.resolve(&*object).is_ok())
        {
            continue;
        }
        json_patch::patch(object, std::slice::from_ref(operation))?;
    }
    Ok(())
}

fn directive(patch: &Value) -> Option<&str> {
    let nested = entries(patch).find_map(|(key, value)| {
        if key.starts_with('$') {
            Some(key.as_str())
        } else {
            directive(value)
        }
    });
    nested.or_else(|| items(patch).iter().find_map(directive))
}
