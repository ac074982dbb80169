//! The queues' rows, each with its use in the last hour. The accounts tell what came before.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gpu_scheduler::Scheduler;
use gpu_types::{GpuQueue, cluster};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Value, json};

use crate::dashboard::feed::Key;
use crate::dashboard::tables::{Batch, Table};

/// For how many seconds a queue's use is kept, and how many seconds share one sample.
const KEPT: i64 = 3600;
const STEP: i64 = 5;

/// The key under which queues count all cards.
const GPU: &str = "gpu";

struct Queue {
    object: GpuQueue,
    /// Each change of its used and borrowed cards, with its Unix time. The first may be older than [`KEPT`].
    recent: VecDeque<(i64, f64, f64)>,
}

#[derive(Default)]
pub struct Queues {
    queues: BTreeMap<String, Queue>,
    /// The billionths of cards that each is guaranteed, whatever their types. `None` after a change of a spec.
    guarantees: Option<BTreeMap<String, u128>>,
    stale: BTreeSet<String>,
}

fn cards(amounts: &BTreeMap<String, Quantity>) -> Option<f64> {
    let amount: cluster::Quantity = amounts.get(GPU)?.0.parse().ok()?;
    Some(amount.billionths() as f64 / 1e9)
}

impl Queue {
    fn sample(&mut self, now: i64) {
        let Some(status) = &self.object.status else {
            return;
        };
        let [used, borrowed] = [&status.usage, &status.borrowed].map(|it| cards(it).unwrap_or(0.0));
        let time = now - now % STEP;
        self.recent.pop_back_if(|it| it.0 >= time);
        if (self.recent.back()).is_none_or(|it| (it.1, it.2) != (used, borrowed)) {
            self.recent.push_back((time, used, borrowed));
        }
        while self.recent.get(1).is_some_and(|it| it.0 <= now - KEPT) {
            self.recent.pop_front();
        }
    }

    fn row(&self, name: &str, guarantee: Option<u128>) -> Value {
        let (spec, status) = (&self.object.spec, self.object.status.as_ref());
        let status = status.map(|it| {
            json!({
                "used": cards(&it.usage).unwrap_or(0.0),
                "borrowed": cards(&it.borrowed).unwrap_or(0.0),
                "fairShare": cards(&it.fair_share),
                "usage": it.usage,
                "running": it.running_jobs,
                "waiting": it.waiting_jobs,
                "message": it.message,
            })
        });
        json!({
            "name": name,
            "parent": spec.parent,
            "guarantee": guarantee.unwrap_or(0) as f64 / 1e9,
            "limit": cards(&spec.limit),
            "guarantees": spec.guarantee,
            "limits": spec.limit,
            "weight": spec.weight,
            "isSuspended": spec.suspend,
            "status": status,
            "recent": self.recent,
        })
    }
}

impl Queues {
    pub fn set(&mut self, (_, name): &Key, object: Option<GpuQueue>) {
        let old = self.queues.remove(name);
        if old.as_ref().map(|it| &it.object.spec) != object.as_ref().map(|it| &it.spec) {
            self.guarantees = None;
        }
        if let Some(object) = object {
            let recent = old.map(|it| it.recent).unwrap_or_default();
            let mut queue = Queue { object, recent };
            queue.sample(Timestamp::now().as_second());
            self.queues.insert(name.clone(), queue);
        }
        self.stale.insert(name.clone());
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.queues.keys().cloned().collect()
    }

    pub fn publish(&mut self, batch: &mut Batch) {
        let guarantees = self.guarantees.get_or_insert_with(|| {
            let mut scheduler = Scheduler::new();
            (self.queues.values()).for_each(|it| scheduler.sync_object(&it.object));
            self.stale.extend(self.queues.keys().cloned());
            scheduler.guarantees(GPU)
        });
        for name in std::mem::take(&mut self.stale) {
            let row =
                (self.queues.get(&name)).map(|it| it.row(&name, guarantees.get(&name).copied()));
            batch.set(Table::Queues, &name, row);
        }
    }
}
