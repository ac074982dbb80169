//! Fills in a Website's title, checks its pages, and converts it between its versions.

use kube::ResourceExt;
use reconcile_core::webhooks::{Conversion, Endpoint, Review, Webhooks};
use reconcile_core::{Manager, Result};

use crate::api::{v1, v2};

async fn fill_in(review: Review<v2::Website>) -> Result<v2::Website> {
    let mut site = review.object;
    site.spec.title = site.spec.title.take().or_else(|| Some(site.name_any()));
    Ok(site)
}

pub async fn check(review: Review<v2::Website>) -> Result<()> {
    let pages = &review.object.spec.pages;
    if !pages.contains_key("index") {
        review.warn("the site has no page named index");
    }
    let is_plain = |name: &str| !name.is_empty() && name.bytes().all(|it| it.is_ascii_lowercase());
    match pages.keys().find(|name| !is_plain(name)) {
        Some(name) => Err(format!("spec.pages: rename {name:?} to use only a to z").into()),
        None => Ok(()),
    }
}

pub fn add_to(manager: &mut Manager, webhooks: Webhooks) -> Endpoint {
    let versions = Conversion::<v2::Website>::new().version::<v1::Website>();
    manager.install(versions.crd());
    manager.webhooks(webhooks.mutate(fill_in).validate(check).convert(versions))
}
