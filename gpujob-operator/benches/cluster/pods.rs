//! Waiting pods, bound in turn by ready-made Bindings, by kube-scheduler and by the operator.

use std::time::Instant;

use anyhow::Result;
use gpu_types::names::SCHEDULER;

use crate::Target::{AtLeast, AtMost};
use crate::objects::{self, GPUS_A_NODE};
use crate::program::{Program, Usage};
use crate::real::{Cluster, NODES};
use crate::{Options, Spread, verdict};

const PODS: usize = 5000;

#[derive(Clone, Copy, PartialEq)]
enum Binder {
    ReadyMade,
    KubeScheduler,
    Operator,
}

struct Sample {
    seconds: f64,
    usage: Usage,
    writes: String,
}

pub async fn run(options: &Options) -> Result<()> {
    println!("\n{PODS} waiting one-GPU pods on {NODES} nodes, from the program's start");
    let binders = [
        ("ready-made", Binder::ReadyMade),
        ("kube-scheduler", Binder::KubeScheduler),
        ("the operator", Binder::Operator),
    ];
    let mut samples = [const { Vec::new() }; 3];
    for _ in 0..options.rounds {
        for ((_, binder), samples) in binders.iter().zip(&mut samples) {
            samples.push(trial(*binder, options).await?);
        }
    }
    let figures = |figure: fn(&Sample) -> f64| samples.each_ref().map(|it| Spread::of(it, figure));
    let rate = figures(|it| PODS as f64 / it.seconds);
    let cpu = figures(|it| it.usage.cpu_seconds * 1e3 / PODS as f64);
    let memory = figures(|it| it.usage.peak_megabytes);
    for (at, (name, binder)) in binders.iter().enumerate() {
        print!("  {name:<15} {} pods/s", rate[at]);
        if *binder != Binder::ReadyMade {
            print!("; {:.2} ms of CPU a pod; {:.1} MB", cpu[at], memory[at]);
        }
        println!("\n  {:<15} wrote {}", "", samples[at][0].writes);
    }
    let against =
        |figures: &[Spread; 3], other: usize| figures[2].median() / figures[other].median();
    verdict(
        "rate against kube-scheduler's",
        against(&rate, 1),
        AtLeast(4.0),
    );
    verdict("rate against the ceiling", against(&rate, 0), AtLeast(0.7));
    verdict(
        "CPU against kube-scheduler's",
        against(&cpu, 1),
        AtMost(0.1),
    );
    verdict("memory against its", against(&memory, 1), AtMost(0.25));
    Ok(())
}

async fn trial(binder: Binder, options: &Options) -> Result<Sample> {
    let cluster = Cluster::start().await?;
    let (client, kubeconfig) = (&cluster.client, cluster.plane.kubeconfig());
    let name = |number| format!("pod-{number:05}");
    let scheduler = match binder {
        Binder::KubeScheduler => "default-scheduler",
        _ => SCHEDULER,
    };
    objects::for_each(PODS, async |number| {
        let pod = objects::pod(&name(number), scheduler, 1);
        objects::post(client, objects::PODS, &pod).await.map(drop)
    })
    .await?;
    let before = cluster.writes().await?;
    let all_bound = cluster.await_bindings(PODS).await?;

    let start = Instant::now();
    let program = match binder {
        Binder::ReadyMade => None,
        Binder::KubeScheduler => Some(Program::kube_scheduler(kubeconfig)?),
        Binder::Operator => Some(Program::operator(&options.operator, kubeconfig)?),
    };
    let (end, usage) = match program {
        Some(mut program) => {
            let end = program.until(async { all_bound.await? }).await?;
            // What it does about the last pods counts too.
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            (end, program.usage()?)
        }
        None => {
            let bind = async |it| objects::bind(client, &name(it), it / GPUS_A_NODE).await;
            objects::for_each(PODS, bind).await?;
            (all_bound.await??, Usage::default())
        }
    };
    cluster.verify(PODS).await?;
    Ok(Sample {
        seconds: (end - start).as_secs_f64(),
        usage,
        writes: cluster.writes_since(&before).await?,
    })
}
