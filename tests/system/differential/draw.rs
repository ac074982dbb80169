//! Draws parts of manifests.

use fastrand::Rng;
use serde_json::Value;

pub fn pick<T: Copy>(random: &mut Rng, values: &[T]) -> T {
    values[random.usize(..values.len())]
}

/// `make` one time in `odds`, else null, which the API server takes as absent.
pub fn sometimes(random: &mut Rng, odds: u32, make: impl FnOnce(&mut Rng) -> Value) -> Value {
    if random.u32(..odds) == 0 {
        make(random)
    } else {
        Value::Null
    }
}

pub fn some(
    random: &mut Rng,
    most: usize,
    mut make: impl FnMut(usize, &mut Rng) -> Value,
) -> Value {
    (0..random.usize(1..=most))
        .map(|index| make(index, random))
        .collect()
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
