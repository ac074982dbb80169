//! Looks into JSON text without building its values, which take up to a hundred times the room.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Limit;

/// Where `part`, which is a slice of `text`, begins in it.
pub(super) fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// How many lines end in `text`.
pub(super) fn line_ends(text: &str) -> u64 {
    text.matches('\n').count() as u64
}

/// Calls `visit` with each key of a map, or each index of a list, and with the text of its value, until
/// that returns false. Any other value has none.
pub(super) fn each_child<'a>(json: &'a str, visit: impl FnMut(&str, &'a str) -> bool) {
    struct Children<F>(F);

    impl<'a, F: FnMut(&str, &'a str) -> bool> Visitor<'a> for Children<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map or a list")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((key, value)) = map.next_entry::<String, &RawValue>()?
                && (self.0)(&key, value.get())
            {}
            Ok(())
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<(), A::Error> {
            let mut index = 0_usize;
            while let Some(item) = list.next_element::<&RawValue>()?
                && (self.0)(&index.to_string(), item.get())
            {
                index += 1;
            }
            Ok(())
        }
    }

    // A scalar and an early stop are errors to the parser. `Size::of` reports those of the text.
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_any(Children(visit)).ok();
}

/// The text of the deepest part of `path`, such as `spec.env[2].name`, that `json` has.
pub(super) fn find<'a>(json: &'a str, path: &str) -> &'a str {
    // Keys may hold dots, as labels do, so the longest one that matches wins.
    let mut best: Option<(&str, &str)> = None;
    each_child(json, |key, child| {
        if let Some(rest) = path.strip_prefix(key)
            && (rest.is_empty() || rest.starts_with(['.', '[', ']']))
            && best.is_none_or(|(other, _)| rest.len() <= other.len())
        {
            best = Some((rest, child));
        }
        true
    });
    best.map_or(json, |(rest, child)| {
        find(child, rest.trim_start_matches(['.', '[', ']']))
    })
}

/// What one object holds.
#[derive(Default)]
pub(super) struct Size {
    values: usize,
    pub list_entries: usize,
    exceeded: Option<Limit>,
}

impl Size {
    /// Measures an object, and checks that it can be built. The error is the cause if it cannot.
    pub fn of(json: &str) -> Result<Self, String> {
        let mut size = Self::default();
        let counter = Counter {
            size: &mut size,
            depth: 0,
        };
        let counted = counter.deserialize(&mut serde_json::Deserializer::from_str(json));
        match (counted, size.exceeded) {
            (Ok(()), _) => Ok(size),
            (Err(_), Some(limit)) => Err(limit.to_string()),
            (Err(why), None) => Err(format!("is not valid JSON: {why} of this object")),
        }
    }
}

struct Counter<'a> {
    size: &'a mut Size,
    /// How many maps and lists hold the value.
    depth: usize,
}

impl Counter<'_> {
    fn check<E: de::Error>(&mut self, count: usize, limit: Limit) -> Result<(), E> {
        limit.check(count).map_err(|limit| {
            self.size.exceeded = Some(limit);
            E::custom(limit)
        })
    }

    fn child(&mut self) -> Counter<'_> {
        Counter {
            size: self.size,
            depth: self.depth + 1,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(mut self, parser: D) -> Result<(), D::Error> {
        self.size.values += 1;
        self.check(self.size.values, Limit::Values)?;
        parser.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E: de::Error>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        self.check(self.depth + 1, Limit::Depth)?;
        while list.next_element_seed(self.child())?.is_some() {
            self.size.list_entries += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        self.check(self.depth + 1, Limit::Depth)?;
        while map.next_key::<String>()?.is_some() {
            map.next_value_seed(self.child())?;
        }
        Ok(())
    }
}
