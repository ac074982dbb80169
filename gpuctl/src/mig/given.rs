//! A plan for the instances that the command line names.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use gpu_sharing::mig::{self, MAX_INSTANCES, Model, Occupancy, Profile, Shape};
use gpu_types::cluster::GpuType;

use super::Arguments;
use super::report::{Card, Instance, NodePlan, Report, cards_for};
use crate::output::BadUsage;

#[derive(Clone)]
pub struct Wanted(Profile, usize);

/// A card's index, and its instances with their starts.
#[derive(Clone)]
pub struct Busy(u8, Vec<(Profile, u8)>);

fn profile(text: &str) -> Result<Profile, String> {
    let name = text
        .trim_start_matches("nvidia.com/")
        .trim_start_matches("mig-");
    let profile: Profile = name
        .parse()
        .map_err(|error: mig::Error| error.to_string())?;
    if profile.is_subdivided() {
        return Err(
            "compute instances are not planned: name the GPU instance, as in 3g.40gb".into(),
        );
    }
    Ok(profile)
}

pub fn wanted(text: &str) -> Result<Wanted, String> {
    let (name, count) = text.split_once('=').unwrap_or((text, "1"));
    let count = count
        .parse()
        .ok()
        .filter(|n| (1..=MAX_INSTANCES).contains(n));
    let count = count.ok_or(format!("the count must be from 1 to {MAX_INSTANCES}"))?;
    Ok(Wanted(profile(name)?, count))
}

pub fn busy(text: &str) -> Result<Busy, String> {
    const FORM: &str =
        "write it as in 0=3g.40gb@4,1g.10gb@0; `nvidia-smi mig -lgi` lists the starts";
    let (card, instances) = text.split_once('=').ok_or(FORM)?;
    let instance = |text: &str| {
        let (name, start) = text.split_once('@').ok_or(FORM)?;
        Ok((profile(name)?, start.parse().or(Err(FORM))?))
    };
    let instances: Result<_, String> = instances.split(',').map(instance).collect();
    Ok(Busy(card.parse().or(Err(FORM))?, instances?))
}

pub fn plan(arguments: &Arguments) -> anyhow::Result<Report> {
    let present = arguments
        .busy
        .iter()
        .flat_map(|Busy(_, on)| on.iter().map(|(profile, _)| *profile));
    let named: Vec<_> = arguments
        .wanted
        .iter()
        .map(|Wanted(profile, _)| *profile)
        .chain(present)
        .collect();
    let model = model(arguments.gpu_type.as_deref(), &named)?;
    let shape = |profile| model.shape(profile).expect("the model has every profile");
    let wanted = arguments.wanted.iter().flat_map(|Wanted(profile, count)| {
        std::iter::repeat_n((*profile, shape(*profile)), *count)
    });
    let wanted: Vec<_> = wanted.take(MAX_INSTANCES + 1).collect();

    let busy = busy_cards(&arguments.busy, shape)?;
    let (open, closed): (Vec<_>, Vec<_>) = busy.into_iter().partition(|_| arguments.in_place);
    let taken: Vec<_> = open.iter().map(|(_, taken)| *taken).collect();
    let mut report = Report::default();
    let mut added = cards_for(model, &taken, &wanted, &mut report)?.into_iter();
    let mut kept: Vec<_> = open
        .into_iter()
        .chain(closed)
        .map(|(card, _)| card)
        .collect();
    for (card, more) in kept.iter_mut().zip(added.by_ref().take(taken.len())) {
        card.instances.extend(more);
    }
    let new: Vec<_> = added.collect();

    if kept.is_empty() {
        let per_node = arguments.cards.map_or(new.len(), usize::from);
        for cards in new.chunks(per_node) {
            report
                .nodes
                .push(NodePlan::new(None, model, cards, per_node));
        }
        if arguments.cards.is_none() {
            report.notes.push("The config leaves a node's other cards as they are. Give --cards to name them all.".into());
        }
        return Ok(report);
    }
    let idle = (0..).filter(|index| kept.iter().all(|card| card.index != *index));
    let new: Vec<_> = idle
        .zip(new)
        .map(|(index, instances)| Card { index, instances })
        .collect();
    kept.extend(new);
    kept.sort_by_key(|card| card.index);
    let needed = kept.last().map_or(0, |card| card.index + 1);
    if let Some(cards) = arguments.cards {
        ensure!(
            needed <= cards.into(),
            "this takes {needed} cards, but the node has {cards}: ask for less, or wait for a busy card"
        );
    }
    let mut node = NodePlan::new(None, model, &[], 0);
    node.cards = kept;
    report.nodes.push(node);
    report.notes.push("Every card shown must have MIG enabled already: a change of mode clears the busy cards too.".into());
    Ok(report)
}

