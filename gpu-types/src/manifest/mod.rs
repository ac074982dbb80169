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
mod lines;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

pub use document::Document;
use lines::Source;

/// The largest file that is read.
const MAX_BYTES: usize = 256 << 20;

/// The deepest nesting of maps and lists.
const MAX_DEPTH: usize = 64;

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
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() > MAX_BYTES {
        return Err(Error::new(
            &name,
            None,
            format!("is larger than {} MiB: split it", MAX_BYTES >> 20),
        ));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text
            .find('\u{fffd}')
            .map(|offset| lines::line_of(&text, offset));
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
/// If the text is not YAML or JSON, nests deeper than 64 levels, or holds something that is not
/// an object with `apiVersion` and `kind`.
pub fn parse(file: &str, text: &str) -> Result<Vec<Document>, Error> {
    parse_with(file, text, false)
}

/// As [`parse`], but a document that is no Kubernetes object is kept, with an empty kind.
///
/// # Errors
///
/// If the text is not YAML or JSON, or nests deeper than 64 levels.
pub fn parse_any(file: &str, text: &str) -> Result<Vec<Document>, Error> {
    parse_with(file, text, true)
}

fn parse_with(file: &str, text: &str, any: bool) -> Result<Vec<Document>, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let values = match json(text) {
        Some(values) => values,
        None => {
            serde_saphyr::from_multiple_with_options(text, yaml_options()).map_err(|error| {
                let line = error.location().map(|location| location.line());
                Error::new(
                    file,
                    line,
                    format!("is not valid YAML or JSON: {}", error.without_snippet()),
                )
            })?
        }
    };
    let source = Arc::new(Source::new(file, text));
    let mut documents = Vec::new();
    for (index, value) in values
        .into_iter()
        .filter(|value| !value.is_null())
        .enumerate()
    {
        Document::unpack(&source, index.to_string(), value, any, &mut documents)?;
    }
    Ok(documents)
}

/// JSON is YAML too, but only a JSON parser reads several objects with nothing between them.
fn json(text: &str) -> Option<Vec<Value>> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let values = serde_json::Deserializer::from_str(text).into_iter();
    values
        .map(|value| value.ok().filter(|value| depth(value) <= MAX_DEPTH))
        .collect()
}

/// The default limits suit configuration files, not the dump of a cluster. The file's size bounds
/// what is written out in it; the limits on expanding aliases stay.
fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        // As kubectl reads `defaultMode: 0644`.
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    }
}
