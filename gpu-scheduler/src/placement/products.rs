//! Which of the cluster's GPU products a gang can run on, best first, and what a worker takes of each.

use std::{collections::BTreeSet, sync::Arc};

use gpu_types::{
    cluster::{Capacity, GpuType, Vendor},
    names::is_claimed,
};

use crate::{
    cluster::{
        Catalog, Kind, Ledger, NO_CARDS, Need, Piece, Portion, Product, ProductId, Source,
        largest_part,
    },
    model::{Ask, BILLION, CARD, Cards, Demand, LikeWorkers, Reason, ReasonKind, Share, Size},
    wording,
};

/// Among the products that serve a gang, the lesser is used first.
type Order = (bool, u64, u64, u8);

/// The products that the gang accepts, in tiers of preference.
pub fn serving(demand: &Demand, ledger: &Ledger) -> Result<Vec<Vec<Option<ProductId>>>, Reason> {
    if !demand.wants_gpus() && demand.gpu_types.is_empty() {
        return Ok(vec![vec![None]]);
    }
    let catalog = &ledger.catalog;
    let written = demand.written();
    let order = |product: &Product| match (written, demand.share(), &product.piece) {
        (Some((name, _)), ..) if **catalog.resource_name(product.resource) != *name => None,
        (Some((_, units)), _, Some(piece)) => match piece.kind {
            Kind::Card | Kind::Divisible => None,
            Kind::Replica if units > 1 => None,
            // The pod says nothing of size, so the most that it may mean comes first.
            _ => Some((true, BILLION - piece.billionths, 0, 0)),
        },
        (_, Some(share), Some(piece)) => Some(serve(share, piece)?.order(share, piece)),
        (_, None, None) => Some(Order::default()),
        _ => None,
    };
    let serving = catalog.products();
    let serving = serving.filter_map(|(id, product)| Some((order(product)?, id, product)));
    let mut left: Vec<_> = serving.collect();
    // By name, so that the order in which nodes were seen decides nothing.
    let resource = |product: &Product| catalog.resource_name(product.resource);
    left.sort_by_key(|(order, _, it)| (*order, it.vendor, &it.name, resource(it)));

    let mut types = Vec::<Vec<_>>::new();
    if demand.gpu_types.is_empty() {
        // An image that names no type is almost surely built for CUDA, so it waits for NVIDIA's
        // cards even while all of those are shared out or partitioned.
        if catalog.has_nvidia() && written.is_none() {
            left.retain(|(.., product)| product.vendor == Vendor::Nvidia);
        }
        types.push(left.clone());
    }
    for wanted in &demand.gpu_types {
        let matching = left.extract_if(.., |(.., it)| wanted.iter().any(|w| it.is(w)));
        types.push(matching.collect());
    }
    let tiers = types.iter().flat_map(|it| it.chunk_by(|a, b| a.0 == b.0));
    let tiers = tiers.map(|tier| tier.iter().map(|(_, id, _)| Some(*id)).collect());
    let tiers: Vec<_> = tiers.collect();
    if tiers.is_empty() {
        let message = no_matching_gpus(demand, ledger);
        return Err(Reason::new(ReasonKind::NoMatchingGpus, message));
    }
    Ok(tiers)
}

/// Adds to `need` the GPUs that a worker of `set` takes of a product that serves it.
pub fn equip(need: &mut Need, set: &LikeWorkers, id: ProductId, catalog: &Catalog) {
    let Some(product) = catalog.product(id).filter(|_| set.wants_gpus()) else {
        return;
    };
    need.card_resource = product.resource;
    if set.ask == Ask::Written {
        need.others.retain(|(other, _)| *other != product.resource);
    }
    let claimed = is_claimed(catalog.resource_name(product.resource));
    let (count, billionths, source) = match (&product.piece, set.ask) {
        (Some(piece), Ask::Share(share)) => {
            let Some(serving) = serve(share, piece) else {
                return;
            };
            let source = match piece.kind {
                _ if claimed => Source::Devices(serving.amounts),
                Kind::Card | Kind::Divisible => {
                    need.cards = match serving.billionths * u64::from(CARD) / BILLION {
                        part if part < CARD.into() => Cards::Thousandths(part as u16),
                        _ => Cards::Whole(1),
                    };
                    Source::Cards
                }
                _ => Source::Units,
            };
            (1, serving.billionths, source)
        }
        (Some(piece), _) => {
            let units = set.written().map_or(1, |(_, units)| units);
            (units, piece.billionths.saturating_mul(units), Source::Units)
        }
        (None, _) => {
            need.cards = set.cards;
            if claimed {
                need.take_devices(id);
            }
            return;
        }
    };
    need.portion = Some(Arc::new(Portion {
        product: id,
        count,
        billionths,
        source,
    }));
}

