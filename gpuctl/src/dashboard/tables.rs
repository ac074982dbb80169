//! The rows that pages show, with versions, so that a page gets only what has changed since it last asked.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::sync::watch;

/// How many removals are remembered. A page that has missed an older one gets all rows again.
const MAX_REMOVALS: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Table {
    /// One row, of the connection and of what the user may read.
    Status,
    Nodes,
    Queues,
    Workloads,
}

/// Rows to set or remove, which pages get together.
#[derive(Default)]
pub struct Batch(Vec<(Id, Option<Box<str>>)>);

/// A row's table and key, as two JSON values with a comma between them.
type Id = Arc<str>;

impl Batch {
    pub fn set(&mut self, table: Table, key: &str, row: Option<impl Serialize>) {
        let id = format!("{},{}", json(&table), json(&key));
        self.0.push((id.into(), row.map(|it| json(&it).into())));
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("rows have only text for keys")
}

#[derive(Default)]
pub struct Tables {
    log: Mutex<Log>,
    latest: watch::Sender<u64>,
}

#[derive(Default)]
struct Log {
    /// The last change of each row, by its version. `None` is a removal.
    changes: BTreeMap<u64, (Id, Option<Box<str>>)>,
    /// Each row's key in `changes`.
    versions: HashMap<Id, u64>,
    latest: u64,
    /// How many of `changes` are removals.
    removals: usize,
    /// Removals up to this version may be forgotten.
    forgotten: u64,
}

impl Log {
    fn set(&mut self, id: Id, row: Option<Box<str>>) {
        let version = self.versions.get(&id).copied();
        if version.and_then(|it| self.changes[&it].1.as_ref()) == row.as_ref() {
            return;
        }
        if let Some((_, None)) = version.and_then(|it| self.changes.remove(&it)) {
            self.removals -= 1;
        }
        self.removals += usize::from(row.is_none());
        self.latest += 1;
        self.versions.insert(id.clone(), self.latest);
        self.changes.insert(self.latest, (id, row));
    }

    fn forget_removals(&mut self) {
        for (version, (id, _)) in self.changes.extract_if(.., |_, it| it.1.is_none()) {
            self.versions.remove(&id);
            self.forgotten = version;
        }
        self.removals = 0;
    }
}

impl Tables {
    pub fn apply(&self, batch: Batch) {
        let mut log = self.log.lock().expect("no holder panics");
        if log.removals > MAX_REMOVALS {
            log.forget_removals();
        }
        batch.0.into_iter().for_each(|(id, row)| log.set(id, row));
        self.latest.send_replace(log.latest);
    }

    /// Waits until some row has changed since this version.
    pub async fn changed_since(&self, version: u64) {
        _ = self.latest.subscribe().wait_for(|it| *it != version).await;
    }

    /// JSON with the `version` to ask from next, and `changes` as `[table, key, row]`. If it `isWhole`,
    /// they replace all that the page has.
    pub fn since(&self, version: u64) -> String {
        let log = self.log.lock().expect("no holder panics");
        let is_whole = version == 0 || version < log.forgotten || version > log.latest;
        let mut text = format!(
            r#"{{"version":{},"isWhole":{is_whole},"changes":["#,
            log.latest
        );
        let first = if is_whole { 0 } else { version + 1 };
        let changes = log.changes.range(first..).map(|it| it.1);
        let mut comma = "";
        for (id, row) in changes.filter(|it| !is_whole || it.1.is_some()) {
            _ = write!(text, "{comma}[{id},{}]", row.as_deref().unwrap_or("null"));
            comma = ",";
        }
        text + "]}"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn set(tables: &Tables, key: &str, row: Option<u32>) {
        let mut batch = Batch::default();
        batch.set(Table::Nodes, key, row);
        tables.apply(batch);
    }

    fn since(tables: &Tables, version: u64) -> Value {
        serde_json::from_str(&tables.since(version)).unwrap()
    }

    #[test]
    fn a_page_gets_each_changed_row_once_and_no_other() {
        let tables = Tables::default();
        ["a", "b", "c\""]
            .iter()
            .for_each(|it| set(&tables, it, Some(1)));
        for (key, row) in [
            ("a", Some(1)),
            ("b", Some(2)),
            ("b", Some(3)),
            ("c\"", None),
            ("d", None),
        ] {
            set(&tables, key, row);
        }
        let changes = json!([["nodes", "b", 3], ["nodes", "c\"", null]]);
        assert_eq!(
            since(&tables, 3),
            json!({"version": 6, "isWhole": false, "changes": changes})
        );
        assert_eq!(
            since(&tables, 0)["changes"],
            json!([["nodes", "a", 1], ["nodes", "b", 3]])
        );
    }

    #[test]
    fn a_page_that_has_missed_a_forgotten_removal_starts_afresh() {
        let tables = Tables::default();
        set(&tables, "kept", Some(1));
        for number in 0..MAX_REMOVALS + 2 {
            set(&tables, &number.to_string(), Some(1));
            set(&tables, &number.to_string(), None);
        }
        let late = since(&tables, 2);
        assert_eq!(
            (&late["isWhole"], &late["changes"]),
            (&json!(true), &json!([["nodes", "kept", 1]]))
        );
        assert_eq!(
            since(&tables, late["version"].as_u64().unwrap() - 1)["isWhole"],
            false
        );
        assert_eq!(tables.log.lock().unwrap().versions.len(), 2);
    }
}
