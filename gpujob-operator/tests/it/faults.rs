//! Two replicas under load on a real control plane that is mistreated, beside kube-scheduler.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use gpujob_testkit::checker::Checker;
use gpujob_testkit::story::{Setting, Story};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use reconcile_testkit::{ControlPlane, eventually};
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, Operator};
use crate::running::free_address;

/// The story takes a step, and kube-scheduler gets a pod after every few.
const STEP: Duration = Duration::from_millis(300);
const STEPS_PER_RIVAL: usize = 6;

/// The time between faults, in which the new leader must get work done.
const RESPITE: Duration = Duration::from_secs(5);

struct Replica {
    process: Operator,
    address: String,
}

struct Replicas<'a> {
    cluster: &'a Cluster,
    all: Vec<Replica>,
}

async fn http(address: &str, request: &str, body: &str) -> Option<String> {
    let (address, length) = (address.to_owned(), body.len());
    let request = format!("{request} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}");
    let ask = move || {
        let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
        stream.write_all(request.as_bytes()).ok()?;
        stream.read_to_string(&mut answer).ok()?;
        Some(answer)
    };
    tokio::task::spawn_blocking(ask).await.unwrap()
}

impl Replica {
    fn start(cluster: &Cluster) -> Self {
        let address = free_address();
        // Otherwise the story's failing workers keep a node out of use for half an hour.
        let flags = ["--listen", &address, "--suspect-node-time", "10s"];
        Self {
            process: cluster.operator(&flags),
            address,
        }
    }

    async fn leads(&self) -> bool {
        let metrics = http(&self.address, "GET /metrics", "").await;
        metrics
            .iter()
            .flat_map(|it| it.lines())
            .fold(false, |leads, line| {
                let is_panic = line.starts_with("controller_runtime_reconcile_panics");
                assert!(!is_panic || line.ends_with(" 0"), "{line}");
                leads || (line.starts_with("leader_election_master_status") && line.ends_with(" 1"))
            })
    }

    /// It may end only as one does that has lost its lease.
    fn has_exited(&mut self) -> bool {
        let status = self.process.0.try_wait().unwrap();
        assert!(status.is_none_or(|it| it.code() == Some(1)), "{status:?}");
        status.is_some()
    }

    fn signal(&self, signal: &str) {
        let script = format!("kill -s {signal} {}", self.process.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Replicas<'_> {
    /// Keeps two running, as a Deployment would.
    fn tend(&mut self) {
        self.all.retain_mut(|replica| !replica.has_exited());
        self.all.resize_with(2, || Replica::start(self.cluster));
    }

    async fn until_one_leads(&mut self) -> usize {
        eventually("a leader", async || {
            self.tend();
            for (at, replica) in self.all.iter().enumerate() {
                if replica.leads().await {
                    return Some(at);
                }
            }
            None
        })
        .await
    }

    async fn kill_leader(&mut self) {
        let leader = self.until_one_leads().await;
        drop(self.all.remove(leader));
    }

    /// It wakes with caches and decisions from before another replica began to act.
    async fn freeze_leader(&mut self) {
        let leader = self.until_one_leads().await;
        let mut frozen = self.all.remove(leader);
        frozen.signal("STOP");
        self.until_one_leads().await;
        sleep(RESPITE).await;
        frozen.signal("CONT");
        let has_gone = async || frozen.has_exited().then_some(());
        eventually("the deposed leader to exit", has_gone).await;
    }

    async fn rest(&mut self) {
        self.until_one_leads().await;
        sleep(RESPITE).await;
    }
}

async fn compact_etcd(plane: &ControlPlane) {
    let leases = Api::<Lease>::all(plane.client());
    let list = eventually("a revision", async || {
        leases.list(&Default::default()).await.ok()
    });
    let revision = list.await.metadata.resource_version.unwrap();
    let body = format!(r#"{{"revision": {revision}, "physical": true}}"#);
    let address = plane.etcd_url().trim_start_matches("http://");
    let answer = http(address, "POST /v3/kv/compaction", &body)
        .await
        .unwrap();
    // The API server compacts too, every five minutes.
    assert!(
        answer.contains(" 200 ") || answer.contains("been compacted"),
        "{answer}"
    );
}

/// One round of faults, or as many as take `GPUJOB_TEST_MINUTES`.
#[tokio::test]
async fn nothing_is_lost_when_leaders_and_the_api_server_fail_under_load() {
    let number = |name| std::env::var(name).map_or(0, |it| it.parse::<u64>().expect(name));
    let (minutes, seed) = (number("GPUJOB_TEST_MINUTES"), number("TESTKIT_SEED"));
    let collector = ["--controllers=garbage-collector-controller"];
    let plane = ControlPlane::builder().scheduler(&[]);
    let Some(plane) = plane.controller_manager(&collector).start_for_test().await else {
        return;
    };
    let cluster = Cluster::of_its_own(plane, false).await;
    let setting = Setting {
        racks: 6,
        queues: true,
        shares: true,
        dra: true,
        kube_scheduler: true,
        pace: 12,
    };
    let mut checker = Checker::start(cluster.client()).await;
    // Watches back off for this long after the API server has been away.
    checker.allow_lag(Duration::from_secs(60));
    let mut story = Story::begin(cluster.client(), setting, seed).await;
    let mut replicas = Replicas {
        cluster: &cluster,
        all: Vec::new(),
    };
    replicas.until_one_leads().await;

    let (start, mut rounds) = (Instant::now(), 0);
    let is_over = std::cell::Cell::new(false);
    let faults = async {
        while rounds == 0 || start.elapsed().as_secs() < minutes * 60 {
            replicas.rest().await;
            replicas.kill_leader().await;
            replicas.rest().await;
            replicas.freeze_leader().await;
            compact_etcd(cluster.plane()).await;
            replicas.rest().await;
            cluster.plane().restart_api_server().await.unwrap();
            compact_etcd(cluster.plane()).await;
            rounds += 1;
            println!("round {rounds} ended after {:.0?}", start.elapsed());
        }
        is_over.set(true);
    };
    let load = async {
        for step in (0..).take_while(|_| !is_over.get()) {
            story.step().await;
            if step % STEPS_PER_RIVAL == 0 {
                story.start_rival().await;
            }
            sleep(STEP).await;
        }
    };
    tokio::join!(faults, load);
    let under_faults = start.elapsed();

    let tend = async {
        loop {
            replicas.rest().await;
        }
    };
    tokio::select! {
        () = story.end(&mut checker, Duration::from_secs(300)) => {}
        () = tend => {}
    }
    let (bindings, rejected) = (checker.bindings(), story.kubelets.rejections().len());
    println!(
        "{rounds} rounds of faults in {under_faults:.0?}; all {} jobs had finished after {:.0?}; \
         {bindings:?}; kubelets rejected {rejected} pods of either scheduler",
        story.jobs(),
        start.elapsed(),
    );
    assert!(bindings.judged > 3 * bindings.missed, "{bindings:?}");
}