/// What a share gets of a piece that suffices.
struct Serving {
    billionths: u64,
    memory: Option<u64>,
    /// How much it takes of each of a consumable card's capacities.
    amounts: Option<Box<[u64]>>,
}

fn serve(share: Share, piece: &Piece) -> Option<Serving> {
    let isolates = match piece.kind {
        Kind::Mig(profile) => !profile.is_subdivided(),
        ref other => *other == Kind::Card,
    };
    let suffices = match (share.size, &piece.kind) {
        (Size::Mig(wanted), Kind::Mig(offered)) => wanted.resembles(*offered),
        (Size::Mig(_), _) => false,
        (Size::Bytes(bytes), _) => piece.memory >= Some(bytes),
        (Size::Billionths(part), _) => piece.billionths >= part,
    };
    (suffices && (isolates || !share.isolated)).then_some(())?;
    let wanted = match share.size {
        Size::Bytes(bytes) => (bytes, piece.memory?),
        Size::Billionths(part) => (part, BILLION),
        Size::Mig(_) => (1, 1),
    };
    let (mut billionths, mut memory, mut amounts) = (piece.billionths, piece.memory, None);
    if piece.kind == Kind::Divisible {
        let (part, all) = (u128::from(wanted.0), u128::from(wanted.1));
        let thousandths = (part * u128::from(CARD)).div_ceil(all).max(1) as u64;
        memory = memory.map(|all| scale(all, (thousandths, CARD.into())));
        billionths = thousandths * BILLION / u64::from(CARD);
    } else if let Kind::Consumable(capacities) = &piece.kind {
        // Memory that was asked for must be covered. All else is in proportion, rounded down so
        // that four quarters fit a card.
        let amount = |capacity: &Capacity| match share.size {
            Size::Bytes(bytes) if capacity.is_memory() => capacity.round_up(bytes),
            _ => Some(capacity.round_down(scale(capacity.total, wanted))),
        };
        let each: Box<[u64]> = capacities.iter().map(amount).collect::<Option<_>>()?;
        memory = Some(each[capacities.iter().position(Capacity::is_memory)?]);
        billionths = largest_part(BILLION, &each, capacities);
        amounts = Some(each);
    }
    Some(Serving {
        billionths,
        memory,
        amounts,
    })
}

fn scale(amount: u64, (part, all): (u64, u64)) -> u64 {
    (u128::from(amount) * u128::from(part) / u128::from(all)) as u64
}

impl Serving {
    /// The smallest first, and whole cards last whatever their size.
    fn order(&self, share: Share, piece: &Piece) -> Order {
        let memory = self.memory.unwrap_or(u64::MAX);
        let (compute, is_special) = match piece.kind {
            // A card has one set of media engines, which is kept for those who name it.
            Kind::Mig(it) => (it.compute_slices(), !it.to_string().ends_with("gb")),
            _ => (0, false),
        };
        let (is_card, special) = (piece.kind == Kind::Card, u8::from(is_special));
        match share.size {
            Size::Bytes(_) => (is_card, memory, self.billionths, compute * 2 + special),
            // Of two instances with the same memory slices, one has the matching compute too.
            _ => {
                let compute = u64::from(8 - compute) * 2 + u64::from(special);
                (is_card, self.billionths, compute, 0)
            }
        }
    }
}

