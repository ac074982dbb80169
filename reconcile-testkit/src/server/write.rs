//! The steps that every create and update goes through, in the API server's order.

use std::collections::BTreeMap;

use serde_json::Value;

use super::call::{Call, Verb};
use super::failure::{Failure, Outcome, Problems};
use super::kind::{CRDS, Kind};
use super::object::key_of;
use super::ownership::{self, Authorship};
use super::rules;
use super::store::Store;
use super::webhooks::Phase;
use crate::json::{copy, entries, fill, items, put, text};

/// The letters of a generated name's suffix.
const SUFFIX_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

impl Store {
    pub(super) fn post(&mut self, call: &Call, kind: &Kind) -> Outcome<(u16, Value)> {
        let object = rules::decode(
            kind,
            call.json()?,
            call.param("fieldValidation") == "Strict",
        )?;
        Ok((201, self.create(call, kind, object, Authorship::Update)?))
    }

    pub(super) fn put(&mut self, call: &Call, kind: &Kind) -> Outcome<(u16, Value)> {
        let mut object = rules::decode(
            kind,
            call.json()?,
            call.param("fieldValidation") == "Strict",
        )?;
        address(call, kind, &mut object)?;
        let old = match self.require(kind, &call.key()) {
            Ok(old) => old.value(kind),
            Err(_) if matches!(call.resource().as_str(), "leases" | "events" | "services") => {
                check_uid(kind, &call.name, &object, "")?;
                put(&mut object, "metadata.resourceVersion", Value::Null);
                return Ok((201, self.create(call, kind, object, Authorship::Update)?));
            }
            Err(missing) => return Err(missing),
        };
        check_uid(kind, &call.name, &object, text(&old["metadata"]["uid"]))?;
        if kind.needs_version() && text(&object["metadata"]["resourceVersion"]).is_empty() {
            let mut problems = Problems::default();
            problems.invalid(
                "metadata.resourceVersion",
                &0.into(),
                "must be specified for an update",
            );
            problems.into_outcome(kind, &call.name)?;
        }
        Ok((
            200,
            self.update(call, kind, old, object, Authorship::Update)?,
        ))
    }

    pub(super) fn create(
        &mut self,
        call: &Call,
        kind: &Kind,
        mut object: Value,
        authorship: Authorship,
    ) -> Outcome<Value> {
        address(call, kind, &mut object)?;
        self.check_room(kind, &object)?;
        if !text(&object["metadata"]["resourceVersion"]).is_empty() && !call.dry_run {
            return Err(Failure::new(
                500,
                "",
                "resourceVersion should not be set on objects to be created",
            ));
        }
        if kind.has_status && &*kind.table != "nodes" {
            put(&mut object, "status", Value::Null);
        }
        ownership::record(
            call,
            kind,
            &Value::Null,
            &mut object,
            authorship,
            &self.clock,
        )?;
        self.admit_built_in(kind, &mut object, None)?;
        if self.admit(call, kind, Verb::Create, &mut object, None)? {
            object = rules::decode(kind, object, false)?;
            address(call, kind, &mut object)?;
        }
        self.name(kind, &mut object);
        for cleared in [
            "resourceVersion",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
        ] {
            put(&mut object["metadata"], cleared, Value::Null);
        }
        put(&mut object, "metadata.uid", self.new_uid());
        put(
            &mut object,
            "metadata.creationTimestamp",
            self.clock.stamp(),
        );
        put(
            &mut object,
            "metadata.generation",
            kind.has_generation.then_some(1),
        );
        self.prepare(kind, &mut object, None);
        rules::validate(kind, &object, None)?;
        self.call_webhooks(
            Phase::Validating,
            call,
            kind,
            Verb::Create,
            &mut object,
            None,
        )?;

        let key = key_of(&object);
        if let Ok(existing) = self.require(kind, &key) {
            let prefix = if existing.deleting {
                "object is being deleted: "
            } else {
                ""
            };
            let message = format!("{prefix}{} {:?} already exists", kind.resource(), key.1);
            return Err(Failure::new(409, "AlreadyExists", message).about(kind, &key.1));
        }
        if call.dry_run {
            Ok(object)
        } else {
            self.save_in_storage_version(call, kind, object)
        }
    }

    pub(super) fn update(
        &mut self,
        call: &Call,
        kind: &Kind,
        old: Value,
        mut new: Value,
        authorship: Authorship,
    ) -> Outcome<Value> {
        address(call, kind, &mut new)?;
        let version = text(&new["metadata"]["resourceVersion"]);
        if !matches!(version, "" | "0") && old["metadata"]["resourceVersion"] != version {
            let cause = "the object has been modified; please apply your changes to the latest version and try again";
            return Err(Failure::conflict(kind, &call.name, cause));
        }
        confine(call, kind, &old, &mut new);
        self.prepare(kind, &mut new, Some(&old));
        ownership::record(call, kind, &old, &mut new, authorship, &self.clock)?;
        if call.subresource.is_empty() {
            self.admit_built_in(kind, &mut new, Some(&old))?;
        }
        if self.admit(call, kind, Verb::Update, &mut new, Some(&old))? {
            new = rules::decode(kind, new, false)?;
            address(call, kind, &mut new)?;
            confine(call, kind, &old, &mut new);
        }
        // A Deployment's annotations are copied to its ReplicaSets.
        let is_reannotated = kind.is_workload
            && kind.name == "Deployment"
            && old["metadata"]["annotations"] != new["metadata"]["annotations"];
        if is_reannotated
            || kind.has_generation && desired_state(kind, &old) != desired_state(kind, &new)
        {
            bump_generation(&mut new);
        }
        rules::validate(kind, &new, Some(&old))?;
        self.call_webhooks(
            Phase::Validating,
            call,
            kind,
            Verb::Update,
            &mut new,
            Some(&old),
        )?;

        if call.dry_run || new == old {
            Ok(new)
        } else {
            self.save_in_storage_version(call, kind, new)
        }
    }

