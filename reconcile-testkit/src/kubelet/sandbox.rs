//! The containers of one admitted pod as time passes, and the status that reports them. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::run::Run;
use crate::json::{items, put, text};

const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const TERMINATED: i32 = 143;
const KILLED: i32 = 137;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Init,
    Sidecar,
    Main,
}

enum State {
    /// For the init containers before it.
    Blocked,
    /// Until then; `None` is for ever.
    Waiting(Option<Instant>),
    Running {
        since: String,
        exit: Option<(Instant, i32)>,
    },
    /// For good. It holds the `terminated` state.
    Ended(Value),
}

struct Container {
    name: String,
    image: String,
    role: Role,
    run: Run,
    state: State,
    /// How its previous run ended, as a `terminated` state.
    last: Option<Value>,
    starts: u32,
    /// An exit that the test asked for, which waits until the container runs.
    ordered: Option<i32>,
}

pub(super) struct Sandbox {
    /// Init containers and sidecars first, in the order in which they start.
    containers: Vec<Container>,
    restart_policy: String,
    start_time: String,
    started: Instant,
    deadline: Option<Instant>,
    /// How long its containers may take to stop once the deadline has passed.
    grace: Duration,
    timed_out: bool,
    stopping: bool,
    /// Each condition's status, and since when it has had it.
    conditions: BTreeMap<String, (bool, String)>,
}

impl Sandbox {
    pub fn new(pod: &Value, run: &Run, stamp: String) -> Self {
        let spec = &pod["spec"];
        let inits = items(&spec["initContainers"]).iter();
        let inits = inits.map(|init| {
            (
                init,
                if init["restartPolicy"] == "Always" {
                    Role::Sidecar
                } else {
                    Role::Init
                },
            )
        });
        let containers = inits.chain(
            items(&spec["containers"])
                .iter()
                .map(|main| (main, Role::Main)),
        );
        let containers = containers.map(|(container, role)| {
            let name = text(&container["name"]);
            let run = run
                .containers
                .get(name)
                .cloned()
                .unwrap_or_else(|| match role {
                    Role::Init => Run::succeed_after(Duration::ZERO),
                    Role::Sidecar => Run::forever(),
                    Role::Main => run.clone(),
                });
            let image = text(&container["image"]).into();
            Container {
                name: name.into(),
                image,
                role,
                run,
                state: State::Blocked,
                last: None,
                starts: 0,
                ordered: None,
            }
        });
        let known = |condition: &Value| {
            let since = condition["lastTransitionTime"].as_str()?.into();
            Some((
                text(&condition["type"]).into(),
                (condition["status"] == "True", since),
            ))
        };
        Self {
            containers: containers.collect(),
            restart_policy: text(&spec["restartPolicy"]).into(),
            start_time: stamp,
            started: Instant::now(),
            deadline: None,
            grace: Duration::from_secs(spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(0)),
            timed_out: false,
            stopping: false,
            conditions: items(&pod["status"]["conditions"])
                .iter()
                .filter_map(known)
                .collect(),
        }
    }

    /// Sets how long the pod may run, from its start.
    pub fn limit_to(&mut self, limit: Option<Duration>) {
        self.deadline = limit.and_then(|limit| self.started.checked_add(limit));
    }

    /// Makes the named container exit, or all the main ones.
    pub fn order_exit(&mut self, name: Option<&str>, code: i32) {
        let chosen = |c: &&mut Container| name.map_or(c.role == Role::Main, |name| c.name == name);
        self.containers
            .iter_mut()
            .filter(chosen)
            .for_each(|container| container.ordered = Some(code));
    }

    /// Tells the containers to stop within `grace`. Telling them again can only hasten it.
    pub fn stop(&mut self, now: Instant, grace: Duration) {
        self.stopping = true;
        for container in &mut self.containers {
            if let State::Running { exit, .. } = &mut container.state {
                let (takes, code) = if container.run.stops_in <= grace {
                    (container.run.stops_in, TERMINATED)
                } else {
                    (grace, KILLED)
                };
                let stop = now.checked_add(takes).map(|at| (at, code));
                *exit = [*exit, stop]
                    .into_iter()
                    .flatten()
                    .min_by_key(|(at, _)| *at);
            }
        }
    }

    /// When `step` next has something to do.
    pub fn wake(&self) -> Option<Instant> {
        let times = self
            .containers
            .iter()
            .filter_map(|container| match container.state {
                State::Waiting(until) if !self.stopping => until,
                State::Running { exit, .. } => exit.map(|(at, _)| at),
                _ => None,
            });
        times.chain(self.deadline.filter(|_| !self.stopping)).min()
    }

    /// Ends what is due to end, then starts what is due to start. Nothing starts and ends in one
    /// step, so every run is reported.
    pub fn step(&mut self, now: Instant, stamp: &str) {
        if !self.stopping && self.deadline.is_some_and(|deadline| deadline <= now) {
            self.timed_out = true;
            self.stop(now, self.grace);
        }
        for container in &mut self.containers {
            container.end_if_due(
                now,
                stamp,
                (!self.stopping).then_some(self.restart_policy.as_str()),
            );
        }
        let failed_init = self
            .containers
            .iter()
            .any(|c| c.role == Role::Init && c.exit_code().is_some_and(|code| code != 0));
        if !self.stopping && (failed_init || self.mains().all(|main| main.exit_code().is_some())) {
            self.stop(now, Duration::ZERO);
            return self.step(now, stamp);
        }
        for container in self.containers.iter_mut().filter(|_| !self.stopping) {
            container.start_if_due(now, stamp);
            if container.holds_up_the_next() {
                break;
            }
        }
    }

