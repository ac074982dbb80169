//! What a Slurm job becomes, and what is said of the result.

use serde_json::json;

use super::super::{node, on_examples, queue};
use super::{
    HEADER, NODES, assert_notes, example, parts, row, run, saved, simulate, with_example_nodes,
};
use crate::Ran;

const ALL_GPUS: &str = "cpu=2,gres/gpu=8,node=2";

#[test]
fn each_run_of_a_job_is_replayed_with_its_real_size_and_length() {
    let ran = with_example_nodes(&example("slurm/sacct.txt"));
    let facts = [
        "/namespace",
        "/name",
        "/queue",
        "/gpus",
        "/submitted",
        "/slurm/wait",
        "/attempts/0/start",
        "/attempts/0/end",
    ];
    let expected = [
        "alice 1 vision 8.0 0 0 0 30",
        "bob-smith 2 default 4.0 0 0 0 15",
        // Five cards on two nodes.
        "alice 3 vision 5.0 2 28 30 40",
        "carol-w 4_0 physics 1.0 2 2 2 10",
        "carol-w 4_1 physics 1.0 2 2 2 10",
        "carol-w 4_2 physics 1.0 2 12 10 18",
        "carol-w 5 physics 0.0 2 0 2 7",
        // A MIG instance, and two of a card's four shards.
        "bob-smith 6 default 0.125 2 0 2 8",
        "bob-smith 7 default 0.5 2 12 10 16",
        // It was submitted at 2, and depended on the job before.
        "bob-smith 8 default 1.0 20 1 20 24",
        // Two components.
        "alice 12 vision 2.0 44 1 44 52",
        "carol-w 14 physics 1.0 44 1 44 49",
        // Slurm stopped it ten seconds past its limit.
        "carol-w 15 physics 1.0 44 1 44 114",
        "bob-smith 16 default 2.0 44 1 44 52",
        "carol-w 14#2 physics 1.0 53 0 53 63",
        "alice 18 vision 12.0 138 0 138 994",
    ];
    assert_eq!(parts(&ran.json(0), &facts), expected);
    assert_notes(
        &ran,
        &[
            "replaying 16 jobs",
            "as far as they had run (1)",
            "requeued jobs (1)",
            "ran no job and that it shows as down or drained: cpu2",
        ],
    );
    assert_notes(
        &with_example_nodes(&saved("sacct-parsable-with-steps.txt")),
        &["job steps (18)"],
    );
}

