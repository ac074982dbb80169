//! Seeded stories in bad weather, on virtual time, judged by the checker.
//!
//! `RUST_LOG=info` with `TESTKIT_SEED` tells a story and the operator's part in it.

mod crashes;
mod weather;

use std::time::Duration;

use fastrand::Rng;
use gpujob_testkit::checker::Checker;
use gpujob_testkit::story::{Setting, Story};
use reconcile_testkit::for_each_seed;
use tokio::time::sleep;

use self::weather::{Climate, Weather};
use crate::stage::Stage;

/// Longer than a node stays suspect, and than a hung watch goes unnoticed.
const PATIENCE: Duration = Duration::from_secs(2400);

async fn begin(seed: u64) -> (Stage, Story, Checker) {
    let mut random = Rng::with_seed(!seed);
    let setting = Setting {
        racks: 2,
        queues: random.u32(..4) > 0,
        shares: random.bool(),
        dra: random.u32(..3) == 0,
        kube_scheduler: false,
        pace: 60,
    };
    let stage = Stage::new(setting.dra).await;
    let checker = Checker::start(stage.server.client()).await;
    let story = Story::begin(stage.server.client(), setting, seed).await;
    (stage, story, checker)
}

async fn tell(story: &mut Story, steps: usize, seed: u64) {
    let mut random = Rng::with_seed(seed.rotate_left(32));
    for _ in 0..steps {
        story.step().await;
        // Things happen at once, in quick succession, and after the operator's own time limits.
        let longest = match random.u32(..30) {
            0..12 => 0,
            12..16 => 50,
            16..23 => 2_000,
            23..29 => 10_000,
            _ => 300_000,
        };
        sleep(Duration::from_millis(random.u64(..=longest))).await;
    }
}

async fn live_through(climate: Climate, seed: u64) {
    let (stage, mut story, mut checker) = begin(seed).await;
    checker.allow_lag(climate.lag());
    stage
        .run(async {
            let mut weather = Weather::new(&stage, climate, seed);
            tokio::select! {
                biased;
                () = tell(&mut story, 30, seed) => {}
                () = weather.rage() => {}
            }
            weather.clear();
            story.end(&mut checker, PATIENCE).await;
            checker.check_accounts(&stage.outages.take()).await;
        })
        .await;
    assert_eq!(checker.bindings().missed, 0);
}

#[test]
fn every_job_finishes_in_fair_weather() {
    for_each_seed(4, async |seed| live_through(Climate::Fair, seed).await);
}

#[test]
fn every_job_finishes_through_crashes_and_failed_writes() {
    for_each_seed(7, async |seed| {
        live_through(Climate::Crashes, seed + (1 << 20)).await;
    });
}

#[test]
fn every_job_finishes_through_every_fault() {
    for_each_seed(7, async |seed| {
        live_through(Climate::Storms, seed + (2 << 20)).await;
    });
}
