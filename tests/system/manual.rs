//! The manual's links, its runbook, and the commands that only CI can follow.

use std::fs;
use std::path::{Path, PathBuf};

use gpujob_testkit::{manual, repository};

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// The pages in a folder, and with `deep` in those below it.
fn pages(folder: &Path, deep: bool) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let found = entries.flat_map(|path| match path.is_dir() {
        true if deep => pages(&path, deep),
        _ => vec![path],
    });
    found
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
        .collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page)
        .unwrap()
        .split("```")
        .step_by(2)
        .collect()
}

/// The fragments that lead to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = words.replace(|it: char| !it.is_alphanumeric() && !"-_ ".contains(it), "");
        kept.replace(' ', "-")
    };
    prose(page)
        .lines()
        .filter(|it| it.starts_with('#'))
        .map(anchor)
        .collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let docs = pages(&repository().join("docs"), true);
    let (mut linked, mut broken) = (Vec::new(), Vec::new());
    for page in docs.iter().chain(&pages(repository(), false)) {
        let text = prose(page);
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next());
        for link in links.filter(|it| !it.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                file => page.parent().unwrap().join(file),
            };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).contains(&anchor.into())
            {
                broken.push(format!("{}: {link}", page.display()));
            } else if !file.is_empty() {
                linked.push(target.canonicalize().unwrap());
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    for page in docs {
        assert!(
            linked.contains(&page.canonicalize().unwrap()),
            "nothing links to {page:?}"
        );
    }
}

#[test]
fn the_runbook_has_an_entry_for_each_alert() {
    let [alerts, runbook] = [
        "deploy/monitoring/alerts.yaml",
        "docs/administrators/runbook.md",
    ]
    .map(read);
    let alerts = Vec::from_iter(
        alerts
            .lines()
            .filter_map(|it| it.trim().strip_prefix("- alert: ")),
    );
    let entries = Vec::from_iter(runbook.lines().filter_map(|it| it.strip_prefix("## ")));
    assert!(!alerts.is_empty());
    assert_eq!(entries, alerts);
}

/// A test cannot run the tests, so CI does.
#[test]
fn ci_follows_the_contributors_quick_start() {
    let ci = read(".ci/run");
    for command in manual::commands("docs/contributors/README.md", "Quick start").lines() {
        assert!(ci.contains(&format!("\nstep {command}\n")), "{command}");
    }
}
