//! What a constraint consists of, and what it is shown.

use gpu_types::cluster::Node;

use crate::{
    cluster::{Cluster, Host, Need, Room},
    placement::fit::{Fit, Rules, When},
};

/// A constraint. It sets `words`, and `accepts` or `slots` or both.
pub struct Filter {
    /// Whether a node that it refuses may be accepted once pods end or the node recovers.
    pub is_temporary: bool,
    /// Judges the Node object alone. The answer is cached until the node changes.
    pub accepts: fn(&Rules, &Node) -> bool,
    /// How many workers the node takes beside its pods. Any number from `most` up means no limit.
    pub slots: fn(&Candidate, most: u64) -> u64,
    /// Which of several causes left the node only this many slots. It is handed back for wording.
    pub cause: fn(&Candidate, slots: u64) -> u16,
    /// Words that follow "3 nodes" or "is", for nodes that take no worker, or no more.
    pub words: fn(&Case) -> String,
}

impl Filter {
    /// The defaults of a constraint that no waiting satisfies.
    pub const PERMANENT: Self = Self {
        is_temporary: false,
        accepts: |_, _| true,
        slots: |_, most| most,
        cause: |_, _| 0,
        words: |_| "ruled out".into(),
    };

    /// The defaults of a constraint that waiting may satisfy.
    pub const TEMPORARY: Self = Self {
        is_temporary: true,
        ..Self::PERMANENT
    };
}

/// A host, and the worker that might go there.
pub struct Candidate<'a> {
    pub fit: &'a Fit,
    pub need: &'a Need,
    pub host: &'a Host,
    /// What is free on the host, or all that it has unless the question is about `now`.
    pub room: &'a Room,
    pub now: bool,
    pub cluster: &'a Cluster,
}

/// An obstacle that is to be put into words.
pub struct Case<'a> {
    pub fit: &'a Fit,
    pub rules: &'a Rules,
    pub when: When,
    /// Whether the nodes take some workers, and the obstacle only keeps them from taking more.
    pub is_limit: bool,
    /// See [`Filter::cause`].
    pub cause: u16,
    pub example: Example<'a>,
    pub cluster: &'a Cluster,
}

/// Finds a node that has the obstacle, which may take a scan.
pub type Example<'a> = &'a dyn Fn() -> Option<&'a Node>;

impl Case<'_> {
    /// The words for nodes that take no worker, or those for nodes that take no more.
    pub fn either(&self, refusal: &str, limit: &str) -> String {
        if self.is_limit { limit } else { refusal }.into()
    }

    /// The word that an amount has before it when the question is about now.
    pub fn free(&self) -> &str {
        if self.when == When::Now { " free" } else { "" }
    }
}

/// How many times `each` fits into `free`, or else `most` if at least that many times.
#[inline(always)]
pub fn times(each: u64, free: u64, most: u64) -> u64 {
    // Dividing is slow, and seldom changes the count.
    match each.saturating_mul(most) <= free && each < u64::MAX {
        true => most,
        false => free / each,
    }
}
