//! Goes through the lines of a table that `sacct` or `sinfo` printed. A file may hold several.

use std::fmt::Display;

use anyhow::anyhow;

use super::columns::{Column, Program};
use super::layout::{Cells, Layout};
use super::records::Records;
use super::{SACCT, SINFO, sacct, sinfo};
use crate::simulate::input::Refusal;

/// How many lines, such as a prompt or the date of `sinfo -l`, may come before the first header.
const PREAMBLE: usize = 50;
/// How many lines one cell of free text may run over.
const MAX_CELL_LINES: usize = 1000;

/// Each line's number, where it starts, and its text.
fn lines(text: &str) -> impl Iterator<Item = (usize, usize, &str)> + Clone {
    let head = &text.as_bytes()[..text.len().min(1 << 16)];
    let ending = if head.contains(&b'\n') { '\n' } else { '\r' };
    let mut end = 0;
    (1..).zip(text.split(ending)).map(move |(number, line)| {
        end += line.len() + 1;
        let start = end - line.len() - 1;
        (number, start, line.trim_end_matches('\r'))
    })
}

fn is_remark(line: &str) -> bool {
    line.trim_start_matches([' ', '"']).starts_with(['#', '`'])
}

/// The layout that the `line` at `start` begins. A comment may be prose with the words of a header, so it is one
/// only if a row of its own follows.
fn header<'a>(text: &str, start: usize, line: &'a str) -> Option<Layout<'a>> {
    let mut layout = Layout::of(line)?;
    if !is_remark(line) {
        return Some(layout);
    }
    let mut after = lines(&text[start..]).take(PREAMBLE).map(|it| it.2);
    let next = after.find(|it| !it.trim().is_empty() && !is_remark(it))?;
    let first_word = next.split_whitespace().next()?;
    let is_yaml = first_word.ends_with(':') || first_word.starts_with(['{', '[', '-', '%']);
    let is_row = !is_yaml && Layout::of(next).is_none() && layout.cells(next).is_ok();
    (is_row || first_word != "---" && layout.take_dashes(next)).then_some(layout)
}

fn first_header(text: &str) -> Option<usize> {
    let lines = lines(text).filter(|it| !it.2.trim().is_empty());
    // A manifest may quote Slurm's output further down.
    let is_manifest = |line: &str| line.contains("apiVersion") || line.starts_with("kind:");
    let mut early = lines.take(PREAMBLE).take_while(|it| !is_manifest(it.2));
    Some(early.find(|it| header(text, it.1, it.2).is_some())?.0)
}

/// The program whose row the first line looks like, as after `--noheader`.
fn headless(text: &str) -> Option<Program> {
    let (_, _, line) = lines(text).next()?;
    let is_yaml = line.contains(": ") || line.trim_start().starts_with(['{', '[', '#', '-']);
    let has = |words: &[&str]| !is_yaml && words.iter().any(|it| line.contains(it));
    if has(&[
        "COMPLETED",
        "FAILED",
        "CANCELLED",
        "TIMEOUT",
        "RUNNING",
        "cpu=",
    ]) {
        Some(Program::Sacct)
    } else {
        has(&["(null)", "gpu:"]).then_some(Program::Sinfo)
    }
}

pub(super) fn is_output(text: &str) -> bool {
    first_header(text).is_some() || headless(text).is_some()
}

