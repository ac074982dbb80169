//! Both programs behind a proxy, and with an OIDC login that has expired.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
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
    let head = text.to_lowercase();
    let length = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut body).await.unwrap();
    text + &String::from_utf8(body).unwrap()
}

/// A proxy that leads to `server`, whichever host it is asked for.
async fn proxy(server: String) -> (SocketAddr, Requests) {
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

const ISSUER: &str = "https://login.test/realm";

/// An ID token whose middle part is `{"exp":1}`.
const EXPIRED: &str = "e30.eyJleHAiOjF9.e30";

/// A provider for [`ISSUER`] that gives out `token`. It takes each refresh token once: `r0`, then `r1`, and so
/// on. It wants the client's name in the form. Returns its address and its certificate.
async fn provider(token: String) -> (SocketAddr, String, Requests) {
    let made = rcgen::generate_simple_self_signed(["login.test".into()]).unwrap();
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
    let (address, granted) = (listener.local_addr().unwrap(), Requests::default());
    let seen = granted.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let Ok(mut client) = tls.accept(client).await else {
                continue;
            };
            let (request, turn) = (read_request(&mut client).await, seen.lock().len());
            let parts = [
                "POST /token ",
                "client_id=c",
                &format!("refresh_token=r{turn}"),
            ];
            let (status, body) = if request.starts_with("GET /realm/.well-known/openid-config") {
                (200, json!({"token_endpoint": "https://login.test/token"}))
            } else if parts.iter().all(|it| request.contains(it)) {
                seen.lock().push(request);
                let next = format!("r{}", turn + 1);
                (
                    200,
                    json!({"access_token": "a", "id_token": token, "refresh_token": next}),
                )
            } else {
                (400, json!({"error": "invalid_grant"}))
            };
            let body = body.to_string();
            let answer = format!(
                "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            client.write_all(answer.as_bytes()).await.unwrap();
            client.shutdown().await.ok();
        }
    });
    (address, made.cert.pem(), granted)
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
    let server = cluster.plane().config().cluster_url;
    let (address, requests) = proxy(server.authority().unwrap().to_string()).await;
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
async fn both_programs_and_kubectl_share_an_oidc_login_whose_tokens_rotate() {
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
    let (address, certificate, granted) = provider(token.trim().into()).await;
    let (proxy, _) = proxy(address.to_string()).await;

    let authority = cluster.plane().kubeconfig().with_file_name("provider.crt");
    std::fs::write(&authority, certificate).unwrap();
    let file = kubeconfig(cluster.plane(), |config| {
        let login = json!({"idp-issuer-url": ISSUER, "idp-certificate-authority": authority,
                           "client-id": "c", "refresh-token": "r0"});
        config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": login}});
    });
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    let start = |program: &OsStr, arguments: &str| {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", &file)
            .env("HOME", file.parent().unwrap());
        command
            .env("HTTPS_PROXY", proxy.to_string())
            .env("NO_PROXY", "other.test,");
        run(command, arguments, "")
    };
    let (kubectl, operator) = (cluster.plane().kubectl(), program());
    let kubectl = kubectl.get_program();
    let set = |setting: String| {
        let shown = start(kubectl, "config view --output jsonpath={.users[0].name}").unwrap();
        let arguments = format!("config set-credentials {shown} --auth-provider-arg {setting}");
        start(kubectl, &arguments).unwrap();
    };

    // Each program in turn finds the ID token expired, and the refresh token that the last one stored.
    let gpuctl = gpuctl();
    let mut turns = vec![(operator.get_program(), "clean-up"), (kubectl, "get pods")];
    turns.extend(gpuctl.iter().map(|it| (it.as_os_str(), "list")));
    for (done, (program, arguments)) in turns.iter().chain(&turns).enumerate() {
        for _ in 0..2 {
            start(program, arguments).unwrap();
            assert_eq!(granted.lock().len(), done + 1, "{arguments}");
        }
        set(format!("id-token={EXPIRED}"));
    }
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let before = granted.lock().len();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| start(operator.get_program(), "clean-up").unwrap());
        }
    });
    assert_eq!(granted.lock().len(), before + 1);

    set(format!("id-token={EXPIRED}"));
    set("refresh-token=used".into());
    for (program, arguments) in turns.iter().filter(|it| it.0 != kubectl) {
        let refusal = start(program, arguments).unwrap_err();
        let parts = [ISSUER, "invalid_grant", "log in again"];
        assert!(parts.iter().all(|it| refusal.contains(it)), "{refusal}");
        assert!(!refusal.contains("cannot reach"), "{refusal}");
    }

    // No refresh token is spent whose successor could not be stored.
    set(format!("refresh-token=r{}", before + 1));
    let text = std::fs::read_to_string(&file).unwrap();
    let refusal = run(program(), "clean-up --kubeconfig /dev/stdin", &text).unwrap_err();
    assert!(refusal.contains("cannot be stored"), "{refusal}");
    assert_eq!(granted.lock().len(), before + 1);

    let broken = text.replace("refresh-token: r", "refresh-token: [confidential-r");
    std::fs::write(&file, broken).unwrap();
    for (program, arguments) in turns.iter().filter(|it| it.0 != kubectl) {
        let refusal = start(program, arguments).unwrap_err();
        assert!(!refusal.contains("confidential"), "{refusal}");
    }
}
