//! Finds objects by what neither a cache nor a selector knows of them.

use std::fmt::Debug;

use kube::api::ListParams;
use kube::core::{ObjectMeta, PartialObjectMeta};
use kube::{Api, Resource, Result};
use serde::de::DeserializeOwned;

/// The metadata of the objects that have the annotation `key`.
pub(crate) async fn annotated<K>(api: &Api<K>, key: &str) -> Result<Vec<PartialObjectMeta<K>>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let has_key = |it: &ObjectMeta| it.annotations.iter().any(|all| all.contains_key(key));
    find(api, ListParams::default(), has_key).await
}

/// The metadata of those objects that `params` select and that are wanted.
pub(crate) async fn find<K>(
    api: &Api<K>,
    params: ListParams,
    is_wanted: impl Fn(&ObjectMeta) -> bool,
) -> Result<Vec<PartialObjectMeta<K>>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let (mut found, mut params) = (Vec::new(), params.limit(200));
    loop {
        let page = api.list_metadata(&params).await?;
        found.extend(page.items.into_iter().filter(|it| is_wanted(&it.metadata)));
        match page.metadata.continue_.as_deref() {
            None | Some("") => return Ok(found),
            Some(token) => params = params.continue_token(token),
        }
    }
}
