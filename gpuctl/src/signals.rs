//! Lets a command tidy up when the process is told to end.

use std::io;
use std::process::ExitCode;

/// Waits for Ctrl-C, a hang-up or a termination, and gives the code to exit with.
///
/// It listens from the call on, and from then on none of these kills the process.
#[cfg(unix)]
pub fn ending() -> io::Result<impl Future<Output = ExitCode>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => ExitCode::from(INTERRUPTED),
            _ = terminate.recv() => ExitCode::FAILURE,
            _ = hangup.recv() => ExitCode::FAILURE,
        }
    })
}

/// Waits for Ctrl-C, from the call on, and gives the code to exit with.
#[cfg(windows)]
pub fn ending() -> io::Result<impl Future<Output = ExitCode>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        ExitCode::from(INTERRUPTED)
    })
}

/// What a shell reports for a command that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

/// Gives up `work` when the process is told to end.
pub async fn until_ending(
    work: impl Future<Output = anyhow::Result<ExitCode>>,
) -> anyhow::Result<ExitCode> {
    let ending = ending()?;
    tokio::select! {
        outcome = work => outcome,
        code = ending => Ok(code),
    }
}
