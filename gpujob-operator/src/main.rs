//! The `gpujob-operator` program: its flags, its credentials and its logs.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use gpu_types::names::{MANAGED_LABEL, SCHEDULER};
use gpu_types::{Span, SpanError};
use gpujob_operator::{
    HealthCheck, LEASE_NAMESPACE, NAME, ScaleUp, Settings, Webhook, WebhookAddress,
};
use kube::Config;
use reconcile_core::{Election, Manager, config};
use tracing_subscriber::EnvFilter;

/// Runs GpuJobs as gangs. RUST_LOG sets how much it logs.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,

    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// Serve /metrics, /healthz and /readyz here, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,

    /// The namespace of the Lease by which replicas choose the one that acts
    #[arg(long, global = true, value_name = "NAME", default_value = LEASE_NAMESPACE)]
    lease_namespace: String,

    /// How long after a leader dies another replica takes over
    #[arg(long, value_name = "DURATION", value_parser = lease_duration, default_value = "15s")]
    lease_duration: Duration,

    /// Run `gpuctl probe health` from this image on each suspect node, and let the result decide
    #[arg(long, value_name = "IMAGE", requires = "namespace")]
    health_check_image: Option<String>,

    /// A Secret for pulling that image
    #[arg(long, value_name = "NAME", requires = "health_check_image")]
    health_check_pull_secret: Vec<String>,

    /// Serve the webhook for managed namespaces here, such as 0.0.0.0:9443
    #[arg(long, value_name = "ADDRESS", requires_all = ["namespace", "webhook_address"])]
    webhook_listen: Option<String>,

    /// The Service whose port 443 leads to the webhook
    #[arg(
        long,
        value_name = "NAME",
        group = "webhook_address",
        requires = "webhook_listen"
    )]
    webhook_service: Option<String>,

    /// The https:// URL that leads to it, for an operator outside the cluster
    #[arg(
        long,
        value_name = "URL",
        group = "webhook_address",
        requires = "webhook_listen"
    )]
    webhook_url: Option<String>,

    /// The namespace of that Service, the webhook's certificate and the health checks. It is never managed
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,

    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", value_enum, default_value = "text")]
    log_format: LogFormat,

    #[command(flatten)]
    settings: Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// The flags behind [`Settings`].
#[derive(Args)]
struct Flags {
    /// How long a queue's past use takes to count half as much against it
    #[arg(long, value_name = "DURATION", value_parser = span, default_value_t = Settings::default().usage_half_life.into())]
    usage_half_life: Span,

    /// How long the first waiting job waits, with no known start, before nodes are drained for it
    #[arg(long, value_name = "DURATION", value_parser = span, default_value_t = Settings::default().drain_after.into())]
    drain_after: Span,

    /// How long a queue has less than its part of the surplus before it may preempt other borrowers
    #[arg(long, value_name = "DURATION", value_parser = span, default_value_t = Settings::default().even_out_after.into())]
    even_out_after: Span,

    /// The longest grace period of a pod that a preemptor waits for
    #[arg(long, value_name = "DURATION", value_parser = positive_span, default_value_t = Settings::default().max_eviction_grace.into())]
    max_eviction_grace: Span,

    /// How long a node is unready before its jobs' workers move
    #[arg(long, value_name = "DURATION", value_parser = span, default_value_t = Settings::default().lost_node_timeout.into())]
    lost_node_timeout: Span,

    /// How long a suspect node is avoided the first time
    #[arg(long, value_name = "DURATION", value_parser = span, default_value_t = Settings::default().suspect_node_time.into())]
    suspect_node_time: Span,

    /// How long after its binding a gang that has never been ready gives its GPUs up
    #[arg(long, value_name = "DURATION", value_parser = positive_span, default_value_t = Settings::default().ready_timeout.into())]
    ready_timeout: Span,

    /// How node autoscalers are told of jobs that lack only nodes. The objects go beside the Lease
    #[arg(long, value_name = "HOW", value_enum, default_value = "auto")]
    scale_up: ScaleUpFlag,

    /// Also take the pods that name this scheduler, such as volcano, which must not be running
    #[arg(long = "scheduler-name", value_name = "NAME", value_parser = scheduler_name)]
    scheduler_names: Vec<String>,
}

/// [`ScaleUp`] again, so that clap is no part of the library's API.
#[derive(Clone, Copy, clap::ValueEnum)]
enum ScaleUpFlag {
    /// By ProvisioningRequests where they are served, and else by placeholder pods
    Auto,
    /// By placeholder pods
    Pods,
    /// Not at all
    Off,
}

fn span(text: &str) -> Result<Span, SpanError> {
    let span = Span::new(text);
    span.get().map(|_| span)
}

fn positive_span(text: &str) -> Result<Span> {
    let span = Span::new(text);
    anyhow::ensure!(
        !span.get()?.is_zero(),
        "nothing happens in no time: use 1s or more"
    );
    Ok(span)
}

fn scheduler_name(text: &str) -> Result<String> {
    anyhow::ensure!(
        !["", "default-scheduler", SCHEDULER].contains(&text),
        "name a scheduler other than {SCHEDULER} and Kubernetes' own; to take that one's pods, give their namespace the label {MANAGED_LABEL}=true"
    );
    Ok(text.into())
}

