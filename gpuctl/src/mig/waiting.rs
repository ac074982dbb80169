//! A plan for the jobs and pods that wait for parts of cards.
//!
//! The MIG manager clears each card that it changes, and the device plugin does not say which card
//! a pod has. So only nodes on which no GPU is in use are planned.

use std::collections::BTreeMap;

use gpu_sharing::mig::Model;

use super::pool::{Pool, Sort};
use super::report::{Report, Unplanned};
use super::wants::{self, Size};
use crate::output;
use crate::usage::{Inventory, NodeUsage, census};

pub fn plan(inventory: &Inventory, namespace: Option<&str>) -> Report {
    let (mut wants, mut bundles) = wants::waiting(inventory, namespace);
    let mut report = Report::default();
    if wants.is_empty() && bundles.is_empty() {
        let note = "No job or pod waits for part of a card.";
        report.notes.push(note.into());
        return report;
    }
    let mut pools = BTreeMap::new();
    let mut left_alone = BTreeMap::<_, Vec<_>>::new();
    for usage in &census(inventory) {
        let why = match sort_of(usage) {
            Some(Ok(sort)) => {
                let pool = pools.entry(sort.clone());
                pool.or_insert_with(|| Pool::new(sort)).add(usage);
                (!usage.holdings.is_empty()).then_some("with GPUs in use")
            }
            Some(Err(why)) => Some(why),
            None => None,
        };
        if let Some(why) = why {
            left_alone.entry(why).or_default().push(usage.name);
        }
    }

    wants.retain(|want| !pools.values_mut().any(|pool| pool.covers(want)));
    if wants.is_empty() && bundles.is_empty() {
        let note = "Free instances already cover all that waits.";
        report.notes.push(note.into());
    }
    for pool in pools.values() {
        pool.plan(&mut wants, &mut bundles, &mut report);
    }

    for (why, nodes) in left_alone {
        let nodes = output::first_few(&nodes, 5);
        report.notes.push(format!("Left alone, {why}: {nodes}."));
    }
    let why = |could_serve: &dyn Fn(&Pool) -> bool| match pools.values().any(could_serve) {
        true => "the idle nodes have too little room",
        false => "no idle node can offer such a profile",
    };
    for want in wants {
        report.unplanned.push(Unplanned {
            message: why(&|pool| pool.could_serve(want.size, &want.types)),
            instances: want.count,
            who: want.who,
        });
    }
    for bundle in bundles {
        let sizes = || bundle.requests.iter().map(|(it, _)| Size::Resource(*it));
        report.unplanned.push(Unplanned {
            message: why(&|pool| sizes().all(|size| pool.could_serve(size, &[]))),
            instances: bundle.count(),
            who: bundle.who,
        });
    }
    report
}

/// `None` if the node has no MIG, and an error if its instances can be neither used nor changed.
fn sort_of(usage: &NodeUsage) -> Option<Result<Sort, &'static str>> {
    let (node, product) = (usage.node?, usage.product.clone()?);
    let model = Model::of(&product, node.gpus()?.memory_mib)?;
    let strategy = node.labels.get("nvidia.com/mig.strategy");
    let state = node.labels.get("nvidia.com/mig.config.state");
    Some(if !node.ready {
        Err("not ready")
    } else if usage.has_slices {
        Err("served by the DRA driver")
    } else if matches!(state, Some("pending" | "rebooting")) {
        Err("being changed by the MIG manager")
    } else if node.labels.get("nvidia.com/mig.capable") == Some("false") {
        Err("labelled as not capable of MIG")
    } else if !matches!(strategy, Some("single" | "mixed")) {
        Err("with no MIG strategy in the device plugin")
    } else if usage.figures.cards == 0 {
        Err("with labels that count no cards")
    } else {
        let is_single = strategy == Some("single");
        Ok(Sort {
            is_single,
            product,
            model,
        })
    })
}
