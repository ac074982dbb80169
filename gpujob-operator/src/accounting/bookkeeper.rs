//! The leader's part: asks the scheduler for each pod's GPUs, and adds what is due to the accounts.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use gpu_scheduler::{GpuKind, records};
use gpu_types::{GpuAccount, Usage};
use k8s_openapi::jiff::{Timestamp, civil::Date};
use kube::Client;
use parking_lot::Mutex;
use reconcile_core::{Result, Stop};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::meter::{Booking, Meter, Reading};
use super::tally::{Holding, tally};
use super::{DAY, Second, metrics::Counters, now, store::Store};
use crate::scheduling::SharedScheduler;

/// The least time between two writes for one queue.
const PACE: Second = 60;
/// The accounts stay this far behind, so that kubelets' reports are in before their time is booked.
const ARREARS: Second = 5;
const LOOK_EVERY: Duration = Duration::from_secs(5);
const REQUESTS_TAKE_AT_MOST: Duration = Duration::from_secs(30);
/// How long a replica that is shutting down spends on its last writes.
const LAST_WRITES_WITHIN: Duration = Duration::from_secs(3);
const QUEUES_AT_ONCE: usize = 4;
/// How many pods the scheduler is asked about before others get its lock.
const PODS_AT_ONCE: usize = 256;

pub(super) struct Bookkeeper {
    store: Store,
    meter: Arc<Meter>,
    scheduler: Arc<SharedScheduler>,
    counters: Arc<Counters>,
    /// The day on which old accounts were last deleted.
    expired_on: Mutex<Option<Date>>,
}

/// What this leader knows of one queue's accounts.
#[derive(Default)]
struct Book {
    latest: Option<GpuAccount>,
    /// False until `latest` has been read, and while the outcome of a write is unknown.
    is_current: bool,
    /// Where this leader took over. Nobody else has booked anything from then on.
    taken_over_at: Option<Second>,
    /// The end of the last span that this leader has tried to write.
    tried_until: Second,
    next_write: Second,
}

fn timestamp(time: Second) -> Timestamp {
    records::to_time(Duration::from_secs(time)).0
}

impl Bookkeeper {
    pub fn new(
        client: Client,
        meter: Arc<Meter>,
        scheduler: Arc<SharedScheduler>,
        counters: Arc<Counters>,
    ) -> Self {
        Self {
            store: Store::new(client),
            meter,
            scheduler,
            counters,
            expired_on: Mutex::default(),
        }
    }

    pub async fn run(self, stop: Stop) {
        let mut books = HashMap::new();
        let work = async {
            let mut decisions = self.scheduler.with(|it| it.decisions()).await;
            // Only then has the scheduler every gang, and so every pod's queue.
            let _ = decisions.wait_for(|has_decided| *has_decided).await;
            self.meter.readings.lock().new = Some(Vec::new());
            self.ask_for_gpus(true).await;
            tokio::join!(self.keep_asking(), async {
                loop {
                    sleep(LOOK_EVERY).await;
                    self.book_all(&mut books, false).await;
                }
            })
        };
        tokio::select! {
            () = stop.requested() => {}
            _ = work => {}
        }
        // The next leader may not have seen the pods that have gone since the last write.
        let last_writes = async {
            self.ask_for_gpus(false).await;
            self.book_all(&mut books, true).await;
        };
        let _ = timeout(LAST_WRITES_WITHIN, last_writes).await;
    }

    /// A new pod is asked about soon, since its claim may not outlast it. All are asked about again each
    /// minute, since a node's class can change, and a claim can be seen after its pod.
    async fn keep_asking(&self) {
        loop {
            let next_round = Instant::now() + Duration::from_secs(PACE);
            while timeout_at(next_round, self.meter.has_new.notified())
                .await
                .is_ok()
                && Instant::now() < next_round
            {
                sleep(Duration::from_millis(500)).await;
                self.ask_for_gpus(false).await;
            }
            self.ask_for_gpus(true).await;
        }
    }

