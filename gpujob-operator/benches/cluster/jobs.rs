//! GpuJobs, started in turn by their unavoidable writes alone and by the operator.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gpu_types::{GpuJob, Worker};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::objects::{self, GPUS_A_NODE, JOBS, PODS, SERVICES};
use crate::program::Program;
use crate::real::{Cluster, NODES};
use crate::{Options, Spread, print_ratio};

/// No worker starts here, which the operator reports five seconds after its binding.
const LATE_WRITES: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Load {
    title: &'static str,
    jobs: usize,
    workers: usize,
    job: fn(usize, usize) -> Value,
    /// Whether the jobs are there before the clock and the operator start.
    waiting: bool,
}

const LOADS: [Load; 4] = [
    Load {
        title: "One job of 1,024 workers, from its submission",
        jobs: 1,
        workers: 1024,
        job: objects::job,
        waiting: false,
    },
    Load {
        title: "A burst of 2,000 one-worker jobs, from the first submission",
        jobs: 2000,
        workers: 1,
        job: objects::job,
        waiting: false,
    },
    Load {
        title: "The same jobs found waiting, from the program's start",
        jobs: 2000,
        workers: 1,
        job: objects::job,
        waiting: true,
    },
    Load {
        title: "A burst of 2,000 one-worker jobs of which no two are alike",
        jobs: 2000,
        workers: 1,
        job: objects::unlike_job,
        waiting: false,
    },
];

struct Sample {
    seconds: f64,
    writes: String,
}

pub async fn run(options: &Options) -> Result<()> {
    for load in LOADS {
        println!("\n{}, on {NODES} nodes", load.title);
        let (mut alone, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..options.rounds {
            alone.push(trial(load, None).await?);
            ours.push(trial(load, Some(options)).await?);
        }
        let [alone, ours] = [("writes alone", alone), ("the operator", ours)].map(|(name, all)| {
            let seconds = Spread::of(&all, |it| it.seconds);
            println!("  {name:<15} {seconds:.2} s; wrote {}", all[0].writes);
            seconds.median()
        });
        print_ratio("time against the writes'", ours / alone);
    }
    Ok(())
}

async fn trial(load: Load, operator: Option<&Options>) -> Result<Sample> {
    let cluster = Cluster::start().await?;
    let (client, pods) = (&cluster.client, load.jobs * load.workers);
    let submit = async |number| objects::submit(client, &(load.job)(number, load.workers)).await;
    let submit_all = || objects::for_each(load.jobs, async |it| submit(it).await.map(drop));
    let start_operator = || {
        let start = |it: &Options| Program::operator(&it.operator, cluster.plane.kubeconfig());
        operator.map(start).transpose()
    };
    let (mut program, mut found) = (None, Vec::new());
    if load.waiting {
        submit_all().await?;
        let jobs = Api::<GpuJob>::default_namespaced(client.clone());
        found = jobs.list(&Default::default()).await?.items;
    } else {
        program = start_operator()?;
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    let before = cluster.writes().await?;
    let all_bound = cluster.await_bindings(pods).await?;

    let start = Instant::now();
    match (operator, load.waiting) {
        (Some(_), true) => program = start_operator()?,
        (Some(_), false) => submit_all().await?,
        (None, _) => {
            objects::for_each(load.jobs, async |number| match found.get(number) {
                Some(job) => start_by_hand(client, job, number).await,
                None => start_by_hand(client, &submit(number).await?, number).await,
            })
            .await?;
        }
    }
    let end = match &mut program {
        Some(program) => program.until(async { all_bound.await? }).await?,
        None => all_bound.await??,
    };
    if program.is_some() {
        tokio::time::sleep(LATE_WRITES).await;
    }
    let writes = cluster.writes_since(&before).await?;
    drop(program);
    cluster.verify(pods).await?;
    Ok(Sample {
        seconds: (end - start).as_secs_f64(),
        writes,
    })
}

/// A status with nothing but the placement, a Service for a gang, the pods, and their Bindings.
async fn start_by_hand(client: &Client, job: &GpuJob, number: usize) -> Result<()> {
    let workers = job.spec.workers as usize;
    let node = |rank| (number * workers + rank) / GPUS_A_NODE;
    let nodes = (0..workers).step_by(GPUS_A_NODE).map(node);
    let nodes: Vec<_> = nodes.map(objects::node_name).collect();
    let status = json!({"status": {"placement": nodes.join(",")}});
    objects::patch(
        client,
        &format!("{JOBS}/{}/status", job.name_any()),
        &status,
    )
    .await?;
    if workers > 1 {
        let spec = json!({"clusterIP": "None", "selector": {"job": job.name_any()}});
        let service = json!({"metadata": {"name": job.name_any()}, "spec": spec});
        objects::post(client, SERVICES, &service).await?;
    }
    let pods = (0..job.spec.workers).map(|rank| job.worker_pod(Worker::new(rank, 1)));
    let pods = pods.collect::<Result<Vec<_>, _>>()?;
    let create = async |rank: usize| objects::post(client, PODS, &pods[rank]).await.map(drop);
    objects::for_each(workers, create).await?;
    objects::for_each(workers, async |rank| {
        let name = pods[rank].metadata.name.as_deref();
        objects::bind(client, name.context("a pod has no name")?, node(rank)).await
    })
    .await
}
