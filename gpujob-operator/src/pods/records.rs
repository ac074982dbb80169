//! What is stored on other people's pods. The API server copies a Binding's annotations to its pod,
//! so all but a reservation cost no write of their own, and exist exactly when the pod is bound.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::{Admission, Gang, Placement};
use gpu_types::cluster::Pod;
use serde::{Deserialize, Serialize};

/// On every pod that we bind: an [`Admitted`].
pub(super) const ADMISSION: &str = "gpucloud.dev/admission";
/// On the first of several pods that are bound together: their [`Plan`].
pub(super) const PLACEMENT: &str = "gpucloud.dev/placement";
/// On the oldest waiting pod: its UID, a space, and the board's text for what the gang was promised.
pub(super) const RESERVATION: &str = "gpucloud.dev/reservation";

const VERSION: u32 = 1;

/// The terms that a pod was bound under.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Admitted {
    v: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<String>,
    pub queue: String,
    /// When the gang started, in seconds since the Unix epoch.
    start: u64,
    /// The queue's `maxTimeLimit` then, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limit: Option<u64>,
    /// Whether it was admitted as safe from preemption.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shielded: bool,
}

impl Admitted {
    pub fn new(gang: Option<&str>, admission: &Admission, start: Duration) -> Self {
        Self {
            v: VERSION,
            gang: gang.map(String::from),
            queue: admission.queue.to_string(),
            start: whole_seconds(start),
            limit: admission.max_time_limit.map(|limit| limit.as_secs()),
            shielded: admission.shielded,
        }
    }

    /// An unbound pod has none, even if it was copied from one that had.
    pub fn of(pod: &Pod) -> Option<Self> {
        pod.node_name.as_ref()?;
        let admitted: Self = serde_json::from_str(pod.annotations.get(ADMISSION)?).ok()?;
        let named = admitted.gang.as_ref().is_none_or(|gang| gang.contains('='));
        (admitted.v == VERSION && named).then_some(admitted)
    }

    /// When a bound pod's gang started. One that came with its `nodeName` started when it was made.
    pub fn start_of(pod: &Pod) -> Duration {
        Self::of(pod).map_or_else(|| created(pod), |admitted| admitted.start())
    }

    pub fn start(&self) -> Duration {
        // Anyone who may edit the pod can write any number here.
        Duration::from_secs(self.start.min(u32::MAX.into()))
    }

    pub fn restart(&mut self, start: Duration) {
        self.start = whole_seconds(start);
    }

    pub fn admission(&self) -> Admission {
        let mut admission = Admission::new(&self.queue);
        let limit = self.limit.map(|seconds| seconds.min(u32::MAX.into()));
        admission.max_time_limit = limit.map(Duration::from_secs);
        admission.shielded = self.shielded;
        admission
    }

    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// Rounded up, so that no time limit comes early.
fn whole_seconds(time: Duration) -> u64 {
    time.as_secs() + u64::from(time.subsec_nanos() > 0)
}

pub(super) fn created(pod: &Pod) -> Duration {
    let seconds = pod.creation_timestamp.map_or(0, |time| time.as_second());
    Duration::from_secs(seconds.try_into().unwrap_or(0))
}

/// Where some pods go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    /// Sorted by [`tag`], none twice.
    nodes: Box<[(Box<str>, Arc<str>)]>,
    resource: Option<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
struct StoredPlan {
    v: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resource: Option<String>,
    /// The tags of each node's pods.
    nodes: BTreeMap<String, Vec<String>>,
}

/// The last group of a pod's UID. Its 48 random bits tell the pods of one gang apart.
fn tag(uid: &str) -> &str {
    uid.rsplit('-').next().unwrap_or_default()
}

fn by_tag<'a>(places: impl Iterator<Item = (&'a str, Arc<str>)>) -> Box<[(Box<str>, Arc<str>)]> {
    let sorted: BTreeMap<_, _> = places.collect();
    let places = sorted.into_iter();
    places.map(|(tag, node)| (tag.into(), node)).collect()
}

