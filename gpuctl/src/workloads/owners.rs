//! Reads from a cluster those of other projects' kinds that some pods lead to.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use gpu_scheduler::workloads::owners::{Directory, Kind, Lineage, Lookup, Objects, Owner, Unseen};
use gpu_scheduler::workloads::pods::group_of;
use gpu_types::cluster::Pod;
use kube::api::ListParams;
use serde_json::Value;

use crate::cluster::{self, Cluster, Failure};

/// A [`Directory`] that notes what it is asked for. An owner that it lacks counts as
/// [unseen](Lineage::unseen), so that a lineage still tells its kind and name.
#[derive(Default)]
pub struct Owners {
    objects: Objects,
    /// The names of the GpuQueues. If they are not known, any is taken to exist.
    pub queues: Option<BTreeSet<String>>,
    /// The kinds that have been asked of the cluster, and where it serves each that may be read.
    listed: BTreeMap<&'static str, Option<cluster::Kind>>,
    /// The kinds that the user may not list.
    pub forbidden: Vec<&'static Kind>,
    wanted: RefCell<BTreeSet<&'static str>>,
    /// The kind, namespace and name of each object that was looked up.
    used: RefCell<HashSet<(&'static str, String, String)>>,
}

/// A kind in each version that a cluster may serve it in.
pub fn versions(kind: &Kind) -> impl Iterator<Item = cluster::Kind> {
    kind.versions.iter().map(|version| cluster::Kind {
        api_version: api_version(kind, version),
        kind: kind.kind,
        plural: kind.plural,
    })
}

fn api_version(kind: &Kind, version: &str) -> &'static str {
    static ALL: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
        let of = |kind: &'static &Kind| {
            kind.versions
                .iter()
                .map(|it| format!("{}/{it}", kind.group))
        };
        gpu_scheduler::workloads::owners::KINDS
            .iter()
            .flat_map(of)
            .collect()
    });
    let found = ALL
        .iter()
        .find(|it| it.split_once('/') == Some((kind.group, version)));
    found.expect("every kind is among KINDS")
}

/// What its owners say about one pod, of any scheduler.
pub fn lineage(pod: &Pod, owners: &dyn Directory) -> Lineage {
    let group = group_of(pod, owners).unwrap_or_else(|| pod.name.clone());
    Lineage::of(&group, &[pod], owners)
}

impl Owners {
    /// Has the next [`load`](Self::load) list a kind, whether or not a pod leads to it.
    pub fn want(&self, kind: &'static Kind) {
        self.wanted.borrow_mut().insert(kind.name);
    }

    /// Lists the kinds that the pods lead to and that are not listed yet, and shows each object to `see`.
    pub async fn load(
        &mut self,
        cluster: &Cluster,
        namespace: Option<&str>,
        pods: &[&Pod],
        mut see: impl FnMut(&'static Kind, Value),
    ) -> Result<(), Failure> {
        loop {
            pods.iter().for_each(|pod| drop(lineage(pod, self)));
            let wanted = self
                .wanted
                .take()
                .into_iter()
                .filter(|it| !self.listed.contains_key(it));
            let wanted = Vec::from_iter(wanted.filter_map(Kind::named));
            if wanted.is_empty() {
                return Ok(());
            }
            for kind in wanted {
                let served = self.list(cluster, namespace, kind, &mut see).await?;
                self.listed.insert(kind.name, served);
            }
        }
    }

    async fn list(
        &mut self,
        cluster: &Cluster,
        namespace: Option<&str>,
        kind: &'static Kind,
        see: &mut impl FnMut(&'static Kind, Value),
    ) -> Result<Option<cluster::Kind>, Failure> {
        let namespace = namespace.filter(|_| kind.is_namespaced());
        for served in versions(kind) {
            let take = |object: Value| {
                if let Some(owner) = cluster::decode::<Owner>(&object) {
                    self.objects.insert(kind, owner);
                    see(kind, object);
                }
            };
            match cluster
                .visit(served, namespace, ListParams::default(), take)
                .await
            {
                Ok(_) => return Ok(Some(served)),
                Err(failure) if failure.is_unserved() => {}
                Err(failure) if failure.is_forbidden() => {
                    self.forbidden.push(kind);
                    break;
                }
                // Such as a conversion webhook that is down, which concerns this kind alone.
                Err(failure) if failure.is_servers_fault() => {
                    let (plural, group) = (kind.plural, kind.group);
                    crate::output::note(format_args!(
                        "left out {plural}.{group}, which cannot be listed: {failure}"
                    ));
                    break;
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(None)
    }

    /// The kinds that were read, each in the version that the cluster serves.
    pub fn served(&self) -> impl Iterator<Item = (&'static str, cluster::Kind)> {
        self.listed
            .iter()
            .filter_map(|(name, served)| Some((*name, (*served)?)))
    }

    /// Whether some pod has led to this object.
    pub fn is_used(&self, kind: &Kind, namespace: &str, name: &str) -> bool {
        self.used
            .borrow()
            .contains(&(kind.name, namespace.into(), name.into()))
    }
}

impl Directory for Owners {
    fn find(&self, kind: &'static Kind, namespace: &str, name: &str) -> Lookup {
        self.want(kind);
        self.used
            .borrow_mut()
            .insert((kind.name, namespace.into(), name.into()));
        self.objects.find(kind, namespace, name)
    }

    fn is_gone(&self, _: &Unseen) -> bool {
        false
    }

    fn has_queue(&self, name: &str) -> bool {
        self.objects.has_queue(name) || self.queues.as_ref().is_none_or(|it| it.contains(name))
    }
}
