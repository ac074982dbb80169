//! Leader election: terms never overlap, and a new leader starts from the present.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use reconcile_core::{Action, Controller, Election, Manager, RunError, Watch};
use reconcile_testkit::{Fault, Match, Verb, eventually, for_each_seed};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

fn candidate(cluster: &Cluster, name: &str) -> Manager {
    let mut manager = Manager::new("tests", cluster.server.connect(name).client());
    manager.elect(Election::new("default", "leader").identity(name));
    manager
}

fn leases(cluster: &Cluster) -> Api<Lease> {
    Api::default_namespaced(cluster.client.clone())
}

async fn record(cluster: &Cluster) -> LeaseSpec {
    leases(cluster).get("leader").await.unwrap().spec.unwrap()
}

/// The seconds until `replica` leads.
async fn time_to_lead(replica: &Running) -> f64 {
    let since = Instant::now();
    while !replica.monitor.is_leader() {
        assert!(since.elapsed() < secs(600), "it never led");
        sleep(millis(50)).await;
    }
    since.elapsed().as_secs_f64()
}

#[test]
fn when_the_leader_of_three_is_partitioned_terms_never_overlap() {
    for_each_seed(20, async |seed| {
        let cluster = Cluster::new();
        let names = ["first", "second", "third"];
        let mut replicas = Vec::new();
        for name in names {
            replicas.push(start(candidate(&cluster, name)).await);
        }
        sleep(millis(seed * 333)).await;
        let mut terms: Vec<usize> = Vec::new();
        let mut last_led = Instant::now();
        for _ in 0..900 {
            let leaders: Vec<_> = (0..3)
                .filter(|it| replicas[*it].monitor.is_leader())
                .collect();
            assert!(leaders.len() <= 1, "{leaders:?} lead together");
            for leader in leaders {
                if terms.last() != Some(&leader) {
                    assert!(
                        terms.is_empty() || last_led.elapsed() >= secs(5),
                        "no margin"
                    );
                    terms.push(leader);
                    if terms.len() < 3 {
                        cluster.server.connect(names[leader]).partition();
                    }
                }
                last_led = Instant::now();
            }
            sleep(millis(100)).await;
        }
        assert_eq!(
            (terms.len(), record(&cluster).await.lease_transitions),
            (3, Some(2))
        );
        assert!(matches!(
            replicas[0].ended().await,
            Err(RunError::LeaseLost { .. })
        ));
    });
}

