//! The whole system: the operator, an API server and simulated kubelets.

mod accounts;
mod admission;
mod autoscalers;
mod barriers;
mod budgets;
mod charges;
mod checks;
mod controllers;
mod damaged_records;
mod deletion;
mod differential;
mod elastic;
mod events;
mod faults;
mod fuzz;
mod grace;
mod health;
mod histories;
mod life;
mod manual;
mod metrics;
mod moves;
mod node_classes;
mod objects;
mod others;
mod outside;
mod overload;
mod overstay;
mod owners;
mod pipelines;
mod placement;
mod planes;
mod preemption;
mod queue_access;
mod queue_changes;
mod queues;
mod repair;
mod roles;
mod stage;
mod submitter;
mod success;
mod sweeps;
mod training;
mod unreadable;
mod upgrade;
mod victims;
mod webhooks;
mod world;

/// Makes two tests of each scenario: one in process on virtual time, one on the real API server.
macro_rules! on_both_servers {
    ($($(#[$attribute:meta])* $scenario:ident),* $(,)?) => {
        mod in_process {$(
            #[tokio::test(start_paused = true)]
            $(#[$attribute])*
            async fn $scenario() {
                let mut world = crate::world::World::in_process().await;
                world.start_operator();
                super::$scenario(&mut world).await;
                world.close().await;
            }
        )*}
        mod real {$(
            #[tokio::test]
            $(#[$attribute])*
            async fn $scenario() {
                let Some(mut world) = crate::world::World::real().await else { return };
                world.start_synced_operator().await;
                super::$scenario(&mut world).await;
                world.close().await;
            }
        )*}
    };
}
use on_both_servers;
