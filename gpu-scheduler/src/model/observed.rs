//! What the cluster shows of a gang: the records that the scheduler's caller has stored.

use std::{sync::Arc, time::Duration};

use super::placement::Placement;

/// What the cluster shows of a gang. See [`Scheduler::sync`](crate::Scheduler::sync).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Observed {
    /// No placement is recorded for it.
    Waiting,
    /// It waits, and this nomination is recorded for it. A scheduler that did not know the gang takes
    /// the nomination up at its next decision, if it still holds.
    Nominated(Arc<Nomination>),
    /// This attempt to run is recorded for it.
    Placed(Arc<Attempt>),
}

impl Observed {
    /// Its attempt, if it is placed.
    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Placed(attempt) => Some(attempt),
            _ => None,
        }
    }
}

impl From<Attempt> for Observed {
    fn from(attempt: Attempt) -> Self {
        Self::Placed(Arc::new(attempt))
    }
}

impl From<Option<Nomination>> for Observed {
    fn from(nomination: Option<Nomination>) -> Self {
        nomination.map_or(Self::Waiting, |it| Self::Nominated(Arc::new(it)))
    }
}

/// One placement of a gang, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// Tells it from the gang's earlier attempts.
    pub number: u32,
    /// The node of each rank.
    pub placement: Placement,
    /// What its queue granted. Without it, a gang that the scheduler placed keeps what it was granted,
    /// and any other is charged to the queue that it names only if that admits its namespace.
    pub admission: Option<Admission>,
    /// When its pods were bound. Its time limit counts from then.
    pub bound_at: Option<Duration>,
    /// When the gang's first attempt in this room was bound, if it has since restarted in place. Its
    /// queue's `minRuntime` and `maxTimeLimit` count from then. Without it, they count from the first
    /// binding that this scheduler has seen.
    pub first_bound_at: Option<Duration>,
    /// Whether its workers run, stop or have stopped.
    pub phase: AttemptPhase,
}

impl Attempt {
    /// An active attempt that is not bound yet, with no recorded admission.
    pub fn new(placement: Placement) -> Self {
        Self {
            number: 0,
            placement,
            admission: None,
            bound_at: None,
            first_bound_at: None,
            phase: AttemptPhase::Active,
        }
    }
}

/// How far an [`Attempt`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttemptPhase {
    /// Its pods are being created and bound, or they run.
    Active,
    /// It has broken, as when a worker failed, and its other workers are being stopped. It stays
    /// charged, keeps its nodes, and gets spares for the ranks that must move.
    Stopping,
    /// Its workers have stopped. The next decision places it again ahead of all waiting gangs, each
    /// rank on its old node if possible, or else makes it wait.
    Stopped,
}

/// What a queue granted a gang when it was placed. It outlasts changes to the queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Admission {
    /// The queue that it is charged to.
    pub queue: Arc<str>,
    /// That queue's `maxTimeLimit` at the time.
    pub max_time_limit: Option<Duration>,
    /// Whether the guarantee had room to keep it from being preempted.
    pub shielded: bool,
    /// Its charge for GPUs, in billionths of a card. The scheduler reports it and never reads it.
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

/// Nodes that are kept for a waiting gang.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Nomination {
    /// How the nodes come free.
    pub kind: NominationKind,
    /// The node of each rank.
    pub nodes: Vec<Arc<str>>,
    /// The id of each gang that was preempted for it, with the number of workers that it keeps.
    pub victims: Vec<(Arc<str>, u32)>,
    /// When it starts at the latest, if time limits and grace periods are kept. `None` while the
    /// nodes drain.
    pub start: Option<Duration>,
}

impl Nomination {
    /// A nomination with no victims and no known start.
    pub fn new(kind: NominationKind, nodes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self {
            kind,
            nodes: nodes.into_iter().map(|node| node.as_ref().into()).collect(),
            victims: Vec::new(),
            start: None,
        }
    }
}

/// How nominated nodes come free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NominationKind {
    /// Gangs have been told to stop. No other gang may use the room.
    Preemption,
    /// Gangs end by themselves. Others may use the room if they end in time.
    Reservation,
}
