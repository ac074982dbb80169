//! This operator takes over a cluster from an earlier release.
//!
//! | File | Job |
//! |---|---|
//! | `scene` | Brings jobs and pods into every state that leaves a record |
//! | `takeover` | What must hold once the new operator runs |
//! | `fixtures` | Saves that cluster, and loads it without the earlier release |
//! | `live` | Runs both programs, one after the other |

mod fixtures;
mod live;
mod scene;
mod takeover;

use crate::world::World;

crate::on_both_servers!(what_an_earlier_release_stored_is_taken_over);

async fn what_an_earlier_release_stored_is_taken_over(world: &mut World) {
    world.kill_operator().await;
    fixtures::load(world).await;
    let before = takeover::Cluster::read(world).await;
    world.start_synced_operator().await;
    takeover::check(world, &before).await;
}
