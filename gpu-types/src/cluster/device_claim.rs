//! What a ResourceClaim or its template asks for, and the classes and rules that bear on it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    Quantity, Taint, Toleration,
    wire::{Metadata, lenient},
};

/// `spec.devices` of a ResourceClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "WireDevices")]
#[non_exhaustive]
pub struct DeviceClaim {
    /// Each request's alternatives, best first. One that says `exactly` has one.
    pub requests: Vec<Vec<DeviceRequest>>,
    /// `constraints`.
    pub constraints: Vec<DeviceConstraint>,
    /// `config`, each entry with the requests that it is for.
    pub config: Vec<(Vec<String>, Value)>,
    /// The path of a field that is not described here.
    #[serde(skip)]
    pub unread: Option<&'static str>,
}

/// One way to serve a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeviceRequest {
    /// `REQUEST`, or `REQUEST/ALTERNATIVE`.
    pub name: String,
    /// The name of its DeviceClass.
    pub class: String,
    /// Its CEL expressions.
    pub selectors: Vec<String>,
    /// How many devices. `None` is all that the node has.
    pub count: Option<u64>,
    /// Whether it is for administration, and so takes the devices from nobody.
    pub is_admin: bool,
    /// How much it needs of each capacity.
    pub capacity: Vec<(String, u64)>,
    /// The device taints that it accepts.
    pub tolerations: Vec<Toleration>,
    /// The same as they were written, which an allocation has to repeat.
    pub written_tolerations: Vec<Value>,
}

impl DeviceRequest {
    /// Whether a constraint or a config that lists these `requests` is for this one.
    pub fn is_among(&self, requests: &[String]) -> bool {
        let parent = self.name.split('/').next().unwrap_or_default();
        requests.is_empty() || requests.iter().any(|it| *it == self.name || it == parent)
    }
}

/// Has the devices of some requests agree in an attribute, or differ in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeviceConstraint {
    /// See [`DeviceRequest::is_among`].
    pub requests: Vec<String>,
    /// The attribute's name, with its domain.
    pub attribute: String,
    /// Whether they have to differ.
    pub is_distinct: bool,
}

/// A ResourceClaimTemplate.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireTemplate")]
#[non_exhaustive]
pub struct ClaimTemplate {
    /// `metadata.name`.
    pub name: String,
    /// `metadata.namespace`, or `default`.
    pub namespace: String,
    /// What its claims ask for.
    pub spec: Arc<DeviceClaim>,
}

/// A DeviceClass.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "WireClass")]
#[non_exhaustive]
pub struct DeviceClass {
    /// `metadata.name`.
    pub name: String,
    /// Its CEL expressions.
    pub selectors: Vec<String>,
    /// The `opaque` part of each entry of `config`.
    pub config: Vec<Value>,
    /// The extended resource that its devices serve.
    pub extended_resource: Option<String>,
    /// `metadata.creationTimestamp`.
    pub created: Option<jiff::Timestamp>,
}

/// A DeviceTaintRule. A part of its selector that is absent selects every device.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireRule")]
#[non_exhaustive]
pub struct DeviceTaintRule {
    /// `metadata.name`.
    pub name: String,
    /// The driver that it selects.
    pub driver: Option<String>,
    /// The pool that it selects.
    pub pool: Option<String>,
    /// The name of the device that it selects.
    pub device: Option<String>,
    /// The DeviceClass that it selects.
    pub class: Option<String>,
    /// Its CEL expressions.
    pub selectors: Vec<String>,
    /// What it puts on those devices.
    pub taint: Taint,
}

