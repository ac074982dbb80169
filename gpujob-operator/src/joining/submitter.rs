//! The webhooks that write on each new workload who created it.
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

/// The hooks for all workloads of the `managed` namespaces, and for those elsewhere that ask for this scheduler.
pub(super) fn hooks(managed: Selector) -> [Hook; 2] {
    let asks = format!(
        r#"request.kind.kind == "GpuJob" || object.metadata.?labels[?"{QUEUE_LABEL}"].hasValue() || "{SCHEDULER}" in [
            object.?spec.?schedulerName.orValue(""),
            object.?spec.?template.?spec.?schedulerName.orValue(""),
            object.?spec.?jobTemplate.?spec.?template.?spec.?schedulerName.orValue("")]"#
    );
    [hook().namespaces(managed), hook().when(asks)]
}

fn hook() -> Hook {
    let makes_pods =
        |purpose| [Purpose::Work, Purpose::Service, Purpose::Schedule].contains(&purpose);
    let owners = KINDS.iter().filter(|it| makes_pods(it.purpose)).map(|it| {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(it.group, "*", it.kind), it.plural)
    });
    let others = owners.chain([ApiResource::erase::<Pod>(&())]);
    Hook::mutating_dynamic(ApiResource::erase::<GpuJob>(&()), others, sign)
        .on([Operation::Create])
        // What a controller makes is the work of whoever created its owner.
        .when("!object.metadata.?ownerReferences.orValue([]).exists(it, it.?controller.orValue(false))")
        .when(format!(
            r#"object.metadata.?annotations[?("{SUBMITTER_PREFIX}" + request.kind.kind.lowerAscii())].orValue("") != request.userInfo.username"#
        ))
        .fail_open()
        .timeout(Duration::from_secs(2))
}

async fn sign(review: Review<DynamicObject>) -> Result<DynamicObject> {
    let mut object = review.object;
    let key = object.types.as_ref().map(|it| submitter_key(&it.kind));
    object
        .annotations_mut()
        .extend(key.zip(review.user.username));
    Ok(object)
}
