//! Admission webhooks: what they are given, and how their results become the API server's answer.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::ByteString;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube_client::Resource;
use kube_client::core::{ApiResource, DynamicObject, Selector};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::patch::patch_between;
use crate::error::Result;

/// What a request does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Operation {
    /// Creates it.
    Create,
    /// Changes it, by any kind of update or patch.
    Update,
    /// Deletes it.
    Delete,
}

/// A write that waits for a webhook's word.
#[derive(Debug)]
#[non_exhaustive]
pub struct Review<K> {
    /// The object as it would be stored. For a deletion, as it is stored.
    pub object: K,
    /// For an update, the stored object, unless that does not decode.
    pub old: Option<K>,
    /// What the request does.
    pub operation: Operation,
    /// Whether nothing will be stored. A webhook must then change nothing elsewhere either.
    pub dry_run: bool,
    /// Who asks.
    pub user: UserInfo,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl<K> Review<K> {
    /// The review of a creation, for unit tests.
    pub fn create(object: K) -> Self {
        Self {
            object,
            old: None,
            operation: Operation::Create,
            dry_run: false,
            user: UserInfo::default(),
            warnings: Arc::default(),
        }
    }

    /// The review of an update, for unit tests.
    pub fn update(old: K, object: K) -> Self {
        Self {
            old: Some(old),
            operation: Operation::Update,
            ..Self::create(object)
        }
    }

    /// Has kubectl print this, whether or not the write is allowed.
    pub fn warn(&self, text: impl Into<String>) {
        self.warnings.lock().push(text.into());
    }
}

/// An AdmissionReview's `request`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request {
    operation: Operation,
    namespace: Option<String>,
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    user_info: UserInfo,
    #[serde(skip)]
    warnings: Arc<Mutex<Vec<String>>>,
}

/// Gives the JSON patch, which may be empty, or the reason for refusing.
type Decide = Box<dyn Fn(Request) -> BoxFuture<'static, Result<json_patch::Patch>> + Send + Sync>;

/// One admission webhook.
///
/// By default it sees every creation and update of its type, in any version, and a request is refused
/// if no replica answers within ten seconds. For Kubernetes' own types the program's namespace and
/// `kube-system` are left out, or a webhook on pods could keep its own pod from starting.
#[must_use]
pub struct Hook {
    pub(super) resource: ApiResource,
    /// Further kinds that it sees.
    pub(super) others: Vec<ApiResource>,
    pub(super) mutates: bool,
    pub(super) operations: Vec<Operation>,
    pub(super) namespaces: Option<Selector>,
    pub(super) objects: Selector,
    pub(super) conditions: Vec<String>,
    pub(super) runs_again: bool,
    pub(super) fails_open: bool,
    pub(super) timeout: Duration,
    decide: Decide,
}

impl std::fmt::Debug for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Hook")
            .field("kind", &self.resource.kind)
            .finish_non_exhaustive()
    }
}