lenient! {
    struct WireSpec {
        devices: DeviceClaim,
    }
    struct WireDevices {
        requests: Vec<WireRequest>,
        constraints: Vec<WireConstraint>,
        config: Vec<WireConfig>,
    }
    struct WireRequest {
        name: String,
        exactly: Option<Alternative>,
        first_available: Vec<Alternative>,
    }
    struct Alternative {
        name: String,
        device_class_name: String,
        selectors: Vec<Selector>,
        allocation_mode: String,
        count: u64,
        admin_access: bool,
        tolerations: Vec<Value>,
        capacity: Amounts,
        derived_attributes: Vec<IgnoredAny>,
    }
    struct Amounts {
        requests: BTreeMap<String, Quantity>,
    }
    struct Selector {
        cel: Cel,
    }
    struct Cel {
        expression: String,
    }
    struct WireConstraint {
        requests: Vec<String>,
        match_attribute: Option<String>,
        distinct_attribute: Option<String>,
    }
    struct WireConfig {
        requests: Vec<String>,
        opaque: Value,
    }
    struct WireTemplate {
        metadata: Metadata,
        spec: TemplateSpec,
    }
    struct TemplateSpec {
        spec: WireSpec,
    }
    struct WireClass {
        metadata: Metadata,
        spec: ClassSpec,
    }
    struct ClassSpec {
        selectors: Vec<Selector>,
        config: Vec<WireConfig>,
        extended_resource_name: Option<String>,
    }
    struct WireRule {
        metadata: Metadata,
        spec: RuleSpec,
    }
    struct RuleSpec {
        device_selector: RuleSelector,
        taint: Taint,
    }
    struct RuleSelector {
        driver: Option<String>,
        pool: Option<String>,
        device: Option<String>,
        device_class_name: Option<String>,
        selectors: Vec<Selector>,
    }
}

fn expressions(selectors: Vec<Selector>) -> Vec<String> {
    selectors.into_iter().map(|it| it.cel.expression).collect()
}

impl From<WireDevices> for DeviceClaim {
    fn from(wire: WireDevices) -> Self {
        let mut claim = Self::default();
        for WireRequest {
            name,
            exactly,
            first_available,
        } in wire.requests
        {
            let listed = first_available
                .into_iter()
                .map(|it| (format!("{name}/{}", it.name), it));
            let all = exactly
                .map(|it| (name.clone(), it))
                .into_iter()
                .chain(listed);
            let all =
                Vec::from_iter(all.map(|(name, it)| it.into_request(name, &mut claim.unread)));
            if all.is_empty() {
                claim.unread = Some("a request with neither exactly nor firstAvailable");
            }
            claim.requests.push(all);
        }
        for it in wire.constraints {
            let (requests, is_distinct) = (it.requests, it.match_attribute.is_none());
            match it.match_attribute.or(it.distinct_attribute) {
                Some(attribute) => claim.constraints.push(DeviceConstraint {
                    requests,
                    attribute,
                    is_distinct,
                }),
                None => {
                    claim.unread =
                        Some("a constraint with neither matchAttribute nor distinctAttribute")
                }
            }
        }
        claim.config = Vec::from_iter(wire.config.into_iter().map(|it| (it.requests, it.opaque)));
        claim
    }
}

impl Alternative {
    fn into_request(self, name: String, unread: &mut Option<&'static str>) -> DeviceRequest {
        if !self.derived_attributes.is_empty() {
            *unread = Some("derivedAttributes");
        } else if !["", "ExactCount", "All"].contains(&&*self.allocation_mode) {
            *unread = Some("an allocationMode other than ExactCount and All");
        }
        let tolerations = self
            .tolerations
            .iter()
            .filter_map(|it| Toleration::deserialize(it).ok());
        let capacity = self.capacity.requests.into_iter();
        DeviceRequest {
            name,
            class: self.device_class_name,
            selectors: expressions(self.selectors),
            count: (self.allocation_mode != "All").then_some(self.count.max(1)),
            is_admin: self.admin_access,
            capacity: capacity
                .map(|(name, amount)| (name, amount.units()))
                .collect(),
            tolerations: tolerations.collect(),
            written_tolerations: self.tolerations,
        }
    }
}

impl From<WireTemplate> for ClaimTemplate {
    fn from(WireTemplate { mut metadata, spec }: WireTemplate) -> Self {
        Self {
            namespace: metadata.take_namespace(),
            name: metadata.name,
            spec: Arc::new(spec.spec.devices),
        }
    }
}

impl From<WireClass> for DeviceClass {
    fn from(WireClass { metadata, spec }: WireClass) -> Self {
        Self {
            name: metadata.name,
            selectors: expressions(spec.selectors),
            config: spec.config.into_iter().map(|it| it.opaque).collect(),
            extended_resource: spec.extended_resource_name,
            created: metadata.creation_timestamp.0,
        }
    }
}

impl From<WireRule> for DeviceTaintRule {
    fn from(WireRule { metadata, spec }: WireRule) -> Self {
        let RuleSelector {
            driver,
            pool,
            device,
            device_class_name,
            selectors,
        } = spec.device_selector;
        Self {
            name: metadata.name,
            driver,
            pool,
            device,
            class: device_class_name,
            selectors: expressions(selectors),
            taint: spec.taint,
        }
    }
}
