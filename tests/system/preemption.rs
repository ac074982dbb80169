//! Preemption: by reclaim and by priority, with budgets, slow victims and crashes.

use std::time::Duration;

use gpu_types::{GpuJob, Phase, names};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use reconcile_core::conditions;
use reconcile_testkit::{Fault, Match, Verb, eventually};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::queues::gpus;
use crate::world::{World, gpu_node, reason};

crate::on_both_servers!(
    a_lent_guarantee_is_reclaimed_and_the_victim_returns,
    the_freed_gpus_are_held_for_the_preemptor_across_a_restart,
    a_gang_that_a_budget_protects_is_never_half_evicted,
);

impl World {
    /// The queues `owner`, with a guarantee of eight cards, and `borrower`, with none.
    pub async fn owner_and_borrower(&self) {
        self.queue("owner", json!({"guarantee": {"gpu": 8}})).await;
        self.queue("borrower", json!({})).await;
    }

    /// Submits a job, and waits until all its workers are ready.
    pub async fn run(&self, job: &str, spec: Value) {
        self.submit(job, spec).await;
        self.until(job, |it| conditions::is_true(&it.conditions, "Ready"))
            .await;
    }

    pub async fn was_preempted(&self, job: &str) -> bool {
        conditions::find(&self.status(job).await.conditions, "Preempted").is_some()
    }

    /// A budget over a job's pods, with the status that the disruption controller would give it.
    pub async fn budget(&self, job: &str, allowed: u32) {
        self.budget_by(names::JOB_LABEL, job, allowed).await;
    }

    /// The same over the pods whose `label` has the value `job`.
    pub async fn budget_by(&self, label: &str, job: &str, allowed: u32) {
        let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {label: job}}});
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": allowed,
            "currentHealthy": allowed + 1, "desiredHealthy": 1, "expectedPods": allowed + 1});
        let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": job}, "spec": spec});
        let budgets = self.api::<PodDisruptionBudget>();
        budgets
            .patch(job, &PatchParams::apply("test"), &Patch::Apply(budget))
            .await
            .unwrap();
        let status = Patch::Merge(json!({"status": status}));
        budgets
            .patch_status(job, &PatchParams::default(), &status)
            .await
            .unwrap();
    }

    /// One node of eight cards, on which `low` runs two workers of four.
    async fn full() -> Self {
        let mut world = World::in_process().await;
        world.start_operator();
        world.add(gpu_node("a", 8)).await;
        world.submit("low", json!({"workers": 2, "gpus": 4})).await;
        world.until_phase("low", Phase::Running).await;
        world
    }
}

pub fn evictions() -> Match {
    Match::new(Verb::Create, "pods/eviction")
}

async fn a_lent_guarantee_is_reclaimed_and_the_victim_returns(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    world
        .queue("borrower", json!({"guarantee": {"gpu": 4}}))
        .await;
    world.queue("owner", json!({"guarantee": {"gpu": 4}})).await;
    for (job, priority) in [("kept", 1), ("victim", 0)] {
        world
            .submit(
                job,
                json!({"queue": "borrower", "workers": 2, "gpus": 2, "priority": priority}),
            )
            .await;
        world.until_phase(job, Phase::Running).await;
    }
    world
        .until_queue("borrower", |it| {
            (gpus(&it.usage), gpus(&it.borrowed)) == ("8", "4")
        })
        .await;
    world
        .submit("later", json!({"queue": "borrower", "gpus": 4}))
        .await;

    world
        .submit("preemptor", json!({"queue": "owner", "gpus": 3}))
        .await;
    world.until_attempt_runs("preemptor", 1).await;
    let status = world.until_waiting("victim", "/preemptor").await;
    let told = conditions::find(&status.conditions, "Preempted").unwrap();
    assert!(
        told.status == "True" && told.message.contains("/preemptor"),
        "{told:?}"
    );
    assert!(!world.was_preempted("kept").await);
    world
        .until_queue("owner", |it| {
            gpus(&it.usage) == "3" && gpus(&it.fair_share) == "3"
        })
        .await;

    world.finish("preemptor").await;
    world.until_attempt_runs("victim", 2).await;
    let status = world.status("victim").await;
    assert_eq!(
        (status.restarts.unwrap_or(0), reason(&status, "Preempted")),
        (0, "Placed")
    );
    assert_eq!(world.status("later").await.attempt, None);
}

async fn the_freed_gpus_are_held_for_the_preemptor_across_a_restart(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    for job in ["quick", "slow"] {
        world.submit(job, json!({"gpus": 4})).await;
        world.until_phase(job, Phase::Running).await;
    }
    // The slow victim checkpoints for as long as its node is silent about it.
    world.kubelets.node_down("a").await.unwrap();
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    world
        .nodes()
        .patch_status("a", &PatchParams::default(), &Patch::Merge(ready))
        .await
        .unwrap();
    world
        .submit("urgent", json!({"gpus": 8, "priority": 1}))
        .await;
    for job in ["quick", "slow"] {
        world.until_waiting(job, "/urgent").await;
    }
    assert!(world.status("urgent").await.reservation.is_some());
    let slow = world.pods("slow").await.remove(0);
    assert_eq!(slow.metadata.deletion_grace_period_seconds, Some(30));

    world.kill_operator().await;
    let (pods, now) = (world.api::<Pod>(), DeleteParams::default().grace_period(0));
    pods.delete(&world.pods("quick").await[0].name_any(), &now)
        .await
        .unwrap();
    world.start_operator();
    world.until_reason("quick", "InsufficientResources").await;
    assert_eq!(
        reason(&world.status("urgent").await, "Admitted"),
        "Preempting"
    );

    world.kubelets.node_up("a").await.unwrap();
    world.until_attempt_runs("urgent", 1).await;
    assert_eq!(world.status("quick").await.attempt, Some(1));
}