impl Hook {
    /// Stores what `change` returns. An error or a panic refuses the request, with the error's text.
    ///
    /// Only what it changed is sent back, so fields that `K` does not know are kept.
    pub fn mutating<K, F>(change: impl Fn(Review<K>) -> F + Send + Sync + 'static) -> Self
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<K>> + Send + 'static,
    {
        Self::new(ApiResource::erase::<K>(&()), true, changing(change))
    }

    /// As [`mutating`](Self::mutating), for kinds that have no Rust type, or for many at once. The hook is
    /// named after the `first`. The `others` need not be installed, and their version may be `*`.
    pub fn mutating_dynamic<F>(
        first: ApiResource,
        others: impl IntoIterator<Item = ApiResource>,
        change: impl Fn(Review<DynamicObject>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<DynamicObject>> + Send + 'static,
    {
        Self {
            others: others.into_iter().collect(),
            ..Self::new(first, true, changing(change))
        }
    }

    /// Allows what `check` does. An error or a panic refuses the request, with the error's text.
    ///
    /// It is not asked about removing a finalizer from an object that is being deleted, so a rule that
    /// is newer than the object cannot keep it from going.
    pub fn validating<K, F>(check: impl Fn(Review<K>) -> F + Send + Sync + 'static) -> Self
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let check = Arc::new(check);
        let decide = move |request: Request| {
            let check = check.clone();
            async move {
                if let Some(review) = request.review::<K>()? {
                    check(review).await?;
                }
                Ok(Default::default())
            }
            .boxed()
        };
        Self::new(ApiResource::erase::<K>(&()), false, Box::new(decide))
    }

    fn new(resource: ApiResource, mutates: bool, decide: Decide) -> Self {
        Self {
            resource,
            others: Vec::new(),
            mutates,
            operations: vec![Operation::Create, Operation::Update],
            namespaces: None,
            objects: Selector::default(),
            conditions: Vec::new(),
            runs_again: false,
            fails_open: false,
            timeout: Duration::from_secs(10),
            decide,
        }
    }

    /// Sees these operations. Only a validating hook can see deletions.
    pub fn on(mut self, operations: impl IntoIterator<Item = Operation>) -> Self {
        self.operations = operations.into_iter().collect();
        self
    }

    /// Sees exactly the namespaces whose labels match.
    pub fn namespaces(mut self, selector: impl Into<Selector>) -> Self {
        self.namespaces = Some(selector.into());
        self
    }

    /// Sees only objects whose labels match, before or after the write.
    pub fn objects(mut self, selector: impl Into<Selector>) -> Self {
        self.objects = selector.into();
        self
    }

    /// Sees only the requests for which this CEL expression holds, and any earlier one. The API server
    /// evaluates it, so other requests go through even while no replica answers.
    pub fn when(mut self, expression: impl Into<String>) -> Self {
        self.conditions.push(expression.into());
        self
    }

    /// Has a mutating hook called once more if a later webhook changes the object.
    pub fn again_after_others(mut self) -> Self {
        self.runs_again = true;
        self
    }

    /// Lets a request through if no replica answers.
    pub fn fail_open(mut self) -> Self {
        self.fails_open = true;
        self
    }

    /// How long the API server waits for an answer: whole seconds, from 1 to 30.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    pub(super) fn fault(&self) -> Option<String> {
        let fault =
            if !(1..=30).contains(&self.timeout.as_secs()) || self.timeout.subsec_nanos() > 0 {
                "needs a timeout of 1 to 30 whole seconds"
            } else if self.operations.is_empty() {
                "needs at least one operation"
            } else if self.mutates && self.operations.contains(&Operation::Delete) {
                "cannot change a deletion; use a validating one"
            } else if !self.mutates && self.runs_again {
                "is called after all changes anyway; leave out `again_after_others`"
            } else {
                return None;
            };
        Some(format!("the hook for {} {fault}", self.resource.plural))
    }

    /// An AdmissionReview's `response`, but for its `uid`.
    pub(super) async fn answer(&self, request: Request) -> Value {
        let warnings = request.warnings.clone();
        let mut response = match super::server::caught((self.decide)(request)).await {
            Ok(patch) if patch.is_empty() => json!({"allowed": true}),
            Ok(patch) => {
                let patch = ByteString(json!(patch).to_string().into());
                json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
            }
            Err(error) => {
                let status =
                    json!({"code": 403, "reason": "Forbidden", "message": error.to_string()});
                json!({"allowed": false, "status": status})
            }
        };
        response["warnings"] = json!(*warnings.lock());
        response
    }
}

fn changing<K, F>(change: impl Fn(Review<K>) -> F + Send + Sync + 'static) -> Decide
where
    K: Resource + Serialize + DeserializeOwned + Send + 'static,
    F: Future<Output = Result<K>> + Send + 'static,
{
    let change = Arc::new(change);
    Box::new(move |request: Request| {
        let change = change.clone();
        async move {
            let Some(review) = request.review::<K>()? else {
                return Ok(Default::default());
            };
            let before = serde_json::to_value(&review.object)?;
            let after = serde_json::to_value(change(review).await?)?;
            Ok(patch_between(&request.object, &before, after))
        }
        .boxed()
    })
}

impl Request {
    /// `None` if the request is allowed unseen, since it only lets an object go.
    fn review<K: Resource + DeserializeOwned>(&self) -> Result<Option<Review<K>>> {
        let old = K::deserialize(&self.old_object).ok();
        let (mut object, old) = match (self.operation, old) {
            (Operation::Delete, Some(old)) => (old, None),
            (Operation::Delete, None) => return Ok(None),
            _ if self.only_drops_finalizers() => return Ok(None),
            (_, old) => (decode::<K>(&self.object)?, old),
        };
        // A controller's pods come without one.
        if object.meta().namespace.is_none() && self.object["kind"] != "Namespace" {
            object.meta_mut().namespace = self.namespace.clone().filter(|it| !it.is_empty());
        }
        Ok(Some(Review {
            object,
            old,
            operation: self.operation,
            dry_run: self.dry_run,
            user: self.user_info.clone(),
            warnings: self.warnings.clone(),
        }))
    }

    fn only_drops_finalizers(&self) -> bool {
        let rest = |object: &Value| {
            let mut object = object.clone();
            let metadata = object.get_mut("metadata")?.as_object_mut()?;
            metadata.retain(|name, _| !matches!(&**name, "finalizers" | "managedFields"));
            Some(object)
        };
        !self.old_object["metadata"]["deletionTimestamp"].is_null()
            && rest(&self.object) == rest(&self.old_object)
    }
}

/// The error names the field at fault, and goes only to whoever sent the object.
pub(super) fn decode<K: DeserializeOwned>(object: &Value) -> Result<K> {
    serde_path_to_error::deserialize(object)
        .map_err(|error| format!("{}: {}", error.path(), error.inner()).into())
}
