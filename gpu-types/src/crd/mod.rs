//! The CustomResourceDefinitions: derived from the types, then fitted to what the API server takes.

mod rules;
mod schema;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use kube::CustomResourceExt;

use crate::{GpuAccount, GpuJob, GpuQueue, GpuTopology};

/// The definitions of all resources. Use these rather than `GpuJob::crd()`, which lacks the
/// validation rules and is too large for `kubectl apply`.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        edited(GpuJob::crd(), |root| {
            schema::fit_job(root);
            rules::add_to_job(root);
        }),
        edited(GpuQueue::crd(), |root| {
            schema::fit_queue(root);
            rules::add_to_queue(root);
        }),
        edited(GpuTopology::crd(), rules::add_to_topology),
        edited(GpuAccount::crd(), |_| ()),
    ]
}

fn edited(
    mut crd: CustomResourceDefinition,
    edit: fn(&mut JSONSchemaProps),
) -> CustomResourceDefinition {
    let versions = crd.spec.versions.iter_mut();
    for root in versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        schema::tidy(root);
        edit(root);
    }
    crd
}
