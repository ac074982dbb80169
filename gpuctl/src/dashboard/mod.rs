//! `gpuctl dashboard`: a live page of the cluster, served on loopback with the user's credentials.
//!
//! ```text
//! API server ──► feed ──► model ──► tables ──► http ──► page
//!           (per kind)  (a thread)  (rows)     (long polls)
//! ```
//!
//! The cluster is watched once, however many pages are open. What concerns one workload, such as its
//! logs, is read in `workload` when a page asks, and the report in `accounts`.

mod accounts;
mod browser;
mod feed;
mod http;
mod model;
mod tables;
mod workload;

use std::io::{self, ErrorKind, IsTerminal};
use std::net::{Ipv4Addr, TcpListener};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use clap::Parser;
use tokio::sync::{Notify, Semaphore};

use self::http::Guard;
use self::model::Model;
use self::tables::Tables;
use crate::cluster::{Cluster, Connection};
use crate::output;
use crate::report::Price;
use crate::utilization::{self, Prometheus};

/// The same from one run to the next, so that bookmarks keep working.
const USUAL_PORT: u16 = 8741;

#[derive(Clone, clap::Args)]
pub struct Arguments {
    /// The port on 127.0.0.1; 0 is any [default: 8741, or any if that is taken]
    #[arg(long)]
    port: Option<u16>,
    /// Print the link, and open no browser
    #[arg(long)]
    no_open: bool,
    /// What an hour of a type of GPU costs in the report, such as H100=2.50. A bare number is for all other types
    #[arg(long, value_name = "[TYPE=]PRICE", value_parser = price)]
    price: Vec<String>,
    #[command(flatten)]
    utilization: utilization::Arguments,
}

fn price(text: &str) -> Result<String, String> {
    text.parse::<Price>().map(|_| text.into())
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let dashboard = Dashboard::on(connection.open()?, arguments.clone(), connection.clone())?;
    output::print(|out| writeln!(out, "{}", dashboard.link()))?;
    output::note("whoever has this link on this machine reads the cluster as you; Ctrl-C ends it");
    dashboard.serve(std::future::pending())?;
    Ok(ExitCode::SUCCESS)
}

/// `gpuctl dashboard` for a program that has a client of its own. It has its port, and is yet to serve.
pub struct Dashboard {
    cluster: Cluster,
    arguments: Arguments,
    connection: Connection,
    listener: TcpListener,
    guard: Guard,
}

/// What the answers to requests are made from.
struct Shared {
    cluster: Cluster,
    guard: Guard,
    /// Told when a browser has got the page.
    visited: Notify,
    prometheus: Option<Prometheus>,
    model: Mutex<Model>,
    tables: Tables,
    /// As they were typed, which is how the page shows them.
    prices: Vec<String>,
    /// A replay holds a copy of the whole cluster, so only one runs at a time.
    replays: Arc<Semaphore>,
}

impl Dashboard {
    /// A dashboard of the cluster behind `client`, which the page calls `name`, with the command's `flags`.
    ///
    /// # Errors
    ///
    /// If a flag is wrong, or it cannot listen.
    pub fn new(client: kube::Client, name: &str, flags: &[&str]) -> anyhow::Result<Self> {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            arguments: Arguments,
            #[command(flatten)]
            connection: Connection,
        }
        let flags = Flags::try_parse_from(["dashboard"].iter().chain(flags))?;
        Self::on(
            Cluster::of_client(client, name)?,
            flags.arguments,
            flags.connection,
        )
    }

    fn on(cluster: Cluster, arguments: Arguments, connection: Connection) -> anyhow::Result<Self> {
        let port = arguments.port;
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let wanted = port.unwrap_or(USUAL_PORT);
        let listener = match bind(wanted) {
            Err(error) if port.is_none() && error.kind() == ErrorKind::AddrInUse => bind(0),
            bound => bound,
        };
        let listener = listener.with_context(|| {
            format!("cannot listen on 127.0.0.1:{wanted}; choose another --port")
        })?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            guard: Guard::new(listener.local_addr()?.port())?,
            cluster,
            arguments,
            connection,
            listener,
        })
    }

    /// The page's address, with its token.
    pub fn link(&self) -> String {
        let namespace = self.connection.namespace.as_ref();
        let view = namespace.map(|it| format!("#/workloads?namespace={it}"));
        self.guard.link() + &view.unwrap_or_default()
    }

    /// Blocks, and serves the page `until` that is ready. From a terminal it opens a browser, and a
    /// signal such as Ctrl-C ends it too.
    ///
    /// # Errors
    ///
    /// If it can no longer follow the cluster or take connections.
    pub fn serve(self, until: impl Future<Output = ()>) -> anyhow::Result<()> {
        let opened = self.arguments.utilization.open(&self.connection);
        let prometheus: Option<Prometheus> = self.cluster.block_on(opened)?;
        let opens = !self.arguments.no_open && io::stdout().is_terminal();
        let link = self.link();
        let (feeds, inbox) = feed::Feeds::new(&self.cluster);
        let shared = Arc::new(Shared {
            model: Mutex::new(Model::new(
                self.cluster.server(),
                self.cluster.namespace(),
                prometheus.as_ref().map(|it| it.rule),
            )),
            cluster: self.cluster.clone(),
            guard: self.guard,
            visited: Notify::new(),
            prometheus: prometheus.clone(),
            tables: Tables::default(),
            prices: self.arguments.price,
            replays: Semaphore::new(1).into(),
        });
        let kept = shared.clone();
        std::thread::spawn(move || model::keep_current(&kept.model, &kept.tables, inbox));
        self.cluster.block_on(async {
            tokio::select! {
                served = http::serve(self.listener, shared.clone()) => served,
                ended = browser::open_until_signal(&link, &shared.visited), if opens => ended,
                () = feeds.run(prometheus) => anyhow::bail!("the dashboard has stopped following the cluster"),
                () = until => Ok(()),
            }
        })
    }
}
