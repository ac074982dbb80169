//! The __Kind__ resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "__group__", version = "v1", kind = "__Kind__")]
#[kube(namespaced, status = "__Kind__Status")]
pub struct __Kind__Spec {
    /// What its ConfigMap says. By default that is its name.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct __Kind__Status {
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
