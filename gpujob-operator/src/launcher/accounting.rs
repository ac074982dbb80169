//! The record that Bindings leave on a gang's pods for the accounts.

use std::collections::HashSet;

use gpu_scheduler::Gang;
use gpu_scheduler::records::{ACCOUNTING, PodAccounting};
use gpu_types::cluster::Pod;

pub(super) struct Accounting<'a> {
    /// The UID of the pod that carries the gang's wait, so that this counts once.
    first: Option<&'a str>,
    with_wait: String,
    without: String,
}

impl<'a> Accounting<'a> {
    /// `pods` has those of the gang's that may carry its wait, bound or not, and may have others.
    pub fn new(mut record: PodAccounting, gang: &Gang, pods: &[&'a Pod]) -> Self {
        let members = HashSet::<_>::from_iter(gang.members().iter().map(|it| it.uid()));
        let with_gpus = (pods.iter()).filter(|it| it.may_have_gpus() && members.contains(&*it.uid));
        let with_wait = record.encode();
        record.waited = None;
        Self {
            first: with_gpus.map(|it| &*it.uid).min(),
            with_wait,
            without: record.encode(),
        }
    }

    pub fn annotation(&self, pod: &Pod) -> Option<(&'static str, String)> {
        let text = if self.first == Some(&pod.uid) {
            &self.with_wait
        } else {
            &self.without
        };
        pod.may_have_gpus().then(|| (ACCOUNTING, text.clone()))
    }
}
