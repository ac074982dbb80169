//! Refusals, in the API server's `Status` form, with the field problems that a 422 lists.

use std::fmt::Display;

use serde_json::{Value, json};

use super::kind::Kind;
use super::webhooks::Callout;
use crate::json::put;

pub(super) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(super) struct Failure {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
    pub details: Box<Value>,
    /// Set if it is no refusal: the request is to be tried again once this webhook has answered.
    pub awaits: Option<Box<Callout>>,
}

impl Failure {
    pub fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            reason,
            message: message.into(),
            details: Box::default(),
            awaits: None,
        }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    /// For what a real server would do and this one cannot.
    pub fn not_imitated(what: impl Display) -> Self {
        let message = format!(
            "the in-process API server does not imitate {what}; test this against a ControlPlane"
        );
        Self::new(501, "NotImplemented", message)
    }

    pub fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(
            404,
            "NotFound",
            format!("{} {name:?} not found", kind.resource()),
        )
        .about(kind, name)
    }

    pub fn conflict(kind: &Kind, name: &str, cause: impl Display) -> Self {
        let message = format!(
            "Operation cannot be fulfilled on {} {name:?}: {cause}",
            kind.resource()
        );
        Self::new(409, "Conflict", message).about(kind, name)
    }

    pub fn forbidden(kind: &Kind, name: &str, cause: impl Display) -> Self {
        let message = format!("{} {name:?} is forbidden: {cause}", kind.resource());
        Self::new(403, "Forbidden", message).about(kind, name)
    }

    pub fn expired(message: impl Display) -> Self {
        Self::new(
            410,
            "Expired",
            format!("too old resource version: {message}"),
        )
    }

    pub fn expired_continue() -> Self {
        Self::new(
            410,
            "Expired",
            "The provided continue parameter is too old; start a new list",
        )
    }

    pub fn too_large_version(message: impl Display) -> Self {
        Self::new(
            504,
            "Timeout",
            format!("Timeout: Too large resource version: {message}"),
        )
        .cause("ResourceVersionTooLarge", "Too large resource version")
        .retry_after(1)
    }

    pub fn about(mut self, kind: &Kind, name: &str) -> Self {
        put(&mut self.details, "name", name);
        put(&mut self.details, "kind", kind.plural.as_str());
        put(
            &mut self.details,
            "group",
            Some(kind.group.as_str()).filter(|g| !g.is_empty()),
        );
        self
    }

    pub fn cause(mut self, reason: &str, message: &str) -> Self {
        put(
            &mut self.details,
            "causes",
            json!([{"reason": reason, "message": message}]),
        );
        self
    }

    pub fn retry_after(mut self, seconds: u32) -> Self {
        put(&mut self.details, "retryAfterSeconds", seconds);
        self
    }

    pub fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "code": self.code,
        });
        put(
            &mut status,
            "reason",
            Some(self.reason).filter(|it| !it.is_empty()),
        );
        put(&mut status, "details", (*self.details).clone());
        status
    }
}

/// Everything that is wrong with one object, as (field, reason, message).
#[derive(Default)]
pub(super) struct Problems(Vec<(String, &'static str, String)>);

impl Problems {
    pub fn add(&mut self, field: &str, reason: &'static str, message: String) {
        self.0.push((field.to_owned(), reason, message));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn required(&mut self, field: &str) {
        self.add(field, "FieldValueRequired", "Required value".into());
    }

    pub fn invalid(&mut self, field: &str, value: &Value, why: impl Display) {
        self.add(
            field,
            "FieldValueInvalid",
            format!("Invalid value: {value}: {why}"),
        );
    }

    pub fn forbidden(&mut self, field: &str, why: impl Display) {
        self.add(field, "FieldValueForbidden", format!("Forbidden: {why}"));
    }

    pub fn duplicate(&mut self, field: &str, value: &Value) {
        self.add(
            field,
            "FieldValueDuplicate",
            format!("Duplicate value: {value}"),
        );
    }

    pub fn too_long(&mut self, field: &str, limit: impl Display) {
        let message = format!("Too long: may not be more than {limit} bytes");
        self.add(field, "FieldValueTooLong", message);
    }

    /// Complains unless `value` is absent or one of `supported`.
    pub fn one_of(
        &mut self,
        field: &str,
        value: &Value,
        supported: impl IntoIterator<Item: Into<Value>>,
    ) {
        let supported: Vec<Value> = supported.into_iter().map(Into::into).collect();
        if !value.is_null() && !supported.contains(value) {
            let listed: Vec<_> = supported.iter().map(Value::to_string).collect();
            let message = format!(
                "Unsupported value: {value}: supported values: {}",
                listed.join(", ")
            );
            self.add(field, "FieldValueNotSupported", message);
        }
    }

    pub fn into_outcome(self, kind: &Kind, name: &str) -> Outcome {
        let lines: Vec<_> = self
            .0
            .iter()
            .map(|(field, _, text)| format!("{field}: {text}"))
            .collect();
        let summary = match lines.as_slice() {
            [] => return Ok(()),
            [only] => only.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let message = format!(
            "{} {name:?} is invalid: {summary}",
            kind.qualified(&kind.name)
        );
        let mut failure = Failure::new(422, "Invalid", message).about(kind, name);
        let causes = self.0.into_iter();
        let causes = causes.map(
            |(field, reason, text)| json!({"field": field, "reason": reason, "message": text}),
        );
        put(&mut failure.details, "kind", kind.name.as_str());
        put(&mut failure.details, "causes", causes.collect::<Value>());
        Err(failure)
    }
}