fn busy_cards(
    busy: &[Busy],
    shape: impl Fn(Profile) -> Shape,
) -> Result<Vec<(Card, Occupancy)>, BadUsage> {
    let mut cards = BTreeMap::<usize, (Vec<Instance>, Occupancy)>::new();
    for Busy(index, present) in busy {
        let (instances, taken) = cards.entry((*index).into()).or_default();
        for &(profile, start) in present {
            let shape = shape(profile);
            let starts: Vec<_> = shape.starts().collect();
            let place = shape.at(start).ok_or_else(|| {
                BadUsage(format!(
                    "--busy {index}: {profile} cannot start at {start}, only at one of {starts:?}"
                ))
            })?;
            *taken = taken.with(place).ok_or_else(|| {
                BadUsage(format!(
                    "--busy {index}: {profile}@{start} collides with an instance before it"
                ))
            })?;
            instances.push(Instance::new(profile, shape, start, true));
        }
    }
    let card = |(index, (instances, taken))| (Card { index, instances }, taken);
    Ok(cards.into_iter().map(card).collect())
}

/// A model that has all of `profiles`, among those that `gpu` may mean.
fn model(gpu: Option<&str>, profiles: &[Profile]) -> anyhow::Result<&'static Model> {
    let names = |models: &[&Model]| {
        models
            .iter()
            .map(|it| it.name())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let all: Vec<_> = Model::all().iter().collect();
    let mut meant = all.clone();
    if let Some(gpu) = gpu {
        meant.retain(|model| GpuType::new(model.name()).matches(gpu));
        if meant.is_empty() {
            meant.extend(Model::of(&GpuType::new(gpu), None));
        }
        if meant.is_empty() {
            bail!(BadUsage(format!(
                "--gpu-type: there is no MIG table for {gpu:?}: use one of {}",
                names(&all)
            )));
        }
    }
    let shapes = |model: &Model| {
        profiles
            .iter()
            .map(|it| model.shape(*it))
            .collect::<Option<Vec<_>>>()
    };
    let mut able: Vec<_> = meant
        .iter()
        .copied()
        .filter(|model| shapes(model).is_some())
        .collect();
    let spells = |model: &&Model| {
        profiles
            .iter()
            .all(|it| model.profiles().any(|(own, _)| own == *it))
    };
    if able.iter().any(spells) {
        able.retain(spells);
    }
    let problem = match able[..] {
        [first, ..] if able.iter().all(|other| shapes(other) == shapes(first)) => return Ok(first),
        [_, ..] => format!(
            "these profiles differ in size among {}: say which with --gpu-type",
            names(&able)
        ),
        [] if gpu.is_none() => {
            "no one model has all of these profiles: name the card with --gpu-type to see its own"
                .into()
        }
        [] => {
            let own = |model: &&Model| {
                let own: Vec<_> = model.profiles().map(|(it, _)| it.to_string()).collect();
                format!("{} has {}", model.name(), own.join(", "))
            };
            format!(
                "the card lacks one of these profiles: {}",
                meant.iter().map(own).collect::<Vec<_>>().join("; ")
            )
        }
    };
    bail!(BadUsage(problem))
}
