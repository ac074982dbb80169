//! Replicas on the real API server, under the role that the program prints.

use std::cell::Cell;
use std::io::Write;
use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use reconcile_core::webhooks::Webhooks;
use reconcile_core::{Manager, Monitor, RunError};
use reconcile_testkit::{ControlPlane, WebhookService, eventually};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::{a_sites_life, create_own_namespace};
use crate::{NAME, NAMESPACE, set_up};

/// Renewed after 20 s.
const LIFETIME: Duration = Duration::from_secs(30);

struct Replica {
    address: SocketAddr,
    monitor: Monitor,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), RunError>>,
}

fn webhooks(service: &WebhookService) -> Webhooks {
    Webhooks::at_url(NAMESPACE, &service.url(), "127.0.0.1:0").certificate_lifetime(LIFETIME)
}

impl Replica {
    /// Joins the Service once it is ready, as a pod would.
    async fn start(plane: &ControlPlane, service: &WebhookService) -> Self {
        let mut config = plane.config();
        config.auth_info.impersonate = Some(format!("system:serviceaccount:{NAMESPACE}:{NAME}"));
        let mut manager = Manager::from_config(NAME, config).unwrap();
        let endpoint = set_up(&mut manager, webhooks(service));
        let (monitor, (stop, stopped)) = (manager.monitor(), oneshot::channel());
        let task = tokio::spawn(manager.run_until(stopped.map(drop)));
        eventually("readiness", async || monitor.readiness().ok()).await;
        let address = endpoint.address().await.unwrap();
        service.add(address);
        Self {
            address,
            monitor,
            stop,
            task,
        }
    }

    /// Leaves the Service only a while after it was asked to stop, as a pod would.
    async fn stop(self, service: &WebhookService) {
        self.stop.send(()).unwrap();
        sleep(Duration::from_secs(1)).await;
        assert!(self.monitor.readiness().is_err());
        service.remove(self.address);
        self.task.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn no_request_is_refused_through_a_new_certificate_and_a_new_leader() {
    let options = ControlPlane::builder()
        .api_server_flag("--enable-admission-plugins=OwnerReferencesPermissionEnforcement");
    let Some(plane) = options.start_for_test().await else {
        return;
    };
    let mut config = plane.config();
    config.default_retry = false;
    let (user, service) = (
        config.try_into().unwrap(),
        WebhookService::start().await.unwrap(),
    );
    create_own_namespace(&user).await;
    let mut manager = Manager::offline(NAME);
    set_up(&mut manager, webhooks(&service));
    let mut kubectl = plane.kubectl();
    let mut kubectl = kubectl
        .args(["apply", "-f", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    write!(
        kubectl.stdin.take().unwrap(),
        "{}",
        manager.manifests(NAMESPACE)
    )
    .unwrap();
    assert!(kubectl.wait().unwrap().success());

    let (a, b) = tokio::join!(
        Replica::start(&plane, &service),
        Replica::start(&plane, &service)
    );
    let secrets: Api<Secret> = Api::namespaced(user.clone(), NAMESPACE);
    let certificate = async || secrets.get("website-webhook-tls").await.unwrap().data;
    let (lives, is_over) = (Cell::new(0), Cell::new(false));
    let use_it = async {
        while !is_over.get() {
            a_sites_life(&user, &format!("site-{}", lives.get())).await;
            lives.set(lives.get() + 1);
        }
    };
    let two_more_lives = async || {
        let goal = lives.get() + 2;
        eventually("more sites", async || (lives.get() >= goal).then_some(())).await;
    };
    let upset_it = async {
        two_more_lives().await;
        let first = certificate().await;
        let expired = sleep(LIFETIME);
        eventually("a renewal", async || {
            (certificate().await != first).then_some(())
        })
        .await;
        // In the middle of the renewal, the leader goes and a new replica comes.
        let (leader, standby) = if a.monitor.is_leader() {
            (a, b)
        } else {
            (b, a)
        };
        let ((), newcomer) = tokio::join!(leader.stop(&service), Replica::start(&plane, &service));
        two_more_lives().await;
        assert_ne!(standby.monitor.is_leader(), newcomer.monitor.is_leader());
        // Whatever works after this needs the new certificate, on new connections.
        expired.await;
        newcomer.stop(&service).await;
        two_more_lives().await;
        is_over.set(true);
        standby
    };
    let ((), last) = tokio::join!(use_it, upset_it);
    assert!(last.monitor.is_leader());
}
