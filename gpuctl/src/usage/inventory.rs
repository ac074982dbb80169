//! The objects that tell who holds which GPU, from a cluster or from a dump of one.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::ensure;
use gpu_scheduler::{records, workloads::job::owner_of};
use gpu_types::cluster::{Namespace, Node, Pod, ResourceClaim, ResourceSlice};
use gpu_types::manifest::{self, Document};
use gpu_types::{GpuJob, GpuTopology, names};
use kube::api::ListParams;
use serde::de::DeserializeOwned;

use crate::cluster::{Cluster, Connection, Kind};
use crate::output;
use crate::unread::{self, PassedOver};

/// The kinds that are read from files.
const READ: [Kind; 7] = [
    Kind::NODE,
    Kind::POD,
    Kind::NAMESPACE,
    Kind::RESOURCE_SLICE,
    Kind::RESOURCE_CLAIM,
    Kind::JOB,
    Kind::TOPOLOGY,
];

#[derive(Default)]
pub struct Inventory {
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    pub slices: Vec<ResourceSlice>,
    pub claims: Vec<ResourceClaim>,
    pub topologies: Vec<GpuTopology>,
    /// Jobs and namespaces are listed only when asked for.
    pub jobs: Vec<GpuJob>,
    pub namespaces: Vec<Namespace>,
}

impl Inventory {
    /// From `files`, or without any from the cluster.
    pub fn read(
        files: &[PathBuf],
        connection: &Connection,
        with_jobs: bool,
    ) -> anyhow::Result<Self> {
        if !files.is_empty() {
            return Self::of_files(files);
        }
        let cluster = connection.open()?;
        let mut inventory = Self::of_cluster(&cluster)?;
        if with_jobs {
            inventory.jobs = cluster.list_if_served(Kind::JOB)?;
            inventory.namespaces = optional(&cluster, Kind::NAMESPACE)?;
        }
        Ok(inventory)
    }

    /// From `files` or the cluster, whose GpuTopology must declare classes of nodes.
    pub fn with_classes(files: &[PathBuf], connection: &Connection) -> anyhow::Result<Self> {
        let inventory = Self::read(files, connection, false)?;
        ensure!(
            (inventory.topologies.iter()).any(|it| !it.spec.node_classes.is_empty()),
            "no GpuTopology declares classes of nodes: list them in its spec.nodeClasses"
        );
        Ok(inventory)
    }

    /// The name of a node's class, if it is in one.
    pub fn class_of(&self, node: &Node) -> Option<&str> {
        Some(&self.topologies.first()?.spec.class_of(&node.labels)?.name)
    }

    pub fn of_cluster(cluster: &Cluster) -> anyhow::Result<Self> {
        let unfinished =
            ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        let mut inventory = Self {
            nodes: cluster.list(Kind::NODE, None)?,
            pods: cluster.block_on(cluster.select(Kind::POD, None, unfinished))?,
            slices: optional(cluster, Kind::RESOURCE_SLICE)?,
            topologies: optional(cluster, Kind::TOPOLOGY)?,
            ..Self::default()
        };
        // Without its claims a DRA node would look free, so those are not optional.
        if inventory.slices.iter().any(ResourceSlice::is_gpus) {
            inventory.claims = cluster.list(Kind::RESOURCE_CLAIM, None)?;
        }
        Ok(inventory)
    }

