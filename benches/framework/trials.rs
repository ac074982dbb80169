//! What is timed, for each framework, written as its documentation would have it.

use std::convert::Infallible;
use std::fmt::Debug;
use std::future::{pending, ready};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Api, ListParams, WatchEvent};
use kube::config::Kubeconfig;
use kube::runtime::{self, WatchStreamExt, controller, reflector, watcher};
use kube::{Client, Config, Resource};
use reconcile_core::{Action, Context, Controller, Informer, Manager, Reconciler, Watch, interop};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::fixtures;
use crate::replay::{Gate, Replay};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Framework {
    KubeRuntime,
    ReconcileCore,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Cache {
    Whole(Framework),
    /// As the GPU scheduler reads pods.
    Projected,
    /// Fetches the pages one after another and keeps nothing: what the server costs.
    None,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Input {
    /// The bytes of a watch, which each framework decodes.
    Bytes,
    /// A stream of `watcher::Event`s, which leaves only the cache, the queue and the runner.
    Objects,
}

#[derive(Serialize, Deserialize)]
pub enum Trial {
    Events(Framework, Input, usize),
    /// From the cluster of this kubeconfig, or else from memory.
    Pods(Cache, usize, Option<PathBuf>),
}

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The growth of the resident set.
    pub bytes: f64,
}

/// Times `work`, and reads its memory and CPU from Linux's `/proc`.
async fn sample(work: impl Future<Output = Result<()>>) -> Result<Sample> {
    fn usage() -> Option<(f64, f64)> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))?;
        let kibibytes: f64 = resident.split_whitespace().next()?.parse().ok()?;
        let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
        let times = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
        let ticks: f64 = times
            .map(|ticks| ticks.parse::<f64>().ok())
            .sum::<Option<_>>()?;
        Some((kibibytes * 1024.0, ticks / 100.0))
    }
    let before = usage().context("this benchmark needs Linux's /proc")?;
    let start = Instant::now();
    work.await?;
    let seconds = start.elapsed().as_secs_f64();
    let after = usage().context("cannot read /proc again")?;
    Ok(Sample {
        seconds,
        cpu_seconds: after.1 - before.1,
        bytes: after.0 - before.0,
    })
}

impl Trial {
    pub async fn run(self) -> Result<Sample> {
        match self {
            Self::Events(framework, Input::Bytes, count) => from_bytes(framework, count).await,
            Self::Events(framework, Input::Objects, count) => from_objects(framework, count).await,
            Self::Pods(cache, count, None) => {
                // Kept to the end, so that freeing its pages does not count.
                let replay = Replay::pods(count);
                sample(sync(cache, replay.client(), count)).await
            }
            Self::Pods(cache, count, Some(path)) => {
                let kubeconfig = Kubeconfig::read_from(path)?;
                let config =
                    Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
                let client = Client::try_from(config)?;
                client.apiserver_version().await?;
                sample(sync(cache, client, count)).await
            }
        }
    }
}

/// Counts reconciles. Each object is added once, so each is reconciled once.
struct Countdown {
    left: AtomicUsize,
    finished: Notify,
}

impl Countdown {
    fn new(count: usize) -> Arc<Self> {
        Arc::new(Self {
            left: count.into(),
            finished: Notify::new(),
        })
    }

    /// From letting the events go to the last reconcile.
    async fn time(&self, gate: &Gate) -> Result<Sample> {
        gate.reached().await;
        // Time for the controller to start, so that every object reaches it as an event.
        tokio::time::sleep(Duration::from_millis(50)).await;
        sample(async {
            gate.open();
            self.finished.notified().await;
            Ok(())
        })
        .await
    }

    fn tick(&self, object: &impl Subject) {
        if !object.is_as_sent() {
            eprintln!("a reconcile was given {object:?}");
            std::process::exit(1);
        }
        if self.left.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.finished.notify_one();
        }
    }
}

/// What a reconcile reads of its object.
trait Subject:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
    fn is_as_sent(&self) -> bool;
}

impl Subject for ConfigMap {
    fn is_as_sent(&self) -> bool {
        self.data
            .as_ref()
            .is_some_and(|data| data["key"] == "value")
    }
}

impl Subject for Pod {
    fn is_as_sent(&self) -> bool {
        let container = self.spec.as_ref().map(|spec| &spec.containers[0]);
        container.is_some_and(|it| it.env.iter().flatten().any(|it| it.name == "RANK"))
    }
}

struct Reader<K>(Arc<Countdown>, PhantomData<K>);

#[reconcile_core::async_trait]
impl<K: Subject> Reconciler for Reader<K> {
    type Object = K;

