//! `--dashboard`: the real operator and the real dashboard on a busy simulated cluster that keeps running.

mod history;
mod logs;
mod machines;
mod metrics;
mod teams;

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use gpuctl::Dashboard;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use reconcile_core::Manager;
use reconcile_testkit::{ApiServer, Kubelets, install_crd};

const INTRODUCTION: &str = "\
A simulated cluster in this process, under the real operator. Teams submit jobs until you press Ctrl-C.
No image is run: the logs, the cards' activity and the accounts from before this run are made up.";

const KEEP_EVENTS: SignedDuration = SignedDuration::from_mins(30);

/// Prints the page's link, and serves it for as long as this is polled.
pub async fn run(dashboard_flags: &[&str], out: &mut impl Write) -> Result<()> {
    let server = ApiServer::new();
    let client = server.client();
    for crd in gpu_types::crds() {
        install_crd(&client, &crd).await?;
    }
    machines::create(&client).await?;
    teams::create(&client).await?;
    history::create(&client).await?;
    let _kubelets = Kubelets::start(client.clone(), teams::script).await?;
    let (prometheus, metrics) = metrics::serve(client.clone()).await?;

    let mut flags = vec![
        "--prometheus",
        &prometheus,
        "--price=H100=2.50",
        "--price=A100=1.30",
    ];
    flags.extend(dashboard_flags);
    let dashboard = Dashboard::new(
        logs::added_to(client.clone()),
        "a simulated cluster",
        &flags,
    )?;
    writeln!(out, "{INTRODUCTION}\n\n{}", dashboard.link())?;
    // The dashboard ends when the sender is dropped.
    let (_running, ended) = tokio::sync::oneshot::channel::<()>();
    let served = tokio::task::spawn_blocking(|| dashboard.serve(async { _ = ended.await }));

    let mut manager = Manager::new(gpujob_operator::NAME, client.clone());
    gpujob_operator::install(&mut manager, Default::default());
    let mut result = Ok(());
    let story = async {
        result = tokio::select! {
            served = served => served.unwrap_or_else(|panic| Err(panic.into())),
            failed = teams::work(&client) => failed,
            failed = machines::wear(&client) => failed,
            failed = metrics => failed,
            failed = forget(&server) => failed,
        };
    };
    manager.run_until(story).await?;
    result
}

/// The test kit's server keeps every request and Event, which would fill the memory in time.
async fn forget(server: &ApiServer) -> Result<()> {
    loop {
        tokio::time::sleep(Duration::from_secs(60)).await;
        server.clear_requests();
        let is_old = |it: &Event| {
            it.creation_timestamp()
                .is_some_and(|it| it.0 + KEEP_EVENTS < Timestamp::now())
        };
        let events = Api::<Event>::all(server.client())
            .list(&ListParams::default())
            .await?;
        for event in events.into_iter().filter(is_old) {
            let api =
                Api::<Event>::namespaced(server.client(), &event.namespace().unwrap_or_default());
            api.delete(&event.name_any(), &DeleteParams::default())
                .await?;
        }
    }
}
