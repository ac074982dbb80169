//! A cluster that cannot be reached for a while, and a dashboard that is started again.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Served, Site, browser};

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Up,
    /// Connections are closed.
    Cut,
    /// Connections stay open, and carry nothing ever again.
    Silent,
}

/// A relay on loopback in front of the API server.
struct Relay {
    /// Its state, and its connections since it last went silent.
    state: Arc<Mutex<(Line, Vec<Arc<TcpStream>>)>>,
    kubeconfig: PathBuf,
}

impl Relay {
    fn before(site: &Site) -> Self {
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(site.plane.kubeconfig()).unwrap()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = format!("https://{}", listener.local_addr().unwrap());
        let server = std::mem::replace(&mut config["clusters"][0]["cluster"]["server"], own.into());
        let kubeconfig = site.plane.kubeconfig().with_file_name("relayed");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();

        let state = Arc::new(Mutex::new((Line::Up, Vec::new())));
        let shared = state.clone();
        std::thread::spawn(move || {
            let server = server
                .as_str()
                .unwrap()
                .trim_start_matches("https://")
                .trim_end_matches('/');
            for near in listener.incoming().flatten().map(Arc::new) {
                let (far, mut state) = (
                    Arc::new(TcpStream::connect(server).unwrap()),
                    shared.lock().unwrap(),
                );
                match state.0 {
                    Line::Up => state.1.extend([near.clone(), far.clone()]),
                    Line::Cut => continue,
                    Line::Silent => {}
                }
                for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                    let (shared, mut bytes) = (shared.clone(), [0; 16_384]);
                    std::thread::spawn(move || {
                        while let Ok(length @ 1..) = (&*from).read(&mut bytes) {
                            if shared
                                .lock()
                                .unwrap()
                                .1
                                .iter()
                                .any(|it| Arc::ptr_eq(it, &to))
                            {
                                _ = (&*to).write_all(&bytes[..length]);
                            }
                        }
                    });
                }
            }
        });
        Self { state, kubeconfig }
    }

    fn set(&self, line: Line) {
        let mut state = self.state.lock().unwrap();
        state.0 = line;
        let dropped = std::mem::take(&mut state.1);
        for socket in dropped.iter().filter(|_| line == Line::Cut) {
            _ = socket.shutdown(Shutdown::Both);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_page_says_when_it_has_lost_the_cluster_and_catches_up() {
    let Some((site, browser)) = Site::new().await.zip(browser()) else {
        return;
    };
    let relay = Relay::before(&site);
    site.submit("job-0", "", "Ready");
    let served = site.dashboard(&format!(
        "--kubeconfig {} -n {}",
        relay.kubeconfig.display(),
        site.namespace
    ));
    browser.open(&served.link);

    for (old, line) in [(0, Line::Cut), (1, Line::Silent)] {
        browser.until_text("#connection", "Live");
        browser.until_text("[role=rowgroup]", &format!("job-{old} Running"));
        relay.set(line);
        site.says(&format!("delete job-{old}"));
        site.submit(&format!("job-{}", old + 1), "", "Ready");
        browser.until_text("#alerts", "Lost the cluster at");
        assert_eq!(browser.text("#connection"), "Cluster lost");
        assert!(
            browser
                .text("[role=rowgroup]")
                .starts_with(&format!("job-{old} Running"))
        );
        relay.set(Line::Up);
        browser.until_text("[role=rowgroup]", &format!("job-{} Running", old + 1));
        // A new list brings the new job before it removes the old one.
        browser.until_text("#count", "1 workload");
    }
    browser.until_text("#connection", "Live");
    assert_eq!(browser.text("#alerts"), "");

    browser.click("[role=row][href*=job-2]");
    browser.until_text("#attempts", "under way");
    let (bookmark, port) = (browser.run("return location.href"), served.port);
    drop(served);
    browser.until_text("#alerts", "gpuctl dashboard does not answer");

    // The bookmark has an old token, and works again once the browser has had the new one.
    let again = Served::start(site.command(&format!("dashboard --port {port}")));
    browser.reload();
    browser.until_text("h1", "This link has no valid token");
    browser.open(&again.link);
    browser.until_text("#connection", "Live");
    browser.open(bookmark.as_str().unwrap());
    browser.until_text("#attempts", "under way");
}
