//! A report as CSV, in which a spreadsheet takes no name for a formula, a number or a date.

use std::io::{self, Write};

use super::rows::{Dimension, Figures, Report};

type Column = (&'static str, fn(&Figures) -> Option<f64>);

const COLUMNS: [Column; 8] = [
    ("gpuHours", |it| Some(it.gpu_hours)),
    ("guaranteedGpuHours", |it| Some(it.guaranteed_gpu_hours)),
    ("borrowedGpuHours", |it| Some(it.borrowed_gpu_hours)),
    ("preemptedGpuHours", |it| Some(it.preempted_gpu_hours)),
    ("failedGpuHours", |it| Some(it.failed_gpu_hours)),
    ("starts", |it| Some(it.starts as f64)),
    ("waitSeconds", |it| Some(it.wait_seconds as f64)),
    ("meanWaitSeconds", |it| Some(it.mean_wait_seconds? as f64)),
];
const WITH_PRICES: [Column; 2] = [("cost", |it| it.cost), ("lostCost", |it| it.lost_cost)];
const WITH_REAL_USE: [Column; 4] = [
    ("busyGpuHours", |it| it.real?.busy_gpu_hours),
    ("idleGpuHours", |it| it.real?.idle_gpu_hours),
    ("notMeasuredGpuHours", |it| {
        Some(it.real?.not_measured_gpu_hours)
    }),
    ("busyPercent", |it| it.real?.busy_percent),
];
const WITH_BOTH: Column = ("idleCost", |it| it.real?.idle_cost?);

impl Report {
    /// One line for each row, and none for the total, so that a column can be summed.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let priced = WITH_PRICES.iter().filter(|_| self.total.cost.is_some());
        let mut columns = Vec::from_iter(COLUMNS.iter().chain(priced));
        if let Some(real) = self.total.real {
            columns.extend(
                WITH_REAL_USE
                    .iter()
                    .chain(real.idle_cost.and(Some(&WITH_BOTH))),
            );
        }
        let mut text = Vec::new();
        let mut csv = csv::Writer::from_writer(&mut text);
        csv.write_record(
            (self.by.iter().map(|it| it.name())).chain(columns.iter().map(|it| it.0)),
        )?;
        for row in &self.rows {
            let names = self.by.iter().map(|by| match by {
                Dimension::Day | Dimension::Month => row.group[by].clone(),
                _ => as_text(&row.group[by]),
            });
            let figures = columns.iter().map(|(_, read)| read(&row.figures));
            csv.write_record(
                names.chain(figures.map(|it| it.map_or(String::new(), |it| it.to_string()))),
            )?;
        }
        drop(csv);
        out.write_all(&text)
    }
}

/// Puts an apostrophe before a name that a spreadsheet might evaluate or convert.
fn as_text(name: &str) -> String {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    // Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    let name = crate::output::printable(name).replace(';', ";'");
    let lower = name.to_lowercase();
    let (word, rest) = lower.split_at(
        lower
            .find(|it: char| !it.is_alphabetic())
            .unwrap_or(lower.len()),
    );
    let is_date = word.len() >= 3
        && MONTHS.split(' ').any(|it| it.starts_with(word))
        && !rest.is_empty()
        && !rest.contains(char::is_alphabetic);
    let is_plain = !word.is_empty() && !is_date && !["true", "false"].contains(&&*lower);
    match is_plain || name.is_empty() || name == gpu_types::GpuAccount::OTHERS {
        true => name,
        false => format!("'{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_a_spreadsheet_would_change_are_marked() {
        for name in [
            "=1+1", "+a", "-a", "@a", " =a", "007", "1e5", "1-2", "mar-1", "sept2", "TRUE",
        ] {
            assert_eq!(as_text(name), format!("'{name}"));
        }
        for name in [
            "vision",
            "ada@example.com",
            "H100",
            "march-team",
            "may",
            "Zoë",
            "",
        ] {
            assert_eq!(as_text(name), name);
        }
        assert_eq!(as_text("a;=1\t"), r"a;'=1\t");
    }
}
