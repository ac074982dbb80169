//! Reads a Slurm site's history: jobs from the output of `sacct`, and nodes from that of `sinfo`.
//!
//! [`table`] and [`json`] turn the files into records. Once all files are read, [`nodes`] and [`jobs`] turn
//! those into the scenario's nodes, queues and GpuJobs.

mod columns;
mod hostlist;
mod hosts;
mod jobs;
mod json;
mod layout;
mod names;
mod nodes;
mod queues;
mod records;
mod sacct;
mod sinfo;
mod spec;
mod table;
mod times;
mod tres;

use super::{File, Reader};
pub(super) use records::Records;

const SACCT: &str = "SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S now-30days -E now -o \
    JobID,User,Account,Partition,Submit,Eligible,Start,End,Elapsed,Timelimit,State,NodeList,ReqTRES,AllocTRES,JobName";
const SINFO: &str = "sinfo -a -N -o '%N|%P|%c|%m|%G|%T'";

/// Whether a file is the output of `sacct` or `sinfo`, though perhaps without the columns that are needed.
pub(super) fn is_output(text: &str) -> bool {
    json::is_output(text) || table::is_output(text)
}

pub(super) fn read(reader: &mut Reader, file: &File) -> anyhow::Result<()> {
    reader.slurm.file = file.name.clone();
    match json::is_output(&file.text) {
        true => json::read(&mut reader.slurm, &file.text),
        false => table::read(&mut reader.slurm, &file.text),
    }
}

/// Adds what the records stand for to the scenario, and notes what is left out or changed.
pub(super) fn finish(reader: &mut Reader) -> anyhow::Result<()> {
    let mut records = std::mem::take(&mut reader.slurm);
    records.join_runs();
    reader.notes.append(&mut records.notes);
    let (has_nodes, has_jobs) = (!records.nodes.is_empty(), !records.jobs.is_empty());
    if has_nodes {
        reader.file = "the output of sinfo".into();
    }
    let site = nodes::add(reader, records.nodes, &records.jobs)?;
    if has_jobs {
        anyhow::ensure!(
            !reader.scenario.nodes.is_empty(),
            "the output of sacct has no nodes to run on: also pass a file with the output of `{SINFO}`"
        );
        reader.file = "the output of sacct".into();
        jobs::add(reader, &site, records.jobs, records.skipped)?;
    }
    Ok(())
}

/// Such as `1 job` or `2 jobs`.
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
