//! Which gang a pod belongs to, and which of a gang's pods are to be placed next.

use std::collections::HashSet;
use std::sync::Arc;

use gpu_types::cluster::{Pod, PodPhase};
use gpu_types::names::{
    GANG_BY_ANNOTATION, GANG_LABEL, GANG_SIZE_ANNOTATION, JOB_LABEL, SCHEDULER,
};
use reconcile_core::Key;

use super::records::Admitted;
use crate::autoscale::PLACEHOLDER_LABEL;
use crate::caches::job_of;
use crate::why::Why;

/// A gang's placement has to fit among the 256 KiB of one pod's annotations.
const LARGEST_GANG: usize = 2048;

/// The key under which a pod is reconciled: `LABEL=VALUE` for a member of a gang, which no pod can
/// be called, and else its own. `None` if it is not for this controller.
pub(crate) fn gang_key(pod: &Pod) -> Option<Key> {
    let has = |label| pod.labels.get(label).is_some();
    // A worker that has lost its job is a lone pod, or orphaning would be a way round every quota.
    if pod.scheduler_name != SCHEDULER || job_of(pod).is_some() {
        return None;
    }
    // Labels can be edited, and a running pod must not leave its gang or its queue that way.
    let gang = match Admitted::of(pod) {
        Some(admitted) => admitted.gang,
        None if has(PLACEHOLDER_LABEL) && pod.node_name.is_none() => return None,
        None => gang_name(pod).ok().flatten(),
    };
    Some(Key::new(
        &pod.namespace,
        gang.as_deref().unwrap_or(&pod.name),
    ))
}

/// The gang that a key stands for, unless it is a lone pod's.
pub(super) fn gang_of(key: &Key) -> Option<&str> {
    Some(key.name()).filter(|name| name.contains('='))
}

fn gang_name(pod: &Pod) -> Result<Option<String>, Why> {
    if pod.node_name.is_none() && pod.labels.get(JOB_LABEL).is_some() {
        return Err(Why::invalid(format!(
            "it has the label {JOB_LABEL} but no GpuJob owns it: remove the label to run it alone"
        )));
    }
    let by = pod.annotations.get(GANG_BY_ANNOTATION);
    let label = by.unwrap_or(GANG_LABEL);
    if label != GANG_LABEL && pod.labels.get(GANG_LABEL).is_some() {
        return Err(Why::invalid(format!(
            "it has both the label {GANG_LABEL} and the annotation {GANG_BY_ANNOTATION}: remove one"
        )));
    }
    match pod.labels.get(label) {
        Some(value) => Ok(Some(format!("{label}={value}"))),
        None if by.is_some() => Err(Why::invalid(format!(
            "{GANG_BY_ANNOTATION} names the label {label:?}, which the pod lacks: name one that it has"
        ))),
        None => Ok(None),
    }
}

/// The pods under one key, oldest first, by how far they have come.
#[derive(Default)]
pub(super) struct Members<'a> {
    /// Bound, and neither over nor being deleted.
    pub running: Vec<&'a Pod>,
    /// Unbound, and free to be bound.
    pub waiting: Vec<&'a Pod>,
    /// Bound to a node that does not exist.
    pub stranded: usize,
    /// Being deleted, and not over yet.
    pub leaving: Vec<&'a Pod>,
    gated: usize,
    /// Those of the present run only: a namesake Job's pods may still be about.
    succeeded: usize,
}

