//! The summary for a terminal.

use std::io::{self, Write};

use crate::output::{Format, first_few, number, table, table_for};
use crate::simulate::history::{History, JobHistory, QueueUsage, State};
use crate::simulate::summary::{Queue, Summary, Waits};
use crate::simulate::time::Time;

/// Up to this many jobs are all listed. Of more, only the first that wait are.
const LISTED: usize = 20;

pub fn text(
    format: Format,
    out: &mut dyn Write,
    history: &History,
    summary: &Summary,
) -> io::Result<()> {
    let Summary {
        nodes,
        gpus,
        allocation,
        all,
        ..
    } = summary;
    writeln!(out, "Cluster     {nodes} nodes, {gpus} GPUs")?;
    let [mean, peak, last] =
        [allocation.mean, allocation.peak, allocation.last].map(|part| 100.0 * part);
    if history.filled {
        writeln!(
            out,
            "Jobs        {} placed, {} dropped",
            all.running, all.waiting
        )?;
        writeln!(out, "Allocation  {last:.2}% of GPUs")?;
    } else {
        writeln!(out, "Time        {}", summary.end)?;
        write!(
            out,
            "Jobs        {} succeeded, {} running, {} waiting",
            all.succeeded, all.running, all.waiting
        )?;
        if all.timed_out > 0 {
            write!(out, ", {} timed out", all.timed_out)?;
        }
        if all.failed > 0 {
            write!(out, ", {} failed", all.failed)?;
        }
        match all.not_submitted {
            0 => writeln!(out)?,
            later => writeln!(out, ", {later} not yet submitted")?,
        }
        writeln!(
            out,
            "Allocation  mean {mean:.1}%, peak {peak:.1}%, at the end {last:.1}%"
        )?;
        for (title, waits) in [("Waits", &all.waits), ("In Slurm", &all.slurm_waits)] {
            if let Some(Waits {
                mean,
                median,
                p95,
                max,
            }) = waits
            {
                writeln!(
                    out,
                    "{title:<12}mean {mean}, median {median}, p95 {p95}, longest {max}"
                )?;
            }
        }
        let (preempted, lost) = (all.preemptions, all.evictions - all.preemptions);
        writeln!(
            out,
            "Evictions   {preempted} by preemption, {lost} by lost nodes"
        )?;
        if let Some(cards) = summary.bad_cards {
            let (crashes, useful, held) = (all.crashes, all.useful_gpu_hours, all.gpu_hours);
            writeln!(
                out,
                "Bad cards   {cards}, on which {crashes} attempts failed"
            )?;
            writeln!(out, "Useful      {useful:.0} of {held:.0} GPU-hours")?;
        }
        queues(format, out, summary)?;
    }
    jobs(out, history)
}

fn queues(format: Format, out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    if summary.queues.is_empty() {
        return Ok(());
    }
    let rows = summary.queues.iter().map(|(name, Queue { tally, state })| {
        let last =
            |of: fn(&QueueUsage) -> f64| state.as_ref().map_or("-".into(), |s| number(of(&s.last)));
        [
            name.to_string(),
            state.as_ref().and_then(|s| s.parent).unwrap_or("-").into(),
            tally.jobs.to_string(),
            tally.waiting.to_string(),
            format!("{:.1}", tally.gpu_hours),
            or_dash(tally.waits.as_ref().map(|waits| waits.median)),
            or_dash(tally.waits.as_ref().map(|waits| waits.p95)),
            tally.evictions.to_string(),
            last(|last| last.usage),
            last(|last| last.borrowed),
            last(|last| last.fair_share),
        ]
    });
    writeln!(out)?;
    let heading = [
        "QUEUE",
        "+PARENT",
        "JOBS",
        "WAITING",
        "GPU-HOURS",
        "MEDIAN WAIT",
        "P95 WAIT",
        "EVICTIONS",
        "+USED",
        "+BORROWED",
        "+FAIR SHARE",
    ];
    table_for(format, out, heading, rows)?;
    if summary.all.slurm_waits.is_some() {
        beside_slurm(out, summary)?;
    }
    if format == Format::Wide {
        resources(out, summary)?;
    }
    Ok(())
}

/// Each queue's waits, beside those that its jobs really had.
fn beside_slurm(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let rows = summary
        .queues
        .iter()
        .filter_map(|(name, Queue { tally, .. })| {
            let real = tally.slurm_waits.as_ref()?;
            let simulated = |of: fn(&Waits) -> Time| or_dash(tally.waits.as_ref().map(of));
            Some([
                name.to_string(),
                simulated(|it| it.mean),
                real.mean.to_string(),
                simulated(|it| it.median),
                real.median.to_string(),
                simulated(|it| it.p95),
                real.p95.to_string(),
            ])
        });
    writeln!(out)?;
    let slurm = "IN SLURM";
    table(
        out,
        [
            "QUEUE",
            "MEAN WAIT",
            slurm,
            "MEDIAN WAIT",
            slurm,
            "P95 WAIT",
            slurm,
        ],
        rows,
    )
}

/// What the queues use at the end of the keys other than `gpu`, if quota counts any.
fn resources(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let rows = summary.queues.iter().flat_map(|(name, queue)| {
        let used = queue.state.iter().flat_map(|state| &state.last.resources);
        used.map(|(key, amount)| [name.to_string(), key.clone(), number(*amount)])
    });
    if rows.clone().next().is_none() {
        return Ok(());
    }
    writeln!(out)?;
    table(out, ["QUEUE", "RESOURCE", "USED"], rows)
}

fn jobs(out: &mut dyn Write, history: &History) -> io::Result<()> {
    let all = &history.jobs;
    let listed = all
        .iter()
        .filter(|job| all.len() <= LISTED || job.state == State::Waiting);
    let count = listed.clone().count();
    if count == 0 {
        return Ok(());
    }
    let rows = listed.take(LISTED).map(|job| {
        let last = job.attempts.last();
        [
            format!("{}/{}", job.namespace, job.name),
            job.queue.clone(),
            number(job.gpus),
            match job.state {
                State::Waiting if history.filled => "Dropped".into(),
                state => format!("{state:?}"),
            },
            or_dash(last.map(|attempt| attempt.start)),
            or_dash(last.and_then(|attempt| attempt.end)),
            job.waiting.clone().unwrap_or_else(|| nodes(job)),
        ]
    });
    writeln!(out)?;
    table(
        out,
        [
            "JOB",
            "QUEUE",
            "GPUS",
            "STATE",
            "LAST START",
            "END",
            "NODES OR REASON",
        ],
        rows,
    )?;
    if count > LISTED {
        writeln!(
            out,
            "... and {} more; -o json and --report list every job",
            count - LISTED
        )?;
    }
    Ok(())
}

/// The first few nodes of the last attempt.
fn nodes(job: &JobHistory) -> String {
    let workers = job
        .attempts
        .last()
        .into_iter()
        .flat_map(|attempt| &attempt.placement.workers);
    let mut seen = std::collections::HashSet::new();
    let nodes: Vec<_> = workers
        .map(|worker| &*worker.node)
        .filter(|node| seen.insert(*node))
        .collect();
    match nodes.len() {
        0 => "-".into(),
        _ => first_few(&nodes, 4),
    }
}

fn or_dash(time: Option<Time>) -> String {
    time.map_or("-".into(), |time| time.to_string())
}
