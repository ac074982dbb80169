//! The text summary and the web page.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::{example, on_examples, simulate};
use crate::{Ran, gpuctl, into_closed_pipe, left_out};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)><!--\u{1b}[2J{script}";

/// The page for 10,000 tasks, the first of which has a hostile name.
fn page(folder: &TempDir) -> String {
    let names = (0..10_000).map(|n| {
        if n == 0 {
            HOSTILE.into()
        } else {
            format!("task-{n}")
        }
    });
    let rows = names
        .zip(0..)
        .map(|(name, n)| format!("{name},1,1,1,{n},{}\n", n + 5));
    let header = "name,cpu_milli,memory_mib,num_gpu,creation_time,deletion_time\n";
    fs::write(
        folder.path().join("tasks.csv"),
        header.to_owned() + &String::from_iter(rows),
    )
    .unwrap();
    fs::write(folder.path().join("nodes.csv"), example("nodes.csv")).unwrap();
    let ran =
        Ran::new(gpuctl("simulate -f nodes.csv tasks.csv --report page.html").current_dir(folder));
    assert_eq!(ran.code, Some(0), "{ran:?}");
    fs::read_to_string(folder.path().join("page.html")).unwrap()
}

#[test]
fn the_manual_shows_what_the_example_prints() {
    let ran = Ran::new(&mut on_examples("-f cluster.yaml -f jobs.yaml"));
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    let manual = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../docs/administrators/simulate.md"
    ));
    assert!(
        manual
            .unwrap()
            .contains(&format!("```text\n{}```", ran.stdout)),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let tasks = format!("name,cpu_milli,memory_mib,num_gpu\n{HOSTILE},1,1,1\n");
    let printed = simulate(&[("tasks.csv", tasks)], "").stdout;
    assert!(
        printed.contains(r"<!--\u{1b}[2J") && !printed.contains('\u{1b}'),
        "{printed}"
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    for format in ["table", "json"] {
        let ran = into_closed_pipe(&mut on_examples(&format!(
            "-f nodes.csv tasks.csv -o {format}"
        )));
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn a_report_that_cannot_be_written_or_would_replace_an_input_is_refused() {
    let files = ["nodes.csv", "tasks.csv"].map(|name| (name, example(name)));
    for (path, cause) in [
        ("absent/page.html", "cannot write"),
        ("./tasks.csv", "also an input"),
    ] {
        let ran = simulate(&files, &format!("-o json --report {path}"));
        ran.fails_with(&[path, cause]);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn the_page_holds_every_job_and_no_markup_of_theirs() {
    let page = page(&TempDir::new().unwrap());
    let (_, data) = page.split_once(r#"type="application/json">"#).unwrap();
    let (data, _) = data.split_once('<').unwrap();
    let data: serde_json::Value = serde_json::from_str(data).unwrap();
    assert_eq!(data["jobs"][0]["name"], HOSTILE);
    assert_eq!(data["jobs"][9999]["attempts"][0]["end"], 10_004);
    assert!(page.contains("default-src 'none'") && !page.contains("://"));
}

#[test]
fn a_browser_draws_the_page_with_names_as_text_and_only_the_rows_in_view() {
    let installed = |name: &&str| {
        Command::new(name)
            .arg("--version")
            .output()
            .is_ok_and(|o| o.status.success())
    };
    let Some(browser) = ["chromium", "chromium-browser", "google-chrome"]
        .into_iter()
        .find(installed)
    else {
        assert!(std::env::var_os("CI").is_none(), "CI must install chromium");
        return left_out("the report in a browser: chromium is not installed");
    };
    let folder = TempDir::new().unwrap();
    page(&folder);
    // Chromium's sandbox refuses to run as root.
    let root = Ran::new(Command::new("id").arg("-u")).stdout.trim() == "0";
    let ran = Ran::new(
        Command::new(browser)
            .args([
                "--headless",
                "--disable-gpu",
                "--no-first-run",
                "--dump-dom",
            ])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
            ])
            .args(root.then_some("--no-sandbox"))
            .arg(format!(
                "--user-data-dir={}/profile",
                folder.path().display()
            ))
            .arg(folder.path().join("page.html")),
    );
    let (body, _) = ran.stdout.split_once("<script id=").expect(&ran.stderr);
    assert!(
        body.contains(r#"<output id="count">10,000 of 10,000</output>"#),
        "{body}"
    );
    assert!(
        body.contains(r#"class="name">default/&lt;/script&gt;&lt;img src=x"#),
        "{body}"
    );
    assert_eq!(body.matches(r#"class="row""#).count(), 20);
}
