//! Turns the records of `sacct` into GpuJobs that arrive and run as those did, and says what is left out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use anyhow::anyhow;
use gpu_types::{GpuJob, Span};

use super::nodes::Site;
use super::records::{JobRecord, Skipped};
use super::{counted, names, queues, spec};
use crate::output::first_few;
use crate::simulate::input::{Reader, manifests};
use crate::simulate::scenario::{Job, SlurmJob};
use crate::simulate::time::Time;

pub(super) fn add(
    reader: &mut Reader,
    site: &Site,
    records: Vec<JobRecord>,
    skipped: Skipped,
) -> anyhow::Result<()> {
    let started = Vec::from_iter(records.iter().filter(|it| it.start.is_some()));
    let mut left_out = without_run(&records);
    let saved_at = records.iter().map(JobRecord::last_seen).max().unwrap_or(0);
    let origin = started.iter().map(|it| it.arrival()).min().unwrap_or(0);
    let queues = queues::of_accounts(reader, &started);
    let namespaces = names::labels(started.iter().map(|it| &*it.user));
    let seconds = |count: i64| Time(Duration::from_secs(count.max(0) as u64));
    let (mut replayed, mut running, mut again) = (0, 0, 0);
    let mut changed = BTreeMap::<&str, u64>::new();
    for (name, components) in runs(&started) {
        let first = components[0];
        let arrival = components
            .iter()
            .map(|it| it.arrival())
            .max()
            .unwrap_or(origin);
        let ran = |it: &&JobRecord| {
            it.elapsed
                .unwrap_or((saved_at - it.start.unwrap_or(saved_at)).max(0) as u64)
        };
        let ran = components.iter().map(ran).max().unwrap_or(0);
        let mut changes = spec::Changes::new();
        let manifest = spec::of(&components, site, &mut changes).and_then(|mut spec| {
            spec.queue = Some(queues[&*first.account].clone());
            // Slurm lets a job run somewhat past its limit, and the replay keeps its real length.
            let limit = first
                .time_limit
                .filter(|it| (1..Time::MAX_SECONDS / 2).contains(it));
            spec.time_limit = limit.map(|it| Span::new(format!("{}s", it.max(ran))));
            let mut job = GpuJob::new(&name, spec);
            job.metadata.namespace = Some(namespaces[&*first.user].clone());
            job.validate()
                .map_err(|_| "jobs beyond the limits of a GpuJob")?;
            Ok(job)
        });
        let manifest = match manifest {
            Ok(manifest) => manifest,
            Err(sort) => {
                *left_out.entry(sort).or_default() += 1;
                continue;
            }
        };
        replayed += 1;
        for sort in changes {
            *changed.entry(sort).or_default() += 1;
        }
        running += u64::from(
            matches!(&*first.state, "RUNNING" | "SUSPENDED")
                || first.end.is_none() && first.elapsed.is_none(),
        );
        again += u64::from(name.contains('#'));
        let slurm = SlurmJob {
            name: first.name.clone(),
            partition: first.partition.clone(),
            state: first.state.clone(),
            wait: seconds(first.start.unwrap_or(arrival) - arrival),
        };
        let added = manifests::scripted(reader, manifest).and_then(|job| {
            reader.add_job(Job {
                submit_at: seconds(arrival - origin),
                runs_for: Some(seconds(ran as i64)),
                slurm: Some(Box::new(slurm)),
                ..job
            })
        });
        added.map_err(|why| anyhow!("the job {name} of sacct: {why}"))?;
    }

    let sorts = |counts: &[(u64, &str)]| {
        let counts = counts.iter().filter(|it| it.0 > 0);
        Vec::from_iter(counts.map(|(count, sort)| format!("{sort} ({count})"))).join(", ")
    };
    let among = [
        (running, "jobs that had not ended, as far as they had run"),
        (again, "later runs of resized or requeued jobs"),
    ];
    let among = match sorts(&among) {
        among if among.is_empty() => among,
        among => format!(", including {among}"),
    };
    reader.notes.push(format!(
        "sacct: replaying {}{among}",
        counted(replayed, "job")
    ));
    let mut left_out = Vec::from_iter(left_out.into_iter().map(|(sort, count)| (count, sort)));
    left_out.extend([
        (skipped.steps, "job steps"),
        (skipped.repeats, "repeated records"),
    ]);
    let left_out = sorts(&left_out);
    reader
        .notes
        .extend((!left_out.is_empty()).then(|| format!("sacct: left out {left_out}")));
    for (sort, count) in changed {
        reader
            .notes
            .push(format!("sacct: replaying {sort} ({count})"));
    }
    note_mismatches(reader, site, &started);
    Ok(())
}

