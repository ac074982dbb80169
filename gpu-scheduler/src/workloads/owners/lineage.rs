//! Follows a group of pods up to its owners, and says what they make of it.

use std::time::Duration;

use gpu_types::{cluster::Pod, names::submitter_key};
use serde_json::Value;

use super::{
    directory::{Directory, Found, Lookup, Unseen},
    family::{self, Family},
    kinds::{Kind, Purpose},
    owner::{Means, Owner, Reference, Role},
    words::{Defaults, Words},
};
use crate::{model::Preemptible, workloads::Why};

/// Owner references can form a cycle.
const MAX_DEPTH: usize = 8;

/// The annotation that keeps a LeaderWorkerSet's pod's group size while the set's own changes.
const GROUP_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
const KUEUE_GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";

/// The owners of a group of pods, and what they say about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Lineage {
    /// The owners that could be read, the nearest first.
    pub owners: Vec<Found>,
    /// The PodGroup that the pods name.
    pub pod_group: Option<Found>,
    /// An owner that is yet to be read. Until it is, the rest is incomplete.
    pub unseen: Option<Unseen>,
    /// The kind of a PodGroup that the pods wait for, which may have been installed just now.
    pub missing_kind: Option<&'static Kind>,
    /// What the workload asks for and does not get, for its user.
    pub remark: Option<Why>,
    /// The roles of its gang, if that is one of an owner or a PodGroup. They may be empty.
    pub(crate) roles: Option<Vec<Role>>,
    pub(crate) is_elastic: bool,
    /// The owner that has those roles.
    pub(crate) shape: Option<Found>,
    pub(crate) defaults: Defaults,
    /// Why its pods cannot start.
    pub(crate) fault: Option<Why>,
    /// Which of its owner's gangs it is.
    part: String,
}

impl Family<'_> {
    /// Whether the pod starts with the others of its family, or has to wait to find out.
    pub(crate) fn is_gang(&self, pod: &Pod, directory: &dyn Directory) -> bool {
        let Some(kind) = self.kind else { return true };
        match directory.find(kind, &pod.namespace, self.name) {
            Lookup::Found(owner) => self.roles(&owner).next().is_some(),
            Lookup::Missing if kind.purpose == Purpose::PodGroup => true,
            // An owner in between that is gone hides this one too.
            Lookup::Missing => Lineage::of_owners(pod, directory).unseen.is_some(),
            Lookup::Unreadable(_) => false,
        }
    }

    fn roles<'o>(&self, owner: &'o Owner) -> impl Iterator<Item = &'o Role> {
        let is_one_of_many = self.kind == Some(Kind::WORKLOAD);
        (owner.roles.iter()).filter(move |it| !is_one_of_many || it.name == self.part[0])
    }
}

impl Lineage {
    /// The lineage of the group with this name. Its last pod, which should be the newest, speaks for all.
    pub fn of(group: &str, pods: &[&Pod], directory: &dyn Directory) -> Self {
        let Some(pod) = pods.last() else {
            return Self::default();
        };
        let mut lineage = Self::of_owners(pod, directory);
        let family = Family::of(pod).filter(|it| group.contains('=') && it.key() == group);
        if let Some(named) = Family::of_pod_group(pod) {
            lineage.find_pod_group(named, family == Some(named), pod, directory);
        }
        if let Some(family) = family {
            lineage.shape_by(family, pod, directory);
        } else if group.contains('=') {
            // Our own labels make the gang, so it does not matter whether its owner is known.
            lineage.remark = None;
        }
        let (group, roles) = (
            lineage.pod_group.as_ref(),
            lineage.roles.as_ref().map(Vec::len),
        );
        let words = Words::read(pods, &lineage.owners, group, roles, directory);
        lineage.defaults = words.defaults;
        lineage.fault = lineage.fault.or(words.fault);
        lineage.remark = lineage.remark.or(words.remark);
        let would_fail = |it: &Found| it.owner.means == Means::WouldFail && !it.owner.finished;
        if lineage.shape.is_some() && lineage.owners.iter().any(would_fail) {
            (lineage.defaults.preemptible).get_or_insert(Preemptible::BeyondGuarantee);
        }
        lineage
    }

