//! What a pod's workload is called, and what else a user may call the pod by.

use std::fmt;

use gpu_scheduler::workloads::owners::{Directory, Family, Found, Kind, Purpose};
use gpu_scheduler::workloads::pods::group_of;
use gpu_types::cluster::Pod;

use super::{Named, lineage};

/// It displays as `kind/name`.
#[derive(Clone, PartialEq)]
pub struct Name {
    /// A known kind's name, `gang`, or else a kind in lower case.
    pub kind: String,
    pub name: String,
}

impl Name {
    fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
        }
    }

    fn of(found: &Found) -> Self {
        Self::new(found.kind.name, &found.owner.name)
    }

    fn of_reference(api_version: &str, kind: &str, name: &str) -> Self {
        match Kind::of(api_version, kind) {
            Some(known) => Self::new(known.name, name),
            None => Self::new(&kind.to_lowercase(), name),
        }
    }

    /// That of a gang with this key, without the part that tells an owner's gangs apart.
    fn of_gang(key: &str) -> Option<Self> {
        let (label, value) = key.split_once('=')?;
        let kind = label.strip_prefix("owner/").unwrap_or("gang");
        Some(Self::new(kind, value.split('#').next()?))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

pub struct Names {
    pub workload: Name,
    /// The pod's own, its gang's and its owners'.
    all: Vec<Name>,
}

impl Names {
    pub fn of(pod: &Pod, owners: &dyn Directory) -> Self {
        let (lineage, family) = (lineage(pod, owners), Family::of(pod));
        let family_key = family.map(|it| it.key());
        let key = group_of(pod, owners).filter(|it| Some(it) != family_key.as_ref());
        let labelled = key.as_deref().and_then(Name::of_gang);
        let of_family = family_key.as_deref().and_then(Name::of_gang);
        let read = Vec::from_iter(
            lineage
                .owners
                .iter()
                .chain(&lineage.pod_group)
                .map(Name::of),
        );
        // Labels and references still name the owners that could not be read.
        let unread = (of_family.clone())
            .filter(|it| family.is_some_and(|it| it.has_roles()) && !read.contains(it));
        let unseen = lineage
            .unseen
            .as_ref()
            .map(|it| (it.kind, Name::new(it.kind.name, &it.name)));
        let unseen_run = (unseen.clone()).filter(|it| it.0.purpose != Purpose::Schedule);
        let direct = (pod.owner.as_deref())
            .map(|it| Name::of_reference(&it.api_version, &it.kind, &it.name));
        let own = Name::new("pod", &pod.name);

        let choices = [
            labelled,
            unread,
            unseen_run.map(|it| it.1),
            lineage.workload().map(Name::of),
            of_family,
            direct,
        ];
        let above = lineage
            .owners
            .last()
            .and_then(|it| it.owner.controller.as_deref());
        let above = above.map(|it| Name::of_reference(&it.api_version, &it.kind, &it.name));
        let mut all = Vec::from_iter(choices.into_iter().flatten().chain([own]));
        let workload = all[0].clone();
        all.extend(read.into_iter().chain(unseen.map(|it| it.1)).chain(above));
        Self { workload, all }
    }

    /// The one that a user means, if any.
    pub fn find(&self, named: &Named) -> Option<&Name> {
        self.all.iter().find(|it| named.is(&it.kind, &it.name))
    }
}
