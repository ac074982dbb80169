//! The webhook that gives the new pods of managed namespaces to this scheduler.

use gpu_types::cluster::Vendor;
use gpu_types::hide_cards;
use gpu_types::names::{MANAGED_LABEL, SCHEDULER, VISIBLE_DEVICES};
use k8s_openapi::api::core::v1::{
    Container, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec,
};
use kube::core::{Expression, Selector};
use reconcile_core::webhooks::{Hook, Operation, Review, Webhooks};
use reconcile_core::{Manager, Result};

use crate::settings::{Webhook, WebhookAddress};

/// The start of the extended resource that every DeviceClass has.
const DEVICE_CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

pub(crate) fn install(manager: &mut Manager, settings: &Webhook) {
    let (namespace, listen) = (&settings.namespace, &settings.listen);
    let webhooks = match &settings.address {
        WebhookAddress::Service(name) => Webhooks::behind_service(namespace, name, listen),
        WebhookAddress::Url(url) => Webhooks::at_url(namespace, url, listen),
    };
    let spared = [namespace.clone(), "kube-system".into()].into();
    let namespaces = Selector::from_iter([
        Expression::Equal(MANAGED_LABEL.into(), "true".into()),
        Expression::NotIn("kubernetes.io/metadata.name".into(), spared),
    ]);
    // The API server passes the other pods over by itself, so they never depend on the operator.
    let hook = (Hook::mutating(join).on([Operation::Create]).namespaces(namespaces.clone()))
        .when(format!(
            r#"object.spec.?schedulerName.orValue("") != "{SCHEDULER}" || object.spec.?nodeName.orValue("") != "" || {}"#,
            may_see_others_cards()
        ))
        // The chart's policy refuses such a pod if it asks for GPUs.
        .when(r#"!object.metadata.?ownerReferences.orValue([]).exists(it, it.kind == "DaemonSet")"#)
        // A kubelet makes only the mirrors of its static pods.
        .when(r#"!request.userInfo.username.startsWith("system:node:")"#)
        // Some controllers force their scheduler in a webhook of their own.
        .again_after_others();
    let hooks = [hook]
        .into_iter()
        .chain(super::submitter::hooks(namespaces));
    manager.webhooks(hooks.fold(webhooks, Webhooks::hook));
}

/// In CEL: whether [`join`] has a container to hide the cards from. It is false for a GpuJob's workers.
fn may_see_others_cards() -> String {
    // The same names as in `requests_gpus`.
    let of_gpus = "^(nvidia.com/(gpu([.]shared)?$|mig-)|amd.com/(gpu$|.*_nps)|gpu.intel.com/(i915|xe)$|\
                   deviceclass.resource.kubernetes.io/)";
    format!(
        r#"(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        !c.?env.orValue([]).exists(it, it.name == "{VISIBLE_DEVICES}") &&
        !(has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(name,
        name.matches("{of_gpus}") && string(c.resources.limits[name]) != "0")))"#
    )
}

async fn join(review: Review<Pod>) -> Result<Pod> {
    let mut pod = review.object;
    let spec = pod.spec.get_or_insert_default();
    spec.scheduler_name = Some(SCHEDULER.into());
    if may_have_gpus(spec)
        && let Some(node) = spec.node_name.take_if(|it| !it.is_empty())
    {
        confine(spec, node);
    }
    let init = spec.init_containers.iter_mut().flatten();
    let without_gpus = spec
        .containers
        .iter_mut()
        .chain(init)
        .filter(|it| !requests_gpus(it));
    without_gpus.for_each(hide_cards);
    Ok(pod)
}

fn may_have_gpus(spec: &PodSpec) -> bool {
    let init = spec.init_containers.iter().flatten();
    spec.containers.iter().chain(init).any(requests_gpus)
        || spec.resource_claims.iter().any(|it| !it.is_empty())
}

/// The API server refuses a request for an extended resource that has no equal limit.
fn requests_gpus(container: &Container) -> bool {
    let mut limits = container
        .resources
        .iter()
        .flat_map(|it| &it.limits)
        .flatten();
    let is_gpu =
        |name: &str| Vendor::of_resource(name).is_some() || name.starts_with(DEVICE_CLASS_RESOURCE);
    limits.any(|(name, amount)| is_gpu(name) && amount.0 != "0")
}

/// Has the pod wait in its queue for the node that it named.
fn confine(spec: &mut PodSpec, node: String) {
    let affinity = spec
        .affinity
        .get_or_insert_default()
        .node_affinity
        .get_or_insert_default();
    let required = affinity
        .required_during_scheduling_ignored_during_execution
        .get_or_insert_default();
    if required.node_selector_terms.is_empty() {
        required
            .node_selector_terms
            .push(NodeSelectorTerm::default());
    }
    for term in &mut required.node_selector_terms {
        term.match_fields
            .get_or_insert_default()
            .push(NodeSelectorRequirement {
                key: "metadata.name".into(),
                operator: "In".into(),
                values: Some(vec![node.clone()]),
            });
    }
}
