//! Finds objects by what neither a cache nor a selector knows of them.

use std::fmt::Debug;

use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Resource, Result};
use serde::de::DeserializeOwned;

/// The metadata of the objects that have the annotation `key`.
pub(crate) async fn annotated<K>(api: &Api<K>, key: &str) -> Result<Vec<PartialObjectMeta<K>>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let (mut found, mut params) = (Vec::new(), ListParams::default().limit(200));
    loop {
        let page = api.list_metadata(&params).await?;
        let has_key = |it: &PartialObjectMeta<K>| {
            it.metadata
                .annotations
                .iter()
                .any(|all| all.contains_key(key))
        };
        found.extend(page.items.into_iter().filter(has_key));
        match page.metadata.continue_.as_deref() {
            None | Some("") => return Ok(found),
            Some(token) => params = params.continue_token(token),
        }
    }
}
