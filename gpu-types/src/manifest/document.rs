//! One object of a file, and its decoding into a type.

use std::fmt::Display;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use super::lines::Source;

/// One object of a file, which remembers where it stood.
#[derive(Clone, Debug)]
pub struct Document {
    source: Arc<Source>,
    /// The path to it from the file: the document's number, then its place in a list.
    path: String,
    value: Value,
}

impl Document {
    /// Adds the object `value` to `documents`, or its items if it is a list. With `any`, it
    /// need not be an object.
    pub(super) fn unpack(
        source: &Arc<Source>,
        path: String,
        value: Value,
        any: bool,
        documents: &mut Vec<Self>,
    ) -> Result<(), Error> {
        let mut document = Self {
            source: source.clone(),
            path,
            value,
        };
        if !any && (document.kind().is_empty() || document.api_version().is_empty()) {
            let cause = "is not a Kubernetes object: each document needs `apiVersion` and `kind`";
            return Err(Error::new(&source.file, source.line(&document.path), cause));
        }
        let item_kind = document.kind().strip_suffix("List").map(str::to_owned);
        let (Some(item_kind), Some(items)) = (item_kind, document.value.get_mut("items")) else {
            documents.push(document);
            return Ok(());
        };
        let items = match items.take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => return Err(document.error("items", "must be a list of objects")),
        };
        for (index, mut item) in items.into_iter().enumerate() {
            // The API server leaves these out of the items of a NodeList or PodList.
            if let (Some(fields), false) = (item.as_object_mut(), item_kind.is_empty()) {
                fields
                    .entry("kind")
                    .or_insert_with(|| item_kind.as_str().into());
                fields
                    .entry("apiVersion")
                    .or_insert_with(|| document.api_version().into());
            }
            Self::unpack(
                source,
                format!("{}.items[{index}]", document.path),
                item,
                any,
                documents,
            )?;
        }
        Ok(())
    }

    /// Its `apiVersion`.
    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    /// Its `kind`.
    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    /// The object as it was written.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Decodes it, passing over fields that `T` does not know.
    ///
    /// # Errors
    ///
    /// If a field is missing or has the wrong type.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(&self.value).map_err(|error| self.type_error(&error))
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
            &self.value,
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
        self.source.line(&format!("{}.{field}", self.path))
    }

    /// An error that names the file, the line of `field` (a path such as `spec.env[0].name`, or
    /// empty for the whole object), this object, and `problem`.
    pub fn error(&self, field: &str, problem: impl Display) -> Error {
        let line = self.line(field);
        let name = self.value["metadata"]["name"]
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
