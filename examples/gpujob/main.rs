//! Runs the real operator on a small GPU cluster inside this process, and shows what becomes of
//! some jobs.
//!
//! ```text
//! cargo run --example gpujob
//! cargo run --example gpujob -- --dashboard
//! cargo run --example gpujob -- -f my-jobs.yaml
//! cargo run --example gpujob -- --kubeconfig ~/.kube/config -f my-jobs.yaml
//! ```

mod busy;
mod cluster;
mod follow;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use gpu_types::GpuJob;
use gpu_types::manifest::{self, Document};
use reconcile_core::Watch;

use crate::cluster::Cluster;

/// Runs the GpuJob operator on a simulated cluster, and shows what becomes of some jobs.
#[derive(Parser, Default)]
#[command(name = "gpujob")]
struct Arguments {
    /// Run the manifests in this file (- is standard input) instead of the built-in jobs. Nodes
    /// among them replace the built-in nodes.
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Use this kubeconfig's real cluster: install the definitions if they are missing, and run the
    /// jobs there for real.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Show `gpuctl dashboard` on a busy simulated cluster, until Ctrl-C.
    #[arg(long, conflicts_with_all = ["files", "kubeconfig"])]
    dashboard: bool,

    /// The dashboard's port on 127.0.0.1; 0 is any.
    #[arg(long, requires = "dashboard")]
    port: Option<u16>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let filter =
        tracing_subscriber::EnvFilter::try_from_default_env().unwrap_or_else(|_| "error".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .init();
    match run(Arguments::parse(), &mut io::stdout()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: Arguments, out: &mut (impl Write + Send)) -> Result<()> {
    if arguments.dashboard {
        let port = arguments.port.map(|it| format!("--port={it}"));
        return busy::run(port.as_deref().as_slice(), out).await;
    }
    let (jobs, others): (Vec<_>, Vec<_>) = read(&arguments.files)?
        .into_iter()
        .partition(|document| document.kind() == "GpuJob");
    ensure!(
        !jobs.is_empty(),
        "there is no GpuJob in the input: examples/gpujob/jobs.yaml shows some"
    );
    let cluster = match &arguments.kubeconfig {
        Some(kubeconfig) => Cluster::real(kubeconfig, &others, out).await?,
        None => Cluster::simulated(&others, out).await?,
    };

    let mut manager = cluster.manager();
    gpujob_operator::install(&mut manager, Default::default());
    let watched = manager.informer::<GpuJob>(Watch::all());
    let (mut submitted, mut refusals, mut shown) = (Vec::new(), 0, Ok(()));
    let story = async {
        watched.synced().await;
        for job in &jobs {
            match cluster.create(job).await {
                Ok(key) => submitted.push(key),
                Err(refusal) => {
                    shown = writeln!(out, "refused: {refusal}\n");
                    refusals += 1;
                }
            }
        }
        tokio::select! {
            result = follow::follow(&watched, &submitted, cluster.patience(), out) => shown = result,
            _ = tokio::signal::ctrl_c(), if arguments.kubeconfig.is_some() => {}
        }
        if arguments.files.is_empty() {
            cluster.remove(&submitted).await;
        }
    };
    manager.run_until(story).await?;
    shown?;
    ensure!(
        refusals == 0,
        "{refusals} of {} jobs were refused",
        jobs.len()
    );
    Ok(())
}

fn read(files: &[PathBuf]) -> Result<Vec<Document>> {
    if files.is_empty() {
        return Ok(manifest::parse("jobs.yaml", include_str!("jobs.yaml"))?);
    }
    let mut documents = Vec::new();
    for file in files {
        documents.extend(manifest::parse(
            &file.display().to_string(),
            &manifest::read_text(file)?,
        )?);
    }
    Ok(documents)
}
