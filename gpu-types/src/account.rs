//! The GpuAccount resource. Comments on its fields are what `kubectl explain` prints.

// The derive repeats `printcolumn(type_ = ..)` by design.
#![expect(clippy::duplicated_attributes)]

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{MONTH_LABEL, QUEUE_LABEL};

/// What the workloads of one queue used on one day, in UTC. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpucloud.dev",
    version = "v1",
    kind = "GpuAccount",
    derive = "PartialEq",
    doc = "One queue's use of GPUs on one day. `gpuctl report` adds these up.",
    printcolumn(name = "Queue", type_ = "string", json_path = ".spec.queue"),
    printcolumn(name = "Day", type_ = "string", json_path = ".spec.day"),
    printcolumn(name = "Until", type_ = "string", json_path = ".spec.until")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GpuAccountSpec {
    /// The queue that was charged.
    pub queue: String,

    /// The day, such as 2027-01-31.
    #[schemars(with = "String")]
    pub day: Date,

    /// All of the queue's use before this time is counted, and none after it.
    pub until: Time,

    /// One entry for each namespace, user and GPU type. Past 1,000, further namespaces and users are
    /// both written as (others).
    #[serde(default)]
    pub entries: Vec<AccountEntry>,

    /// The GPU-milliseconds within the queue's guarantee in each hour, from midnight.
    #[serde(default)]
    #[schemars(with = "Vec<i64>")]
    pub guaranteed_by_hour: Vec<u64>,

    /// The GPU-milliseconds beyond the queue's guarantee in each hour.
    #[serde(default)]
    #[schemars(with = "Vec<i64>")]
    pub borrowed_by_hour: Vec<u64>,
}

/// What one user had of one GPU type in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AccountEntry {
    /// Whose use it is.
    #[serde(flatten)]
    pub key: AccountKey,
    /// How much.
    #[serde(flatten)]
    pub usage: Usage,
}

/// What the entries of a GpuAccount are told apart by.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct AccountKey {
    /// The namespace of the workloads.
    pub namespace: String,
    /// Who submitted the workloads. It is empty where that was not recorded.
    #[serde(default)]
    pub user: String,
    /// The type of the GPUs, or their vendor where a node names no type.
    #[serde(rename = "type")]
    pub gpu_type: String,
}

/// Amounts of GPU time and of waiting. A part of a card counts as that part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// GPU-milliseconds within the queue's guarantee.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "Option<i64>")]
    pub guaranteed: u64,
    /// GPU-milliseconds beyond the queue's guarantee.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "Option<i64>")]
    pub borrowed: u64,
    /// GPU-milliseconds, of this day or earlier ones, whose work an eviction undid on this day.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "Option<i64>")]
    pub lost_to_preemption: u64,
    /// GPU-milliseconds whose work the failure of a worker or a node undid on this day.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "Option<i64>")]
    pub lost_to_failure: u64,
    /// How often a workload left the pending queue and started.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "Option<i64>")]
    pub starts: u64,
    /// How long the workloads that started had waited, in all.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "Option<i64>")]
    pub wait_seconds: u64,
}

fn is_zero(amount: &u64) -> bool {
    *amount == 0
}

impl Usage {
    /// GPU-milliseconds in all.
    pub fn held(self) -> u64 {
        self.guaranteed.saturating_add(self.borrowed)
    }

    /// What has been added since it was `earlier`.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(self, other: Self, both: fn(u64, u64) -> u64) -> Self {
        Self {
            guaranteed: both(self.guaranteed, other.guaranteed),
            borrowed: both(self.borrowed, other.borrowed),
            lost_to_preemption: both(self.lost_to_preemption, other.lost_to_preemption),
            lost_to_failure: both(self.lost_to_failure, other.lost_to_failure),
            starts: both(self.starts, other.starts),
            wait_seconds: both(self.wait_seconds, other.wait_seconds),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = self.combine(more, u64::saturating_add);
    }
}

impl GpuAccount {
    /// How many entries keep their own namespace and user. That bounds an account's size.
    pub const MAX_ENTRIES: usize = 1000;
    /// The namespace and the user of all further entries.
    pub const OTHERS: &str = "(others)";
    /// The most bytes of a user's name that are kept.
    pub const MAX_USER: usize = 253;
    /// How many whole months are kept before the present one.
    pub const KEPT_MONTHS: i32 = 13;

    /// An account with nothing in it, for the day of `time`.
    pub fn open(queue: &str, time: Timestamp) -> Self {
        let day = Self::day_of(time);
        let spec = GpuAccountSpec {
            queue: queue.into(),
            day,
            until: Time(time),
            entries: Vec::new(),
            guaranteed_by_hour: Vec::new(),
            borrowed_by_hour: Vec::new(),
        };
        let mut account = Self::new(&format!("{queue}.{day}"), spec);
        let labels = [
            (QUEUE_LABEL, queue.into()),
            (MONTH_LABEL, Self::month_of(day)),
        ];
        (account.labels_mut()).extend(labels.map(|(key, value)| (key.into(), value)));
        account
    }

    /// The day to which use at `time` is booked.
    pub fn day_of(time: Timestamp) -> Date {
        TimeZone::UTC.to_datetime(time).date()
    }

    /// The value of [`MONTH_LABEL`] for a day.
    pub fn month_of(day: Date) -> String {
        day.strftime("%Y-%m").to_string()
    }

    /// The first day whose accounts are still kept on `today`.
    pub fn oldest_day(today: Date) -> Date {
        today
            .first_of_month()
            .saturating_sub(Self::KEPT_MONTHS.months())
    }

    /// Adds use within one `hour` of its day.
    pub fn add(&mut self, hour: usize, usages: impl IntoIterator<Item = (AccountKey, Usage)>) {
        let spec = &mut self.spec;
        let entries = spec.entries.drain(..).map(|it| (it.key, it.usage));
        let (mut entries, mut sum) = (BTreeMap::from_iter(entries), Usage::default());
        for (mut key, usage) in usages {
            if entries.len() >= Self::MAX_ENTRIES && !entries.contains_key(&key) {
                (key.namespace, key.user) = (Self::OTHERS.into(), Self::OTHERS.into());
            }
            *entries.entry(key).or_default() += usage;
            sum += usage;
        }
        let entries = entries.into_iter();
        spec.entries = Vec::from_iter(entries.map(|(key, usage)| AccountEntry { key, usage }));
        for (hours, more) in [
            (&mut spec.guaranteed_by_hour, sum.guaranteed),
            (&mut spec.borrowed_by_hour, sum.borrowed),
        ] {
            hours.resize(hours.len().max(hour + 1), 0);
            hours[hour] = hours[hour].saturating_add(more);
        }
    }
}
