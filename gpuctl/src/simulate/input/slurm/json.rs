//! Reads the output of `sacct --json` and `sinfo --json`, in the layouts of Slurm 21.08 and later.

use anyhow::anyhow;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::hostlist::count_tasks;
use super::records::{JobRecord, NodeRecord, NodeState, Records};
use super::times::{Instant, NO_VALUE};
use super::tres::{Gres, Tres};
use super::{SACCT, SINFO};
use crate::simulate::input::Refusal;

/// Goes by the first key, so that a large file of manifests is not parsed for this.
pub(super) fn is_output(text: &str) -> bool {
    let keys = ["meta", "jobs", "nodes", "sinfo", "errors", "warnings"];
    let rest = text.trim_start().strip_prefix('{').unwrap_or_default();
    let rest = rest.trim_start().strip_prefix('"').unwrap_or_default();
    rest.split_once('"').is_some_and(|it| keys.contains(&it.0))
}

pub(super) fn read(records: &mut Records, text: &str) -> anyhow::Result<()> {
    let file = records.file.clone();
    for output in serde_json::Deserializer::from_str(text).into_iter::<Output>() {
        let output = output.map_err(|why| {
            anyhow!("{file}:{}: is not the whole JSON of sacct or sinfo ({why}): save the jobs with `{SACCT}`, and the nodes with `{SINFO}`", why.line())
        })?;
        anyhow::ensure!(
            output.errors.is_empty(),
            "{file}: Slurm reports a failure under \"errors\": mend that, and save the file again"
        );
        let mut read = || -> Refusal {
            output.nodes.iter().try_for_each(|it| it.add(records))?;
            output.sinfo.iter().try_for_each(|it| it.add(records))?;
            output
                .jobs
                .iter()
                .try_for_each(|it| records.add_job(it.record()?))
        };
        read().map_err(|why| anyhow!("{file}: {why}"))?;
    }
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    errors: Vec<IgnoredAny>,
    jobs: Vec<Job>,
    /// Until 22.05.
    nodes: Vec<Node>,
    sinfo: Vec<LikeNodes>,
}

/// A number that may be absent or infinite. Later releases wrap it in an object.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "WrittenNumber")]
struct Number(Option<u64>);

#[derive(Deserialize)]
#[serde(untagged)]
enum WrittenNumber {
    Plain(u64),
    Wrapped { set: bool, number: u64 },
    Absent(IgnoredAny),
}

impl From<WrittenNumber> for Number {
    fn from(written: WrittenNumber) -> Self {
        Self(match written {
            WrittenNumber::Plain(number) | WrittenNumber::Wrapped { set: true, number } => {
                (number < NO_VALUE).then_some(number)
            }
            _ => None,
        })
    }
}

/// A state, which later releases write as a list with its flags.
#[derive(Deserialize)]
#[serde(untagged)]
enum Words {
    One(String),
    Several(Vec<String>),
}

impl Words {
    fn all(&self) -> &[String] {
        match self {
            Self::One(word) => std::slice::from_ref(word),
            Self::Several(words) => words,
        }
    }
}

type Text = Option<Box<str>>;

