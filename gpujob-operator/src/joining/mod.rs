//! The two ways in which pods come to this scheduler without naming it, and the record of who submitted them.

pub(crate) mod other_names;
mod submitter;
pub(crate) mod webhook;
