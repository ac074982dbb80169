//! The devices that one worker's own ResourceClaims are yet to be given.

use std::sync::Arc;

use gpu_types::cluster::{Device, DeviceClaim, DeviceClass, DeviceRequest, GpuType, Vendor};

use super::{catalog::ProductId, selector::Selector};

/// A claim's namespace and name.
pub type ClaimKey = (String, String);

/// A DeviceClass with its selectors compiled.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Class {
    pub source: DeviceClass,
    pub selectors: Vec<Arc<Selector>>,
}

impl Class {
    pub fn selects(&self, device: &Device) -> bool {
        self.selectors.iter().all(|it| it.selects(device))
    }
}

/// A claim with one alternative chosen for each of its requests.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub spec: Arc<DeviceClaim>,
    /// By request.
    pub chosen: Vec<Alternative>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Alternative {
    /// Its index among its request's.
    pub number: usize,
    pub class: Arc<Class>,
    pub selectors: Vec<Arc<Selector>>,
}

impl Variant {
    pub fn request(&self, at: usize) -> &DeviceRequest {
        &self.spec.requests[at][self.chosen[at].number]
    }
}

/// The GPUs that claims may get. Quota is asked for so much before any node is chosen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuBound {
    /// The most billionths of a card for each claim.
    pub totals: Vec<u64>,
    /// The same for one device.
    pub largest: u64,
    pub vendor: Vendor,
    pub gpu_type: Option<GpuType>,
}

/// How a worker refers to one of its claims.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    /// What the pod calls it.
    pub name: String,
    /// The ResourceClaim, if it is named. All pods that name it share its devices.
    pub shared: Option<ClaimKey>,
    /// Whether this worker's claim has been allocated since, and so counts by itself.
    pub is_allocated: bool,
    /// How much of [`Wish::charge`] is for this claim.
    pub billionths: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wish {
    pub claims: Arc<[Variant]>,
    /// By claim.
    pub uses: Vec<Use>,
    /// `None` if they get no GPU.
    pub gpus: Option<GpuBound>,
    /// The worker's part of those GPUs: a product of their type, and billionths of a card.
    pub charge: Option<(ProductId, u64)>,
}

/// What a node lacks for a wish. The greater has come further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    /// Enough devices for this claim's request of this index.
    Devices(u8, u8),
    /// Devices that serve all requests together.
    Combination,
    /// The same, as far as a bounded search can tell.
    Search,
}

impl Wish {
    /// What a node with no devices lacks, if anything.
    pub fn first_request(&self) -> Option<Lack> {
        let mut claims = self.claims.iter().zip(&self.uses);
        let at = claims.position(|(it, its)| !it.chosen.is_empty() && !its.is_allocated)?;
        Some(Lack::Devices(at as u8, 0))
    }

    /// Words that follow "without". `free` is put before the devices.
    pub fn words(&self, lack: Lack, free: &str) -> String {
        let Lack::Devices(claim, at) = lack else {
            let names = Vec::from_iter(self.uses.iter().map(|it| &*it.name)).join(" and ");
            let constraints = self.claims.iter().flat_map(|it| &it.spec.constraints);
            let clauses = constraints.map(|it| match it.is_distinct {
                true => format!(", differing in {}", it.attribute),
                false => format!(", with the same {}", it.attribute),
            });
            return format!(
                "enough{free} devices for all requests of claim {names}{}",
                String::from_iter(clauses)
            );
        };
        let (variant, name) = (
            &self.claims[usize::from(claim)],
            &self.uses[usize::from(claim)].name,
        );
        let (request, chosen) = (variant.request(at.into()), &variant.chosen[usize::from(at)]);
        let count = match request.count {
            Some(1) => format!("1{free} device"),
            Some(count) => format!("{count}{free} devices"),
            None => format!("all{free} devices"),
        };
        let mut words = format!("{count} of class {} for claim {name}", request.class);
        for (at, selector) in chosen.selectors.iter().enumerate() {
            let text = Vec::from_iter(selector.text.split_whitespace()).join(" ");
            let end = text.floor_char_boundary(160);
            let (joint, more) = (
                if at == 0 { "where" } else { "and" },
                if end < text.len() { "…" } else { "" },
            );
            words += &format!(" {joint} `{}{more}`", &text[..end]);
        }
        words
    }
}
