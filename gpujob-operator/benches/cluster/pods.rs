//! Waiting pods, bound in turn by ready-made Bindings, by kube-scheduler and by the operator.

use std::time::Instant;

use anyhow::Result;
use gpu_types::names::SCHEDULER;

use crate::objects::{self, GPUS_A_NODE};
use crate::program::{Program, Usage};
use crate::real::{Cluster, NODES};
use crate::{Options, Spread, print_ratio};

const PODS: usize = 5000;

#[derive(Clone, Copy)]
enum Binder {
    /// On this many connections.
    ReadyMade(usize),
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
        ("ready-made, 16", Binder::ReadyMade(16)),
        ("ready-made, 32", Binder::ReadyMade(32)),
        ("ready-made, 64", Binder::ReadyMade(64)),
        ("kube-scheduler", Binder::KubeScheduler),
        ("the operator", Binder::Operator),
    ];
    let mut samples = [const { Vec::new() }; 5];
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
        if !matches!(binder, Binder::ReadyMade(_)) {
            print!("; {:.2} ms of CPU a pod; {:.1} MB", cpu[at], memory[at]);
        }
        println!("\n  {:<15} wrote {}", "", samples[at][0].writes);
    }
    let against = |[.., theirs, ours]: &[Spread; 5]| ours.median() / theirs.median();
    let [ready_made @ .., _, ours] = &rate;
    let ceiling = ready_made.iter().map(Spread::median).fold(0.0, f64::max);
    print_ratio("rate against kube-scheduler's", against(&rate));
    print_ratio("rate against the ceiling", ours.median() / ceiling);
    print_ratio("CPU against kube-scheduler's", against(&cpu));
    print_ratio("memory against its", against(&memory));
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
    let (end, usage) = match binder {
        Binder::ReadyMade(connections) => {
            let bind = async |it| objects::bind(client, &name(it), it / GPUS_A_NODE).await;
            objects::for_each_on(connections, PODS, bind).await?;
            (all_bound.await??, Usage::default())
        }
        Binder::KubeScheduler | Binder::Operator => {
            let mut program = match binder {
                Binder::Operator => Program::operator(&options.operator, kubeconfig)?,
                _ => Program::kube_scheduler(kubeconfig)?,
            };
            let end = program.until(async { all_bound.await? }).await?;
            // What it does about the last pods counts too.
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            (end, program.usage()?)
        }
    };
    cluster.verify(PODS).await?;
    Ok(Sample {
        seconds: (end - start).as_secs_f64(),
        usage,
        writes: cluster.writes_since(&before).await?,
    })
}
