//! Extended resources, such as `nvidia.com/gpu`, that a DeviceClass serves with DRA devices.

use serde_json::{Value, json};

use super::pod_wire::{Container, Spec};

/// What one container requests of one extended resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ExtendedRequest {
    /// The resource's name.
    pub resource: String,
    count: u64,
    /// Whether the container ends before the others start, and so can use their devices.
    is_init: bool,
}

/// The ResourceClaim that a scheduler makes for a pod's extended resources.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExtendedClaim {
    /// Its `spec.devices`.
    pub devices: Value,
    /// For each of the pod's requests, its resource and the claim's request that serves it, if one does.
    served: Vec<Option<(String, String)>>,
}

impl ExtendedClaim {
    /// The annotation by which Kubernetes knows such a claim.
    pub const ANNOTATION: &str = "resource.kubernetes.io/extended-resource-claim";

    /// The claim for those of a pod's `requests` whose resource has a DeviceClass.
    pub fn new<'a>(
        requests: &[ExtendedRequest],
        class_of: impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let mut made = Vec::<(&ExtendedRequest, &str)>::new();
        let name = |at: usize| format!("request-{at}");
        let served = requests.iter().map(|it| {
            let class = class_of(&it.resource)?;
            let covers =
                |other: &ExtendedRequest| other.resource == it.resource && other.count >= it.count;
            let at = made
                .iter()
                .position(|other| it.is_init && covers(other.0))
                .unwrap_or(made.len());
            made.extend((at == made.len()).then_some((it, class)));
            Some((it.resource.clone(), name(at)))
        });
        let served = served.collect();
        let requests = made.iter().enumerate().map(|(at, (it, class))| {
            json!({"name": name(at), "exactly": {"deviceClassName": class, "count": it.count}})
        });
        Self {
            devices: json!({"requests": Value::from_iter(requests)}),
            served,
        }
    }

    /// The `requestMappings` of a pod with these [containers](super::Pod::extended_containers).
    pub fn mappings(&self, containers: &[String]) -> Value {
        let each = self.served.iter().zip(containers).filter_map(|(served, container)| {
            let (resource, request) = served.as_ref()?;
            Some(json!({"containerName": container, "resourceName": resource, "requestName": request}))
        });
        each.collect()
    }
}

/// Each request with its container's name. Those of init containers come last.
pub(super) fn requests(spec: &Spec) -> (Vec<ExtendedRequest>, Vec<String>) {
    let is_init = |it: &Container| !it.is_sidecar();
    let mut containers = Vec::from_iter(spec.containers.iter().map(|it| (it, false)));
    containers.extend(spec.init_containers.iter().map(|it| (it, is_init(it))));
    containers.sort_by_key(|(_, is_init)| *is_init);
    let each = containers.into_iter().flat_map(|(container, is_init)| {
        let amounts = super::requests::written(container).into_iter();
        let amounts = amounts.filter(|(name, amount)| name.contains('/') && amount.units() > 0);
        amounts.map(move |(resource, amount)| {
            let (resource, count) = (resource.into(), amount.units());
            (
                ExtendedRequest {
                    resource,
                    count,
                    is_init,
                },
                container.name.clone(),
            )
        })
    });
    each.unzip()
}