    pub fn is_over(&self) -> bool {
        self.stopping && !self.containers.iter().any(Container::is_running)
    }

    fn mains(&self) -> impl Iterator<Item = &Container> {
        self.containers
            .iter()
            .filter(|container| container.role == Role::Main)
    }

    pub fn status(&mut self, stamp: &str) -> Value {
        let phase = if !self.is_over() {
            if self.mains().all(|main| main.starts > 0) {
                "Running"
            } else {
                "Pending"
            }
        } else if !self.timed_out && self.mains().all(|main| main.exit_code() == Some(0)) {
            "Succeeded"
        } else {
            "Failed"
        };
        let initialized = !self.containers.iter().any(Container::holds_up_the_next);
        let ready = self
            .containers
            .iter()
            .all(|c| c.role == Role::Init || c.is_running());
        let mut conditions = Vec::new();
        for (name, holds) in [
            ("PodScheduled", true),
            ("Initialized", initialized),
            ("ContainersReady", ready),
            ("Ready", ready),
        ] {
            let known = self
                .conditions
                .entry(name.into())
                .or_insert_with(|| (holds, stamp.into()));
            if known.0 != holds {
                *known = (holds, stamp.into());
            }
            let reason = match phase {
                _ if holds => None,
                "Succeeded" => Some("PodCompleted"),
                "Failed" => Some("PodFailed"),
                _ => Some("ContainersNotReady"),
            };
            let status = if holds { "True" } else { "False" };
            conditions.push(json!({
                "type": name, "status": status, "reason": reason, "lastTransitionTime": known.1,
            }));
        }
        let statuses = |main: bool| -> Value {
            self.containers
                .iter()
                .filter(|c| (c.role == Role::Main) == main)
                .map(Container::status)
                .collect()
        };
        let mut status = json!({
            "phase": phase, "startTime": self.start_time, "conditions": conditions,
            "containerStatuses": statuses(true), "initContainerStatuses": statuses(false),
        });
        if self.timed_out {
            put(&mut status, "reason", "DeadlineExceeded");
            put(
                &mut status,
                "message",
                "Pod was active on the node longer than the specified deadline",
            );
        }
        status
    }
}

impl Container {
    fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    fn exit_code(&self) -> Option<i64> {
        match &self.state {
            State::Ended(ended) => ended["exitCode"].as_i64(),
            _ => None,
        }
    }

    fn holds_up_the_next(&self) -> bool {
        match self.role {
            Role::Init => self.exit_code() != Some(0),
            Role::Sidecar => self.starts == 0,
            Role::Main => false,
        }
    }

    fn start_if_due(&mut self, now: Instant, stamp: &str) {
        if matches!(self.state, State::Blocked) {
            self.state = State::Waiting(now.checked_add(self.run.starts_in));
        }
        if matches!(self.state, State::Waiting(Some(until)) if until <= now) {
            let scripted = self
                .run
                .exit
                .and_then(|(after, code)| Some((now.checked_add(after)?, code)));
            let exit = self.ordered.take().map(|code| (now, code)).or(scripted);
            self.state = State::Running {
                since: stamp.into(),
                exit,
            };
            self.starts += 1;
        }
    }

    /// `policy` is the restart policy, or `None` once the pod is stopping.
    fn end_if_due(&mut self, now: Instant, stamp: &str, policy: Option<&str>) {
        if policy.is_none() && matches!(self.state, State::Waiting(_)) {
            let never_ran = || json!({"exitCode": KILLED, "reason": "ContainerStatusUnknown"});
            self.state = State::Ended(self.last.take().unwrap_or_else(never_ran));
        }
        let State::Running { since, exit } = &self.state else {
            return;
        };
        let due = exit.filter(|(at, _)| *at <= now).map(|(_, code)| code);
        let Some(code) = self.ordered.take().or(due) else {
            return;
        };
        let reason = if code == 0 { "Completed" } else { "Error" };
        let ended =
            json!({"exitCode": code, "reason": reason, "startedAt": since, "finishedAt": stamp});
        let restarts = match (self.role, policy) {
            (_, None) => false,
            (Role::Sidecar, _) | (Role::Main, Some("Always")) => true,
            (_, Some(policy)) => policy != "Never" && code != 0,
        };
        if restarts {
            let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(self.starts - 1));
            self.state = State::Waiting(Some(now + backoff.min(LONGEST_BACKOFF)));
            self.last = Some(ended);
        } else {
            self.state = State::Ended(ended);
        }
    }

    fn status(&self) -> Value {
        let state = match &self.state {
            State::Blocked => json!({"waiting": {"reason": "PodInitializing"}}),
            State::Waiting(_) if self.starts == 0 => {
                json!({"waiting": {"reason": "ContainerCreating"}})
            }
            State::Waiting(_) => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            State::Running { since, .. } => json!({"running": {"startedAt": since}}),
            State::Ended(ended) => json!({"terminated": ended}),
        };
        let ready = if self.role == Role::Init {
            self.exit_code() == Some(0)
        } else {
            self.is_running()
        };
        let mut status = json!({
            "name": self.name, "image": self.image, "imageID": "", "state": state, "ready": ready,
            "started": self.is_running(), "restartCount": self.starts.saturating_sub(1),
        });
        put(&mut status, "lastState.terminated", self.last.clone());
        status
    }
}
