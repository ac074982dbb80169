//! The API server's bytes: requests with deadlines, watch framing, and a first look at objects.
//!
//! Responses are read here and never by kube-client, which logs a body that it cannot decode.

mod head;
mod http;
mod json;
mod lines;
mod resource;
pub(crate) mod serve;
#[cfg(test)]
mod tests;

pub(crate) use self::head::{Head, Page, WatchLine};
pub(crate) use self::http::{
    CREATE_ONLY, Failure, JSON_PATCH, MERGE_PATCH, apply, call, get, is_conflict, open, read_body,
    read_chunk, retry_after, unless_missing,
};
pub(crate) use self::json::{field_at, lookup, lookup_text};
pub(crate) use self::lines::Lines;
pub(crate) use self::resource::ResourceType;
