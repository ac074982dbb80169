//! Reads a row's cells as text, counts and times, however its country writes numbers.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::time::Duration;

use csv::{ReaderBuilder, StringRecord};

use crate::simulate::time::Time;

pub(super) struct Row<'a> {
    pub positions: Vec<(&'static str, usize)>,
    pub cells: StringRecord,
    /// The whole table, and what splits its cells.
    body: &'a str,
    delimiter: u8,
    /// The marks that each [`family`] of columns uses for decimals beyond doubt.
    marks: OnceCell<HashSet<(&'static str, char)>>,
}

impl<'a> Row<'a> {
    pub fn new(positions: Vec<(&'static str, usize)>, body: &'a str, delimiter: u8) -> Self {
        Self {
            positions,
            cells: StringRecord::new(),
            body,
            delimiter,
            marks: OnceCell::new(),
        }
    }

    /// `None` if the cell is empty, or the table lacks the column.
    pub fn text(&self, column: &str) -> Option<&str> {
        let (_, at) = self.positions.iter().find(|(name, _)| *name == column)?;
        self.cells.get(*at).filter(|cell| !cell.is_empty())
    }

    pub fn required(&self, column: &str) -> Result<&str, String> {
        self.text(column)
            .ok_or_else(|| format!("{column} is empty: fill it in"))
    }

    pub fn count(&self, column: &str, max: u64) -> Result<u64, String> {
        let text = self.required(column)?;
        let number = self.number(column, text, max)?;
        let number = number.filter(|number| number.fract() == 0.0);
        number.map(|number| number as u64).ok_or_else(|| {
            format!("{column} is {text:?}: write a whole number from 0 to {max}, in digits only")
        })
    }

    pub fn time(&self, column: &str) -> Result<Option<Time>, String> {
        let Some(text) = self.text(column) else {
            return Ok(None);
        };
        let max = Time::MAX_SECONDS;
        let seconds = self.number(column, text, max)?.ok_or_else(|| {
            format!("{column} is {text:?}: write seconds from 0 to {max}, such as 3600 or 0.5")
        })?;
        // Whole microseconds, so that 0.1 + 0.2 is the same instant as 0.3.
        let micros = (seconds * 1e6).round() as u64;
        Ok(Some(Time(Duration::from_micros(micros))))
    }

    /// A number from 0 to `max`, if it is one. The error is for one with two readings.
    fn number(&self, column: &str, text: &str, max: u64) -> Result<Option<f64>, String> {
        let (whole, mark, fraction) = self.split(text).unwrap_or((text, '.', ""));
        if is_ambiguous(whole, fraction) && !self.is_decimal_mark(column, mark) {
            return Err(format!(
                "{column} is {text:?}, which reads in two ways: write {whole}{fraction} for \
                 thousands, or {whole}{mark}{fraction}0 for a decimal"
            ));
        }
        let separates =
            |c: char| c.is_whitespace() || c == '\'' || c == ',' && self.delimiter == b',';
        let number = match whole.split_once(separates) {
            Some((first, rest)) if leads(first) && rest.split(separates).all(|g| g.len() == 3) => {
                format!("{}.{fraction}", whole.replace(separates, "")).parse()
            }
            _ if mark == ',' => format!("{whole}.{fraction}").parse(),
            _ => text.parse(),
        };
        Ok(number
            .ok()
            .filter(|number| (0.0..=max as f64).contains(number)))
    }

    /// Splits a number at its decimal mark, which is never the comma of a comma-separated file.
    fn split<'t>(&self, text: &'t str) -> Option<(&'t str, char, &'t str)> {
        let at = |mark| {
            text.split_once(mark)
                .map(|(whole, fraction)| (whole, mark, fraction))
        };
        at('.').or_else(|| at(',').filter(|_| self.delimiter != b','))
    }

    /// Whether other cells show that `mark`, and only it, sets off decimals in this column.
    fn is_decimal_mark(&self, column: &str, mark: char) -> bool {
        let marks = self.marks.get_or_init(|| {
            let mut marks = HashSet::new();
            for cells in records(self.body, self.delimiter).into_records().flatten() {
                for &(column, at) in &self.positions {
                    if let Some((whole, mark, fraction)) = cells.get(at).and_then(|c| self.split(c))
                        && digits(fraction)
                        && !is_ambiguous(whole, fraction)
                    {
                        marks.insert((family(column), mark));
                    }
                }
            }
            marks
        });
        let used = marks.iter().filter(|(of, _)| *of == family(column));
        used.map(|(_, mark)| *mark).eq([mark])
    }
}

/// Splits a table's text into rows of trimmed cells.
pub(super) fn records(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
}

/// The columns that share a notation. The two times come from one clock, so they count as one.
fn family(column: &str) -> &str {
    if column.ends_with("_time") {
        "time"
    } else {
        column
    }
}

/// Whether a number reads in two ways: 64.000 is 64 in one country and 64000 in the next.
fn is_ambiguous(whole: &str, fraction: &str) -> bool {
    fraction.len() == 3 && digits(fraction) && leads(whole)
}

/// Whether this can be the first group of a number's digits.
fn leads(text: &str) -> bool {
    text.len() <= 3 && digits(text) && !text.starts_with('0')
}

fn digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
