//! Finds the objects in a file's JSON, within the limits, and builds none of them.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::document::{Document, Source, Type};
use super::json::{self, Size};
use super::{Error, Limit};

/// The objects of `json`, which is valid and may be several values. With `any`, a value need not be a
/// Kubernetes object.
pub(super) fn split(file: &str, json: String, any: bool) -> Result<Vec<Document>, Error> {
    let file = file.into();
    let source = Arc::new(Source { file, json });
    let mut splitter = Splitter {
        source: &source,
        any,
        documents: Vec::new(),
        types: HashSet::new(),
        list_entries: 0,
        offset: 0,
        line: 1,
    };
    for value in serde_json::Deserializer::from_str(&source.json).into_iter::<&RawValue>() {
        match value.map_err(|why| splitter.error(why))?.get() {
            "null" => {}
            json => splitter.add(json, &Type::default(), 0)?,
        }
    }
    Ok(splitter.documents)
}

struct Splitter<'a> {
    source: &'a Arc<Source>,
    any: bool,
    documents: Vec<Document>,
    /// The types so far, which documents share.
    types: HashSet<Arc<Type>>,
    list_entries: usize,
    /// Where the value in hand begins, and its line.
    offset: usize,
    line: u64,
}

impl Splitter<'_> {
    /// Adds an object, or its items if it is a list. What it does not state of its type is `implied`.
    fn add(&mut self, json: &str, implied: &Type, depth: usize) -> Result<(), Error> {
        self.go_to(json);
        Limit::Depth.check(depth).map_err(|it| self.error(it))?;
        let (mut of, mut items) = (Type::default(), None);
        if json.starts_with('{') {
            of = implied.clone();
            json::each_child(json, |key, value| {
                let text = || serde_json::from_str(value).unwrap_or_default();
                match key {
                    "apiVersion" => of.api_version = text(),
                    "kind" => of.kind = text(),
                    "items" => items = Some(value),
                    _ => {}
                }
                true
            });
        }
        if !self.any && (of.kind.is_empty() || of.api_version.is_empty()) {
            let cause = "is not a Kubernetes object: each document needs `apiVersion` and `kind`";
            return Err(self.error(cause));
        }
        let (Some(kind), Some(items)) = (of.kind.strip_suffix("List"), items) else {
            return self.add_object(json, of);
        };
        if !items.starts_with('[') && items != "null" {
            self.go_to(items);
            let kind = of.kind.escape_debug();
            return Err(self.error(format_args!("{kind}: items: must be a list of objects")));
        }
        // The API server leaves the type out of the items of a NodeList or PodList.
        let implied = match kind {
            "" => Type::default(),
            kind => Type {
                kind: kind.into(),
                api_version: of.api_version,
            },
        };
        let mut added = Ok(());
        json::each_child(items, |_, item| {
            added = self.add(item, &implied, depth + 2);
            added.is_ok()
        });
        added
    }

    fn add_object(&mut self, json: &str, of: Type) -> Result<(), Error> {
        self.list_entries += Size::of(json).map_err(|why| self.error(why))?.list_entries;
        (Limit::ListEntries.check(self.list_entries))
            .and(Limit::Objects.check(self.documents.len() + 1))
            .map_err(|limit| self.error(limit))?;
        let of = self.types.get(&of).cloned().unwrap_or_else(|| {
            let of = Arc::new(of);
            self.types.insert(of.clone());
            of
        });
        let place = self.offset..self.offset + json.len();
        let document = Document::new(self.source.clone(), place, self.line, of);
        self.documents.push(document);
        Ok(())
    }

    /// Values are visited in the order of the text, so each line is counted once.
    fn go_to(&mut self, json: &str) {
        let offset = json::offset(&self.source.json, json);
        self.line += json::line_ends(&self.source.json[self.offset..offset]);
        self.offset = offset;
    }

    fn error(&self, cause: impl ToString) -> Error {
        Error::new(&self.source.file, Some(self.line), cause.to_string())
    }
}
