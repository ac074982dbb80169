//! Small numbers for resource names and GPU products.

use std::sync::Arc;

use gpu_sharing::mig::Profile;
use gpu_types::cluster::{Capacity, GpuType, Vendor};

use crate::{Map, model::Wanted};

pub type ResourceId = u32;
pub type ProductId = u32;

/// The product of nodes that offer no whole card.
pub const NO_CARDS: ProductId = 0;

/// GPUs that are interchangeable within a gang.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Product {
    pub vendor: Vendor,
    /// The type of the card, also where the product is a part of one.
    pub name: Option<GpuType>,
    pub resource: ResourceId,
    /// `None` for the whole cards that `gpus` counts.
    pub piece: Option<Piece>,
}

/// A card, or a part of one, that can serve a job's `share`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub kind: Kind,
    /// In bytes, if the node says.
    pub memory: Option<u64>,
    /// How much of a card it is.
    pub billionths: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A whole card, for want of anything smaller.
    Card,
    Mig(Profile),
    /// Another vendor's partition.
    Partition,
    /// A time-sliced or MPS replica of a card or of a partition.
    Replica,
    /// A card of a node table, which gives any number of thousandths.
    Divisible,
    /// A card whose claims divide these capacities.
    Consumable(Vec<Capacity>),
}

impl Product {
    /// Whether it is one of `types`, or there are none.
    pub fn suits(&self, types: &[Vec<Wanted>]) -> bool {
        types.is_empty() || types.iter().flatten().any(|wanted| self.is(wanted))
    }

    pub fn is(&self, wanted: &Wanted) -> bool {
        match wanted {
            Wanted::Model(model) => self.name.as_ref() == Some(model),
            Wanted::Named(name) => {
                name.eq_ignore_ascii_case(self.vendor.as_str())
                    || self.name.as_ref().is_some_and(|own| own.matches(name))
            }
        }
    }

    /// A name that [`is`](Self::is) it.
    pub fn label(&self) -> String {
        let name = self.name.as_ref().map(ToString::to_string);
        name.unwrap_or_else(|| self.vendor.as_str().into())
    }
}

/// Ids are never reused, so they stay valid.
#[derive(Clone, Default)]
pub struct Catalog {
    resource_ids: Map<Arc<str>, ResourceId>,
    /// The name of each resource, and its vendor if it is a GPU's.
    resources: Vec<(Arc<str>, Option<Vendor>)>,
    /// Each with its number of nodes. The id is the index plus one.
    pub(super) products: Vec<(Product, u32)>,
    /// How many nodes have NVIDIA cards, whole or not.
    pub(super) nvidia_nodes: u32,
}

impl Catalog {
    pub fn resource(&mut self, name: &str) -> ResourceId {
        if let Some(id) = self.resource_ids.get(name) {
            return *id;
        }
        let id = self.resources.len() as ResourceId;
        let vendor = Vendor::of_resource(name);
        self.resources.push((name.into(), vendor));
        self.resource_ids.insert(name.into(), id);
        id
    }

    pub fn resource_name(&self, id: ResourceId) -> &Arc<str> {
        &self.resources[id as usize].0
    }

    pub fn product(&self, id: ProductId) -> Option<&Product> {
        Some(&self.products[id.checked_sub(1)? as usize].0)
    }

    pub fn is_piece(&self, id: ProductId) -> bool {
        self.product(id).is_some_and(|it| it.piece.is_some())
    }

    /// One more than the largest product id.
    pub fn product_limit(&self) -> usize {
        self.products.len() + 1
    }

    /// Every product of whole cards that was ever seen.
    pub fn all_products(&self) -> impl Iterator<Item = (ProductId, &Product)> {
        let products = (1..).zip(self.products.iter().map(|(product, _)| product));
        products.filter(|(_, product)| product.piece.is_none())
    }

    /// The products that some node has, pieces too.
    pub fn products(&self) -> impl Iterator<Item = (ProductId, &Product)> {
        let products = (1..).zip(&self.products);
        products.filter_map(|(id, (product, nodes))| (*nodes > 0).then_some((id, product)))
    }

    pub fn has_nvidia(&self) -> bool {
        self.nvidia_nodes > 0
    }

    /// Differs whenever the choice of products that a gang has may differ.
    pub fn offered(&self) -> (Vec<ProductId>, bool) {
        let products = self.products().map(|(id, _)| id);
        (products.collect(), self.has_nvidia())
    }

    /// The vendor of a GPU resource.
    pub(super) fn vendor(&self, id: ResourceId) -> Option<Vendor> {
        self.resources.get(id as usize)?.1
    }

    /// The first product of a type of card, whether or not any node offers it now.
    pub fn of_type(&self, vendor: Vendor, name: Option<&GpuType>) -> Option<ProductId> {
        let mut products = self.products.iter();
        let at = products.position(|(it, _)| it.vendor == vendor && it.name.as_ref() == name)?;
        Some(at as ProductId + 1)
    }

    /// As [`of_type`](Self::of_type), adding the type's whole cards if it has no product.
    pub fn intern_type(&mut self, vendor: Vendor, name: Option<&GpuType>) -> ProductId {
        self.of_type(vendor, name).unwrap_or_else(|| {
            let resource = self.resource(vendor.card_resources()[0]);
            let whole = Product {
                vendor,
                name: name.cloned(),
                resource,
                piece: None,
            };
            self.products.push((whole, 0));
            self.products.len() as ProductId
        })
    }

    /// Counts a node towards a product.
    pub(super) fn add(&mut self, product: Product) -> ProductId {
        let known = self.products.iter().position(|(p, _)| *p == product);
        let at = known.unwrap_or_else(|| {
            self.products.push((product, 0));
            self.products.len() - 1
        });
        self.products[at].1 += 1;
        at as ProductId + 1
    }

    pub(super) fn remove(&mut self, product: ProductId) {
        if product != NO_CARDS {
            self.products[product as usize - 1].1 -= 1;
        }
    }
}