async fn a_gang_that_a_budget_protects_is_never_half_evicted(world: &mut World) {
    world.add(gpu_node("a", 8)).await;
    for (job, priority) in [("guarded", 0), ("open", 1)] {
        world
            .submit(job, json!({"workers": 2, "gpus": 2, "priority": priority}))
            .await;
        world
            .until(job, |it| conditions::is_true(&it.conditions, "Ready"))
            .await;
    }
    world.budget("guarded", 1).await;
    // So that the operator has seen the budget.
    world.kill_operator().await;
    world.start_operator();

    world
        .submit("huge", json!({"gpus": 8, "priority": 9}))
        .await;
    world.until_waiting("huge", "disruption budget").await;
    assert!(
        !world.was_preempted("open").await,
        "it would have gone for nothing"
    );
    world
        .api::<GpuJob>()
        .delete("huge", &DeleteParams::default())
        .await
        .unwrap();

    world
        .submit("half", json!({"gpus": 4, "priority": 9}))
        .await;
    world.until_attempt_runs("half", 1).await;
    assert!(world.was_preempted("open").await);
    let pods = world.pods("guarded").await;
    assert_eq!(
        pods.iter()
            .filter(|pod| pod.metadata.deletion_timestamp.is_none())
            .count(),
        2
    );
    assert_eq!(world.status("guarded").await.attempt, Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_the_cache_did_not_foresee_costs_no_pod_and_is_tried_again() {
    let world = World::full().await;
    let stall = world
        .server()
        .stall_watches(Match::all().resource("poddisruptionbudgets"));
    world.budget("low", 0).await;
    world
        .submit("high", json!({"gpus": 8, "priority": 1}))
        .await;
    world.until_waiting("high", "disruption budget").await;
    assert_eq!(world.server().count(evictions()), 1);
    assert_eq!(world.status("low").await.phase, Phase::Running);

    // Once one worker is gone the other is of no use, whatever the budget says.
    world.budget("low", 1).await;
    world.until_attempt_runs("high", 1).await;
    stall.lift();
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn no_one_is_evicted_until_the_preemptors_nomination_is_stored() {
    let world = World::full().await;
    let writes = Match::writes().resource("gpujobs/status").name("high");
    let broken = world.server().inject(writes, Fault::InternalError);
    world
        .submit("high", json!({"gpus": 8, "priority": 1}))
        .await;
    sleep(Duration::from_secs(30)).await;
    assert!(broken.hits() > 0);
    world
        .api::<GpuJob>()
        .delete("high", &DeleteParams::default())
        .await
        .unwrap();
    sleep(Duration::from_secs(600)).await;
    assert_eq!(world.server().count(evictions()), 0);
    assert_eq!(world.finish("low").await.attempt, Some(1));
    world.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_write_of_a_preemption_evicts_once_and_starts_the_preemptor() {
    for writes in 1.. {
        let mut world = World::full().await;
        sleep(Duration::from_secs(10)).await;
        world.connection().cut_off_after(writes);
        world
            .submit("high", json!({"gpus": 8, "priority": 1}))
            .await;
        sleep(Duration::from_secs(20)).await;
        let crashed = world.connection().is_partitioned();
        world.kill_operator().await;
        world.start_operator();
        let attempt = world.finish("high").await.attempt;
        assert!(attempt <= Some(2), "after write {writes}");
        let status = world.finish("low").await;
        assert_eq!(
            (status.attempt, status.restarts.unwrap_or(0)),
            (Some(2), 0),
            "after write {writes}"
        );
        assert!(world.was_preempted("low").await, "after write {writes}");
        assert_eq!(status.preemptions, Some(1), "after write {writes}");
        world.close().await;
        if !crashed {
            assert!(
                writes > 7,
                "a hold, two evictions, and the preemptor's start"
            );
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_minimum_runtime_counts_from_the_binding_across_a_restart() {
    let mut world = World::full().await;
    world.queue("default", json!({"minRuntime": "10m"})).await;
    world
        .submit("high", json!({"gpus": 8, "priority": 1}))
        .await;
    sleep(Duration::from_secs(590)).await;
    world.kill_operator().await;
    world.start_operator();
    sleep(Duration::from_secs(5)).await;
    assert_eq!(world.server().count(evictions()), 0);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(world.server().count(evictions()), 2);
    eventually("the preemptor's pod", async || {
        world.pods("high").await.pop()
    })
    .await;
    world.close().await;
}
