//! Keeps a ProvisioningRequest, or placeholder pods, for each job that is short of nodes.
//!
//! They are in the operator's namespace: in the job's they would use up the ResourceQuota that its
//! workers need. Their names follow from the job and the shape, so a new leader adopts them.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::GangId;
use gpu_scheduler::workloads::pods::PLACEHOLDER_LABEL;
use gpu_types::TopologyLevel;
use gpu_types::cluster::Pod;
use k8s_openapi::api::core::v1 as core;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams,
};
use kube::{Api, Client, Error, ResourceExt};
use reconcile_core::{Index, Key, settled};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::resource_quotas::ResourceQuotas;
use super::shape::{Products, pod_spec};
use super::{RECHECK, changed_within};
use crate::caches::Caches;
use crate::requests::{self, UNSCHEDULABLE, allow};
use crate::{ScaleUp, Settings};

/// On every object made here: its job's namespace and name, for people.
const JOB_ANNOTATION: &str = "gpucloud.dev/stands-for-job";

/// Cluster Autoscaler adds all the nodes that a request of this class needs, or none.
const CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

/// With one of these conditions, Cluster Autoscaler does no more for a request.
const SPENT: [&str; 3] = ["Failed", "BookingExpired", "CapacityRevoked"];

/// A job that waits less than this asks for no nodes, which take minutes to come.
const PATIENCE: Duration = Duration::from_secs(10);

/// How soon one round of writes follows another.
const SOON: Duration = Duration::from_secs(1);

/// A larger job gets no more placeholders than this.
const MAX_PLACEHOLDERS: u32 = 2048;

/// The GpuJobs that lack only nodes, in queue order.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Shortage {
    /// Each with its spec's generation, so that an edit is a change.
    pub jobs: Vec<(Key, GangId, Option<i64>)>,
    pub levels: Vec<TopologyLevel>,
}

/// The pods that one job asks nodes for.
#[derive(Clone)]
struct Demand {
    job: Key,
    uid: GangId,
    spec: Value,
    count: u32,
}

impl Demand {
    fn metadata(&self, name: &str) -> Value {
        json!({
            "name": name,
            "labels": {PLACEHOLDER_LABEL: &*self.uid},
            "annotations": {JOB_ANNOTATION: self.job.to_string()},
        })
    }
}

/// By name.
type Wanted = BTreeMap<String, Demand>;

pub(super) struct Placeholders {
    client: Client,
    caches: Arc<Caches>,
    placeholders: Index<Pod>,
    namespace: String,
    use_requests: bool,
    /// When each job will have been short for long enough.
    due_at: HashMap<GangId, Instant>,
    /// Whether there may be requests or templates to remove.
    has_requests: bool,
}

impl Placeholders {
    pub fn new(client: Client, caches: Arc<Caches>, settings: &Settings) -> Self {
        let namespace_of = |pod: &Pod| {
            pod.labels
                .get(PLACEHOLDER_LABEL)
                .map(|_| pod.namespace.clone())
        };
        Self {
            placeholders: caches.pods.index(namespace_of),
            namespace: settings.scale_up_namespace.clone(),
            use_requests: settings.scale_up == ScaleUp::Auto,
            due_at: HashMap::new(),
            has_requests: true,
            client,
            caches,
        }
    }

    pub async fn follow(mut self, mut shortages: watch::Receiver<Shortage>) {
        // After a change of leader, jobs take a moment to get back into the pending queue.
        tokio::time::sleep(PATIENCE).await;
        let mut patience = Duration::ZERO;
        loop {
            let shortage = shortages.borrow_and_update().clone();
            let (wanted, all_due) = self.wanted(&shortage, patience);
            patience = PATIENCE;
            let again = match settled(self.update(&wanted)).await {
                Ok(wrote) if wrote || !all_due => Some(SOON),
                Ok(_) => (!wanted.is_empty()).then_some(RECHECK),
                Err(error) => {
                    let (error, namespace) = (requests::explain(&error), &self.namespace);
                    tracing::warn!(error, namespace, "cannot ask the autoscaler for nodes");
                    tokio::time::sleep(RECHECK).await;
                    continue;
                }
            };
            changed_within(&mut shortages, again).await;
        }
    }

    /// Also says whether all of the jobs have waited long enough to be among them.
    fn wanted(&mut self, shortage: &Shortage, patience: Duration) -> (Wanted, bool) {
        let (now, known) = (Instant::now(), std::mem::take(&mut self.due_at));
        let (mut wanted, mut all_due, mut products) = (Wanted::new(), true, None);
        for (key, uid, _) in &shortage.jobs {
            let due = known.get(uid).copied().unwrap_or(now + patience);
            self.due_at.insert(uid.clone(), due);
            all_due &= due <= now;
            if due <= now
                && let Ok(Some(job)) = self.caches.jobs.get(key)
                && let products =
                    products.get_or_insert_with(|| Products::of(&self.caches.nodes.list()))
                && let Some(spec) = pod_spec(&job, products, &shortage.levels)
            {
                let count = job.spec.min_workers.unwrap_or(job.spec.workers);
                // Another release may hash otherwise, and then only replaces them.
                let mut shape = DefaultHasher::new();
                (spec.to_string(), count).hash(&mut shape);
                let name = format!("gpujob-{uid}-{:08x}", shape.finish() as u32);
                let (job, uid) = (key.clone(), uid.clone());
                wanted.insert(
                    name,
                    Demand {
                        job,
                        uid,
                        spec,
                        count,
                    },
                );
            }
        }
        (wanted, all_due)
    }

