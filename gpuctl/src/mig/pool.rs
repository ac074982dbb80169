//! Nodes whose instances one job can use together, and the layouts that serve the most of the waiting work.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat_n;

use gpu_sharing::mig::{self, MAX_INSTANCES, Model, Occupancy, Profile, Shape};
use gpu_types::cluster::{GpuType, Unit};

use super::report::{Instance, NodePlan, Report, cards_for};
use super::wants::{Bundle, Size, Want};
use crate::usage::NodeUsage;

/// What the nodes of a pool have in common. All workers of a job get one resource on one type.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sort {
    /// Under the single strategy a node has one profile on all its cards, as `nvidia.com/gpu`.
    pub is_single: bool,
    pub product: GpuType,
    pub model: &'static Model,
}

pub struct Pool<'a> {
    sort: Sort,
    /// Smallest first, and spelt as the nodes' driver does where that is known.
    profiles: Vec<(Profile, Shape)>,
    /// The instances of busy nodes that no pod has and that are not set aside for a want.
    free: BTreeMap<Profile, usize>,
    /// Free instances that a want may need beside new ones. Only the plan gives them out, in order.
    contested: BTreeSet<Profile>,
    /// The nodes that may be changed, each with its number of cards.
    idle: Vec<(&'a str, usize)>,
}

impl<'a> Pool<'a> {
    pub fn new(sort: Sort) -> Self {
        Self {
            profiles: sort.model.profiles().collect(),
            sort,
            free: BTreeMap::new(),
            contested: BTreeSet::new(),
            idle: Vec::new(),
        }
    }

    pub fn add(&mut self, usage: &NodeUsage<'a>) {
        let is_idle = usage.holdings.is_empty();
        if is_idle {
            let cards = usage.figures.cards.min(255) as usize;
            self.idle.push((usage.name, cards));
        }
        let gpus = usage.node.and_then(|node| node.gpus());
        for offer in gpus.iter().flat_map(|gpus| &gpus.offers) {
            let Unit::Partition {
                profile, replicas, ..
            } = &offer.unit
            else {
                continue;
            };
            let Ok(own) = profile.parse::<Profile>() else {
                continue;
            };
            let known = self.profiles.iter_mut();
            for (profile, _) in known.filter(|(profile, _)| profile.resembles(own)) {
                *profile = own;
            }
            // A time-sliced replica of an instance does not count as an instance.
            if !is_idle && *replicas == 1 {
                let units = usage.figures.units.get(&offer.resource);
                let free = self.free.entry(own).or_default();
                *free = free.saturating_add(units.map_or(0, |units| units.free as usize));
            }
        }
    }

    /// Whether its idle nodes could make such instances, were there enough of them.
    pub fn could_serve(&self, size: Size, types: &[String]) -> bool {
        !self.idle.is_empty() && self.profile(size, types).is_some()
    }

    /// Sets free instances aside for `want`, if they cover all of it and no older want may need them.
    pub fn covers(&mut self, want: &Want) -> bool {
        let Some((profile, _)) = self.profile(want.size, &want.types) else {
            return false;
        };
        let free = self.free.entry(profile).or_default();
        let is_covered = *free >= want.count && !self.contested.contains(&profile);
        if is_covered {
            *free -= want.count;
        } else if !self.idle.is_empty() {
            self.contested.insert(profile);
        }
        is_covered
    }

    /// Adds its nodes' layouts to the report, and removes what they serve.
    pub fn plan(&self, wants: &mut Vec<Want>, bundles: &mut Vec<Bundle>, report: &mut Report) {
        if self.sort.is_single {
            return self.plan_uniform(wants, report);
        }
        let mut planned = self.plan_mixed(wants, report).into_iter();
        for &(name, total) in &self.idle {
            let mut cards = Vec::from_iter(planned.by_ref().take(total));
            bundles.retain(|bundle| self.place(bundle, &mut cards, total, report).is_none());
            if !cards.is_empty() {
                let node = NodePlan::new(Some(name), self.sort.model, &cards, total);
                report.nodes.push(node);
            }
        }
    }

    /// The smallest profile that suffices.
    fn profile(&self, size: Size, types: &[String]) -> Option<(Profile, Shape)> {
        let sort = &self.sort;
        let slices = f64::from(sort.model.geometry().memory_slices());
        let suffices = |(profile, shape): &(Profile, Shape)| match size {
            Size::Like(name) => name.resembles(*profile),
            Size::Resource(name) => name == *profile && !sort.is_single,
            Size::Bytes(bytes) => profile.least_memory_mib() << 20 >= bytes,
            Size::Fraction(part) => f64::from(shape.memory_slices()) / slices >= part,
        };
        let is_accepted = types.is_empty() || types.iter().any(|name| sort.product.matches(name));
        let found = self.profiles.iter().copied().find(suffices);
        found.filter(|_| is_accepted)
    }

