//! Which requests the dashboard answers.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use reconcile_testkit::eventually;

use super::browser::exchange;
use super::{Served, Site, browser};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn only_reads_from_its_own_page_with_the_token_are_answered() {
    let Some(site) = Site::empty().await else {
        return;
    };
    let served = site.dashboard("");
    let (port, token) = (served.port, &served.token);
    assert_ne!(*token, site.dashboard("").token);
    // Had it listened on every address, this one would be taken. Only Linux has it.
    assert!(TcpListener::bind(("127.0.0.2", port)).is_ok() || !cfg!(target_os = "linux"));
    let taken = site.run(&format!("dashboard --port {port}"));
    taken.fails_with(&["cannot listen on 127.0.0.1:", "--port"]);

    let wrong = format!("{}x", &token[..31]);
    let cases = "
        200 GET /?token=TOKEN
        200 GET /TOKEN/changes?since=0 | origin: http://127.0.0.1:PORT
        200 GET /TOKEN/app.js | host: localhost:PORT
        200 GET /?token=TOKEN | sec-fetch-site: cross-site | sec-fetch-dest: document
        403 GET /
        403 GET /?token=
        403 GET /?token=WRONG
        403 GET /?token=TOKEN0
        403 GET /app.js
        403 GET //changes?since=0
        403 GET /WRONG/changes?since=0
        403 GET /?token=TOKEN | host: rebound.example:PORT
        403 GET /?token=TOKEN | host: 127.0.0.1.rebound.example:PORT
        403 GET /?token=TOKEN | host: 127.0.0.1
        403 GET /TOKEN/changes?since=0 | origin: http://other.example
        403 GET /TOKEN/changes?since=0 | origin: http://127.0.0.1:1
        403 GET /TOKEN/changes?since=0 | origin: null
        403 GET /TOKEN/app.js | sec-fetch-site: same-site | sec-fetch-dest: script
        405 POST /TOKEN/changes?since=0
        405 DELETE /TOKEN/workload?namespace=default&name=a
        404 GET /TOKEN/../Cargo.toml
        400 GET /TOKEN/changes?since=-1
        400 GET /TOKEN/hours?hours=99999999
        400 GET /TOKEN/report?since=9999d&by=queue
        400 GET /TOKEN/report?since=1d&by=
        400 GET /TOKEN/log?namespace=default&pod=..%2Fsecrets%2Fa
        400 GET /TOKEN/log?namespace=default%2Fsecrets%3F&pod=a
        400 GET /TOKEN/log?namespace=default&pod=a&container=a%26follow%3Dtrue
        400 GET /TOKEN/workload?namespace=..&name=a
        400 GET /TOKEN/why?namespace=default&name=job%2F..%2Fa";
    for case in cases.lines().skip(1).map(str::trim) {
        let filled = case.replace("TOKEN", token).replace("WRONG", &wrong);
        let filled = filled.replace("PORT", &port.to_string());
        let (status, request) = filled.split_once(' ').unwrap();
        let mut lines = Vec::from_iter(request.split(" | ").map(String::from));
        lines[0] += " HTTP/1.1";
        lines.extend((!case.contains("host:")).then(|| format!("host: 127.0.0.1:{port}")));
        let answer = exchange(port, &lines.join("\r\n"), "").unwrap();
        assert_eq!(answer.status.to_string(), status, "{case}: {}", answer.body);
        assert!(status == "200" || !answer.body.contains(token), "{case}");
        for header in [
            "referrer-policy: no-referrer",
            "default-src 'none'",
            "frame-ancestors 'none'",
        ] {
            assert!(
                answer.headers.contains(header),
                "{case}: {}",
                answer.headers
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[cfg(target_os = "linux")]
async fn from_a_terminal_a_browser_is_opened_on_a_private_file_that_is_soon_deleted() {
    let Some((site, browser)) = Site::empty().await.zip(browser()) else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let (opener, opened) = (folder.path().join("xdg-open"), folder.path().join("opened"));
    std::fs::write(
        &opener,
        format!("#!/bin/sh\necho \"$1\" >>{}", opened.display()),
    )
    .unwrap();
    std::fs::set_permissions(&opener, PermissionsExt::from_mode(0o700)).unwrap();
    let mut piped = site.command("dashboard --port 0");
    piped.env("PATH", folder.path());
    let line = format!(
        "PATH={} exec {} dashboard --port 0 -n team",
        folder.path().display(),
        piped.get_program().display()
    );
    let terminal = || {
        let mut terminal = Command::new("script");
        terminal
            .args(["--quiet", "--command", &line, "/dev/null"])
            .stdin(Stdio::piped());
        let kept = piped.get_envs().filter(|it| it.0 != "PATH");
        terminal.envs(kept.filter_map(|it| Some((it.0, it.1?))));
        terminal
    };
    let terminals = ["visit", "Ctrl-C", "hangup"].map(|it| (it, terminal()));
    assert_eq!(Served::start(piped).get("app.js").status, 200);

    for (ending, terminal) in terminals {
        let mut served = Served::start(terminal);
        let read = async || {
            std::fs::read_to_string(&opened)
                .ok()
                .filter(|it| it.ends_with('\n'))
        };
        let argument = eventually("the browser", read).await;
        std::fs::remove_file(&opened).unwrap();
        assert!(!argument.contains(&served.token), "{argument}");
        let file = PathBuf::from(argument.trim());
        let mode = file.metadata().expect(&argument).permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
        match ending {
            "visit" => {
                browser.open(&format!("file://{}", file.display()));
                browser.until_text("#connection", "Live");
                assert_eq!(browser.run("return location.href"), served.link);
                assert!(!file.exists());
            }
            "Ctrl-C" => {
                served
                    .child
                    .stdin
                    .as_mut()
                    .unwrap()
                    .write_all(b"\x03")
                    .unwrap();
                eventually("the end", async || served.child.try_wait().unwrap()).await;
                assert!(!file.exists());
            }
            _ => {
                drop(served);
                eventually("the file to go", async || (!file.exists()).then_some(())).await;
            }
        }
    }
}