    /// Says whether it wrote pods.
    async fn update(&mut self, short: &Wanted) -> Result<bool, Error> {
        let (mut quotas, mut admitted) = (ResourceQuotas::default(), Wanted::new());
        for (name, demand) in short {
            let namespace = demand.job.namespace().unwrap_or_default();
            let requests = &demand.spec["containers"][0]["resources"]["requests"];
            if quotas
                .admit(&self.client, namespace, requests, demand.count)
                .await?
            {
                admitted.insert(name.clone(), demand.clone());
            }
        }
        let wanted = &admitted;
        let none = Wanted::new();
        let requested = if self.use_requests { wanted } else { &none };
        let mut served = false;
        if self.has_requests || !requested.is_empty() {
            self.has_requests = true;
            served = self.update_requests(requested).await?;
            self.has_requests = served && !requested.is_empty();
        }
        let covered = served && self.use_requests;
        self.update_pods(if covered { &none } else { wanted }).await
    }

    /// Says whether the cluster serves ProvisioningRequests.
    async fn update_requests(&self, wanted: &Wanted) -> Result<bool, Error> {
        let api = |group, kind| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &resource)
        };
        let requests = api("autoscaling.x-k8s.io", "ProvisioningRequest");
        let templates = api("", "PodTemplate");
        let ours = ListParams::default().labels(PLACEHOLDER_LABEL);
        let Some(old_requests) = allow(&[404], requests.list(&ours).await)? else {
            return Ok(false);
        };
        let old_templates = templates.list(&ours).await?;
        for (api, old) in [(&requests, &old_requests), (&templates, &old_templates)] {
            for object in old {
                // A spent one is made anew in the next round.
                if !wanted.contains_key(&object.name_any()) || is_spent(object) {
                    let deleted = api
                        .delete(&object.name_any(), &DeleteParams::default())
                        .await;
                    allow(&[404], deleted)?;
                }
            }
        }
        let mut outcome = Ok(true);
        for (name, demand) in wanted {
            let metadata = demand.metadata(name);
            let template = json!({
                "apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata,
                "template": {"metadata": {"labels": metadata["labels"]}, "spec": demand.spec},
            });
            let set = json!({"podTemplateRef": {"name": name}, "count": demand.count});
            let request = json!({
                "apiVersion": "autoscaling.x-k8s.io/v1", "kind": "ProvisioningRequest", "metadata": metadata,
                "spec": {"provisioningClassName": CLASS, "podSets": [set]},
            });
            for (api, old, new) in [
                (&templates, &old_templates, template),
                (&requests, &old_requests, request),
            ] {
                if old
                    .iter()
                    .all(|object| object.metadata.name.as_ref() != Some(name))
                {
                    let new = serde_json::from_value(new).map_err(Error::SerdeError)?;
                    // One job's refusal must not keep the others from their nodes.
                    if let Err(error) =
                        allow(&[409], api.create(&PostParams::default(), &new).await)
                    {
                        outcome = Err(error);
                        break;
                    }
                }
            }
        }
        outcome
    }

    async fn update_pods(&self, wanted: &Wanted) -> Result<bool, Error> {
        let (client, old) = (&self.client, self.placeholders.get(&self.namespace));
        let mut old: HashMap<_, _> = old.iter().map(|pod| (&*pod.name, &**pod)).collect();
        let mut work = Vec::new();
        for (name, demand) in wanted {
            let names = (0..demand.count.min(MAX_PLACEHOLDERS)).map(|at| format!("{name}-{at}"));
            let pods = names.map(|name| (old.remove(&*name), name));
            let undone = pods.filter(|(pod, _)| pod.is_none_or(|pod| pod.unscheduled.is_none()));
            work.push((demand, undone.collect::<Vec<_>>()));
        }
        let surplus: Vec<_> = old.into_values().collect();
        let mut outcome = requests::delete(client, &surplus).await;
        for (demand, pods) in &work {
            let advance = |at: usize| async move {
                match &pods[at] {
                    // No scheduler looks at it, so this is the only way for it to get the condition.
                    (Some(pod), _) => {
                        let message = format!("stands for a worker of GpuJob {}", demand.job);
                        requests::set_unscheduled(client, pod, UNSCHEDULABLE, &message).await
                    }
                    (None, name) => {
                        let mut pod =
                            json!({"metadata": demand.metadata(name), "spec": demand.spec});
                        pod["metadata"]["namespace"] = json!(self.namespace);
                        let pod: core::Pod =
                            serde_json::from_value(pod).map_err(Error::SerdeError)?;
                        allow(&[409], requests::create(client, &pod).await).map(drop)
                    }
                }
            };
            let result = requests::for_each(0..pods.len(), advance).await;
            outcome = outcome.and(result.map_err(Error::from));
        }
        outcome.map(|()| !surplus.is_empty() || work.iter().any(|(_, pods)| !pods.is_empty()))
    }
}

fn is_spent(request: &DynamicObject) -> bool {
    let conditions = request.data["status"]["conditions"].as_array();
    let spent = |it: &Value| it["status"] == "True" && SPENT.iter().any(|kind| it["type"] == *kind);
    conditions.is_some_and(|conditions| conditions.iter().any(spent))
}
