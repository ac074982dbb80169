//! Reads a row of `sinfo` as the records of its nodes.

use super::columns::Column::*;
use super::layout::Layout;
use super::records::{NodeRecord, NodeState, Records};
use super::table::{Row, require};
use super::{hostlist, tres};
use crate::simulate::input::Refusal;

pub(super) fn check(layout: &Layout) -> Refusal {
    require(
        layout,
        &[
            ("NODELIST", &[NodeList, Hostnames]),
            ("CPUS", &[Cpus, CpusByState]),
            ("MEMORY", &[Memory]),
            ("GRES", &[Gres]),
        ],
    )
}

pub(super) fn read(row: &Row, records: &mut Records) -> Refusal {
    let list = row.text(NodeList)?.or(row.text(Hostnames)?);
    // A partition with no nodes has a row too.
    let Some(list) = list.filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let names = hostlist::expand(list).map_err(|why| format!("{list:?} {why}"))?;
    // A `+` follows the least of several nodes' amounts.
    let exact = "one whole number for each of these nodes";
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let cpus = match row.get(Cpus, exact, number)? {
        Some(cpus) => Some(cpus),
        None => row.get(CpusByState, exact, |text| {
            let (total, nodes) = (number(text.rsplit('/').next()?)?, names.len() as u64);
            total.is_multiple_of(nodes).then_some(total / nodes)
        })?,
    };
    let memory = row.get(Memory, exact, number)?;
    let gres = row.get(Gres, "a whole list such as gpu:a100:4", tres::Gres::parse)?;
    // The default partition has a star.
    let partition = row.raw(Partition).map(|it| it.trim_end_matches('*'));
    let partitions = partition.filter(|it| !it.is_empty()).map(Into::into);
    for name in &names {
        let node = NodeRecord {
            cpus: cpus.unwrap_or_default(),
            memory_mib: memory.unwrap_or_default(),
            gres: gres.clone().unwrap_or_default(),
            partitions: partitions.clone().into_iter().collect(),
            state: NodeState::of(row.raw(State).unwrap_or_default()),
        };
        records.add_node(name, node)?;
    }
    Ok(())
}
