//! What is filled in and what is refused, before an object is stored.

use kube::ResourceExt;
use reconcile_core::Result;
use reconcile_core::webhooks::Review;

use crate::api::__Kind__;

pub async fn fill_in(review: Review<__Kind__>) -> Result<__Kind__> {
    let mut object = review.object;
    let name = object.name_any();
    object.spec.message.get_or_insert(name);
    Ok(object)
}

pub async fn check(review: Review<__Kind__>) -> Result<()> {
    match review.object.spec.message.as_deref() {
        Some("") => Err("spec.message is empty; write one, or leave it out".into()),
        _ => Ok(()),
    }
}
