//! `gpuctl queues`: the tree of queues, with each one's quota and usage.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;
use gpu_scheduler::Scheduler;
use gpu_types::{GpuQueue, cluster};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::cluster::{Connection, Kind, decode, drop_managed_fields};
use crate::output::{self, Format};

const BAR: usize = 24;

#[derive(clap::Args)]
pub struct Arguments {
    /// The resource that the table shows, such as gpu/H100, gpu@spot or cpu
    #[arg(long, value_name = "NAME", default_value = "gpu")]
    resource: String,
    /// JSON and YAML give the objects, as kubectl does
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(arguments: &Arguments, connection: &Connection) -> anyhow::Result<ExitCode> {
    let mut objects: Vec<Value> = connection.open()?.list(Kind::QUEUE, None)?;
    objects.iter_mut().for_each(drop_managed_fields);
    let queues = Vec::from_iter(objects.iter().filter_map(decode));
    is_counted(&arguments.resource, &queues)?;
    let data = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    output::show(arguments.output, &data, |out| {
        if objects.is_empty() {
            output::note(
                "there is no GpuQueue, so all jobs share the queue default, which has no limit",
            );
            return Ok(());
        }
        table(out, arguments, &queues)
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Refuses a resource that queues do not count. A status omits it just as it omits an unused one,
/// so it would wrongly show as 0.
fn is_counted(resource: &str, queues: &[GpuQueue]) -> anyhow::Result<()> {
    let specs = queues.iter().map(|queue| &queue.spec);
    let quotas = specs.flat_map(|spec| [&spec.guarantee, &spec.limit, &spec.lending_limit]);
    let counted = BTreeSet::from_iter(
        quotas
            .flat_map(BTreeMap::keys)
            .map(String::as_str)
            .chain(["gpu"]),
    );
    ensure!(
        counted
            .iter()
            .any(|name| name.eq_ignore_ascii_case(resource)),
        "no quota names {resource}, so its use is not counted: choose one of {}",
        Vec::from_iter(counted).join(", ")
    );
    Ok(())
}

struct Branch<'a> {
    queue: &'a GpuQueue,
    /// The tree's lines that are drawn before its name.
    twig: String,
}

/// The queues, parents before children. One whose parent is missing or in a cycle is a root.
fn tree(queues: &[GpuQueue]) -> Vec<Branch<'_>> {
    let names: HashSet<_> = queues.iter().map(ResourceExt::name_any).collect();
    let mut children = HashMap::<&str, Vec<&GpuQueue>>::new();
    for queue in queues {
        if let Some(parent) = &queue.spec.parent {
            children.entry(parent).or_default().push(queue);
        }
    }
    let is_top = |queue: &&GpuQueue| {
        queue
            .spec
            .parent
            .as_ref()
            .is_none_or(|parent| !names.contains(parent))
    };
    let (mut branches, mut drawn) = (Vec::new(), HashSet::new());
    for top in queues.iter().filter(is_top).chain(queues) {
        if !drawn.insert(top.name_any()) {
            continue;
        }
        let mut stack = vec![Branch {
            queue: top,
            twig: String::new(),
        }];
        while let Some(branch) = stack.pop() {
            let mut below = children
                .remove(&*branch.queue.name_any())
                .unwrap_or_default();
            below.retain(|child| drawn.insert(child.name_any()));
            for (from_last, queue) in below.into_iter().rev().enumerate() {
                let twig = output::twig(&branch.twig, from_last == 0);
                stack.push(Branch { queue, twig });
            }
            branches.push(branch);
        }
    }
    branches
}

/// How a queue stands in one resource, with the queues below it, in cards, cores or bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    /// As the scheduler counts it: `gpu` includes `gpu/H100` and `gpu@spot`, and a queue that states
    /// none has its children's. It is 0 while the queue is broken.
    pub guarantee: Option<f64>,
    pub limit: Option<f64>,
    pub used: f64,
    /// The part of `used` that the guarantee does not cover. A queue that runs on the wrong type of
    /// card borrows while its own are idle.
    pub borrowed: f64,
    /// `None` for a resource by which the queue is not compared with its siblings.
    pub fair_share: Option<f64>,
}

impl Standing {
    /// The part of the guarantee that is not used.
    pub fn idle(&self) -> f64 {
        (self.guarantee.unwrap_or(0.0) - (self.used - self.borrowed)).max(0.0)
    }
}

/// How each of a cluster's queues stands in a resource such as `gpu`, by the queue's name.
pub fn standings<'a>(
    queues: impl IntoIterator<Item = &'a GpuQueue> + Clone,
    resource: &str,
) -> HashMap<String, Standing> {
    let amount = |amounts: &BTreeMap<String, Quantity>| {
        let (_, amount) = amounts
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(resource))?;
        Some(amount.0.parse::<cluster::Quantity>().ok()?.billionths() as f64 / 1e9)
    };
    let mut scheduler = Scheduler::new();
    for queue in queues.clone() {
        scheduler.sync_object(queue);
    }
    let guarantees = scheduler.guarantees(resource);
    let standings = queues.into_iter().map(|queue| {
        let (name, status) = (queue.name_any(), queue.status.as_ref());
        let guarantee = guarantees.get(&name).map(|it| *it as f64 / 1e9);
        let standing = Standing {
            guarantee: guarantee.or(amount(&queue.spec.guarantee).and(Some(0.0))),
            limit: amount(&queue.spec.limit),
            used: status.and_then(|it| amount(&it.usage)).unwrap_or(0.0),
            borrowed: status.and_then(|it| amount(&it.borrowed)).unwrap_or(0.0),
            fair_share: status.and_then(|it| amount(&it.fair_share)),
        };
        (name, standing)
    });
    standings.collect()
}

