//! The three forms of a run's result: text, JSON and a web page.

mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};

use serde::Serialize;

pub use text::text;

use super::history::{History, JobHistory};
use super::summary::Summary;

#[derive(Serialize)]
pub struct Json<'a> {
    pub jobs: &'a [JobHistory<'a>],
    pub summary: &'a Summary<'a>,
}

pub fn html(file: File, history: &History, result: &Json) -> io::Result<()> {
    #[derive(Serialize)]
    struct Data<'a, S> {
        #[serde(flatten)]
        result: &'a Json<'a>,
        filled: bool,
        samples: Vec<S>,
    }
    let samples = history.samples.iter();
    let data = serde_json::to_string(&Data {
        result,
        filled: history.filled,
        samples: samples
            .map(|s| (s.at, s.gpus, s.allocated, s.waiting))
            .collect(),
    })?;
    let mut out = BufWriter::new(file);
    write!(
        out,
        include_str!("page.html"),
        style = include_str!("page.css"),
        // JSON has `<` only inside strings. With none left, no name can end the script element.
        data = data.replace('<', "\\u003c"),
        script = include_str!("page.js"),
    )?;
    out.flush()
}
