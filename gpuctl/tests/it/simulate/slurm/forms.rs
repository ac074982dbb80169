//! The forms in which the output of `sacct` and `sinfo` is saved.

use serde_json::{Value, json};

use super::{
    HEADER, NODES, assert_notes, example, parts, row, run, saved, simulate, with_example_nodes,
};
use crate::Ran;

const SACCT: &str = "sacct -a -X -D -P -S now-30days";
const SINFO: &str = "sinfo -a -N -o '%N|%P|%c|%m|%G|%T'";
const ONE_GPU: &str = "cpu=1,gres/gpu=1,mem=1G,node=1";

/// What every form says of the jobs. The last still ran, and for longer with each file that was saved.
fn facts(ran: &Ran) -> Vec<String> {
    let result = ran.json(0);
    let mut facts = parts(&result, &["/attempts/0/end"]);
    facts.pop();
    let known = [
        "/namespace",
        "/name",
        "/queue",
        "/gpus",
        "/submitted",
        "/slurm/wait",
        "/slurm/state",
        "/attempts/0/start",
        "/attempts/0/workers",
    ];
    facts.extend(parts(&result, &known));
    facts
}

#[test]
fn every_whole_form_of_sacct_gives_the_same_run() {
    // Only the forms with a NodeList would leave the drained node out.
    let nodes = example("slurm/sinfo.txt").replace("drained", "idle");
    let expected = facts(&run(&example("slurm/sacct.txt"), &nodes));
    for form in [
        "-parsable-with-steps.txt",
        "-delimiter.txt",
        "-commas.txt",
        "-fixed-width.txt",
        "-all-columns.txt",
        "-zone-and-units.txt",
        ".json",
    ] {
        let ran = run(&saved(&format!("sacct{form}")), &nodes);
        // This release's JSON names no user for a job that has no account.
        let user = if form == ".json" {
            "default"
        } else {
            "bob-smith"
        };
        let expected = Vec::from_iter(expected.iter().map(|it| it.replace("bob-smith", user)));
        assert_eq!(facts(&ran), expected, "{form}");
        assert_notes(&ran, &["ended before starting (1)", "yet to start (5)"]);
    }
}

#[test]
fn every_whole_form_of_sinfo_gives_the_same_run() {
    let jobs = example("slurm/sacct.txt");
    let expected = with_example_nodes(&jobs).json(0);
    for form in [
        "-ranges.txt",
        "-padded.txt",
        "-right-aligned.txt",
        "-all-columns.txt",
        ".json",
    ] {
        assert_eq!(
            run(&jobs, &saved(&format!("sinfo{form}"))).json(0),
            expected,
            "{form}"
        );
    }
}

#[test]
fn files_that_were_joined_or_saved_again_give_the_same_run() {
    let (jobs, nodes) = (example("slurm/sacct.txt"), example("slurm/sinfo.txt"));
    let expected = run(&jobs, &nodes).json(0);
    let quoted = jobs.lines().map(|line| {
        let cells = line.splitn(15, '|').map(|cell| format!("\"{cell}\""));
        Vec::from_iter(cells).join(",") + "\r\n"
    });
    let mut reversed = Vec::from_iter(jobs.lines());
    reversed[1..].reverse();
    for text in [
        format!("\u{feff}$ sacct -P -o JobID,Start\n\n{jobs}\n").replace('\n', "\r\n"),
        quoted.collect(),
        reversed.join("\n"),
        format!("{jobs}{jobs}"),
    ] {
        assert_eq!(run(&text, &nodes).json(0), expected, "{text}");
    }
    assert_eq!(
        simulate(&[("all", nodes + &jobs)], "-o json").json(0),
        expected
    );
}

