//! The program without a cluster.

use crate::cluster::program;

#[test]
fn without_credentials_it_says_how_to_give_them() {
    let output = program().output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        error.lines().count() == 1 && error.contains("--kubeconfig"),
        "{error}"
    );
}

#[test]
fn bad_usage_exits_with_2() {
    for arguments in [
        ["--lease-duration", "1s"],
        ["--ready-timeout", "0s"],
        ["--max-eviction-grace", "0s"],
    ] {
        let output = program().args(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments:?}");
    }
}

#[test]
fn a_json_log_ends_in_json_too() {
    let mut command = program();
    command
        .args(["--log-format", "json"])
        .env_remove("RUST_LOG");
    let line: serde_json::Value =
        serde_json::from_slice(&command.output().unwrap().stderr).unwrap();
    assert_eq!(line["level"], "ERROR");
    assert!(
        line["message"].as_str().unwrap().contains("--kubeconfig"),
        "{line}"
    );
}
