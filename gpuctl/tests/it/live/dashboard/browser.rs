//! Headless Chromium, driven through ChromeDriver with WebDriver's JSON.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(90);

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const HOME: &str = "\u{e011}";
pub const LEFT: &str = "\u{e012}";
pub const RIGHT: &str = "\u{e014}";
pub const DOWN: &str = "\u{e015}";

pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub body: String,
}

/// Sends a request to a port on loopback. `head` is its first line and its headers.
pub fn exchange(port: u16, head: &str, body: &str) -> std::io::Result<Answer> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    socket.write_all(request.as_bytes())?;
    let (mut socket, mut headers) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut headers)? > 2 {}
    let headers = headers.to_lowercase();
    let number = |text: Option<&str>| text?.trim().parse().ok();
    let length = headers
        .lines()
        .find_map(|it| it.strip_prefix("content-length:"));
    let mut body = String::new();
    socket
        .take(number(length).unwrap_or(0))
        .read_to_string(&mut body)?;
    Ok(Answer {
        status: number(headers.split(' ').nth(1)).ok_or(ErrorKind::InvalidData)? as u16,
        headers,
        body,
    })
}

pub struct Browser {
    driver: Child,
    port: u16,
    /// The path of the session.
    session: String,
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.send("DELETE", "", &json!({}));
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}

impl Browser {
    /// With a laptop's window. `None` if chromedriver is not installed.
    pub fn start() -> Option<Self> {
        let mut command = Command::new("chromedriver");
        let started = command
            .arg("--port=0")
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut driver = started.ok()?;
        let lines = BufReader::new(driver.stdout.as_mut()?)
            .lines()
            .map_while(Result::ok);
        let port = |line: String| {
            line.split_once("successfully on port ")?
                .1
                .trim_end_matches('.')
                .parse()
                .ok()
        };
        let port = lines
            .filter_map(port)
            .next()
            .expect("chromedriver names its port");
        let mut browser = Self {
            driver,
            port,
            session: "/session".into(),
        };
        let mut flags = vec![
            "--headless",
            "--lang=en-US",
            "--window-size=1366,900",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
        ];
        // Chromium's sandbox refuses to run as root.
        let user = Command::new("id").arg("-u").output();
        flags.extend(
            user.is_ok_and(|it| it.stdout == b"0\n")
                .then_some("--no-sandbox"),
        );
        let wanted = json!({
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
            "timeouts": {"script": 600_000},
        });
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        Some(browser)
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let head = format!(
            "{method} {}{path} HTTP/1.1\r\nhost: 127.0.0.1:{}",
            self.session, self.port
        );
        let answer = exchange(self.port, &head, &body.to_string()).map_err(|it| it.to_string())?;
        let mut data: Value = serde_json::from_str(&answer.body).map_err(|it| it.to_string())?;
        match answer.status {
            200 => Ok(data["value"].take()),
            _ => Err(data["value"]["message"].to_string()),
        }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.send("POST", path, &body).unwrap()
    }

    pub fn open(&self, link: &str) {
        self.post("/url", json!({"url": link}));
    }

    /// Loads the address anew, as a bookmark of it would.
    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    pub fn devtools(&self, command: &str, parameters: Value) {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        );
    }

    /// What the body of a function returns, or its promise gives.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// Tries until it works. In the end it fails with the last error, and with what the page shows.
    #[track_caller]
    fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        let start = Instant::now();
        loop {
            match attempt() {
                Ok(value) => return value,
                Err(error) if start.elapsed() > PATIENCE => {
                    panic!("{error}\n{:?}\n{}", self.errors(), self.text("body"))
                }
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
    }

    /// Waits until an expression is true.
    #[track_caller]
    pub fn until(&self, condition: &str) {
        let script = json!({"script": format!("return Boolean({condition})"), "args": []});
        self.retry(|| match self.send("POST", "/execute/sync", &script)? {
            Value::Bool(true) => Ok(()),
            _ => Err(format!("this stays false: {condition}")),
        });
    }

    /// The visible text of the first element that a selector finds, with one space between words.
    pub fn text(&self, selector: &str) -> String {
        let element = format!("document.querySelector({})", json!(selector));
        let script = format!("return {element}?.checkVisibility() ? {element}.innerText : ''");
        let text = self.send(
            "POST",
            "/execute/sync",
            &json!({"script": script, "args": []}),
        );
        let text = text.unwrap_or_default();
        Vec::from_iter(text.as_str().unwrap_or("").split_whitespace()).join(" ")
    }

    /// Waits until that text holds `part`, and returns it.
    #[track_caller]
    pub fn until_text(&self, selector: &str, part: &str) -> String {
        self.retry(|| match self.text(selector) {
            text if text.contains(part) => Ok(text),
            text => Err(format!("{selector} has no {part:?}, but {text:?}")),
        })
    }

    /// Clicks what a selector finds, once that can be clicked.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.retry(|| {
            let found = self.send(
                "POST",
                "/element",
                &json!({"using": "css selector", "value": selector}),
            )?;
            let id = found
                .as_object()
                .and_then(|it| it.values().next()?.as_str());
            self.send(
                "POST",
                &format!("/element/{}/click", id.unwrap()),
                &json!({}),
            )
        });
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.post("/actions", json!({"actions": [keyboard]}));
    }

    /// Presses Tab until the focus is on what a selector finds.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let is_there = format!("return document.activeElement.matches({})", json!(selector));
        let reached = (0..60).any(|_| {
            self.press(TAB);
            self.run(&is_there) == true
        });
        assert!(reached, "Tab does not reach {selector}");
    }

    /// The errors in the console since the last call, such as exceptions and what the page's policy has refused.
    pub fn errors(&self) -> Vec<String> {
        let entries = self
            .send("POST", "/se/log", &json!({"type": "browser"}))
            .unwrap();
        Vec::from_iter(
            entries
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["message"].to_string()),
        )
    }
}
