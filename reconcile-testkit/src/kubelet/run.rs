//! The script that says what a simulated pod's containers do.

use std::collections::BTreeMap;
use std::time::Duration;

/// What the containers of one pod do.
///
/// Init containers succeed at once and sidecars run until the others have ended, unless
/// [`container`](Self::container) names them. The pod's `restartPolicy` is honoured, so only a pod
/// that says `Never` or `OnFailure` can finish.
///
/// ```
/// use std::time::Duration;
/// use reconcile_testkit::Run;
///
/// let run = Run::succeed_after(Duration::from_secs(3600))
///     .starts_in(Duration::from_secs(20))
///     .container("logger", Run::forever());
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Run {
    /// When after its start a container exits, and with which code.
    pub(super) exit: Option<(Duration, i32)>,
    pub(super) starts_in: Duration,
    pub(super) stops_in: Duration,
    pub(super) containers: BTreeMap<String, Run>,
}

impl Run {
    /// Runs until the pod is deleted, or [`Kubelets::exit`](crate::Kubelets::exit) ends it.
    pub fn forever() -> Self {
        Self::default()
    }

    /// Runs for this long, then exits with code 0.
    pub fn succeed_after(duration: Duration) -> Self {
        Self::exit_after(duration, 0)
    }

    /// Runs for this long, then exits with `code`.
    pub fn exit_after(duration: Duration, code: i32) -> Self {
        Self {
            exit: Some((duration, code)),
            ..Self::default()
        }
    }

    /// Waits this long before it starts, as for pulling an image. The default is not at all.
    pub fn starts_in(self, starts_in: Duration) -> Self {
        Self { starts_in, ..self }
    }

    /// Takes this long to stop when the pod is deleted or passes its deadline, and then exits with 143;
    /// or with 137 at the end of the grace period, if that comes first. The default is no time.
    pub fn stops_in(self, stops_in: Duration) -> Self {
        Self { stops_in, ..self }
    }

    /// Gives the container of this name, if the pod has one, a script of its own.
    pub fn container(mut self, name: &str, run: Run) -> Self {
        self.containers.insert(name.into(), run);
        self
    }
}
