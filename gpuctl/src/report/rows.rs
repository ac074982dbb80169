//! Adds the accounts up into rows. The field names are those of `report -o json` and of the CSV.

use std::collections::{BTreeMap, BTreeSet};

use gpu_types::{AccountKey, GpuAccount, Usage};
use jiff::{Timestamp, civil::Date};
use serde::Serialize;

use super::period::Period;
use super::prices::{Price, per_hour};
use super::real_use::{Idle, RealFigures};

const MILLISECONDS_IN_HOUR: f64 = 3_600_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Dimension {
    Month,
    Day,
    Queue,
    Namespace,
    User,
    Type,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        match self {
            Self::Month => "month",
            Self::Day => "day",
            Self::Queue => "queue",
            Self::Namespace => "namespace",
            Self::User => "user",
            Self::Type => "type",
        }
    }

    /// Its value for some use.
    pub fn of(self, day: Date, queue: &str, key: &AccountKey) -> String {
        match self {
            Self::Month => GpuAccount::month_of(day),
            Self::Day => day.to_string(),
            Self::Queue => queue.into(),
            Self::Namespace => key.namespace.clone(),
            Self::User => key.user.clone(),
            Self::Type => key.gpu_type.clone(),
        }
    }
}

/// Which use a report counts. What is `None` does not narrow it.
#[derive(Default)]
pub struct Filter {
    pub queues: Option<BTreeSet<String>>,
    pub namespace: Option<String>,
    pub user: Option<String>,
}

impl Filter {
    pub fn allows(&self, queue: &str, key: &AccountKey) -> bool {
        self.queues.iter().all(|it| it.contains(queue))
            && self.namespace.iter().all(|it| *it == key.namespace)
            && self.user.iter().all(|it| *it == key.user)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub period: Period,
    /// The latest time up to which any queue's use is counted.
    pub counted_until: Option<Timestamp>,
    pub by: Vec<Dimension>,
    /// In the order of their groups.
    pub rows: Vec<Row>,
    pub total: Figures,
    /// Only with a Prometheus.
    #[serde(flatten)]
    pub idle: Option<Idle>,
}

#[derive(Serialize)]
pub struct Row {
    /// Its value for each dimension of the report.
    #[serde(flatten)]
    pub group: BTreeMap<Dimension, String>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    /// The sum of the next two.
    pub gpu_hours: f64,
    pub guaranteed_gpu_hours: f64,
    pub borrowed_gpu_hours: f64,
    /// These two are among the hours above, or among those of earlier days.
    pub preempted_gpu_hours: f64,
    pub failed_gpu_hours: f64,
    pub starts: u64,
    pub wait_seconds: u64,
    pub mean_wait_seconds: Option<u64>,
    /// Only with prices: that of all its hours, and of those that were lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_cost: Option<f64>,
    /// Only with a Prometheus.
    #[serde(flatten)]
    pub real: Option<RealFigures>,
}

#[derive(Default)]
struct Sum {
    usage: Usage,
    cost: f64,
    lost_cost: f64,
}

fn hours(milliseconds: u64) -> f64 {
    milliseconds as f64 / MILLISECONDS_IN_HOUR
}

/// To a millionth, which keeps the noise of floats out of the output.
pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

impl Sum {
    fn add(&mut self, usage: Usage, per_hour: f64) {
        self.usage += usage;
        self.cost += hours(usage.held()) * per_hour;
        self.lost_cost +=
            (hours(usage.lost_to_preemption) + hours(usage.lost_to_failure)) * per_hour;
    }

    fn figures(&self, has_prices: bool) -> Figures {
        let (usage, hours) = (self.usage, |it| rounded(hours(it)));
        Figures {
            gpu_hours: hours(usage.held()),
            guaranteed_gpu_hours: hours(usage.guaranteed),
            borrowed_gpu_hours: hours(usage.borrowed),
            preempted_gpu_hours: hours(usage.lost_to_preemption),
            failed_gpu_hours: hours(usage.lost_to_failure),
            starts: usage.starts,
            wait_seconds: usage.wait_seconds,
            mean_wait_seconds: usage.wait_seconds.checked_div(usage.starts),
            cost: has_prices.then(|| rounded(self.cost)),
            lost_cost: has_prices.then(|| rounded(self.lost_cost)),
            real: None,
        }
    }
}

impl Report {
    /// The error names a type whose price is missing or in doubt.
    pub fn of(
        accounts: &[GpuAccount],
        period: Period,
        by: &[Dimension],
        filter: &Filter,
        prices: &[Price],
    ) -> Result<Self, String> {
        let mut seen = BTreeSet::new();
        let by = Vec::from_iter(by.iter().copied().filter(|it| seen.insert(*it)));
        let accounts = (accounts.iter().map(|it| &it.spec)).filter(|it| period.contains(it.day));
        let (mut sums, mut total) = (BTreeMap::<Vec<String>, Sum>::new(), Sum::default());
        let (has_prices, mut of_type) = (!prices.is_empty(), BTreeMap::new());
        for account in accounts.clone() {
            for entry in
                (account.entries.iter()).filter(|it| filter.allows(&account.queue, &it.key))
            {
                let gpu_type = &entry.key.gpu_type;
                if has_prices && !of_type.contains_key(gpu_type) {
                    of_type.insert(gpu_type, per_hour(prices, gpu_type)?);
                }
                let price = of_type.get(gpu_type).copied().unwrap_or_default();
                let group = by
                    .iter()
                    .map(|it| it.of(account.day, &account.queue, &entry.key));
                sums.entry(group.collect())
                    .or_default()
                    .add(entry.usage, price);
                total.add(entry.usage, price);
            }
        }
        let row = |(group, sum): (Vec<String>, Sum)| Row {
            group: by.iter().copied().zip(group).collect(),
            figures: sum.figures(has_prices),
        };
        Ok(Self {
            period,
            counted_until: accounts.map(|it| it.until.0).max(),
            rows: sums.into_iter().map(row).collect(),
            total: total.figures(has_prices),
            idle: None,
            by,
        })
    }
}
