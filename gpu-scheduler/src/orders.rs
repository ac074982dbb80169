//! What the scheduler tells its caller about a gang besides its placement, to be carried out or kept.

use std::{fmt, sync::Arc, time::Duration};

use gpu_types::Span;

use crate::GangId;

/// An order to stop a placed gang, which holds its place until it is requeued or removed. Its
/// `Display` is a sentence for the gang's owner.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// Another gang needs its room or its quota. Requeue it.
    #[non_exhaustive]
    Preempted {
        /// The claimant.
        by: GangId,
        /// Whether that is in another queue. If not, it has a higher priority.
        reclaimed: bool,
        /// How many workers it keeps, from rank 0. More than 0 only if it has extras.
        keep: u32,
        /// Who displaced it, and why.
        message: Arc<str>,
    },
    /// Its time is up. Remove it.
    #[non_exhaustive]
    TimedOut {
        /// How long it was allowed to run.
        limit: Duration,
    },
    /// It has been suspended. Requeue it.
    Suspended,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Preempted { message, .. } => message.fmt(f),
            Self::TimedOut { limit } => {
                write!(f, "reached its time limit of {}", Span::from(*limit))
            }
            Self::Suspended => f.write_str("suspended"),
        }
    }
}

/// The terms on which a gang was placed. They outlast changes to its queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Admission {
    /// The queue that it is charged to.
    pub queue: Arc<str>,
    /// That queue's `maxTimeLimit` at the time.
    pub max_time_limit: Option<Duration>,
    /// Whether the guarantee had room to keep it from being preempted.
    pub shielded: bool,
    /// Its charge for GPUs, in billionths of a card. Not needed to restore it.
    pub gpu_billionths: u128,
}

impl Admission {
    /// An admission to `queue` with no time limit, which is shielded if there is room for it now.
    pub fn new(queue: &str) -> Self {
        Self {
            queue: queue.into(),
            max_time_limit: None,
            shielded: false,
            gpu_billionths: 0,
        }
    }
}

/// A place that is kept for a waiting gang.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Promise {
    /// How the place comes free.
    pub kind: PromiseKind,
    /// The node of each rank.
    pub nodes: Vec<Arc<str>>,
    /// The gangs that were preempted for it, each with the number of workers that it keeps.
    pub victims: Vec<(GangId, u32)>,
    /// When it starts at the latest, if time limits and grace periods are kept. `None` while the
    /// place drains.
    pub start: Option<Duration>,
}

impl Promise {
    /// A promise with no victims and no known start.
    pub fn new(kind: PromiseKind, nodes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self {
            kind,
            nodes: nodes.into_iter().map(|node| node.as_ref().into()).collect(),
            victims: Vec::new(),
            start: None,
        }
    }
}

/// How a promised place comes free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PromiseKind {
    /// Gangs have been told to stop. No other may use the place.
    Hold,
    /// Gangs end by themselves. Others may use the place if they end in time.
    Reservation,
}
