//! Finds the devices of one node that serve a worker's own claims together.

use gpu_types::cluster::{Attribute, Device, DeviceRequest};

use super::{
    layout::{Layout, Usage},
    wish::{Lack, Wish},
};
use crate::Set;

/// Kubernetes' limit on the devices of one claim.
pub const MAX_DEVICES: usize = 32;

/// How many devices one search may try.
const MAX_TRIES: usize = 4096;

/// One device for one request.
#[derive(Clone, Debug, PartialEq)]
pub struct Pick {
    pub claim: usize,
    pub request: usize,
    pub alternative: usize,
    pub device: usize,
    /// For a share, how much it takes of each capacity.
    pub amounts: Option<Vec<u64>>,
    pub is_admin: bool,
}

impl Pick {
    /// How much of a card it takes from others.
    pub fn billionths(&self, layout: &Layout) -> u64 {
        u64::from(!self.is_admin) * layout.billionths(self.device, self.amounts.as_deref())
    }
}

/// A request, and what it may be given, best first.
struct Step {
    claim: usize,
    request: usize,
    count: usize,
    candidates: Vec<Pick>,
}

/// Which GPUs a search may give out.
#[derive(Clone, Copy, PartialEq)]
pub enum Gpus {
    None,
    /// Those within the wish's bound. The smallest go first.
    Bounded,
    /// The same with the largest first, to find the most that the claims could come to.
    Largest,
    /// Any, whatever the bound.
    All,
}

pub struct Allocator<'a> {
    layout: &'a Layout,
    wish: &'a Wish,
    steps: Vec<Step>,
}

impl<'a> Allocator<'a> {
    /// For those of a wish's claims that are `open`.
    pub fn new(
        layout: &'a Layout,
        wish: &'a Wish,
        gpus: Gpus,
        open: impl Fn(usize) -> bool,
    ) -> Result<Self, Lack> {
        let mut steps = Vec::new();
        for (claim, variant) in wish.claims.iter().enumerate().filter(|it| open(it.0)) {
            let first = steps.len();
            for request in 0..variant.chosen.len() {
                steps.push(Step::new(layout, wish, gpus, claim, request)?);
            }
            if steps[first..].iter().map(|it| it.count).sum::<usize>() > MAX_DEVICES {
                return Err(Lack::Combination);
            }
        }
        Ok(Self {
            layout,
            wish,
            steps,
        })
    }

    /// Leaves out the claims that workers share, once the first has been given their devices.
    pub fn drop_shared(&mut self) {
        self.steps
            .retain(|it| self.wish.uses[it.claim].shared.is_none());
    }

    pub fn candidates(&self) -> impl Iterator<Item = &Pick> {
        self.steps.iter().flat_map(|it| &it.candidates)
    }

    /// Chooses devices beside those in `usage`, and adds them to it.
    pub fn allocate(&self, usage: &mut Usage) -> Result<Vec<&Pick>, Lack> {
        let mut search = Search {
            allocator: self,
            free: Vec::new(),
            picks: Vec::new(),
            tries: 0,
        };
        for step in &self.steps {
            let mut free =
                Vec::from_iter(step.candidates.iter().filter(|it| self.room(usage, it) > 0));
            let room = free
                .iter()
                .map(|it| self.room(usage, it))
                .fold(0, u64::saturating_add);
            if room < step.count as u64 {
                return Err(step.lack());
            }
            // A part of a card that is in use leaves the other cards whole.
            free.sort_by_key(|it| !self.layout.is_card_in_use(usage, it.device));
            search.free.push(free);
        }
        if self.steps.len() > 1 && !search.has_enough() {
            return Err(Lack::Combination);
        }
        let found = search.extend(usage, 0, 0, 0);
        *usage = found.ok_or(if search.tries < MAX_TRIES {
            Lack::Combination
        } else {
            Lack::Search
        })?;
        Ok(search.picks)
    }

    fn room(&self, usage: &Usage, pick: &Pick) -> u64 {
        match pick.is_admin {
            true => 1,
            false => self
                .layout
                .room(usage, pick.device, pick.amounts.as_deref()),
        }
    }

    /// Whether a claim may have one more device beside its `others`.
    fn goes_with(&self, pick: &Pick, others: &[&Pick]) -> bool {
        let (variant, devices) = (
            &self.wish.claims[pick.claim],
            &self.layout.published.devices,
        );
        let others = || others.iter().filter(|it| it.claim == pick.claim);
        let gpus = others().chain([&pick]).map(|it| it.billionths(self.layout));
        let is_within =
            (self.wish.gpus.as_ref()).is_none_or(|it| gpus.sum::<u64>() <= it.totals[pick.claim]);
        let is_repeated =
            others().any(|it| it.device == pick.device && (it.is_admin || pick.is_admin));
        is_within
            && !is_repeated
            && variant.spec.constraints.iter().all(|constraint| {
                let applies =
                    |it: &Pick| variant.request(it.request).is_among(&constraint.requests);
                let value = |it: &Pick| devices[it.device].attributes.get(&constraint.attribute);
                let mut bound = others().filter(|it| applies(it));
                !applies(pick)
                    || value(pick).is_some()
                        && bound.all(|it| (value(it) == value(pick)) != constraint.is_distinct)
            })
    }
}

