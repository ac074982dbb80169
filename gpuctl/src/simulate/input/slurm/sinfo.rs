//! Reads a row of `sinfo` as the records of its nodes.

use super::columns::Column::*;
use super::layout::Layout;
use super::records::{NodeRecord, NodeState, Records};
use super::table::{Row, require};
use super::{hostlist, tres};
use crate::simulate::input::{Refusal, rows::is_total};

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

/// A whole number, as `sinfo` or a spreadsheet writes it. `64.000` is none, since it reads in two ways.
fn number(text: &str) -> Option<u64> {
    let is_clear = text.split_once('.').is_none_or(|it| it.1.len() != 3);
    let number: f64 = text.parse().ok().filter(|_| is_clear)?;
    let is_whole = number.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(&number);
    is_whole.then_some(number as u64)
}

pub(super) fn read(row: &Row, records: &mut Records) -> Refusal {
    let list = row
        .text(NodeList)?
        .or(row.text(Hostnames)?)
        .unwrap_or_default();
    // A partition with no nodes has a row too.
    if list.is_empty() && row.raw(Memory) == Some("0") {
        return Ok(());
    }
    if is_total(list) {
        return Err(format!("{list:?} looks like a row of sums"));
    }
    let names = hostlist::expand(list).map_err(|why| format!("{list:?} {why}"))?;
    // A `+` follows the least of several nodes' amounts.
    let exact = "one whole number for each of these nodes";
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
