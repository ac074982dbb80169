//! Reads files of manifests: YAML or JSON, several documents or a `List`, as kubectl prints them.
//!
//! ```
//! use gpu_types::{GpuJob, manifest};
//!
//! let text = "apiVersion: gpucloud.dev/v1\nkind: GpuJob\nmetadata: {name: train}\nspec:\n  gpu: 8\n";
//! let documents = manifest::parse("jobs.yaml", text)?;
//! let error = documents[0].decode_strict::<GpuJob>().unwrap_err().to_string();
//! assert!(error.starts_with("jobs.yaml:5: GpuJob train: spec.gpu: unknown field"), "{error}");
//! # Ok::<(), manifest::Error>(())
//! ```

mod document;
mod json;
mod limits;
mod split;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;

pub use document::Document;
use limits::Limit;

/// A file that cannot be read: its name, the line where one is known, and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    file: String,
    line: Option<u64>,
    cause: String,
}

impl Error {
    fn new(file: &str, line: Option<u64>, cause: impl Into<String>) -> Self {
        Self {
            file: file.into(),
            line,
            cause: cause.into(),
        }
    }

    /// The line, from 1, where it is known.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// What is wrong, without the file and the line.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

/// The text of the file at `path`, or of standard input if that is `-`.
///
/// # Errors
///
/// If it cannot be read, is longer than 256 MiB, or is neither UTF-8 nor UTF-16 with a byte
/// order mark.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let name = path.display().to_string();
    let unreadable = |error| Error::new(&name, None, format!("cannot be read: {error}"));
    let input: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    input
        .take(Limit::Bytes.max() as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    (Limit::Bytes.check(bytes.len())).map_err(|it| Error::new(&name, None, it.to_string()))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text
            .find('\u{fffd}')
            .map(|offset| json::line_ends(&text[..offset]) + 1);
        return Err(Error::new(
            &name,
            line,
            "is not UTF-8 text: save it as UTF-8",
        ));
    }
    Ok(text.into_owned())
}

/// The objects in `text`, in order, with lists unpacked and empty documents left out. `file` is the
/// name that errors give.
///
/// # Errors
///
/// If the text is not YAML or JSON, holds something that is not an object with `apiVersion` and
/// `kind`, or is past a limit: 1,500,000 objects, with 5,000,000 entries in all their lists, and
/// 250,000 values and 64 levels in one object.
pub fn parse(file: &str, text: &str) -> Result<Vec<Document>, Error> {
    parse_with(file, text, false)
}

/// As [`parse`], but a document that is no Kubernetes object is kept, with an empty kind.
///
/// # Errors
///
/// If the text is not YAML or JSON, or is past a limit.
pub fn parse_any(file: &str, text: &str) -> Result<Vec<Document>, Error> {
    parse_with(file, text, true)
}

fn parse_with(file: &str, text: &str, any: bool) -> Result<Vec<Document>, Error> {
    let text = text.trim_start_matches('\u{feff}');
    // JSON is YAML too, but only a JSON parser reads several objects with nothing between them.
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let json = match values.find_map(Result::err) {
        None => text.to_owned(),
        Some(error) if error.is_eof() && text.trim_start().starts_with(['{', '[']) => {
            let cause = "is not valid YAML or JSON: it ends inside an object; save it again, whole";
            return Err(Error::new(file, Some(error.line() as u64), cause));
        }
        Some(_) => yaml::to_json(file, text)?,
    };
    split::split(file, json, any)
}
