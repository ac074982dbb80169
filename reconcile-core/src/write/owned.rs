//! Applies one child, and never takes an object that is not the owner's.
//!
//! Every apply states the version at which the child was seen to be the owner's, or asks for a
//! creation only. So no change of hands, by a user or by the garbage collector, can come in between.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_client::core::ObjectMeta;
use kube_client::{Client, Error, Resource};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cache::{Entry, Owner};
use crate::client::Collector;
use crate::key::Key;
use crate::wire::{self, CREATE_ONLY, MERGE_PATCH, ResourceType, call, unless_missing};

/// How often a child that others keep changing is looked at again before the 409 is returned.
const ATTEMPTS: usize = 5;

/// Creates or updates `child` by server-side apply, with `owner` as its controller, and returns
/// it as stored. [`Children`](crate::Children) also prunes, and sends nothing if nothing differs.
///
/// The child is deleted with its owner, and holds up a deletion in the foreground. It takes the
/// owner's name and namespace unless it has its own. Fields that `field_manager` applied before and
/// leaves out now are removed, and fields that someone else changed are taken back.
///
/// While the owner is being deleted, a child that was orphaned is returned untouched.
///
/// # Errors
/// If an object of that name exists and is not this owner's, nor that of an earlier owner of the same
/// kind and name: see [`ChildTaken`] and [`adopt_owned`]. If the owner has no UID, is in another namespace than the
/// child, or waits for its children to go. If a request fails.
pub async fn apply_owned<O, K>(
    client: &Client,
    field_manager: &str,
    owner: &O,
    child: K,
) -> Result<K, Error>
where
    O: Resource<DynamicType = ()>,
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Sync + 'static,
{
    apply_typed(
        Family::of::<O, K>(client, field_manager, owner, false),
        child,
    )
    .await
}

/// Like [`apply_owned`], but it also takes an existing object that has no controller. That object is
/// overwritten, and will be deleted with the owner.
///
/// # Errors
/// As [`apply_owned`]. An object that has another controller is never taken.
pub async fn adopt_owned<O, K>(
    client: &Client,
    field_manager: &str,
    owner: &O,
    child: K,
) -> Result<K, Error>
where
    O: Resource<DynamicType = ()>,
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Sync + 'static,
{
    apply_typed(
        Family::of::<O, K>(client, field_manager, owner, true),
        child,
    )
    .await
}

async fn apply_typed<K>(family: Family<'_>, mut child: K) -> Result<K, Error>
where
    K: Resource + Serialize + DeserializeOwned,
{
    family.enrol(child.meta_mut())?;
    let key = Key::of(&child);
    let cached = Collector::current().and_then(|it| it.cached(&family.resource, &key));
    let child = serde_json::to_value(child).map_err(Error::SerdeError)?;
    family.decode(&key, &family.apply(&key, child, cached).await?)
}

/// A child's name is taken by an object that is not its owner's. It comes inside
/// [`kube::Error::Service`](Error::Service).
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ChildTaken(String);

/// An owner, and how it writes its children of one type.
pub(super) struct Family<'a> {
    pub client: &'a Client,
    field_manager: &'a str,
    pub owner: &'a ObjectMeta,
    owner_type: ResourceType,
    pub resource: ResourceType,
    adopts: bool,
}

/// What stands where a child should be.
enum Standing {
    /// The child may be applied at this version.
    Writable(String),
    /// It was orphaned by an owner that is being deleted.
    Released(Value),
}

fn refusal(message: String) -> Error {
    Error::Service(message.into())
}

