//! `gpuctl list --watch`: the table, and then a line for each workload that comes, changes or goes.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures::StreamExt;
use gpu_types::GpuJob;
use jiff::Timestamp;
use kube::api::{WatchEvent, WatchParams};
use kube::core::Request;
use serde_json::{Value, json};

use super::{Arguments, Row, gpujobs, others, row};
use crate::cluster::{self, Cluster, Failure, Kind};
use crate::jobs::OUTAGE;
use crate::output::{self, Format};

/// How often all is listed again. Only GpuJobs are watched, so this is how late other workloads' changes show.
const RELIST: Duration = Duration::from_secs(10);

/// The headings of the columns that change as time passes, which is not worth a line.
const CLOCKS: [&str; 2] = ["+RAN", "AGE"];

/// Positions in a [`Row`].
const PHASE: usize = 2;
const MESSAGE: usize = 13;

struct Printer<'a> {
    arguments: &'a Arguments,
    /// The last row of each workload, by namespace and name.
    shown: BTreeMap<[String; 2], Row>,
    /// The widest cell of each column so far. Empty until the heading is printed.
    widths: Vec<usize>,
}

pub(super) fn run(
    cluster: &Cluster,
    arguments: &Arguments,
    namespace: Option<&str>,
) -> anyhow::Result<ExitCode> {
    let mut printer = Printer {
        arguments,
        shown: BTreeMap::new(),
        widths: Vec::new(),
    };
    let mut answered = None;
    loop {
        let read = || {
            anyhow::Ok((
                gpujobs(cluster, arguments, namespace, answered.is_none())?,
                others::read(cluster, arguments, namespace)?,
            ))
        };
        let ((jobs, version), others) = match read() {
            Ok(read) => read,
            Err(error) => {
                let passes = error.downcast_ref().is_some_and(Failure::is_transient);
                if !passes || answered.is_none_or(|at: Instant| at.elapsed() > OUTAGE) {
                    return Err(error);
                }
                std::thread::sleep(Duration::from_secs(1));
                continue;
            }
        };
        let (began, now) = (*answered.insert(Instant::now()), Timestamp::now());
        let jobs = jobs.into_iter().filter_map(|it| Some((row_of(&it)?, it)));
        let all =
            Vec::from_iter(jobs.chain(others.iter().map(|it| (others::row(it, now), json!(it)))));
        let printed = printer.show_all(all).and_then(|()| {
            let watch = async {
                tokio::time::timeout(RELIST, printer.watch(cluster, namespace, &version)).await
            };
            cluster.block_on(watch).unwrap_or(Ok(()))
        });
        match printed {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            printed => printed?,
        }
        // A watch that is refused, or has nothing to watch, ends at once.
        std::thread::sleep((RELIST / 5).saturating_sub(began.elapsed()));
    }
}

fn row_of(job: &Value) -> Option<Row> {
    Some(row(&cluster::decode::<GpuJob>(job)?, Timestamp::now()))
}

fn key(row: &Row) -> [String; 2] {
    [row[0].clone(), row[1].clone()]
}

impl Printer<'_> {
    async fn watch(
        &mut self,
        cluster: &Cluster,
        namespace: Option<&str>,
        version: &str,
    ) -> io::Result<()> {
        let parameters = WatchParams {
            label_selector: self.arguments.job_selector(),
            ..WatchParams::default()
        };
        let request = Request::new(Kind::JOB.path(namespace)).watch(&parameters, version);
        let Some(request) = request.ok().filter(|_| !version.is_empty()) else {
            return Ok(());
        };
        let Ok(events) = cluster.client().request_events::<Value>(request).await else {
            return Ok(());
        };
        let mut events = pin!(events);
        while let Some(Ok(event)) = events.next().await {
            let (mut job, exists) = match event {
                WatchEvent::Added(job) | WatchEvent::Modified(job) => (job, true),
                WatchEvent::Deleted(job) => (job, false),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(_) => break,
            };
            cluster::drop_managed_fields(&mut job);
            match Some(&job)
                .filter(|it| self.arguments.shows(it))
                .and_then(row_of)
            {
                Some(row) if exists => self.show(row, &job)?,
                Some(row) => self.show_gone(&key(&row))?,
                None => {}
            }
        }
        Ok(())
    }

    fn show_all(&mut self, all: Vec<(Row, Value)>) -> io::Result<()> {
        if self.widths.is_empty() {
            let heading = self
                .arguments
                .heading()
                .map(|it| it.trim_start_matches('+').to_owned());
            self.widths = Vec::from_iter(heading.iter().map(String::len));
            self.widths[PHASE] = "Succeeded".len();
            all.iter().for_each(|(row, _)| self.widen(row));
            self.print(&heading, None)?;
        }
        let mut gone = self.shown.clone();
        for (row, data) in all {
            gone.remove(&key(&row));
            self.show(row, &data)?;
        }
        gone.keys().try_for_each(|key| self.show_gone(key))
    }

    fn show(&mut self, row: Row, data: &Value) -> io::Result<()> {
        let last = self.shown.insert(key(&row), row.clone());
        let heading = self.arguments.heading();
        let is_same = |last: Row| {
            (0..row.len()).all(|at| CLOCKS.contains(&heading[at]) || last[at] == row[at])
        };
        match last.is_some_and(is_same) {
            true => Ok(()),
            false => self.print(&row, Some(data)),
        }
    }

    fn show_gone(&mut self, key: &[String; 2]) -> io::Result<()> {
        let Some(mut row) = self.shown.remove(key) else {
            return Ok(());
        };
        (row[PHASE], row[MESSAGE]) = ("Deleted".into(), String::new());
        self.print(
            &row,
            Some(&json!({"namespace": key[0], "name": key[1], "deleted": true})),
        )
    }

    fn widen(&mut self, row: &Row) {
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    /// A heading has no `data`.
    fn print(&mut self, row: &Row, data: Option<&Value>) -> io::Result<()> {
        let (format, out) = (self.arguments.output, &mut io::stdout().lock());
        match (format, data) {
            (Format::Json | Format::Yaml, None) => Ok(()),
            (Format::Json, Some(data)) => output::json(out, data),
            (Format::Yaml, Some(data)) => {
                writeln!(out, "---").and_then(|()| output::yaml(out, data))
            }
            (Format::Table | Format::Wide, _) => {
                self.widen(row);
                let cells = row.iter().zip(&self.widths).zip(self.arguments.heading());
                let cells =
                    cells.filter(|(_, name)| format == Format::Wide || !name.starts_with('+'));
                let cells =
                    cells.map(|((cell, width), _)| format!("{:width$}", output::printable(cell)));
                writeln!(out, "{}", Vec::from_iter(cells).join("  ").trim_end())
            }
        }
    }
}
