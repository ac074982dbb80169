//! Has a definition's webhook convert objects on their way into storage and out of it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Callout, internal};
use crate::json::{copy, items, put, text};
use crate::server::Shared;
use crate::server::call::{Call, Verb};
use crate::server::failure::Outcome;
use crate::server::kind::Kind;
use crate::server::object::Object;
use crate::server::rules;
use crate::server::store::Store;

/// `None` if the kind has no webhook.
fn callout(id: String, objects: &[Value], to: &Kind) -> Option<Callout> {
    let request = json!({"desiredAPIVersion": to.api_version(), "objects": objects});
    let review = ["apiextensions.k8s.io/v1", "ConversionReview"];
    Some(Callout::new(
        id,
        &to.converter.as_ref()?.client_config,
        review,
        request,
    ))
}

/// The webhook's objects, pruned, and with only the changes of metadata that it may make.
fn results(objects: &[Value], answer: &Result<Value, String>, to: &Kind) -> Outcome<Vec<Value>> {
    let failed = |why: &str| {
        internal(format!(
            "conversion webhook for {} failed: {why}",
            to.resource()
        ))
    };
    let response = answer.as_ref().map_err(|why| failed(why))?;
    let converted = items(&response["convertedObjects"]);
    if response["result"]["status"] != "Success" {
        return Err(failed(text(&response["result"]["message"])));
    } else if converted.len() != objects.len() {
        return Err(failed("it returned another number of objects"));
    }
    let finish = |(object, converted): (&Value, &Value)| {
        let same = |field| object["metadata"][field] == converted["metadata"][field];
        // A creation that is run again may have drawn another name and UID.
        let is_new = object["metadata"]["resourceVersion"].is_null();
        if !is_new && !["name", "namespace", "uid"].into_iter().all(same) {
            return Err(failed("it changed an object's name, namespace or uid"));
        }
        let mut result = converted.clone();
        copy(object, &mut result, "metadata");
        copy(converted, &mut result, "metadata.labels");
        copy(converted, &mut result, "metadata.annotations");
        rules::decode(to, result, false).map_err(|failure| failed(&failure.message))
    };
    objects.iter().zip(converted).map(finish).collect()
}

impl Store {
    /// `object` in another version. Null stays null.
    pub(super) fn convert(
        &self,
        call: &Call,
        id: &str,
        object: &Value,
        to: &Kind,
    ) -> Outcome<Value> {
        let mut objects = vec![object.clone()];
        if !object.is_null() && object["apiVersion"] != to.api_version() {
            match callout(id.into(), &objects, to) {
                Some(callout) => objects = results(&objects, callout.answer(call)?, to)?,
                None => put(&mut objects[0], "apiVersion", to.api_version()),
            }
        }
        Ok(objects.remove(0))
    }

    /// Converts the stored objects that a request may read. A watch converts each as it is sent.
    pub(in crate::server) fn convert_stored(&self, call: &Call, kind: &Kind) -> Outcome {
        if kind.converter.is_none() || matches!(call.verb, Verb::Watch | Verb::Create) {
            return Ok(());
        }
        let table = &self.tables[&kind.table];
        // A later page shows objects as they were.
        let earlier = table
            .history
            .iter()
            .filter(|_| !call.param("continue").is_empty());
        let objects = table.objects.values().chain(earlier.flat_map(|it| &it.old));
        let is_read = |it: &&Arc<Object>| {
            [(&call.namespace, &it.key.0), (&call.name, &it.key.1)]
                .iter()
                .all(|(asked, own)| asked.is_empty() || asked == own)
        };
        let objects: Vec<_> = objects
            .filter(is_read)
            .filter(|it| it.needs_conversion(kind))
            .collect();
        let id = format!(
            "stored {:?}",
            Vec::from_iter(objects.iter().map(|it| it.version))
        );
        let values: Vec<_> = objects.iter().map(|it| it.unconverted(kind)).collect();
        if let Some(callout) = callout(id, &values, kind).filter(|_| !values.is_empty()) {
            for (object, converted) in
                objects
                    .iter()
                    .zip(results(&values, callout.answer(call)?, kind)?)
            {
                object.keep_conversion(kind, converted);
            }
        }
        Ok(())
    }

    /// Returns the object as a client of `kind` would now read it.
    pub(in crate::server) fn save_in_storage_version(
        &mut self,
        call: &Call,
        kind: &Kind,
        object: Value,
    ) -> Outcome<Value> {
        let storage = kind
            .converter
            .as_ref()
            .map(|it| (it.storage.clone(), kind.plural.clone()));
        let Some(storage) = storage.and_then(|it| self.kinds.get(&it)).cloned() else {
            return self.save_or_finish(kind, object);
        };
        let version = &object["metadata"]["resourceVersion"];
        let stored = self.convert(call, &format!("store {version}"), &object, &storage)?;
        let mut shown = self.convert(call, &format!("show {version}"), &stored, kind)?;
        let saved = self.save_or_finish(&storage, stored)?;
        copy(&saved, &mut shown, "metadata.resourceVersion");
        Ok(shown)
    }
}

impl Shared {
    pub(in crate::server) async fn convert_watched(&self, kind: &Kind, object: &Object) -> Outcome {
        if object.needs_conversion(kind) {
            let values = [object.unconverted(kind)];
            if let Some(callout) = callout(String::new(), &values, kind) {
                let answer = self.send(&callout).await;
                object.keep_conversion(kind, results(&values, &answer, kind)?.remove(0));
            }
        }
        Ok(())
    }
}
