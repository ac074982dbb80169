//! What a cluster's own controllers clean up: dependents, namespaces and definitions.
//!
//! Each change names the objects that may now need something done. They are looked at before the
//! request that made the change is answered. Only an owner that is deleted with its dependents orphaned,
//! or in the foreground, lingers for a moment, since that is when a controller can race the collector.

use std::time::Duration;

use serde_json::{Value, json};

use super::delete::{DEFINITION_CLEANUP, FOREGROUND, ORPHAN};
use super::failure::Outcome;
use super::kind::{CRDS, Kind};
use super::object::{Object, Owner, Place};
use super::store::{Change, Store};
use crate::json::{at, items, put_list, text};

/// How long an owner keeps the collector's finalizer after the collector has done its work.
pub(super) const LINGERING: Duration = Duration::from_millis(100);

impl Store {
    /// Removes the finalizer of an owner that has lingered, unless a new dependent blocks it.
    pub(super) fn stop_lingering(&mut self, uid: &str) {
        self.lingering.remove(uid);
        if let Some((kind, owner)) = self.by_uid.get(uid).and_then(|place| self.at(place)) {
            let is_blocked = self.is_blocked(&owner);
            let is_done = |name: &Value| name == ORPHAN || (name == FOREGROUND && !is_blocked);
            if let Err(failure) = self.strike(&kind, &owner, "metadata.finalizers", &is_done) {
                tracing::warn!(uid, failure.message, "cannot clean up");
            }
        }
        self.do_chores();
    }

    fn linger(&mut self, owner: &Object) -> Outcome {
        self.lingering.insert(owner.uid.clone());
        self.newly_lingering.push(owner.uid.clone());
        Ok(())
    }

    pub(super) fn note_chores(&mut self, place: Place, change: &Change) {
        let was_deleting = change.old.as_ref().is_some_and(|old| old.deleting);
        let cluster_wide = |table: &str, name: &str| Place {
            table: table.into(),
            key: (String::new(), name.into()),
        };
        if let Some(old) = &change.old {
            let waits = |object: &Object| object.awaits(FOREGROUND);
            if change
                .new
                .as_ref()
                .is_none_or(|new| waits(new) && !waits(old))
            {
                self.chores
                    .extend(self.dependents.get(&old.uid).into_iter().flatten().cloned());
            }
            self.chores.extend(
                old.owners
                    .iter()
                    .filter_map(|owner| self.by_uid.get(&owner.uid))
                    .cloned(),
            );
        }
        match &change.new {
            Some(new) if new.deleting && !was_deleting => self
                .chores
                .extend(self.contents(&place).collect::<Vec<_>>()),
            Some(_) => {}
            None => self.chores.extend([
                cluster_wide("namespaces", &place.key.0),
                cluster_wide(CRDS, &place.table),
            ]),
        }
        self.chores.push_back(place);
    }

    pub(super) fn do_chores(&mut self) {
        while let Some(place) = self.chores.pop_front() {
            if let Some((kind, object)) = self.at(&place)
                && let Err(failure) = self.look_at(&place, &kind, &object)
            {
                tracing::warn!(?place, failure.message, "cannot clean up");
            }
        }
    }

