//! Turns a change to a typed object into a patch of the JSON that it was decoded from.
//!
//! The two differ by the fields that the type does not know, and by those that it fills in. A patch
//! between the typed forms would miss its places, and one from the JSON would delete unknown fields.

use serde_json::Value;

pub(super) fn patch_between(raw: &Value, before: &Value, after: Value) -> json_patch::Patch {
    json_patch::diff(raw, &carry_over(raw, before, after))
}

/// `raw`, with the change from `before` to `after`.
fn carry_over(raw: &Value, before: &Value, after: Value) -> Value {
    match (raw, before, after) {
        (_, _, after) if *before == after => raw.clone(),
        (Value::Object(raw), Value::Object(before), Value::Object(after)) => {
            let mut merged = raw.clone();
            merged.retain(|name, _| after.contains_key(name) || !before.contains_key(name));
            for (name, after) in after
                .into_iter()
                .filter(|(name, it)| before.get(name) != Some(it))
            {
                let [raw, before] = [raw, before].map(|it| it.get(&name).unwrap_or(&Value::Null));
                merged.insert(name, carry_over(raw, before, after));
            }
            merged.into()
        }
        (Value::Array(raw), Value::Array(before), Value::Array(after))
            if raw.len() == before.len() =>
        {
            let origins = origins(before, &after);
            let item = |(after, origin): (Value, Option<usize>)| match origin {
                Some(at) => carry_over(&raw[at], &before[at], after),
                None => after,
            };
            after.into_iter().zip(origins).map(item).collect()
        }
        (_, _, after) => after,
    }
}

/// Which item of `before` each of `after` once was: an equal one, else one of the same name, else the
/// one in its place.
fn origins(before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
    let (mut origins, mut is_taken) = (vec![None; after.len()], vec![false; before.len()]);
    let rules: [&dyn Fn(usize, usize) -> bool; 3] = [
        &|old, new| before[old] == after[new],
        &|old, new| !before[old]["name"].is_null() && before[old]["name"] == after[new]["name"],
        &|old, new| old == new && before[old]["name"].is_null(),
    ];
    for is_same in rules {
        for (new, origin) in origins.iter_mut().enumerate().filter(|it| it.1.is_none()) {
            *origin = (0..before.len()).find(|&old| !is_taken[old] && is_same(old, new));
            origin.iter().for_each(|&old| is_taken[old] = true);
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_stay_with_their_items_and_filled_in_ones_are_not_written() {
        let mut raw = json!({"new": 1, "gone": 1, "list": [{"name": "a", "new": 1}, {"name": "b", "new": 2}]});
        let before = json!({"filled": {"x": 0}, "zero": 0, "gone": 1, "list": [{"name": "a"}, {"name": "b"}]});
        let after = json!({"filled": {"x": 1}, "zero": 0, "list": [{"name": "c"}, {"name": "b", "x": 1}, {"name": "a"}]});
        let patch = patch_between(&raw, &before, after);
        json_patch::patch(&mut raw, &patch).unwrap();
        let list = json!([{"name": "c"}, {"name": "b", "new": 2, "x": 1}, {"name": "a", "new": 1}]);
        assert_eq!(raw, json!({"new": 1, "filled": {"x": 1}, "list": list}));
    }
}
