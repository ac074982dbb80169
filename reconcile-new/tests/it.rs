//! Makes an operator as the quick start says, and then formats, lints, builds and tests it.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use gpujob_testkit::manual;

fn make(folder: &Path, kind: &str, group: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reconcile-new"));
    command
        .arg(folder)
        .args(["--kind", kind, "--group", group])
        .output()
        .unwrap()
}

#[test]
fn what_it_makes_is_tidy_and_passes_its_own_tests() {
    let parent = tempfile::tempdir().unwrap();
    let checkout = parent.path().join("checkout");
    fs::create_dir(&checkout).unwrap();
    let commands = manual::commands("docs/operator-authors/README.md", "Quick start");
    let mut commands = commands.lines();
    let mut next = |start: &str| commands.next().unwrap().strip_prefix(start).unwrap();
    let mut new = Command::new(env!("CARGO_BIN_EXE_reconcile-new"));
    new.args(next("cargo run -p reconcile-new -- ").split(' '));
    assert!(new.current_dir(&checkout).status().unwrap().success());
    let folder = checkout.join(next("cd "));
    // The workspace's versions and target folder, so that little is fetched or built again.
    fs::copy(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.lock"),
        folder.join("Cargo.lock"),
    )
    .unwrap();
    let cargo = |arguments: &str| {
        let mut command = Command::new(env!("CARGO"));
        command.current_dir(&folder).env(
            "CARGO_TARGET_DIR",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(".."),
        );
        let output = command
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let [text, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "cargo {arguments}:\n{text}{log}");
        log.lines()
            .filter(|it| it.starts_with("left out:"))
            .for_each(|it| eprintln!("{it}"));
        text
    };
    cargo("fmt --check");
    cargo("clippy --all-targets -- --deny warnings");
    assert!(cargo(next("cargo ")).contains("2 passed"));
    assert!(cargo(next("cargo ")).contains("backups.storage.example.com"));
    assert_eq!(commands.next(), None);
    for file in ["Cargo.toml", "Dockerfile", "README.md"] {
        assert!(
            !fs::read_to_string(folder.join(file))
                .unwrap()
                .contains("__"),
            "{file}"
        );
    }
}

#[test]
fn a_name_that_would_not_work_is_refused_and_nothing_is_written() {
    let parent = tempfile::tempdir().unwrap();
    fs::create_dir(parent.path().join("taken")).unwrap();
    fs::write(parent.path().join("taken/Cargo.toml"), "mine").unwrap();
    for (name, kind, group, why) in [
        (
            "My Operator",
            "Backup",
            "example.com",
            "cannot name an operator",
        ),
        ("fine", "backup", "example.com", "CamelCase"),
        ("fine", "Back\"up", "example.com", "CamelCase"),
        (
            "fine",
            "Manager",
            "example.com",
            "another use for that name",
        ),
        ("fine", "Backup", "storage", "a domain of your own"),
        ("fine", "Backup", "storage.k8s.io", "a domain of your own"),
        ("taken", "Backup", "example.com", "is not empty"),
    ] {
        let output = make(&parent.path().join(name), kind, group);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && message.contains(why),
            "{message}"
        );
    }
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
    assert_eq!(
        fs::read_to_string(parent.path().join("taken/Cargo.toml")).unwrap(),
        "mine"
    );
}
