//! Makes the jobs of a sweep, as its operator would in time.

use gpu_types::{GpuJob, Indexes, names::SWEEP_LABEL};
use kube::ResourceExt;

use super::script::{self, JobScript};
use super::{Reader, Refusal, manifests};
use crate::simulate::scenario::{Start, Sweep};

/// Takes in a sweep that has not finished. A snapshot may go on to list some of its jobs, so there the others
/// are made at the end.
pub(super) fn add(reader: &mut Reader, manifest: GpuJob, script: JobScript) -> Refusal {
    let id = format!(
        "{}/{}",
        manifest.namespace().unwrap_or_default(),
        manifest.name_any()
    );
    reader.register("job", id)?;
    let at = reader.scenario.sweeps.len();
    let manifest = reader.store.keep(manifest)?;
    reader.scenario.sweeps.push(Sweep {
        submit_at: script[0].unwrap_or_default(),
        members: Vec::new(),
        manifest,
    });
    match reader.in_snapshot {
        true => reader.unexpanded.push((at, script)),
        false => expand(reader, at, script)?,
    }
    Ok(())
}

fn expand(reader: &mut Reader, at: usize, script: JobScript) -> Refusal {
    let sweep = reader.scenario.sweeps[at].manifest.get().into_owned();
    let stored = sweep.status.as_ref().and_then(|it| it.array.as_ref());
    let created = Indexes::from_stored(stored.and_then(|it| it.created.as_deref()));
    let all = sweep.spec.array.as_ref().and_then(|it| it.parsed().ok());
    for index in all
        .iter()
        .flat_map(Indexes::iter)
        .filter(|it| !created.contains(*it))
    {
        let mut job = manifests::scripted(reader, sweep.member(index))?;
        let is_listed = reader.origins.contains_key(&("job", job.id()));
        if !is_listed || reader.scenario.taken_at.is_none() {
            script::apply(&mut job, script);
            job.start = Start::InSweep;
            let name = job.name.clone();
            (reader.add_job(job)).map_err(|why| format!("its job {name}: {why}"))?;
        }
    }
    Ok(())
}

/// Gives each sweep its jobs: those that were made for it, and those that the input lists.
pub(super) fn finish(reader: &mut Reader) -> anyhow::Result<()> {
    for (at, script) in std::mem::take(&mut reader.unexpanded) {
        let name = reader.scenario.sweeps[at].manifest.get().name_any();
        expand(reader, at, script).map_err(|why| anyhow::anyhow!("GpuJob {name}: {why}"))?;
    }
    if reader.scenario.sweeps.is_empty() {
        return Ok(());
    }
    let (jobs, sweeps) = (&reader.scenario.jobs, &mut reader.scenario.sweeps);
    let key = |(at, it): (usize, &Sweep)| {
        let manifest = it.manifest.get();
        ((manifest.namespace(), manifest.label()), at)
    };
    let by_label = std::collections::HashMap::<_, _>::from_iter(sweeps.iter().enumerate().map(key));
    for (at, job) in jobs.iter().enumerate().filter(|it| !it.1.finished) {
        let sweep = job
            .manifest()
            .and_then(|it| by_label.get(&(it.namespace(), it.labels().get(SWEEP_LABEL)?.clone())));
        sweep
            .into_iter()
            .for_each(|it| sweeps[*it].members.push(at));
    }
    Ok(())
}
