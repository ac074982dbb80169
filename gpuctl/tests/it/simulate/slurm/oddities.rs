//! Odd names, records and comments, none of which may cost a month its replay.

use super::super::node;
use super::{HEADER, NODES, assert_notes, parts, row, run, simulate};

const ONE_GPU: &str = "cpu=1,gres/gpu=1,node=1";

#[test]
fn a_comment_with_the_words_of_a_header_is_none() {
    let jobs = HEADER.to_owned() + &row("1", [0, 0, 9], ONE_GPU);
    for comment in [
        "# Nodes of one partition with their CPUs and memory",
        "# from the nodelist of partition gpu",
        "# partition nodelist",
    ] {
        let manifest = node("a", "");
        for nodes in [&manifest, &format!("---\n{manifest}"), NODES] {
            let result = run(&jobs, &format!("{comment}\n{nodes}")).json(0);
            assert_eq!(result["summary"]["gpus"], 8, "{comment}\n{nodes}");
        }
    }
    assert_eq!(
        run(&jobs, &format!("# {NODES}")).json(0)["summary"]["gpus"],
        8
    );
}

#[test]
fn a_name_in_the_last_column_may_hold_line_ends() {
    let names = ["two\nlines", "a\n\n# b\nc|d\n7", "plain", "at the\nend"];
    let rows = (1..).zip(names);
    let rows = rows.map(|(id, name)| format!("{id}|1|1|9|{ONE_GPU}|{name}\n"));
    let jobs = "JobID|Submit|Start|End|AllocTRES|JobName\n".to_owned() + &String::from_iter(rows);
    let result = run(&jobs, NODES).json(0);
    let found = result["jobs"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(found.map(|it| it["slurm"]["name"].clone())),
        names
    );
    run(&(jobs + "5|1|1"), NODES).fails_with(&["this row has 3 cells"]);
}

#[test]
fn only_slurms_output_may_hold_bytes_that_are_not_utf_8() {
    let latin = |text: &str| Vec::from_iter(text.chars().map(|it| it as u8));
    let fixed = "JobID JobName Submit Start End AllocTRES\n----- ------- ------ ----- --- ---------\n    \
                 1    café      1     1   9     cpu=1\n";
    for jobs in [
        "JobID|JobName|Submit|Start|End|AllocTRES\n1|café|1|1|9|cpu=1\n",
        fixed,
    ] {
        let ran = simulate(&[("jobs", latin(jobs)), ("nodes", latin(NODES))], "-o json");
        assert_eq!(parts(&ran.json(0), &["/slurm/name"]), ["caf?"]);
    }
    simulate(&[("nodes", latin(&node("café", "")))], "").fails_with(&["nodes:3: is not UTF-8"]);
}

#[test]
fn a_resource_without_a_count_is_one() {
    let jobs = HEADER.to_owned() + &row("1", [0, 0, 9], ONE_GPU);
    let with = |gres| run(&jobs, &NODES.replace("gpu:a100:4(S:0-1)", gres));
    for (gres, gpus) in [
        ("gpu:a100", 2),
        ("gpu", 2),
        ("gpu:2080ti(S:0)", 2),
        ("nvme,gpu:4,disk:ssd", 8),
    ] {
        assert_eq!(with(gres).json(0)["summary"]["gpus"], gpus, "{gres}");
    }
    for gres in ["gpu:a100:x", "gpu:", "gpu:-1", "gpu=4", "4"] {
        with(gres).fails_with(&["GRES is", gres]);
    }
}

#[test]
fn a_resized_job_has_a_run_for_each_size() {
    let before = row("1", [0, 5, 65], "cpu=2,gres/gpu=8,node=2").replace("COMPLETED", "RESIZING");
    let after = row("1", [0, 65, 185], ONE_GPU);
    let waiting = "1|lab|gpu|1800000000|Unknown|Unknown|UNLIMITED|PENDING|\n";
    let ran = run(&[HEADER, &after, waiting, &before, &after].concat(), NODES);
    let facts = [
        "/name",
        "/gpus",
        "/slurm/wait",
        "/attempts/0/start",
        "/attempts/0/end",
    ];
    assert_eq!(
        parts(&ran.json(0), &facts),
        ["1 8.0 5 0 60", "1#2 1.0 0 65 185"]
    );
    assert_notes(&ran, &["left out repeated records (2)"]);
}

#[test]
fn a_length_that_a_spreadsheet_has_shortened_is_refused() {
    let with = |length| {
        run(
            &format!("JobID|Submit|Start|Elapsed|AllocTRES\n1|1|1|{length}|{ONE_GPU}"),
            NODES,
        )
    };
    with("1:30").fails_with(&["jobs.txt:2: Elapsed is \"1:30\"", "spreadsheet"]);
    for (length, end) in [("01:30", "90"), ("1:30:00", "5400")] {
        assert_eq!(parts(&with(length).json(0), &["/attempts/0/end"]), [end]);
    }
}

#[test]
fn a_real_kind_that_is_near_another_is_passed_over() {
    for (version, kind) in [
        ("resource.k8s.io/v1alpha2", "ResourceClass"),
        ("kubeflow.org/v1", "MXJob"),
    ] {
        let object = format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: x}}\n");
        let ran = simulate(&[("a.yaml", node("a", "")), ("b.yaml", object)], "-o json");
        assert_eq!(ran.json(0)["summary"]["nodes"], 1);
        assert_notes(&ran, &[&format!("passed over: {version} {kind} (1)")]);
    }
}
