//! A type of object as the API server knows it, whatever Rust type it is read into.

use std::any::TypeId;
use std::fmt;

use k8s_openapi::api::core::v1::ObjectReference;
use kube_client::core::{ApiResource, ClusterResourceScope, DynamicObject, Resource};

use crate::cache::Owner;
use crate::key::Key;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ResourceType {
    pub api: ApiResource,
    pub namespaced: bool,
    /// Whether only the metadata is asked for.
    pub metadata_only: bool,
}

impl ResourceType {
    pub fn of<K: Resource<DynamicType = ()> + 'static>() -> Self {
        Self {
            api: ApiResource::erase::<K>(&()),
            namespaced: TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>(),
            metadata_only: K::metadata_api(),
        }
    }

    pub fn is(&self, group: &str, plural: &str) -> bool {
        self.api.group == group && self.api.plural == plural
    }

    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        DynamicObject::url_path(&self.api, namespace.filter(|_| self.namespaced))
    }

    pub fn object_path(&self, key: &Key) -> String {
        let name: String = form_urlencoded::byte_serialize(key.name().as_bytes()).collect();
        // A plus sign stands for a space only in a query.
        let name = name.replace('+', "%20");
        format!("{}/{name}", self.collection_path(key.namespace()))
    }

    pub fn reference(&self, key: &Key, uid: &str) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.api.api_version.clone()),
            kind: Some(self.api.kind.clone()),
            namespace: key.namespace().map(String::from),
            name: Some(key.name().into()),
            uid: Some(uid.into()),
            ..ObjectReference::default()
        }
    }

    /// The key of `owner`, if it is of this type in any version.
    pub fn key_of_owner(&self, owner: &Owner, child_namespace: Option<&str>) -> Option<Key> {
        if *owner.kind != *self.api.kind || *owner.group != *self.api.group {
            return None;
        }
        Some(match self.namespaced {
            true => Key::new(child_namespace?, &owner.name),
            false => Key::cluster(&owner.name),
        })
    }
}

/// As RBAC and kubectl write it: `pods`, `deployments.apps`.
impl fmt::Display for ResourceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api.group.as_str() {
            "" => f.write_str(&self.api.plural),
            group => write!(f, "{}.{group}", self.api.plural),
        }
    }
}
