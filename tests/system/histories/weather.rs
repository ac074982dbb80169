//! The faults that an operator meets in a history.

use std::time::Duration;

use fastrand::Rng;
use reconcile_testkit::{Chaos, Fault, Injection, Match, Verb, WatchFault};
use tokio::time::{Instant, sleep};

use crate::stage::Stage;

const WRITTEN: [&str; 10] = [
    "gpuaccounts",
    "gpujobs/status",
    "gpujobs/status",
    "pods",
    "pods/binding",
    "pods/eviction",
    "pods/status",
    "services",
    "resourceclaims",
    "resourceclaims/status",
];
const WATCHED: [&str; 7] = [
    "gpujobs",
    "pods",
    "pods",
    "nodes",
    "gpuqueues",
    "services",
    "resourceclaims",
];

const LONGEST_SPELL: Duration = Duration::from_secs(30);
/// How long an informer may pause before it tries again.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Climate {
    Fair,
    /// The operator crashes and its writes fail, but it sees all that happens.
    Crashes,
    /// Its lists and watches fail too.
    Storms,
}

impl Climate {
    /// How long the operator may act on what is no longer so.
    pub fn lag(self) -> Duration {
        Duration::from_secs(match self {
            Self::Fair => 1,
            Self::Crashes => 60,
            Self::Storms => 900,
        })
    }
}

pub struct Weather<'a> {
    stage: &'a Stage,
    climate: Climate,
    random: Rng,
    lasting: Vec<Injection>,
}

impl<'a> Weather<'a> {
    pub fn new(stage: &'a Stage, climate: Climate, seed: u64) -> Self {
        Self {
            stage,
            climate,
            random: Rng::with_seed(seed.rotate_left(16) ^ 1),
            lasting: Vec::new(),
        }
    }

    /// Goes from one spell of faults to the next, for ever.
    pub async fn rage(&mut self) {
        if self.climate == Climate::Fair {
            return std::future::pending().await;
        }
        loop {
            for _ in 0..self.random.u32(1..=3) {
                let is_stormy = self.climate == Climate::Storms && self.random.bool();
                match is_stormy {
                    true => self.spoil_reads(),
                    false => self.spoil_writes(),
                }
            }
            let longest = self.pick([3_000, 10_000, LONGEST_SPELL.as_millis() as u64]);
            sleep(Duration::from_millis(self.random.u64(..longest))).await;
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        self.lasting.drain(..).for_each(|fault| fault.lift());
        let connection = self.stage.connection();
        connection.calm();
        if !connection.is_partitioned() {
            connection.heal();
        }
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.random.choice(choices).unwrap()
    }

    fn inject(&mut self, on: Match, fault: Fault) {
        let times = self.pick([1, 1, 3, usize::MAX]);
        tracing::info!("weather: {fault:?} {times} times on {on:?}");
        let on = on.client(&self.stage.operator_name());
        (self.lasting).push(self.stage.server.inject_next(times, on, fault));
    }

    /// Notes that the operator may not see what becomes of pods.
    fn blind_for(&self, time: Duration) {
        let (blind, now) = (&mut self.stage.outages.borrow_mut().blind, Instant::now());
        blind.push(now..now + time);
    }

    fn spoil_writes(&mut self) {
        if self.random.u32(..4) == 0 {
            return self
                .stage
                .connection()
                .cut_off_after(self.random.usize(..12));
        }
        let delay = Duration::from_millis(self.random.u64(..5000));
        let fault = self.pick([
            Fault::Forbidden,
            Fault::Conflict,
            Fault::TooManyRequests,
            Fault::InternalError,
            Fault::Unavailable,
            Fault::Refused,
            Fault::LostReply,
            Fault::LostReply,
            Fault::Delay(delay),
            Fault::Hold,
            Fault::HoldReply,
        ]);
        let on = match self.random.u32(..4) {
            0 => Match::writes(),
            _ => Match::writes().resource(self.pick(WRITTEN)),
        };
        self.inject(on, fault);
    }

    fn spoil_reads(&mut self) {
        let (server, resource) = (&self.stage.server, self.pick(WATCHED));
        let all = Match::all().client(&self.stage.operator_name());
        let one = all.clone().resource(resource);
        let kind = self.random.u32(..8);
        tracing::info!("weather: storm {kind} on {resource}");
        if resource == "pods" || matches!(kind, 0 | 1 | 5 | 6) {
            self.blind_for(LONGEST_SPELL + LONGEST_BACKOFF);
        }
        match kind {
            0 | 1 => (self.stage.connection()).chaos(Chaos::new(self.random.u64(..))),
            2 => self.lasting.push(server.stall_watches(one)),
            3 => {
                let lag = Duration::from_millis(self.random.u64(..10_000));
                self.lasting.push(server.lag_watches(one, lag));
            }
            4 => {
                use WatchFault::{Close, Drop, Expire, Hang};
                let fault = self.pick([Close, Drop, Expire, Hang]);
                if resource == "pods" && matches!(fault, Hang) {
                    self.blind_for(self.climate.lag());
                }
                server.break_watches(one, fault);
            }
            5 => {
                // A partition that the operator outlives.
                self.lasting
                    .push(server.inject(all.clone(), Fault::Refused));
                server.break_watches(all, WatchFault::Drop);
            }
            6 => {
                server.compact();
                server.set_streaming_lists(self.random.bool());
                server.break_watches(all, WatchFault::Close);
            }
            _ => {
                let fault = self.pick([
                    Fault::Forbidden,
                    Fault::Gone,
                    Fault::GoneInStream,
                    Fault::ExpiredContinue,
                    Fault::TooManyRequestsInStream,
                    Fault::TooLargeVersion,
                    Fault::Hold,
                ]);
                let verb = self.pick([Verb::List, Verb::Watch]);
                self.inject(Match::new(verb, resource), fault);
                server.break_watches(one, WatchFault::Expire);
            }
        }
    }
}
