//! Reads the pods that others made with `schedulerName: gpujob` as gangs.
//!
//! The pods of a [`PodGroup`] make up to two gangs. Those that run are one, so that they are
//! preempted together. The next batch of those that wait is another, until it is bound.

mod demand;

use std::collections::HashSet;

use gpu_types::{
    cluster::{Pod, PodPhase},
    names::{GANG_BY_ANNOTATION, GANG_LABEL, GANG_SIZE_ANNOTATION, JOB_LABEL, SCHEDULER},
};

pub(crate) use self::demand::is_service;
use super::{job::owner_of, why::Why};
use crate::{
    model::{Attempt, Gang, GangId, Member, Placement},
    records::{self, PodAdmission, PodPlacement},
};

/// The label on an object that only shows a waiting GpuJob to node autoscalers: that job's UID.
pub const PLACEHOLDER_LABEL: &str = "gpucloud.dev/stands-for";

/// A gang's placement has to fit among the 256 KiB of one pod's annotations.
const MAX_GANG_SIZE: usize = 2048;

/// The name of a pod's group in its namespace: `LABEL=VALUE` for a member of a gang, which no pod can
/// be called, and else its own. `None` for another scheduler's pod, a worker or a placeholder.
pub fn group_of(pod: &Pod) -> Option<String> {
    // A worker that has lost its job is a lone pod, or orphaning would be a way round every quota.
    if pod.scheduler_name != SCHEDULER || owner_of(pod).is_some() {
        return None;
    }
    // Labels can be edited, and a running pod must not leave its gang or its queue that way.
    let gang = match PodAdmission::of(pod) {
        Some(admission) => admission.gang,
        None if pod.labels.get(PLACEHOLDER_LABEL).is_some() && pod.node_name.is_none() => {
            return None;
        }
        None => stated_gang(pod).ok().flatten(),
    };
    Some(gang.unwrap_or_else(|| pod.name.clone()))
}

fn stated_gang(pod: &Pod) -> Result<Option<String>, Why> {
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

/// The pods of one [group](group_of), oldest first, by how far they have come.
#[derive(Debug, Default)]
pub struct PodGroup<'a> {
    name: &'a str,
    /// Bound, and neither over nor being deleted.
    pub running: Vec<&'a Pod>,
    /// Unbound, and free to be bound.
    pub waiting: Vec<&'a Pod>,
    /// How many are bound to a node that does not exist.
    pub stranded: usize,
    /// How many are being deleted, and not over yet.
    pub terminating: usize,
    gated: usize,
    /// Those of the present run only: the pods of an earlier Job of the same name may still exist.
    succeeded: usize,
}