#[tokio::test(start_paused = true)]
async fn the_leader_renews_every_two_seconds_without_reading_and_candidates_poll() {
    let cluster = Cluster::new();
    let leader = start(candidate(&cluster, "leader")).await;
    let standby = start(candidate(&cluster, "standby")).await;
    let first = record(&cluster).await;
    cluster.server.clear_requests();
    sleep(secs(60)).await;
    let renewals = cluster.server.requests(Match::all().client("leader"));
    assert_eq!(
        renewals.iter().map(|it| it.verb).collect::<Vec<_>>(),
        [Verb::Update; 30]
    );
    let polls = cluster.server.requests(Match::all().client("standby"));
    assert!(polls.len() > 10 && polls.iter().all(|it| it.verb == Verb::Get));
    assert!(
        polls
            .windows(2)
            .all(|it| (secs(2)..=millis(4401)).contains(&(it[1].at - it[0].at)))
    );
    let last = record(&cluster).await;
    assert_ne!(last.renew_time, first.renew_time);
    assert_eq!(
        LeaseSpec {
            renew_time: first.renew_time.clone(),
            ..last
        },
        first
    );
    assert_eq!(
        (first.lease_duration_seconds, first.lease_transitions),
        (Some(15), Some(0))
    );
    assert_metric(
        &leader.monitor,
        r#"leader_election_master_status{name="leader"} 1"#,
    );
    assert_metric(
        &standby.monitor,
        r#"leader_election_master_status{name="leader"} 0"#,
    );

    patch(
        &leases(&cluster),
        "leader",
        json!({"metadata": {"labels": {"touched": "1"}}}),
    )
    .await;
    sleep(secs(30)).await;
    assert_metric(
        &leader.monitor,
        r#"leader_election_slowpath_total{name="leader"} 1"#,
    );
    assert!(leader.monitor.is_leader());
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_waits_the_records_duration_whatever_its_timestamps_say() {
    let cases = [
        ("gone", "1999-01-01", 40.0),
        ("gone", "2999-01-01", 40.0),
        ("", "2999-01-01", 0.0),
    ];
    for (holder, renewed, wait) in cases {
        let cluster = Cluster::new();
        let renewed = format!("{renewed}T00:00:00.000000Z");
        let spec =
            json!({"holderIdentity": holder, "leaseDurationSeconds": 40, "renewTime": renewed});
        create(
            &leases(&cluster),
            &object(json!({"metadata": {"name": "leader"}, "spec": spec})),
        )
        .await;
        let waited = time_to_lead(&start(candidate(&cluster, "new")).await).await;
        assert!((wait..wait + 4.5).contains(&waited), "waited {waited} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_was_paused_past_its_deadline_starts_no_write() {
    let cluster = Cluster::new();
    let manager = candidate(&cluster, "leader");
    let (maps, monitor) = (Api::default_namespaced(manager.client()), manager.monitor());
    // A future that is not polled is a process that does not run: none of its timers fires.
    let mut paused = Box::pin(manager.run_until(std::future::pending()));
    assert!(tokio::time::timeout(secs(1), &mut paused).await.is_err());
    sleep(secs(8)).await;
    create(&maps, &map("in-time", "1")).await;
    assert_eq!(monitor.health(), Ok(()));
    sleep(secs(1)).await;
    cluster.server.clear_requests();
    let refused = maps
        .create(&Default::default(), &map("late", "1"))
        .await
        .unwrap_err();
    assert!(refused.to_string().contains("no longer holds its lease"));
    assert!(monitor.health().unwrap_err().contains("lease"));
    assert!(matches!(paused.await, Err(RunError::LeaseLost { .. })));
    assert_eq!(cluster.server.count(Match::all()), 0);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_write_is_not_repeated_after_the_deadline() {
    let cluster = Cluster::new();
    let manager = candidate(&cluster, "leader");
    let maps = Api::default_namespaced(manager.client());
    let _running = start(manager).await;
    let deadline = Instant::now() + secs(10);
    cluster
        .server
        .inject(Match::writes(), Fault::TooManyRequests);
    sleep(secs(5)).await;
    maps.create(&Default::default(), &map("a", "1"))
        .await
        .unwrap_err();
    let tries = cluster
        .server
        .requests(Match::writes().resource("configmaps"));
    assert!(tries.len() > 1 && tries.iter().all(|it| it.at < deadline));
}

#[tokio::test(start_paused = true)]
async fn one_request_that_hangs_does_not_cost_the_lease() {
    let cluster = Cluster::new();
    let leader = start(candidate(&cluster, "leader")).await;
    cluster
        .server
        .inject_next(1, Match::new(Verb::Update, "leases"), Fault::Hold);
    sleep(secs(60)).await;
    assert!(leader.monitor.is_leader());
}

#[tokio::test(start_paused = true)]
async fn the_lease_is_released_only_after_the_work_has_stopped() {
    let cluster = Cluster::new();
    let mut manager = candidate(&cluster, "leader");
    let maps = Api::default_namespaced(manager.client());
    manager.leader_task("slow", |stop| async move {
        stop.requested().await;
        sleep(secs(25)).await;
        create(&maps, &map("farewell", "1")).await;
        Ok(())
    });
    let mut leader = start(manager).await;
    let standby = start(candidate(&cluster, "standby")).await;
    let (stopped, waited) = tokio::join!(leader.stop(), time_to_lead(&standby));
    stopped.unwrap();
    assert!((25.0..29.5).contains(&waited), "waited {waited} s");
}

#[tokio::test(start_paused = true)]
async fn a_release_retries_a_conflict_and_spares_a_successors_lease() {
    for (successor, holder, duration) in [(false, "", 1), (true, "successor", 15)] {
        let cluster = Cluster::new();
        let mut leader = start(candidate(&cluster, "leader")).await;
        if successor {
            patch(
                &leases(&cluster),
                "leader",
                json!({"spec": {"holderIdentity": holder}}),
            )
            .await;
        }
        cluster
            .server
            .inject_next(1, Match::new(Verb::Update, "leases"), Fault::Conflict);
        leader.stop().await.unwrap();
        let record = record(&cluster).await;
        assert_eq!(record.holder_identity.as_deref(), Some(holder));
        assert_eq!(record.lease_duration_seconds, Some(duration));
    }
}

#[tokio::test(start_paused = true)]
async fn losing_the_lease_drops_the_work_without_a_grace_period() {
    let cluster = Cluster::new();
    let mut manager = candidate(&cluster, "leader");
    let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
    manager.leader_task("deaf", |_| async {
        let _alive = alive;
        std::future::pending().await
    });
    let mut leader = start(manager).await;
    let since = Instant::now();
    patch(
        &leases(&cluster),
        "leader",
        json!({"spec": {"holderIdentity": "usurper"}}),
    )
    .await;
    assert!(matches!(
        leader.ended().await,
        Err(RunError::LeaseLost { .. })
    ));
    dropped.await.unwrap_err();
    assert!(since.elapsed() <= secs(2));
}

#[tokio::test(start_paused = true)]
async fn deleting_the_lease_makes_no_second_leader() {
    let cluster = Cluster::new();
    let leader = start(candidate(&cluster, "leader")).await;
    let standby = start(candidate(&cluster, "standby")).await;
    cluster.server.connect("leader").partition();
    leases(&cluster)
        .delete("leader", &Default::default())
        .await
        .unwrap();
    time_to_lead(&standby).await;
    assert!(!leader.monitor.is_leader());
}

#[tokio::test(start_paused = true)]
async fn a_standby_keeps_warm_and_on_taking_over_first_catches_up() {
    for lag in [secs(7), secs(3600)] {
        let cluster = Cluster::new();
        cluster.create("changed", "old").await;
        cluster.create("deleted", "old").await;
        let mut leader = start(candidate(&cluster, "leader")).await;
        let mut manager = candidate(&cluster, "standby");
        let maps = manager.informer::<ConfigMap>(Watch::all());
        let (probe, calls) = probe(async |call: Call<ConfigMap>| {
            assert_eq!(value(&call.object), "new");
            Ok(Action::done())
        });
        manager.add(Controller::new("maps", &maps), probe);
        let standby = start(manager).await;
        sleep(secs(30)).await;
        assert_eq!(
            (maps.list().len(), standby.monitor.readiness()),
            (2, Ok(()))
        );

        cluster.server.lag_watches(Match::all(), lag);
        cluster.set("changed", "new").await;
        cluster.create("added", "new").await;
        cluster.delete("deleted").await;
        leader.stop().await.unwrap();
        sleep(secs(30)).await;
        assert_eq!(calls.take_sorted(), ["added", "changed"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_that_cannot_catch_up_says_why_and_gives_the_lease_back() {
    let cluster = Cluster::new();
    let mut leader = start(candidate(&cluster, "leader")).await;
    let manager = candidate(&cluster, "standby");
    manager.informer::<ConfigMap>(Watch::all());
    let mut standby = start(manager).await;
    cluster
        .server
        .inject(Match::new(Verb::List, "configmaps"), Fault::Forbidden);
    leader.stop().await.unwrap();
    let error = standby.ended().await.unwrap_err().to_string();
    assert!(error.contains("cannot list configmaps"), "{error}");
    assert_eq!(record(&cluster).await.holder_identity.as_deref(), Some(""));
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_cannot_be_read_fails_readiness() {
    let cluster = Cluster::new();
    cluster
        .server
        .inject(Match::all().resource("leases"), Fault::Forbidden);
    let replica = start(candidate(&cluster, "a")).await;
    assert!(
        replica
            .monitor
            .readiness()
            .unwrap_err()
            .contains("lease default/leader")
    );
}

/// Runs on both servers, with the identities that the library chooses.
pub async fn a_standby_takes_over(client: kube::Client, namespace: &str) {
    let replica = || {
        let mut manager = Manager::new("tests", client.clone());
        // Long enough that only a release can hand the lease over, however slow the machine.
        manager.elect(Election::new(namespace, "leader").timing(secs(600), secs(300), millis(100)));
        start(manager)
    };
    let api: Api<Lease> = Api::namespaced(client.clone(), namespace);
    let record = async || api.get("leader").await.unwrap().spec.unwrap();
    let mut first = replica().await;
    eventually("a leader", async || first.monitor.is_leader().then_some(())).await;
    let (second, taken) = (replica().await, record().await);
    eventually("a renewal", async || {
        (record().await.renew_time != taken.renew_time).then_some(())
    })
    .await;
    assert!(!second.monitor.is_leader());
    first.stop().await.unwrap();
    eventually("the takeover", async || {
        second.monitor.is_leader().then_some(())
    })
    .await;
    let now = record().await;
    assert_ne!(now.holder_identity, taken.holder_identity);
    assert_eq!(now.lease_transitions, Some(1));
}

#[tokio::test(start_paused = true)]
async fn replicas_in_one_process_have_different_identities() {
    a_standby_takes_over(Cluster::new().client, "default").await;
}
