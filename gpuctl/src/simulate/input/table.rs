//! Finds a table's header and its rows, in the forms that spreadsheets save.

use std::borrow::Cow;
use std::fmt::Display;

use anyhow::anyhow;
use csv::StringRecord;

use super::cells::{Row, records};

/// How many lines of titles and comments may come before the header.
const PREAMBLE: usize = 50;
/// Bounds the search for a header in a file that is one long line of JSON.
const MAX_HEADER_BYTES: usize = 1 << 16;
/// An unknown column this few edits from an absent one is taken for a misspelling of it.
const MAX_TYPOS: usize = 2;

pub(super) struct Columns {
    pub required: [&'static str; 4],
    pub optional: &'static [&'static str],
}

pub(super) const NODES: Columns = Columns {
    required: ["sn", "cpu_milli", "memory_mib", "gpu"],
    optional: &["model"],
};
pub(super) const TASKS: Columns = Columns {
    required: ["name", "cpu_milli", "memory_mib", "num_gpu"],
    optional: &["gpu_milli", "gpu_spec", "creation_time", "deletion_time"],
};

impl Columns {
    pub fn all(&self) -> impl Iterator<Item = &'static str> {
        self.required
            .into_iter()
            .chain(self.optional.iter().copied())
    }
}

/// How many of `columns` a header names.
fn count_named(header: &StringRecord, columns: impl IntoIterator<Item = &'static str>) -> usize {
    let is_named = |column: &&str| header.iter().any(|cell| names(cell, column));
    columns.into_iter().filter(is_named).count()
}

pub(super) fn no_header() -> String {
    format!(
        "no header in the first {PREAMBLE} lines: a node table has the columns {}, and a task table {}",
        NODES.required.join(", "),
        TASKS.required.join(", ")
    )
}

/// Whether a header's cell names `column`, whatever its case, spaces and punctuation.
pub(super) fn names(cell: &str, column: &str) -> bool {
    letters(cell).eq(letters(column))
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    let letters = text.chars().filter(|c| c.is_alphanumeric());
    letters.map(|c| c.to_ascii_lowercase())
}

fn is_comment(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('#')
}

pub(super) struct Table<'a> {
    pub file: &'a str,
    text: &'a str,
    /// The offset of the header in `text`.
    start: usize,
    delimiter: u8,
    pub header: StringRecord,
}

impl<'a> Table<'a> {
    /// The table in `text`, if an early line holds three of the columns of one.
    pub fn find(file: &'a str, text: &'a str) -> Option<Self> {
        let mut end = 0;
        let lines = text.split_inclusive(['\r', '\n']).map(|line| {
            end += line.len();
            (end - line.len(), line)
        });
        let lines = lines.filter(|(_, line)| !line.trim().is_empty());
        let lines = lines.take(PREAMBLE);
        // A comment is the header only if rows follow it before a plain header does.
        let mut commented: Option<Self> = None;
        for (start, line) in lines.filter(|(_, line)| line.len() < MAX_HEADER_BYTES) {
            let table = b",;\t|".iter().find_map(|&delimiter| {
                let header = records(line, delimiter).into_records().next()?.ok()?;
                let fits = |columns: &Columns| count_named(&header, columns.all()) >= 3;
                (fits(&NODES) || fits(&TASKS)).then_some(Self {
                    file,
                    text,
                    start,
                    delimiter,
                    header,
                })
            });
            if is_comment(line) {
                commented = table.or(commented);
            } else if table.is_some() {
                return table;
            } else if commented
                .as_ref()
                .is_some_and(|table| table.is_row(line, table.cpu_column()))
            {
                break;
            }
        }
        commented
    }

    pub fn holds_nodes(&self) -> bool {
        let fit = |columns: &Columns| {
            let required = count_named(&self.header, columns.required);
            (required, count_named(&self.header, columns.all()))
        };
        fit(&NODES) > fit(&TASKS)
    }

    /// Where rows start, from the header, found without parsing them. Some may be missed.
    pub fn row_offsets(&self) -> impl Iterator<Item = usize> {
        let text = &self.text[self.start..];
        let cpu = self.cpu_column();
        let ending = if text.contains('\n') { '\n' } else { '\r' };
        let mut end = 0;
        text.split_inclusive(ending).filter_map(move |line| {
            end += line.len();
            self.is_row(line, cpu).then(|| end - line.len())
        })
    }

    fn cpu_column(&self) -> Option<usize> {
        self.header.iter().position(|cell| names(cell, "cpu_milli"))
    }

