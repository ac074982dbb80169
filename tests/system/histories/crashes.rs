//! Stories in which the operator crashes once, right after one of its writes.

use std::thread;
use std::time::Duration;

use reconcile_testkit::{Match, for_each_seed};

use super::weather::Climate;
use super::{PATIENCE, begin, tell};

/// Keeps these stories apart from those of the other tests.
const FIRST_PLOT: u64 = 3 << 20;

/// Turns a deadlock into a failure.
const VIRTUAL_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);

/// What the first operator did in one telling of a story.
struct Telling {
    /// How many of its writes reached the server.
    writes: usize,
    crashed: bool,
}

/// Tells a story to its end, with a crash after the write of this number, if it comes to that many.
async fn tell_with_crash(plot: u64, after_write: usize) -> Telling {
    let (stage, mut story, mut checker) = begin(plot).await;
    checker.allow_lag(Climate::Crashes.lag());
    let (first, connection) = (stage.operator_name(), stage.connection());
    connection.cut_off_after(after_write);
    stage
        .run(async {
            tell(&mut story, 10, plot).await;
            story.end(&mut checker, PATIENCE).await;
        })
        .await;
    let sent = stage.server.count(Match::writes().client(&first));
    Telling {
        // Those that it sent after the cut were refused.
        writes: sent.min(after_write),
        crashed: connection.is_partitioned(),
    }
}

/// The same on a thread and a runtime of its own, so that every telling starts its clock anew.
fn tell_afresh(seed: u64, after_write: usize) -> Telling {
    let telling = thread::spawn(move || {
        fastrand::seed(seed);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().start_paused(true).build().unwrap();
        let story = tell_with_crash(FIRST_PLOT + seed, after_write);
        let story = async { tokio::time::timeout(VIRTUAL_DEADLINE, story).await };
        runtime.block_on(story).expect("the story never ends")
    });
    let failed = |_| panic!("with a crash after write {after_write}");
    telling.join().unwrap_or_else(failed)
}

/// One crash in the first half of each story's writes, and one in the second.
#[test]
fn every_job_finishes_after_a_crash_at_a_few_writes() {
    for_each_seed(3, async |seed| {
        let writes = tell_afresh(seed, usize::MAX).writes;
        let [early, late] = [1..=writes / 2, writes / 2 + 1..=writes].map(fastrand::usize);
        assert!(tell_afresh(seed, early).crashed, "after write {early}");
        // The number of writes differs a little between tellings, so this one may end first.
        tell_afresh(seed, late);
    });
}

/// Crashes after write 1, 2, 3 and so on, until a telling ends before its crash.
#[test]
#[ignore = "it tells each story once for each of its writes"]
fn every_job_finishes_after_a_crash_at_every_write() {
    for_each_seed(3, async |seed| {
        let mut covered = 0;
        let whole = loop {
            let telling = tell_afresh(seed, covered + 1);
            if !telling.crashed {
                break telling;
            }
            covered += 1;
            assert_eq!(telling.writes, covered);
        };
        assert!(
            (1..=covered).contains(&whole.writes),
            "the story has {} writes, and crashes followed the first {covered}",
            whole.writes
        );
        println!("story {seed}: a crash after each of {covered} writes");
    });
}
