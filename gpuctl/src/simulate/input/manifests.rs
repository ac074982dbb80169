//! Reads Kubernetes objects into the scenario.

use gpu_scheduler::records;
use gpu_types::cluster::{Claim, Pod, ResourceClaim};
use gpu_types::manifest::{Document, Error};
use gpu_types::{GpuJob, GpuQueue, GpuTopology, Invalid};
use serde::de::DeserializeOwned;

use super::script::{self, JOB_SCRIPT, NODE_SCRIPT};
use super::{API_VERSION, Reader, gangs, metadata, namespace};
use crate::simulate::scenario::{Job, ScriptedNode, Workload};

const GROUP: &str = "gpucloud.dev";
const DRA: &str = "resource.k8s.io/v1";

pub(super) fn add(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let (version, kind) = (document.api_version(), document.kind());
    let ours = version.split('/').next() == Some(GROUP);
    match (version, kind) {
        (API_VERSION, "GpuJob") => return job(reader, document),
        ("v1", "Node") => return node(reader, document),
        (API_VERSION, "GpuTopology") => topology(reader, document)?,
        (API_VERSION, "GpuQueue") => queue(reader, document)?,
        (_, "GpuJob" | "GpuQueue" | "GpuTopology") => {
            return Err(document.error("apiVersion", format!("must be {API_VERSION}")));
        }
        _ if ours => {
            let problem =
                format!("unknown kind: {API_VERSION} has GpuJob, GpuQueue and GpuTopology");
            return Err(document.error("kind", problem));
        }
        ("v1", "Pod") => {
            let pod: Pod = document.decode()?;
            if let Some(name) = gangs::job_name(reader, &pod) {
                claim(reader, document, "pod", &pod.namespace)?;
                let script = script::read(document, JOB_SCRIPT)?;
                return gangs::add(reader, &name, pod, script)
                    .map_err(|why| document.error("", why));
            } else if pod.node_name.is_none() {
                reader.pass_over("Pod with no node");
            } else {
                claim(reader, document, "pod", &pod.namespace)?;
                reader.scenario.pods.push(pod);
            }
        }
        ("v1", "PersistentVolumeClaim") => {
            let volume_claim: Claim = document.decode()?;
            claim(reader, document, "claim", &volume_claim.namespace)?;
            reader.scenario.claims.push(volume_claim);
        }
        ("v1", "PersistentVolume") => {
            let volume = global(reader, document, "volume")?;
            reader.scenario.volumes.push(volume);
        }
        ("v1", "Namespace") => {
            let namespace = global(reader, document, "namespace")?;
            reader.scenario.namespaces.push(namespace);
        }
        ("storage.k8s.io/v1", "StorageClass") => {
            let class = global(reader, document, "storage class")?;
            reader.scenario.storage_classes.push(class);
        }
        ("storage.k8s.io/v1", "CSINode") => {
            let csi_node = global(reader, document, "CSINode")?;
            reader.scenario.csi_nodes.push(csi_node);
        }
        (DRA, "ResourceSlice") => {
            let slice = global(reader, document, "ResourceSlice")?;
            reader.scenario.resource_slices.push(slice);
        }
        (DRA, "ResourceClaim") => {
            let device_claim: ResourceClaim = document.decode()?;
            claim(reader, document, "ResourceClaim", &device_claim.namespace)?;
            reader.scenario.resource_claims.push(device_claim);
        }
        // Passing over an older version would leave its cards out, or free.
        (_, "ResourceSlice" | "ResourceClaim") if version.starts_with("resource.k8s.io/") => {
            return Err(document.error("apiVersion", format!("must be {DRA}")));
        }
        _ => reader.pass_over(&format!("{version} {kind}")),
    }
    script::read(document, []).map(|[]| ())
}

fn node(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let [down_at, up_at] = script::read(document, NODE_SCRIPT)?;
    name(document)?;
    let node = ScriptedNode {
        node: document.decode()?,
        down_at,
        up_at,
    };
    reader.add_node(node).map_err(|why| document.error("", why))
}

fn job(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let script = script::read(document, JOB_SCRIPT)?;
    let mut job: GpuJob = document.decode_strict()?;
    let name = match (name(document), &job.metadata.generate_name) {
        (Err(_), Some(prefix)) => format!("{prefix}{}", reader.scenario.jobs.len() + 1),
        (name, _) => name?.to_owned(),
    };
    job.metadata.name = Some(name.clone());
    job.metadata.namespace = Some(namespace(document).into());
    // In a cluster an invalid job waits with its reason, and stops no other.
    if !reader.in_snapshot {
        let verdict = job.validate();
        verdict.map_err(|invalid| refuse(document, &invalid))?;
    }
    let finished = job.status.iter().any(|it| it.phase.is_finished());
    if finished {
        reader.pass_over("GpuJob that has finished");
    }
    let share = job.spec.share.as_ref();
    let part = share.map_or(1.0, |share| share.fraction.unwrap_or_default());
    let gpus = part * f64::from(job.spec.gpus) * f64::from(job.spec.workers);
    let created = job.metadata.creation_timestamp.as_ref();
    let created = reader.created(created.map(records::from_time));
    let mut job = Job {
        gpus,
        finished,
        created: created.filter(|_| !finished),
        ..Job::new(
            namespace(document),
            &name,
            Workload::Manifest(Box::new(job)),
        )
    };
    script::apply(&mut job, script);
    reader.add_job(job).map_err(|why| document.error("", why))
}

fn queue(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let mut queue: GpuQueue = document.decode_strict()?;
    claim(reader, document, "queue", "")?;
    // A cluster may hold what only the operator can refuse, and then the run shows what it does.
    if !reader.in_snapshot {
        let verdict = queue.validate();
        verdict.map_err(|invalid| refuse(document, &invalid))?;
        // The scheduler takes up recent use from the status, and only a snapshot's is on its clock.
        queue.status = reader.replaced_queues.remove(name(document)?).flatten();
    }
    reader.scenario.queues.push(queue);
    Ok(())
}

fn topology(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let topology: GpuTopology = document.decode_strict()?;
    topology
        .validate()
        .map_err(|invalid| refuse(document, &invalid))?;
    claim(reader, document, "topology", "")?;
    reader.scenario.topology = Some(topology);
    Ok(())
}

/// An object outside any namespace.
fn global<T: DeserializeOwned>(
    reader: &mut Reader,
    document: &Document,
    kind: &'static str,
) -> Result<T, Error> {
    claim(reader, document, kind, "")?;
    document.decode()
}

fn claim(
    reader: &mut Reader,
    document: &Document,
    kind: &'static str,
    namespace: &str,
) -> Result<(), Error> {
    let id = format!("{namespace}/{}", name(document)?);
    reader
        .claim(kind, id)
        .map_err(|why| document.error("", why))
}

fn refuse(document: &Document, invalid: &Invalid) -> Error {
    document.error(&invalid.field, &invalid.problem)
}

fn name(document: &Document) -> Result<&str, Error> {
    metadata(document, "name").ok_or_else(|| {
        document.error(
            "metadata.name",
            "is required, in quotes if it looks like a number, yes or no",
        )
    })
}
