//! One namespace's slow or failing admission webhook holds up no other namespace.
//!
//! The real API server calls a real webhook. The in-process one holds or fails the same requests.

mod server;

use std::time::Duration;

use reconcile_testkit::{Fault, Injection, Match, Verb, eventually, fresh_namespace};
use serde_json::json;
use tokio::time::Instant;

use self::Step::{Binding, Creation, DryRun};
use self::Trouble::{Failing, Slow};
use self::Workload::{Jobs, OtherPods};
use self::server::Webhook;
use crate::others::pod;
use crate::world::{World, gpu_node};

crate::on_both_servers!(
    slow_dry_runs_hold_up_no_other_namespace,
    slow_pod_creation_holds_up_no_other_namespace,
    slow_bindings_of_workers_hold_up_no_other_namespace,
    slow_bindings_of_other_pods_hold_up_no_other_namespace,
    failing_dry_runs_hold_up_no_other_namespace,
    failing_pod_creation_holds_up_no_other_namespace,
    failing_bindings_of_workers_hold_up_no_other_namespace,
    failing_bindings_of_other_pods_hold_up_no_other_namespace,
);

/// How many gangs the troubled namespace has: more than the operator works on at once.
const GANGS: usize = 80;

/// The requests that meet the trouble.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    DryRun,
    Creation,
    Binding,
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// No answer comes until the webhook is mended.
    Slow,
    Failing,
}

/// What the troubled namespace runs.
enum Workload {
    Jobs,
    OtherPods,
}

enum Admission {
    Real(Webhook),
    /// With the virtual time of its injection.
    InProcess(Injection, Instant),
}

impl Admission {
    async fn start(world: &World, step: Step, trouble: Trouble) -> Self {
        if world.is_real() {
            let plane = world.plane.as_deref().unwrap();
            return Self::Real(Webhook::start(plane, &world.namespace, step, trouble).await);
        }
        let requests = match step {
            DryRun | Creation => Match::new(Verb::Create, "pods").dry_run(step == DryRun),
            Binding => Match::new(Verb::Create, "pods/binding"),
        };
        let fault = match trouble {
            Slow => Fault::Hold,
            Failing => Fault::InternalError,
        };
        let requests = requests.namespace(&world.namespace);
        Self::InProcess(world.server().inject(requests, fault), Instant::now())
    }

    fn hits(&self) -> usize {
        match self {
            Self::Real(webhook) => webhook.hits(),
            Self::InProcess(injection, _) => injection.hits(),
        }
    }

    /// Whether a held request has timed out. In process, whether a webhook's default timeout has passed.
    fn has_timed_out(&self) -> bool {
        match self {
            Self::Real(webhook) => !webhook.holds_all(),
            Self::InProcess(_, start) => start.elapsed() >= Duration::from_secs(10),
        }
    }

    fn mend(&self) {
        match self {
            Self::Real(webhook) => webhook.mend(),
            Self::InProcess(injection, _) => injection.lift(),
        }
    }
}

async fn others_run(world: &mut World, workload: Workload, step: Step, trouble: Trouble) {
    world.add(gpu_node("a", 100)).await;
    let troubled = fresh_namespace(&world.client).await.unwrap();
    let healthy = std::mem::replace(&mut world.namespace, troubled.clone());
    let admission = Admission::start(world, step, trouble).await;
    for number in 0..GANGS {
        let name = format!("troubled-{number}");
        // Jobs whose workers are alike would share one dry run.
        let resources = json!({"requests": {"memory": format!("{}Mi", number + 1)}});
        match workload {
            Jobs => world.submit(&name, json!({"resources": resources})).await,
            OtherPods => world.create(pod(&name, 1, "")).await,
        }
    }
    let is_hit = async || (admission.hits() > 0).then_some(());
    eventually("a request to meet the trouble", is_hit).await;

    // Several in turn, so that the later ones start behind all the troubled requests.
    world.namespace = healthy.clone();
    for round in 0..3 {
        let (job, lone) = (format!("job-{round}"), format!("lone-{round}"));
        world.submit(&job, json!({"workers": 2})).await;
        world.create(pod(&lone, 1, "")).await;
        world.until_attempt_runs(&job, 1).await;
        world.until_bound(&lone, 1).await;
        // A real webhook that fails holds nothing.
        if trouble == Slow || !world.is_real() {
            assert!(
                !admission.has_timed_out(),
                "{job} and {lone} started only after the other namespace's requests had timed out"
            );
        }
    }

    world.namespace = troubled;
    assert_eq!(world.bound("troubled").await, [""; 0]);
    admission.mend();
    // Gangs that have failed back off for up to a minute, which only virtual time can spare.
    if trouble == Slow || !world.is_real() {
        world.until_bound("troubled", GANGS).await;
    }
    world.namespace = healthy;
}

async fn slow_dry_runs_hold_up_no_other_namespace(world: &mut World) {
    others_run(world, Jobs, DryRun, Slow).await;
}

async fn slow_pod_creation_holds_up_no_other_namespace(world: &mut World) {
    others_run(world, Jobs, Creation, Slow).await;
}

async fn slow_bindings_of_workers_hold_up_no_other_namespace(world: &mut World) {
    others_run(world, Jobs, Binding, Slow).await;
}

async fn slow_bindings_of_other_pods_hold_up_no_other_namespace(world: &mut World) {
    others_run(world, OtherPods, Binding, Slow).await;
}

async fn failing_dry_runs_hold_up_no_other_namespace(world: &mut World) {
    others_run(world, Jobs, DryRun, Failing).await;
}

async fn failing_pod_creation_holds_up_no_other_namespace(world: &mut World) {
    others_run(world, Jobs, Creation, Failing).await;
}

async fn failing_bindings_of_workers_hold_up_no_other_namespace(world: &mut World) {
    others_run(world, Jobs, Binding, Failing).await;
}

async fn failing_bindings_of_other_pods_hold_up_no_other_namespace(world: &mut World) {
    others_run(world, OtherPods, Binding, Failing).await;
}
