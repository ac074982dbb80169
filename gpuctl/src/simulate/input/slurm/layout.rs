//! Learns from a header how the rows under it are laid out, and splits them into cells.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::columns::{Column, Program};
use crate::simulate::input::cells::records;

/// Bounds the search for a header in a file that is one long line.
const MAX_HEADER_BYTES: usize = 1 << 14;
/// Bounds the search for the cells that hold a row's extra delimiters.
const MAX_EXTRA_CELLS: usize = 256;

pub(super) struct Layout<'a> {
    pub program: Program,
    pub columns: Vec<Column>,
    pub headings: Vec<&'a str>,
    header: &'a str,
    /// One space stands for any run of spaces.
    delimiter: &'a str,
    /// The bytes of each column, if dashes under the header mark them.
    spans: Option<Vec<Range<usize>>>,
}

/// One cell for each column, trimmed.
pub(super) type Cells<'a> = Vec<Cow<'a, str>>;

impl<'a> Layout<'a> {
    /// The layout that `line` begins, if it is a header.
    pub fn of(line: &'a str) -> Option<Self> {
        // No heading has a digit, and every row has one.
        if line.len() > MAX_HEADER_BYTES || line.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let is_word = |c: char| c.is_alphabetic() || "_()/\"".contains(c);
        let header = line.trim_start_matches(['#', ' ']);
        let gap = header
            .trim_start_matches("S:C:T")
            .trim_start_matches(is_word);
        let gap = match header.starts_with(is_word) {
            true => &gap[..gap.find(is_word).unwrap_or(gap.len())],
            // A spreadsheet may put an empty column first.
            false => header.get(..1)?,
        };
        let delimiter = match gap.trim_matches(' ') {
            "" => " ",
            delimiter => delimiter,
        };
        let headings = Vec::from_iter(
            split(header, delimiter)
                .into_iter()
                .map(|at| header[at].trim().trim_matches('"')),
        );
        // Prose, and a command that names columns, are no header.
        let is_heading = |it: &&str| !it.contains([' ', '-', '=', '%', '$']) && !it.ends_with(':');
        headings.iter().all(is_heading).then_some(())?;
        let mut layout = Self {
            program: Program::Sacct,
            columns: headings.iter().map(|it| Column::of(it)).collect(),
            headings,
            header: line,
            delimiter,
            spans: None,
        };
        layout.program = Program::of(&layout.columns)?;
        Some(layout)
    }

    /// Takes the widths of the columns from `line`, if it is the dashes under the header.
    pub fn take_dashes(&mut self, line: &str) -> bool {
        let is_dashes = line.contains('-') && line.chars().all(|c| c == '-' || c == ' ');
        let spans = is_dashes.then(|| split(line, " "));
        if let Some(spans) = spans.filter(|it| it.len() == self.columns.len()) {
            self.spans = Some(spans);
        }
        is_dashes
    }

    /// Whether a row holds nothing, as a spreadsheet's empty rows do.
    pub fn is_blank(&self, line: &str) -> bool {
        (line.chars()).all(|c| c.is_whitespace() || c == '"' || self.delimiter.contains(c))
    }

    /// Whether a row breaks off in a cell of free text, which may hold a line end.
    pub fn goes_on(&self, row: &str) -> bool {
        let count = row.matches(self.delimiter).count() + 1;
        self.delimiter != " " && count < self.columns.len() && self.columns[count - 1].is_text()
    }

    /// Whether `line` begins no row, and so is more of the free text that the row before it ends in.
    pub fn is_more_text(&self, line: &str) -> bool {
        let ends_in_text = self.columns.last().is_some_and(|it| it.is_text());
        let begins_row = || {
            let first = line
                .split_once(self.delimiter)
                .map(|it| it.0.trim_matches([' ', '"']));
            first.is_some_and(|it| self.columns[0].fits(it))
                || line.matches(self.delimiter).count() + 1 >= self.columns.len()
        };
        self.program == Program::Sacct && self.delimiter != " " && ends_in_text && !begins_row()
    }

    /// Whether Slurm may have cut the cell at `at` to the width of its column.
    pub fn is_cut(&self, at: usize, cell: &str) -> bool {
        if let Some(spans) = &self.spans {
            return cell.ends_with('+') && cell.len() >= spans[at].len();
        }
        // sinfo cuts without a mark. A padded heading shows the width.
        let end = self.headings[at].as_ptr().addr() - self.header.as_ptr().addr()
            + self.headings[at].len();
        let after = &self.header[end..];
        let padding = after.len() - after.trim_start_matches(' ').len();
        let has_gap = self.delimiter == " " && at + 1 < self.columns.len();
        let width = self.headings[at].len() + padding - usize::from(has_gap);
        padding > 1 && cell.len() == width && !cell.ends_with([')', ']'])
    }

