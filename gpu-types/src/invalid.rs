//! The error for a resource that cannot be honoured as written.

use crate::Span;

/// What the definitions' rules say of a limit of no time at all.
pub(crate) const ZERO_LIMIT: &str = "nothing can run in no time: state a longer limit, or none";

/// What they say of a checkpoint interval of no time at all.
pub(crate) const ZERO_INTERVAL: &str =
    "nothing can be saved in no time: state a longer interval, or none";

/// A field that cannot be honoured, with the cause and the remedy.
///
/// It does not name the object: whoever reports it does, or writes it into the object's status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
#[non_exhaustive]
pub struct Invalid {
    /// The path of the field, such as `spec.env[2].name`.
    pub field: String,
    /// What is wrong with it, and what to do.
    pub problem: String,
}

impl Invalid {
    pub(crate) fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
        }
    }
}

/// Fails with `problem` at `field` if `wrong`.
pub(crate) fn refuse_if(wrong: bool, field: &str, problem: &str) -> Result<(), Invalid> {
    if wrong {
        Err(Invalid::new(field, problem))
    } else {
        Ok(())
    }
}

/// Fails unless `span`, if there is one, is a length of time.
pub(crate) fn check_span(field: &str, span: Option<&Span>) -> Result<(), Invalid> {
    match span.map(Span::get) {
        Some(Err(error)) => Err(Invalid::new(field, error.to_string())),
        _ => Ok(()),
    }
}

/// As [`check_span`], for a time limit.
pub(crate) fn check_limit(field: &str, span: Option<&Span>) -> Result<(), Invalid> {
    check_above_zero(field, span, ZERO_LIMIT)
}

/// As [`check_span`], and fails with `problem` for no time at all.
pub(crate) fn check_above_zero(
    field: &str,
    span: Option<&Span>,
    problem: &str,
) -> Result<(), Invalid> {
    check_span(field, span)?;
    let zero = span.is_some_and(|span| span.get().is_ok_and(|length| length.is_zero()));
    refuse_if(zero, field, problem)
}