    /// A row has a digit under `cpu_milli`, which blank rows and headers lack.
    fn is_row(&self, line: &str, cpu: Option<usize>) -> bool {
        let cell = cpu.and_then(|at| line.split(char::from(self.delimiter)).nth(at));
        cell.is_some_and(|cell| cell.bytes().any(|byte| byte.is_ascii_digit()))
            && !is_comment(line.trim_start_matches('"'))
    }

    /// The text from the header on, with comments overwritten by line ends. Offsets stay true,
    /// and a quote in a comment cannot swallow the rows after it.
    fn body(&self) -> Cow<'a, str> {
        let text = &self.text[self.start..];
        if !text.contains('#') {
            return text.into();
        }
        let blank = |line: &'a str| match is_comment(line) {
            true => Cow::Owned("\n".repeat(line.len())),
            false => Cow::Borrowed(line),
        };
        String::from_iter(text.split_inclusive(['\r', '\n']).map(blank)).into()
    }

    /// Calls `read` with each row that is not blank, a comment or the header again.
    pub fn each_row(
        &self,
        columns: &Columns,
        mut read: impl FnMut(&Row) -> Result<(), String>,
    ) -> anyhow::Result<()> {
        let positions = self.positions(columns).map_err(|why| self.error(0, why))?;
        let body = self.body();
        let error = |offset: usize, why: String| {
            let row = body[offset..].trim_start_matches(['\r', '\n']);
            self.error(body.len() - row.len(), why)
        };
        let mut row = Row::new(positions, &body, self.delimiter);
        let needed = row
            .positions
            .iter()
            .map(|(_, at)| at + 1)
            .max()
            .unwrap_or(0);
        let mut records = records(&body, self.delimiter);
        loop {
            let offset = records.position().byte() as usize;
            if !records
                .read_record(&mut row.cells)
                .map_err(|why| error(offset, why.to_string()))?
            {
                return Ok(());
            }
            let cells = &row.cells;
            let used = cells.len() - cells.iter().rev().take_while(|c| c.is_empty()).count();
            let is_header = || {
                row.positions
                    .iter()
                    .all(|&(column, at)| names(&cells[at], column))
            };
            // A spreadsheet puts a comment in quotes if it holds the delimiter.
            if used == 0 || used == 1 && cells[0].starts_with('#') {
                continue;
            }
            let result = if cells.len() < needed || used > self.header.len() {
                Err(format!(
                    "cells: {} in this row, {} in the header; give each column one cell, and quote a cell that holds {:?}",
                    cells.len(),
                    self.header.len(),
                    char::from(self.delimiter)
                ))
            } else if is_header() {
                continue;
            } else if cells.iter().any(|cell| cell.contains(['\r', '\n'])) {
                Err("a cell runs over several lines: close its quotes".into())
            } else {
                read(&row)
            };
            result.map_err(|why| error(offset, why))?;
        }
    }

    fn positions(&self, columns: &Columns) -> Result<Vec<(&'static str, usize)>, String> {
        let mut positions = Vec::new();
        for column in columns.all() {
            let mut found = (0..self.header.len()).filter(|&at| names(&self.header[at], column));
            match (found.next(), found.next()) {
                (Some(at), None) => positions.push((column, at)),
                (Some(_), Some(_)) => {
                    return Err(format!("there are two columns {column}: remove one"));
                }
                _ if columns.required.contains(&column) => {
                    let required = columns.required.join(", ");
                    return Err(format!(
                        "the column {column} is missing: this table needs {required}"
                    ));
                }
                _ => self.refuse_misspelling(column, columns)?,
            }
        }
        Ok(positions)
    }

    /// Refuses a misspelling of an `absent` column, because passing over it would change the result.
    fn refuse_misspelling(&self, absent: &str, columns: &Columns) -> Result<(), String> {
        let wanted: String = letters(absent).collect();
        let misspelt = self.header.iter().find(|cell| {
            strsim::osa_distance(&String::from_iter(letters(cell)), &wanted) <= MAX_TYPOS
                && !columns.all().any(|column| names(cell, column))
        });
        misspelt.map_or(Ok(()), |cell| {
            Err(format!(
                "the column {cell:?} looks like {absent}: correct it, or remove it if it is something else"
            ))
        })
    }

    /// An error in the row at `offset` from the header.
    pub fn error(&self, offset: usize, why: impl Display) -> anyhow::Error {
        let before = &self.text[..self.start + offset];
        let breaks = before.matches('\n').count()
            + before
                .split('\r')
                .skip(1)
                .filter(|after| !after.starts_with('\n'))
                .count();
        anyhow!("{}:{}: {why}", self.file, breaks + 1)
    }
}
