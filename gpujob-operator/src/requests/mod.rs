//! The requests that the operator sends about pods, and what their answers mean.

mod answers;
mod finalizers;
mod find;
mod many;
mod send;
mod start;
mod stop;

pub(crate) use self::answers::{allow, explain, refusal, unless_gone};
pub(crate) use self::finalizers::{release, untrack};
pub(crate) use self::find::{annotated, find};
pub(crate) use self::many::{Interrupted, for_each};
pub(crate) use self::send::{in_namespace, only, post_params, send};
pub(crate) use self::start::{
    UNSCHEDULABLE, annotate, bind, create, dry_run, select_node, set_unscheduled, take_volume,
};
pub(crate) use self::stop::{
    Evicted, delete, delete_unchanged, delete_within, evict_gang, terminate,
};
