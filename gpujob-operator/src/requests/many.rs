//! Sends a request for each pod of a gang, several at once.

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::Error;

/// How many of one gang's requests are in flight at once.
pub(super) const IN_FLIGHT: usize = 32;

/// The first error among many requests.
pub(crate) struct Interrupted {
    pub error: Error,
    /// The item whose request it was.
    pub item: usize,
    /// Whether some of the others succeeded.
    pub progressed: bool,
}

impl From<Error> for Interrupted {
    fn from(error: Error) -> Self {
        Self {
            error,
            item: 0,
            progressed: false,
        }
    }
}

impl From<Interrupted> for Error {
    fn from(failure: Interrupted) -> Self {
        failure.error
    }
}

/// Sends the request for each item until one fails. Those in flight are then awaited, not dropped,
/// so that their outcome is known.
pub(crate) async fn for_each<F>(
    items: impl IntoIterator<Item = usize>,
    send: impl Fn(usize) -> F,
) -> Result<(), Interrupted>
where
    F: Future<Output = Result<(), Error>>,
{
    let send = |item| send(item).map(move |result| result.map_err(|error| (item, error)));
    let mut items = items.into_iter();
    let mut in_flight: FuturesUnordered<_> = items.by_ref().take(IN_FLIGHT).map(&send).collect();
    let (mut first_error, mut progressed) = (None, false);
    while let Some(result) = in_flight.next().await {
        progressed |= result.is_ok();
        first_error = first_error.or(result.err());
        if first_error.is_none() {
            in_flight.extend(items.next().map(&send));
        }
    }
    first_error.map_or(Ok(()), |(item, error)| {
        Err(Interrupted {
            error,
            item,
            progressed,
        })
    })
}