struct Search<'a> {
    allocator: &'a Allocator<'a>,
    /// By step, the candidates that had room at first.
    free: Vec<Vec<&'a Pick>>,
    picks: Vec<&'a Pick>,
    tries: usize,
}

impl Search<'_> {
    /// Whether there are as many devices as the requests for whole ones take together.
    fn has_enough(&self) -> bool {
        let steps = self.allocator.steps.iter().zip(&self.free);
        let whole =
            steps.filter(|(_, free)| free.iter().all(|it| it.amounts.is_none() && !it.is_admin));
        let devices = Set::from_iter(whole.clone().flat_map(|(_, free)| free).map(|it| it.device));
        devices.len() >= whole.map(|(step, _)| step.count).sum()
    }

    /// Completes the picks, of which the step `at` has `taken`, with its candidates `from` on.
    fn extend(&mut self, usage: &Usage, at: usize, taken: usize, from: usize) -> Option<Usage> {
        let allocator = self.allocator;
        let Some(step) = allocator.steps.get(at) else {
            return Some(usage.clone());
        };
        if taken == step.count {
            return self.extend(usage, at + 1, 0, 0);
        }
        for next in from..self.free[at].len() {
            let pick = self.free[at][next];
            let is_share = pick.amounts.is_some()
                && allocator.wish.claims[step.claim]
                    .request(step.request)
                    .count
                    .is_some();
            if self.tries == MAX_TRIES
                || !is_share && self.free[at].len() - next < step.count - taken
            {
                break;
            }
            if allocator.room(usage, pick) == 0 || !allocator.goes_with(pick, &self.picks) {
                continue;
            }
            let mut with = usage.clone();
            if !pick.is_admin {
                allocator
                    .layout
                    .allocate(&mut with, pick.device, pick.amounts.as_deref());
            }
            self.tries += 1;
            self.picks.push(pick);
            if let Some(usage) = self.extend(&with, at, taken + 1, next + usize::from(!is_share)) {
                return Some(usage);
            }
            self.picks.pop();
        }
        None
    }
}

impl Step {
    fn new(
        layout: &Layout,
        wish: &Wish,
        gpus: Gpus,
        claim: usize,
        request: usize,
    ) -> Result<Self, Lack> {
        let (chosen, asked) = (
            &wish.claims[claim].chosen[request],
            wish.claims[claim].request(request),
        );
        let is_selected = |it: &Device| {
            it.is_offered
                && chosen.class.selects(it)
                && chosen.selectors.iter().all(|by| by.selects(it))
        };
        let devices = layout.published.devices.iter().enumerate();
        let selected = devices
            .filter(|(_, it)| is_selected(it))
            .filter_map(|(device, it)| {
                let (alternative, is_admin) = (chosen.number, asked.is_admin);
                Some(Pick {
                    claim,
                    request,
                    alternative,
                    device,
                    amounts: amounts(it, asked)?,
                    is_admin,
                })
            });
        let mut candidates = Vec::from_iter(selected);
        let count = asked.count.map_or(candidates.len().max(1), |it| {
            it.min(u32::MAX.into()) as usize
        });
        let size = |it: &Pick| layout.shapes[it.device].billionths;
        candidates.retain(|it| {
            let device = &layout.published.devices[it.device];
            let is_allowed = match (gpus, &wish.gpus) {
                _ if device.vendor().is_none() || it.is_admin => true,
                (Gpus::All, _) => true,
                (Gpus::None, _) | (_, None) => false,
                (_, Some(bound)) => {
                    (device.vendor(), &device.product) == (Some(bound.vendor), &bound.gpu_type)
                        && size(it) <= bound.largest
                }
            };
            is_allowed
                && (device.taints.iter())
                    .all(|taint| asked.tolerations.iter().any(|it| it.tolerates(taint)))
        });
        candidates.sort_by_key(|it| {
            if gpus == Gpus::Largest {
                !size(it)
            } else {
                size(it)
            }
        });
        let step = Self {
            claim,
            request,
            count,
            candidates,
        };
        let is_unknown = asked.count.is_none() && layout.published.is_incomplete;
        match is_unknown
            || step.candidates.is_empty()
            || asked.count.is_none() && step.candidates.len() < count
        {
            true => Err(step.lack()),
            false => Ok(step),
        }
    }

    fn lack(&self) -> Lack {
        Lack::Devices(self.claim as u8, self.request as u8)
    }
}

/// What a request takes of a device, if that has the capacities: a share, or else all of it.
fn amounts(device: &Device, asked: &DeviceRequest) -> Option<Option<Vec<u64>>> {
    let suffices = |(name, amount): &(String, u64)| {
        let mut values = device.attributes.named(name);
        values.any(|it| matches!(it, Attribute::Capacity(total) if total.units() >= *amount))
    };
    asked.capacity.iter().all(suffices).then_some(())?;
    let each = device.capacities.iter().map(|capacity| {
        let mut wanted = asked.capacity.iter();
        match wanted.find(|(name, _)| device.attributes.is_same_name(name, &capacity.name)) {
            Some((_, amount)) => capacity.round_up(*amount),
            None => Some(capacity.default),
        }
    });
    match device.shareable {
        true => each.collect::<Option<_>>().map(Some),
        false => Some(None),
    }
}
