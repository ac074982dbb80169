//! Builds and sends requests whose answers need not be decoded as a whole object.

use kube::api::{PostParams, Preconditions};
use kube::core::{Request, request};
use kube::{Client, Error, Resource, Result};
use serde::de::DeserializeOwned;

pub(crate) fn in_namespace<K: Resource<DynamicType = ()>>(namespace: &str) -> Request {
    Request::new(K::url_path(&(), Some(namespace)))
}

pub(crate) async fn send<T: DeserializeOwned>(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, request::Error>,
) -> Result<T> {
    client.request(request.map_err(Error::BuildRequest)?).await
}

pub(crate) fn post_params() -> PostParams {
    PostParams {
        dry_run: false,
        field_manager: Some(crate::NAME.into()),
    }
}

/// Limits a deletion to the object with this UID, and to this version of it if there is one.
pub(crate) fn only(uid: &str, resource_version: Option<String>) -> Preconditions {
    let uid = Some(uid.into());
    Preconditions {
        uid,
        resource_version,
    }
}