pub(super) fn read(records: &mut Records, text: &str) -> anyhow::Result<()> {
    let file = records.file.clone();
    let error = |line: usize, program: Program, why: &dyn Display| {
        let (what, command) = match program {
            Program::Sacct => ("jobs", SACCT),
            Program::Sinfo => ("nodes", SINFO),
        };
        match why.to_string() {
            why if why.contains("takes at most") || why.contains('`') => {
                anyhow!("{file}:{line}: {why}")
            }
            why => anyhow!("{file}:{line}: {why}: save the {what} with `{command}`"),
        }
    };
    let Some(first) = first_header(text) else {
        let program = headless(text).unwrap_or(Program::Sacct);
        return Err(error(1, program, &"this output of Slurm has no header"));
    };
    let (mut lines, mut current) = (lines(text).skip(first - 1), None);
    while let Some((number, start, mut line)) = lines.next() {
        if let Some(layout) = header(text, start, line) {
            match layout.program {
                Program::Sacct => sacct::check(&layout, records),
                Program::Sinfo => sinfo::check(&layout),
            }
            .map_err(|why| error(number, layout.program, &why))?;
            current = Some(layout);
            continue;
        }
        let Some(layout) = &mut current else { continue };
        if is_filler(layout, line) || layout.take_dashes(line) {
            continue;
        }
        for _ in 0..MAX_CELL_LINES {
            let Some((_, at, more)) = layout.goes_on(line).then(|| lines.next()).flatten() else {
                break;
            };
            line = &text[start..at + more.len()];
        }
        let mut ahead = lines.clone();
        for _ in 0..MAX_CELL_LINES {
            match ahead.next() {
                Some((_, _, more)) if is_filler(layout, more) => {}
                Some((_, at, more)) if layout.is_more_text(more) && Layout::of(more).is_none() => {
                    line = &text[start..at + more.len()];
                    lines = ahead.clone();
                }
                _ => break,
            }
        }
        let read = layout.cells(line).and_then(|cells| {
            let row = Row { layout, cells };
            match layout.program {
                Program::Sacct => sacct::read(&row, records),
                Program::Sinfo => sinfo::read(&row, records),
            }
        });
        read.map_err(|why| error(number, layout.program, &why))?;
    }
    Ok(())
}

/// Whether a line among the rows holds no record.
fn is_filler(layout: &Layout, line: &str) -> bool {
    is_remark(line) || line.starts_with("CLUSTER: ") || layout.is_blank(line)
}

/// Refuses a header that has no column of one of the `needs`, which are named as the first can be asked for.
pub(super) fn require(layout: &Layout, needs: &[(&str, &[Column])]) -> Refusal {
    let has = |any: &[Column]| any.iter().any(|it| layout.columns.contains(it));
    let missing = Vec::from_iter(needs.iter().filter(|it| !has(it.1)).map(|it| it.0));
    match missing[..] {
        [] => Ok(()),
        [one] => Err(format!("the column {one} is missing")),
        _ => Err(format!("the columns {} are missing", missing.join(", "))),
    }
}

pub(super) struct Row<'a> {
    layout: &'a Layout<'a>,
    cells: Cells<'a>,
}

impl Row<'_> {
    fn position(&self, column: Column) -> Option<usize> {
        self.layout.columns.iter().position(|it| *it == column)
    }

    /// A cell as it stands, though it may be cut. `None` if the table lacks the column.
    pub fn raw(&self, column: Column) -> Option<&str> {
        Some(&self.cells[self.position(column)?])
    }

    pub fn is_cut(&self, column: Column) -> bool {
        (self.position(column)).is_some_and(|at| self.layout.is_cut(at, &self.cells[at]))
    }

    /// A whole cell, as `parse` reads it. The error says that it is not `expected`.
    pub fn get<'s, T>(
        &'s self,
        column: Column,
        expected: &str,
        parse: impl FnOnce(&'s str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(at) = self.position(column) else {
            return Ok(None);
        };
        let (heading, cell) = (self.layout.headings[at], &self.cells[at]);
        // Without a mark, only a name or a list can be cut and still look whole.
        let may_be_cut = cell.ends_with('+')
            || matches!(column, Column::Gres | Column::NodeList | Column::Hostnames);
        if may_be_cut && self.layout.is_cut(at, cell) {
            return Err(format!(
                "{heading} is {cell:?}, which is cut to the width of its column"
            ));
        }
        let value =
            parse(cell).ok_or_else(|| format!("{heading} is {cell:?}, which is not {expected}"));
        value.map(Some)
    }

    pub fn text(&self, column: Column) -> Result<Option<&str>, String> {
        self.get(column, "text", Some)
    }
}
