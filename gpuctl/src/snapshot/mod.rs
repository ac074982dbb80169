//! `gpuctl snapshot`: all that the scheduler reads of a cluster, as `simulate` takes it.

mod scrub;

use std::process::ExitCode;

use gpu_types::names;
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Connection, Failure, Kind};
use crate::output::{self, BadUsage, Format};

/// Jobs come before their pods, so that a job that was seen running has all of them.
pub const KINDS: [Kind; 18] = [
    Kind::QUEUE,
    Kind::TOPOLOGY,
    Kind::NAMESPACE,
    Kind::NODE,
    Kind::JOB,
    Kind::POD,
    Kind::VOLUME_CLAIM,
    Kind::VOLUME,
    Kind::STORAGE_CLASS,
    Kind::CSI_NODE,
    Kind::CSI_DRIVER,
    Kind::STORAGE_CAPACITY,
    Kind::PRIORITY_CLASS,
    Kind::DEVICE_CLASS,
    Kind::TAINT_RULE,
    Kind::CLAIM_TEMPLATE,
    Kind::RESOURCE_SLICE,
    Kind::RESOURCE_CLAIM,
];

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON is quicker to write and read
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Encoding,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Encoding {
    Yaml,
    Json,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    if connection.namespace.is_some() {
        return Err(
            BadUsage("a snapshot is of the whole cluster: leave out --namespace".into()).into(),
        );
    }
    let snapshot = take(&connection.open()?)?;
    let format = match arguments.output {
        Encoding::Yaml => Format::Yaml,
        Encoding::Json => Format::Json,
    };
    output::show(format, &snapshot, |_| Ok(()))?;
    Ok(ExitCode::SUCCESS)
}

/// A `List` whose first item says when it was taken.
pub fn take(cluster: &Cluster) -> Result<Value, Failure> {
    let mut items = vec![Value::Null];
    for kind in KINDS {
        let mut selectors = ListParams::default();
        if kind == Kind::POD {
            selectors = selectors.fields("status.phase!=Succeeded,status.phase!=Failed");
        }
        for kind in kind.versions() {
            // Each page is scrubbed as it comes, since whole pods are ten times the size.
            let listed =
                cluster.block_on(cluster.visit(kind, None, selectors.clone(), |mut object| {
                    if matters(kind, &object) {
                        scrub::scrub(kind, &mut object);
                        items.push(object);
                    }
                }));
            match listed {
                Ok(()) => break,
                Err(failure) if failure.is_unserved() => {}
                Err(failure) => return Err(failure),
            }
        }
    }
    items[0] = json!({
        "apiVersion": "sim.gpucloud.dev/v1",
        "kind": "Snapshot",
        "metadata": {"name": "snapshot"},
        "takenAt": format!("{:.0}", Timestamp::now()),
    });
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

fn matters(kind: Kind, object: &Value) -> bool {
    let (spec, phase) = (&object["spec"], &object["status"]["phase"]);
    match kind {
        Kind::JOB => {
            phase != "Succeeded"
                && phase != "Failed"
                && object["metadata"]["deletionTimestamp"].is_null()
        }
        Kind::POD => spec["nodeName"].is_string() || spec["schedulerName"] == names::SCHEDULER,
        _ => true,
    }
}
