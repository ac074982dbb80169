//! Reads Kubernetes objects into the scenario.

use gpu_scheduler::{records, workloads::owners::Kind};
use gpu_types::cluster::Pod;
use gpu_types::manifest::{Document, Error};
use gpu_types::{Framework, GpuJob, GpuJobSpec, GpuQueue, GpuTopology, Invalid};
use kube::ResourceExt;
use serde::de::DeserializeOwned;

use super::limits::PODS;
use super::script::{self, JOB_SCRIPT, NODE_SCRIPT};
use super::{API_VERSION, Reader, gangs, kinds, metadata, namespace, owners, sweeps};
use crate::simulate::scenario::{Job, Scenario, ScriptedNode, Workload};

const GROUP: &str = "gpucloud.dev";
const STORAGE: &str = "storage.k8s.io/v1";
const DRA: &str = "resource.k8s.io/v1";

pub(super) fn add(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let (version, kind) = (document.api_version(), document.kind());
    let ours = version.split('/').next() == Some(GROUP);
    match (version, kind) {
        (API_VERSION, "GpuJob") => return job(reader, document),
        ("v1", "Node") => return node(reader, document),
        ("v1", "Pod") => return pod(reader, document),
        (API_VERSION, "GpuTopology") => topology(reader, document)?,
        (API_VERSION, "GpuQueue") => queue(reader, document)?,
        (_, "GpuJob" | "GpuQueue" | "GpuTopology") => {
            return Err(document.error("apiVersion", format!("must be {API_VERSION}")));
        }
        (API_VERSION, "GpuAccount") => reader.pass_over("GpuAccount"),
        _ if ours => {
            let problem =
                format!("unknown kind: {API_VERSION} has GpuJob, GpuQueue and GpuTopology");
            return Err(document.error("kind", problem));
        }
        ("v1", "PersistentVolumeClaim") => plain(reader, document, "claim", |it| &mut it.claims)?,
        ("v1", "PersistentVolume") => plain(reader, document, "volume", |it| &mut it.volumes)?,
        ("v1", "Namespace") => plain(reader, document, "namespace", |it| &mut it.namespaces)?,
        (STORAGE, "StorageClass") => {
            plain(reader, document, "storage class", |it| &mut it.classes)?
        }
        (STORAGE, "CSINode") => plain(reader, document, "CSINode", |it| &mut it.csi_nodes)?,
        (DRA, "ResourceSlice") => plain(reader, document, "ResourceSlice", |it| &mut it.slices)?,
        (DRA, "ResourceClaim") => plain(reader, document, "ResourceClaim", |it| {
            &mut it.resource_claims
        })?,
        (STORAGE, "CSIDriver") => plain(reader, document, "CSIDriver", |it| &mut it.csi_drivers)?,
        (STORAGE, "CSIStorageCapacity") => plain(reader, document, "CSIStorageCapacity", |it| {
            &mut it.capacities
        })?,
        (DRA, "DeviceClass") => {
            plain(reader, document, "DeviceClass", |it| &mut it.device_classes)?
        }
        (DRA, "ResourceClaimTemplate") => plain(reader, document, "ResourceClaimTemplate", |it| {
            &mut it.claim_templates
        })?,
        (_, "DeviceTaintRule") if version.starts_with("resource.k8s.io/") => {
            plain(reader, document, "DeviceTaintRule", |it| {
                &mut it.taint_rules
            })?
        }
        ("scheduling.k8s.io/v1", "PriorityClass") => {
            register(reader, document, "PriorityClass")?;
            (reader.priority_classes).insert(name(document)?.into(), document.decode()?);
            owners::add(reader, document, Kind::PRIORITY_CLASS)?;
        }
        // Passing over an older version would leave its cards out, or free.
        (_, "ResourceSlice" | "ResourceClaim" | "ResourceClaimTemplate" | "DeviceClass")
            if version.starts_with("resource.k8s.io/") =>
        {
            return Err(document.error("apiVersion", format!("must be {DRA}")));
        }
        _ if let Some(kind) = Kind::of(version, kind) => {
            return owners::add(reader, document, kind);
        }
        (_, "TrainingRuntime" | "ClusterTrainingRuntime")
            if version.starts_with("trainer.kubeflow.org/") =>
        {
            owners::add_runtime(reader, document)?
        }
        _ => kinds::pass_over(reader, document)?,
    }
    script::read(document, []).map(|[]| ())
}

