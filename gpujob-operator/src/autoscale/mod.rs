//! What node autoscalers are shown: the demand that only more nodes can meet, and the nodes that
//! must stay.
//!
//! Other people's waiting pods show their demand themselves, by their condition. A waiting GpuJob
//! has no pods, so `stand_ins` makes objects that stand for them, in the shape that `shape` gives.

mod allowance;
mod marks;
mod shape;
mod stand_ins;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gpu_scheduler::GangId;
use gpu_types::TopologyLevel;
use parking_lot::Mutex;
use reconcile_core::{Key, Manager};
use tokio::sync::watch;
use tokio::time::sleep;

pub(crate) use self::stand_ins::PLACEHOLDER_LABEL;
use self::stand_ins::StandIns;
use crate::board::Board;
use crate::caches::Caches;
use crate::{ScaleUp, Settings};

const SURVEY_EVERY: Duration = Duration::from_secs(1);

/// Demand is shown from the head of the line until it comes to this many pods. The rest follows as
/// those start, so that a long line costs the API server no more than a short one.
const MOST_PODS: usize = 1000;

/// How soon work that failed is tried again, and stand-ins are checked for others' changes.
const RECHECK: Duration = Duration::from_secs(30);

/// The waiting gangs that autoscalers should find nodes for.
#[derive(Default)]
pub(crate) struct Wants(Mutex<HashSet<GangId>>);

impl Wants {
    pub fn has(&self, id: &str) -> bool {
        self.0.lock().contains(id)
    }
}

/// The same for GpuJobs, in the order of the line.
#[derive(Clone, Default, PartialEq)]
struct Shortage {
    /// Each with its spec's generation, so that an edit is a change.
    jobs: Vec<(Key, GangId, Option<i64>)>,
    levels: Vec<TopologyLevel>,
}

pub(crate) fn install(
    manager: &mut Manager,
    caches: Arc<Caches>,
    board: Arc<Board>,
    settings: &Settings,
) -> Arc<Wants> {
    let wants = Arc::new(Wants::default());
    let (shortage, shortages) = watch::channel(Shortage::default());
    let (promised, promises) = watch::channel(BTreeSet::new());
    let stand_ins = StandIns::new(manager.client(), caches.clone(), settings);
    let surveyor = Surveyor {
        wants: wants.clone(),
        most_pods: if settings.scale_up == ScaleUp::Off {
            0
        } else {
            MOST_PODS
        },
        caches,
        board,
        shortage,
        promised,
    };
    let client = manager.client();
    manager.leader_task("autoscalers", move |stop| async move {
        let work = async {
            // Until then an empty survey would undo all that the last leader had asked for.
            let decisions = surveyor.board.decisions().await;
            surveyor.survey().await;
            tokio::join!(
                surveyor.follow(decisions),
                stand_ins.follow(shortages),
                marks::follow(client, promises),
            )
        };
        tokio::select! {
            biased;
            () = stop.requested() => {}
            _ = work => {}
        }
        Ok(())
    });
    wants
}

struct Surveyor {
    caches: Arc<Caches>,
    board: Arc<Board>,
    wants: Arc<Wants>,
    most_pods: usize,
    shortage: watch::Sender<Shortage>,
    promised: watch::Sender<BTreeSet<Arc<str>>>,
}

impl Surveyor {
    async fn follow(&self, mut decisions: watch::Receiver<bool>) {
        while decisions.changed().await.is_ok() {
            sleep(SURVEY_EVERY).await;
            decisions.mark_unchanged();
            self.survey().await;
        }
    }

    async fn survey(&self) {
        let (shortage, promised) = self
            .board
            .with(|board| {
                let short = board.short_of_nodes(self.most_pods);
                let new: HashSet<_> = short.iter().cloned().collect();
                let old = std::mem::replace(&mut *self.wants.0.lock(), new.clone());
                let job_of = |id: &GangId| {
                    let key = board.key_of(id)?;
                    let job = self.caches.jobs.get(key).ok()??;
                    let is_it = job.metadata.uid.as_deref() == Some(id);
                    is_it.then(|| (key.clone(), id.clone(), job.metadata.generation))
                };
                let changed = old.symmetric_difference(&new);
                for id in changed.filter(|id| job_of(id).is_none()) {
                    board.wake(id);
                }
                let shortage = Shortage {
                    jobs: short.iter().filter_map(job_of).collect(),
                    levels: board.view().levels().to_vec(),
                };
                (
                    shortage,
                    BTreeSet::from_iter(board.view().nominated_nodes()),
                )
            })
            .await;
        publish(&self.shortage, shortage);
        publish(&self.promised, promised);
    }
}

fn publish<T: PartialEq>(sender: &watch::Sender<T>, new: T) {
    sender.send_if_modified(|old| std::mem::replace(old, new) != *old);
}

/// Waits for news, but no longer than `limit`.
async fn news_within<T>(news: &mut watch::Receiver<T>, limit: Option<Duration>) {
    tokio::select! {
        biased;
        Ok(()) = news.changed() => {}
        Some(()) = async { sleep(limit?).await; Some(()) } => {}
        else => std::future::pending().await,
    }
}
