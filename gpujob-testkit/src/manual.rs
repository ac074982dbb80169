//! Reads the commands that the manual gives, so that tests can follow it.

use std::fs;

use crate::repository;

/// The `sh` blocks under a second-level heading of a page, as one script.
///
/// # Panics
/// If the page has no such block.
pub fn commands(page: &str, heading: &str) -> String {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let mut sections = text.split("\n## ");
    let section = sections.find(|it| it.lines().next() == Some(heading));
    let blocks = section.unwrap_or_default().split("```sh\n").skip(1);
    let script = String::from_iter(blocks.filter_map(|rest| rest.split("```").next()));
    assert!(!script.is_empty(), "{page} has no commands under {heading}");
    script
}
