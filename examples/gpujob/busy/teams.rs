//! The teams, their queues, and the jobs that they keep submitting.

use std::time::Duration;

use anyhow::Result;
use gpu_types::{GpuJob, GpuQueue, names};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use reconcile_testkit::Run;
use serde_json::{from_value, json};

use super::machines::{A100, H100};

/// It has a queue and a namespace of its name.
pub struct Team {
    pub name: &'static str,
    parent: &'static str,
    pub guarantee: u32,
    /// How many cards its running and waiting jobs want together, on average.
    pub demand: u32,
    pub users: &'static [&'static str],
    pub gpu_type: &'static str,
    /// What it runs: a name, the workers, and the cards of each.
    jobs: &'static [(&'static str, u32, u32)],
}

#[rustfmt::skip]
pub const TEAMS: [Team; 6] = [
    Team { name: "language", parent: "research", guarantee: 224, demand: 290, users: &["ada", "bo", "chen"], gpu_type: H100,
        jobs: &[("pretrain", 6, 8), ("pretrain", 12, 8), ("finetune", 2, 8), ("distill", 3, 8)] },
    Team { name: "vision", parent: "research", guarantee: 112, demand: 140, users: &["dana", "eli"], gpu_type: H100,
        jobs: &[("diffusion", 4, 8), ("segment", 1, 8), ("detect", 1, 4)] },
    Team { name: "speech", parent: "research", guarantee: 96, demand: 56, users: &["femi", "gus"], gpu_type: H100,
        jobs: &[("transcribe", 1, 4), ("vocoder", 1, 8), ("align", 1, 2)] },
    Team { name: "ranking", parent: "product", guarantee: 96, demand: 110, users: &["hana", "ivo"], gpu_type: A100,
        jobs: &[("retrain", 2, 8), ("embed", 1, 4), ("backfill", 3, 8)] },
    Team { name: "safety", parent: "product", guarantee: 80, demand: 52, users: &["jun"], gpu_type: A100,
        jobs: &[("evaluate", 1, 2), ("classifier", 1, 8), ("annotate", 1, 4)] },
    Team { name: "sandbox", parent: "", guarantee: 16, demand: 30, users: &["kai", "lena", "mo"], gpu_type: A100,
        jobs: &[(NOTEBOOK, 1, 1), (NOTEBOOK, 1, 4), ("experiment", 1, 2)] },
];

/// The jobs whose cards are idle.
pub const NOTEBOOK: &str = "notebook";
/// How many seconds a job runs for, unless it crashes.
const RUNS_FOR: &str = "example.com/runs-for";
/// Whose a pod is, for the made-up metrics.
pub const USER: &str = "example.com/user";

impl Team {
    /// The part of its usual demand that it has in some phase of its cycle, which is in radians.
    pub fn mood(&self, phase: f64) -> f64 {
        1.0 + 0.25 * (phase + f64::from(self.guarantee + self.demand)).sin()
    }

    fn job(&self, number: u32) -> Result<GpuJob> {
        let (name, workers, gpus) = self.jobs[fastrand::usize(..self.jobs.len())];
        let user = self.users[fastrand::usize(..self.users.len())];
        let seconds = fastrand::u32(60..400);
        let annotations = json!({names::submitter_key("GpuJob"): user});
        Ok(from_value(json!({
            "metadata": {"name": format!("{name}-{number}"), "namespace": self.name, "annotations": annotations},
            "spec": {
                "image": format!("{}/{name}:1", self.name),
                "command": ["torchrun", format!("{name}.py")],
                "workers": workers,
                "gpus": gpus,
                "gpuTypes": [if self.gpu_type == H100 { "H100" } else { "A100" }],
                "topology": {"preferred": "rack"},
                "timeLimit": format!("{}m", seconds / 60 + 2),
                "ttlAfterFinished": "20m",
                "template": {"metadata": {"labels": {RUNS_FOR: seconds.to_string(), USER: user}}},
            },
        }))?)
    }
}

pub async fn create(client: &Client) -> Result<()> {
    let parents = ["research", "product"].map(|it| (it, json!({})));
    let leaves = TEAMS.map(|it| {
        let parent = Some(it.parent).filter(|it| !it.is_empty());
        (
            it.name,
            json!({"parent": parent, "guarantee": {"gpu": it.guarantee.to_string()}}),
        )
    });
    for (name, spec) in parents.into_iter().chain(leaves) {
        let queue = GpuQueue::new(name, from_value(spec)?);
        Api::all(client.clone())
            .create(&PostParams::default(), &queue)
            .await?;
    }
    for Team { name, .. } in TEAMS {
        let namespace: Namespace =
            from_value(json!({"metadata": {"name": name, "labels": {names::QUEUE_LABEL: name}}}))?;
        Api::all(client.clone())
            .create(&PostParams::default(), &namespace)
            .await?;
    }
    Ok(())
}

/// What a worker does. Now and then one crashes, and its job restarts.
pub fn script(pod: &Pod) -> Run {
    let seconds = pod.labels().get(RUNS_FOR).and_then(|it| it.parse().ok());
    let length = Duration::from_secs(seconds.unwrap_or(60));
    let run = match fastrand::u8(..30) {
        0 => Run::exit_after(length / 8, 1),
        _ => Run::succeed_after(length),
    };
    run.starts_in(Duration::from_millis(500))
        .stops_in(Duration::from_secs(4))
}

/// Submits jobs whenever a team has less under way than it wants.
pub async fn work(client: &Client) -> Result<()> {
    let (mut number, mut phase) = (100, 0.0);
    loop {
        for team in &TEAMS {
            let jobs = Api::<GpuJob>::namespaced(client.clone(), team.name);
            let open = jobs.list(&ListParams::default()).await?.into_iter();
            let open =
                open.filter(|it| it.status.as_ref().is_none_or(|it| !it.phase.is_finished()));
            let mut cards: u32 = open.map(|it| it.spec.workers * it.spec.gpus).sum();
            while f64::from(cards) < f64::from(team.demand) * team.mood(phase) {
                number += 1;
                let job = jobs
                    .create(&PostParams::default(), &team.job(number)?)
                    .await?;
                cards += job.spec.workers * job.spec.gpus;
            }
        }
        phase += 0.05;
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
}
