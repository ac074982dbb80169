//! Submitting, listing and changing jobs.

use std::path::Path;
use std::process::Stdio;

use reconcile_testkit::eventually;
use serde_json::{Value, json};

use super::{Site, rows};
use crate::{Ran, into_closed_pipe};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_user_submits_lists_suspends_resumes_and_deletes() {
    let Some(site) = Site::new().await else {
        return;
    };
    site.admit_member().await;
    let user = |arguments: &str| site.run(&format!("--as member {arguments}"));
    let empty = user("list");
    assert!(
        empty.stdout.is_empty() && empty.stderr.contains(&site.namespace),
        "{empty:?}"
    );
    let checked = user("submit train --image i --dry-run=server -o json").json(0);
    assert_eq!(checked["spec"]["maxRestarts"], 3);
    assert_eq!(user("list -o json").json(0)["items"], json!([]));

    assert_eq!(
        user("submit train --image i --workers 2 --gpus 4 -l team=a").stdout,
        "gpujob/train created\n"
    );
    user("submit train --image i").fails_with(&["already exists"]);
    site.until("train", "Ready");
    let table = rows(&user("list -l team=a -q default").stdout);
    assert_eq!(table[0], "NAME PHASE QUEUE USER WORKERS GPUS AGE MESSAGE");
    assert!(
        table[1].starts_with("train Running default member 2 4 "),
        "{table:?}"
    );
    assert_eq!(
        user("list -q other").stdout + &user("list -l team=b").stdout,
        ""
    );
    assert!(rows(&site.says("list -A"))[1].starts_with(&format!("{} train ", site.namespace)));
    assert!(user("list -o wide").stdout.contains("RESTARTS"));
    user("list -A").fails_with(&["forbidden"]);
    let closed = into_closed_pipe(&mut site.command("list -o yaml"));
    assert_eq!((closed.code, &*closed.stderr), (Some(0), ""));

    assert_eq!(user("suspend gj/train").stdout, "gpujob/train suspended\n");
    site.until("train", "Suspended");
    assert_eq!(user("suspend train").stdout, "gpujob/train unchanged\n");
    assert_eq!(user("resume train").stdout, "gpujob/train resumed\n");
    site.until("train", "Ready");

    let mut plugin = site.plane.kubectl();
    plugin.env(
        "PATH",
        Path::new(env!("CARGO_BIN_EXE_kubectl-gpujob"))
            .parent()
            .unwrap(),
    );
    let deleted =
        Ran::new(plugin.args(["gpujob", "-n", &site.namespace, "delete", "absent", "train"]));
    deleted.fails_with(&["kubectl gpujob: no job absent in namespace"]);
    assert_eq!(deleted.stdout, "gpujob/train deleted\n");
    assert_eq!(site.kubectl("get gpujobs -o name"), "");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn waiting_ends_as_the_job_does() {
    let Some(site) = Site::new().await else {
        return;
    };
    let ran = site.run("submit good --image succeeds --wait");
    assert_eq!(
        (ran.code, &*ran.stdout),
        (Some(0), "gpujob/good created\ngpujob/good succeeded\n")
    );
    site.run("suspend good").fails_with(&["has succeeded"]);
    let at_once_gone = site
        .run("submit --image succeeds --ttl 0s --wait -o json")
        .json(0);
    assert_eq!(at_once_gone["status"]["phase"], "Succeeded");

    let fails = |ran: Ran, words: &str| {
        let last = ran.stderr.lines().last().unwrap_or_default();
        assert!(ran.code == Some(1) && last.contains(words), "{ran:?}");
    };
    fails(
        site.run("submit bad --image fails --max-restarts 0 --wait"),
        "job bad failed: ",
    );
    fails(
        site.run("submit large --image i --gpus 16 --wait --timeout 1s"),
        "it goes on",
    );

    let mut waiting = site.command("submit doomed --image i --wait");
    let waiting = waiting
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the job", async || {
        (site.run("delete doomed").code == Some(0)).then_some(())
    })
    .await;
    fails(waiting.wait_with_output().unwrap().into(), "was deleted");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kubectl_reads_the_yaml_as_it_was_meant() {
    let Some(site) = Site::empty().await else {
        return;
    };
    let words = [
        "y",
        "No",
        "on",
        "true",
        "null",
        "~",
        "0123",
        "0x1F",
        "0o7",
        "0b1",
        "1e3",
        "1_000",
        "1:30",
        ".5",
        ".inf",
        "2026-01-31",
        "=",
        "<<",
        "",
        " a ",
        "a: b",
        "# c",
        "a\n b\n",
        "\n a",
        "\u{1b}[2J",
        "$(HOME)",
        "é\u{85}\u{2028}",
        &"long  line ".repeat(30),
        &format!("{}\n  indented\n\n", "word ".repeat(40)),
    ];
    let yaml = Ran::new(
        site.command("submit odd --image i --dry-run --")
            .args(words),
    )
    .stdout;
    let stored: Value =
        serde_json::from_str(&site.kubectl_with("create -f - -o json", &yaml)).unwrap();
    assert_eq!(stored["spec"]["command"], json!(words[..]), "{yaml}");
}