#[test]
fn output_that_lacks_something_is_refused_with_the_command_to_run() {
    for (form, cause) in [
        (
            "plain",
            "1: the columns Submit, Start, End, AllocTRES are missing",
        ),
        ("cut", "3: AllocTRES is \"billing=1+\", which is cut"),
        (
            "relative-times",
            "\"10:57:23\", which is not a time with its whole date",
        ),
        ("no-header", "1: this output of Slurm has no header"),
    ] {
        with_example_nodes(&saved(&format!("sacct-{form}.txt"))).fails_with(&[cause, SACCT]);
    }
    let jobs = example("slurm/sacct.txt");
    for (nodes, cause) in [
        (
            saved("sinfo-plain.txt"),
            "1: the columns CPUS, MEMORY, GRES are missing",
        ),
        (saved("sinfo-long.txt"), "2: the column GRES is missing"),
        (saved("sinfo-cut.txt"), "8: this row has 5 cells"),
        (
            saved("sinfo-cut-last.txt"),
            "2: GRES is \"gpu:a100:4\", which is cut",
        ),
        (NODES.replace("|32|", "|32+|"), "2: CPUS is \"32+\""),
        (
            format!("{NODES}Total||64|512000|"),
            "3: \"Total\" looks like a row of sums",
        ),
        (
            NODES.replace("256000", "256.000"),
            "2: MEMORY is \"256.000\"",
        ),
        (NODES.replace("1-2]", "1-2"), "is no list of nodes"),
        (
            format!("{NODES}gpu1|debug|8|1|(null)"),
            "3: the node \"gpu1\" is listed before",
        ),
    ] {
        run(&jobs, &nodes).fails_with(&["nodes.txt:", cause, SINFO]);
    }
    simulate(&[("jobs.txt", &jobs)], "").fails_with(&["no nodes to run on", SINFO]);
    run(&jobs[..jobs.len() - 90], NODES).fails_with(&["jobs.txt:20: this row has", SACCT]);
    run(&saved("sacct.json")[..5000], NODES).fails_with(&["jobs.txt:1: is not the whole JSON"]);
    run(&jobs, &NODES.replace("1-2]", "1-99999999999]")).fails_with(&["at most 100000 nodes"]);
}

#[test]
fn the_command_in_messages_is_that_of_the_docs() {
    let docs =
        include_str!("../../../../../docs/administrators/from-slurm.md").replace("\\\n    ", "");
    let ran = run(&saved("sacct-plain.txt"), NODES);
    let command = ran.stderr.split('`').nth(1).unwrap();
    assert!(docs.contains(command) && docs.contains(SINFO), "{command}");
    let header = command.rsplit(' ').next().unwrap().replace(',', "|");
    assert_eq!(example("slurm/sacct.txt").lines().next(), Some(&*header));
}

#[test]
fn free_text_may_hold_the_delimiter_and_line_ends() {
    let jobs = format!(
        "JobID|JobName|Account|Submit|Constraints|Start|End|AllocTRES\n\
         1|a|b||\"c|lab|100|a100|v100|100|160|{ONE_GPU}\n2|two\nlines|lab|100||100|160|{ONE_GPU}\n"
    );
    let result = run(&jobs, NODES).json(0);
    assert_eq!(parts(&result, &["/queue"]), ["lab", "lab"]);
    assert_eq!(result["jobs"][0]["slurm"]["name"], "a|b||\"c");
    assert_eq!(result["jobs"][1]["slurm"]["name"], "two\nlines");

    let unclear = format!(
        "JobID|JobName|Account|Comment|Submit|Start|End|AllocTRES\n1|a|b|c|d|1|1|9|{ONE_GPU}"
    );
    run(&unclear, NODES).fails_with(&["jobs.txt:2: ", "reads in two ways"]);
}

#[test]
fn times_are_read_in_any_format_that_has_one_reading() {
    let jobs = |[submit, start, end]: [&str; 3]| {
        format!("JobID|Submit|Start|End|AllocTRES\n1|{submit}|{start}|{end}|{ONE_GPU}")
    };
    for times in [
        [
            "2027-01-31T23:59:00",
            "2027-02-01T00:01:00",
            "2027-02-01T00:31:00",
        ],
        ["2027-01-31 23:59", "2027-02-01 00:01", "2027-02-01 00:31"],
        [
            "2027/01/31 23:59:00",
            "2027/02/01 00:01:00",
            "2027/02/01 00:31:00",
        ],
        [
            "Sun Jan 31 23:59:00 2027",
            "Mon Feb  1 00:01:00 2027",
            "Mon Feb  1 00:31:00 2027",
        ],
        [
            "2027-03-28T01:59:00+0100",
            "2027-03-28T03:01:00+0200",
            "2027-03-28T03:31:00+0200",
        ],
        ["1800000000.0", "1800000120.0", "1800001920.0"],
        // Summer time ends while it runs.
        [
            "2027-10-31T02:48:00",
            "2027-10-31T02:50:00",
            "2027-10-31T02:20:00",
        ],
    ] {
        let result = run(&jobs(times), NODES).json(0);
        assert_eq!(
            parts(&result, &["/slurm/wait", "/attempts/0/end"]),
            ["120 1800"],
            "{times:?}"
        );
    }
    for time in ["01/02/2027 08:00:00", "2027-02-01", "Ystday 08:00"] {
        run(&jobs([time; 3]), NODES).fails_with(&[time, SACCT]);
    }
}