impl Plan {
    pub fn new(gang: &Gang, placement: &Placement) -> Self {
        let places = gang.members().iter().zip(&placement.workers);
        Self {
            nodes: by_tag(places.map(|(pod, worker)| (tag(pod.uid()), worker.node.clone()))),
            resource: placement.gpu_resource.clone(),
        }
    }

    pub fn of(pod: &Pod) -> Option<Self> {
        let stored: StoredPlan = serde_json::from_str(pod.annotations.get(PLACEMENT)?).ok()?;
        let places = stored.nodes.iter().flat_map(|(node, tags)| {
            let node = Arc::<str>::from(&**node);
            tags.iter().map(move |tag| (tag.as_str(), node.clone()))
        });
        (stored.v == VERSION).then(|| Self {
            nodes: by_tag(places),
            resource: stored.resource.as_deref().map(Arc::from),
        })
    }

    pub fn encode(&self) -> String {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for (tag, node) in &self.nodes {
            nodes
                .entry(node.to_string())
                .or_default()
                .push(tag.to_string());
        }
        let stored = StoredPlan {
            v: VERSION,
            resource: self.resource.as_deref().map(String::from),
            nodes,
        };
        serde_json::json!(stored).to_string()
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&str> {
        self.find(&pod.uid).map(|node| &**node)
    }

    fn find(&self, uid: &str) -> Option<&Arc<str>> {
        let at = self.nodes.binary_search_by_key(&tag(uid), |(tag, _)| tag);
        Some(&self.nodes[at.ok()?].1)
    }

    /// Leaves out all but these pods.
    pub fn keep(&mut self, pods: &[&Pod]) {
        let kept = pods.iter();
        self.nodes =
            by_tag(kept.filter_map(|pod| Some((tag(&pod.uid), self.find(&pod.uid)?.clone()))));
    }

    /// The same for the scheduler, of a gang whose pods are all in the plan.
    pub fn placement(&self, gang: &Gang) -> Placement {
        let nodes = gang
            .members()
            .iter()
            .filter_map(|pod| self.find(pod.uid()).cloned());
        Placement::recorded(nodes, self.resource.as_deref())
    }
}

/// The text of the reservation that was stored on this very pod.
pub(super) fn reservation(pod: &Pod) -> Option<&str> {
    let text = pod.annotations.get(RESERVATION)?;
    text.strip_prefix(&*pod.uid)?.strip_prefix(' ')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn bound_with(key: &str, text: &str) -> Pod {
        let metadata = json!({"uid": "0-0-0-0-00000000000b", "annotations": {key: text}});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": "a"}})).unwrap()
    }

    /// As clusters hold them. Every release must read these.
    #[test]
    fn format_1_is_written_and_read() {
        let stored = r#"{"gang":"gpucloud.dev/gang=g","limit":60,"queue":"q","shielded":true,"start":101,"v":1}"#;
        let mut admission = Admission::new("q");
        (admission.max_time_limit, admission.shielded) = (Some(Duration::from_secs(60)), true);
        let start = Duration::from_millis(100_500);
        let admitted = Admitted::new(Some("gpucloud.dev/gang=g"), &admission, start);
        assert_eq!(admitted.encode(), stored);
        assert_eq!(Admitted::of(&bound_with(ADMISSION, stored)), Some(admitted));

        let stored = r#"{"nodes":{"a":["00000000000a","00000000000c"],"b":["00000000000b"]},"resource":"nvidia.com/gpu","v":1}"#;
        let pod = bound_with(PLACEMENT, stored);
        let plan = Plan::of(&pod).unwrap();
        assert_eq!((plan.size(), plan.node_of(&pod)), (3, Some("b")));
        assert_eq!(plan.encode(), stored);
    }

    #[test]
    fn other_records_count_as_none() {
        for text in ["", "{", r#"{"v":2,"queue":"q","start":1,"nodes":{}}"#] {
            assert_eq!(Admitted::of(&bound_with(ADMISSION, text)), None);
            assert_eq!(Plan::of(&bound_with(PLACEMENT, text)), None);
        }
    }
}
