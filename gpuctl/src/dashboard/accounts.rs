//! What a page asks of the accounts: the report, its CSV, and each queue's use by hour. All of it blocks.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use clap::ValueEnum;
use gpu_types::GpuAccount;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Shared, http::Query};
use crate::output::BadUsage;
use crate::report::{self, Dimension, Filter, Period, Price, Report, Since};

const HOUR: i64 = 3600;
const MAX_HOURS: i64 = 31 * 24;

fn read(shared: &Shared, period: Period) -> anyhow::Result<Vec<GpuAccount>> {
    let cluster = &shared.cluster;
    match cluster.block_on(report::read(cluster, period)) {
        Err(failure) if failure.is_forbidden() => {
            bail!("the accounts are hidden from you; the role gpujob-accounts-viewer shows them")
        }
        read => read.context("cannot read the accounts"),
    }
}

/// The period, and the dimensions of the rows, of which there is at least one.
fn terms(query: &Query) -> anyhow::Result<(Period, Vec<Dimension>)> {
    let since = query.parsed("since", str::parse)?;
    let until = query.optional("until", |it| it.parse().map_err(|_| "give a date".into()))?;
    let by = query.parsed("by", |all| {
        all.split(',')
            .map(|it| Dimension::from_str(it, true))
            .collect()
    })?;
    Ok((
        Period::new(since, until, report::today()).map_err(BadUsage)?,
        by,
    ))
}

/// Those of the link, or else those of the command line.
fn prices(shared: &Shared, query: &Query) -> Result<Vec<Price>, String> {
    let parse = |text: &str| {
        text.parse()
            .map_err(|rule| format!("{text} is no price: {rule}"))
    };
    match query.get("price") {
        Some(_) => query.all("price").map(parse).collect(),
        None => shared.prices.iter().map(|it| parse(it)).collect(),
    }
}

/// Adds real use as the command does, if there is a Prometheus and the page asks for it.
fn add_real_use(
    shared: &Shared,
    query: &Query,
    report: &mut Report,
    prices: &[Price],
) -> anyhow::Result<Option<String>> {
    match (&shared.prometheus, query.get("realUse")) {
        (Some(prometheus), Some("true")) => {
            shared
                .cluster
                .block_on(report.add_real_use(prometheus, &Filter::default(), prices))
        }
        _ => Ok(None),
    }
}

/// The report, and the same by day for its first dimension. Bad prices leave out only the costs, and a
/// Prometheus that fails only the real use.
pub fn report(shared: &Shared, query: &Query) -> anyhow::Result<Value> {
    let (period, by) = terms(query)?;
    let accounts = read(shared, period)?;
    let of = |by: &[_], prices: &[_]| Report::of(&accounts, period, by, &Filter::default(), prices);
    let priced = prices(shared, query).and_then(|it| Ok((of(&by, &it)?, it)));
    let problem = priced.as_ref().err().cloned();
    let (mut report, prices) = match priced {
        Ok(priced) => priced,
        Err(_) => (of(&by, &[]).map_err(BadUsage)?, Vec::new()),
    };
    let unmeasured = add_real_use(shared, query, &mut report, &prices)
        .unwrap_or_else(|error| Some(format!("{error:#}")));
    let daily = of(&[Dimension::Day, by[0]], &[]).map_err(BadUsage)?.rows;
    let daily = daily.iter().map(|it| {
        (
            &it.group[&Dimension::Day],
            &it.group[&by[0]],
            it.figures.gpu_hours,
        )
    });
    Ok(
        json!({"report": report, "daily": Vec::from_iter(daily), "usualPrices": shared.prices, "priceProblem": problem,
            "realUseProblem": unmeasured}),
    )
}

/// A name for the file, and what `gpuctl report -o csv` prints.
pub fn csv(shared: &Shared, query: &Query) -> anyhow::Result<(String, Vec<u8>)> {
    let ((period, by), prices) = (terms(query)?, prices(shared, query).map_err(BadUsage)?);
    let report = Report::of(
        &read(shared, period)?,
        period,
        &by,
        &Filter::default(),
        &prices,
    );
    let (mut report, mut text) = (report.map_err(BadUsage)?, Vec::new());
    add_real_use(shared, query, &mut report, &prices)?;
    report.write_csv(&mut text)?;
    Ok((
        format!("gpu-hours-{}-to-{}.csv", period.since, period.until),
        text,
    ))
}

/// The mean cards of each queue in each of the last so many hours, of which the present one is the last.
pub fn hours(shared: &Shared, query: &Query) -> anyhow::Result<Value> {
    let length = query.parsed("hours", |text| {
        let number = text.parse().ok().filter(|it| (1..=MAX_HOURS).contains(it));
        number.ok_or_else(|| format!("give a number from 1 to {MAX_HOURS}"))
    })?;
    let start = (Timestamp::now().as_second() / HOUR + 1 - length) * HOUR;
    let since = Since::Day(GpuAccount::day_of(Timestamp::from_second(start)?));
    let accounts = read(
        shared,
        Period::new(since, None, report::today()).map_err(BadUsage)?,
    )?;
    let mut queues = BTreeMap::new();
    for (queue, hours) in report::hourly(&accounts) {
        let [mut guaranteed, mut borrowed] = [(); 2].map(|()| vec![0.0; length as usize]);
        for hour in hours {
            let at = (hour.start.as_second() - start).div_euclid(HOUR);
            if (0..length).contains(&at) {
                (guaranteed[at as usize], borrowed[at as usize]) = (hour.guaranteed, hour.borrowed);
            }
        }
        queues.insert(
            queue,
            json!({"guaranteed": guaranteed, "borrowed": borrowed}),
        );
    }
    Ok(json!({"start": start, "length": length, "queues": queues}))
}