    async fn ask_for_gpus(&self, of_all: bool) {
        let uids = {
            let mut readings = self.meter.readings.lock();
            let Some(new) = readings.new.as_mut().map(std::mem::take) else {
                return;
            };
            if of_all {
                Vec::from_iter(readings.pods.keys().cloned())
            } else {
                new
            }
        };
        for uids in uids.chunks(PODS_AT_ONCE) {
            self.scheduler.try_with(|state| {
                let (pods, now) = (&mut self.meter.readings.lock().pods, now());
                for uid in uids {
                    let Some(reading) = pods.get_mut(uid) else {
                        continue;
                    };
                    let has_ended = reading.end.is_some_and(|end| end <= now);
                    if has_ended && reading.gpus.is_some() {
                        continue;
                    }
                    match state.scheduler_for_reports().gpus_of(&reading.pod) {
                        Some(gpus) => {
                            if !has_ended && reading.gpus.as_ref() != Some(&gpus) {
                                self.counters.count(
                                    &gpus.queue,
                                    reading.key(&gpus),
                                    Usage::default(),
                                    now,
                                );
                            }
                            reading.gpus = Some(gpus);
                        }
                        None if has_ended => _ = pods.remove(uid),
                        None => {}
                    }
                }
            });
            tokio::task::yield_now().await;
        }
    }

    /// Writes the account of each queue that is due or, `at_once`, of each that has anything to book.
    async fn book_all(&self, books: &mut HashMap<String, Book>, at_once: bool) {
        let now = now();
        let mut earliest = BTreeMap::<String, Second>::new();
        for reading in self.meter.readings.lock().pods.values() {
            let (Some(gpus), (start, _)) = (&reading.gpus, reading.booked_times()) else {
                continue;
            };
            match earliest.get_mut(&gpus.queue) {
                Some(earliest) => *earliest = start.min(*earliest),
                None => _ = earliest.insert(gpus.queue.clone(), start),
            }
        }
        books.retain(|queue, book| earliest.contains_key(queue) || book.next_write + DAY > now);
        self.counters.close_unused(now);
        earliest.retain(|_, start| at_once || *start + PACE + ARREARS <= now);
        (earliest.keys()).for_each(|queue| _ = books.entry(queue.clone()).or_default());
        let is_due = |(queue, book): &(&String, &mut Book)| {
            earliest.contains_key(*queue) && (at_once || book.next_write <= now)
        };
        let due = Vec::from_iter(books.iter_mut().filter(is_due));
        let writes = Vec::from_iter(
            due.into_iter()
                .map(|(queue, book)| self.book(queue, book, at_once)),
        );
        (futures::stream::iter(writes).buffer_unordered(QUEUES_AT_ONCE))
            .count()
            .await;
    }

    async fn book(&self, queue: &str, book: &mut Book, at_once: bool) {
        let outcome = timeout(
            REQUESTS_TAKE_AT_MOST,
            self.try_to_book(queue, book, at_once),
        )
        .await;
        if let Err(error) = outcome.unwrap_or_else(|late| Err(late.into())) {
            book.next_write = book.next_write.max(now() + 15);
            tracing::warn!(
                queue, %error,
                "cannot keep the queue's GpuAccount, and will try again; if this lasts, run `gpuctl doctor`"
            );
        }
    }

    async fn try_to_book(&self, queue: &str, book: &mut Book, at_once: bool) -> Result<()> {
        if !book.is_current {
            let latest = self.store.latest(queue, timestamp(now())).await?;
            self.take_note(queue, book, latest);
        }
        let now = now();
        let until = book
            .latest
            .as_ref()
            .map(|it| records::from_time(&it.spec.until).as_secs());
        // A queue's first account starts with the day. Few pods are left to tell of earlier ones.
        let until = until
            .or(book.taken_over_at)
            .unwrap_or(now.saturating_sub(2 * PACE) / DAY * DAY);
        book.taken_over_at.get_or_insert(until);
        let Some(from) = self.first_unbooked(queue, book, until) else {
            return Ok(());
        };
        let latest = if at_once { now } else { now - ARREARS };
        if from >= latest || !at_once && from + PACE > latest {
            book.next_write = from + PACE + ARREARS;
            return Ok(());
        }
        // One write changes one day. What is left over goes with the next.
        let span = from..latest.min((from / DAY + 1) * DAY);
        let account = self.extended(queue, book, span.clone())?;
        (book.is_current, book.tried_until, book.next_write) = (false, span.end, now + PACE);
        let written = self.store.write(&account).await?;
        self.take_note(queue, book, Some(written));
        self.first_unbooked(queue, book, span.end);

        let today = GpuAccount::day_of(timestamp(now));
        if self.expired_on.lock().replace(today) != Some(today) {
            self.store.expire(today).await?;
        }
        Ok(())
    }

