//! Turns the rows of a table into nodes or tasks.

use gpu_scheduler::{Cards, Task};
use gpu_types::GpuJobSpec;
use gpu_types::cluster::Node;

use super::Reader;
use super::cells::Row;
use super::table::{NODES, TASKS, Table, names};
use crate::simulate::scenario::{DEFAULT, Job, ScriptedNode, Workload};

/// Far beyond any machine, and small enough that sums over a cluster cannot overflow.
const MAX_CPU_MILLIS: u64 = 1_000_000_000;
const MAX_MEMORY_MIB: u64 = 100_000_000;
const MAX_CARDS: u64 = GpuJobSpec::MAX_GPUS as u64;

/// Columns of Alibaba's trace that say nothing about what a task needs.
const UNUSED: [&str; 3] = ["qos", "pod_phase", "scheduled_time"];

pub(super) fn read(reader: &mut Reader, table: &Table) -> anyhow::Result<()> {
    let columns = if table.holds_nodes() {
        table.each_row(&NODES, |row| reader.add_node(node(row)?))?;
        &NODES
    } else {
        table.each_row(&TASKS, |row| reader.add_job(task(row)?))?;
        &TASKS
    };
    let known = |cell: &str| cell.is_empty() || columns.all().chain(UNUSED).any(|c| names(cell, c));
    let unknown: Vec<_> = table.header.iter().filter(|cell| !known(cell)).collect();
    if !unknown.is_empty() {
        reader.notes.push(format!(
            "{}: passed over the columns {unknown:?}",
            table.file
        ));
    }
    Ok(())
}

/// Whether a name is that of a spreadsheet's row of sums, which would pass for one huge node or task.
pub(super) fn is_total(name: &str) -> bool {
    let totals = ["total", "totals", "subtotal", "grand total"];
    totals.iter().any(|total| names(name, total))
}

fn name<'a>(row: &'a Row, column: &str) -> Result<&'a str, String> {
    let name = row.required(column)?;
    if is_total(name) {
        return Err(format!(
            "{name:?} looks like a row of sums: remove it, or change its {column}"
        ));
    }
    Ok(name)
}

fn node(row: &Row) -> Result<ScriptedNode, String> {
    Ok(ScriptedNode {
        node: Node::from_table(
            name(row, "sn")?,
            row.count("cpu_milli", MAX_CPU_MILLIS)?,
            row.count("memory_mib", MAX_MEMORY_MIB)? << 20,
            row.count("gpu", MAX_CARDS)? as u32,
            row.text("model").unwrap_or_default(),
        ),
        down_at: None,
        up_at: None,
    })
}

fn task(row: &Row) -> Result<Job, String> {
    let name = name(row, "name")?;
    let models = row
        .text("gpu_spec")
        .unwrap_or_default()
        .split('|')
        .map(str::trim);
    let (cards, gpus) = cards(row)?;
    let task = Task::new(
        row.count("cpu_milli", MAX_CPU_MILLIS)?,
        row.count("memory_mib", MAX_MEMORY_MIB)? << 20,
        cards,
        models
            .filter(|model| !model.is_empty())
            .map(Into::into)
            .collect(),
    );
    let created = row.time("creation_time")?.unwrap_or_default();
    let deleted = row.time("deletion_time")?;
    if deleted.is_some_and(|deleted| deleted < created) {
        return Err("deletion_time is before creation_time: correct it, or leave it empty for a task that never ends".into());
    }
    Ok(Job {
        gpus,
        submit_at: created,
        runs_for: deleted.map(|deleted| deleted - created),
        ..Job::new(DEFAULT, name, Workload::Task(task))
    })
}

/// What the task asks for, and how many GPUs that is.
fn cards(row: &Row) -> Result<(Cards, f64), String> {
    let count = row.count("num_gpu", MAX_CARDS)? as u32;
    let share = row.text("gpu_milli").map(|_| row.count("gpu_milli", 1000));
    match (count, share.transpose()?) {
        (_, None) | (0, Some(0)) | (1.., Some(1000)) => Ok((Cards::Whole(count), count.into())),
        (1, Some(share @ 1..)) => Ok((Cards::Thousandths(share as u16), share as f64 / 1000.0)),
        (_, Some(share)) => Err(format!(
            "gpu_milli is {share} with num_gpu {count}: write 0 for no card, 1 to 1000 for one, and 1000 for several"
        )),
    }
}
