//! Marks the nodes that are nominated for a waiting gang, so that no autoscaler takes them
//! away while they stand idle for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Error, ResourceExt};
use serde_json::json;
use tokio::sync::watch;

use super::{RECHECK, changed_within};
use crate::requests::{self, unless_gone};

/// What Cluster Autoscaler and Karpenter look for on a node, each with the value `true`.
const KEEP_NODE: [&str; 2] = [
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
];

/// Lists those of them that we set, with commas. An administrator's own are never removed.
const OURS: &str = "gpucloud.dev/reserved";

type Names = BTreeSet<Arc<str>>;

pub(super) async fn follow(client: Client, mut nominated: watch::Receiver<Names>) {
    let nodes = Api::<Node>::all(client);
    let mut marked = None;
    loop {
        let wanted = nominated.borrow_and_update().clone();
        let result = update(&nodes, &mut marked, &wanted).await;
        if let Err(error) = &result {
            tracing::warn!(%error, "cannot mark reserved nodes against scale-down");
        }
        changed_within(&mut nominated, result.is_err().then_some(RECHECK)).await;
    }
}

pub(super) async fn remove_all(client: &Client) -> Result<(), Error> {
    update(&Api::all(client.clone()), &mut None, &Names::new()).await
}

/// After an error, `marked` is unknown again.
async fn update(
    nodes: &Api<Node>,
    marked: &mut Option<Names>,
    wanted: &Names,
) -> Result<(), Error> {
    let old = match marked.take() {
        Some(old) => old,
        None => find_marked(nodes).await?,
    };
    let changed: Vec<_> = old.symmetric_difference(wanted).collect();
    let set = |at: usize| set(nodes, changed[at], wanted.contains(changed[at]));
    requests::for_each(0..changed.len(), set).await?;
    *marked = Some(wanted.clone());
    Ok(())
}

/// The node cache keeps no annotations.
async fn find_marked(nodes: &Api<Node>) -> Result<Names, Error> {
    let marked = requests::annotated(nodes, OURS).await?;
    Ok(marked.iter().map(|node| node.name_any().into()).collect())
}

async fn set(nodes: &Api<Node>, name: &str, keep: bool) -> Result<(), Error> {
    let Some(node) = nodes.get_metadata_opt(name).await? else {
        return Ok(());
    };
    let present = node.annotations();
    let ours = present.get(OURS).map_or("", String::as_str);
    let is_ours = |key: &&str| ours.split(',').any(|it| it == *key) || !present.contains_key(*key);
    let keys: Vec<_> = KEEP_NODE.into_iter().filter(is_ours).collect();
    let mut annotations = BTreeMap::from([(OURS, keep.then(|| keys.join(",")))]);
    annotations.extend(keys.iter().map(|key| (*key, keep.then(|| "true".into()))));
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    let params = PatchParams::default();
    unless_gone(nodes.patch_metadata(name, &params, &patch).await)
}
