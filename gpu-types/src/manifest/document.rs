//! One object of a file, and its decoding into a type.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, json};

/// A file that documents came from, as JSON that has the file's own lines.
pub(super) struct Source {
    pub file: String,
    pub json: String,
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Type {
    pub api_version: String,
    pub kind: String,
}

/// One object of a file, which remembers where it stood.
///
/// It is only a place in the file's text until [`value`](Self::value) is called. A reader of large
/// files drops each document after that call, or keeps a [`compact`](Self::compact) copy.
#[derive(Clone, Debug)]
pub struct Document {
    source: Arc<Source>,
    place: Range<usize>,
    line: u64,
    of: Arc<Type>,
    value: OnceLock<Box<Value>>,
}

impl Document {
    /// The text at `place` must have passed [`json::Size::of`].
    pub(super) fn new(source: Arc<Source>, place: Range<usize>, line: u64, of: Arc<Type>) -> Self {
        Self {
            source,
            place,
            line,
            of,
            value: OnceLock::new(),
        }
    }

    /// A copy that does not hold the [`value`](Self::value), until that is asked for again.
    #[must_use]
    pub fn compact(&self) -> Self {
        let (source, of) = (self.source.clone(), self.of.clone());
        Self::new(source, self.place.clone(), self.line, of)
    }

    /// Its `apiVersion`.
    pub fn api_version(&self) -> &str {
        &self.of.api_version
    }

    /// Its `kind`.
    pub fn kind(&self) -> &str {
        &self.of.kind
    }

    /// The object as it was written.
    pub fn value(&self) -> &Value {
        self.value.get_or_init(|| Box::new(self.build()))
    }

    fn json(&self) -> &str {
        &self.source.json[self.place.clone()]
    }

    fn build(&self) -> Value {
        let mut value: Value = serde_json::from_str(self.json()).unwrap_or_default();
        if let (Some(fields), false) = (value.as_object_mut(), self.kind().is_empty()) {
            for (field, implied) in [("kind", self.kind()), ("apiVersion", self.api_version())] {
                if !implied.is_empty() && !fields.contains_key(field) {
                    fields.insert(field.into(), implied.into());
                }
            }
        }
        value
    }

    /// The value, without keeping it.
    fn peek(&self) -> Cow<'_, Value> {
        match self.value.get() {
            Some(value) => Cow::Borrowed(value),
            None => Cow::Owned(self.build()),
        }
    }

    /// Decodes it, passing over fields that `T` does not know.
    ///
    /// # Errors
    ///
    /// If a field is missing or has the wrong type.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&*self.peek()).map_err(|error| self.type_error(&error))
    }

    /// Decodes it, refusing fields that `T` does not know.
    ///
    /// # Errors
    ///
    /// If a field is unknown, is missing or has the wrong type.
    pub fn decode_strict<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut unknown = None;
        let mut note = |path: serde_ignored::Path<'_>| {
            let field = field_path(&path);
            // A derived resource does not store these two.
            if field != "apiVersion" && field != "kind" {
                unknown.get_or_insert(field);
            }
        };
        let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
            &*self.peek(),
            &mut note,
        ));
        // A misspelt field first: it is the likely cause of a missing one.
        if let Some(field) = unknown {
            return Err(self.error(
                &field,
                "unknown field: check its spelling and indentation, or remove it",
            ));
        }
        decoded.map_err(|error| self.type_error(&error))
    }

    /// The line of `field`, a path such as `spec.env[0].name`, or of as much of it as is there.
    pub fn line(&self, field: &str) -> Option<u64> {
        let json = self.json();
        let offset = json::offset(json, json::find(json, field));
        Some(self.line + json::line_ends(&json[..offset]))
    }

    /// An error that names the file, the line of `field` (a path such as `spec.env[0].name`, or
    /// empty for the whole object), this object, and `problem`.
    pub fn error(&self, field: &str, problem: impl Display) -> Error {
        let line = self.line(field);
        let name = self.peek()["metadata"]["name"]
            .as_str()
            .map(|name| format!(" {}", name.escape_debug()));
        let field = if field.is_empty() {
            String::new()
        } else {
            format!("{field}: ")
        };
        let cause = format!(
            "{}{}: {field}{problem}",
            self.kind().escape_debug(),
            name.unwrap_or_default()
        );
        Error::new(&self.source.file, line, cause)
    }

    fn type_error(&self, error: &serde_path_to_error::Error<serde_json::Error>) -> Error {
        let field = error.path().to_string();
        let problem = error
            .inner()
            .to_string()
            .replace("expected u32", "expected a whole number, 0 or more")
            .replace(
                "expected i32",
                "expected a whole number, within about two billion of 0",
            );
        let unquoted = problem.ends_with("expected a string")
            && !problem.contains("map")
            && !problem.contains("sequence");
        let remedy = if unquoted {
            ": put the value in quotes"
        } else {
            ""
        };
        self.error(field.trim_matches('.'), format_args!("{problem}{remedy}"))
    }
}

fn field_path(path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(parent)),
        Path::Map { parent, key } => match field_path(parent) {
            parent if parent.is_empty() => key.clone(),
            parent => format!("{parent}.{key}"),
        },
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => field_path(parent),
    }
}
