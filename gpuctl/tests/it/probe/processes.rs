//! How the probes start, wait for and end their tenants, against the synthetic driver.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::{Card, finding};
use crate::{Ran, gpuctl, into_closed_pipe};

#[track_caller]
fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let since = Instant::now();
    while !condition() {
        assert!(since.elapsed() < Duration::from_secs(120), "never: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Starts a probe as a shell would, in a process group of its own.
fn start(card: &Card, arguments: &str) -> Child {
    let mut command = card.command(arguments);
    command.process_group(0).stdout(Stdio::null());
    command.spawn().unwrap()
}

/// Signals the probe's process group, as a terminal does on Ctrl-C.
fn signal(probe: &Child, name: &str) {
    let kill = format!("kill -s {name} -- -{}", probe.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn no_tenant_works_until_all_have_a_context() {
    let card = Card::new("slow-start");
    card.probe("time-slicing --tenants 3 -o json").json(0);
    let log = card.log();
    let first_work = log.iter().position(|(event, _)| event == "burn").unwrap();
    let contexts = log[..first_work].iter().filter(|e| e.0 == "context");
    assert_eq!(contexts.count(), 3);
    assert_eq!(card.who("burn").len(), 3);
    assert_eq!(card.who("leave"), card.who("context"));
}

#[test]
fn a_tenant_that_dies_fails_its_probe_and_the_others_still_run() {
    let card = Card::new("crash-burn");
    let ran = card.probe("-o json");
    ran.fails_with(&["tenant 1 died", "SIGKILL"]);
    let report = ran.json(1);
    assert_eq!(finding(&report, "timeSlicing")["verdict"], "failed");
    assert_eq!(
        finding(&report, "memoryIsolation")["verdict"],
        "doesNotHold"
    );
    assert_eq!(card.survivors(), [0; 0]);
}

#[test]
fn a_driver_call_that_hangs_is_given_up_on() {
    for behaviour in ["hang-init", "hang-burn"] {
        let card = Card::new(behaviour);
        let ran = card.probe("time-slicing --timeout 10s");
        ran.fails_with(&["did not answer", "--timeout"]);
        assert!(!card.who("hang").is_empty());
        assert_eq!(card.survivors(), [0; 0]);
    }
}

#[test]
fn on_ctrl_c_tenants_finish_their_kernel_and_are_gone_before_the_probe() {
    for name in ["INT", "TERM"] {
        let card = Card::new("");
        let mut probe = start(&card, "time-slicing --work 1m");
        eventually("the work starts", || !card.who("burn").is_empty());
        signal(&probe, name);
        assert_eq!(probe.wait().unwrap().code(), Some(130));
        assert_eq!(card.survivors(), [0; 0]);
        assert_eq!(card.who("leave").len(), 4, "a tenant was cut short");
    }
}

#[test]
fn ctrl_c_ends_even_a_stopped_tenant() {
    let card = Card::new("hang-burn");
    let mut probe = start(&card, "time-slicing --tenants 2 --work 100ms");
    eventually("a tenant hangs", || !card.who("hang").is_empty());
    let stop = format!("kill -s STOP {}", card.who("hang")[0]);
    assert!(
        Command::new("sh")
            .args(["-c", &stop])
            .status()
            .unwrap()
            .success()
    );
    signal(&probe, "INT");
    assert_eq!(probe.wait().unwrap().code(), Some(130));
    assert_eq!(card.survivors(), [0; 0]);
}

#[test]
fn when_the_probe_is_killed_idle_busy_and_hung_tenants_end_themselves() {
    for (behaviour, event, work) in [("", "burn", "1m"), ("hang-burn", "hang", "100ms")] {
        let card = Card::new(behaviour);
        let mut probe = start(&card, &format!("time-slicing --work {work}"));
        eventually(event, || !card.who(event).is_empty());
        assert_eq!(card.survivors().len(), 4);
        probe.kill().unwrap();
        probe.wait().unwrap();
        eventually("the tenants end", || card.survivors().is_empty());
    }
}

#[test]
fn memory_is_filled_beside_neighbours_only_with_force() {
    for behaviour in [
        "seen-neighbour",
        "hidden-neighbour",
        "no-nvml",
        "mig busy-sibling",
    ] {
        let card = Card::new(behaviour);
        card.probe("memory").fails_with(&["--force"]);
        assert_eq!(card.who("fill"), [0; 0], "{behaviour}");
        card.probe("memory --force -o json").json(0);
        assert_eq!(card.who("fill").len(), 2, "{behaviour}");
    }
    let card = Card::new("seen-neighbour");
    let report = card.probe("-o json").json(0);
    assert_eq!(finding(&report, "memoryIsolation")["verdict"], "notRun");
    assert_eq!(card.who("fill"), [0; 0]);
}

#[test]
fn without_a_usable_gpu_there_is_one_line_and_no_output() {
    // Whether or not this machine has a driver.
    let hidden = Ran::new(gpuctl("probe -o json").env("CUDA_VISIBLE_DEVICES", ""));
    for (ran, cause) in [
        (hidden, "gpuctl: "),
        (Card::new("no-device").probe("smoke"), "no GPU is visible"),
        (
            Card::built_with("", &["-DANCIENT"]).probe("info"),
            "no cuStreamSynchronize",
        ),
        (Card::new("").probe("smoke --device 1"), "names 0 of the 1"),
    ] {
        ran.fails_with(&[cause]);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn bad_usage_exits_2() {
    for arguments in [
        "--tenants 1",
        "--expect fast",
        "--memory-limit 10",
        "-o xml",
        "fire",
    ] {
        let ran = Ran::new(&mut gpuctl(&format!("probe {arguments}")));
        assert_eq!(ran.code, Some(2), "{ran:?}");
    }
}

#[test]
fn a_closed_pipe_changes_neither_the_status_nor_the_message() {
    let ran = into_closed_pipe(&mut Card::new("").command("info"));
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    into_closed_pipe(&mut Card::new("bit-flip").command("smoke -o json")).fails_with(&["differ"]);
}
