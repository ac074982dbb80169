//! Joins this process's terminal, or its pipes, to a command in a container.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use crossterm::terminal;
use futures::SinkExt;
use gpu_types::{cluster::Pod, names};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::Api;
use kube::api::{AttachParams, TerminalSize};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};

use crate::cluster::Cluster;

/// How often the terminal's size is looked at.
const RESIZE_POLL: Duration = Duration::from_millis(200);

/// The script that starts a shell. Its argument is the type of the terminal.
const LOGIN: &str = r#"export TERM="$1"; command -v bash >/dev/null && exec bash; exec sh"#;

/// While it exists, keys go to the container as they are typed.
struct RawMode;

impl RawMode {
    fn enter() -> anyhow::Result<Self> {
        terminal::enable_raw_mode().context("cannot take over the terminal")?;
        Ok(Self)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        _ = terminal::disable_raw_mode();
    }
}

/// Runs `command`, or a shell, and returns its exit status.
pub async fn run(
    cluster: &Cluster,
    pod: &Pod,
    container: Option<&str>,
    command: &[String],
) -> anyhow::Result<ExitCode> {
    let is_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let kind = std::env::var("TERM").unwrap_or("xterm".into());
    let shell = ["sh", "-c", LOGIN, "sh", &kind].map(String::from);
    let command = if command.is_empty() { &shell } else { command };
    let mut parameters = AttachParams::default()
        .stdin(true)
        .tty(is_terminal)
        .stderr(!is_terminal);
    parameters.container = container
        .or(pod.annotations.get(names::WORKER_ANNOTATION))
        .map(Into::into);
    let pods = Api::<core::Pod>::default_namespaced(cluster.client().clone());
    let exec = pods.exec(&pod.name, command, &parameters);
    let mut process = crate::jobs::upgraded(cluster, "exec", exec).await?;

    let _raw = is_terminal.then(RawMode::enter).transpose()?;
    let (input, sizes) = (process.stdin(), process.terminal_size());
    let (out, err, status) = (process.stdout(), process.stderr(), process.take_status());
    let feed = async {
        if let Some(mut input) = input {
            _ = io::copy(&mut io::stdin(), &mut input).await;
            _ = input.shutdown().await;
        }
    };
    let resize = async {
        let (mut sizes, mut last) = (sizes?, None);
        loop {
            if let Ok(size @ (width, height)) = terminal::size()
                && last.replace(size) != Some(size)
            {
                sizes.send(TerminalSize { width, height }).await.ok()?;
            }
            tokio::time::sleep(RESIZE_POLL).await;
        }
    };
    let ended = async {
        let status = async { status?.await };
        tokio::join!(show(out, io::stdout()), show(err, io::stderr()), status).2
    };
    let attend = async {
        let ((), _): (_, Option<()>) = tokio::join!(feed, resize);
        std::future::pending().await
    };
    let status = tokio::select! {
        status = ended => status,
        never = attend => never,
    };
    exit_code(status, &pod.name)
}

/// What nobody reads any more is still taken, so that the command can end.
async fn show(from: Option<impl AsyncRead + Unpin>, mut to: impl AsyncWrite + Unpin) {
    if let Some(mut from) = from
        && io::copy(&mut from, &mut to).await.is_err()
    {
        _ = io::copy(&mut from, &mut io::sink()).await;
    }
}

fn exit_code(status: Option<Status>, pod: &str) -> anyhow::Result<ExitCode> {
    let Some(status) = status else {
        bail!("the connection to pod {pod} was lost");
    };
    if status.status.as_deref() == Some("Success") {
        return Ok(ExitCode::SUCCESS);
    }
    let mut causes = status.details.iter().flat_map(|it| &it.causes).flatten();
    let exit = causes.find(|it| it.reason.as_deref() == Some("ExitCode"));
    match exit.and_then(|it| it.message.as_ref()?.parse::<u8>().ok()) {
        Some(code) => Ok(code.into()),
        None => bail!(
            "cannot run it in pod {pod}: {}",
            status.message.unwrap_or_default()
        ),
    }
}
