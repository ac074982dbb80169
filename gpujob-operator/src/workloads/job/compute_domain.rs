//! The ComputeDomain of a job that asks for one. NVIDIA's DRA driver makes its claim template.

use gpu_scheduler::workloads::Why;
use kube::api::DeleteParams;
use kube::core::Request;
use kube::{Error, ResourceExt, Result};
use serde::de::IgnoredAny;

use super::reconcile::Reconcile;
use crate::requests::{self, allow, send};

fn domains(it: &Reconcile<'_>) -> Request {
    let namespace = it.job.namespace().unwrap_or_default();
    Request::new(format!(
        "/apis/resource.nvidia.com/v1beta1/namespaces/{namespace}/computedomains"
    ))
}

/// Returns why not, if trying again would not help. An earlier attempt may have made it already.
pub(super) async fn create(it: &Reconcile<'_>) -> Result<Option<Why>> {
    let Some(domain) = it.job.compute_domain() else {
        return Ok(None);
    };
    let request = domains(it).create(&requests::post_params(), domain.to_string().into());
    let refusal = match allow::<IgnoredAny>(&[409], send(it.client(), request).await) {
        Ok(_) => return Ok(None),
        Err(Error::Api(status)) if status.code == 404 => {
            "the cluster has no ComputeDomains: install NVIDIA's DRA driver, or remove spec.computeDomain".into()
        }
        Err(error) => match requests::refusal(&error) {
            Some(why) => format!("the API server refuses its ComputeDomain: {why}"),
            None => return Err(error),
        },
    };
    Ok(Some(Why::new("ComputeDomainRefused", refusal)))
}

/// For a job whose workers have all ended. The driver keeps a DaemonSet for every domain.
pub(super) async fn delete(it: &Reconcile<'_>) -> Result<()> {
    if !it.job.spec.compute_domain {
        return Ok(());
    }
    let request = domains(it).delete(&it.job.compute_domain_name(), &DeleteParams::default());
    requests::unless_gone::<IgnoredAny>(send(it.client(), request).await)
}
