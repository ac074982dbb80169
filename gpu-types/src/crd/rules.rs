//! The CEL rules by which the API server refuses a resource. `validate` on each type repeats them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, ValidationRule,
};

use super::schema::at;
use crate::invalid::{ZERO_INTERVAL, ZERO_LIMIT};
use crate::{GpuQueue, GpuTopology, health_rule, job, names, queue, topology};

const HAS_WORKER: &str = "has(self.template) && has(self.template.spec) \
    && has(self.template.spec.containers) && size(self.template.spec.containers) > 0";

fn add(schema: &mut JSONSchemaProps, field: &str, rule: &str, message: &str) {
    schema
        .x_kubernetes_validations
        .get_or_insert_default()
        .push(ValidationRule {
            rule: rule.into(),
            message: Some(message.into()),
            field_path: (!field.is_empty()).then(|| format!(".{field}")),
            ..ValidationRule::default()
        });
}

/// `Span::get` also wants the units in order.
fn add_span(schema: &mut JSONSchemaProps) {
    let rule = "self.matches('^([0-9]+([.][0-9]+)?(w|d|h|m|s|ms))+$')";
    add(schema, "", rule, "not a duration: write 90s, 1h30m or 7d");
}

fn add_span_above_zero(schema: &mut JSONSchemaProps, message: &str) {
    add_span(schema);
    add(schema, "", "!self.matches('^[0.wdhms]+$')", message);
}

pub(super) fn add_to_job(root: &mut JSONSchemaProps) {
    use job::messages::*;

    let spec = at(root, "spec");
    let in_template =
        |field| format!("({HAS_WORKER} && has(self.template.spec.containers[0].{field}))");
    add(
        spec,
        "image",
        &format!(
            "has(self.image) || {} || has(self.roles) && size(self.roles) > 0 && self.roles.all(it, has(it.image))",
            in_template("image")
        ),
        NO_IMAGE,
    );
    for field in ["image", "command", "args", "env", "resources"] {
        add(
            spec,
            field,
            &format!("!has(self.{field}) || !{}", in_template(field)),
            SET_TWICE,
        );
    }
    add(
        spec,
        "gpuTypes",
        "self.gpus > 0 || !has(self.gpuTypes) || size(self.gpuTypes) == 0",
        TYPES_WITHOUT_GPUS,
    );
    let even = "has(self.roles) || !has(self.topology) || !has(self.topology.segment) || self.topology.segment.size < 1 \
        || self.workers % self.topology.segment.size == 0";
    add(spec, "topology.segment.size", even, SEGMENT);
    let even = format!(
        "!has(self.minWorkers) || {}",
        even.replace("workers", "minWorkers")
    );
    add(spec, "minWorkers", &even, MIN_SEGMENT);
    add(
        spec,
        "minWorkers",
        "!has(self.minWorkers) || self.minWorkers <= self.workers",
        MIN_WORKERS,
    );

    add(
        spec,
        "share",
        "!has(self.share) || self.gpus == 1",
        SHARE_GPUS,
    );
    let one = "[has(self.memory), has(self.fraction), has(self.mig)].exists_one(set, set)";
    add(at(spec, "share"), "", one, SHARE_KIND);
    // The server rounds a minimum before it compares an integer with it.
    add(
        at(spec, "share.fraction"),
        "",
        "self > 0.0",
        "must be from 0.001 to 1",
    );
    let profile = "self.matches('^[0-9]+g[.][0-9]+gb([-+.][a-z.]+)?$')";
    add(at(spec, "share.mig"), "", profile, MIG_PROFILE);
    let named = "!has(self.completesWith) || has(self.framework) && self.framework == 'MPI' \
        || has(self.roles) && self.roles.exists(it, it.name == self.completesWith)";
    add(spec, "completesWith", named, DECIDING_ROLE);
    let unchanged = "has(self.array) == has(oldSelf.array) \
        && (!has(self.array) || self.array.indexes == oldSelf.array.indexes)";
    add(spec, "array", unchanged, ARRAY_EDITED);
    add_span_above_zero(at(spec, "timeLimit"), ZERO_LIMIT);
    add_span_above_zero(at(spec, "checkpointInterval"), ZERO_INTERVAL);
    add_span(at(spec, "ttlAfterFinished"));

    for list in ["requests", "limits"] {
        let rule = format!(
            "!has(self.{list}) || !('{}' in self.{list})",
            names::NVIDIA_GPU
        );
        add(at(spec, "resources"), list, &rule, GPU_RESOURCE);
    }

    let pod = at(spec, "template.spec");
    let limits = "self.containers[0].resources.limits";
    let no_gpus = format!(
        "!has(self.containers) || size(self.containers) == 0 || !has(self.containers[0].resources) \
         || !has({limits}) || !('{}' in {limits})",
        names::NVIDIA_GPU
    );
    add(pod, "containers", &no_gpus, GPU_RESOURCE);
    for (field, message) in [
        ("nodeName", NODE_NAME),
        ("schedulingGates", SCHEDULING_GATES),
        ("ephemeralContainers", EPHEMERAL),
    ] {
        add(pod, field, &format!("!has(self.{field})"), message);
    }
    for (field, only, message) in [
        ("schedulerName", names::SCHEDULER, SCHEDULER_NAME),
        ("restartPolicy", "Never", RESTART_POLICY),
    ] {
        add(
            pod,
            field,
            &format!("!has(self.{field}) || self.{field} == '{only}'"),
            message,
        );
    }
}

