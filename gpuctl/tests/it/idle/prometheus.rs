//! A real Prometheus on loopback, which is given its history by remote write.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::left_out;

const SCRAPE_SECONDS: usize = 30;
/// The value with which Prometheus marks a series that a scrape no longer has.
const STALE: u64 = 0x7ff0_0000_0000_0002;

pub struct Prometheus {
    process: Child,
    pub address: SocketAddr,
    folder: TempDir,
    /// The Unix time of its start, which is that of its last scrape.
    pub now: i64,
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

impl Prometheus {
    /// With these flags and rule files, if the program is installed.
    pub fn start(flags: &[&str], rules: &[PathBuf]) -> Option<Self> {
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = assets.into_iter().chain(env::split_paths(&path));
        let Some(program) = (folders.map(|it| it.join("prometheus"))).find(|it| it.is_file())
        else {
            assert!(env::var_os("CI").is_none(), "CI must install prometheus");
            left_out("a test of real use: prometheus is not installed");
            return None;
        };
        let deadline = Instant::now() + Duration::from_secs(120);
        // It does not tell a port of its own choice, and another test may take ours first.
        loop {
            let folder = TempDir::new().unwrap();
            let config = json!({"global": {"evaluation_interval": "1s"}, "rule_files": rules});
            fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
            let address =
                (TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr())).unwrap();
            let mut command = Command::new(&program);
            command.current_dir(&folder).args(flags);
            command.arg(format!("--web.listen-address={address}"));
            // One long block takes old samples, and is never compacted.
            command.args([
                "--web.enable-remote-write-receiver",
                "--storage.tsdb.min-block-duration=200d",
                "--storage.tsdb.max-block-duration=200d",
            ]);
            command.stderr(File::create(folder.path().join("log")).unwrap());
            let mut it = Self {
                process: command.spawn().unwrap(),
                address,
                folder,
                now: jiff::Timestamp::now().as_second(),
            };
            loop {
                let has_ended = it.process.try_wait().unwrap().is_some();
                let log = fs::read_to_string(it.folder.path().join("log")).unwrap();
                if log.contains("ready to receive web requests") {
                    return Some(it);
                } else if log.contains("address already in use") {
                    break;
                }
                assert!(!has_ended && Instant::now() < deadline, "{log}");
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The times from so many minutes ago until now.
    pub fn last(&self, minutes: i64) -> Range<i64> {
        self.now - minutes * 60..self.now + 1
    }

    /// Adds a series with one value throughout these Unix times. It is given as `METRIC LABEL=VALUE ...`.
    pub fn add(&self, series: &str, times: Range<i64>, value: f64) {
        self.add_steps(series, &[(times, value)]);
    }

    /// The same with a value for each of several periods that follow each other.
    pub fn add_steps(&self, series: &str, steps: &[(Range<i64>, f64)]) {
        let series = format!("__name__={series}");
        let labels = series
            .split_whitespace()
            .map(|it| it.split_once('=').unwrap());
        let labels = BTreeMap::from_iter(labels).into_iter();
        let text = |number, text: &str| field(number, text.as_bytes());
        let labels =
            labels.map(|(name, value)| field(1, &[text(1, name), text(2, value)].concat()));
        let samples = steps.iter().flat_map(|(times, value)| {
            (times.clone().step_by(SCRAPE_SECONDS)).map(|time| (time, value.to_bits()))
        });
        let end = steps.last().map(|it| it.0.end).filter(|it| *it <= self.now);
        let samples = samples
            .chain(end.map(|time| (time, STALE)))
            .map(|(time, bits)| {
                let (value, time) = (bits.to_le_bytes(), varint(time as usize * 1000));
                field(2, &[&[1 << 3 | 1], &value[..], &[2 << 3], &time].concat())
            });
        let request = field(1, &Vec::from_iter(labels.chain(samples).flatten()));
        // Snappy's form for bytes that are not compressed: their length, and one literal.
        let last = (request.len() as u32 - 1).to_le_bytes();
        let body = [&varint(request.len())[..], &[63 << 2], &last, &request].concat();
        self.ask("POST /api/v1/write", &body);
    }

    /// The `data` of an answer of its API.
    pub fn get(&self, path: &str) -> Value {
        let answer = self.ask(&format!("GET /api/v1/{path}"), &[]);
        serde_json::from_str::<Value>(&answer).unwrap()["data"].take()
    }

    pub fn has_refused_a_query(&self) -> bool {
        self.ask("GET /metrics", &[]).contains(r#"code="422""#)
    }

    fn ask(&self, request: &str, body: &[u8]) -> String {
        let mut stream = TcpStream::connect(self.address).unwrap();
        let head = format!(
            "{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.0 20"), "{answer}");
        answer.split_once("\r\n\r\n").unwrap().1.into()
    }
}

/// A field of a protocol buffer that holds text or a message.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2], &varint(bytes.len())[..], bytes].concat()
}

fn varint(number: usize) -> Vec<u8> {
    match number {
        ..0x80 => vec![number as u8],
        _ => [vec![number as u8 | 0x80], varint(number >> 7)].concat(),
    }
}