impl<'a> Family<'a> {
    pub fn of<O, K>(client: &'a Client, field_manager: &'a str, owner: &'a O, adopts: bool) -> Self
    where
        O: Resource<DynamicType = ()>,
        K: Resource<DynamicType = ()> + 'static,
    {
        let owner_type = ResourceType {
            api: kube_client::core::ApiResource::erase::<O>(&()),
            namespaced: owner.meta().namespace.is_some(),
            metadata_only: false,
        };
        Self {
            client,
            field_manager,
            owner: owner.meta(),
            owner_type,
            resource: ResourceType::of::<K>(),
            adopts,
        }
    }

    pub fn owner_uid(&self) -> &str {
        self.owner.uid.as_deref().unwrap_or_default()
    }

    fn owner_name(&self) -> &str {
        self.owner.name.as_deref().unwrap_or_default()
    }

    /// Whether the owner is being deleted, and the garbage collector is at this work for it.
    pub fn owner_awaits(&self, finalizer: &str) -> bool {
        let mut finalizers = self.owner.finalizers.iter().flatten();
        self.owner.deletion_timestamp.is_some() && finalizers.any(|it| it == finalizer)
    }

    /// Gives a child its name, its namespace and its reference to the owner.
    pub fn enrol(&self, child: &mut ObjectMeta) -> Result<(), Error> {
        let (owner, kind) = (self.owner, &self.owner_type.api.kind);
        let (Some(name), Some(uid)) = (&owner.name, &owner.uid) else {
            return Err(refusal(format!(
                "the owning {kind} has no UID; pass it as the server returned it"
            )));
        };
        let child_name = child.name.get_or_insert_with(|| name.clone());
        if self.resource.namespaced && child.namespace.is_none() {
            child.namespace.clone_from(&owner.namespace);
        }
        // The garbage collector deletes a child whose owner is not in its namespace.
        if (owner.namespace.is_some() && owner.namespace != child.namespace)
            || self.resource.namespaced != child.namespace.is_some()
        {
            return Err(refusal(format!(
                "{kind} {name} cannot own {} {child_name}: a namespaced child needs a namespace, \
                 and a namespaced owner's children must be in its own",
                self.resource.api.kind,
            )));
        }
        let references = child.owner_references.get_or_insert_default();
        references.retain(|reference| reference.uid != *uid);
        references.push(self.reference());
        Ok(())
    }

    fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.owner_type.api.api_version.clone(),
            kind: self.owner_type.api.kind.clone(),
            name: self.owner_name().into(),
            uid: self.owner_uid().into(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// Applies an enrolled child. `cached` is what an informer has under its key, if one follows it.
    /// That saves a request when it is right, and costs one when it is not.
    pub async fn apply(
        &self,
        key: &Key,
        mut child: Value,
        cached: Option<Option<Entry>>,
    ) -> Result<Value, Error> {
        let is_ours = |entry: &Entry| {
            entry
                .owners()
                .iter()
                .any(|it| it.is_controller && *it.uid == *self.owner_uid())
        };
        let stated = child["metadata"]["resourceVersion"]
            .as_str()
            .map(String::from);
        let mut guess = match cached.filter(|_| stated.is_none()) {
            Some(None) => Some(CREATE_ONLY.to_owned()),
            Some(Some(entry)) if is_ours(&entry) => Some(entry.version.to_string()),
            _ => None,
        };
        let path = self.resource.object_path(key);
        let mut attempts = if stated.is_some() { 1 } else { ATTEMPTS };
        loop {
            let version = match guess.take() {
                Some(version) => version,
                None => match self.inspect(key, &path).await? {
                    Standing::Writable(version) => version,
                    Standing::Released(object) => return Ok(object),
                },
            };
            if version == CREATE_ONLY && self.owner_awaits("foregroundDeletion") {
                return Err(self.refuse(
                    key,
                    "the owner is being deleted, and waits for its children to go",
                ));
            }
            child["metadata"]["resourceVersion"] = stated.clone().unwrap_or(version).into();
            attempts -= 1;
            match wire::apply(self.client, &path, self.field_manager, &child).await {
                Err(error) if wire::is_conflict(&error) && attempts > 0 => {}
                stored => return self.migrate_field_manager(&path, stored?).await,
            }
        }
    }

    /// Reads the object by an empty patch in a dry run, which needs no permission beyond an apply's.
    async fn inspect(&self, key: &Key, path: &str) -> Result<Standing, Error> {
        let dry_run = format!("{path}?dryRun=All");
        let found = call(
            self.client,
            Method::PATCH,
            &dry_run,
            Some((MERGE_PATCH, &json!({}))),
        )
        .await;
        let Some(object) = unless_missing::<Value>(found)? else {
            return Ok(Standing::Writable(CREATE_ONLY.into()));
        };
        let meta = ObjectMeta::deserialize(&object["metadata"]).map_err(Error::SerdeError)?;
        let version = meta.resource_version.unwrap_or_default();
        let mut references = meta.owner_references.unwrap_or_default();
        let controller = references.iter_mut().find(|it| it.controller == Some(true));
        match controller {
            Some(controller) if controller.uid == self.owner_uid() => {
                Ok(Standing::Writable(version))
            }
            None if self.owner.deletion_timestamp.is_some() => Ok(Standing::Released(object)),
            None if self.adopts => {
                self.confirm_owner(key).await?;
                Ok(Standing::Writable(version))
            }
            None => Err(self.taken(
                key,
                "one exists that has no controller; delete or rename it, or ask for adoption \
                 with `adopt_owned` or `Children::adopting`",
            )),
            Some(controller) if self.is_predecessor(controller, key) => {
                self.confirm_owner(key).await?;
                // An apply could remove the old reference only if it had put it there.
                *controller = self.reference();
                let patch = json!({"metadata": {"resourceVersion": version, "ownerReferences": references}});
                let taken: Value = call(
                    self.client,
                    Method::PATCH,
                    path,
                    Some((MERGE_PATCH, &patch)),
                )
                .await?;
                let version = taken["metadata"]["resourceVersion"].as_str();
                Ok(Standing::Writable(version.unwrap_or_default().into()))
            }
            Some(OwnerReference {
                api_version,
                kind,
                name,
                ..
            }) => Err(self.taken(
                key,
                &format!(
                    "one exists that {kind} {name} of {api_version} controls; choose another name"
                ),
            )),
        }
    }

    /// Whether this names an object that the owner has replaced under the same name.
    fn is_predecessor(&self, controller: &OwnerReference, child: &Key) -> bool {
        let OwnerReference {
            api_version,
            kind,
            name,
            uid,
            ..
        } = controller;
        let controller = Owner::new(api_version, kind, name, uid);
        let key = self.owner_type.key_of_owner(&controller, child.namespace());
        key.is_some_and(|key| key.name() == self.owner_name())
    }

    /// A cached owner may be behind. Were it gone or going, what it took would be deleted with it.
    async fn confirm_owner(&self, child: &Key) -> Result<(), Error> {
        let owners = self
            .owner_type
            .collection_path(self.owner.namespace.as_deref());
        let selector = format!("metadata.name={}", self.owner_name());
        let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        // By a list, which the owner's informer is allowed already.
        let list = wire::get(self.client, &format!("{owners}?fieldSelector={selector}")).await?;
        let live = &list.unwrap_or_default()["items"][0]["metadata"];
        match live["uid"] == self.owner_uid() && live["deletionTimestamp"].is_null() {
            true => Ok(()),
            false => Err(self.refuse(child, "one exists, and the owner is gone or being deleted")),
        }
    }

    /// Format version 1 applied under `field_manager/Kind/name`. Fields that are left to such a manager
    /// could never be removed, so it gives them up.
    async fn migrate_field_manager(&self, path: &str, mut stored: Value) -> Result<Value, Error> {
        let prefix = format!("{}/", self.field_manager);
        let entries = stored["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        let applied = entries.filter(|it| it["operation"] == "Apply");
        let former = applied.filter_map(|it| it["manager"].as_str());
        let former = former.filter(|it| {
            it.strip_prefix(&prefix)
                .is_some_and(|rest| rest.contains('/'))
        });
        for manager in former.map(String::from).collect::<Vec<_>>() {
            let metadata =
                json!({"name": stored["metadata"]["name"], "uid": stored["metadata"]["uid"]});
            let nothing = json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "metadata": metadata});
            stored = wire::apply(self.client, path, &manager, &nothing).await?;
        }
        Ok(stored)
    }

    /// Deletes a child, unless it has changed since it was seen.
    pub async fn prune(&self, key: &Key, seen: &ObjectMeta) -> Result<(), Error> {
        let preconditions = json!({"uid": seen.uid, "resourceVersion": seen.resource_version});
        // A Job's pods would otherwise be left behind.
        let options = json!({"preconditions": preconditions, "propagationPolicy": "Background"});
        let (path, body) = (
            self.resource.object_path(key),
            ("application/json", &options),
        );
        unless_missing::<IgnoredAny>(call(self.client, Method::DELETE, &path, Some(body)).await)
            .map(drop)
    }

    pub fn decode<K: DeserializeOwned>(&self, key: &Key, stored: &Value) -> Result<K, Error> {
        // serde's own message may quote a Secret's value.
        K::deserialize(stored).map_err(|_| self.refuse(key, "the server's answer does not decode"))
    }

    fn taken(&self, child: &Key, why: &str) -> Error {
        Error::Service(ChildTaken(self.cannot_have(child, why)).into())
    }

    pub fn refuse(&self, child: &Key, why: &str) -> Error {
        refusal(self.cannot_have(child, why))
    }

    fn cannot_have(&self, child: &Key, why: &str) -> String {
        let (owner, kind) = (&self.owner_type.api.kind, &self.resource.api.kind);
        format!(
            "{owner} {} cannot have {kind} {child}: {why}",
            self.owner_name()
        )
    }
}
