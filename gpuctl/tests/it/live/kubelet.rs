//! A researcher's commands against a real kubelet.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use gpujob_testkit::node::{self, IMAGE, Logs};
use reconcile_testkit::eventually;
use tempfile::TempDir;

use super::{Site, fed, rows};
use crate::Ran;

impl Site {
    /// With the operator and a real node of two GPUs. See [`node::start`].
    pub(super) async fn on_a_real_node() -> Option<(Self, Logs)> {
        let (plane, logs) = node::start(&[]).await?;
        node::add_gpus(&plane).await;
        gpujob_testkit::chart::install(&plane);
        let mut site = Self::on(Box::leak(plane.into()), super::ONE_AT_A_TIME.lock().await).await;
        site.start_operator().await;
        site.admit_member().await;
        Some((site, logs))
    }

    /// As a user with only the chart's role for users, and with a script as the command.
    fn with_script(&self, arguments: &str, script: &str) -> Command {
        let mut command = self.command(&format!("--as member {arguments} -- sh -c"));
        command.arg(script);
        command
    }

    /// Runs gpuctl in a terminal of 30 lines and 100 columns.
    fn in_terminal(&self, arguments: &str) -> Terminal {
        let gpuctl = self.command("");
        let program = gpuctl.get_program().display();
        let line = format!("stty rows 30 cols 100; exec {program} --as member {arguments}");
        let mut script = Command::new("script");
        script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
        script.envs(
            gpuctl
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        Terminal::of(script)
    }

    async fn until_no_jobs(&self) {
        let is_empty = async || {
            self.kubectl("get gpujobs,pods -o name")
                .is_empty()
                .then_some(())
        };
        eventually("the job to go", is_empty).await;
    }
}

/// A running command whose output is read as it comes.
struct Terminal {
    child: Child,
    output: Receiver<u8>,
    shown: String,
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Terminal {
    fn of(mut command: Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let (mut child, (sender, output)) = (child.unwrap(), mpsc::channel());
        let bytes = BufReader::new(child.stdout.take().unwrap()).bytes();
        std::thread::spawn(move || {
            bytes
                .map_while(Result::ok)
                .try_for_each(|it| sender.send(it))
        });
        Self {
            child,
            output,
            shown: String::new(),
        }
    }

    /// `None` once the command has ended.
    #[track_caller]
    fn next(&mut self) -> Option<()> {
        let byte = self.output.recv_timeout(Duration::from_secs(180));
        assert!(
            byte != Err(mpsc::RecvTimeoutError::Timeout),
            "it is silent after: {}",
            self.shown
        );
        byte.ok().map(|it| self.shown.push(it.into()))
    }

    fn press(&mut self, keys: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    /// Returns what was shown since the last call, up to these words.
    #[track_caller]
    fn until(&mut self, words: &str) -> String {
        let start = self.shown.len();
        while !self.shown[start..].ends_with(words) {
            assert!(
                self.next().is_some(),
                "it ended without {words:?}: {}",
                self.shown
            );
        }
        self.shown[start..].into()
    }

    #[track_caller]
    fn exit_code(mut self) -> Option<i32> {
        while self.next().is_some() {}
        self.child.wait().unwrap().code()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_sweep_follows_a_preparing_job_with_its_code_and_its_secret() {
    let Some((site, _logs)) = Site::on_a_real_node().await else {
        return;
    };
    let (code, data) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = data.path().display();
    site.apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: data}}, spec: {{capacity: {{storage: 1Gi}}, \
         accessModes: [ReadWriteMany], hostPath: {{path: {path}}}}}}}\n---\n\
         {{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{volumeName: data, \
         accessModes: [ReadWriteMany], resources: {{requests: {{storage: 1Gi}}}}}}}}"
    ));
    site.kubectl("create secret generic hub --from-literal TOKEN=sesame");
    let script = "echo $GPUJOB_INDEX $(cat /data/set) $TOKEN $(cat /hub/TOKEN) $(ls -A)";
    // This takes two ConfigMaps, since it does not compress.
    let noise = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(1_200_000));
    for (name, content) in [
        ("run.sh", script),
        (".gitignore", "*.log"),
        ("old.log", ""),
        (".env", "A=b"),
    ] {
        fs::write(code.path().join(name), content).unwrap();
    }
    fs::write(code.path().join("noise"), noise).unwrap();

    let common = format!("--image {IMAGE} --volume data:/data");
    let flags = format!(
        "submit tune {common} --array 1-3%2 --after prepare --secret hub --secret hub:/hub --code {}",
        code.path().display()
    );
    let sweep = Ran::new(&mut site.with_script(&flags, "sh run.sh"));
    assert!(
        sweep.code == Some(0) && sweep.stderr.contains("credentials: .env"),
        "{sweep:?}"
    );
    let flags = format!("submit prepare {common} --gpus 0 --follow");
    let prepared = Ran::new(&mut site.with_script(&flags, "echo ready | tee /data/set"));
    assert_eq!(
        prepared.stdout, "gpujob/prepare created\n[0] ready\ngpujob/prepare succeeded\n",
        "{prepared:?}"
    );
    assert_eq!(
        site.says("wait tune --timeout 5m"),
        "gpujob/tune succeeded\n"
    );

    let line = |index| format!("{index} ready sesame sesame .gitignore noise run.sh");
    let logs = site.says("--as member logs tune");
    assert!((1..=3).all(|it| logs.contains(&line(it))), "{logs}");
    assert_eq!(rows(&site.says("list")).len(), 3);
    let again = site
        .says("--as member rerun tune-2")
        .replace(" created\n", "");
    assert_eq!(
        site.says(&format!("logs --follow {again}")),
        format!("[0] {}\n", line(2))
    );

    assert_eq!(
        site.kubectl("get configmaps -l gpucloud.dev/job -o name")
            .lines()
            .count(),
        4
    );
    site.says("--as member delete --all");
    let left = || site.kubectl("get configmaps,pods -l gpucloud.dev/job -o name");
    eventually("the code to go", async || left().is_empty().then_some(())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_terminal_reaches_a_workers_shell_its_log_and_its_port() {
    let Some((site, _logs)) = Site::on_a_real_node().await else {
        return;
    };
    let serve = "trap exit TERM; hostname >/tmp/index.html; httpd -p 8888 -h /tmp; echo serving; sleep 1d & wait";
    let flags = format!("submit book --image {IMAGE} --role feed --role web");
    assert_eq!(Ran::new(&mut site.with_script(&flags, serve)).code, Some(0));

    let mut logs = site.in_terminal("logs --follow --rank 1 book");
    logs.until("serving");
    logs.press("\x03");
    assert_eq!(logs.exit_code(), Some(130));

    let mut shell = site.in_terminal("shell book --role web");
    shell.until("# ");
    shell.press("until stty size | grep -q 30; do sleep 1; done; echo $(hostname) $(stty size)\n");
    shell.until("book-web-0 30 100");
    // Ctrl-C is for the command in the worker, and not for gpuctl.
    shell.press("sh -c 'echo asleep $((1 + 1)); exec sleep 1d'\n");
    shell.until("asleep 2");
    shell.press("\x03");
    shell.until("# ");
    shell.press("exit 7\n");
    assert_eq!(shell.exit_code(), Some(7));

    let piped = fed(
        site.with_script("shell book", "wc -c; echo oh >&2; exit 3"),
        "12345",
    );
    assert_eq!(
        (piped.code, &*piped.stdout, &*piped.stderr),
        (Some(3), "5\n", "oh\n")
    );

    let mut forward = Terminal::of(site.command("--as member port-forward book :8888 --rank 1"));
    forward.until("Forwarding from ");
    let address = forward.until(" ");
    for _ in 0..2 {
        let mut stream = TcpStream::connect(address.trim()).unwrap();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        assert!(
            BufReader::new(stream)
                .lines()
                .any(|it| it.unwrap() == "book-web-0")
        );
    }
    site.says("delete book");
    site.until_no_jobs().await;

    let new = format!("shell --image {IMAGE} --gpus 2");
    let mut shell = site.in_terminal(&new);
    shell.until("# ");
    assert!(rows(&site.says("list"))[1].contains(" Running default member 1 2 "));
    shell.press("exit\n");
    assert_eq!(shell.exit_code(), Some(0));
    site.until_no_jobs().await;

    // The terminal goes, as when its window is closed.
    site.in_terminal(&new).until("# ");
    site.until_no_jobs().await;
}
