//! Makes each Slurm account a queue.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use gpu_types::{GpuQueue, GpuQueueSpec};
use kube::ResourceExt;

use super::names;
use super::records::JobRecord;
use crate::output::first_few;
use crate::simulate::input::Reader;

/// The queue of each account. An account that the input has no GpuQueue for gets one with no guarantee.
pub(super) fn of_accounts(reader: &mut Reader, jobs: &[&JobRecord]) -> BTreeMap<String, String> {
    let mut queues = names::labels(jobs.iter().map(|it| &*it.account));
    let declared =
        HashSet::<String>::from_iter(reader.scenario.queues.iter().map(ResourceExt::name_any));
    let (mut renamed, mut missing) = (Vec::new(), BTreeSet::new());
    for (account, queue) in &mut queues {
        if declared.contains(account) {
            queue.clone_from(account);
        } else if account != queue && !account.is_empty() {
            renamed.push(format!("{account} is {queue}"));
        }
        missing.extend((!declared.contains(queue)).then(|| queue.clone()));
    }
    let few = |names: &mut dyn Iterator<Item = &String>| {
        first_few(&Vec::from_iter(names.map(|it| &**it)), 10)
    };
    if !renamed.is_empty() {
        let renamed = few(&mut renamed.iter());
        reader.notes.push(format!(
            "sacct: as the name of a queue, the account {renamed}"
        ));
    }
    if declared.is_empty() {
        reader.notes.push("the input has no GpuQueue, so each account is a queue with no guarantee and an equal share".into());
        // Other files' jobs had this queue while there was no other.
        if !reader.scenario.jobs.is_empty() || !reader.members.is_empty() {
            missing.insert(GpuQueue::DEFAULT.into());
        }
    } else if !missing.is_empty() {
        let missing = few(&mut missing.iter());
        reader.notes.push(format!("the input has no GpuQueue for these accounts, so each gets one with no guarantee: {missing}"));
    }
    let made = missing
        .iter()
        .map(|name| GpuQueue::new(name, GpuQueueSpec::default()));
    reader.scenario.queues.extend(made);
    queues
}
