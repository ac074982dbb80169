//! `gpuctl submit`: makes a GpuJob of flags and a file, and creates or prints it.

pub mod code;
mod credentials;
mod flags;
mod manifest;
mod values;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use gpu_types::{GpuJob, names::submitter_key};
use kube::ResourceExt;
use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;
use serde_json::{Value, json};

use self::code::Archive;
pub use self::flags::JobFlags;
use super::wait::{self, Voice};
use super::{job_name, logs};
use crate::cluster::{self, Cluster, Connection, Kind, object_name};
use crate::output::{self, BadUsage, Format};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("waits").multiple(true).conflicts_with("dry_run")))]
pub struct Arguments {
    /// The job's name [default: the file's, or job- and five random characters]
    #[arg(value_parser = job_name)]
    name: Option<String>,
    /// What each worker runs [default: the image's entrypoint]
    #[arg(last = true)]
    command: Vec<String>,
    /// Print the job and create nothing; with =server the cluster checks it first
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true, default_missing_value = "client", value_name = "WHERE")]
    dry_run: Option<DryRun>,
    /// Wait until the job has finished, and exit with 1 if it failed
    #[arg(long, group = "waits")]
    wait: bool,
    /// As --wait, and print the workers' output meanwhile
    #[arg(long, group = "waits", conflicts_with = "output")]
    follow: bool,
    /// Stop waiting after this long; the job goes on
    #[arg(long, value_name = "DURATION", requires = "waits", value_parser = cluster::duration)]
    timeout: Option<Duration>,
    /// JSON and YAML give the object
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRun {
    Client,
    Server,
}

/// A valid job that has yet to be created.
pub struct Draft {
    pub manifest: Value,
    pub archive: Option<Archive>,
    /// To the job's namespace.
    pub connection: Connection,
}

impl JobFlags {
    /// A job that has no `name`, nor one in its file, is named after `stem`.
    pub fn draft(
        &self,
        name: Option<&str>,
        stem: &str,
        command: &[String],
        connection: &Connection,
    ) -> anyhow::Result<Draft> {
        let mut job = self
            .file
            .as_deref()
            .map_or(Ok(json!({"metadata": {}, "spec": {}})), manifest::read)?;
        manifest::apply(&mut job, self, command);
        if let Some(flag) = manifest::overruled(&job["spec"], &self.workers, command) {
            bail!(BadUsage(format!(
                "{flag} would do nothing, since every role states its own: put it in --role 'NAME ...'"
            )));
        }
        let (metadata, mut connection) = (&mut job["metadata"], connection.clone());
        if let Some(name) = name {
            json_patch::merge(metadata, &json!({"name": name, "generateName": null}));
        } else if metadata["name"].is_null() && metadata["generateName"].is_null() {
            metadata["generateName"] = stem.into();
        }
        match (&connection.namespace, metadata["namespace"].as_str()) {
            (Some(namespace), _) => metadata["namespace"] = json!(namespace),
            (None, Some(namespace)) => {
                let namespace =
                    object_name(namespace).map_err(|rule| anyhow!("metadata.namespace: {rule}"))?;
                connection.namespace = Some(namespace);
            }
            (None, None) => {}
        }
        let source = self
            .file
            .as_ref()
            .map(|it| format!("{} and ", it.display()));
        check(&job).map_err(|problem| {
            BadUsage(format!(
                "{}the flags make no valid job: {problem}",
                source.unwrap_or_default()
            ))
        })?;
        let archive = self.code.as_deref().map(Archive::of_folder).transpose()?;
        if archive.is_none() && !code::part_names(&job).is_empty() {
            bail!(BadUsage(
                "the file's job has code that goes with another job: add --code, or use rerun"
                    .into()
            ));
        }
        Ok(Draft {
            manifest: job,
            archive,
            connection,
        })
    }
}

fn check(manifest: &Value) -> anyhow::Result<()> {
    let mut job = GpuJob::deserialize(manifest)?;
    job.metadata.name.get_or_insert_with(|| "job".into());
    job.validate().map_err(|invalid| match &*invalid.field {
        "spec.image" if job.spec.image.is_none() => anyhow!("a job needs an image: pass --image"),
        _ => invalid.into(),
    })
}

/// Names the user as the submitter, as the operator's webhook does while it runs. A copy of another's
/// job must not keep their name.
pub fn sign(cluster: &Cluster, manifest: &mut Value) {
    let kind = Kind::OWN_IDENTITY;
    let question = json!({"apiVersion": kind.api_version, "kind": kind.kind});
    let answer = cluster
        .create(kind, None, &question, false)
        .unwrap_or_default();
    let (key, user) = (
        submitter_key(Kind::JOB.kind),
        &answer["status"]["userInfo"]["username"],
    );
    json_patch::merge(manifest, &json!({"metadata": {"annotations": {key: user}}}));
}