pub(super) fn add_to_queue(root: &mut JSONSchemaProps) {
    use queue::messages::*;

    let short = format!("size(self.metadata.name) <= {}", GpuQueue::MAX_NAME);
    add(root, "", &short, NAME);
    let spec = at(root, "spec");
    for field in ["guarantee", "limit", "lendingLimit"] {
        let counted = "self.all(name, name in ['gpu', 'cpu', 'memory', 'ephemeral-storage', 'pods'] \
            || name.startsWith('hugepages-') || name.contains('/') \
            || name.matches('^(gpu|cpu|memory|ephemeral-storage|pods)@'))";
        add(at(spec, field), "", counted, RESOURCE);
        let no_cards = format!("!('{}' in self)", names::NVIDIA_GPU);
        add(at(spec, field), "", &no_cards, GPU_RESOURCE);
    }
    for (low, high, message) in [
        ("guarantee", "limit", ABOVE_LIMIT),
        ("lendingLimit", "guarantee", LENDING),
    ] {
        add(spec, low, &at_most(low, high), message);
    }
    add_span(at(spec, "minRuntime"));
    add_span_above_zero(at(spec, "maxTimeLimit"), ZERO_LIMIT);
}

/// The rule that no common amount in the field `low` is above that of the same name in `high`.
///
/// Before Kubernetes 1.34 an amount's text is estimated at megabytes, so a rule may parse only a few.
/// A policy in the chart compares the others.
fn at_most(low: &str, high: &str) -> String {
    format!(
        "!has(self.{low}) || !has(self.{high}) || ['gpu', 'cpu', 'memory', 'ephemeral-storage', 'pods'].all(name, \
         !(name in self.{low}) || !(name in self.{high}) \
         || !quantity(string(self.{low}[name])).isGreaterThan(quantity(string(self.{high}[name]))))"
    )
}

pub(super) fn add_to_topology(root: &mut JSONSchemaProps) {
    use topology::messages::*;

    add(
        root,
        "",
        &format!("self.metadata.name == '{}'", GpuTopology::NAME),
        NAME,
    );
    add(
        at(root, "spec.levels"),
        "name",
        &format!("self.name != '{}'", names::HOST_LEVEL),
        HOST,
    );
    let rule = at(root, "spec.health");
    let one = "[has(self.condition), has(self.label), has(self.taint)].exists_one(it, it)";
    add(rule, "", one, health_rule::messages::ONE_SIGN);
    add(
        rule,
        "status",
        "!has(self.status) || has(self.condition)",
        health_rule::messages::STATUS,
    );
    add(
        rule,
        "value",
        "!has(self.value) || !has(self.condition)",
        health_rule::messages::VALUE,
    );
}
