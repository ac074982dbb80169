//! `manifests` prints what a cluster needs, and `run` works on the cluster that it finds.

mod api;
mod reconciler;
#[cfg(test)]
mod tests;
mod webhooks;

use kube::CustomResourceExt;
use reconcile_core::webhooks::{Endpoint, Webhooks};
use reconcile_core::{Election, Manager, Result};

const NAME: &str = "__name__";
const NAMESPACE: &str = "__name__-system";

fn set_up(manager: &mut Manager, hooks: Webhooks) -> Endpoint {
    manager.install(api::__Kind__::crd());
    manager.elect(Election::new(NAMESPACE, NAME));
    reconciler::add_to(manager);
    manager.webhooks(hooks.mutate(webhooks::fill_in).validate(webhooks::check))
}

#[tokio::main]
async fn main() -> Result<()> {
    let hooks = Webhooks::behind_service(NAMESPACE, NAME, "0.0.0.0:9443");
    match std::env::args().nth(1).as_deref() {
        Some("manifests") => {
            let mut manager = Manager::offline(NAME);
            set_up(&mut manager, hooks);
            print!("{}", manager.manifests(NAMESPACE));
        }
        Some("run") => {
            tracing_subscriber::fmt::init();
            let mut manager = Manager::infer(NAME).await?;
            set_up(&mut manager, hooks);
            manager.listen("0.0.0.0:8080")?;
            manager.run().await?;
        }
        _ => return Err(format!("usage: {NAME} manifests | {NAME} run").into()),
    }
    Ok(())
}
