//! Compares a wanted child with a stored one, which also has defaults and other people's fields.

use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};

/// What of an object an apply can ask for, in the form in which the server would store it.
pub(super) fn intent(mut child: Value, is_secret: bool) -> Value {
    drop_nulls(&mut child);
    if let Some(fields) = child.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = child["metadata"].as_object_mut() {
        for assigned in [
            "creationTimestamp",
            "generation",
            "managedFields",
            "resourceVersion",
            "uid",
        ] {
            metadata.remove(assigned);
        }
    }
    let fields = child.as_object_mut().filter(|_| is_secret);
    if let Some(Value::Object(texts)) = fields.and_then(|it| it.remove("stringData")) {
        for (name, text) in texts {
            child["data"][name] = json!(ByteString(text.as_str().unwrap_or_default().into()));
        }
    }
    child.sort_all_objects();
    child
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// What `live` has in the fields that `wanted` names. It equals `wanted` if an apply would add nothing.
pub(super) fn overlap(live: &Value, wanted: &Value) -> Value {
    match (live, wanted) {
        // An empty map is a value, as in a selector of everything.
        (Value::Object(_), Value::Object(fields)) if fields.is_empty() => live.clone(),
        (Value::Object(_) | Value::Null, Value::Object(fields)) => {
            let field = |(name, wanted): (&String, _)| {
                // An apply replaces a selector whole, so a key that someone has added is a difference.
                let is_whole = name.to_lowercase().ends_with("selector") && !live[name].is_null();
                let part = if is_whole {
                    live[name].clone()
                } else {
                    overlap(&live[name], wanted)
                };
                (name.clone(), part)
            };
            Value::Object(fields.iter().map(field).collect::<Map<_, _>>())
        }
        // In lists of unlike length no item has a known counterpart, so all of `live` counts.
        (Value::Array(items), Value::Array(wanted)) if items.len() == wanted.len() => items
            .iter()
            .zip(wanted)
            .map(|(live, wanted)| overlap(live, wanted))
            .collect(),
        // The server leaves out an empty list.
        (Value::Null, Value::Array(items)) if items.is_empty() => wanted.clone(),
        _ => live.clone(),
    }
}

/// A digest of which fields `wanted` names, by which a field that is no longer wanted is noticed. It is
/// stored, so it must never change (FNV-1a), and it leaves out the values, which may be a Secret's.
pub(super) fn shape(wanted: &Value) -> u64 {
    fn outline(value: &Value, text: &mut String) {
        match value {
            Value::Object(fields) => {
                text.push('{');
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_key(|(name, _)| *name);
                for (name, value) in fields {
                    text.push_str(name);
                    outline(value, text);
                }
                text.push('}');
            }
            Value::Array(items) => {
                text.push('[');
                items.iter().for_each(|item| outline(item, text));
                text.push(']');
            }
            _ => text.push(','),
        }
    }
    let mut text = String::new();
    outline(wanted, &mut text);
    let step = |digest: u64, byte| (digest ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}
