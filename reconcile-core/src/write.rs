//! The two writes that nearly every reconciler makes: a child, and its own status.

use http::Method;
use kube_client::core::{ApiResource, ObjectMeta};
use kube_client::{Client, Error, Resource};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};

use crate::key::Key;
use crate::wire::{ResourceType, call};

pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
const LONGEST_MANAGER: usize = 128;

/// Creates or updates `child` by server-side apply, with `owner` as its controller, and returns
/// it as stored.
///
/// The child is deleted with its owner. It takes the owner's name and namespace unless it has its
/// own. Fields that `field_manager` applied before and leaves out now are removed, and fields that
/// someone else changed are taken back. An existing object of that name with no controller is
/// adopted, and so will be deleted with the owner.
///
/// In `managedFields` the manager is named `field_manager/Kind/name` after the owner, with the
/// owner's UID in place of its name if that would pass 128 bytes.
///
/// # Errors
/// If the owner has no UID or is in another namespace than the child, or the request fails. The
/// server refuses a child that already has another controller.
pub async fn apply_owned<O, K>(
    client: &Client,
    field_manager: &str,
    owner: &O,
    mut child: K,
) -> Result<K, Error>
where
    O: Resource<DynamicType = ()>,
    K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Sync + 'static,
{
    let resource = ResourceType::of::<K>();
    let owner_type = ApiResource::erase::<O>(&());
    adopt(child.meta_mut(), &resource, owner.meta(), &owner_type)
        .map_err(|fault| Error::Service(fault.into()))?;
    // Were two owners to share a manager, each one's apply would silently replace the other's
    // reference. As it is the references meet, and the server refuses a second controller.
    let named = |owner: &Option<String>| {
        format!(
            "{field_manager}/{}/{}",
            owner_type.kind,
            owner.as_deref().unwrap_or_default()
        )
    };
    let manager = Some(named(&owner.meta().name)).filter(|it| it.len() <= LONGEST_MANAGER);
    let manager = manager.unwrap_or_else(|| named(&owner.meta().uid));
    let manager: String = form_urlencoded::byte_serialize(manager.as_bytes()).collect();
    let path = resource.object_path(&Key::of(&child));
    let path = format!("{path}?fieldManager={manager}&force=true");
    let body = ("application/apply-patch+yaml", &child);
    call(client, Method::PATCH, &path, Some(body)).await
}

fn adopt(
    child: &mut ObjectMeta,
    resource: &ResourceType,
    owner: &ObjectMeta,
    owner_type: &ApiResource,
) -> Result<(), String> {
    let kind = &owner_type.kind;
    let (Some(name), Some(uid)) = (&owner.name, &owner.uid) else {
        return Err(format!(
            "the owning {kind} has no UID; pass it as the server returned it"
        ));
    };
    let child_name = child.name.get_or_insert_with(|| name.clone());
    if resource.namespaced && child.namespace.is_none() {
        child.namespace.clone_from(&owner.namespace);
    }
    // The garbage collector deletes a child whose owner is not in its namespace.
    if (owner.namespace.is_some() && owner.namespace != child.namespace)
        || resource.namespaced != child.namespace.is_some()
    {
        return Err(format!(
            "{kind} {name} cannot own {} {child_name}: a namespaced child needs a namespace, \
             and a namespaced owner's children must be in its own",
            resource.api.kind,
        ));
    }
    let references = child.owner_references.get_or_insert_default();
    references.retain(|reference| reference.uid != *uid);
    references.push(
        k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference {
            api_version: owner_type.api_version.clone(),
            kind: kind.clone(),
            name: name.clone(),
            uid: uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        },
    );
    Ok(())
}

/// Makes `status` the status of `object`, unless it is already. Returns whether it wrote.
///
/// The write succeeds only if the object is still at the version passed in, so a status is never
/// based on a spec that has since changed. Only the fields that differ are sent. A write moves
/// the version on, so call this once in a reconcile, or read the object again in between.
///
/// # Errors
/// A 409 if the object has changed, a 404 if it is gone or its type has no status subresource, or
/// any other failure of the request.
pub async fn set_status<K>(
    client: &Client,
    object: &K,
    status: &impl Serialize,
) -> Result<bool, Error>
where
    K: Resource<DynamicType = ()> + Serialize + 'static,
{
    let old = serde_json::to_value(object).map_err(Error::SerdeError)?;
    let new = serde_json::to_value(status).map_err(Error::SerdeError)?;
    let Some(difference) = merge_patch(&old["status"], new) else {
        return Ok(false);
    };
    let path = ResourceType::of::<K>().object_path(&Key::of(object)) + "/status";
    let mut patch = json!({"status": difference});
    if let Some(version) = &object.meta().resource_version {
        patch["metadata"] = json!({"resourceVersion": version});
    }
    let IgnoredAny = call(client, Method::PATCH, &path, Some((MERGE_PATCH, &patch))).await?;
    Ok(true)
}

/// The JSON merge patch that turns `old` into `new`, if they differ. Null counts as absent.
fn merge_patch(old: &Value, new: Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(_)) = (old, &new) else {
        return (*old != new).then_some(new);
    };
    let removed = before
        .iter()
        .filter(|(name, was)| !was.is_null() && new.get(name).is_none());
    let mut patch: Map<_, _> = removed
        .map(|(name, _)| (name.clone(), Value::Null))
        .collect();
    if let Value::Object(after) = new {
        for (name, value) in after {
            patch.extend(merge_patch(&old[&name], value).map(|change| (name, change)));
        }
    }
    (!patch.is_empty()).then_some(Value::Object(patch))
}
