//! The requests that both controllers send about pods.

mod answers;
mod many;
mod start;
mod stop;

use k8s_openapi::api::core::v1 as core;
use kube::Resource;
use kube::core::Request;

pub(crate) use self::answers::{allow, explain, refusal, unless_gone};
pub(crate) use self::many::{Interrupted, for_each};
pub(crate) use self::start::{bind, create, dry_run, select_node};
pub(crate) use self::stop::{Evicted, delete, delete_unchanged, evict_gang};

fn pods_in(namespace: &str) -> Request {
    Request::new(core::Pod::url_path(&(), Some(namespace)))
}