    /// Only the owners of one pod.
    pub fn of_owners(pod: &Pod, directory: &dyn Directory) -> Self {
        let mut lineage = Self::default();
        let (mut kind, mut name) = match family::nearest(pod) {
            Ok((kind, name)) => (kind, name.to_owned()),
            Err(other) => {
                lineage.remark = other.as_ref().and_then(unknown_owner);
                return lineage;
            }
        };
        let seen_from = pod.owner.as_ref().map_or(&pod.uid, |it| &it.uid);
        let is_direct = pod.owner.iter().any(|it| it.kind == kind.kind);
        let mut uid = if is_direct {
            seen_from.clone()
        } else {
            String::new()
        };
        while lineage.owners.len() < MAX_DEPTH {
            let owner = match directory.find(kind, &pod.namespace, &name) {
                Lookup::Found(it) if uid.is_empty() || it.uid == uid => it,
                Lookup::Unreadable(why) => {
                    lineage.unreadable(kind, &name, &why);
                    break;
                }
                _ => {
                    let seen_from = seen_from.clone();
                    let unseen = Unseen {
                        kind,
                        name,
                        uid,
                        seen_from,
                    };
                    lineage.unseen = Some(unseen).filter(|it| !directory.is_gone(it));
                    break;
                }
            };
            let above = owner.controller.clone();
            lineage.owners.push(Found { kind, owner });
            match above.and_then(|it| Some((Kind::of(&it.api_version, &it.kind)?, it))) {
                Some((its, above)) => (kind, name, uid) = (its, above.name, above.uid),
                None => break,
            }
        }
        lineage
    }

    fn unreadable(&mut self, kind: &Kind, name: &str, why: &str) {
        let message = format!(
            "{} {name} cannot be read, so its pods start one at a time: {why}",
            kind.kind
        );
        self.remark = Some(Why::new("OwnerUnreadable", message));
    }

    fn find_pod_group(
        &mut self,
        named: Family,
        is_needed: bool,
        pod: &Pod,
        directory: &dyn Directory,
    ) {
        let (Some(kind), name) = (named.kind, named.name) else {
            return;
        };
        match directory.find(kind, &pod.namespace, name) {
            Lookup::Found(owner) => {
                let refusal = |why| Why::invalid(format!("{} {name}: {why}", kind.kind));
                self.fault = owner.fault.as_ref().map(refusal);
                self.pod_group = Some(Found { kind, owner });
            }
            Lookup::Missing if is_needed => {
                let message = format!(
                    "its pods name the {} {name} of {}, which does not exist: create it",
                    kind.kind, kind.group
                );
                self.fault = Some(Why::new("PodGroupNotFound", message));
                self.missing_kind = Some(kind);
            }
            Lookup::Missing => {}
            Lookup::Unreadable(why) => self.unreadable(kind, name, &why),
        }
    }

    fn shape_by(&mut self, family: Family, pod: &Pod, directory: &dyn Directory) {
        let size = |key| {
            pod.annotations
                .get(key)?
                .parse::<u32>()
                .ok()
                .filter(|it| *it > 0)
        };
        self.part = family.parts().collect();
        self.remark.take_if(|it| it.reason == UNKNOWN_OWNER);
        let Some(kind) = family.kind else {
            self.roles = Some(Vec::from_iter(
                size(KUEUE_GROUP_SIZE).map(|it| Role::new("", &[], it)),
            ));
            if size(KUEUE_GROUP_SIZE).is_none() {
                self.fault = Some(Why::invalid(format!(
                    "pod {} is in a pod group of Kueue's, but does not say how large that is: give it the annotation {KUEUE_GROUP_SIZE}",
                    pod.name
                )));
            }
            return;
        };
        let mut all = self.owners.iter().chain(&self.pod_group);
        self.shape = all.find(|it| it.kind == kind).cloned().or_else(|| {
            let Lookup::Found(owner) = directory.find(kind, &pod.namespace, family.name) else {
                return None;
            };
            Some(Found { kind, owner })
        });
        let owner = self.shape.iter().map(|it| &it.owner);
        let mut roles = Vec::from_iter(owner.flat_map(|it| family.roles(it)).cloned());
        if let Some((workers, size)) = roles.last_mut().zip(size(GROUP_SIZE))
            && kind == Kind::LEADER_WORKER_SET
        {
            (workers.start, workers.min, workers.total) = (size - 1, size - 1, size - 1);
        }
        self.is_elastic = self.shape.iter().any(|it| it.owner.is_elastic);
        self.roles = Some(roles);
    }

