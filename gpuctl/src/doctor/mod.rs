//! `gpuctl doctor`: whether a cluster is ready to run jobs, and what to do where it is not.

mod installation;
mod nodes;
mod permissions;
mod queues;

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use crate::cluster::{Cluster, Connection, Failure};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON and YAML list the same findings
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// Jobs run, but not as well as they could.
    Warning,
    Problem,
    /// The user may not read what the check needs.
    Unknown,
}

type Findings = Vec<(Verdict, String)>;
type Check = fn(&Cluster) -> Result<Findings, Failure>;

const CHECKS: [(&str, Check); 9] = [
    ("crds", installation::definitions),
    ("leader", installation::leader),
    ("operator-permissions", permissions::of_operator),
    ("your-permissions", permissions::of_user),
    ("gpus", nodes::gpus),
    ("health", nodes::health),
    ("topology", nodes::topology),
    ("queues", queues::faults),
    ("guarantees", queues::guarantees),
];

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let cluster = connection.open()?;
    let mut findings = Vec::new();
    for (check, run) in CHECKS {
        let found = run(&cluster).unwrap_or_else(|failure| {
            let verdict = if failure.is_forbidden() {
                Verdict::Unknown
            } else {
                Verdict::Problem
            };
            vec![(verdict, failure.to_string())]
        });
        findings.extend(
            found
                .into_iter()
                .map(|(verdict, message)| (check, verdict, message)),
        );
    }
    let data = findings.iter().map(
        |(check, verdict, message)| json!({"check": check, "verdict": verdict, "message": message}),
    );
    output::show(
        arguments.output,
        &json!({"findings": Vec::from_iter(data)}),
        |out| {
            let rows = findings.iter().map(|(check, verdict, message)| {
                let verdict = json!(verdict).as_str().unwrap_or_default().to_owned();
                [check.to_string(), verdict, message.clone()]
            });
            output::table(out, ["CHECK", "RESULT", "MESSAGE"], rows)
        },
    )?;
    let is_sound = findings
        .iter()
        .all(|(_, verdict, _)| *verdict != Verdict::Problem);
    Ok(if is_sound {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// `findings`, or if there are none, that all is well.
fn or_ok(mut findings: Findings, message: impl Into<String>) -> Result<Findings, Failure> {
    if findings.is_empty() {
        findings.push((Verdict::Ok, message.into()));
    }
    Ok(findings)
}
