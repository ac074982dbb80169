//! Hooks by which a test plays an admission webhook.

use serde_json::Value;

use super::call::{Call, Verb};
use super::failure::{Failure, Outcome};
use super::kind::Kind;
use super::store::Store;
use super::webhooks::Phase;
use crate::json::text;

/// A write on its way in, as a hook given to [`ApiServer::admit`](crate::ApiServer::admit) sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Admission<'a> {
    /// `Create`, `Update` or `Delete`. A patch is an `Update`, or a `Create` if it makes the object.
    pub verb: Verb,
    /// The object as it would be stored, with defaults filled in; the hook may change it. For a
    /// deletion it is the stored object, and changes are dropped.
    pub object: &'a mut Value,
    /// For an update, the stored object.
    pub old: Option<&'a Value>,
    /// Whether nothing will be stored.
    pub dry_run: bool,
}

pub(super) struct Hook {
    pub resource: String,
    pub review: Box<Review>,
}

type Review = dyn FnMut(Admission<'_>) -> Result<(), String> + Send;

impl Store {
    /// Runs the mutating webhooks and the hooks for this request, and tells whether there were any.
    pub(super) fn admit(
        &mut self,
        call: &Call,
        kind: &Kind,
        verb: Verb,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Outcome<bool> {
        let resource = call.resource();
        let reviewed = self.call_webhooks(Phase::Mutating, call, kind, verb, object, old)?;
        if !self.hooks.iter().any(|hook| hook.resource == resource) {
            return Ok(reviewed);
        }
        let version = old.unwrap_or(object)["metadata"]["resourceVersion"].to_string();
        if let Some(hooked) = call.hooked.lock().get(&version) {
            object.clone_from(hooked);
            return Ok(true);
        }
        for hook in self
            .hooks
            .iter_mut()
            .filter(|hook| hook.resource == resource)
        {
            if let Err(why) = (hook.review)(Admission {
                verb,
                object,
                old,
                dry_run: call.dry_run,
            }) {
                return Err(Failure::forbidden(
                    kind,
                    text(&object["metadata"]["name"]),
                    why,
                ));
            }
        }
        call.hooked.lock().insert(version, object.clone());
        Ok(true)
    }
}
