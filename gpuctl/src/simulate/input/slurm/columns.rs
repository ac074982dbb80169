//! The columns of `sacct` and `sinfo`, and what their cells look like.

use super::tres::{Gres, Tres};
use super::{sacct, times};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Program {
    Sacct,
    Sinfo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Column {
    JobId,
    JobIdRaw,
    JobName,
    User,
    Account,
    Cluster,
    Partition,
    State,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    Timelimit,
    TimelimitRaw,
    ReqTres,
    AllocTres,
    AllocGres,
    Cpus,
    NNodes,
    ReqMem,
    NodeList,
    Hostnames,
    /// `allocated/idle/other/total`.
    CpusByState,
    Memory,
    Gres,
    /// One that is not read, and holds whatever a user wrote.
    Text,
    /// Any other that is not read.
    Other,
}

impl Column {
    /// The column under a heading, whatever its case and punctuation.
    pub fn of(heading: &str) -> Self {
        let letters = heading.chars().filter(char::is_ascii_alphanumeric);
        match &*String::from_iter(letters).to_ascii_lowercase() {
            "jobid" => Self::JobId,
            "jobidraw" => Self::JobIdRaw,
            "jobname" => Self::JobName,
            "user" => Self::User,
            "account" => Self::Account,
            "cluster" => Self::Cluster,
            "partition" => Self::Partition,
            "state" | "statecomplete" => Self::State,
            "submit" => Self::Submit,
            "eligible" => Self::Eligible,
            "start" => Self::Start,
            "end" => Self::End,
            "elapsed" => Self::Elapsed,
            "elapsedraw" => Self::ElapsedRaw,
            "timelimit" => Self::Timelimit,
            // The fixed-width table cuts this heading.
            "timelimitraw" | "timelimitr" => Self::TimelimitRaw,
            "reqtres" => Self::ReqTres,
            "alloctres" => Self::AllocTres,
            "allocgres" => Self::AllocGres,
            "alloccpus" | "ncpus" | "cpus" => Self::Cpus,
            "nnodes" | "allocnodes" => Self::NNodes,
            "reqmem" => Self::ReqMem,
            "nodelist" => Self::NodeList,
            "hostnames" => Self::Hostnames,
            "cpusaiot" => Self::CpusByState,
            "memory" => Self::Memory,
            "gres" => Self::Gres,
            "comment" | "admincomment" | "systemcomment" | "constraints" | "container"
            | "extra" | "licenses" | "reason" | "stderr" | "stdin" | "stdout" | "submitline"
            | "wckey" | "workdir" => Self::Text,
            _ => Self::Other,
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::JobName | Self::Text)
    }

    /// Whether its cells can hold the `delimiter`, which Slurm never quotes.
    pub fn may_hold(self, delimiter: &str) -> bool {
        use Column::*;
        match self {
            JobName | Text => true,
            JobId | ReqTres | AllocTres | AllocGres | NodeList | Gres | Other => delimiter == ",",
            State => delimiter == " ",
            _ => false,
        }
    }

    /// Whether a cell could be this column's. This places the cells of a row that has too many.
    pub fn fits(self, cell: &str) -> bool {
        use Column::*;
        match self {
            JobId | JobIdRaw => sacct::is_id(cell),
            Submit | Eligible | Start | End => !cell.is_empty() && times::instant(cell).is_some(),
            Elapsed | Timelimit => times::length(cell, None).is_some(),
            ElapsedRaw | Memory | Cpus | NNodes => cell.starts_with(|c: char| c.is_ascii_digit()),
            ReqTres | AllocTres => {
                cell.is_empty()
                    || cell.contains("cpu=")
                        && cell.contains("node=")
                        && Tres::parse(cell).is_some()
            }
            AllocGres | Gres => self::Gres::parse(cell).is_some(),
            NodeList => {
                !cell.contains('=') && cell.matches('[').count() == cell.matches(']').count()
            }
            State => !cell.contains(' ') || cell.starts_with("CANCELLED by "),
            User | Account | Partition | Cluster => !cell.contains([' ', '=', '/']),
            TimelimitRaw => times::length(cell, Some(60)).is_some(),
            Other => !cell.contains(' '),
            _ => true,
        }
    }
}

impl Program {
    /// The program that prints these columns, if one does.
    pub fn of(columns: &[Column]) -> Option<Self> {
        use Column::*;
        let count = |of: &[Column]| of.iter().filter(|it| columns.contains(it)).count();
        let others = [
            JobName, User, Account, Partition, State, Submit, Start, End, Elapsed,
        ];
        let ids = count(&[JobId, JobIdRaw, AllocTres, ReqTres, AllocGres]);
        if ids > 0 && ids + count(&others) > 1 {
            return Some(Self::Sacct);
        }
        let names = count(&[NodeList, Hostnames]);
        let facts = count(&[Partition, State, Cpus, CpusByState, Memory, Gres]);
        (names > 0 && facts > 0 || count(&[Partition, Cpus, Memory, Gres]) > 2)
            .then_some(Self::Sinfo)
    }
}
