//! Opens the user's browser without the token on its command line, which the machine's other users can read.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use tempfile::TempPath;
use tokio::sync::Notify;

use crate::{output, signals};

/// How long a browser has to start and read the redirect.
const PATIENCE: Duration = Duration::from_secs(30);

/// Sends a browser to `link`, by a file that is deleted once the page is `visited`.
///
/// It ends when the process is told to. A signal that killed the process would leave the file behind.
pub async fn open_until_signal(link: &str, visited: &Notify) -> anyhow::Result<()> {
    let signal = signals::ending().context("cannot listen for signals")?;
    let opened = async {
        if let Err(error) = open(link, visited).await {
            output::note(format_args!("open the link yourself: {error:#}"));
        }
        std::future::pending().await
    };
    tokio::select! {
        _ = signal => Ok(()),
        never = opened => never,
    }
}

async fn open(link: &str, visited: &Notify) -> anyhow::Result<()> {
    let file = redirect(link).context("cannot write a file for the browser")?;
    let path = file.to_path_buf();
    let started = tokio::task::spawn_blocking(|| open::that_detached(path)).await?;
    started.context("no browser starts")?;
    (tokio::time::timeout(PATIENCE, visited.notified()).await).or_else(|_| {
        anyhow::bail!("no browser has come; one in a sandbox, such as a snap, cannot read the file that leads here")
    })
}

/// A page that leads to `link`, with mode 0600. The link needs no escaping: its namespace is an object's name.
fn redirect(link: &str) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    let mut file = (builder.prefix("gpuctl-dashboard-").suffix(".html")).tempfile()?;
    writeln!(
        file,
        r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open the dashboard</a>"#
    )?;
    Ok(file.into_temp_path())
}
