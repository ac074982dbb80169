//! The programs that scripts/package has built outside the checkout, run in their own folder.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use reconcile_testkit::{ControlPlane, Kubelets, NodeBuilder, Run, eventually};

use crate::cluster::Operator;
use crate::install::run;

const GREETINGS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: greetings.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";
const GREETING: &str =
    "apiVersion: example.com/v1\nkind: Greeting\nmetadata: {name: hello}\nspec: {name: world}";

/// Starts the dashboard, loads its page and its script, and returns the first answer that names the job.
async fn from_dashboard(mut gpuctl: Command, job: &str) -> String {
    gpuctl
        .args(["dashboard", "--port", "0"])
        .stdout(Stdio::piped());
    let (mut running, mut link) = (Operator(gpuctl.spawn().unwrap()), String::new());
    let mut output = BufReader::new(running.0.stdout.take().unwrap());
    output.read_line(&mut link).unwrap();
    let (address, token) = link
        .trim()
        .trim_start_matches("http://")
        .split_once("/?token=")
        .unwrap();
    let get = |path: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(
            stream,
            "GET /{path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\n\r\n"
        )
        .unwrap();
        io::read_to_string(stream).unwrap()
    };
    assert!(get(&format!("?token={token}")).contains("app.js"));
    assert!(get(&format!("{token}/app.js")).starts_with("HTTP/1.1 200"));
    let changes =
        async || Some(get(&format!("{token}/changes?since=0"))).filter(|it| it.contains(job));
    eventually("the job on the dashboard", changes).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "scripts/package runs it"]
async fn what_users_install_works() {
    let folder = PathBuf::from(env::var_os("GPUJOB_PACKAGED").expect("run scripts/package"));
    let plane = ControlPlane::builder().start().await.unwrap();
    let program = |path: &str| {
        let mut command = Command::new(folder.join(path));
        command
            .current_dir(&folder)
            .env_clear()
            .env("KUBECONFIG", plane.kubeconfig());
        command
    };
    let kubectl = |arguments: &str, input: &str| run(plane.kubectl(), arguments, input);
    NodeBuilder::new("a")
        .resource("nvidia.com/gpu", 8)
        .create(&plane.client())
        .await
        .unwrap();
    let briefly = |_: &_| Run::succeed_after(std::time::Duration::from_millis(100));
    let _kubelets = Kubelets::start(plane.client(), briefly).await.unwrap();

    for source in ["from-packages", "from-git"] {
        let operator = || program(&format!("{source}/bin/gpujob-operator"));
        kubectl("apply -f -", &run(operator(), "crds", "").unwrap()).unwrap();
        eventually("the definitions", async || kubectl("get gpujobs", "").ok()).await;
        let _operator = Operator(operator().args(["--lease-duration", "8s"]).spawn().unwrap());

        let submit = format!("submit {source} --image i --workers 2 --wait --timeout 3m");
        let said = run(program(&format!("{source}/bin/gpuctl")), &submit, "").unwrap();
        assert!(
            said.ends_with(&format!("gpujob/{source} succeeded\n")),
            "{said}"
        );
        let mut plugin = plane.kubectl();
        plugin.env("PATH", folder.join(source).join("bin"));
        assert!(run(plugin, "gpujob list", "").unwrap().contains(source));
        let state = from_dashboard(program(&format!("{source}/bin/gpuctl")), source).await;
        assert!(state.starts_with("HTTP/1.1 200"), "{state}");
    }

    kubectl("apply -f -", GREETINGS).unwrap();
    eventually("the definition", async || {
        kubectl("apply -f -", GREETING).ok()
    })
    .await;
    let _greeter = Operator(program("greeter/greeter").spawn().unwrap());
    kubectl(
        "wait greeting/hello --for=jsonpath={.status.text} --timeout=120s",
        "",
    )
    .unwrap();
    let text = kubectl("get configmap hello -o jsonpath={.data.text}", "");
    assert_eq!(text.unwrap(), "Hello, world!");
    kubectl("delete greeting hello --timeout=120s", "").unwrap();
}
