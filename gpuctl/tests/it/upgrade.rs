//! A snapshot that an earlier release took still opens whole.

use std::collections::BTreeMap;

use gpujob_testkit::upgrade_fixtures;
use serde_json::Value;

use crate::{Ran, gpuctl};

/// Each gang of the snapshot, its queue, and the nodes on which it was running whole.
const GANGS: [(&str, &str, &[&str]); 17] = [
    ("behind", "backfill", &[]),
    ("bystander", "contested", &[]),
    ("gang/high", "pods", &[]),
    ("gang/members", "steady", &["steady", "steady"]),
    ("hog", "heavy", &["heavy"]),
    ("in-the-way", "backfill", &["backfill"]),
    ("newer", "light", &[]),
    ("older", "heavy", &[]),
    ("pod/notebook", "steady", &["steady"]),
    ("preemptor", "contested", &[]),
    ("reserved", "backfill", &[]),
    ("restarting", "flaky", &[]),
    ("rival", "flaky", &[]),
    ("running", "steady", &["steady", "steady"]),
    ("shielded", "steady", &["steady"]),
    ("victim", "contested", &[]),
    ("waiting", "steady", &[]),
];

#[test]
fn simulate_opens_an_earlier_releases_snapshot() {
    let mut command = gpuctl("simulate -o json -f snapshot.yaml");
    let result = Ran::new(command.current_dir(upgrade_fixtures())).json(0);
    let jobs = result["jobs"].as_array().unwrap().iter();
    let jobs = BTreeMap::from_iter(jobs.map(|job| (job["name"].as_str().unwrap(), job)));
    assert_eq!(Vec::from_iter(jobs.keys().copied()), GANGS.map(|it| it.0));

    for (name, queue, nodes) in GANGS {
        let job = jobs[name];
        assert_eq!(job["queue"], queue, "{name}");
        assert_eq!(job["resumed"], !nodes.is_empty(), "{name}");
        if !nodes.is_empty() {
            let workers = job["attempts"][0]["workers"].as_array().unwrap();
            let found = Value::from_iter(workers.iter().map(|it| it["node"].clone()));
            assert_eq!(found, Value::from(nodes), "{name}");
        }
    }

    // The gangs of `steady` fill its limit until its maxTimeLimit of a day, part of which has passed.
    let first = |job: &str, key: &str| jobs[job]["attempts"][0][key].as_f64().unwrap();
    let ends = ["running", "shielded", "gang/members", "pod/notebook"].map(|it| first(it, "end"));
    let day = 86_400.0;
    let is_nearly_a_day = |end: &f64| (day - 3600.0..day).contains(end);
    assert!(ends.iter().all(is_nearly_a_day), "{ends:?}");
    let earliest = ends.into_iter().fold(day, f64::min);
    assert_eq!(first("waiting", "start"), earliest);

    // These two wait for the pods that they preempted, whose grace period of an hour has just begun.
    assert_eq!(first("preemptor", "start"), 3588.0);
    assert_eq!(first("gang/high", "start"), 3589.0);
}
