//! The webhooks that write on each new workload who created it, and keep that name there.
//!
//! They let a request through when no replica answers. It is the chart's policy that refuses a false name.

use std::time::Duration;

use gpu_scheduler::workloads::owners::{KINDS, Purpose};
use gpu_types::GpuJob;
use gpu_types::names::{QUEUE_LABEL, SCHEDULER, SUBMITTER_PREFIX, submitter_key};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Selector};
use reconcile_core::Result;
use reconcile_core::webhooks::{Hook, Operation, Review};

const IS_CONTROLLED: &str =
    "object.metadata.?ownerReferences.orValue([]).exists(it, it.?controller.orValue(false))";

/// The CEL expression for the name on `object` or `oldObject`.
fn name_on(object: &str) -> String {
    format!(
        r#"{object}.metadata.?annotations[?("{SUBMITTER_PREFIX}" + request.kind.kind.lowerAscii())].orValue("")"#
    )
}

/// They sign all workloads of the `managed` namespaces, and those elsewhere that may be for this scheduler.
pub(super) fn hooks(managed: Selector) -> [Hook; 3] {
    let (new, old) = (name_on("object"), name_on("oldObject"));
    let may_be_ours = format!(
        r#"!(request.kind.group in ["", "apps", "batch"]) || {new} != "" ||
        object.metadata.?labels[?"{QUEUE_LABEL}"].hasValue() || "{SCHEDULER}" in [
            object.?spec.?schedulerName.orValue(""),
            object.?spec.?template.?spec.?schedulerName.orValue(""),
            object.?spec.?jobTemplate.?spec.?template.?spec.?schedulerName.orValue("")]"#
    );
    // What a controller makes is the work of whoever created its owner.
    let is_made = format!(
        r#"{IS_CONTROLLED} && {new} == "" && request.userInfo.username.startsWith("system:")"#
    );
    // The operator gives a sweep's jobs the name on the sweep.
    let is_of_sweep = format!(
        r#"{IS_CONTROLLED} && request.kind.kind == "GpuJob" && authorizer.group("").resource("pods")
            .subresource("binding").namespace(request.namespace).check("create").allowed()"#
    );
    let on_creation = || {
        (hook().on([Operation::Create])).when(format!(
            "{new} != request.userInfo.username && !({is_made}) && !({is_of_sweep})"
        ))
    };
    let on_change = (hook().on([Operation::Update])).when(format!(r#"!({old} in ["", {new}])"#));
    [
        on_creation().namespaces(managed),
        on_creation().when(may_be_ours),
        on_change,
    ]
}

fn hook() -> Hook {
    let makes_pods =
        |purpose| [Purpose::Work, Purpose::Service, Purpose::Schedule].contains(&purpose);
    let owners = KINDS.iter().filter(|it| makes_pods(it.purpose)).map(|it| {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(it.group, "*", it.kind), it.plural)
    });
    let others = owners.chain([ApiResource::erase::<Pod>(&())]);
    Hook::mutating_dynamic(ApiResource::erase::<GpuJob>(&()), others, sign)
        .fail_open()
        .timeout(Duration::from_secs(2))
}

async fn sign(review: Review<DynamicObject>) -> Result<DynamicObject> {
    let mut object = review.object;
    let key = submitter_key(object.types.as_ref().map_or("", |it| &it.kind));
    let name = match review.old {
        Some(old) => old.annotations().get(&key).cloned(),
        None => review.user.username,
    };
    object.annotations_mut().extend(name.map(|it| (key, it)));
    Ok(object)
}
