//! Every check of one GpuQueue by itself. Whether it fits into the tree is the scheduler's to say.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{GpuQueue, GpuQueueSpec};
use crate::NodeClass;
use crate::cluster::Quantity;
use crate::invalid::{Invalid, check_limit, check_span, refuse_if};
use crate::job::is_gpu;

/// Refusals that the definition's rules give in the same words.
pub(crate) mod messages {
    pub const NAME: &str = "pods name their queue in a label: use a name of 1 to 63 characters";
    pub const RESOURCE: &str = "quota counts gpu, gpu/TYPE, cpu, memory, ephemeral-storage, pods, hugepages-SIZE and DOMAIN/NAME: use one of these, with @CLASS for a class of nodes";
    pub const GPU_RESOURCE: &str =
        "cards and their parts are counted as gpu or gpu/TYPE: use one of these";
    pub const ABOVE_LIMIT: &str = "the guarantee is above the limit: lower it, or raise the limit";
    pub const LENDING: &str = "a queue lends only from its guarantee: keep lendingLimit within it";
}

impl GpuQueue {
    /// Checks that the spec can be honoured, whatever other queues there are.
    ///
    /// # Errors
    ///
    /// The first field that is wrong.
    pub fn validate(&self) -> Result<(), Invalid> {
        let spec = &self.spec;
        let is_name = |name: &String| (1..=Self::MAX_NAME).contains(&name.len());
        let named = self.metadata.name.as_ref().is_some_and(is_name);
        refuse_if(!named, "metadata.name", messages::NAME)?;
        refuse_if(
            !spec.parent.iter().all(is_name),
            "spec.parent",
            messages::NAME,
        )?;

        let guarantee = amounts("spec.guarantee", &spec.guarantee)?;
        let limit = amounts("spec.limit", &spec.limit)?;
        let lending = amounts("spec.lendingLimit", &spec.lending_limit)?;
        for (name, promised) in &guarantee {
            let above = limit.get(name).is_some_and(|limit| promised > limit);
            refuse_if(
                above,
                &format!("spec.guarantee[{name}]"),
                messages::ABOVE_LIMIT,
            )?;
            let above = lending.get(name).is_some_and(|lent| lent > promised);
            refuse_if(
                above,
                &format!("spec.lendingLimit[{name}]"),
                messages::LENDING,
            )?;
        }

        let most = GpuQueueSpec::MAX_WEIGHT;
        refuse_if(
            spec.weight > most,
            "spec.weight",
            &format!("must be from 0 to {most}"),
        )?;
        check_span("spec.minRuntime", spec.min_runtime.as_ref())?;
        check_limit("spec.maxTimeLimit", spec.max_time_limit.as_ref())?;
        let most = GpuQueueSpec::MAX_NAMESPACES;
        refuse_if(
            spec.namespaces.as_ref().is_some_and(|all| all.len() > most),
            "spec.namespaces",
            &format!("list at most {most}, or use namespaceSelector"),
        )?;
        spec.namespace_selector.as_ref().map_or(Ok(()), selector)
    }
}

fn amounts<'a>(
    field: &str,
    amounts: &'a BTreeMap<String, Text>,
) -> Result<BTreeMap<&'a str, Quantity>, Invalid> {
    let most = GpuQueueSpec::MAX_RESOURCES;
    refuse_if(
        amounts.len() > most,
        field,
        &format!("name at most {most} resources"),
    )?;
    let parsed = amounts.iter().map(|(name, amount)| {
        let field = format!("{field}[{name}]");
        let (resource, class) = NodeClass::split_key(name);
        refuse_if(is_gpu(resource), &field, messages::GPU_RESOURCE)?;
        refuse_if(!is_counted(resource), &field, messages::RESOURCE)?;
        refuse_if(
            !class.is_none_or(NodeClass::is_name),
            &field,
            "what follows @ is not the name of a class: use one from the GpuTopology's nodeClasses",
        )?;
        let amount = amount.0.parse::<Quantity>();
        Ok((
            &**name,
            amount.map_err(|e| Invalid::new(field, e.to_string()))?,
        ))
    });
    parsed.collect()
}

/// A misspelt name would otherwise be a limit on nothing.
fn is_counted(name: &str) -> bool {
    match name.split_once('/') {
        Some((domain, rest)) => (domain == "gpu" || domain.contains('.')) && !rest.is_empty(),
        None => {
            ["gpu", "cpu", "memory", "ephemeral-storage", "pods"].contains(&name)
                || name.starts_with("hugepages-")
        }
    }
}

fn selector(selector: &LabelSelector) -> Result<(), Invalid> {
    for (index, term) in selector.match_expressions.iter().flatten().enumerate() {
        let has_values = term.values.as_ref().is_some_and(|v| !v.is_empty());
        let sound = match &*term.operator {
            "In" | "NotIn" => has_values,
            "Exists" | "DoesNotExist" => !has_values,
            _ => false,
        };
        refuse_if(
            !sound,
            &format!("spec.namespaceSelector.matchExpressions[{index}]"),
            "use In or NotIn with values, or Exists or DoesNotExist without",
        )?;
    }
    Ok(())
}
