//! The error of a reconcile or of a manager's task.

use std::any::Any;
use std::fmt;
use std::time::Duration;

use tower::BoxError;

/// The result of a reconcile or of a manager's task.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a reconcile or a task failed. `?` turns any error, or a string, into one.
///
/// A failed reconcile is tried again after a backoff, unless its error is
/// [terminal](Self::terminal) or [names a delay](Self::retry_after).
pub struct Error {
    cause: BoxError,
    pub(crate) next_try: NextTry,
}

/// When a failed key runs again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NextTry {
    Backoff,
    After(Duration),
    Never,
}

impl Error {
    /// An error that trying again cannot cure. The object waits for its next change.
    pub fn terminal(cause: impl Into<Self>) -> Self {
        Self {
            next_try: NextTry::Never,
            ..cause.into()
        }
    }

    /// An error whose key is tried again after `delay`, whatever the rate limiter would say.
    pub fn retry_after(cause: impl Into<Self>, delay: Duration) -> Self {
        Self {
            next_try: NextTry::After(delay),
            ..cause.into()
        }
    }

    /// Whether the key will not be tried again.
    pub fn is_terminal(&self) -> bool {
        self.next_try == NextTry::Never
    }

    /// The cause, for code that needs a [`std::error::Error`]. This type cannot be one itself,
    /// since it converts from all of them.
    pub fn into_inner(self) -> Box<dyn std::error::Error + Send + Sync> {
        self.cause
    }

    /// The error inside, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }
}

impl<E: Into<BoxError>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self {
            cause: cause.into(),
            next_try: NextTry::Backoff,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&*self.cause))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An error and its causes on one line, without the causes that it already quotes.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(kube_client::Error::Api(status)) => {
            return format!("{} ({} {})", status.message, status.code, status.reason);
        }
        // Each layer of the client adds one of these, which says nothing.
        Some(kube_client::Error::Service(cause)) => return describe(&**cause),
        _ => {}
    }
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// What a caught panic said.
pub(crate) fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let message = owned.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("panicked: {}", message.unwrap_or("no message"))
}