fn pod(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    (PODS.add_to(&mut reader.pods)).map_err(|why| document.error("", why))?;
    let pod: Pod = document.decode()?;
    reader.owners.note_pod(&pod);
    if gangs::is_member(reader, &pod) {
        register(reader, document, "pod")?;
        let script = script::read(document, JOB_SCRIPT)?;
        let origin = gangs::Origin::of(reader, document).into();
        reader.members.push(gangs::Member {
            pod,
            script,
            round: 0,
            origin,
        });
        return Ok(());
    } else if pod.node_name.is_none() {
        reader.pass_over("Pod with no node");
        reader.idle_pods.push(pod);
    } else {
        register(reader, document, "pod")?;
        reader.scenario.pods.push(pod);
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
        job.validate().map_err(|it| refuse(document, it))?;
    }
    let finished = job.status.iter().any(|it| it.phase.is_finished());
    if finished {
        reader.pass_over("GpuJob that has finished");
    }
    // A snapshot has no commands.
    if reader.in_snapshot && job.spec.framework == Some(Framework::Ray) {
        job.spec
            .command
            .get_or_insert_with(|| vec!["unknown".into()]);
    }
    let added = if job.spec.array.is_some() && !finished {
        sweeps::add(reader, job, script)
    } else {
        let created = reader.created(records::job_queued_at(&job));
        scripted(reader, job).and_then(|mut job| {
            (job.finished, job.created) = (finished, created.filter(|_| !finished));
            script::apply(&mut job, script);
            reader.add_job(job)
        })
    };
    added.map_err(|why| document.error("", why))
}

/// The job of a manifest that has a name and a namespace, before its script is applied.
pub(super) fn scripted(reader: &mut Reader, job: GpuJob) -> Result<Job, String> {
    let gpus = |spec: &GpuJobSpec| {
        let part = (spec.share.as_ref()).map_or(1.0, |share| share.fraction.unwrap_or_default());
        part * f64::from(spec.gpus) * f64::from(spec.workers)
    };
    let gpus = match job.spec.has_roles() {
        true => job
            .spec
            .resolved_roles()
            .iter()
            .map(|it| gpus(&it.spec))
            .sum(),
        false => gpus(&job.spec),
    };
    let (namespace, name) = (job.namespace().unwrap_or_default(), job.name_any());
    Ok(Job {
        gpus,
        ..Job::new(
            &namespace,
            &name,
            Workload::Manifest(reader.store.keep(job)?),
        )
    })
}

fn queue(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let mut queue: GpuQueue = document.decode_strict()?;
    register(reader, document, "queue")?;
    // A cluster may hold a queue that only the operator finds invalid. The run shows what it does.
    if !reader.in_snapshot {
        queue.validate().map_err(|it| refuse(document, it))?;
        // The scheduler takes up recent use from the status, and only a snapshot's is on its clock.
        queue.status = reader.replaced_queues.remove(name(document)?).flatten();
    }
    reader.scenario.queues.push(queue);
    Ok(())
}

fn topology(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let topology: GpuTopology = document.decode_strict()?;
    topology.validate().map_err(|it| refuse(document, it))?;
    register(reader, document, "topology")?;
    reader.scenario.topology = Some(topology);
    Ok(())
}

/// Adds an object that goes to the scheduler as it is to its `list`. Messages call it a `kind`.
fn plain<T: DeserializeOwned>(
    reader: &mut Reader,
    document: &Document,
    kind: &'static str,
    list: fn(&mut Scenario) -> &mut Vec<T>,
) -> Result<(), Error> {
    register(reader, document, kind)?;
    list(&mut reader.scenario).push(document.decode()?);
    Ok(())
}

fn register(reader: &mut Reader, document: &Document, kind: &'static str) -> Result<(), Error> {
    let namespace = match document.kind() {
        "Pod"
        | "PersistentVolumeClaim"
        | "CSIStorageCapacity"
        | "ResourceClaim"
        | "ResourceClaimTemplate" => namespace(document),
        _ => "",
    };
    let id = format!("{namespace}/{}", name(document)?);
    (reader.register(kind, id)).map_err(|why| document.error("", why))
}

fn refuse(document: &Document, invalid: Invalid) -> Error {
    document.error(&invalid.field, &invalid.problem)
}

pub(super) fn name(document: &Document) -> Result<&str, Error> {
    metadata(document, "name").ok_or_else(|| {
        document.error(
            "metadata.name",
            "is required, in quotes if it looks like a number, yes or no",
        )
    })
}
