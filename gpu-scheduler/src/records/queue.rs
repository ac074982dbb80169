//! What a GpuQueue's status records of its usage.

use std::{collections::BTreeMap, time::Duration};

use gpu_types::{GpuQueue, RecentUse, cluster};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::values::{from_time, to_time};

const BILLION: u128 = 1_000_000_000;

/// A queue's average usage at a time, and its usage since. The present average follows from the two.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RecordedUse {
    /// The average of each resource, in whole units.
    pub average: BTreeMap<String, f64>,
    /// What it has used of each since, in billionths.
    pub usage: BTreeMap<String, u128>,
    /// When the average was taken, since the Unix epoch.
    pub at: Duration,
}

/// Reads `status.recentUse` and `status.usage`, leaving out amounts that do not parse.
pub fn recent_use(queue: &GpuQueue) -> Option<RecordedUse> {
    let status = queue.status.as_ref()?;
    let recent = status.recent_use.as_ref()?;
    let units = |(name, billionths)| (name, billionths as f64 / BILLION as f64);
    Some(RecordedUse {
        average: billionths(&recent.average).map(units).collect(),
        usage: billionths(&status.usage).collect(),
        at: from_time(&recent.at),
    })
}

fn billionths(amounts: &BTreeMap<String, Quantity>) -> impl Iterator<Item = (String, u128)> {
    amounts.iter().filter_map(|(name, amount)| {
        let amount: cluster::Quantity = amount.0.parse().ok()?;
        Some((name.clone(), amount.billionths()))
    })
}

/// `status.recentUse` for an average in whole units, which is stored to the thousandth.
pub fn encode_recent_use(average: &BTreeMap<String, f64>, at: Duration) -> RecentUse {
    let average = average.iter().map(|(name, units)| {
        let thousandths = (units * 1000.0).round() as u128;
        let billionths = thousandths.saturating_mul(BILLION / 1000);
        (name.clone(), quantity(billionths))
    });
    RecentUse::new(to_time(at), average.collect())
}

/// An amount for a status: exact, and as a person would write it.
pub fn quantity(billionths: u128) -> Quantity {
    let (units, part) = (billionths / BILLION, billionths % BILLION);
    let suffixes = [("Ti", 40), ("Gi", 30), ("Mi", 20)];
    let suffix = suffixes
        .into_iter()
        .find(|(_, bits)| units > 0 && units.is_multiple_of(1 << bits));
    Quantity(match (part, suffix) {
        (0, Some((suffix, bits))) => format!("{}{suffix}", units >> bits),
        (0, None) => units.to_string(),
        _ => format!("{units}.{part:09}").trim_end_matches('0').into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recent_use_is_written_and_read() {
        let stored = serde_json::json!({"at": "1970-01-01T00:01:40Z", "average": {"gpu": "2.5"}});
        let (average, at) = ([("gpu".into(), 2.5)].into(), Duration::from_secs(100));
        assert_eq!(serde_json::json!(encode_recent_use(&average, at)), stored);

        let status = serde_json::json!({"recentUse": stored, "usage": {"gpu": "4", "cpu": "x"}});
        let mut queue = GpuQueue::new("q", Default::default());
        queue.status = serde_json::from_value(status).unwrap();
        let usage = [("gpu".into(), 4 * BILLION)].into();
        assert_eq!(recent_use(&queue), Some(RecordedUse { average, usage, at }));
    }

    #[test]
    fn amounts_are_exact_and_short() {
        for (billionths, text) in [
            (0, "0"),
            (BILLION / 7, "0.142857142"),
            (10 * BILLION + BILLION / 4, "10.25"),
            (1000 * BILLION, "1000"),
            ((48 << 30) * BILLION, "48Gi"),
        ] {
            assert_eq!(quantity(billionths).0, text);
            assert_eq!(
                text.parse::<cluster::Quantity>().unwrap().billionths(),
                billionths
            );
        }
    }
}