/// Creates a job, with its code if it has any.
pub fn create(
    cluster: &Cluster,
    mut manifest: Value,
    archive: Option<&Archive>,
) -> anyhow::Result<Value> {
    let namespace = Some(cluster.namespace());
    sign(cluster, &mut manifest);
    let Some(archive) = archive else {
        return Ok(cluster.create(Kind::JOB, namespace, &manifest, false)?);
    };
    // The job has to exist before what it owns, and must take no GPUs until its code is there.
    archive.attach(&mut manifest);
    let stays_suspended = std::mem::replace(&mut manifest["spec"]["suspend"], true.into()) == true;
    let created = cluster.create(Kind::JOB, namespace, &manifest, false)?;
    let job = GpuJob::deserialize(&created).context("the job was created, but cannot be read")?;
    let complete = || {
        archive.upload(cluster, &created, &job)?;
        let patch = json!({"metadata": {"uid": job.uid()}, "spec": {"suspend": stays_suspended}});
        anyhow::Ok(cluster.merge(Kind::JOB, namespace, &job.name_any(), &patch)?)
    };
    complete().map_err(
        |error| match cluster.block_on(super::delete_exactly(cluster, &job)) {
            Ok(()) => error.context("cannot store the code, so no job was made"),
            Err(_) => error.context(format!(
                "cannot store the code: delete the suspended job {}",
                job.name_any()
            )),
        },
    )
}

/// Names the objects that the flags refer to and that do not exist yet, as far as the user may look.
pub fn note_missing(cluster: &Cluster, flags: &JobFlags) {
    let secrets = flags
        .secret
        .iter()
        .map(|it| &it.name)
        .chain(&flags.pull_secret);
    let named = (secrets.map(|it| (Kind::SECRET, it)))
        .chain(
            flags
                .config_map
                .iter()
                .map(|it| (Kind::CONFIG_MAP, &it.name)),
        )
        .chain(
            flags
                .volume
                .iter()
                .map(|it| (Kind::VOLUME_CLAIM, &it.claim)),
        )
        .chain(flags.after.iter().map(|it| (Kind::JOB, &it.job)));
    for (kind, name) in named {
        let request = Request::new(kind.path(Some(cluster.namespace())))
            .get_metadata(name, &GetParams::default());
        if cluster
            .block_on(cluster.send::<Value>(kind, request))
            .is_err_and(|it| it.is_missing())
        {
            output::note(format_args!(
                "namespace {} has no {} {name} yet, and the job needs it",
                cluster.namespace(),
                kind.kind
            ));
        }
    }
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let draft = (arguments.job).draft(
        arguments.name.as_deref(),
        "job-",
        &arguments.command,
        connection,
    )?;
    if let Some(place) = arguments.dry_run {
        print(draft, place, arguments.output)?;
        return Ok(ExitCode::SUCCESS);
    }

    let cluster = &draft.connection.open()?;
    note_missing(cluster, &arguments.job);
    let mut created = create(cluster, draft.manifest, draft.archive.as_ref())?;
    cluster::drop_managed_fields(&mut created);
    let job = GpuJob::deserialize(&created).context("the job was created, but cannot be read")?;
    let (name, waits) = (job.name_any(), arguments.wait || arguments.follow);
    // With --wait, the one document to print is that of the finished job.
    if !waits || matches!(arguments.output, Format::Table | Format::Wide) {
        output::show(arguments.output, &created, |out| {
            writeln!(out, "gpujob/{name} created")
        })?;
    }
    if !waits {
        return Ok(ExitCode::SUCCESS);
    }

    let finished = async {
        if !arguments.follow {
            return wait::until_finished(cluster, job, Voice::Plain).await;
        }
        let logs = async {
            // The job's end is worth waiting for, though its logs cannot be had.
            logs::follow(cluster, job.clone())
                .await
                .unwrap_or_else(|error| output::error(&error));
            Ok(())
        };
        Ok(tokio::try_join!(
            wait::until_finished(cluster, job.clone(), Voice::Silent),
            logs
        )?
        .0)
    };
    let job = cluster.block_on(wait::within(arguments.timeout, &name, finished))?;
    wait::report(job, arguments.output, false)?;
    Ok(ExitCode::SUCCESS)
}

fn print(
    Draft {
        mut manifest,
        archive,
        connection,
    }: Draft,
    place: DryRun,
    format: Format,
) -> anyhow::Result<()> {
    if let Some(archive) = archive {
        archive.attach(&mut manifest);
        output::note("the code is not in the manifest: submit it with --file and --code");
    }
    if place == DryRun::Server {
        let cluster = connection.open()?;
        sign(&cluster, &mut manifest);
        manifest = cluster.create(Kind::JOB, Some(cluster.namespace()), &manifest, true)?;
        cluster::drop_managed_fields(&mut manifest);
    }
    output::show(format, &manifest, |out| output::yaml(out, &manifest))
}
