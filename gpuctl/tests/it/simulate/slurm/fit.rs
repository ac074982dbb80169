//! A job that really ran also runs in the replay, or is counted.

use super::super::job;
use super::{HEADER, NODES, assert_notes, parts, row, run, simulate};
use crate::Ran;

/// Replays jobs of ten seconds, given by their NodeList and AllocTRES, on nodes like `n1|32|256000|gpu:4`.
fn replay(jobs: &[(&str, &str)], nodes: &[&str]) -> Ran {
    let rows = (1..).zip(jobs);
    let rows = rows.map(|(id, (list, tres))| format!("{id}|gpu|1|1|11|{list}|{tres}\n"));
    let header = "JobID|Partition|Submit|Start|End|NodeList|AllocTRES\n";
    let nodes = String::from_iter(nodes.iter().map(|it| format!("{it}|gpu\n")));
    run(
        &(header.to_owned() + &String::from_iter(rows)),
        &format!("NODELIST|CPUS|MEMORY|GRES|PARTITION\n{nodes}"),
    )
}

fn starts(ran: &Ran) -> Vec<String> {
    parts(&ran.json(0), &["/gpus", "/attempts/0/start"])
}

#[test]
fn both_waits_are_of_the_jobs_from_slurm_that_started_here() {
    let jobs = [
        HEADER,
        &row("1", [0, 80_000, 80_100], "cpu=1,gres/gpu=16,node=1"),
        &row("2", [0, 4, 104], "cpu=2,gres/gpu=8,node=2"),
        &row("3", [1, 900, 1000], "cpu=2,gres/gpu=8,node=2"),
    ]
    .concat();
    let other = job("other", "gpus: 0", "runs-for=1s");
    for (until, simulated, real, unstarted) in [("", 49.5, 451.5, 1), ("--until 50s", 0.0, 4.0, 2)]
    {
        let files = [("jobs", &*jobs), ("nodes", NODES), ("more.yaml", &other)];
        let ran = simulate(&files, format!("-o json {until}").trim());
        let summary = &ran.json(0)["summary"];
        let means = ["waits", "slurmWaits"].map(|it| summary[it]["mean"].as_f64());
        assert_eq!(means, [Some(simulated), Some(real)]);
        assert_notes(&ran, &[&format!("never start here ({unstarted})")]);
    }
}

#[test]
fn a_job_with_all_of_unlike_nodes_fits_them() {
    let nodes = ["n1|32|256000|gpu:a100:4", "n2|64|512000|gpu:a100:4"];
    for list in ["n[1-2]", ""] {
        let ran = replay(&[(list, "cpu=96,gres/gpu=8,mem=750G,node=2")], &nodes);
        assert_eq!(starts(&ran), ["8.0 0"]);
        assert_notes(&ran, &["than their nodes have (1)"]);
        // A job on the larger node keeps its size.
        let ran = replay(
            &[(&*list.replace("[1-2]", "2"), "cpu=64,node=1"); 2],
            &nodes,
        );
        assert_eq!(starts(&ran), ["0.0 0", "0.0 10"]);
    }
    for (other, gpus) in [("n2|32|900|gpu:a100:2", 6), ("n2|32|900|gpu:v100:4", 8)] {
        let tres = format!("cpu=2,gres/gpu={gpus},node=2");
        let ran = replay(&[("n[1-2]", &tres)], &[nodes[0], other]);
        assert_eq!(starts(&ran), [format!("{gpus}.0 0")]);
    }
}

#[test]
fn jobs_fit_a_node_with_two_types_of_card() {
    for list in ["n1", ""] {
        for gres in ["gpu:a100:2,gpu:v100:2", "gpu:a100:1,gpu:v100:3"] {
            let jobs = [
                (list, "cpu=32,gres/gpu=4,mem=4G,node=1"),
                (list, "cpu=28,gres/gpu=1,mem=240G,node=1"),
            ];
            let ran = replay(&jobs, &[&format!("n1|32|256000|{gres}")]);
            assert_eq!(starts(&ran), ["4.0 0", "1.0 10"], "{gres}");
        }
    }
}

#[test]
fn a_type_that_sinfo_does_not_name_is_dropped() {
    for kind in ["a100", "1g.10gb"] {
        let tres = format!("cpu=4,gres/gpu:{kind}=4,gres/gpu=4,node=1");
        let ran = replay(&[("n1", &tres)], &["n1|32|256000|gpu:4"]);
        assert_eq!(starts(&ran), ["4.0 0"]);
        assert_notes(&ran, &["sinfo names no type for their nodes (1)"]);
    }
}

#[test]
fn memory_that_slurm_does_not_know_holds_no_job_back() {
    let jobs = [("n1", "cpu=4,gres/gpu=1,mem=400G,node=1"); 2];
    let ran = replay(&jobs, &["n1|32|1|gpu:a100:4"]);
    assert_eq!(starts(&ran), ["1.0 0", "1.0 0"]);
    assert_notes(&ran, &["whose MEMORY is 1, Slurm's default: n1"]);
}

#[test]
fn its_nodes_show_whether_a_job_had_cards_or_mig_instances() {
    let one = "cpu=1,gres/gpu=1,node=1";
    let used = |ran: &Ran| {
        parts(
            &ran.json(0),
            &["/attempts/0/workers/0/node", "/attempts/0/start"],
        )
    };
    let nodes = ["cards|32|900|gpu:a100:1", "mig|32|900|gpu:1g.10gb:7"];
    let ran = replay(&[("mig", one), ("mig", one), ("cards", one)], &nodes);
    assert_eq!(used(&ran), ["mig 0", "mig 0", "cards 0"]);
    assert!(!ran.stderr.contains("MIG"), "{ran:?}");

    let jobs = [("n1", one), ("n1", "cpu=1,gres/gpu=4,node=1")];
    let ran = replay(&jobs, &["n1|32|900|gpu:a100:2,gpu:1g.10gb:7"]);
    assert_eq!(used(&ran), ["n1 0", "n1 10"]);
    assert_notes(&ran, &["may have had MIG instances", "would show (2)"]);
}