    /// The object that its user made: the last owner, or else its PodGroup.
    pub fn workload(&self) -> Option<&Found> {
        let mut runs = self
            .owners
            .iter()
            .filter(|it| it.kind.purpose != Purpose::Schedule);
        runs.next_back().or(self.pod_group.as_ref())
    }

    /// Who submitted a pod: the nearest person among the creators of the pod and its owners, since anyone
    /// can name another's object as an owner. If all are programs, the creator of the highest owner.
    pub fn submitter<'a>(&'a self, pod: &'a Pod) -> Option<&'a str> {
        let owners = self.owners.iter();
        let of_owners = owners.filter_map(|it| it.owner.words.get(&submitter_key(it.kind.kind)));
        let names = (pod.annotations.get(&submitter_key("Pod")).into_iter()).chain(of_owners);
        let mut names = names.filter(|it| !it.is_empty());
        names
            .clone()
            .find(|it| !it.starts_with("system:"))
            .or(names.next_back())
    }

    /// What messages call its gang, such as `rayjob/tune`, if an owner or a PodGroup gives it one.
    pub fn title(&self) -> Option<String> {
        let shape = self.shape.as_ref()?;
        // A PodGroup may span several owners.
        let is_named = shape.kind.purpose == Purpose::PodGroup && shape.owner.controller.is_none();
        let named = if is_named {
            shape
        } else {
            self.workload().unwrap_or(shape)
        };
        Some(format!("{named}{}", self.part))
    }

    /// Whether an owner, and not a label or a PodGroup, gives its gang its shape.
    pub fn is_owners_gang(&self) -> bool {
        self.shape
            .iter()
            .any(|it| it.kind.purpose != Purpose::PodGroup)
    }

    /// Whether its owners make it a service, which its pods would not show once those have gone.
    pub fn is_service(&self) -> bool {
        self.defaults.is_service
    }

    /// Whether one of its owners has succeeded or failed.
    pub fn has_finished(&self) -> bool {
        self.owners.iter().any(|it| it.owner.finished)
    }

    /// The owner to suspend so that its whole gang stops and nothing counts as failed. `None` if
    /// the pods are simply evicted.
    pub fn suspendable(&self) -> Option<&Found> {
        self.owners
            .iter()
            .rfind(|it| it.owner.is_suspended_to_preempt())
    }

    /// The owner to patch, and how, so that pods whose time is up are not made again. `all` says that
    /// they are all of its pods.
    pub fn ending(&self, all: bool, now: Duration) -> Option<(&Found, Value)> {
        (self.owners.iter().rev()).find_map(|it| Some((it, it.owner.ending(all, now)?)))
    }
}

const UNKNOWN_OWNER: &str = "UnknownOwner";

/// `None` for Kubernetes' own kinds, whose pods are not meant to start together.
fn unknown_owner(owner: &Reference) -> Option<Why> {
    let (kind, name) = (&owner.kind, &owner.name);
    owner.api_version.contains('.').then(|| {
        let message = format!(
            "the scheduler does not know the kind of {kind} {name}, so its pods start one at a time: \
             to start them together, give them the label gpucloud.dev/gang and the annotation gpucloud.dev/gang-size"
        );
        Why::new(UNKNOWN_OWNER, message)
    })
}
