//! Sets real use beside a report's GPU-hours, and lists the workloads that held idle cards.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use gpu_types::{AccountKey, GpuAccount};
use serde::Serialize;

use super::prices::{Price, per_hour};
use super::rows::{Figures, Filter, Report, rounded};
use crate::output::{self, BadUsage};
use crate::utilization::{IdleRule, Prometheus, RealUse};

/// How many workloads the table names. JSON has all.
const MAX_LISTED: usize = 20;

/// What became of some GPU-hours. Where none of them is measured, only that is known.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RealFigures {
    pub busy_gpu_hours: Option<f64>,
    pub idle_gpu_hours: Option<f64>,
    pub not_measured_gpu_hours: f64,
    /// The busy hours among those that are measured.
    pub busy_percent: Option<f64>,
    /// Only with prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_cost: Option<Option<f64>>,
}

/// The workloads that held idle cards, those with the most idle hours first.
#[derive(Serialize)]
pub struct Idle {
    #[serde(rename = "idleWorkloads")]
    workloads: Vec<IdleWorkload>,
    #[serde(skip)]
    rule: IdleRule,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IdleWorkload {
    namespace: String,
    name: String,
    queue: String,
    user: String,
    measured_gpu_hours: f64,
    busy_gpu_hours: f64,
    idle_gpu_hours: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    idle_cost: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    real: RealUse,
    idle_cost: f64,
}

impl Sum {
    fn add(&mut self, more: Self) {
        self.real += more.real;
        self.idle_cost += more.idle_cost;
    }

    /// Prometheus sees pods to the minute, so it may have a little more than the accounts, which are right.
    fn at_most(self, gpu_hours: f64) -> Self {
        let factor = (gpu_hours / self.real.measured).min(1.0);
        Self {
            real: self.real.times(factor),
            idle_cost: self.idle_cost * factor,
        }
    }