#[test]
fn releases_before_the_lists_of_resources_are_read() {
    let jobs = "JobID|Submit|Start|End|State|AllocCPUS|NNodes|ReqMem|AllocGRES
1|100|100|160|COMPLETED|4|2|100Gn|gpu:4
2|100|100|160|COMPLETED|16|1|10Gc|7696487:1
3|100|130|130|CANCELLED by 123|1|1|0n|
";
    let ran = run(jobs, &NODES.replace("gpu[1-2]", "gpu1"));
    let found = parts(&ran.json(0), &["/gpus", "/attempts/0/start"]);
    // The second has a card's worth of room only once the first has freed its 200G.
    assert_eq!(found, ["4.0 0", "1.0 60"]);
    assert_notes(
        &ran,
        &[
            "ended before starting (1)",
            "no column Account",
            "no column Timelimit",
        ],
    );
}

/// The layout is that of `data_parser/v0.0.46` in Slurm's source.
#[test]
fn the_json_of_later_releases_is_read() {
    let number = |it: Option<u64>| json!({"set": it.is_some(), "infinite": false, "number": it.unwrap_or(0)});
    let tres = |kind, name, count| json!({"type": kind, "name": name, "id": 1, "count": count});
    let list = [
        tres("cpu", "", 2),
        tres("energy", "", -2),
        tres("node", "", 1),
        tres("gres", "gpu", 3),
        tres("gres", "gpumem", 0),
    ];
    let jobs = json!({"jobs": [{
        "job_id": 9, "account": "lab", "user": "alice", "name": "n", "partition": "gpu", "nodes": "b",
        "array": {"job_id": 7, "task_id": number(Some(0)), "task": ""},
        "het": {"job_id": 0, "job_offset": number(None)},
        "state": {"current": ["COMPLETED"], "reason": "None"},
        "time": {"submission": 100, "eligible": 100, "start": 130, "end": 190, "elapsed": 60, "limit": number(Some(5))},
        "tres": {"allocated": list, "requested": list},
    }], "errors": []});
    let nodes = |most: u32| -> Value {
        json!({"sinfo": [{
            "nodes": {"nodes": ["a", "b"]}, "node": {"state": ["IDLE", "DRAIN"]}, "partition": {"name": "gpu"},
            "cpus": {"minimum": 8, "maximum": most}, "memory": {"minimum": 900, "maximum": 900},
            "gres": {"total": "gpu:h100:8(S:0-1)", "used": "gpu:h100:0(IDX:N/A)"},
        }]})
    };
    let result = run(&jobs.to_string(), &nodes(8).to_string()).json(0);
    let found = parts(
        &result,
        &[
            "/name",
            "/gpus",
            "/slurm/wait",
            "/attempts/0/end",
            "/attempts/0/workers/0/node",
        ],
    );
    assert_eq!(found, ["7_0 3.0 30 60 b"]);
    assert_eq!(result["summary"]["gpus"], 8);
    run(&jobs.to_string(), &nodes(16).to_string()).fails_with(&["other sizes", SINFO]);
}

#[test]
fn lists_of_nodes_and_of_their_resources_are_expanded() {
    let nodes = "Fri Jan 01 11:00:09 2027
NODELIST CPUS MEMORY GRES STATE
r[1-2]n[08-10],x[1,3]b 8 9000 gpu:2,bandwidth:lustre:no_consume:4G mix-
mixed 8 9000 gpu:a100:3(S:0,2),gpu:v100:1(S:1),mps:400 idle~
later 8.0 9E+03 gpu:8 futr
";
    let ran = run(
        &(HEADER.to_owned() + &row("1", [0, 0, 9], "cpu=9,gres/gpu=16,node=8")),
        nodes,
    );
    let result = ran.json(0);
    assert_eq!(
        [&result["summary"]["nodes"], &result["summary"]["gpus"]],
        [10, 20]
    );
    let workers = result["jobs"][0]["attempts"][0]["workers"]
        .as_array()
        .unwrap();
    let mut names = Vec::from_iter(workers.iter().map(|it| it["node"].as_str().unwrap()));
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "r1n08 r1n09 r1n10 r2n08 r2n09 r2n10 x1b x3b"
    );
    assert_notes(
        &ran,
        &[
            "1 node in the state FUTURE: later",
            "split 1 node into one for each type of card: mixed",
            "no node is in their partitions: gpu",
        ],
    );
}
