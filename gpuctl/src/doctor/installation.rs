//! Checks the definitions and the operator's lease.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{Findings, Verdict, or_ok};
use crate::cluster::{Cluster, Failure, Kind};
use crate::jobs::between;

/// The name of the operator's Lease, and of its role's binding.
pub const OPERATOR: &str = "gpujob-operator";
/// How long to wait for the lease to be renewed, which by default a leader does more often.
const RENEWAL: Duration = Duration::from_secs(3);

pub fn definitions(cluster: &Cluster) -> Result<Findings, Failure> {
    let mut findings = Findings::new();
    for wanted in gpu_types::crds() {
        let name = wanted.name_any();
        let installed: Value = match cluster.get(Kind::DEFINITION, None, &name) {
            Err(failure) if failure.is_missing() => {
                findings.push((
                    Verdict::Problem,
                    format!("{name} is missing: install the gpujob chart"),
                ));
                continue;
            }
            installed => installed?,
        };
        let known = fields(&installed);
        let lacking = Vec::from_iter(
            fields(&json!(wanted))
                .into_iter()
                .filter(|field| !known.contains(field)),
        );
        if !lacking.is_empty() {
            let lacking = lacking.join(", ");
            findings.push((
                Verdict::Problem,
                format!("{name} is older than this gpuctl, and drops {lacking}: upgrade the chart"),
            ));
        }
    }
    or_ok(
        findings,
        "all are installed, with every field that this gpuctl knows",
    )
}

fn fields(definition: &Value) -> Vec<String> {
    let versions = definition["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten();
    let roots = versions
        .filter(|version| version["name"] == "v1")
        .map(|v1| &v1["schema"]["openAPIV3Schema"]["properties"]);
    let parts =
        roots.flat_map(|root| ["spec", "status"].map(|part| (part, &root[part]["properties"])));
    let names = parts.flat_map(|(part, fields)| {
        let names = fields
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        names.map(move |name| format!("{part}.{name}"))
    });
    names.collect()
}

pub fn leader(cluster: &Cluster) -> Result<Findings, Failure> {
    let leases = || {
        let named = ListParams::default().fields(&format!("metadata.name={OPERATOR}"));
        cluster.block_on(cluster.select::<Lease>(Kind::LEASE, None, named))
    };
    let renewed = |lease: &Lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
    let holder = |lease: &Lease| {
        lease
            .spec
            .as_ref()?
            .holder_identity
            .clone()
            .filter(|it| !it.is_empty())
    };
    let is_fresh = |lease: &Lease| {
        let duration = lease
            .spec
            .as_ref()
            .and_then(|spec| spec.lease_duration_seconds);
        let age = renewed(lease).map(|time| Timestamp::now().duration_since(time).as_secs());
        age.zip(duration)
            .is_some_and(|(age, duration)| age.abs() <= duration.into())
    };

    let before = leases()?;
    let mut now = before.clone();
    // This machine's clock may be wrong, but a lease that is renewed is held.
    if before
        .iter()
        .any(|lease| holder(lease).is_some() && !is_fresh(lease))
    {
        sleep(RENEWAL);
        now = leases()?;
    }
    let is_held = |lease: &&Lease| is_fresh(lease) || !before.contains(lease);
    let leaders = now.iter().filter(is_held);
    let leaders: Vec<_> = leaders
        .filter_map(|lease| Some((holder(lease)?, lease.namespace()?)))
        .collect();
    let remedy =
        format!("see `kubectl get pods -A -l app.kubernetes.io/name={OPERATOR}` and their logs");
    Ok(vec![
        match (&leaders[..], now.iter().filter_map(renewed).max()) {
            ([(holder, _)], _) => (Verdict::Ok, format!("{holder} leads")),
            ([], None) => (
                Verdict::Problem,
                format!("no operator has run here: {remedy}"),
            ),
            ([], Some(last)) => (
                Verdict::Problem,
                format!(
                    "no operator has led for {}: {remedy}",
                    between(last, Timestamp::now())
                ),
            ),
            (several, _) => {
                let namespaces =
                    Vec::from_iter(several.iter().map(|(_, namespace)| &**namespace)).join(", ");
                (
                    Verdict::Problem,
                    format!(
                        "several operators lead, by leases in {namespaces}: give them one --lease-namespace"
                    ),
                )
            }
        },
    ])
}
