//! What the API server's errors mean for the next step.

use kube::Error;

/// What the API server said, if asking again would get the same answer.
pub(crate) fn refusal(error: &Error) -> Option<&str> {
    match error {
        Error::Api(status) if [400, 403, 404, 413, 422].contains(&status.code) => {
            Some(&status.message)
        }
        _ => None,
    }
}

/// Counts these answers of the API server as success.
pub(crate) fn allow<T>(codes: &[u16], answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(Error::Api(status)) if codes.contains(&status.code) => Ok(None),
        answer => answer.map(Some),
    }
}

/// An object that is not found needs nothing more done to it.
pub(crate) fn unless_gone<T>(answer: Result<T, Error>) -> Result<(), Error> {
    allow(&[404], answer).map(drop)
}

/// The error without the client's wrapping.
pub(crate) fn explain(error: &Error) -> String {
    match error {
        Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
