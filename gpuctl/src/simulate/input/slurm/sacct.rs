//! Reads a row of `sacct` as a job's record.

use super::columns::Column::{self, *};
use super::hostlist::count_tasks;
use super::layout::Layout;
use super::records::{JobRecord, Records};
use super::table::{Row, require};
use super::times::{self, Instant};
use super::tres::{self, Tres, amount};
use crate::simulate::input::Refusal;

pub(super) fn check(layout: &Layout, records: &mut Records) -> Refusal {
    let has = |column| layout.columns.contains(&column);
    let resources: &[Column] = match has(AllocGres) && has(Cpus) && has(NNodes) {
        true => &[AllocGres],
        false => &[AllocTres, ReqTres],
    };
    require(
        layout,
        &[
            ("JobID", &[JobId, JobIdRaw]),
            ("Submit", &[Submit, Eligible]),
            ("Start", &[Start]),
            ("End", &[End, Elapsed, ElapsedRaw]),
            ("AllocTRES", resources),
        ],
    )?;
    if !has(Account) {
        records.note("has no column Account, so its jobs share the queue default");
    }
    if !has(Timelimit) && !has(TimelimitRaw) {
        records.note("has no column Timelimit, so its jobs cannot backfill");
    }
    if !has(Eligible) {
        records.note("has no column Eligible, so holds and dependencies count as real waits");
    }
    Ok(())
}

/// Whether this is `7`, `7_2`, `7_[3-9%2]` or `7+1`, or a step of one.
pub(super) fn is_id(text: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    match text.split_once("_[") {
        Some((array, tasks)) => is_number(array) && tasks.find(']') == tasks.len().checked_sub(1),
        None => {
            let job = text.split('.').next().unwrap_or_default();
            job.splitn(2, ['_', '+']).all(is_number) && !text.contains(',')
        }
    }
}

pub(super) fn read(row: &Row, records: &mut Records) -> Refusal {
    let column = if row.raw(JobId).is_some() {
        JobId
    } else {
        JobIdRaw
    };
    let id = row.raw(column).unwrap_or_default();
    let tasks = id
        .split_once("_[")
        .map(|it| it.1.trim_end_matches([']', '+']));
    if tasks.is_none() {
        let job = id.split_once('.').filter(|it| is_id(it.0));
        // A spreadsheet may write the job 7 as 7.0, but only a job has a partition or a user.
        let is_job = [Partition, User]
            .iter()
            .any(|it| row.raw(*it).is_some_and(|it| !it.is_empty()));
        if job.is_some() && !is_job {
            records.skipped.steps += 1;
            return Ok(());
        }
        row.get(column, "the id of a job", |it| {
            (is_id(it) && job.is_none()).then_some(())
        })?;
    }
    let instant = |column| -> Result<Option<Instant>, String> {
        let expected = "a time with its whole date, such as 2027-01-31T08:00:00";
        Ok(row.get(column, expected, times::instant)?.flatten())
    };
    let length = |column, raw, unit| -> Result<Option<u64>, String> {
        let expected = match row.raw(column).map(|it| it.matches(':').count()) {
            Some(1) => "Slurm's but a spreadsheet's, and may mean hours or minutes",
            _ => "a length such as 1-12:00:00",
        };
        let written = row.get(column, expected, |it| times::length(it, None))?;
        let counted = row.get(raw, "a whole number", |it| times::length(it, Some(unit)))?;
        Ok(written.or(counted).flatten())
    };
    let (eligible, start, end) = (instant(Eligible)?, instant(Start)?, instant(End)?);
    let submit = instant(Submit)?.or(eligible);
    let submit = match (submit, start) {
        (None, Some(_)) => return Err("this job has started, but has no time of submission".into()),
        (None, None) => Instant {
            seconds: 0,
            is_local: records.jobs.first().is_none_or(|it| it.submit.is_local),
        },
        (Some(submit), _) => submit,
    };
    let loose = |column| row.raw(column).unwrap_or_default();
    let whole = |column| row.text(column).map(|it| Box::from(it.unwrap_or_default()));
    let mut job = JobRecord {
        id: id.into(),
        count: tasks.map_or(1, count_tasks),
        cluster: loose(Cluster).into(),
        name: loose(JobName).into(),
        user: loose(User).into(),
        account: whole(Account)?,
        partition: loose(Partition).into(),
        state: loose(State)
            .split([' ', '+'])
            .next()
            .unwrap_or_default()
            .into(),
        hostlist: row
            .raw(NodeList)
            .filter(|_| !row.is_cut(NodeList))
            .map(Into::into),
        submit,
        eligible: eligible.map(|it| it.seconds),
        start: start.map(|it| it.seconds),
        end: end.map(|it| it.seconds),
        elapsed: length(Elapsed, ElapsedRaw, 1)?,
        time_limit: length(Timelimit, TimelimitRaw, 60)?,
        tres: Tres::default(),
        flaw: None,
    };
    let mut requested = None;
    if job.start.is_some() {
        job.partition = whole(Partition)?;
        (job.tres, requested) = resources(row)?;
    }
    records.add_job(job.settled(requested))
}

/// What a job was given, and what it asked for if the table has both.
fn resources(row: &Row) -> Result<(Tres, Option<Tres>), String> {
    let list = |column| row.get(column, "a list such as cpu=8,mem=64G,node=1", Tres::parse);
    let (mut tres, requested) = match (list(AllocTres)?, list(ReqTres)?) {
        (Some(allocated), Some(requested)) if allocated == Tres::default() => {
            return Ok((allocated, Some(requested)));
        }
        (Some(allocated), requested) => (allocated, requested),
        (None, requested) => (requested.unwrap_or_default(), None),
    };
    // Older releases have these columns in place of the lists, or count GPUs only here.
    let gres = row.get(AllocGres, "a list such as gpu:4", tres::Gres::parse)?;
    if let Some(gres) = gres.filter(|_| tres.gres == tres::Gres::default()) {
        tres.gres = gres;
    }
    let count = |column| row.get(column, "a number", |it| amount(it, 1.0));
    if tres.cpus == 0 {
        tres.cpus = count(Cpus)?.unwrap_or_default();
    }
    if tres.nodes == 0 {
        tres.nodes = count(NNodes)?.unwrap_or_default();
    }
    if tres.memory_mib == 0 {
        let (cpus, nodes) = (tres.cpus, tres.nodes);
        let memory = row.get(ReqMem, "an amount such as 64G", |text| {
            let times = match text.chars().next_back() {
                None | Some('?') => return Some(0),
                Some('c') => cpus,
                Some('n') => nodes,
                _ => 1,
            };
            amount(text.trim_end_matches(['c', 'n']), 1024.0 * 1024.0)?.checked_mul(times)
        })?;
        tres.memory_mib = memory.unwrap_or_default();
    }
    Ok((tres, requested))
}
