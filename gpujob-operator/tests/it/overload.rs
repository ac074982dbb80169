//! The operator under the real API server's flow control.

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use reconcile_testkit::{ControlPlane, NodeBuilder, eventually};

use crate::cluster::{Cluster, job};

/// What the chart does not send elsewhere gets one seat, and no queue to wait in.
const ONE_SEAT: &str = "---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: narrow}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: narrow}
spec:
  priorityLevelConfiguration: {name: narrow}
  matchingPrecedence: 8000
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: gpujob-operator, namespace: gpujob-system}}]
      resourceRules:
        - {apiGroups: ['*'], resources: ['*'], verbs: [create, update, patch], namespaces: ['*']}
";

/// The sum of the API server's series that begin with `name` and have `label`.
async fn metric(cluster: &Cluster, name: &str, label: &str) -> f64 {
    let metrics = cluster.kubectl("get --raw /metrics").await;
    let series = metrics.lines().filter(|line| line.starts_with(name));
    let series = series.filter(|line| line.contains(label));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

#[tokio::test]
async fn an_operator_that_is_throttled_keeps_its_lease_and_starts_every_job() {
    let plane = ControlPlane::builder()
        .api_server_flag("--max-requests-inflight=100")
        .api_server_flag("--max-mutating-requests-inflight=100");
    let Some(plane) = plane.start_for_test().await else {
        return;
    };
    let cluster = Cluster::of_its_own(plane, true).await;
    let node = NodeBuilder::new("a").resource("nvidia.com/gpu", 64);
    node.create(&cluster.client()).await.unwrap();
    cluster.apply(ONE_SEAT).await.unwrap();
    let seats = "apiserver_flowcontrol_nominal_limit_seats";
    let is_narrow = async || (metric(&cluster, seats, "\"narrow\"").await == 1.0).then_some(());
    eventually("the priority level", is_narrow).await;
    let jobs = (0..8).map(|number| job(&format!("job-{number}"), "{image: i, workers: 8}"));
    let jobs: Vec<_> = jobs.collect();
    cluster.apply(&jobs.join("---\n")).await.unwrap();

    let mut operator = cluster.operator(&[]);
    let all_ready = "wait gj --all --for=condition=Ready --timeout=300s";
    cluster.kubectl(all_ready).await;

    let rejected = "apiserver_flowcontrol_rejected_requests_total";
    let served = "apiserver_flowcontrol_dispatched_requests_total";
    assert!(metric(&cluster, rejected, "\"narrow\"").await > 0.0);
    assert!(metric(&cluster, served, "\"gpujob-lease\"").await > 0.0);
    assert_eq!(metric(&cluster, rejected, "\"gpujob-lease\"").await, 0.0);
    assert!(operator.0.try_wait().unwrap().is_none(), "it has exited");
    let leases = Api::<Lease>::namespaced(cluster.client(), "kube-system");
    let lease = leases.get("gpujob-operator").await.unwrap().spec.unwrap();
    assert_eq!(lease.lease_transitions.unwrap_or(0), 0);
}