    /// Takes what is stored as the queue's latest account, and counts what this leader has added to it.
    fn take_note(&self, queue: &str, book: &mut Book, latest: Option<GpuAccount>) {
        if let Some(latest) = latest.as_ref().filter(|_| book.tried_until > 0) {
            self.counters
                .add(queue, book.latest.as_ref(), latest, now());
        }
        (book.latest, book.is_current) = (latest, true);
    }

    /// Forgets the queue's pods that are booked in full by `until`. Returns from when the others are not.
    fn first_unbooked(&self, queue: &str, book: &Book, until: Second) -> Option<Second> {
        let mut first = None::<Second>;
        self.meter.readings.lock().pods.retain(|_, reading| {
            if !is_in(reading, queue) {
                return true;
            }
            let is_ours = book.taken_over_at.is_some_and(|it| it <= reading.start);
            let delay = book.tried_until.saturating_sub(reading.start) * Second::from(is_ours);
            reading.booking.get_or_insert(Booking {
                delay,
                running_until: 0,
            });
            let (start, end) = reading.booked_times();
            let is_open = end.is_none_or(|end| end >= until);
            first = first.into_iter().chain(is_open.then_some(start)).min();
            is_open
        });
        first.map(|it| it.max(until))
    }

    /// The account of the day of `span`, with the use during `span` added.
    fn extended(&self, queue: &str, book: &Book, span: Range<Second>) -> Result<GpuAccount> {
        let fresh = GpuAccount::open(queue, timestamp(span.start));
        let stored = book
            .latest
            .clone()
            .filter(|it| it.spec.day == fresh.spec.day);
        let (mut account, holdings) = (stored.unwrap_or(fresh), self.holdings(queue, span.end));
        account.spec.until.0 = timestamp(span.end);
        let hours = self.scheduler.try_with(|state| {
            tally(&holdings, span, |held| {
                state.scheduler().borrowed_parts(queue, held)
            })
        });
        for (hour, usages) in hours.ok_or("the scheduler has stopped")? {
            account.add(
                hour,
                usages.into_iter().map(|(key, usage)| (key.clone(), usage)),
            );
        }
        Ok(account)
    }

    /// The queue's pods, as they are about to be booked `until` a time.
    fn holdings(&self, queue: &str, until: Second) -> Vec<Holding<GpuKind>> {
        let readings = &mut *self.meter.readings.lock();
        let holding = |reading: &mut Reading| {
            let (start, end) = reading.booked_times();
            let booking = reading.booking.as_mut()?;
            match end {
                Some(end) if end < until => reading.judge(&mut readings.losses),
                _ => booking.running_until = until,
            }
            let (gpus, ran) = (reading.gpus.as_ref()?, end.map_or(0, |end| end - start));
            let unsaved = (reading.record.checkpoint).map_or(Some(ran), |it| ran.checked_rem(it));
            Some(Holding {
                key: reading.key(gpus),
                kind: gpus.kind,
                billionths: gpus.billionths,
                start,
                end,
                waited: reading.record.waited,
                lost: reading.loss.zip(unsaved),
            })
        };
        let of_queue = readings.pods.values_mut().filter(|it| is_in(it, queue));
        of_queue.filter_map(holding).collect()
    }
}

fn is_in(reading: &Reading, queue: &str) -> bool {
    reading.gpus.as_ref().is_some_and(|it| it.queue == queue)
}