    async fn reconcile(&self, object: Arc<K>, _: &Context<'_>) -> reconcile_core::Result<Action> {
        self.0.tick(&*object);
        Ok(Action::done())
    }
}

async fn read<K: Subject>(
    object: Arc<K>,
    countdown: Arc<Countdown>,
) -> Result<controller::Action, Infallible> {
    countdown.tick(&*object);
    Ok(controller::Action::await_change())
}

fn on_error<K>(_: Arc<K>, never: &Infallible, _: Arc<Countdown>) -> controller::Action {
    match *never {}
}

fn run_ours<K: Subject>(mut manager: Manager, objects: &Informer<K>, countdown: &Arc<Countdown>) {
    manager.add(
        Controller::new("bench", objects),
        Reader(countdown.clone(), PhantomData),
    );
    tokio::spawn(manager.run_until(pending()));
}

/// Starts a controller of every `K`, which then stays alive in a task.
fn control<K: Subject>(framework: Framework, client: Client, countdown: &Arc<Countdown>) {
    match framework {
        Framework::KubeRuntime => {
            let controller =
                runtime::Controller::new(Api::<K>::all(client), watcher::Config::default());
            let results = controller.run(read, on_error, countdown.clone());
            tokio::spawn(results.for_each(|_| ready(())));
        }
        Framework::ReconcileCore => {
            let manager = Manager::new("bench", client);
            let objects = manager.informer::<K>(Watch::all());
            run_ours(manager, &objects, countdown);
        }
    }
}

async fn from_bytes(framework: Framework, count: usize) -> Result<Sample> {
    let (replay, countdown) = (Replay::config_maps(count), Countdown::new(count));
    control::<ConfigMap>(framework, replay.client(), &countdown);
    countdown.time(&replay.gate).await
}

async fn from_objects(framework: Framework, count: usize) -> Result<Sample> {
    let (gate, countdown) = (Gate::default(), Countdown::new(count));
    let added = |number| match serde_json::from_str(&fixtures::config_map_added(number))? {
        WatchEvent::Added(map) => Ok(watcher::Event::Apply(map)),
        _ => bail!("the fixture is not an ADDED event"),
    };
    let added: Vec<watcher::Event<ConfigMap>> = (0..count).map(added).collect::<Result<_>>()?;
    let events = stream::iter([watcher::Event::Init, watcher::Event::InitDone])
        .chain(gate.before(stream::iter(added)))
        .map(Ok::<_, watcher::Error>);
    match framework {
        // What `Controller::for_stream` and `run` put together, without the unstable feature.
        Framework::KubeRuntime => {
            let (store, writer) = reflector::store();
            let queue = controller::trigger_self(reflector(writer, events).applied_objects(), ());
            let spawn =
                |map, countdown| tokio::spawn(read(map, countdown)).map(|it| it.expect("no panic"));
            let results = runtime::applier(
                spawn,
                on_error,
                countdown.clone(),
                store,
                queue,
                Default::default(),
            );
            tokio::spawn(results.for_each(|_| ready(())));
        }
        Framework::ReconcileCore => {
            let mut manager = Manager::new("bench", Replay::config_maps(0).client());
            let maps = interop::informer(&mut manager, events);
            run_ours(manager, &maps, &countdown);
        }
    }
    countdown.time(&gate).await
}

/// Fills a cache, which then stays alive in a task. Each whole pod is also reconciled.
async fn sync(cache: Cache, client: Client, count: usize) -> Result<()> {
    match cache {
        Cache::Whole(framework) => {
            let countdown = Countdown::new(count);
            control::<Pod>(framework, client, &countdown);
            countdown.finished.notified().await;
        }
        Cache::Projected => {
            let manager = Manager::new("bench", client);
            let pods = manager.projection::<Pod, gpu_types::cluster::Pod>(Watch::all());
            tokio::spawn(manager.run_until(pending()));
            pods.synced().await;
            let cached = pods.list().len();
            ensure!(cached == count, "{cached} of {count} pods were cached");
        }
        Cache::None => fetch_pages(&client).await?,
    }
    Ok(())
}

async fn fetch_pages(client: &Client) -> Result<()> {
    let mut params = ListParams::default().limit(500);
    loop {
        let request = kube::core::Request::new("/api/v1/pods").list(&params)?;
        let page = client.request_text(request).await?;
        // A built-in list's metadata comes before its items.
        let head = page.split(r#""items":"#).next().unwrap_or_default();
        let token = head
            .split(r#""continue":""#)
            .nth(1)
            .and_then(|it| it.split('"').next());
        match token.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(token),
            None => return Ok(()),
        }
    }
}