fn table(out: &mut dyn Write, arguments: &Arguments, queues: &[GpuQueue]) -> io::Result<()> {
    let resource = &arguments.resource;
    let text = |amount: Option<f64>| amount.map_or("-".into(), |it| amount_text(resource, it));
    let standings = standings(queues, resource);
    let sizes = standings.values().map(|it| it.used + it.idle());
    let scale = sizes.fold(0.0, f64::max);

    let rows = tree(queues).into_iter().map(|branch| {
        let (spec, status) = (&branch.queue.spec, branch.queue.status.as_ref());
        let standing = &standings[&branch.queue.name_any()];
        let known = |text: String| if status.is_some() { text } else { "?".into() };
        let status = status.cloned().unwrap_or_default();
        let mut who = spec.namespaces.clone().unwrap_or_default();
        who.extend(
            spec.namespace_selector
                .as_ref()
                .map(|_| "(by label)".into()),
        );
        let suspended = spec.suspend.then_some("suspended");
        let remarks = [
            suspended,
            Some(&*status.message).filter(|text| !text.is_empty()),
        ];
        [
            branch.twig.clone() + &branch.queue.name_any(),
            known(text(Some(standing.used))),
            text(standing.guarantee),
            text(standing.limit),
            known(text(Some(standing.borrowed))),
            known(text(standing.fair_share)),
            spec.weight.to_string(),
            if spec.namespaces.is_none() && who.is_empty() {
                "*".into()
            } else {
                who.join(",")
            },
            known(status.running_jobs.to_string()),
            known(status.waiting_jobs.to_string()),
            bar(standing, scale),
            Vec::from_iter(remarks.into_iter().flatten()).join("; "),
        ]
    });
    let heading = [
        "QUEUE",
        "USED",
        "GUARANTEE",
        "LIMIT",
        "BORROWED",
        "+FAIR-SHARE",
        "+WEIGHT",
        "+NAMESPACES",
        "RUNNING",
        "WAITING",
        "█ OWN ▒ BORROWED ░ IDLE",
        "MESSAGE",
    ];
    output::table_for(arguments.output, out, heading, rows)
}

/// An amount of a resource that is given in cards, cores or bytes.
pub fn amount_text(resource: &str, amount: f64) -> String {
    let (resource, _) = gpu_types::NodeClass::split_key(resource);
    let is_bytes =
        matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
    match is_bytes && amount >= f64::from(1 << 20) {
        true => output::number(amount / f64::from(1 << 30)) + "Gi",
        false => output::number(amount),
    }
}

/// All bars have one scale, so that queues can be compared.
fn bar(it: &Standing, scale: f64) -> String {
    let cells = |amount: f64| (amount / scale * BAR as f64).ceil() as usize;
    let [own, used, all] = [it.used - it.borrowed, it.used, it.used + it.idle()].map(cells);
    "█".repeat(own) + &"▒".repeat(used - own) + &"░".repeat(all - used)
}

#[cfg(test)]
mod tests {
    use gpu_types::GpuQueueSpec;

    use super::*;

    #[test]
    fn every_queue_is_drawn_once_whatever_its_parent() {
        let parents = [
            ("a", "top"),
            ("b", "top"),
            ("c", "a"),
            ("lost", "gone"),
            ("top", ""),
            ("x", "y"),
            ("y", "x"),
            ("z", "z"),
        ];
        let queues = parents.map(|(name, parent)| {
            let mut spec = GpuQueueSpec::default();
            spec.parent = Some(parent.to_owned()).filter(|parent| !parent.is_empty());
            GpuQueue::new(name, spec)
        });
        let lines = Vec::from_iter(
            tree(&queues)
                .into_iter()
                .map(|it| it.twig + &it.queue.name_any()),
        );
        assert_eq!(
            lines,
            ["lost", "top", "├─ a", "│  └─ c", "└─ b", "x", "└─ y", "z"]
        );
    }

    #[test]
    fn a_bar_tells_own_from_borrowed_and_idle() {
        let bar = |used, borrowed, guarantee, scale| {
            let standing = Standing {
                used,
                borrowed,
                guarantee: Some(guarantee),
                ..Standing::default()
            };
            bar(&standing, scale)
        };
        assert_eq!(bar(1.0, 0.0, 3.0, 24.0), "█░░");
        assert_eq!(bar(3.0, 2.0, 1.0, 24.0), "█▒▒");
        assert_eq!(bar(3.0, 2.0, 3.0, 24.0), "█▒▒░░");
        assert_eq!(bar(0.0, 0.0, 0.0, 0.0), "");
    }
}