#[derive(Deserialize)]
struct Job {
    job_id: u32,
    name: Text,
    user: Text,
    account: Text,
    cluster: Text,
    partition: Text,
    nodes: Text,
    #[serde(default)]
    array: Array,
    #[serde(default)]
    het: Heterogeneous,
    state: JobState,
    time: Times,
    tres: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Array {
    job_id: u32,
    task_id: Number,
    /// The tasks that are pending.
    task: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Heterogeneous {
    job_id: u32,
    job_offset: Number,
}

#[derive(Deserialize)]
struct JobState {
    current: Words,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Times {
    submission: Number,
    eligible: Number,
    start: Number,
    end: Number,
    elapsed: Number,
    /// In minutes.
    limit: Number,
}

#[derive(Deserialize)]
struct Resources {
    allocated: Option<List>,
    requested: Option<List>,
}

#[derive(Deserialize)]
#[serde(from = "Vec<Resource>")]
struct List(Tres);

#[derive(Deserialize)]
struct Resource {
    r#type: String,
    name: Text,
    count: Number,
}

impl From<Vec<Resource>> for List {
    fn from(list: Vec<Resource>) -> Self {
        let names = Vec::from_iter(list.iter().map(|it| match it.name.as_deref() {
            None | Some("") => it.r#type.clone(),
            Some(name) => format!("{}/{name}", it.r#type),
        }));
        let counts = list.iter().map(|it| it.count.0.unwrap_or_default());
        Self(Tres::of(names.iter().map(String::as_str).zip(counts)))
    }
}

impl Job {
    fn record(&self) -> Result<JobRecord, String> {
        let Self {
            array,
            het,
            time,
            tres,
            ..
        } = self;
        let tasks = array.task.as_deref().filter(|it| !it.is_empty());
        let id = match (tasks, array.task_id.0, het.job_offset.0) {
            (Some(tasks), ..) => format!("{}_[{tasks}]", array.job_id),
            (_, Some(task), _) if array.job_id > 0 => format!("{}_{task}", array.job_id),
            (.., Some(offset)) if het.job_id > 0 => format!("{}+{offset}", het.job_id),
            _ => self.job_id.to_string(),
        };
        let instant = |number: Number| number.0.and_then(Instant::of_unix);
        let seconds = |number| instant(number).map(|it| it.seconds);
        let text = |text: &Text| text.clone().unwrap_or_default();
        let list = |list: &Option<List>| list.as_ref().map(|it| it.0.clone()).unwrap_or_default();
        let submit = instant(time.submission).ok_or_else(|| {
            format!("the job {id} has no time of submission: save the jobs with `{SACCT}`")
        })?;
        let record = JobRecord {
            id: id.into(),
            count: tasks.map_or(1, count_tasks),
            cluster: text(&self.cluster),
            name: text(&self.name),
            user: text(&self.user),
            account: text(&self.account),
            partition: text(&self.partition),
            state: self.state.current.all().first().map_or("", |it| it).into(),
            hostlist: self.nodes.clone(),
            submit,
            eligible: seconds(time.eligible),
            start: seconds(time.start),
            end: seconds(time.end),
            elapsed: time.elapsed.0,
            time_limit: time.limit.0.map(|minutes| minutes * 60),
            tres: list(&tres.allocated),
            flaw: None,
        };
        Ok(record.settled(Some(list(&tres.requested))))
    }
}

#[derive(Deserialize)]
struct Node {
    name: String,
    cpus: u32,
    real_memory: u32,
    gres: Text,
    partitions: Option<Vec<String>>,
    state: Words,
    #[serde(default)]
    state_flags: Vec<String>,
}

impl Node {
    fn add(&self, records: &mut Records) -> Refusal {
        let node = NodeRecord {
            cpus: self.cpus.into(),
            memory_mib: self.real_memory.into(),
            gres: gres(&self.gres)?,
            partitions: self
                .partitions
                .iter()
                .flatten()
                .map(|it| (**it).into())
                .collect(),
            state: NodeState::of(&[self.state.all(), &self.state_flags].concat().join("+")),
        };
        records.add_node(&self.name, node)
    }
}

fn gres(text: &Text) -> Result<Gres, String> {
    let text = text.as_deref().unwrap_or_default();
    Gres::parse(text).ok_or_else(|| {
        format!("a node's gres is {text:?}, which is no list such as gpu:a100:4: save the nodes with `{SINFO}`")
    })
}

/// The nodes of one partition that `sinfo` would print as one row.
#[derive(Deserialize)]
struct LikeNodes {
    nodes: Names,
    node: LikeState,
    cpus: Bounds,
    memory: Bounds,
    gres: Total,
    partition: Option<Partition>,
}

#[derive(Deserialize)]
struct Names {
    nodes: Vec<String>,
}

#[derive(Deserialize)]
struct LikeState {
    state: Words,
}

#[derive(Deserialize)]
struct Bounds {
    minimum: u32,
    maximum: u32,
}

#[derive(Deserialize)]
struct Total {
    total: Text,
}

#[derive(Deserialize)]
struct Partition {
    name: Text,
}

impl LikeNodes {
    fn add(&self, records: &mut Records) -> Refusal {
        for name in &self.nodes.nodes {
            if [&self.cpus, &self.memory]
                .iter()
                .any(|it| it.minimum != it.maximum)
            {
                return Err(format!(
                    "the node {name:?} is listed with others of other sizes: save the nodes with `{SINFO}`"
                ));
            }
            let partition = self.partition.iter().filter_map(|it| it.name.as_deref());
            let node = NodeRecord {
                cpus: self.cpus.minimum.into(),
                memory_mib: self.memory.minimum.into(),
                gres: gres(&self.gres.total)?,
                partitions: partition.map(Into::into).collect(),
                state: NodeState::of(&self.node.state.all().join("+")),
            };
            records.add_node(name, node)?;
        }
        Ok(())
    }
}