    /// How many cards `wanted` needs beside the `busy` ones.
    fn new_cards(&self, busy: &[Occupancy], wanted: &[(Profile, Shape)]) -> Option<usize> {
        let shapes = Vec::from_iter(wanted.iter().map(|(_, shape)| *shape));
        let plan = mig::plan(self.sort.model.geometry(), busy, &shapes).ok()?;
        Some(plan.new_cards)
    }

    /// The cards for as much of the waiting work as fits. A want that does not fit hides no later one.
    fn plan_mixed(&self, wants: &mut Vec<Want>, report: &mut Report) -> Vec<Vec<Instance>> {
        let cards: usize = self.idle.iter().map(|(_, cards)| cards).sum();
        let line = wants.iter().enumerate().filter_map(|(index, want)| {
            Some((index, self.profile(want.size, &want.types)?, want.count))
        });
        let mut line = Vec::from_iter(line);
        let lacking = |line: &[(usize, (Profile, Shape), usize)]| {
            let mut free = self.free.clone();
            let each = line.iter().flat_map(|&(_, instance, count)| {
                let free = free.entry(instance.0).or_default();
                let given = count.min(*free);
                *free -= given;
                repeat_n(instance, count - given)
            });
            Vec::from_iter(each.take(MAX_INSTANCES + 1))
        };
        loop {
            let fitting = Vec::from_iter(1..=line.len()).partition_point(|end| {
                let needed = self.new_cards(&[], &lacking(&line[..*end]));
                needed.is_some_and(|needed| needed <= cards)
            });
            let Some(&(first, instance, count)) = line.get(fitting) else {
                break;
            };
            // Whatever comes later and wants as much of the same cannot fit either.
            line.retain(|(index, own, n)| *index < first || *own != instance || *n < count);
        }
        let planned = cards_for(self.sort.model, &[], &lacking(&line), report);
        for (index, ..) in line.into_iter().rev() {
            wants.remove(index);
        }
        planned.expect("it was planned before")
    }

    /// Adds a pod's instances to the `cards` of a node that has `total`, if all of them fit.
    fn place(
        &self,
        bundle: &Bundle,
        cards: &mut Vec<Vec<Instance>>,
        total: usize,
        report: &mut Report,
    ) -> Option<()> {
        // Counting slices first spares a plan for each pod on each full node.
        let slices = usize::from(self.sort.model.geometry().memory_slices());
        let busy = Vec::from_iter(cards.iter().map(|card| Instance::occupancy(card)));
        let taken: u32 = busy.iter().map(|card| card.slices.count_ones()).sum();
        let (mut room, mut wanted) = (total * slices - taken as usize, Vec::new());
        for &(profile, count) in &bundle.requests {
            let (_, shape) = self.profile(Size::Resource(profile), &[])?;
            room = room.checked_sub(count.checked_mul(shape.memory_slices().into())?)?;
            wanted.extend(repeat_n((profile, shape), count));
        }
        (cards.len() + self.new_cards(&busy, &wanted)? <= total).then_some(())?;
        let added = cards_for(self.sort.model, &busy, &wanted, report).ok()?;
        cards.resize(added.len(), Vec::new());
        for (card, more) in cards.iter_mut().zip(added) {
            card.extend(more);
        }
        Some(())
    }

    fn plan_uniform(&self, wants: &mut Vec<Want>, report: &mut Report) {
        let (model, mut nodes, mut free) = (self.sort.model, &self.idle[..], self.free.clone());
        wants.retain(|want| {
            let Some((profile, shape)) = self.profile(want.size, &want.types) else {
                return true;
            };
            let per_card = if shape.takes_media() {
                1
            } else {
                shape.starts().count()
            };
            let free = free.entry(profile).or_default();
            let cards: usize = nodes.iter().map(|(_, cards)| cards).sum();
            if free.saturating_add(cards * per_card) < want.count {
                return true;
            }
            while *free < want.count
                && let Some(&(name, total)) = nodes.split_off_first()
            {
                let all = vec![(profile, shape); total * per_card];
                let cards = cards_for(model, &[], &all, report).expect("a node holds few");
                let node = NodePlan::new(Some(name), model, &cards, total);
                report.nodes.push(node);
                *free += all.len();
            }
            *free -= want.count;
            false
        });
    }
}
