//! Reading logs through the real API server, from a mock of the kubelet's log endpoint.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use reconcile_testkit::eventually;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::Site;
use crate::into_closed_pipe;

/// Gives the node `a` a log endpoint, and returns the requests that it gets. It answers with a log of
/// two lines, and closes; a request that resumes gets a third line too, which has no end.
pub(super) fn serve_logs(site: &Site) -> Arc<Mutex<Vec<String>>> {
    serve_logs_with(site, |request| {
        let log = "2026-01-31T12:00:00.100000000Z one\n2026-01-31T12:00:00.200000000Z two words\n";
        match request.contains("sinceTime=") {
            true => format!("{log}2026-01-31T12:00:00.300000000Z three"),
            false => log.into(),
        }
    })
}

/// The same with the log that `answer` makes of a request's first line.
pub(super) fn serve_logs_with(
    site: &Site,
    answer: impl Fn(&str) -> String + Send + 'static,
) -> Arc<Mutex<Vec<String>>> {
    // The API server does not check a kubelet's certificate, so its own will do.
    let file = |name| site.plane.kubeconfig().with_file_name(name);
    let certificate = CertificateDer::from_pem_file(file("apiserver.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(file("apiserver.key")).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider.clone());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![certificate], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let status = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr().unwrap().port()}},
    }});
    site.kubectl(&format!(
        "patch node a --subresource status --type merge -p {status}"
    ));

    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let connection = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut stream = rustls::StreamOwned::new(connection, socket.unwrap());
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(request) = head.first() else {
                continue;
            };
            let log = answer(request);
            seen.lock().unwrap().push(request.clone());
            let length = log.len();
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{log}"
            )
            .ok();
            stream.flush().ok();
        }
    });
    requests
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_rank_is_printed_in_order_behind_its_number() {
    let Some(site) = Site::new().await else {
        return;
    };
    let requests = serve_logs(&site);
    site.admit_member().await;
    site.submit("wide", "--workers 11 --gpus 0", "Ready");

    let all = (0..11).map(|rank| format!("[{rank:>2}] one\n[{rank:>2}] two words\n"));
    assert_eq!(site.says("logs wide --as member"), String::from_iter(all));
    let one = site.says("logs wide --rank 10 --tail 5 --timestamps");
    assert!(
        one.starts_with("[10] 2026-01-31T12:00:00.100000000Z one\n"),
        "{one}"
    );
    let request = requests.lock().unwrap().pop().unwrap();
    assert!(
        request.contains("/wide-10-")
            && request.contains("/worker?")
            && request.contains("tailLines=5"),
        "{request}"
    );

    site.run("logs wide --rank 11")
        .fails_with(&["its last is 10"]);
    site.run("logs wide --rank 3 -c absent")
        .fails_with(&["rank 3", "absent"]);
    for flags in ["logs wide", "logs wide -f"] {
        let closed = into_closed_pipe(&mut site.command(flags));
        assert_eq!((closed.code, &*closed.stderr), (Some(0), ""));
    }
    site.submit("large", "--gpus 16", "Admitted=false");
    site.run("logs large").fails_with(&["--follow", "16 GPUs"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn following_waits_resumes_a_broken_log_and_goes_through_a_restart() {
    let Some(site) = Site::new().await else {
        return;
    };
    serve_logs(&site);
    site.submit("train", "--suspend", "Suspended");
    let mut follower = site
        .command("logs -f train")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    site.says("resume train");

    for exit_code in [1, 0] {
        assert_eq!(
            Vec::from_iter(lines.by_ref().take(3)),
            ["[0] one", "[0] two words", "[0] three"]
        );
        let running =
            "get pods --field-selector status.phase=Running -o jsonpath={.items[*].metadata.name}";
        let pod = eventually("the worker", async || {
            Some(site.kubectl(running)).filter(|it| !it.is_empty())
        })
        .await;
        site.kubelets()
            .exit(&site.namespace, &pod, exit_code)
            .await
            .unwrap();
    }
    assert_eq!(lines.next(), None);
    let ran = crate::Ran::from(follower.wait_with_output().unwrap());
    assert!(
        ran.code == Some(0) && ran.stderr.contains("attempt 2 has started"),
        "{ran:?}"
    );
}