    /// What a namespace or a definition holds.
    fn contents<'a>(&'a self, container: &'a Place) -> impl Iterator<Item = Place> {
        let name = container.key.1.as_str();
        let tables = self.tables.iter();
        tables.flat_map(move |(table, stored)| {
            let in_namespace = (&*container.table == "namespaces").then(|| stored.within(name));
            let defined =
                (&*container.table == CRDS && &**table == name).then(|| stored.objects.values());
            let objects = in_namespace
                .into_iter()
                .flatten()
                .chain(defined.into_iter().flatten());
            objects.map(|object| Place {
                table: table.clone(),
                key: object.key.clone(),
            })
        })
    }

    /// Takes at most one step for an object. A step that changes it brings it back here.
    fn look_at(&mut self, place: &Place, kind: &Kind, object: &Object) -> Outcome {
        let going = |table, name| {
            self.find(table, "", name)
                .is_some_and(|container| container.deleting)
        };
        let evicted = going(CRDS, &place.table)
            || (self.collect_garbage && going("namespaces", &place.key.0));
        if !object.deleting && evicted {
            self.delete(kind, object, &Value::Null, false).map(drop)
        } else if object.awaits(DEFINITION_CLEANUP) && self.contents(place).next().is_none() {
            self.strike(kind, object, "metadata.finalizers", &|name| {
                name == DEFINITION_CLEANUP
            })
        } else if !self.collect_garbage || self.lingering.contains(&object.uid) {
            Ok(())
        } else if !object.deleting {
            self.collect(kind, object)
        } else if object.awaits(ORPHAN) {
            for dependent in self
                .dependents
                .get(&object.uid)
                .cloned()
                .unwrap_or_default()
            {
                if let Some((kind, dependent)) = self.at(&dependent) {
                    self.strike(&kind, &dependent, "metadata.ownerReferences", &|owner| {
                        owner["uid"] == object.uid
                    })?;
                }
            }
            self.linger(object)
        } else if object.awaits(FOREGROUND) && !self.is_blocked(object) {
            self.linger(object)
        } else if &*place.table == "namespaces" && self.contents(place).next().is_none() {
            self.strike(kind, object, "spec.finalizers", &|name| {
                name == "kubernetes"
            })
        } else {
            Ok(())
        }
    }

    /// Deletes an object whose owners are all gone, or else drops its references to those that are.
    fn collect(&mut self, kind: &Kind, object: &Object) -> Outcome {
        let gone: Vec<_> = object
            .owners
            .iter()
            .filter(|owner| self.is_gone(owner, object))
            .collect();
        if gone.is_empty() {
            Ok(())
        } else if gone.len() < object.owners.len() {
            let is_gone = |reference: &Value| {
                gone.iter()
                    .any(|owner| owner.uid == text(&reference["uid"]))
            };
            self.strike(kind, object, "metadata.ownerReferences", &is_gone)
        } else {
            let awaited = gone
                .iter()
                .any(|owner| self.by_uid.contains_key(&owner.uid));
            let passes_on = awaited && self.dependents.contains_key(&object.uid);
            let options = if passes_on {
                json!({"propagationPolicy": "Foreground"})
            } else if kind.is_workload && !object.finalizers.iter().any(|it| it == ORPHAN) {
                json!({"propagationPolicy": "Background"})
            } else {
                Value::Null
            };
            self.delete(kind, object, &options, false).map(drop)
        }
    }

    fn is_gone(&self, owner: &Owner, dependent: &Object) -> bool {
        if let Some((_, found)) = self.by_uid.get(&owner.uid).and_then(|place| self.at(place)) {
            let elsewhere = !found.key.0.is_empty()
                && !dependent.key.0.is_empty()
                && found.key.0 != dependent.key.0;
            return elsewhere || found.awaits(FOREGROUND);
        }
        // An owner that cannot be looked up is given the benefit of the doubt.
        self.kinds.values().any(|kind| {
            kind.name == owner.kind
                && kind.api_version() == owner.api_version
                && !(kind.namespaced && dependent.key.0.is_empty())
        })
    }

    fn is_blocked(&self, owner: &Object) -> bool {
        let dependents = self.dependents.get(&owner.uid).into_iter().flatten();
        dependents
            .filter_map(|place| self.at(place))
            .any(|(_, dependent)| {
                dependent
                    .owners
                    .iter()
                    .any(|reference| reference.uid == owner.uid && reference.blocks_deletion)
            })
    }

    /// Removes items from one of an object's lists.
    fn strike(
        &mut self,
        kind: &Kind,
        object: &Object,
        path: &str,
        struck: &dyn Fn(&Value) -> bool,
    ) -> Outcome {
        let mut value = object.value(kind);
        let list = items(at(&value, path));
        let kept: Vec<_> = list.iter().filter(|item| !struck(item)).cloned().collect();
        if kept.len() < list.len() {
            put_list(&mut value, path, kept);
            self.save_or_finish(kind, value)?;
        }
        Ok(())
    }
}
