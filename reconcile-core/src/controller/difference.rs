//! Finds the field that a reconcile keeps changing.

use serde_json::Value;

use super::Bodies;

/// The server changes these with every write.
const BOOKKEEPING: [&str; 3] = ["resourceVersion", "generation", "managedFields"];

/// The path of a field that differs between `before` and the write's answer, and that the write
/// names. Other differences are other people's. No value is part of the result.
pub(super) fn changed_field(before: &[u8], write: &Bodies) -> Option<String> {
    let [before, after] = [before, &write.answer].map(serde_json::from_slice::<Value>);
    let (mut before, mut after) = (before.ok()?, after.ok()?);
    if before["metadata"]["uid"] != after["metadata"]["uid"] {
        return Some(".metadata.uid".into());
    }
    for object in [&mut before, &mut after] {
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        metadata.retain(|name, _| !BOOKKEEPING.contains(&name.as_str()));
        let fields = object.as_object_mut()?;
        fields.retain(|name, _| (name == "status") == write.is_status);
    }
    // A JSON patch escapes the slash in a key.
    let sent = String::from_utf8_lossy(&write.sent).replace("~1", "/");
    first_difference(&before, &after, &sent)
}

fn first_difference(before: &Value, after: &Value, sent: &str) -> Option<String> {
    match (before, after) {
        _ if before == after => None,
        (Value::Object(old), Value::Object(new)) => {
            let named = new.keys().filter(|name| sent.contains(*name));
            // An apply removes a field by not naming it.
            let removed = old.keys().filter(|name| !new.contains_key(*name));
            named.chain(removed).find_map(|name| {
                let rest = first_difference(&before[name], &after[name], sent)?;
                Some(format!(".{name}{rest}"))
            })
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let mut pairs = old.iter().zip(new).enumerate();
            pairs.find_map(|(at, (old, new))| {
                Some(format!("[{at}]{}", first_difference(old, new, sent)?))
            })
        }
        _ => Some(String::new()),
    }
}