/// A clause for a gang that passes over other vendors' cards only because it names no type.
pub fn vendor_hint(demand: &Demand, ledger: &Ledger) -> Option<String> {
    let defaulted =
        demand.wants_gpus() && demand.gpu_types.is_empty() && demand.written().is_none();
    (defaulted && ledger.catalog.has_nvidia()).then_some(())?;
    let others = ledger.catalog.products().filter(|(_, product)| {
        product.vendor != Vendor::Nvidia && (product.piece.is_none() || demand.share().is_some())
    });
    let name = others.map(|(_, product)| product.label()).min()?;
    Some(format!(
        "; it uses only NVIDIA cards unless gpuTypes names others, such as {name}"
    ))
}

/// Says what a gang needs that no product serves, and what the cluster has instead.
fn no_matching_gpus(demand: &Demand, ledger: &Ledger) -> String {
    let (catalog, written) = (&ledger.catalog, demand.written());
    let products = || catalog.products().map(|(_, product)| product);
    let resource = |product: &Product| catalog.resource_name(product.resource).to_string();
    let (mut wanted, found): (_, BTreeSet<String>) = if let Some((wanted, units)) = written {
        if units > 1 && products().any(|product| resource(product) == wanted) {
            return format!(
                "a pod requests {units} of {wanted}, whose units are replicas here: they may all \
                 be one card, and the kubelet may refuse them; request 1"
            );
        }
        let found = products().map(resource).filter(|name| !is_claimed(name));
        (format!("nodes that advertise {wanted}"), found.collect())
    } else if let Some(share) = demand.share() {
        let pieces = products().filter_map(describe_piece);
        (format!("a {share}"), pieces.collect())
    } else {
        let found = ledger.nodes().filter_map(|(id, node)| {
            let supply = &ledger.host(id).supply;
            let Some(product) = catalog.product(supply.first()) else {
                let gpus = node.gpus()?;
                return Some(type_name(gpus.vendor, &gpus.product) + " (none allocatable)");
            };
            if node.gpus().is_some_and(|it| it.awaits_labels) {
                return Some("GPUs that feature discovery has yet to label".into());
            }
            let name = type_name(product.vendor, &product.name);
            Some(match supply.whole {
                NO_CARDS => name + " (shared or partitioned)",
                _ => name,
            })
        });
        ("whole GPUs".into(), found.collect())
    };
    let types = Vec::from_iter(demand.gpu_types.iter().flatten().map(ToString::to_string));
    if !types.is_empty() {
        wanted = format!("{wanted} of type {}", types.join(" or "));
    }
    let found = match Vec::from_iter(found).join(", ") {
        none if none.is_empty() && written.is_some() => "no GPU of a device plugin".into(),
        none if none.is_empty() => "no GPUs".into(),
        some => format!("only {some}"),
    };
    let hint = vendor_hint(demand, ledger).unwrap_or_default();
    format!("needs {wanted}; the cluster has {found}{hint}")
}

fn type_name(vendor: Vendor, name: &Option<GpuType>) -> String {
    let unlabelled = || format!("unlabelled {} GPUs", vendor.as_str());
    name.as_ref().map_or_else(unlabelled, ToString::to_string)
}

fn describe_piece(product: &Product) -> Option<String> {
    let piece = product.piece.as_ref()?;
    let name = type_name(product.vendor, &product.name);
    let memory = piece.memory.map(|bytes| wording::bytes(bytes >> 20 << 20));
    let memory = memory.unwrap_or_else(|| "unknown memory".into());
    let part = BILLION.checked_div(piece.billionths).unwrap_or(BILLION);
    Some(match piece.kind {
        Kind::Card => format!("{name} (whole, {memory})"),
        Kind::Mig(profile) => format!("{name} (MIG {profile}, {memory})"),
        Kind::Partition => format!("{name} (partitions of 1/{part}, {memory})"),
        Kind::Replica => format!("{name} (replicas of 1/{part}, {memory})"),
        Kind::Divisible | Kind::Consumable(_) => format!("{name} (in fractions, {memory})"),
    })
}
