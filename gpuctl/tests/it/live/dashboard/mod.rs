//! `gpuctl dashboard` in a real browser, against the real API server and the real operator.

mod access;
mod browser;
mod guard;
mod map;
mod outage;
mod report;
mod workloads;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use self::browser::{Answer, Browser, exchange};
use super::Site;

/// It stands wherever a cluster takes free text. It has no space, so that it is one argument.
const MARKUP: &str = "<img/src=x/onerror=alert(1)><i>\"ada\"&amp;</i>";

/// A running `gpuctl dashboard`.
struct Served {
    child: Child,
    link: String,
    port: u16,
    token: String,
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Served {
    fn start(mut command: Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut link = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut link)
            .unwrap();
        let rest = link.strip_prefix("http://127.0.0.1:").expect(&link);
        let (port, token) = rest.split_once("/?token=").unwrap();
        Self {
            port: port.parse().unwrap(),
            token: token[..32].into(),
            link: link.trim().into(),
            child,
        }
    }

    /// A request as its own page makes it.
    fn get(&self, path: &str) -> Answer {
        let (port, token) = (self.port, &self.token);
        let head = format!("GET /{token}/{path} HTTP/1.1\r\nhost: 127.0.0.1:{port}");
        exchange(port, &head, "").unwrap()
    }
}

impl Site {
    fn dashboard(&self, flags: &str) -> Served {
        Served::start(self.command(&format!("dashboard --port 0 {flags}")))
    }

    /// Submits a job in the name of [`MARKUP`], and waits until its `condition` holds.
    fn submit_with_markup(&self, name: &str, flags: &str, condition: &str) {
        let manifest = self.says(&format!("submit {name} --image i --dry-run {flags}"));
        let mut job: serde_json::Value = serde_saphyr::from_str(&manifest).unwrap();
        job["metadata"]["annotations"][gpu_types::names::submitter_key("GpuJob")] = json!(MARKUP);
        self.apply(&job.to_string());
        self.until(name, condition);
    }
}

fn browser() -> Option<Browser> {
    Browser::start().or_else(|| {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI must install chromedriver"
        );
        crate::left_out("the dashboard in a browser: chromedriver is not installed");
        None
    })
}

/// No text has become an element, no script has failed, and nothing was loaded from elsewhere.
#[track_caller]
fn assert_sound(browser: &Browser) {
    let foreign = "performance.getEntriesByType('resource').filter((it) => !it.name.startsWith(location.origin + '/'))";
    let made = "document.querySelectorAll('main img, #alerts img, i:not(:empty)')";
    assert_eq!(
        browser.run(&format!("return [{foreign}.length, {made}.length]")),
        json!([0, 0])
    );
    assert_eq!(browser.errors(), [""; 0]);
}
