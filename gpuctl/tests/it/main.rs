//! Runs the built `gpuctl` as a user would.

#[cfg(unix)]
mod idle;
mod import;
mod live;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod probe;
mod repairs;
mod sharing;
mod simulate;
mod upgrade;

use std::io::{self, Write};
use std::process::{Command, Output};

use serde_json::Value;

fn gpuctl(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuctl"));
    command.args(arguments.split_whitespace());
    command.env_remove("GPUCTL_PROMETHEUS");
    command
}

/// A command that has ended.
#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    fn new(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Asserts exit status 1, and one line of error that holds each of `parts`.
    #[track_caller]
    fn fails_with(&self, parts: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {}", self.stderr);
        }
    }
}

/// Runs the command with a standard output that no one reads.
fn into_closed_pipe(command: &mut Command) -> Ran {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    Ran::new(command.stdout(writer))
}

/// Unlike `eprintln!`, this gets past the capture of the test harness.
fn left_out(why: &str) {
    writeln!(io::stderr().lock(), "left out: {why}").unwrap();
}
