//! An in-process server with an operator that is replaced whenever it is cut off.

use std::cell::{Cell, RefCell};
use std::sync::{LazyLock, Once};
use std::time::Duration;

use gpujob_testkit::checker::Outages;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceSlice};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use reconcile_core::{Manager, RunError};
use reconcile_testkit::{ApiServer, Connection, install_crd};
use tokio::time::{Instant, sleep};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::{format::Writer, time::FormatTime};

/// As a lease would, this lets the last leader's requests land before the next starts.
const TAKEOVER: Duration = Duration::from_secs(5);

/// They take a tenth of a history's time to make.
pub static CRDS: LazyLock<Vec<CustomResourceDefinition>> =
    LazyLock::new(|| gpu_types::crds().into_iter().collect());

thread_local! {
    /// Controllers catch their panics, and all of a test's tasks run on its thread.
    static PANICS: Cell<usize> = const { Cell::new(0) };
}

pub struct Stage {
    pub server: ApiServer,
    /// What has kept its operators from seeing all.
    pub outages: RefCell<Outages>,
    replica: Cell<usize>,
    _log: tracing::subscriber::DefaultGuard,
}

struct VirtualTime(Instant);

impl FormatTime for VirtualTime {
    fn format_time(&self, writer: &mut Writer<'_>) -> std::fmt::Result {
        write!(writer, "{:8.3}", self.0.elapsed().as_secs_f64())
    }
}

impl Stage {
    pub async fn new(serves_dra: bool) -> Self {
        static COUNTING: Once = Once::new();
        COUNTING.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                PANICS.set(PANICS.get() + 1);
                report(panic);
            }));
        });
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "off".into());
        let log = tracing_subscriber::fmt().with_env_filter(filter);
        let log = log
            .with_timer(VirtualTime(Instant::now()))
            .with_target(false);
        let log = log.with_ansi(false).with_test_writer().finish();

        let server = ApiServer::new();
        for crd in &*CRDS {
            install_crd(&server.client(), crd).await.unwrap();
        }
        if serves_dra {
            server.serve::<ResourceSlice>();
            server.serve::<ResourceClaim>();
            server.serve::<DeviceClass>();
        }
        // The server's calendar starts now, and the operator's when the runtime's clock was paused.
        let skew = Instant::now().into_std().elapsed() + Duration::from_secs(1);
        Self {
            server,
            outages: RefCell::new(Outages {
                skew,
                ..Outages::default()
            }),
            replica: Cell::new(1),
            _log: tracing::subscriber::set_default(log),
        }
    }

    pub fn operator_name(&self) -> String {
        format!("operator-{}", self.replica.get())
    }

    /// That of the present operator, or of the next while none runs.
    pub fn connection(&self) -> Connection {
        self.server.connect(&self.operator_name())
    }

    /// Runs operators for as long as `play` takes. None may panic, or stop once its caches have synced.
    pub async fn run(&self, play: impl Future<Output = ()>) {
        let before = PANICS.get();
        tokio::select! {
            biased;
            () = play => {}
            () = self.operate() => {}
        }
        assert_eq!(PANICS.get(), before, "the operator panicked");
    }

    async fn operate(&self) {
        loop {
            let connection = self.connection();
            let mut manager = Manager::new(gpujob_operator::NAME, connection.client());
            gpujob_operator::install(&mut manager, Default::default());
            let monitor = manager.monitor();
            let note_takeover = async {
                while monitor.readiness().is_err() {
                    sleep(Duration::from_millis(500)).await;
                }
                self.outages.borrow_mut().takeovers.push(Instant::now());
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = note_takeover => {}
                () = connection.partitioned() => {}
                end = manager.run_until(std::future::pending()) => {
                    // The program then exits, and its kubelet starts it again.
                    assert!(matches!(end, Err(RunError::NotSynced { .. })), "it stopped: {end:?}");
                }
            }
            tracing::info!("{} has crashed", self.operator_name());
            self.replica.set(self.replica.get() + 1);
            sleep(TAKEOVER).await;
        }
    }
}
