//! How times and lists of nodes are spelt in every record.

use std::{iter::repeat_n, time::Duration};

use gpu_types::GpuJobSpec;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::{Deserialize, Serialize};

/// The value of the key `v` in the records that this release writes.
pub(super) const VERSION: u32 = 1;

/// A time since the Unix epoch as a status holds it, which is in whole seconds.
pub fn to_time(time: Duration) -> Time {
    let seconds = time.as_secs().try_into().unwrap_or(i64::MAX);
    Time(Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX))
}

/// The time since the Unix epoch, in whole seconds.
pub fn from_time(time: &Time) -> Duration {
    Duration::from_secs(time.0.as_second().try_into().unwrap_or(0))
}

/// Stored seconds, capped so that adding to them cannot overflow.
pub(super) fn from_seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds.min(i64::MAX.unsigned_abs()))
}

/// The node of each rank, as runs of consecutive ranks: a node, and how many are on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct NodeRuns(Vec<(String, u32)>);

impl NodeRuns {
    pub fn new<T>(ranks: &[T], node: impl Fn(&T) -> &str) -> Self {
        let runs = ranks.chunk_by(|a, b| node(a) == node(b));
        let runs = runs.map(|run| (node(&run[0]).to_owned(), run.len() as u32));
        Self(runs.collect())
    }

    /// How many ranks there are. `None` if that is more than any gang has.
    pub fn ranks(&self) -> Option<u32> {
        let mut counts = self.0.iter().map(|(_, count)| *count);
        let ranks = counts.try_fold(0, u32::checked_add);
        ranks.filter(|ranks| *ranks <= GpuJobSpec::MAX_WORKERS)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        let runs = self.0.iter();
        runs.flat_map(|(node, count)| repeat_n(node.as_str(), *count as usize))
    }
}
