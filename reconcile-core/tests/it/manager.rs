//! A manager's start, probes and end.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use reconcile_core::prometheus_client::metrics::counter::Counter;
use reconcile_core::{Action, Controller, Election, RunError, Watch};
use reconcile_testkit::{Fault, Match, Verb, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn controllers_wait_for_every_informer_and_other_tasks_do_not() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let held = cluster
        .server
        .inject(Match::new(Verb::List, "secrets"), Fault::Hold);
    let mut manager = cluster.manager();
    manager.informer::<Secret>(Watch::all());
    let (probe, calls) = passive::<ConfigMap>();
    manager.add(
        Controller::new("maps", &manager.informer(Watch::all())),
        probe,
    );
    let [(early, mut began), (late, mut led)] = [(); 2].map(|()| tokio::sync::oneshot::channel());
    manager.task("everywhere", async |_| {
        early.send(()).map_err(|()| "unheard".into())
    });
    manager.leader_task("leader", async |_| {
        late.send(()).map_err(|()| "unheard".into())
    });
    let running = start(manager).await;
    sleep(secs(30)).await;
    assert!(calls.take().is_empty() && began.try_recv().is_ok() && led.try_recv().is_err());
    assert_eq!(
        running.monitor.readiness(),
        Err("secrets have not been listed yet".into())
    );
    held.lift();
    idle().await;
    assert!(calls.take() == ["a"] && led.try_recv().is_ok());
    assert_eq!(running.monitor.readiness(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn an_informer_that_never_syncs_ends_the_manager_with_the_remedy() {
    let cluster = Cluster::new();
    let manager = cluster.manager();
    manager.informer::<Widget>(Watch::all());
    let since = Instant::now();
    let error = start(manager).await.ended().await.unwrap_err().to_string();
    assert!(error.contains("cannot list widgets.example.com"), "{error}");
    assert!(
        error.ends_with("install the resource's definition"),
        "{error}"
    );
    assert_eq!(since.elapsed(), secs(120));
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_watch_fails_readiness_by_resource_and_verb_although_lists_work() {
    let cluster = Cluster::new();
    let forbidden = cluster
        .server
        .inject(Match::all().verb(Verb::Watch), Fault::Forbidden);
    let manager = cluster.manager();
    manager.informer::<Secret>(Watch::all());
    let running = start(manager).await;
    for _ in 0..100 {
        let fault = running.monitor.readiness().unwrap_err();
        assert!(
            fault.starts_with("cannot watch secrets: ") && fault.contains("RBAC"),
            "{fault}"
        );
        assert_eq!(running.monitor.health(), Ok(()));
        sleep(secs(1)).await;
    }
    forbidden.lift();
    sleep(secs(61)).await;
    assert_eq!(running.monitor.readiness(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn mistakes_in_the_set_up_are_all_reported_before_any_request() {
    let cluster = Cluster::new();
    let mut manager = cluster.manager();
    let maps = manager.informer::<ConfigMap>(Watch::all());
    manager.informer::<Secret>(Watch::all().namespaces(Vec::<String>::new()));
    let foreign = cluster.manager().informer(Watch::all());
    for controller in [
        Controller::new("idle", &maps).concurrency(0),
        Controller::new("boundless", &maps).concurrency(usize::MAX),
        Controller::new("twin", &maps),
        Controller::new("twin", &maps),
        Controller::new("restless", &maps).resync(secs(0)),
        Controller::new("with \"quotes\"", &maps),
        Controller::new("foreign", &foreign),
    ] {
        manager.add(controller, passive().0);
    }
    manager.elect(Election::new("default", "leader").timing(secs(15), secs(10), secs(9)));
    let error = start(manager).await.ended().await.unwrap_err().to_string();
    for part in [
        "idle",
        "boundless",
        "resync",
        "twice",
        "its name",
        "another manager",
        "timing",
        "secrets has an empty list of namespaces",
    ] {
        assert!(error.contains(part), "no {part} in {error}");
    }
    assert_eq!(cluster.server.count(Match::all()), 0);
}

#[tokio::test(start_paused = true)]
async fn shutdown_finishes_running_reconciles_starts_no_more_and_has_a_deadline() {
    for (takes, expected) in [(secs(20), secs(20)), (secs(3600), secs(30))] {
        let cluster = Cluster::new();
        cluster.create("a", "1").await;
        cluster.create("b", "1").await;
        let mut manager = cluster.manager();
        let (probe, calls) = probe(move |_: Call<ConfigMap>| async move {
            sleep(takes).await;
            Ok(Action::done())
        });
        manager.add(
            Controller::new("maps", &manager.informer(Watch::all())).concurrency(1),
            probe,
        );
        let since = Instant::now();
        let stopped = start(manager).await.stop().await;
        assert_eq!(since.elapsed().as_secs(), expected.as_secs());
        assert_eq!(
            matches!(stopped, Err(RunError::GraceExpired { .. })),
            takes > expected
        );
        assert_eq!(calls.take(), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_or_panics_ends_the_manager_by_name() {
    let cluster = Cluster::new();
    let [mut failing, mut panicking] = [cluster.manager(), cluster.manager()];
    failing.task("the feeder", async |_| Err("no food".into()));
    panicking.leader_task("the planner", async |_| panic!("no plan"));
    let error = async |manager| start(manager).await.ended().await.unwrap_err().to_string();
    assert_eq!(error(failing).await, "the feeder failed: no food");
    assert_eq!(
        error(panicking).await,
        "the planner failed: panicked: no plan"
    );
}

#[tokio::test(start_paused = true)]
async fn dropping_the_manager_leaves_no_task_and_no_object_behind() {
    let cluster = Cluster::new();
    cluster.create("a", "1").await;
    let tasks = || {
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks()
    };
    let before = tasks();
    let mut manager = cluster.manager();
    manager.elect(Election::new("default", "leader"));
    let maps = manager.informer::<ConfigMap>(Watch::all());
    let (probe, _) = probe(|_| std::future::pending());
    let cache = maps.clone();
    let controller = Controller::new("maps", &maps)
        .watches(&maps, move |_| cache.list().first().map(|_| key("a")));
    manager.add(controller, probe);
    let running = start(manager).await;
    let cached = std::sync::Arc::downgrade(&maps.list()[0]);
    drop((running, maps));
    cluster.server.clear_requests();
    sleep(secs(600)).await;
    assert_eq!((tasks(), cluster.server.count(Match::all())), (before, 0));
    assert_eq!(cached.strong_count(), 0);
}

#[tokio::test]
async fn probes_and_metrics_are_served_over_http() {
    let cluster = Cluster::new();
    let mut manager = cluster.manager();
    let address = manager.listen("127.0.0.1:0").unwrap();
    manager.readiness_check("the model", || Err("still loading".into()));
    manager.add(
        Controller::new("maps", &manager.informer(Watch::all())),
        passive::<ConfigMap>().0,
    );
    let own = Counter::<u64>::default();
    manager.register_metrics(|registry| registry.register("own", "Our own", own.clone()));
    own.inc();
    let _running = start(manager).await;
    let ask = async |request: &str| {
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        stream
            .write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        answer
    };
    let listed = r#"rest_client_requests_total{code="200",method="GET"}"#;
    let metrics = eventually("a list", async || {
        Some(ask("GET /metrics").await).filter(|it| it.contains(listed))
    })
    .await;
    for name in [
        "own_total 1",
        "controller_runtime_reconcile_errors_total{",
        "controller_runtime_reconcile_time_seconds_bucket{",
        "workqueue_queue_duration_seconds_count{",
        "workqueue_work_duration_seconds_sum{",
    ] {
        assert!(metrics.contains(name), "no {name} in {metrics}");
    }
    for (request, code, text) in [
        ("GET /healthz", 200, "ok"),
        ("GET /readyz?verbose", 503, "the model: still loading"),
        ("GET /", 404, "/readyz"),
        ("POST /metrics", 405, "GET"),
    ] {
        let answer = ask(request).await;
        assert!(
            answer.starts_with(&format!("HTTP/1.0 {code}")) && answer.contains(text),
            "{answer}"
        );
    }
}

/// Runs itself again as a child process, which signals itself.
#[cfg(unix)]
#[tokio::test]
async fn sigterm_stops_the_manager_gracefully() {
    use std::process::Command;
    const CHILD: &str = "RECONCILE_CORE_SIGNAL_TEST";
    if std::env::var_os(CHILD).is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child
            .args(["sigterm_stops", "--nocapture"])
            .env(CHILD, "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        return assert!(String::from_utf8_lossy(&output.stdout).contains("asked to stop"));
    }
    let mut manager = Cluster::new().manager();
    manager.leader_task("signaller", async |stop| {
        Command::new("sh")
            .args(["-c", &format!("kill -TERM {}", std::process::id())])
            .status()?;
        stop.requested().await;
        println!("asked to stop");
        Ok(())
    });
    manager.run().await.unwrap();
}
