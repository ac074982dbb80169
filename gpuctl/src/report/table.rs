//! A report as a table for people.

use std::io::{self, Write};

use jiff::SignedDuration;

use super::rows::{Figures, Report};
use crate::output::printable;

/// What stands for a user who was not recorded.
const UNKNOWN: &str = "(unknown)";

fn hours(value: f64) -> String {
    format!("{value:.2}")
}

fn wait(seconds: u64) -> String {
    // Past an hour the seconds are noise.
    let seconds = if seconds < 3600 {
        seconds
    } else {
        seconds / 60 * 60
    };
    let time = SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX));
    format!("{time:#}").replace(' ', "")
}

/// The heading and the text of each column of figures.
fn cells(it: &Figures) -> Vec<(&'static str, String)> {
    let mut cells = vec![
        ("GPU-HOURS", hours(it.gpu_hours)),
        ("GUARANTEED", hours(it.guaranteed_gpu_hours)),
        ("BORROWED", hours(it.borrowed_gpu_hours)),
        ("PREEMPTED", hours(it.preempted_gpu_hours)),
        ("FAILED", hours(it.failed_gpu_hours)),
        ("STARTS", it.starts.to_string()),
        ("MEAN-WAIT", it.mean_wait_seconds.map_or("-".into(), wait)),
    ];
    cells.extend(it.cost.map(|it| ("COST", format!("{it:.2}"))));
    cells.extend(it.lost_cost.map(|it| ("LOST-COST", format!("{it:.2}"))));
    cells.extend(it.real.iter().flat_map(|it| it.cells()));
    cells
}

pub(super) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    if report.rows.is_empty() {
        return Ok(());
    }
    let (by, total) = (&report.by, cells(&report.total));
    let heading = by.iter().map(|it| it.name().to_uppercase());
    let mut lines = vec![Vec::from_iter(
        heading.chain(total.iter().map(|it| it.0.into())),
    )];
    for row in &report.rows {
        let names = by.iter().map(|it| match &*row.group[it] {
            "" => UNKNOWN.into(),
            name => printable(name),
        });
        lines.push(
            names
                .chain(cells(&row.figures).into_iter().map(|it| it.1))
                .collect(),
        );
    }
    let label = (0..by.len()).map(|at| if at == 0 { "TOTAL" } else { "" }.to_owned());
    lines.push(label.chain(total.into_iter().map(|it| it.1)).collect());

    let width = |at: usize| {
        lines
            .iter()
            .map(|it| it[at].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths = Vec::from_iter((0..lines[0].len()).map(width));
    writeln!(out, "Use {}\n", report.period)?;
    for line in &lines {
        // Names are aligned to the left, and figures to the right.
        let padded = line
            .iter()
            .zip(&widths)
            .enumerate()
            .map(|(at, (cell, width))| match at < by.len() {
                true => format!("{cell:<width$}"),
                false => format!("{cell:>width$}"),
            });
        writeln!(out, "{}", Vec::from_iter(padded).join("  "))?;
    }
    report.idle.iter().try_for_each(|it| it.write(out))
}
