//! The workloads that are not GpuJobs, as their pods and those pods' owners show them.

mod names;
mod owners;
mod summary;
mod target;

use std::collections::BTreeMap;

use gpu_scheduler::workloads::{job::owner_of, pods::group_of};
use gpu_types::cluster::{Pod, Vendor};
use kube::api::ListParams;

pub use self::names::Names;
pub use self::owners::{Owners, lineage, versions};
pub use self::summary::{Queues, Summary, UNSCHEDULABLE};
pub use self::target::{Named, Target};
use crate::cluster::{Cluster, Failure, Kind};

/// The whole cards that a pod requests.
pub fn cards(pod: &Pod) -> u64 {
    let others = pod.requests.others();
    others
        .filter(|(name, _)| Vendor::of_card_resource(name).is_some())
        .map(|it| it.1)
        .sum()
}

/// This scheduler's pods that no GpuJob owns, in one namespace or in all, with their owners.
pub struct Workloads {
    pods: Vec<(Pod, Names)>,
    pub owners: Owners,
}

impl Workloads {
    pub fn read(cluster: &Cluster, namespace: Option<&str>) -> Result<Self, Failure> {
        let (mut pods, mut owners) = (Vec::new(), Owners::default());
        cluster.block_on(async {
            let keep = |object| {
                let pod = crate::cluster::decode::<Pod>(&object);
                pods.extend(
                    pod.filter(|pod| owner_of(pod).is_none() && group_of(pod, &owners).is_some()),
                );
            };
            cluster
                .visit(Kind::POD, namespace, ListParams::default(), keep)
                .await?;
            owners
                .load(cluster, namespace, &Vec::from_iter(&pods), |_, _| ())
                .await
        })?;
        let named = |pod| {
            let names = Names::of(&pod, &owners);
            (pod, names)
        };
        Ok(Self {
            pods: pods.into_iter().map(named).collect(),
            owners,
        })
    }

    /// The pods of each workload, by namespace and `kind/name`.
    pub fn all(&self) -> BTreeMap<(&str, String), Vec<&Pod>> {
        self.sort_by(|names| Some(names.workload.to_string()))
    }

    /// The same for what a user has named, which may be any owner of the pods.
    pub fn named(&self, named: &Named) -> BTreeMap<(&str, String), Vec<&Pod>> {
        self.sort_by(|names| names.find(named).map(ToString::to_string))
    }

    fn sort_by(
        &self,
        name: impl Fn(&Names) -> Option<String>,
    ) -> BTreeMap<(&str, String), Vec<&Pod>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (pod, names) in &self.pods {
            if let Some(name) = name(names) {
                all.entry((&*pod.namespace, name)).or_default().push(pod);
            }
        }
        all
    }

    /// What a user has named in the context's namespace. It may have no pods for now.
    pub fn one(
        &self,
        cluster: &Cluster,
        named: &Named,
        queues: &Queues,
    ) -> anyhow::Result<Summary> {
        match self.named(named).pop_first() {
            Some(((_, name), pods)) => Ok(Summary::of(name, &pods, &self.owners, queues)),
            None => match cluster.block_on(named.get(cluster)) {
                Ok(Some(found)) => Ok(Summary::without_pods(&found)),
                missing => Err(named.not_found(cluster, missing.err())),
            },
        }
    }
}
