//! The cluster that the example runs on: simulated, or real if the user asks.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gpu_types::cluster::Node;
use gpu_types::manifest::{self, Document};
use gpu_types::{GpuJob, GpuTopology};
use gpujob_operator::{LEASE_NAMESPACE, NAME};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, DynamicObject, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{GroupVersion, ObjectMeta};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client, Config};
use reconcile_core::{Election, Key, Manager};
use reconcile_testkit::{ApiServer, Kubelets, Run, install_crd};

/// What every simulated worker does, whatever its image.
const STARTS_IN: Duration = Duration::from_millis(400);
const RUNS_FOR: Duration = Duration::from_secs(2);

const FIRST_ANSWER: Duration = Duration::from_secs(10);

pub struct Cluster {
    client: Client,
    /// Only a simulated cluster has them.
    kubelets: Option<Kubelets>,
}

impl Cluster {
    /// A cluster in this process that holds `objects`, and the built-in nodes if they have none.
    pub async fn simulated(objects: &[Document], out: &mut impl Write) -> Result<Self> {
        let client = ApiServer::new().client();
        for crd in gpu_types::crds() {
            install_crd(&client, &crd).await?;
        }
        let kubelets = Kubelets::start(client.clone(), |pod| {
            let is_worker = pod
                .spec
                .as_ref()
                .and_then(|spec| spec.scheduler_name.as_deref())
                == Some(gpu_types::names::SCHEDULER);
            if is_worker {
                Run::succeed_after(RUNS_FOR).starts_in(STARTS_IN)
            } else {
                Run::forever()
            }
        });
        let cluster = Self {
            kubelets: Some(kubelets.await?),
            client,
        };

        writeln!(
            out,
            "A simulated cluster in this process. No image is run: every worker takes {RUNS_FOR:?}.\n"
        )?;
        let mut objects = objects.to_vec();
        if objects.iter().all(|object| object.kind() != "Node") {
            objects.extend(manifest::parse("nodes.yaml", include_str!("nodes.yaml"))?);
        }
        // Namespaces come first, before they are made up for the objects in them.
        objects.sort_by_key(|object| object.kind() != "Namespace");
        for object in &objects {
            match cluster.create(object).await {
                Ok(_) if object.kind() == "Node" => {
                    writeln!(out, "  {}", describe(&object.decode()?))?
                }
                Ok(_) => {}
                Err(error)
                    if object.kind() == "Node"
                        || object.api_version().starts_with("gpucloud.dev") =>
                {
                    return Err(error.into());
                }
                Err(error) => writeln!(out, "  left out: {error}")?,
            }
        }
        writeln!(out)?;
        Ok(cluster)
    }

    pub async fn real(
        kubeconfig: &Path,
        objects: &[Document],
        out: &mut impl Write,
    ) -> Result<Self> {
        if let Some(object) = objects.first() {
            bail!(object.error(
                "",
                "on a real cluster this example creates only GpuJobs: apply the rest with kubectl"
            ));
        }
        let mut config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(kubeconfig)?,
            &KubeConfigOptions::default(),
        )
        .await?;
        // The manager must see every request that is repeated.
        config.default_retry = false;
        let address = config.cluster_url.clone();
        let client = Client::try_from(config)?;
        let unreachable = || format!("cannot reach the cluster at {address}");
        tokio::time::timeout(FIRST_ANSWER, client.apiserver_version())
            .await
            .with_context(unreachable)?
            .with_context(unreachable)?;
        for crd in gpu_types::crds() {
            install_crd(&client, &crd).await?;
        }
        writeln!(
            out,
            "The real cluster at {address}, in namespace {}. Ctrl-C stops watching.\n",
            client.default_namespace()
        )?;
        Ok(Self {
            client,
            kubelets: None,
        })
    }

    /// On a real cluster it stands by if an installed operator leads.
    pub fn manager(&self) -> Manager {
        let mut manager = Manager::new(NAME, self.client.clone());
        if self.kubelets.is_none() {
            manager.elect(Election::new(LEASE_NAMESPACE, NAME));
        }
        manager
    }

    /// How long jobs may all wait, with no news, before the example ends. On a real cluster that
    /// includes taking over a lease.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(if self.kubelets.is_some() { 1 } else { 25 })
    }

    pub async fn create(&self, document: &Document) -> Result<Key, manifest::Error> {
        let checked = match document.kind() {
            "GpuJob" => document.decode_strict::<GpuJob>()?.validate(),
            "GpuTopology" => document.decode_strict::<GpuTopology>()?.validate(),
            _ => Ok(()),
        };
        checked.map_err(|invalid| document.error(&invalid.field, &invalid.problem))?;
        let object = document.decode()?;
        self.post(document, object)
            .await
            .map_err(|error| match error.downcast_ref() {
                Some(kube::Error::Api(status)) => document.error("", &status.message),
                _ => document.error("", error),
            })
    }

    async fn post(&self, document: &Document, mut object: DynamicObject) -> Result<Key> {
        let kind = document
            .api_version()
            .parse::<GroupVersion>()?
            .with_kind(document.kind());
        let Ok((resource, capabilities)) = pinned_kind(&self.client, &kind).await else {
            bail!(
                "this cluster does not serve {} {}",
                document.api_version(),
                document.kind()
            );
        };
        // A dump of a cluster has these, and a new object may not.
        let ObjectMeta {
            name,
            generate_name,
            namespace,
            labels,
            annotations,
            ..
        } = object.metadata;
        object.metadata = ObjectMeta {
            name,
            generate_name,
            labels,
            annotations,
            ..ObjectMeta::default()
        };
        let api: Api<DynamicObject> = if capabilities.scope == Scope::Cluster {
            Api::all_with(self.client.clone(), &resource)
        } else {
            let namespace = namespace.unwrap_or_else(|| self.client.default_namespace().into());
            self.make_up_namespace(&namespace).await?;
            Api::namespaced_with(self.client.clone(), &namespace, &resource)
        };
        Ok(Key::of(&api.create(&PostParams::default(), &object).await?))
    }

    async fn make_up_namespace(&self, name: &str) -> Result<()> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        if self.kubelets.is_some() && namespaces.get_opt(name).await?.is_none() {
            let metadata = ObjectMeta {
                name: Some(name.into()),
                ..ObjectMeta::default()
            };
            namespaces
                .create(
                    &PostParams::default(),
                    &Namespace {
                        metadata,
                        ..Namespace::default()
                    },
                )
                .await?;
        }
        Ok(())
    }

    pub async fn remove(&self, jobs: &[Key]) {
        for job in jobs {
            let api =
                Api::<GpuJob>::namespaced(self.client.clone(), job.namespace().unwrap_or_default());
            if let Err(error) = api.delete(job.name(), &DeleteParams::default()).await {
                eprintln!("could not delete GpuJob {job}, so delete it with kubectl: {error}");
            }
        }
    }
}

fn describe(node: &Node) -> String {
    let gpus = match node.gpus().map(|gpus| (gpus.cards, gpus.product)) {
        Some((cards, Some(product))) => format!("{cards} x {product}"),
        Some((cards, None)) => format!("{cards} GPUs"),
        None => "no GPUs".into(),
    };
    format!("node {:<8} {gpus}", node.name)
}
