//! Rewrites YAML as JSON in which every key and list entry stands on the line that it had. So one
//! reader serves both, and its errors give the lines of the user's file.

use std::fmt;
use std::iter::repeat_n;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, budget::BudgetBreach};

use super::{Error, Limit};

/// The documents of `text`, one after another.
pub(super) fn to_json(file: &str, text: &str) -> Result<String, Error> {
    let documents = serde_saphyr::from_str_multiple_with_options(text, options());
    let Documents(json) = documents.map_err(|error| {
        let cause = match error.without_snippet() {
            serde_saphyr::Error::Budget { breach, .. } => match breach {
                BudgetBreach::Documents { .. } => Some(Limit::Objects.to_string()),
                BudgetBreach::Depth { .. } => Some(Limit::Depth.to_string()),
                _ => None,
            },
            other => ([Limit::Values, Limit::Objects].iter())
                .map(Limit::to_string)
                .find(|limit| other.to_string().contains(limit)),
        };
        let invalid = || format!("is not valid YAML or JSON: {}", error.without_snippet());
        let line = error.location().map(|location| location.line());
        Error::new(file, line, cause.unwrap_or_else(invalid))
    })?;
    Ok(json.text)
}

/// The default limits suit configuration files, not the dump of a cluster. The file's size bounds
/// what is written out in it; the limits on expanding aliases stay.
fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        // As kubectl reads `defaultMode: 0644`.
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_depth: Limit::Depth.max(),
            max_documents: Limit::Objects.max(),
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: Limit::Bytes.max(),
            enforce_alias_anchor_ratio: false,
        },
    }
}

struct Documents(Json);

impl Default for Documents {
    fn default() -> Self {
        let mut json = Json::new("");
        json.go_to(1);
        Self(json)
    }
}

impl Extend<Spanned<Json>> for Documents {
    fn extend<I: IntoIterator<Item = Spanned<Json>>>(&mut self, documents: I) {
        for document in documents {
            self.0.go_to(document.referenced.line());
            self.0.push(&document.value);
            self.0.text.push(' ');
        }
    }
}

/// A value as JSON.
struct Json {
    text: String,
    /// The lines of its first entry and of its end, if it is a map or a list that has entries.
    lines: Option<(u64, u64)>,
}

impl Json {
    fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            lines: None,
        }
    }

    /// Ends lines until the text is on `line`. The first call only says where the text is.
    fn go_to(&mut self, line: u64) {
        let (_, last) = self.lines.get_or_insert((line, line));
        let missing = line.saturating_sub(*last);
        self.text.extend(repeat_n('\n', missing as usize));
        *last += missing;
    }

    fn start_entry(&mut self, line: u64) {
        if self.lines.is_some() {
            self.text.push(',');
        }
        self.go_to(line);
    }

    fn push(&mut self, value: &Self) {
        match (self.lines, value.lines) {
            (Some((start, here)), Some((first, last))) if first >= here => {
                let (bracket, entries) = value.text.split_at(1);
                self.text.push_str(bracket);
                self.go_to(first);
                self.text.push_str(entries);
                self.lines = Some((start, last));
            }
            // What an alias repeats has lines that are already past.
            _ => self.text.extend(value.text.split('\n')),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Writer)
    }
}

struct Writer;

macro_rules! scalars {
    ($($method:ident($value:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $value) -> Result<Json, E> {
            Ok(Json::new(Value::from(value).to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for Writer {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any valid JSON value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E: de::Error>(self) -> Result<Json, E> {
        Ok(Json::new("null"))
    }

    fn visit_none<E: de::Error>(self) -> Result<Json, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Json, A::Error> {
        let (mut json, mut count) = (Json::new("["), 0);
        while let Some(item) = list.next_element::<Spanned<Json>>()? {
            count += 1;
            // Only the items of a `List` can be this many, and its kind may come after them.
            Limit::Objects.check(count).map_err(de::Error::custom)?;
            json.start_entry(item.referenced.line());
            json.push(&item.value);
        }
        json.text.push(']');
        Ok(json)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let (mut json, mut count) = (Json::new("{"), 0);
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Json>()? {
            count += 1;
            // The parser keeps every key of a map, to find duplicates.
            Limit::Values.check(count).map_err(de::Error::custom)?;
            json.start_entry(key.referenced.line());
            json.text.push_str(&Value::from(key.value).to_string());
            json.text.push(':');
            json.push(&value);
        }
        json.text.push('}');
        Ok(json)
    }
}
