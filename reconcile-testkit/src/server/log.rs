//! The record of requests, and the pattern by which tests and faults pick some of them.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::call::{Call, Verb};

/// One request that a client made of the in-process server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The name given to [`ApiServer::connect`](crate::ApiServer::connect), or `test`.
    pub client: String,
    /// What it did.
    pub verb: Verb,
    /// The plural, and the subresource if any: `pods`, `pods/binding`. Empty for discovery.
    pub resource: String,
    /// Empty if it named none.
    pub namespace: String,
    /// Empty if it named none. For a create, the name in the body.
    pub name: String,
    /// The query parameters, decoded.
    pub query: BTreeMap<String, String>,
    /// Whether it was a dry run.
    pub dry_run: bool,
    /// When it arrived.
    pub at: Instant,
    /// The server's HTTP status, even if the reply was then lost. `None` while the request is held,
    /// and if it never got through.
    pub code: Option<u16>,
}

impl Request {
    pub(super) fn of(call: &Call) -> Self {
        #[derive(serde::Deserialize)]
        struct Named {
            metadata: Name,
        }
        #[derive(serde::Deserialize)]
        struct Name {
            name: String,
        }
        let name = if call.verb == Verb::Create && call.name.is_empty() {
            serde_json::from_slice(&call.body)
                .map(|body: Named| body.metadata.name)
                .unwrap_or_default()
        } else {
            call.name.clone()
        };
        Self {
            client: call.client.clone(),
            verb: call.verb,
            resource: call.resource(),
            namespace: call.namespace.clone(),
            name,
            query: call.query.clone(),
            dry_run: call.dry_run,
            at: Instant::now(),
            code: None,
        }
    }

    /// Whether it asks for a change, and is no dry run.
    pub fn is_write(&self) -> bool {
        self.verb.writes() && !self.dry_run
    }
}

/// Picks requests, to count them or to spoil them. Each method narrows the choice.
///
/// ```
/// use reconcile_testkit::{Match, Verb};
///
/// let bindings = Match::new(Verb::Create, "pods/binding");
/// let status_writes = Match::writes().resource("widgets/status").client("operator");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Match {
    verb: Option<Verb>,
    writes: bool,
    dry_run: Option<bool>,
    pub(super) resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    pub(super) client: Option<String>,
}

impl Match {
    /// Every request.
    pub fn all() -> Self {
        Self::default()
    }

    /// Requests with this verb on this [resource](Self::resource), dry runs included.
    pub fn new(verb: Verb, resource: &str) -> Self {
        Self::all().verb(verb).resource(resource)
    }

    /// Creates, updates, patches and deletes that are not dry runs.
    pub fn writes() -> Self {
        Self {
            writes: true,
            ..Self::default()
        }
    }

    /// Only this verb.
    pub fn verb(self, verb: Verb) -> Self {
        Self {
            verb: Some(verb),
            ..self
        }
    }

    /// Only this resource, named as in RBAC: `pods` does not cover `pods/status`.
    pub fn resource(self, resource: &str) -> Self {
        Self {
            resource: Some(resource.into()),
            ..self
        }
    }

    /// Only requests addressed to this namespace.
    pub fn namespace(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..self
        }
    }

    /// Only requests for the object of this name.
    pub fn name(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Only requests of the [`Connection`](crate::Connection) of this name.
    pub fn client(self, client: &str) -> Self {
        Self {
            client: Some(client.into()),
            ..self
        }
    }

    /// Only dry runs, or none of them.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self {
            dry_run: Some(dry_run),
            ..self
        }
    }

    pub(super) fn matches(&self, request: &Request) -> bool {
        fn allows<T: PartialEq>(wanted: &Option<T>, actual: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == actual)
        }
        (!self.writes || request.is_write())
            && allows(&self.verb, &request.verb)
            && allows(&self.dry_run, &request.dry_run)
            && allows(&self.resource, &request.resource)
            && allows(&self.namespace, &request.namespace)
            && allows(&self.name, &request.name)
            && allows(&self.client, &request.client)
    }
}

#[derive(Default)]
pub(super) struct Log {
    pub requests: Vec<Request>,
    /// How many came before `requests`, so that a request's number outlives a clearing.
    cleared: usize,
    /// Every resource that a request has named, which no clearing forgets.
    pub resources: BTreeSet<String>,
    /// The name of every connection.
    pub clients: BTreeSet<String>,
}

impl Log {
    pub fn record(&mut self, request: Request) -> usize {
        self.resources.insert(request.resource.clone());
        self.requests.push(request);
        self.cleared + self.requests.len() - 1
    }

    pub fn answer(&mut self, number: usize, code: u16) {
        if let Some(index) = number.checked_sub(self.cleared) {
            self.requests[index].code = Some(code);
        }
    }

    pub fn clear(&mut self) -> Vec<Request> {
        self.cleared += self.requests.len();
        std::mem::take(&mut self.requests)
    }
}