    /// Saves an object, or removes it if nothing holds back its deletion any more.
    pub(super) fn save_or_finish(&mut self, kind: &Kind, object: Value) -> Outcome<Value> {
        let meta = &object["metadata"];
        let in_grace = meta["deletionGracePeriodSeconds"]
            .as_i64()
            .is_some_and(|seconds| seconds > 0);
        if meta["deletionTimestamp"].is_null() || in_grace || has_finalizers(kind, &object) {
            return self.save(kind, object);
        }
        self.remove(kind, &key_of(&object));
        Ok(object)
    }

    /// Refuses a new object whose namespace or definition is missing or on its way out.
    fn check_room(&self, kind: &Kind, object: &Value) -> Outcome {
        let (namespace, name) = key_of(object);
        if kind.namespaced
            && self
                .require(
                    &self.tables["namespaces"].kind,
                    &(String::new(), namespace.clone()),
                )?
                .deleting
        {
            let cause = format!(
                "unable to create new content in namespace {namespace} because it is being terminated"
            );
            return Err(
                Failure::forbidden(kind, &name, &cause).cause("NamespaceTerminating", &cause)
            );
        }
        if self
            .find(CRDS, "", &kind.table)
            .is_some_and(|definition| definition.deleting)
        {
            return Err(Failure::forbidden(
                kind,
                &name,
                "create not allowed while custom resource definition is terminating",
            ));
        }
        Ok(())
    }

    fn name(&mut self, kind: &Kind, object: &mut Value) {
        let (namespace, name) = key_of(object);
        let prefix: String = text(&object["metadata"]["generateName"])
            .chars()
            .take(58)
            .collect();
        if !name.is_empty() || prefix.is_empty() {
            return;
        }
        loop {
            let suffix =
                (0..5).map(|_| char::from(SUFFIX_LETTERS[self.rng.usize(..SUFFIX_LETTERS.len())]));
            let name: String = prefix.chars().chain(suffix).collect();
            if self.find(&kind.table, &namespace, &name).is_none() {
                return put(object, "metadata.name", name);
            }
        }
    }
}

pub(super) fn has_finalizers(kind: &Kind, object: &Value) -> bool {
    !items(&object["metadata"]["finalizers"]).is_empty()
        || (&*kind.table == "namespaces" && !items(&object["spec"]["finalizers"]).is_empty())
}

pub(super) fn bump_generation(object: &mut Value) {
    let generation = object["metadata"]["generation"].as_i64();
    put(
        object,
        "metadata.generation",
        generation.map(|generation| generation.saturating_add(1)),
    );
}

/// Makes the object's namespace the request's, and checks that the two name the same object.
fn address(call: &Call, kind: &Kind, object: &mut Value) -> Outcome {
    let (namespace, name) = key_of(object);
    if kind.namespaced && !namespace.is_empty() && namespace != call.namespace {
        return Err(Failure::bad_request(
            "the namespace of the provided object does not match the namespace sent on the request",
        ));
    }
    if !call.name.is_empty() && name != call.name {
        let message = format!(
            "the name of the object ({name}) does not match the name on the URL ({})",
            call.name
        );
        return Err(Failure::bad_request(message));
    }
    put(
        object,
        "metadata.namespace",
        kind.namespaced.then_some(call.namespace.as_str()),
    );
    Ok(())
}

/// A UID in the object sent is a precondition.
pub(super) fn check_uid(kind: &Kind, name: &str, sent: &Value, stored: &str) -> Outcome {
    let uid = text(&sent["metadata"]["uid"]);
    if uid.is_empty() || uid == stored {
        return Ok(());
    }
    let cause =
        format!("Precondition failed: UID in precondition: {uid}, UID in object meta: {stored}");
    Err(Failure::conflict(kind, name, cause))
}

/// Undoes the changes that this endpoint may not make.
fn confine(call: &Call, kind: &Kind, old: &Value, new: &mut Value) {
    if call.subresource != "status" {
        if kind.has_status {
            copy(old, new, "status");
        }
    } else if kind.schema().is_some() {
        let sent = std::mem::replace(new, old.clone());
        copy(&sent, new, "status");
    } else {
        copy(old, new, "spec");
        if &*kind.table == "pods" {
            copy(old, new, "metadata.ownerReferences");
        }
    }
    for kept in ["resourceVersion", "creationTimestamp", "generation"] {
        copy(&old["metadata"], &mut new["metadata"], kept);
    }
    for kept in ["uid", "deletionGracePeriodSeconds"] {
        fill(&mut new["metadata"], kept, old["metadata"][kept].clone());
    }
    if !old["metadata"]["deletionTimestamp"].is_null() {
        copy(old, new, "metadata.deletionTimestamp");
    }
}

/// The fields whose change makes a new generation.
fn desired_state<'a>(kind: &Kind, object: &'a Value) -> BTreeMap<&'a String, &'a Value> {
    entries(object)
        .filter(|(key, _)| *key != "metadata" && !(kind.has_status && *key == "status"))
        .collect()
}
