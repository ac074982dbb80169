//! The part of a controller's description that does not depend on its type.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;

use super::difference::changed_field;
use super::source::Route;
use super::{Brake, Trigger};
use crate::informer::Untyped;
use crate::key::Key;
use crate::permissions::Permission;
use crate::queue::Queue;

pub(crate) struct Plan {
    pub name: String,
    /// `None` if its keys are not objects.
    pub(super) primary: Option<Arc<Untyped>>,
    /// The primary's comes first.
    pub(super) routes: Vec<Route>,
    pub(super) events: Vec<BoxStream<'static, Key>>,
    pub(super) trigger: Trigger,
    pub(super) concurrency: usize,
    pub(super) fair_by_namespace: bool,
    pub(super) timeout: Option<Duration>,
    pub(super) resync: Option<Duration>,
    pub(super) debounce: Duration,
    pub permissions: Vec<Permission>,
    /// A setting that does not fit this kind of controller.
    pub(super) misuse: Option<String>,
}

impl Plan {
    pub(super) fn new(name: String, primary: Option<Arc<Untyped>>) -> Self {
        Self {
            name,
            primary,
            routes: Vec::new(),
            events: Vec::new(),
            trigger: Trigger {
                queue: Queue::new(),
                brake: Arc::new(Brake::new(changed_field)),
                debounce: Duration::ZERO,
            },
            concurrency: 8,
            fair_by_namespace: false,
            timeout: None,
            resync: None,
            debounce: Duration::ZERO,
            permissions: Vec::new(),
            misuse: None,
        }
    }

    pub fn informers(&self) -> impl Iterator<Item = &Arc<Untyped>> {
        self.routes.iter().map(|route| &route.informer)
    }

    /// What is wrong with the plan.
    pub fn fault(&self) -> Option<&str> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        if self.name.is_empty() || !self.name.chars().all(plain) {
            Some("its name must be made of letters, digits and -_./")
        } else if !(1..=10_000).contains(&self.concurrency) {
            Some("its concurrency must be from 1 to 10,000")
        } else if self.resync.is_some_and(|period| period.is_zero()) {
            Some("its resync period must not be zero")
        } else {
            self.misuse.as_deref()
        }
    }
}
