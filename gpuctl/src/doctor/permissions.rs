//! Asks the API server what the operator and the user may do.

use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use serde_json::{Value, json};

use super::installation::OPERATOR;
use super::{Findings, Verdict, or_ok};
use crate::cluster::{Cluster, Failure, Kind};
use crate::snapshot;

/// A verb, a kind, and a subresource or nothing.
type Permission = (&'static str, Kind, &'static str);

/// The writes that the operator needs to run and preempt jobs. It also watches a snapshot's kinds.
const OPERATOR_WRITES: [Permission; 6] = [
    ("patch", Kind::JOB, "status"),
    ("patch", Kind::QUEUE, "status"),
    ("create", Kind::POD, ""),
    ("delete", Kind::POD, ""),
    ("create", Kind::POD, "binding"),
    ("create", Kind::POD, "eviction"),
];

const USER: [Permission; 7] = [
    ("create", Kind::JOB, ""),
    ("list", Kind::JOB, ""),
    ("watch", Kind::JOB, ""),
    ("patch", Kind::JOB, ""),
    ("delete", Kind::JOB, ""),
    ("list", Kind::POD, ""),
    ("get", Kind::POD, "log"),
];

pub fn of_operator(cluster: &Cluster) -> Result<Findings, Failure> {
    let binding = match cluster.get::<ClusterRoleBinding>(Kind::ROLE_BINDING, None, OPERATOR) {
        Err(failure) if failure.is_missing() => None,
        binding => Some(binding?),
    };
    let mut subjects = binding
        .and_then(|binding| binding.subjects)
        .into_iter()
        .flatten();
    let Some(account) = subjects.find(|subject| subject.kind == "ServiceAccount") else {
        let message = format!(
            "no ClusterRoleBinding {OPERATOR} names a service account: install the gpujob chart"
        );
        return Ok(vec![(Verdict::Warning, message)]);
    };
    let namespace = account.namespace.unwrap_or_default();
    let user = format!("system:serviceaccount:{namespace}:{}", account.name);
    let groups = [
        "system:authenticated",
        "system:serviceaccounts",
        &format!("system:serviceaccounts:{namespace}"),
    ];
    let reads = snapshot::KINDS
        .into_iter()
        // Admission tells the operator what a class is worth.
        .filter(|kind| *kind != Kind::PRIORITY_CLASS)
        .flat_map(|kind| [("list", kind, ""), ("watch", kind, "")]);
    let who = json!({"user": user, "groups": groups});
    let denied = denied(
        cluster,
        Kind::ACCESS_REVIEW,
        who,
        "",
        reads.chain(OPERATOR_WRITES),
    )?;
    let problem = denied.map(|denied| {
        (
            Verdict::Problem,
            format!("{user} may not {denied}: upgrade the chart"),
        )
    });
    or_ok(
        Vec::from_iter(problem),
        format!("{user} may watch the cluster, and start and stop workers"),
    )
}

pub fn of_user(cluster: &Cluster) -> Result<Findings, Failure> {
    let namespace = cluster.namespace();
    let denied = denied(cluster, Kind::OWN_ACCESS_REVIEW, json!({}), namespace, USER)?;
    let warning = denied.map(|denied| {
        let message = format!("in namespace {namespace} you may not {denied}: choose another with -n, or ask for the role gpujob-user");
        (Verdict::Warning, message)
    });
    or_ok(
        Vec::from_iter(warning),
        format!("you may run jobs in namespace {namespace}"),
    )
}

/// Those of `wanted` that are not allowed, in words.
fn denied(
    cluster: &Cluster,
    review: Kind,
    mut spec: Value,
    namespace: &str,
    wanted: impl IntoIterator<Item = Permission>,
) -> Result<Option<String>, Failure> {
    let mut denied = Vec::new();
    for (verb, kind, part) in wanted {
        let group = kind
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        spec["resourceAttributes"] = json!({"verb": verb, "group": group, "resource": kind.plural, "subresource": part, "namespace": namespace});
        let question = json!({"apiVersion": review.api_version, "kind": review.kind, "spec": spec});
        if cluster.create(review, None, &question, false)?["status"]["allowed"] != true {
            denied.push(
                format!("{verb} {}/{part}", kind.plural)
                    .trim_end_matches('/')
                    .to_owned(),
            );
        }
    }
    Ok((!denied.is_empty()).then(|| denied.join(", ")))
}
