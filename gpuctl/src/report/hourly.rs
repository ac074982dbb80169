//! Each queue's use hour by hour, for charts.

use std::collections::BTreeMap;

use gpu_types::GpuAccount;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde::Serialize;

/// The cards that a queue's own workloads held on average during one hour, or during as much of it as has passed.
#[derive(Clone, Copy, Serialize)]
pub struct Hour {
    pub start: Timestamp,
    pub guaranteed: f64,
    pub borrowed: f64,
}

/// By queue, the hours in which it used any, in order.
pub fn hourly(accounts: &[GpuAccount]) -> BTreeMap<&str, Vec<Hour>> {
    let counted_until = accounts.iter().map(|it| it.spec.until.0).max();
    let mut queues = BTreeMap::<_, Vec<Hour>>::new();
    for account in accounts.iter().map(|it| &it.spec) {
        // A queue that is in use is counted up to a minute or so less far than the latest.
        let lags =
            |it: &Timestamp| it.duration_since(account.until.0) <= SignedDuration::from_mins(2);
        let until = counted_until
            .filter(|it| !lags(it))
            .unwrap_or(account.until.0);
        let amounts = account
            .guaranteed_by_hour
            .iter()
            .zip(&account.borrowed_by_hour);
        let hours = (0..24).zip(amounts).filter(|(_, it)| *it != (&0, &0));
        let hours = hours.filter_map(|(hour, (guaranteed, borrowed))| {
            let start = TimeZone::UTC
                .to_timestamp(account.day.at(hour, 0, 0, 0))
                .ok()?;
            let milliseconds = until
                .duration_since(start)
                .as_millis()
                .clamp(1000, 3_600_000) as f64;
            Some(Hour {
                start,
                guaranteed: *guaranteed as f64 / milliseconds,
                borrowed: *borrowed as f64 / milliseconds,
            })
        });
        queues.entry(&*account.queue).or_default().extend(hours);
    }
    queues
        .values_mut()
        .for_each(|it| it.sort_by_key(|it| it.start));
    queues
}
