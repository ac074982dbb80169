//! What one pod takes from its node.

use std::sync::Arc;

use gpu_types::cluster::{
    Constraints, Disk, HostPort, Pod, PodTerm, PodVolume, Resources, VolumeRequest,
};
use smallvec::SmallVec;

use super::{
    catalog::{Catalog, ProductId, ResourceId},
    wish::{ClaimKey, Wish},
};
use crate::model::{BILLION, Cards, Member, THOUSANDTH};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Need {
    pub cpu: u64,
    pub memory: u64,
    /// Cards that the scheduler chooses. A pod that is already bound has its own among `others`.
    pub cards: Cards,
    /// The resource that `cards` are counted under.
    pub card_resource: ResourceId,
    /// `None` for a device plugin's whole cards, and for a task's thousandths.
    pub portion: Option<Arc<Portion>>,
    pub others: SmallVec<[(ResourceId, u64); 1]>,
    /// `None` for the many pods that have no ports, volumes, anti-affinity or claims.
    pub extras: Option<Arc<Extras>>,
}

/// `SmallVec`'s own `clone` goes item by item, and every what-if clones needs.
impl Clone for Need {
    fn clone(&self) -> Self {
        Self {
            portion: self.portion.clone(),
            others: SmallVec::from_slice(&self.others),
            extras: self.extras.clone(),
            ..*self
        }
    }
}

/// What one worker takes of a piece of a card, or of DRA devices.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Portion {
    pub product: ProductId,
    /// How many units or devices. Never zero.
    pub count: u64,
    /// How much of a card they are together.
    pub billionths: u64,
    pub source: Source,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// [`Need::cards`].
    Cards,
    /// Units of [`Need::card_resource`], which a device plugin chooses.
    Units,
    /// DRA devices: these amounts of their capacities, or all of each.
    Devices(Option<Box<[u64]>>),
}

impl Portion {
    pub fn is_of_devices(&self) -> bool {
        matches!(self.source, Source::Devices(_))
    }

    pub fn amounts(&self) -> Option<&[u64]> {
        match &self.source {
            Source::Devices(amounts) => amounts.as_deref(),
            _ => None,
        }
    }
}

/// What a pod takes that is not an amount.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Extras {
    pub ports: Box<[HostPort]>,
    pub mounts: Box<[Mount]>,
    /// The pod's anti-affinity terms, which also constrain the pods that come after it.
    pub anti_affinity: Box<[PodTerm]>,
    /// Its preferred inter-pod terms, which also rank nodes for the pods that come after it.
    pub preferences: Box<[PodTerm]>,
    /// The ResourceClaims of a pod that is bound.
    pub device_claims: Box<[ClaimKey]>,
    /// What a worker's own ResourceClaims are yet to get.
    pub wish: Option<Arc<Wish>>,
    /// The volumes that a worker is yet to get from a limited supply, the smallest first.
    pub unbound: Box<[Unbound]>,
}

/// A PersistentVolumeClaim that waits for its pod's node to be chosen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unbound {
    /// The name of the claim, or of the ephemeral volume.
    pub name: String,
    /// The claim, unless each worker has its own.
    pub shared: Option<ClaimKey>,
    pub class: String,
    pub request: Arc<VolumeRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mount {
    /// Attached once to a node, however many pods there use it.
    Claim(ClaimKey),
    /// A volume for this pod alone, of the named or the default storage class.
    Own(Option<String>),
    /// Attached once to a node too.
    Disk(Arc<Disk>),
}