    pub fn cells<'r>(&self, row: &'r str) -> Result<Cells<'r>, String> {
        if let Some(spans) = &self.spans {
            return fixed(spans, row);
        }
        let wanted = self.columns.len();
        // Slurm quotes nothing, but a spreadsheet that saves the file again does.
        if let (true, &[delimiter]) = (row.contains('"'), self.delimiter.as_bytes())
            && let Some(Ok(cells)) = records(row, delimiter).into_records().next()
            && cells.len() == wanted
        {
            return Ok(cells.iter().map(|it| it.to_owned().into()).collect());
        }
        let pieces = split(row, self.delimiter);
        let mut search = Search {
            layout: self,
            row,
            pieces: &pieces,
            dead_ends: HashSet::new(),
        };
        let miscount = || {
            format!(
                "this row has {} cells, and the header {wanted}",
                pieces.len()
            )
        };
        match pieces.len().checked_sub(wanted) {
            Some(0) => Ok(pieces
                .iter()
                .map(|at| row[at.clone()].trim().into())
                .collect()),
            Some(1..=MAX_EXTRA_CELLS) => {
                let early = search.place(0, 0, true).ok_or_else(miscount)?;
                let late = search.place(0, 0, false).ok_or_else(miscount)?;
                let mut pairs = self.columns.iter().rev().zip(early.iter().zip(&late));
                match pairs.all(|(it, (a, b))| a == b || it.is_text() || *it == Column::Other) {
                    true => Ok(early.into_iter().rev().map(Cow::from).collect()),
                    false => Err(format!(
                        "a cell holds {:?}, so that this row reads in two ways",
                        self.delimiter
                    )),
                }
            }
            _ => Err(miscount()),
        }
    }
}

/// Where the pieces between the delimiters are.
fn split(line: &str, delimiter: &str) -> Vec<Range<usize>> {
    let mut start = 0;
    let pieces = line.split(delimiter).map(|piece| {
        let at = start..start + piece.len();
        start = at.end + delimiter.len();
        at
    });
    pieces
        .filter(|at| delimiter != " " || !at.is_empty())
        .collect()
}

/// Slurm pads by bytes, not by characters.
fn fixed<'r>(spans: &[Range<usize>], row: &'r str) -> Result<Cells<'r>, String> {
    let cell = |span: &Range<usize>| {
        let is_apart = row.as_bytes().get(span.end).is_none_or(|it| *it == b' ');
        let cell = row.get(span.start.min(row.len())..span.end.min(row.len()));
        Some(cell.filter(|_| is_apart)?.trim().into())
    };
    let cells = spans.iter().map(cell).collect::<Option<_>>();
    cells.ok_or_else(|| "this row does not line up with the dashes under the header".into())
}

/// Finds which cells hold the extra delimiters of a row.
struct Search<'a, 'r> {
    layout: &'a Layout<'a>,
    row: &'r str,
    pieces: &'a [Range<usize>],
    /// The columns and pieces from which the rest of the row cannot be placed.
    dead_ends: HashSet<(usize, usize)>,
}

impl<'r> Search<'_, 'r> {
    /// The cells from `column` on, last first, if that column begins at `piece`. With `early`, the first
    /// columns take as many pieces as they can, and otherwise as few.
    fn place(&mut self, column: usize, piece: usize, early: bool) -> Option<Vec<&'r str>> {
        let columns = &self.layout.columns;
        let spare = (self.pieces.len() - piece) - (columns.len() - column);
        let Some(kind) = columns.get(column) else {
            return (spare == 0).then(Vec::new);
        };
        if self.dead_ends.contains(&(column, piece)) {
            return None;
        }
        let most = if kind.may_hold(self.layout.delimiter) {
            spare
        } else {
            0
        };
        for extra in (0..=most).map(|it| if early { most - it } else { it }) {
            let cell = self.row[self.pieces[piece].start..self.pieces[piece + extra].end].trim();
            if kind.fits(cell)
                && let Some(mut cells) = self.place(column + 1, piece + extra + 1, early)
            {
                cells.push(cell);
                return Some(cells);
            }
        }
        self.dead_ends.insert((column, piece));
        None
    }
}
