//! Sends each request to the code that serves it, and refuses those that nothing serves.

use serde_json::Value;

use super::call::{Call, Verb};
use super::failure::{Failure, Outcome, Problems};
use super::kind::Kind;
use super::object::render;
use super::store::Store;
use super::watch::Feed;

const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;

pub(super) enum Reply {
    Text(u16, String),
    Watch(Box<Feed>),
}

impl Reply {
    /// Makes a watch deliver nothing but this error.
    pub fn failing(mut self, failure: Failure) -> Self {
        if let Self::Watch(feed) = &mut self {
            feed.fail(failure);
        }
        self
    }
}

impl Store {
    pub(super) fn route(&mut self, call: &Call) -> Outcome<Reply> {
        if call.plural.is_empty() {
            return Ok(Reply::Text(200, self.discover(call)?.to_string()));
        }
        if call.body.len() > MAX_BODY_BYTES {
            let message = format!("Request entity too large: limit is {MAX_BODY_BYTES}");
            return Err(Failure::new(413, "RequestEntityTooLarge", message));
        }
        if call.accept.contains("as=Table") {
            return Err(Failure::not_imitated("tables"));
        }
        let kind = self
            .kinds
            .get(&(call.api_version.clone(), call.plural.clone()));
        let kind = kind.filter(|kind| kind.namespaced || call.namespace.is_empty());
        let kind = &kind.cloned().ok_or_else(|| unserved(call))?;
        let (named, placed) = (
            !call.name.is_empty(),
            !kind.namespaced || !call.namespace.is_empty(),
        );
        match call.subresource.as_str() {
            name if kind.has_subresource(name) => {}
            "status" => return Err(Failure::not_found(kind, &call.name)),
            _ => return Err(Failure::not_imitated(call.resource())),
        }
        check_options(call, kind)?;
        self.convert_stored(call, kind)?;
        let reply = |(code, value): (u16, Value)| Reply::Text(code, render(value, call.view()));
        let outcome = match (call.verb, call.subresource.as_str()) {
            (Verb::List, _) => self.list(call, kind).map(|list| Reply::Text(200, list)),
            (Verb::Watch, _) => self
                .watch(call, kind)
                .map(|feed| Reply::Watch(Box::new(feed))),
            _ if named && !placed => Err(unserved(call)),
            (Verb::Get, "" | "status") => {
                self.asked_version(call)?;
                Ok(Reply::Text(
                    200,
                    self.require(kind, &call.key())?.render(kind, call.view()),
                ))
            }
            (Verb::Create, "") if placed && !named => self.post(call, kind).map(reply),
            (Verb::Create, "binding") => self.bind(call, kind).map(reply),
            (Verb::Create, "eviction") => self.evict(call, kind).map(reply),
            (Verb::Update, "" | "status") if named => self.put(call, kind).map(reply),
            (Verb::Patch, "" | "status") if named => self.patch(call, kind).map(reply),
            (Verb::Delete, "") if named => self.delete_one(call, kind).map(reply),
            (Verb::Delete, "") if placed && &*kind.table != "namespaces" => {
                self.delete_collection(call, kind).map(reply)
            }
            _ => Err(Failure::new(
                405,
                "MethodNotAllowed",
                "the server does not allow this method on the requested resource",
            )),
        };
        self.do_chores();
        outcome
    }
}

fn check_options(call: &Call, kind: &Kind) -> Outcome {
    let mut problems = Problems::default();
    for (option, supported) in [
        ("dryRun", &["All"][..]),
        ("fieldValidation", &["Ignore", "Strict", "Warn"]),
        ("resourceVersionMatch", &["Exact", "NotOlderThan"]),
    ] {
        let given = Some(call.param(option)).filter(|given| !given.is_empty());
        problems.one_of(option, &given.into(), supported.iter().copied());
    }
    if call.param("fieldManager").len() > 128 {
        problems.too_long("fieldManager", 128);
    }
    if call.query.contains_key("force") && !call.content_type.contains("apply-patch") {
        problems.forbidden("force", "may not be specified for non-apply patch");
    }
    problems.into_outcome(kind, &call.name)
}

pub(super) fn unserved(call: &Call) -> Failure {
    let message = format!(
        "the server could not find the requested resource: nothing is served at {}; \
         create its CustomResourceDefinition, or add a built-in kind with ApiServer::serve",
        call.path
    );
    Failure::new(404, "NotFound", message)
}