impl Need {
    /// A need without chosen cards.
    pub fn new(
        requests: &Resources,
        constraints: &Constraints,
        namespace: &str,
        catalog: &mut Catalog,
    ) -> Self {
        let mount = |volume: &PodVolume| match volume {
            PodVolume::Claim(name) => Mount::Claim((namespace.into(), name.clone())),
            PodVolume::Ephemeral { request, .. } => Mount::Own(request.class.clone()),
            PodVolume::Disk(disk) => Mount::Disk(disk.clone()),
        };
        let extras = Extras {
            ports: constraints.host_ports.clone(),
            mounts: constraints.volumes.iter().map(mount).collect(),
            anti_affinity: constraints.anti_affinity.clone(),
            preferences: (constraints.preferences.as_ref())
                .map(|it| it.pods.clone())
                .unwrap_or_default(),
            ..Extras::default()
        };
        let has_extras = extras.ports.len()
            + extras.mounts.len()
            + extras.anti_affinity.len()
            + extras.preferences.len()
            > 0;
        let others = requests.others();
        Self {
            cpu: requests.cpu_millis,
            memory: requests.memory,
            cards: Cards::NONE,
            card_resource: ResourceId::default(),
            portion: None,
            others: others.map(|(n, v)| (catalog.resource(n), v)).collect(),
            extras: has_extras.then(|| Arc::new(extras)),
        }
    }

    /// What a bound pod takes.
    pub fn of_pod(pod: &Pod, catalog: &mut Catalog) -> Self {
        let need = Self::new(&pod.requests, &pod.constraints, &pod.namespace, catalog);
        need.claiming(&pod.namespace, &pod.resource_claims)
    }

    pub fn of_member(namespace: &str, pod: &Member, catalog: &mut Catalog) -> Self {
        let need = Self::new(&pod.requests, &pod.constraints, namespace, catalog);
        need.claiming(namespace, &pod.resource_claims)
    }

    fn claiming(mut self, namespace: &str, claims: &[String]) -> Self {
        if !claims.is_empty() {
            let keys = claims.iter().map(|name| (namespace.into(), name.clone()));
            self.extras_mut().device_claims = keys.collect();
        }
        self
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        Arc::make_mut(self.extras.get_or_insert_default())
    }

    #[inline]
    pub fn wish(&self) -> Option<&Arc<Wish>> {
        self.extras.as_ref()?.wish.as_ref()
    }

    #[inline]
    pub fn unbound(&self) -> &[Unbound] {
        self.extras.as_ref().map_or(&[], |extras| &extras.unbound)
    }

    /// The named ResourceClaims in its wish.
    pub fn shared_claims(&self) -> impl Iterator<Item = &ClaimKey> {
        let uses = self.wish().into_iter().flat_map(|it| &it.uses);
        uses.filter_map(|it| it.shared.as_ref())
    }

    /// Whether the scheduler chooses DRA devices for it.
    pub fn takes_devices(&self) -> bool {
        self.wish().is_some() || self.portion.as_ref().is_some_and(|it| it.is_of_devices())
    }

    /// Makes its whole cards the DRA devices of a product.
    pub fn take_devices(&mut self, product: ProductId) {
        self.portion = Some(Arc::new(Portion {
            product,
            count: self.billionths() / BILLION,
            billionths: self.billionths(),
            source: Source::Devices(None),
        }));
    }

    /// The charge for the GPUs that the scheduler chooses, on whichever host.
    pub fn billionths(&self) -> u64 {
        match &self.portion {
            Some(portion) => portion.billionths,
            None => self.cards.thousandths() * THOUSANDTH,
        }
    }

    /// The portion, unless it is also given as [`cards`](Self::cards) and booked as those.
    #[inline]
    pub fn uncounted(&self) -> Option<&Arc<Portion>> {
        let portion = self.portion.as_ref()?;
        (portion.source != Source::Cards).then_some(portion)
    }

    #[inline]
    pub fn mounts(&self) -> &[Mount] {
        self.extras.as_ref().map_or(&[], |extras| &extras.mounts)
    }

    pub fn claims(&self) -> impl Iterator<Item = &ClaimKey> {
        self.mounts().iter().filter_map(|mount| match mount {
            Mount::Claim(claim) => Some(claim),
            _ => None,
        })
    }
}
