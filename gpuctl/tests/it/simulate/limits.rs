//! Input past the limits. Each starts with an object that is invalid, so a refusal for the limit
//! shows that the objects were counted before any was decoded.

use super::simulate;

const NODES: &str = "sn,cpu_milli,memory_mib,gpu\n";
const TASKS: &str = "name,cpu_milli,memory_mib,num_gpu\n";

fn table(header: &str, rows: usize) -> String {
    header.to_owned() + &"a,1,bad,1\n".repeat(rows)
}

#[test]
fn too_many_rows_are_refused_before_any_is_parsed() {
    simulate(&[("t.csv", table(TASKS, 1_000_001))], "")
        .fails_with(&["t.csv:1000002: ", "at most 1000000 jobs"]);
    for end in ["\n", "\r\n", "\r"] {
        simulate(&[("n.csv", table(NODES, 100_001).replace('\n', end))], "")
            .fails_with(&["n.csv:100002: ", "at most 100000 nodes"]);
    }
}

#[test]
fn rows_are_counted_over_all_files() {
    let files = [("a.csv", table(NODES, 99_999)), ("b.csv", table(NODES, 2))];
    simulate(&files, "").fails_with(&["b.csv:3: ", "at most 100000 nodes"]);
}

#[test]
fn only_rows_of_one_kind_count_towards_its_limit() {
    let nodes = table(NODES, 100_000) + "\n,,,\n# 1,2\n\"# 1\",2\n" + NODES;
    simulate(&[("n.csv", nodes), ("t.csv", table(TASKS, 1))], "")
        .fails_with(&["n.csv:2: memory_mib is \"bad\""]);
}

#[test]
fn too_many_manifests_are_refused_before_any_is_decoded() {
    let items = vec!["{}"; 100_001].join(",");
    let list = format!(r#"{{"apiVersion": "v1", "kind": "NodeList", "items": [{items}]}}"#);
    simulate(&[("n.json", list)], "").fails_with(&["n.json: ", "100001 nodes", "at most 100000"]);
    let items = vec!["{}"; 300_001].join(",");
    let list = format!(r#"{{"apiVersion": "v1", "kind": "PodList", "items": [{items}]}}"#);
    simulate(&[("p.json", list)], "").fails_with(&["p.json: ", "at most 300000 pods"]);
}

#[test]
fn too_many_objects_in_plain_yaml_are_refused_before_it_is_parsed() {
    let text = "}\n".to_owned() + &"---\napiVersion: v1\nkind: Node\n".repeat(100_001);
    simulate(&[("n.yaml", text)], "").fails_with(&["n.yaml: ", "100001 nodes"]);
}

#[test]
fn one_object_of_very_many_values_is_refused() {
    let values = "0,".repeat(250_000);
    let text = format!("\n{{\"apiVersion\": \"v1\", \"kind\": \"Node\", \"a\": [{values}0]}}");
    simulate(&[("n.json", text)], "").fails_with(&["n.json:2: ", "at most 250000 values"]);
}