impl<'a> PodGroup<'a> {
    /// The group that has this name and these pods.
    pub fn new(
        name: &'a str,
        pods: impl IntoIterator<Item = &'a Pod>,
        node_exists: impl Fn(&str) -> bool,
    ) -> Self {
        let mut group = Self {
            name,
            ..Self::default()
        };
        let mut succeeded = Vec::new();
        for pod in pods {
            match pod.node_name.as_deref() {
                _ if pod.phase == PodPhase::Succeeded => succeeded.push(pod),
                _ if pod.has_ended() => {}
                _ if pod.deletion_timestamp.is_some() => group.terminating += 1,
                Some(node) if node_exists(node) => group.running.push(pod),
                Some(_) => group.stranded += 1,
                None if pod.gated => group.gated += 1,
                None => group.waiting.push(pod),
            }
        }
        for pods in [&mut group.running, &mut group.waiting] {
            pods.sort_unstable_by_key(|pod| (pod.creation_timestamp, &pod.name));
        }
        if !succeeded.is_empty() {
            let owner = |pod: &&'a Pod| pod.owner.as_ref().map(|owner| &owner.uid);
            let mut owners: HashSet<_> = group.active().map(|pod| owner(&pod)).collect();
            // While some of the gang runs, a role that has finished belongs to it too.
            let since = group.running.first().map(|pod| PodAdmission::start_of(pod));
            owners.remove(&None);
            let of_this_run = |pod: &&&'a Pod| {
                // A JobSet removes the pods of its earlier runs.
                let by = pod.annotations.get(GANG_BY_ANNOTATION);
                by.is_some_and(|label| label.starts_with("jobset.sigs.k8s.io/"))
                    || owners.contains(&owner(pod))
                    || since == Some(PodAdmission::start_of(pod))
            };
            group.succeeded = succeeded.iter().filter(of_this_run).count();
        }
        group
    }

    /// Its name as `LABEL=VALUE`, unless it is a lone pod.
    pub fn gang_name(&self) -> Option<&'a str> {
        Some(self.name).filter(|name| name.contains('='))
    }

    /// The pods that run or wait.
    pub fn active(&self) -> impl Iterator<Item = &'a Pod> {
        self.running.iter().chain(&self.waiting).copied()
    }

    /// Whether some pod is there that neither runs nor is over.
    pub fn has_pods_not_running(&self) -> bool {
        self.waiting.len() + self.gated + self.terminating + self.stranded > 0
    }

    /// How many more pods must be bound for the gang to be whole.
    ///
    /// # Errors
    ///
    /// If its pods do not state one sound size.
    pub fn shortfall(&self) -> Result<usize, Why> {
        let present = self.running.len() + self.succeeded;
        Ok(self.size()?.saturating_sub(present))
    }

    /// The gang of the running pods, where they are and on the terms that they were bound under. It
    /// leaves out those that are `starting` with pods that are not bound yet.
    pub fn running_gang(&self, id: &GangId, starting: Option<&PodPlacement>) -> Option<Gang> {
        let mut pods = self.running.clone();
        pods.retain(|pod| starting.is_none_or(|it| it.node_of(pod).is_none()));
        let oldest = *pods.first()?;
        let mut gang = self.gang_of(id, &pods).ok()?;
        if let Some(queue) = records::recorded_queue(oldest) {
            // An orphaned worker may have no other record, and then comes under that queue's terms.
            let mut terms = gang.terms().clone();
            terms.queue = Some(queue.into());
            gang = gang.with_terms(terms);
        }
        let nodes = gang.members().iter().filter_map(Member::node_name);
        let mut attempt = Attempt::new(Placement::recorded(nodes, None));
        let recorded = Vec::from_iter(pods.iter().map(|pod| PodAdmission::stored_on(pod)));
        attempt.admission = recorded.iter().flatten().next().map(|first| {
            let mut admission = first.admission();
            // Pods that join on borrowed GPUs must not come under the first one's shield.
            admission.shielded = (recorded.iter()).all(|it| it.iter().any(|it| it.shielded));
            admission
        });
        attempt.bound_at = Some(PodAdmission::start_of(oldest));
        Some(gang.observed_as(attempt))
    }

    /// The gang of the next [batch](Self::batch), with its recorded nomination. If some pods run, it
    /// joins their queue and their topology domain.
    ///
    /// # Errors
    ///
    /// Why there is no batch, or why it cannot be honoured as written.
    pub fn waiting_gang(&self, id: &GangId) -> Result<Gang, Why> {
        let mut gang = self.gang_of(id, self.batch()?)?;
        if let Some(peer) = self.running.first() {
            let mut terms = gang.terms().clone();
            terms.queue = (PodAdmission::of(peer).map(|it| it.queue.into())).or(terms.queue);
            let node = peer.node_name.as_deref().unwrap_or_default();
            gang = gang.with_terms(terms).beside(node);
        }
        let stored = (self.waiting.iter()).find_map(|pod| records::pod_reservation(pod));
        Ok(gang.observed_as(stored.and_then(records::decode_nomination)))
    }

    /// The gang of `pods`, which are some of this group's, with nothing observed of it.
    ///
    /// # Errors
    ///
    /// As [`Gang::from_members`].
    pub fn gang_of(&self, id: &GangId, pods: &[&Pod]) -> Result<Gang, Why> {
        let namespace = pods.first().map_or("", |pod| &pod.namespace);
        let name = format!("{namespace}/{}", self.name);
        Gang::from_members(id.clone(), &name, pods, &self.running).map_err(|it| Why::from(&it))
    }

    /// Where waiting pods were to go with one that is bound already, and on what terms.
    pub fn unfinished_start(&self) -> Option<(PodPlacement, PodAdmission)> {
        self.running.iter().rev().find_map(|pod| {
            let mut placement = PodPlacement::of(pod)?;
            placement.keep(&self.waiting);
            (placement.size() > 0).then_some((placement, PodAdmission::of(pod)?))
        })
    }

    /// The waiting pods that start together next: those that make the gang whole, or else one.
    ///
    /// # Errors
    ///
    /// If too few pods wait, or they do not state one sound size.
    pub fn batch(&self) -> Result<&[&'a Pod], Why> {
        let wanted = self.shortfall()?.max(1);
        if self.running.len() >= MAX_GANG_SIZE {
            return Err(Why::invalid(format!(
                "gang {} runs {MAX_GANG_SIZE} pods, which is the most: put the others in another gang",
                self.name
            )));
        }
        self.waiting.get(..wanted).ok_or_else(|| {
            let (name, missing) = (self.name, wanted - self.waiting.len());
            let size = self.size().unwrap_or_default();
            let gated = match self.gated {
                0 => String::new(),
                gated => format!("; scheduling gates hold {gated}"),
            };
            let message = format!("gang {name} waits for {missing} of its {size} pods{gated}");
            Why::new("GangIncomplete", message)
        })
    }

    /// How many pods start together.
    ///
    /// # Errors
    ///
    /// If its pods do not state one sound size.
    pub fn size(&self) -> Result<usize, Why> {
        let mut stated = self
            .active()
            .filter_map(|pod| Some((&pod.name, pod.annotations.get(GANG_SIZE_ANNOTATION)?)));
        let (gang, first) = (self.gang_name(), stated.next());
        if gang.is_none() {
            self.active()
                .try_for_each(|pod| stated_gang(pod).map(drop))?;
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
            Ok(size @ 1..=MAX_GANG_SIZE) => Ok(size),
            _ => Err(Why::invalid(format!(
                "{GANG_SIZE_ANNOTATION} is {text:?} on pod {pod}: write a whole number from 1 to {MAX_GANG_SIZE}"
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
        let pod = |node: Option<&str>| -> Pod {
            let metadata = json!({"annotations": {GANG_SIZE_ANNOTATION: "2"}});
            let pod = json!({"metadata": metadata, "spec": {"nodeName": node}});
            serde_json::from_value(pod).unwrap()
        };
        let mut pods = vec![pod(Some("a")); MAX_GANG_SIZE - 1];
        pods.push(pod(None));
        let next = |pods: &[Pod]| {
            PodGroup::new("gang=g", pods, |_| true)
                .batch()
                .map(<[_]>::len)
        };
        assert_eq!(next(&pods).ok(), Some(1));
        pods.push(pod(Some("a")));
        assert!(next(&pods).unwrap_err().message.contains("runs 2048 pods"));
    }
}
