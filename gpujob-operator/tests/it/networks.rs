//! Both programs behind a proxy, and with an OIDC login that has expired.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use reconcile_testkit::ControlPlane;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::{ServerConfig, crypto::ring, pki_types::PrivateKeyDer};

use crate::cluster::{Cluster, gpuctl, program};
use crate::install::run;

/// The requests that a server has had.
type Requests = Arc<Mutex<Vec<String>>>;

/// Reads one HTTP request, with its body.
async fn read_request(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") {
        text.push(stream.read_u8().await.unwrap().into());
    }
    let length = text
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut body).await.unwrap();
    text + &String::from_utf8(body).unwrap()
}

/// A proxy that leads to the control plane, whichever host it is asked for.
async fn proxy(plane: &ControlPlane) -> (SocketAddr, Requests) {
    let server = plane.config().cluster_url.authority().unwrap().to_string();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, requests) = (listener.local_addr().unwrap(), Requests::default());
    let seen = requests.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let request = read_request(&mut client).await;
            seen.lock().push(request);
            let mut server = TcpStream::connect(&server).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (address, requests)
}

/// A provider that answers every refresh with `token`. Returns its URL and its certificate.
async fn provider(token: String) -> (String, String, Requests) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    #[allow(deprecated, reason = "it is the provider that the programs use")]
    let tls = ServerConfig::builder_with_provider(ring::default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = tls.with_single_cert(vec![made.cert.der().clone()], key);
    let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    // One body serves for discovery and for the token.
    let body = json!({"token_endpoint": format!("{url}/token"), "id_token": token}).to_string();
    let answer = format!(
        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let requests = Requests::default();
    let seen = requests.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let mut client = tls.accept(client).await.unwrap();
            let request = read_request(&mut client).await;
            seen.lock().push(request);
            client.write_all(answer.as_bytes()).await.unwrap();
            client.shutdown().await.ok();
        }
    });
    (url, made.cert.pem(), requests)
}

/// The control plane's kubeconfig, changed.
fn kubeconfig(plane: &ControlPlane, change: impl FnOnce(&mut Value)) -> PathBuf {
    let mut config = serde_json::from_slice(&std::fs::read(plane.kubeconfig()).unwrap()).unwrap();
    change(&mut config);
    let path = plane.kubeconfig().with_file_name("company");
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

/// Runs each program against the cluster, and asserts that it sends a request with all of `parts`.
#[track_caller]
fn both_send(parts: &[&str], requests: &Requests, variables: &[(&str, &OsStr)]) {
    let gpuctl = gpuctl().map(|it| (Command::new(it), "list -A"));
    for (mut command, arguments) in gpuctl.into_iter().chain([(program(), "clean-up")]) {
        command.env_clear().envs(variables.iter().copied());
        run(command, arguments, "").unwrap();
        let requests = std::mem::take(&mut *requests.lock());
        let has_all = |request: &String| parts.iter().all(|it| request.contains(it));
        assert!(requests.iter().any(has_all), "{arguments}: {requests:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn both_programs_go_through_a_proxy() {
    let Some(cluster) = Cluster::new().await else {
        return;
    };
    let (address, requests) = proxy(cluster.plane()).await;
    let behind_it = |config: &mut Value| {
        let cluster = &mut config["clusters"][0]["cluster"];
        cluster["server"] = json!("https://cluster.test:6443");
        cluster["tls-server-name"] = json!("kubernetes.default");
    };

    let (file, url) = (
        kubeconfig(cluster.plane(), behind_it),
        format!("http://ada:secret@{address}"),
    );
    let variables = [
        ("KUBECONFIG", file.as_os_str()),
        ("HTTPS_PROXY", url.as_ref()),
    ];
    both_send(
        &["CONNECT cluster.test:6443", "Basic YWRhOnNlY3JldA=="],
        &requests,
        &variables,
    );

    let file = kubeconfig(cluster.plane(), |config| {
        behind_it(config);
        config["clusters"][0]["cluster"]["proxy-url"] = json!(format!("http://{address}"));
    });
    let variables = [("KUBECONFIG", file.as_os_str()), ("NO_PROXY", "*".as_ref())];
    both_send(&["CONNECT cluster.test:6443"], &requests, &variables);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn both_programs_refresh_an_expired_oidc_token() {
    let Some(cluster) = Cluster::new().await else {
        return;
    };
    // The API server takes a service account's token, and the client reads it as it does an ID token.
    let namespace = &cluster.namespace;
    cluster.kubectl("create serviceaccount ada").await;
    let binding = format!(
        "create clusterrolebinding {namespace} --clusterrole cluster-admin --serviceaccount {namespace}:ada"
    );
    cluster.kubectl(&binding).await;
    let token = cluster.kubectl("create token ada").await;
    let (issuer, certificate, requests) = provider(token.trim().into()).await;

    let file = kubeconfig(cluster.plane(), |config| {
        // The middle part is {"exp":1}.
        let login = json!({"idp-issuer-url": issuer, "client-id": "c",
                           "id-token": "e30.eyJleHAiOjF9.e30", "refresh-token": "again"});
        config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": login}});
    });
    let roots = file.with_file_name("provider.crt");
    std::fs::write(&roots, certificate).unwrap();
    let variables = [
        ("KUBECONFIG", file.as_os_str()),
        ("SSL_CERT_FILE", roots.as_os_str()),
    ];
    both_send(
        &["POST /token", "refresh_token=again"],
        &requests,
        &variables,
    );
}