    fn of_files(files: &[PathBuf]) -> anyhow::Result<Self> {
        // Dumps may overlap, and then the later one counts.
        let mut documents = BTreeMap::new();
        for path in files {
            let text = manifest::read_text(path)?;
            for document in manifest::parse(&path.display().to_string(), &text)? {
                let meta = |key| document.value()["metadata"][key].as_str();
                let unnamed = meta("name").is_none().then_some(documents.len());
                let key = [
                    Some(group(&document)),
                    Some(document.kind()),
                    meta("namespace").or(Some("default")),
                    meta("name"),
                ];
                documents.insert(
                    (key.map(|part| part.map(String::from)), unnamed),
                    document.compact(),
                );
            }
        }
        let (mut all, mut passed_over) = (Self::default(), PassedOver::default());
        for document in documents.into_values() {
            match (group(&document), document.kind()) {
                ("v1", "Node") => all.nodes.push(document.decode()?),
                ("v1", "Pod") => all.pods.push(document.decode()?),
                ("v1", "Namespace") => all.namespaces.push(document.decode()?),
                ("resource.k8s.io", "ResourceSlice")
                    if !matches!(version(&document), "v1" | "v1beta2") =>
                {
                    return Err(document.error("apiVersion", "this version lays devices out differently: dump resourceslices.v1.resource.k8s.io").into());
                }
                ("resource.k8s.io", "ResourceSlice") => all.slices.push(document.decode()?),
                ("resource.k8s.io", "ResourceClaim") => all.claims.push(document.decode()?),
                ("gpucloud.dev", "GpuJob") => all.jobs.push(document.decode()?),
                ("gpucloud.dev", "GpuTopology") => all.topologies.push(document.decode()?),
                _ => match unread::misspelling(&document, &READ) {
                    Some(it) => return Err(document.error(it.field, it.problem).into()),
                    None => passed_over.add(&document),
                },
            }
        }
        ensure!(
            !all.nodes.is_empty() || !all.slices.is_empty(),
            "the files hold no Node and no ResourceSlice: save them with `kubectl get nodes,pods,resourceslices,resourceclaims -A -o yaml`"
        );
        passed_over.note("what does not tell who holds a GPU");
        let has_claims = |pod: &Pod| !pod.resource_claims.is_empty() && !pod.has_ended();
        if all.pods.is_empty() && (all.claims.is_empty() || !all.nodes.is_empty()) {
            output::note("the files hold no Pod, so the cards that pods request count as free");
        } else if all.claims.is_empty() && all.pods.iter().any(has_claims) {
            output::note(
                "the files hold no ResourceClaim, so the cards that pods claim count as free",
            );
        }
        Ok(all)
    }

    /// Gives the queue that a pod is charged to, or `None` for another scheduler's pod.
    pub fn queues<'a>(&'a self) -> impl Fn(&'a Pod) -> Option<String> {
        let jobs: HashMap<_, _> = (self.jobs.iter())
            .filter_map(|job| {
                let queue = job
                    .status
                    .as_ref()
                    .and_then(|status| status.queue.as_deref());
                let namespace = job.metadata.namespace.as_deref().unwrap_or("default");
                Some((
                    (namespace, job.metadata.name.as_deref()?),
                    queue.or(job.spec.queue.as_deref())?,
                ))
            })
            .collect();
        let defaults: HashMap<_, _> = (self.namespaces.iter())
            .filter_map(|it| Some((&*it.name, it.labels.get(names::QUEUE_LABEL)?)))
            .collect();
        move |pod| {
            let job = owner_of(pod).map(|it| &*it.name);
            let queue = (job.and_then(|job| jobs.get(&(&*pod.namespace, job)).copied()))
                .or(pod.labels.get(names::QUEUE_LABEL))
                .or(defaults.get(&*pod.namespace).copied());
            // A pod stays in the queue that it was bound under, whatever its label says now.
            let bound = records::recorded_queue(pod);
            let queue = bound.as_deref().or(queue).unwrap_or("default");
            (pod.scheduler_name == names::SCHEDULER).then(|| queue.into())
        }
    }
}

fn group(document: &Document) -> &str {
    unread::group(document.api_version())
}

fn version(document: &Document) -> &str {
    document
        .api_version()
        .rsplit('/')
        .next()
        .unwrap_or_default()
}

/// The objects of a kind that a report can do without, if it must.
fn optional<T: DeserializeOwned>(cluster: &Cluster, kind: Kind) -> anyhow::Result<Vec<T>> {
    match cluster.list_if_served(kind) {
        Err(failure) if failure.is_forbidden() => {
            output::note(format_args!(
                "you may not list {}, so they are left out",
                kind.plural
            ));
            Ok(Vec::new())
        }
        listed => Ok(listed?),
    }
}
