//! The operator that docs/operator-authors/README.md builds up. `website manifests` prints what a cluster
//! needs, and `website run` works on the cluster of the current kubeconfig, which must reach it through
//! the Service `website`. `cargo test --example website` needs no cluster.

mod api;
mod reconciler;
#[cfg(test)]
mod tests;
mod traces;
mod webhooks;

use reconcile_core::webhooks::{Endpoint, Webhooks};
use reconcile_core::{Election, Manager, Result};

const NAME: &str = "website";
const NAMESPACE: &str = "website-system";

fn set_up(manager: &mut Manager, webhooks: Webhooks) -> Endpoint {
    reconciler::add_to(manager);
    manager.elect(Election::new(NAMESPACE, NAME));
    webhooks::add_to(manager, webhooks)
}

#[tokio::main]
async fn main() -> Result<()> {
    let webhooks = Webhooks::behind_service(NAMESPACE, NAME, "0.0.0.0:9443");
    match std::env::args().nth(1).as_deref() {
        Some("manifests") => {
            let mut manager = Manager::offline(NAME);
            set_up(&mut manager, webhooks);
            print!("{}", manager.manifests(NAMESPACE));
        }
        Some("run") => {
            let traces = traces::start()?;
            let mut manager = Manager::infer(NAME).await?;
            set_up(&mut manager, webhooks);
            manager.listen("0.0.0.0:8080")?;
            let ended = manager.run().await;
            traces.map(|it| it.shutdown()).transpose()?;
            ended?;
        }
        _ => return Err("usage: website manifests | website run".into()),
    }
    Ok(())
}
