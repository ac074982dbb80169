//! Calls the reconciler's method that fits a key's state in the cache.

use std::sync::{Arc, Once};

use futures::future::BoxFuture;

use super::finalizer::Finalizer;
use super::{Action, Context, Reconciler};
use crate::cache::Object;
use crate::error::Result;
use crate::informer::Informer;
use crate::key::Key;
use crate::recorder::Recorder;

/// A reconciler apart from its type.
pub(crate) trait Dispatch: Send + Sync {
    fn call<'a>(&'a self, cx: &'a Context<'a>) -> BoxFuture<'a, Result<Action>>;

    /// Reports the objects that have been in `finalize` for long, and returns how many there are.
    fn report_stuck(&self, recorder: &Recorder) -> usize;
}

/// Where a reconcile's object comes from.
pub(super) enum Subjects<T> {
    Cached(Informer<T>),
    Keys(fn(Key) -> T),
}

pub(super) struct Typed<R: Reconciler> {
    pub subjects: Subjects<R::Object>,
    pub finalizer: Option<Finalizer<R::Object>>,
    pub reconciler: R,
    pub finalize_checked: Once,
}

impl<R: Reconciler> Typed<R> {
    /// A reconciler's own `finalize` is told from the default by its future, which takes an object
    /// to make, and is dropped before it has begun.
    fn check_finalize_is_unused(&self, object: &Arc<R::Object>, cx: &Context<'_>) {
        self.finalize_checked.call_once_force(|_| {
            if size_of_val(&*self.reconciler.finalize(object.clone(), cx)) > 0 {
                tracing::error!(
                    "{} implements `finalize`, which will never be called; \
                     give its controller a name to hold deletions by, with `Controller::finalizer`",
                    std::any::type_name::<R>()
                );
            }
        });
    }
}

impl<R: Reconciler> Dispatch for Typed<R> {
    fn call<'a>(&'a self, cx: &'a Context<'a>) -> BoxFuture<'a, Result<Action>> {
        let found = match &self.subjects {
            Subjects::Cached(objects) => objects.cached(cx.key(), Object::take),
            Subjects::Keys(make) => Ok(Some(Arc::new(make(cx.key().clone())))),
        };
        match (found, &self.finalizer) {
            (Ok(Some(object)), None) => {
                self.check_finalize_is_unused(&object, cx);
                self.reconciler.reconcile(object, cx)
            }
            (Ok(Some(object)), Some(it)) => Box::pin(it.run(&self.reconciler, object, cx)),
            (Ok(None), _) => self.reconciler.absent(cx),
            (Err(object), _) => self.reconciler.quarantined(object, cx),
        }
    }

    fn report_stuck(&self, recorder: &Recorder) -> usize {
        (self.finalizer.as_ref()).map_or(0, |finalizer| finalizer.report_stuck(recorder))
    }
}