fn lease_duration(text: &str) -> Result<Duration> {
    let duration = Span::new(text).get()?;
    anyhow::ensure!(
        (2..=3600).contains(&duration.as_secs()) && duration.subsec_nanos() == 0,
        "use whole seconds, from 2s to 1h"
    );
    Ok(duration)
}

impl From<Flags> for Settings {
    fn from(flags: Flags) -> Self {
        let checked = |span: Span| span.get().unwrap_or_default();
        let mut settings = Self::default();
        settings.usage_half_life = checked(flags.usage_half_life);
        settings.lost_node_timeout = checked(flags.lost_node_timeout);
        settings.suspect_node_time = checked(flags.suspect_node_time);
        settings.drain_after = checked(flags.drain_after);
        settings.even_out_after = checked(flags.even_out_after);
        settings.max_eviction_grace = checked(flags.max_eviction_grace);
        settings.ready_timeout = checked(flags.ready_timeout);
        settings.scheduler_names = flags.scheduler_names;
        settings.scale_up = match flags.scale_up {
            ScaleUpFlag::Auto => ScaleUp::Auto,
            ScaleUpFlag::Pods => ScaleUp::Pods,
            ScaleUpFlag::Off => ScaleUp::Off,
        };
        settings
    }
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds,
    /// After uninstalling: release pods, resume workloads, withdraw requests for nodes, delete the Lease
    CleanUp,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let format = arguments.log_format;
    start_logging(format);
    let result = match arguments.command {
        Some(Command::Crds) => print_crds(),
        Some(Command::CleanUp) => clean_up(&arguments),
        None => operate(arguments),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if format == LogFormat::Json && tracing::enabled!(tracing::Level::ERROR) {
                tracing::error!("{error:#}");
            } else {
                eprintln!("{NAME}: {error:#}");
            }
            ExitCode::FAILURE
        }
    }
}

fn start_logging(format: LogFormat) {
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_writer(io::stderr);
    if format == LogFormat::Json {
        log.json().flatten_event(true).with_span_list(false).init();
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    } else {
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        log.with_ansi(colour).init();
    }
}

fn print_crds() -> Result<()> {
    let mut text = String::new();
    for crd in gpu_types::crds() {
        text += "---\n";
        text += &serde_saphyr::to_string(&serde_json::to_value(crd)?)?;
    }
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

#[tokio::main]
async fn clean_up(arguments: &Arguments) -> Result<()> {
    let client = config::client(config(arguments).await?).await?;
    gpujob_operator::clean_up(&client, &arguments.lease_namespace)
        .await
        .context("cannot clean up after the operator")?;
    tracing::info!("nothing waits for the operator any more");
    Ok(())
}

#[tokio::main]
async fn operate(arguments: Arguments) -> Result<()> {
    let mut manager = Manager::from_config(NAME, config(&arguments).await?)?;
    // The proportions of Kubernetes' own 15, 10 and 2 seconds.
    let lease = arguments.lease_duration;
    manager.elect(Election::new(&arguments.lease_namespace, NAME).timing(
        lease,
        lease * 2 / 3,
        lease * 2 / 15,
    ));
    if let Some(address) = &arguments.listen {
        let address = manager
            .listen(address)
            .with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!(%address, "serving /metrics, /healthz and /readyz");
    }
    let mut settings = Settings::from(arguments.settings);
    settings.scale_up_namespace = arguments.lease_namespace;
    let check = arguments
        .health_check_image
        .zip(arguments.namespace.clone());
    settings.health_check = check.map(|(image, namespace)| HealthCheck {
        image,
        image_pull_secrets: arguments.health_check_pull_secret,
        namespace,
    });
    let service = arguments.webhook_service.map(WebhookAddress::Service);
    let address = service.or(arguments.webhook_url.map(WebhookAddress::Url));
    if let (Some(namespace), Some(address), Some(listen)) =
        (arguments.namespace, address, arguments.webhook_listen)
    {
        settings.webhook = Some(Webhook {
            namespace,
            address,
            listen,
        });
    }
    gpujob_operator::install(&mut manager, settings);
    Ok(manager.run().await?)
}

async fn config(arguments: &Arguments) -> Result<Config> {
    let found = async {
        let context = arguments.context.as_deref();
        let path = arguments.kubeconfig.as_deref();
        if path.is_none() && context.is_none() {
            return anyhow::Ok(config::infer().await?);
        }
        Ok(config::from_kubeconfig(&config::read(path)?, context)?)
    };
    found.await.map_err(|error| {
        // The later lines quote the file, which holds credentials.
        let text = error.to_string();
        let cause = text.lines().next().unwrap_or_default();
        anyhow::anyhow!("found no usable cluster (set KUBECONFIG or pass --kubeconfig): {cause}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_for_preemption_reach_the_settings() {
        let read = |flags: &[&str]| {
            let arguments = Arguments::parse_from([&[NAME], flags].concat());
            let settings = Settings::from(arguments.settings);
            (settings.even_out_after, settings.max_eviction_grace)
        };
        let usual = gpu_scheduler::Settings::default();
        assert_eq!(read(&[]), (usual.even_out_after, usual.max_eviction_grace));
        assert_eq!(
            read(&["--even-out-after=0s", "--max-eviction-grace=2m"]),
            (Duration::ZERO, Duration::from_secs(120))
        );
    }
}