impl<'a> Members<'a> {
    pub fn new(pods: &'a [Arc<Pod>], node_exists: impl Fn(&str) -> bool) -> Self {
        let mut members = Self::default();
        let mut succeeded = Vec::new();
        for pod in pods.iter().map(|pod| &**pod) {
            match pod.node_name.as_deref() {
                _ if pod.phase == PodPhase::Succeeded => succeeded.push(pod),
                _ if pod.has_ended() => {}
                _ if pod.deletion_timestamp.is_some() => members.leaving.push(pod),
                Some(node) if node_exists(node) => members.running.push(pod),
                Some(_) => members.stranded += 1,
                None if pod.gated => members.gated += 1,
                None => members.waiting.push(pod),
            }
        }
        for pods in [&mut members.running, &mut members.waiting] {
            pods.sort_unstable_by_key(|pod| (pod.creation_timestamp, &pod.name));
        }
        if !succeeded.is_empty() {
            let owner = |pod: &&'a Pod| pod.owner.as_ref().map(|owner| &owner.uid);
            let mut owners: HashSet<_> = members.active().map(|pod| owner(&pod)).collect();
            // While some of the gang runs, a role that has finished belongs to it too.
            let since = members.running.first().map(|pod| Admitted::start_of(pod));
            owners.remove(&None);
            let of_this_run = |pod: &&&'a Pod| {
                // A JobSet removes the pods of its earlier runs.
                let by = pod.annotations.get(GANG_BY_ANNOTATION);
                by.is_some_and(|label| label.starts_with("jobset.sigs.k8s.io/"))
                    || owners.contains(&owner(pod))
                    || since == Some(Admitted::start_of(pod))
            };
            members.succeeded = succeeded.iter().filter(of_this_run).count();
        }
        members
    }

    pub fn active(&self) -> impl Iterator<Item = &'a Pod> {
        self.running.iter().chain(&self.waiting).copied()
    }

    /// Whether some pod is there that neither runs nor is over.
    pub fn has_absentees(&self) -> bool {
        self.waiting.len() + self.gated + self.leaving.len() + self.stranded > 0
    }

    /// How many more pods must be bound for the gang to be whole.
    pub fn shortfall(&self, key: &Key) -> Result<usize, Why> {
        let present = self.running.len() + self.succeeded;
        Ok(self.size(key)?.saturating_sub(present))
    }

    /// The waiting pods that start together next: those that make the gang whole, or else one.
    pub fn batch(&self, key: &Key) -> Result<&[&'a Pod], Why> {
        let wanted = self.shortfall(key)?.max(1);
        if self.running.len() >= LARGEST_GANG {
            return Err(Why::invalid(format!(
                "gang {} runs {LARGEST_GANG} pods, which is the most: put the others in another gang",
                key.name()
            )));
        }
        self.waiting.get(..wanted).ok_or_else(|| {
            let (name, missing) = (key.name(), wanted - self.waiting.len());
            let size = self.size(key).unwrap_or_default();
            let gated = match self.gated {
                0 => String::new(),
                gated => format!("; scheduling gates hold {gated}"),
            };
            let message = format!("gang {name} waits for {missing} of its {size} pods{gated}");
            Why::new("GangIncomplete", message)
        })
    }

    fn size(&self, key: &Key) -> Result<usize, Why> {
        let mut stated = self
            .active()
            .filter_map(|pod| Some((&pod.name, pod.annotations.get(GANG_SIZE_ANNOTATION)?)));
        let (gang, first) = (gang_of(key), stated.next());
        if gang.is_none() {
            self.active().try_for_each(|pod| gang_name(pod).map(drop))?;
        }
        let Some((pod, text)) = first else {
            return gang.map_or(Ok(1), |gang| {
                Err(Why::invalid(format!(
                    "no pod of gang {gang} says how large it is: add the annotation {GANG_SIZE_ANNOTATION}"
                )))
            });
        };
        if let Some((other, its)) = stated.find(|(_, its)| *its != text) {
            return Err(Why::invalid(format!(
                "{GANG_SIZE_ANNOTATION} is {text:?} on pod {pod} but {its:?} on pod {other}: make them agree"
            )));
        }
        match text.parse() {
            Ok(2..) if gang.is_none() => Err(Why::invalid(format!(
                "it has {GANG_SIZE_ANNOTATION} but no gang: add the label {GANG_LABEL} or the annotation {GANG_BY_ANNOTATION}"
            ))),
            Ok(size @ 1..=LARGEST_GANG) => Ok(size),
            _ => Err(Why::invalid(format!(
                "{GANG_SIZE_ANNOTATION} is {text:?} on pod {pod}: write a whole number from 1 to {LARGEST_GANG}"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_join_a_running_gang_only_up_to_the_largest_size() {
        let pod = |node: Option<&str>| -> Arc<Pod> {
            let metadata = json!({"annotations": {GANG_SIZE_ANNOTATION: "2"}});
            let pod = json!({"metadata": metadata, "spec": {"nodeName": node}});
            Arc::new(serde_json::from_value(pod).unwrap())
        };
        let mut pods = vec![pod(Some("a")); LARGEST_GANG - 1];
        pods.push(pod(None));
        let key = Key::new("default", "gang=g");
        let next = |pods: &[Arc<Pod>]| Members::new(pods, |_| true).batch(&key).map(<[_]>::len);
        assert_eq!(next(&pods).ok(), Some(1));
        pods.push(pod(Some("a")));
        assert!(next(&pods).unwrap_err().message.contains("runs 2048 pods"));
    }
}