    fn set_beside(self, figures: &mut Figures) {
        let percent = self.real.percent();
        let if_measured = |value| percent.and(Some(rounded(value)));
        figures.real = Some(RealFigures {
            busy_gpu_hours: if_measured(self.real.busy),
            idle_gpu_hours: if_measured(self.real.idle),
            not_measured_gpu_hours: rounded((figures.gpu_hours - self.real.measured).max(0.0)),
            busy_percent: percent.map(rounded),
            idle_cost: figures.cost.and(Some(if_measured(self.idle_cost))),
        });
    }
}

impl Report {
    /// `filter` and `prices` are those that the report was made with. Returns why nothing is measured,
    /// if Prometheus lacks the series. After an error the report is as it was.
    pub async fn add_real_use(
        &mut self,
        prometheus: &Prometheus,
        filter: &Filter,
        prices: &[Price],
    ) -> anyhow::Result<Option<String>> {
        let history = (prometheus.history(self.period.since..=self.period.until)).await?;
        let lack = if history.is_empty() && !self.rows.is_empty() {
            Some(format!(
                "{prometheus} has no gpujob_pod_gpus {}: have it scrape the operator, as with the chart's metrics.serviceMonitor",
                self.period
            ))
        } else if !history.is_empty() && history.values().all(|it| it.real.measured == 0.0) {
            Some(prometheus.has_no_cards())
        } else {
            None
        };
        let rows = self.rows.iter().enumerate();
        let rows = rows.map(|(at, row)| {
            (
                Vec::from_iter(self.by.iter().map(|it| &row.group[it]).cloned()),
                at,
            )
        });
        let rows = HashMap::<_, _>::from_iter(rows);
        let mut sums = vec![Sum::default(); rows.len()];
        let mut workloads = BTreeMap::<_, (Sum, f64)>::new();
        for ((day, it), used) in &history {
            let key = |namespace: &str, user: &str| AccountKey {
                namespace: namespace.into(),
                user: user.into(),
                gpu_type: it.r#type.clone(),
            };
            let row_of = |key: &AccountKey| {
                let group = Vec::from_iter(self.by.iter().map(|by| by.of(*day, &it.queue, key)));
                rows.get(&group).filter(|_| filter.allows(&it.queue, key))
            };
            let (own, others) = (key(&it.namespace, &it.user), GpuAccount::OTHERS);
            let Some(&row) = row_of(&own).or_else(|| row_of(&key(others, others))) else {
                continue;
            };
            let price = match prices {
                [] => 0.0,
                _ => per_hour(prices, &it.r#type).map_err(BadUsage)?,
            };
            let sum = Sum {
                real: used.real,
                idle_cost: used.real.idle * price,
            };
            sums[row].add(sum);
            let workload = workloads.entry([&it.namespace, &it.workload, &it.queue, &it.user]);
            let (all, idle_time) = workload.or_default();
            all.add(sum);
            *idle_time += used.idle_time;
        }

        let mut total = Sum::default();
        for (row, sum) in self.rows.iter_mut().zip(sums) {
            let sum = sum.at_most(row.figures.gpu_hours);
            sum.set_beside(&mut row.figures);
            total.add(sum);
        }
        total.set_beside(&mut self.total);

        let rule = prometheus.rule;
        workloads.retain(|_, (_, hours)| (*hours * 3600.0).round() >= rule.lasting.as_secs_f64());
        let mut workloads = Vec::from_iter(workloads.into_iter().map(|(names, (sum, _))| {
            let [namespace, name, queue, user] = names.map(String::clone);
            IdleWorkload {
                namespace,
                name,
                queue,
                user,
                measured_gpu_hours: rounded(sum.real.measured),
                busy_gpu_hours: rounded(sum.real.busy),
                idle_gpu_hours: rounded(sum.real.idle),
                idle_cost: self.total.cost.and(Some(rounded(sum.idle_cost))),
            }
        }));
        workloads.sort_by(|a, b| b.idle_gpu_hours.total_cmp(&a.idle_gpu_hours));
        self.idle = Some(Idle { workloads, rule });
        Ok(lack)
    }
}

impl RealFigures {
    /// The heading and the text of each of its columns in the table.
    pub(super) fn cells(self) -> impl Iterator<Item = (&'static str, String)> {
        let text = |value: Option<f64>| value.map_or("-".into(), |it| format!("{it:.2}"));
        let percent = self
            .busy_percent
            .map_or("-".into(), |it| format!("{it:.0}%"));
        let cells = [
            ("BUSY", text(self.busy_gpu_hours)),
            ("IDLE", text(self.idle_gpu_hours)),
            ("NOT-MEASURED", text(Some(self.not_measured_gpu_hours))),
            ("USE", percent),
        ];
        (cells.into_iter()).chain(self.idle_cost.map(|it| ("IDLE-COST", text(it))))
    }
}

impl Idle {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (rule, Some(first)) = (self.rule, self.workloads.first()) else {
            return writeln!(out, "\nNo workload had a measured card {}.", self.rule);
        };
        writeln!(
            out,
            "\nWorkloads with cards that were {rule} or more, in GPU-hours:"
        )?;
        let rows = self.workloads.iter().take(MAX_LISTED).map(|it| {
            let [namespace, name, queue, user] =
                [&it.namespace, &it.name, &it.queue, &it.user].map(String::clone);
            let cost = it.idle_cost.unwrap_or(0.0);
            let figures = [
                it.measured_gpu_hours,
                it.busy_gpu_hours,
                it.idle_gpu_hours,
                cost,
            ];
            let [measured, busy, idle, cost] = figures.map(|it| format!("{it:.2}"));
            [namespace, name, queue, user, measured, busy, idle, cost]
        });
        let heading = [
            "NAMESPACE",
            "WORKLOAD",
            "QUEUE",
            "USER",
            "MEASURED",
            "BUSY",
            "IDLE",
            "+IDLE-COST",
        ];
        let format = first
            .idle_cost
            .map_or(output::Format::Table, |_| output::Format::Wide);
        output::table_for(format, out, heading, rows)?;
        match self.workloads.len().saturating_sub(MAX_LISTED) {
            0 => Ok(()),
            more => writeln!(out, "and {more} more, which -o json lists"),
        }
    }
}