#[test]
fn the_docs_show_the_real_waits_beside_the_simulated_ones() {
    let ran = Ran::new(&mut on_examples(
        "-f slurm/sacct.txt slurm/sinfo.txt slurm/queues.yaml",
    ));
    let docs = include_str!("../../../../../docs/administrators/from-slurm.md");
    let shown = docs
        .split("```text\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    assert!(shown.contains("In Slurm") && shown.contains("IN SLURM"));
    assert!(
        format!("{}{}", ran.stderr, ran.stdout).starts_with(shown),
        "{ran:?}"
    );
}

#[test]
fn accounts_are_queues_whether_or_not_the_input_has_some() {
    let of = |account, id, times| row(id, times, "cpu=1,gres/gpu=4,node=1").replace("lab", account);
    let jobs = [
        HEADER,
        &of("Deep_Lab", "1", [0, 50, 150]),
        &of("Deep_Lab", "2", [0, 70, 170]),
        &of("deep.lab", "3", [300, 300, 310]),
    ]
    .concat();
    let ran = run(&jobs, NODES);
    let result = ran.json(0);
    let starts = ["/queue", "/attempts/0/start"];
    assert_eq!(
        parts(&result, &starts),
        ["deep-lab 0", "deep-lab 0", "deep-lab-2 300"]
    );
    let waits = json!({"mean": 60, "median": 50, "p95": 70, "max": 70});
    assert_eq!(result["summary"]["queues"]["deep-lab"]["slurmWaits"], waits);
    assert_notes(&ran, &["Deep_Lab is deep-lab, deep.lab is deep-lab-2"]);

    let queues = queue("deep-lab", "limit: {gpu: 4}");
    let ran = simulate(
        &[("q.yaml", &*queues), ("jobs", &jobs), ("nodes", NODES)],
        "-o json",
    );
    let result = ran.json(0);
    assert_eq!(
        parts(&result, &starts),
        ["deep-lab 0", "deep-lab 100", "deep-lab-2 300"]
    );
    assert_eq!(result["summary"]["queues"]["deep-lab"]["slurmWaits"], waits);
    assert_notes(&ran, &["so each gets one with no guarantee: deep-lab-2"]);
}

#[test]
fn a_job_keeps_to_its_partition_and_to_the_type_that_it_asked_for() {
    let nodes = "NODELIST PARTITION CPUS MEMORY GRES\na big 8 900 gpu:a100_80gb:1\nb gpu* 8 900 gpu:a100:1\nb big 8 900 gpu:a100:1\n";
    let starts = |partition: &str, asked: &str| {
        let job = |id| {
            format!(
                "{id}|{partition}|1|1|11|cpu=1,{asked}|cpu=1,gres/gpu=1,gres/gpu:a100=1,gres/gpumem=0\n"
            )
        };
        let jobs = format!(
            "JobID|Partition|Submit|Start|End|ReqTRES|AllocTRES\n{}{}",
            job(1),
            job(2)
        );
        parts(&run(&jobs, nodes).json(0), &["/attempts/0/start"])
    };
    assert_eq!(starts("big", "gres/gpu=1"), ["0", "0"]);
    assert_eq!(starts("gpu,big", "gres/gpu=1"), ["0", "0"]);
    assert_eq!(starts("gpu", "gres/gpu=1"), ["0", "10"]);
    assert_eq!(starts("big", "gres/gpu=1,gres/gpu:a100=1"), ["0", "10"]);
}

#[test]
fn odd_shapes_keep_their_gpus() {
    for (gres, tres, gpus, workers) in [
        ("gpu:4", "gres/gpu=1,node=2", 1.0, 2),
        ("gpu:4", "gres/gpu=7,node=2", 7.0, 2),
        (
            "gpu:a100:2,gpu:v100:2",
            "gres/gpu=3,gres/gpu:a100=2,gres/gpu:v100=1,node=1",
            3.0,
            2,
        ),
        ("gpu:2,mps:200", "gres/mps=25,node=1", 0.25, 1),
        ("gpu:2,shard:8", "gres/shard=6,node=1", 2.0, 1),
        (
            "gpu:nvidia_a100_3g.20gb:2",
            "gres/gpu=2,gres/gpu:nvidia_a100_3g.20gb=2,node=1",
            1.0,
            2,
        ),
        ("gpu:nvidia_a100_3g.20gb:2", "gres/gpu=1,node=1", 0.5, 1),
        // All of a node's 256000M, as `--units=T` rounds it.
        ("gpu:4", "gres/gpu=1,mem=0.24T,node=1", 1.0, 1),
    ] {
        let jobs = HEADER.to_owned() + &row("1", [0, 0, 9], &format!("cpu=2,{tres}"));
        let result = run(&jobs, &NODES.replace("gpu:a100:4(S:0-1)", gres)).json(0);
        let attempt = &result["jobs"][0]["attempts"][0];
        let found = (
            attempt["gpus"].as_f64(),
            attempt["workers"].as_array().map(Vec::len),
        );
        assert_eq!(found, (Some(gpus), Some(workers)), "{tres}: {result}");
    }
}

#[test]
fn a_time_limit_lets_a_job_backfill() {
    let starts = |limit| {
        let half = "cpu=1,gres/gpu=4,node=1";
        let jobs = [
            row("1", [0, 0, 3600], half).replace("UNLIMITED", "1-00:00:00"),
            row("2", [1, 3600, 3700], ALL_GPUS),
            row("3", [2, 2, 62], half).replace("UNLIMITED", limit),
        ];
        parts(
            &run(&(HEADER.to_owned() + &jobs.concat()), NODES).json(0),
            &["/attempts/0/start"],
        )
    };
    assert_eq!(starts("23:00:00"), ["0", "3600", "2"]);
    assert_eq!(starts("1-01:00:00"), ["0", "3600", "3700"]);
    assert_eq!(starts("Partition_Limit"), ["0", "3600", "3700"]);
}

#[test]
fn a_job_in_two_files_counts_once_with_what_the_later_knows() {
    let done = row("1", [0, 5, 95], ALL_GPUS);
    let running = done
        .replace("1800000095", "Unknown")
        .replace("COMPLETED", "RUNNING");
    let (running, done) = (HEADER.to_owned() + &running, HEADER.to_owned() + &done);
    for (first, second) in [(&running, &done), (&done, &running)] {
        let ran = simulate(&[("a", &**first), ("b", second), ("n", NODES)], "-o json");
        assert_eq!(parts(&ran.json(0), &["/attempts/0/end"]), ["90"]);
        assert_notes(&ran, &["repeated records (1)"]);
    }
}

#[test]
fn a_record_that_cannot_be_replayed_is_counted_and_stops_no_other() {
    let jobs = [
        HEADER,
        &row("1", [0, 0, 9], ALL_GPUS),
        &row("2", [0, 9, 5], ALL_GPUS),
        &row("3", [0, 0, 9], ""),
        &row("4", [0, 0, 9], "cpu=20000,node=20000"),
        &row("5", [0, 0, 9], "cpu=1,gres/shard=1,node=1"),
        "6_[0-99:3,200%5]|lab|gpu|1800000000|Unknown|Unknown|Partition_Limit|PENDING|\n",
    ];
    let ran = run(&jobs.concat(), NODES);
    assert_eq!(parts(&ran.json(0), &["/name", "/state"]), ["1 Succeeded"]);
    assert_notes(
        &ran,
        &[
            "end before they start (1)",
            "no resources on record (1)",
            "limits of a GpuJob (1)",
            "no node of sinfo has (1)",
            "yet to start (35)",
        ],
    );
}

#[test]
fn a_node_that_is_down_now_counts_unless_it_is_known_to_have_run_nothing() {
    let nodes = "NODELIST|CPUS|MEMORY|GRES|STATE\na|8|900|gpu:1|down*\nb|8|900|gpu:2|drng\nc|8|900|gpu:4|idle";
    let gpus = |heading: &str| {
        let jobs =
            format!("JobID|Submit|Start|End|AllocTRES|{heading}\n1|1|1|9|cpu=1,gres/gpu=1|b");
        run(&jobs, nodes).json(0)["summary"]["gpus"].clone()
    };
    assert_eq!([gpus("NodeList"), gpus("QOS")], [6, 7]);
}

#[test]
fn the_jobs_run_on_the_nodes_of_manifests_too() {
    let jobs = HEADER.to_owned() + &row("1", [0, 0, 9], ALL_GPUS);
    let result = simulate(&[("jobs", jobs), ("n.yaml", node("a", ""))], "-o json").json(0);
    assert_eq!(parts(&result, &["/state", "/gpus"]), ["Succeeded 8.0"]);
}
