//! Sorts the pods that name our scheduler and belong to no GpuJob into groups, and names those.

use std::collections::HashMap;
use std::rc::Rc;

use gpu_scheduler::workloads::owners::{Family, Lineage, Objects};
use gpu_scheduler::workloads::pods::group_of;
use gpu_types::cluster::Pod;
use gpu_types::manifest::{Document, Error};
use jiff::Timestamp;

use super::Reader;
use super::script::JobScript;

/// Where in the input a pod, or the manifest that makes it, stands.
pub(super) struct Origin {
    pub document: Document,
    /// How many GpuJobs and tasks come before it, and how many objects of any kind.
    pub position: (usize, usize),
    pub in_snapshot: bool,
    /// The manifest as `kind/name`, if the pod was made from one.
    pub manifest: Option<String>,
}

impl Origin {
    pub fn of(reader: &Reader, document: &Document) -> Self {
        Self {
            document: document.compact(),
            position: (reader.scenario.jobs.len(), reader.origins.len()),
            in_snapshot: reader.in_snapshot,
            manifest: None,
        }
    }
}

/// A pod that waits for its group to be known, since its owners may come later in the input.
pub(super) struct Member {
    pub pod: Pod,
    pub script: JobScript,
    /// Its round among those of its manifest.
    pub round: usize,
    pub origin: Rc<Origin>,
}

/// The members of one of the operator's groups.
pub(super) struct Group {
    /// The operator's name for it.
    pub key: String,
    /// The name of its job.
    pub name: String,
    pub pods: Vec<Pod>,
    pub lineage: Rc<Lineage>,
    pub script: JobScript,
    pub round: usize,
    /// Where its first pod is in the input.
    pub origin: Rc<Origin>,
}

impl Group {
    /// Whether an owner or a PodGroup makes it a gang, and not our own labels.
    pub fn is_family(&self) -> bool {
        is_family(&self.key, &self.pods[0])
    }
}

fn is_family(key: &str, pod: &Pod) -> bool {
    Family::of(pod).is_some_and(|it| it.key() == key)
}

/// Whether the scheduler has a say in a pod's fate. Only a snapshot's bound pods can be evicted.
pub(super) fn is_member(reader: &Reader, pod: &Pod) -> bool {
    let is_active = !(pod.has_ended() || pod.gated || pod.deletion_timestamp.is_some());
    let can_move = pod.node_name.is_none() || reader.in_snapshot;
    is_active && can_move && group_of(pod, &reader.owners.objects).is_some()
}

fn key_of(pod: &Pod, objects: &Objects) -> String {
    let is_gang = |key: &String| *key != pod.name;
    // A record that names no gang, as one written by hand may not, leaves that to our own labels.
    let by_labels = || {
        let mut unbound = pod.clone();
        unbound.node_name.take()?;
        group_of(&unbound, objects).filter(|key| !is_family(key, pod))
    };
    let gang = group_of(pod, objects).filter(is_gang).or_else(by_labels);
    gang.unwrap_or_else(|| pod.name.clone())
}

/// The groups in file order. Any pod may state the script for its gang, or else an owner.
pub(super) fn groups(reader: &mut Reader) -> Result<Vec<Group>, Error> {
    let mut members = std::mem::take(&mut reader.members);
    members.sort_by_key(|it| it.origin.position);
    let start = Timestamp::UNIX_EPOCH
        .checked_add(reader.scenario.origin())
        .ok();
    let (owners, mut groups, mut positions) = (&reader.owners, Vec::new(), HashMap::new());
    for Member {
        mut pod,
        script,
        round,
        origin,
    } in members
    {
        // A pod that was written by hand may lack what an API server adds.
        if pod.uid.is_empty() {
            pod.uid = format!("{}/{}", pod.namespace, pod.name);
        }
        pod.creation_timestamp = pod.creation_timestamp.or(start);
        let key = key_of(&pod, &owners.objects);
        let at = *positions
            .entry((pod.namespace.clone(), key.clone(), round))
            .or_insert(groups.len());
        if at == groups.len() {
            // Most groups are one pod, and the first push would make room for four.
            let (pods, (name, lineage)) = (Vec::with_capacity(1), Default::default());
            groups.push(Group {
                key,
                name,
                pods,
                lineage,
                script,
                round,
                origin: origin.clone(),
            });
        }
        for (stated, own) in groups[at].script.iter_mut().zip(script) {
            if own.is_some_and(|own| *stated.get_or_insert(own) != own) {
                let problem = "another pod of its gang is scripted otherwise: make them agree";
                return Err(origin.document.error("", problem));
            }
        }
        groups[at].pods.push(pod);
    }
    for group in &mut groups {
        group.lineage =
            Lineage::of(&group.key, &Vec::from_iter(&group.pods), &owners.objects).into();
        for (stated, of_owner) in group.script.iter_mut().zip(owners.script(&group.lineage)) {
            *stated = stated.or(of_owner);
        }
    }
    name(&mut groups);
    Ok(groups)
}

/// Gives each group its short name, unless another in its namespace would have that too.
fn name(groups: &mut [Group]) {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for group in groups {
        let name = (group.pods[0].namespace.clone(), short_name(group));
        by_name.entry(name).or_default().push(group);
    }
    for ((_, name), groups) in by_name {
        let is_alone = groups.len() == 1;
        let has_one_key = groups.iter().all(|it| it.key == groups[0].key);
        for (number, group) in groups.into_iter().enumerate() {
            group.name = match name.starts_with("gang/") {
                _ if is_alone => name.clone(),
                true if !has_one_key && group.round == 0 => format!("gang/{}", group.key),
                _ => format!("{name}#{number}"),
            };
        }
    }
}

fn short_name(group: &Group) -> String {
    let manifest = group.origin.manifest.clone();
    let Some((label, value)) = group.key.split_once('=') else {
        return manifest.unwrap_or_else(|| format!("pod/{}", group.key));
    };
    match label.strip_prefix("owner/") {
        Some(kind) => (manifest.or_else(|| group.lineage.title()))
            .unwrap_or_else(|| format!("{kind}/{value}")),
        None => format!("gang/{value}"),
    }
}