/// How many jobs have no run to replay, by why.
fn without_run(records: &[JobRecord]) -> BTreeMap<&'static str, u64> {
    let mut counts = BTreeMap::new();
    for job in records.iter().filter(|it| it.start.is_none()) {
        let sort = match job.end.is_some() || job.state.starts_with("CANCELLED") {
            true => "jobs that ended before starting",
            false => "jobs that had yet to start",
        };
        *counts.entry(job.flaw.unwrap_or(sort)).or_default() += job.count;
    }
    counts
}

/// Each run with its name and its components, in the order of arrival. A job's first run has its id as its
/// name, and the next `ID#2`.
fn runs<'a>(started: &[&'a JobRecord]) -> Vec<(String, Vec<&'a JobRecord>)> {
    let mut sorted = started.to_vec();
    // Ties go by Slurm's ids, so that the order of rows and files does not matter.
    sorted.sort_by_cached_key(|it| {
        let mut numbers = it.id.split(['_', '+']).map(|it| it.parse::<u64>().ok());
        (it.arrival(), numbers.next(), numbers.next(), &it.cluster)
    });
    let mut runs = Vec::<(String, Vec<_>)>::new();
    let (mut counts, mut heterogeneous) = (HashMap::<&str, u32>::new(), HashMap::new());
    for job in sorted {
        let number = counts.entry(&job.id).or_default();
        *number += 1;
        let id = job.id.split('+').next().unwrap_or_default();
        let at = match id.len() < job.id.len() {
            true => *heterogeneous.entry((id, *number)).or_insert(runs.len()),
            false => runs.len(),
        };
        match (runs.get_mut(at), *number) {
            (Some((_, components)), _) => components.push(job),
            (None, 1) => runs.push((id.into(), vec![job])),
            (None, number) => runs.push((format!("{id}#{number}"), vec![job])),
        }
    }
    runs
}

/// Notes where the jobs and the nodes do not seem to be of one cluster.
fn note_mismatches(reader: &mut Reader, site: &Site, jobs: &[&JobRecord]) {
    let is_known = |job: &JobRecord| {
        job.partition
            .split(',')
            .any(|it| site.partitions.contains_key(it))
    };
    let strays = Vec::from_iter(
        jobs.iter()
            .filter(|it| !it.partition.is_empty() && !is_known(it)),
    );
    if !strays.is_empty() {
        let names = Vec::from_iter(BTreeSet::from_iter(strays.iter().map(|it| &*it.partition)));
        let (count, names) = (counted(strays.len() as u64, "job"), first_few(&names, 10));
        reader.notes.push(format!(
            "sacct: {count} may run on any node, because no node is in their partitions: {names}"
        ));
    }
    let clusters = BTreeSet::from_iter(
        jobs.iter()
            .map(|it| &*it.cluster)
            .filter(|it| !it.is_empty()),
    );
    if clusters.len() > 1 {
        let names = first_few(&Vec::from_iter(clusters), 10);
        reader.notes.push(format!(
            "sacct: the jobs of these clusters run on one: {names}"
        ));
    }
    let has_gpus = |job: &&JobRecord| job.tres.gres.total() > 0 || job.tres.gres.shares.is_some();
    if !jobs.is_empty() && !jobs.iter().any(has_gpus) {
        let note = "sacct: no job has a GPU; Slurm records them only if AccountingStorageTRES has gres/gpu";
        reader.notes.push(note.into());
    }
}
