//! The resources that quota counts, and amounts of them.

use std::fmt;

use smallvec::SmallVec;

use crate::{
    cluster::{HostId, Ledger, Need, ProductId, ResourceId},
    model::{Demand, Wanted},
};

/// An index into [`Columns`] and into every [`Amounts`].
pub type Column = usize;

/// The column of cards of any type.
pub const GPU: Column = 0;

/// The billionths in a card, a core or a byte.
pub const UNIT: u128 = 1_000_000_000;

/// Billionths by [`Column`]. Those past the end are zero.
#[derive(Debug, Default)]
pub struct Amounts(SmallVec<[u128; 2]>);

/// `SmallVec`'s own `clone` goes item by item, and every victim's charge is cloned.
impl Clone for Amounts {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

/// `amount as f64`, without the library call that a conversion from 128 bits takes.
pub fn to_float(amount: u128) -> f64 {
    #[cold]
    #[inline(never)]
    fn wide(amount: u128) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| wide(amount), |small| small as f64)
}

impl PartialEq for Amounts {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Amounts {
    pub fn get(&self, column: Column) -> u128 {
        self.0.get(column).copied().unwrap_or(0)
    }

    #[inline]
    pub fn at(&mut self, column: Column) -> &mut u128 {
        while column >= self.0.len() {
            self.0.push(0);
        }
        &mut self.0[column]
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Column, u128)> {
        let all = self.0.iter().copied().enumerate();
        all.filter(|(_, amount)| *amount > 0)
    }

    pub fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    pub fn add_times(&mut self, other: &Self, times: usize) {
        for (column, amount) in other.iter() {
            let sum = self.at(column);
            *sum = sum.saturating_add(amount.saturating_mul(times as u128));
        }
    }

    /// The lesser of each amount.
    pub fn least(self, other: Self) -> Self {
        let pairs = self.0.into_iter().zip(other.0);
        Self(pairs.map(|(a, b)| a.min(b)).collect())
    }

    /// Stops at zero.
    pub fn subtract(&mut self, other: &Self) {
        for (column, amount) in other.iter() {
            *self.at(column) = self.get(column).saturating_sub(amount);
        }
    }
}

/// Billionths, shown as a decimal number.
pub struct Decimal(pub u128);

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0 / UNIT, self.0 % UNIT) {
            (whole, 0) => write!(f, "{whole}"),
            (whole, rest) => write!(f, "{whole}.{}", format!("{rest:09}").trim_end_matches('0')),
        }
    }
}

enum Kind {
    Gpu,
    Type(Wanted),
    Cpu,
    Memory,
    Pods,
    Other(ResourceId),
}

/// `gpu`, and every resource that a queue has named. None is ever dropped, so amounts stay valid.
pub struct Columns {
    columns: Vec<(String, Kind)>,
    /// By product, the columns of the types that it has. Matching names is slow.
    types: Vec<Vec<Column>>,
}

impl Default for Columns {
    fn default() -> Self {
        Self {
            columns: vec![("gpu".into(), Kind::Gpu)],
            types: Vec::new(),
        }
    }
}

impl Columns {
    pub fn count(&self) -> usize {
        self.columns.len()
    }

    pub fn name(&self, column: Column) -> &str {
        &self.columns[column].0
    }

    pub fn counts_cpu(&self) -> bool {
        self.columns.iter().any(|it| matches!(it.1, Kind::Cpu))
    }

    pub fn counts_memory(&self) -> bool {
        self.columns.iter().any(|it| matches!(it.1, Kind::Memory))
    }

    /// The GPU type that a column counts, if it counts one.
    pub fn gpu_type(&self, column: Column) -> Option<&Wanted> {
        match &self.columns[column].1 {
            Kind::Type(wanted) => Some(wanted),
            _ => None,
        }
    }

    /// Whether a column counts some of the cards that [`GPU`] counts.
    pub fn is_kind_of_gpu(&self, column: Column) -> bool {
        matches!(self.columns[column].1, Kind::Type(_))
    }

    pub fn intern(&mut self, name: &str, ledger: &mut Ledger) -> Column {
        // GPU types match whatever their case.
        let is_it = |(known, kind): &(String, Kind)| {
            known == name || matches!(kind, Kind::Type(_)) && known.eq_ignore_ascii_case(name)
        };
        if let Some(column) = self.columns.iter().position(is_it) {
            return column;
        }
        let kind = match (name, name.strip_prefix("gpu/")) {
            (_, Some(wanted)) => Kind::Type(Wanted::Named(wanted.into())),
            ("cpu", _) => Kind::Cpu,
            ("memory", _) => Kind::Memory,
            ("pods", _) => Kind::Pods,
            _ => Kind::Other(ledger.catalog.resource(name)),
        };
        self.columns.push((name.into(), kind));
        self.types.clear();
        self.columns.len() - 1
    }

    /// Matches the products that are new against the types.
    pub fn learn(&mut self, ledger: &Ledger) {
        for product in self.types.len()..ledger.catalog.product_limit() {
            let types = self.types_of(product as ProductId, ledger).collect();
            self.types.push(types);
        }
    }

    fn types_of(&self, product: ProductId, ledger: &Ledger) -> impl Iterator<Item = Column> {
        let product = ledger.catalog.product(product);
        (0..self.count()).filter(move |column| {
            let wanted = self.gpu_type(*column).zip(product);
            wanted.is_some_and(|(wanted, product)| product.is(wanted))
        })
    }

    fn add_gpus(&self, sum: &mut Amounts, product: ProductId, amount: u128, ledger: &Ledger) {
        *sum.at(GPU) += amount;
        let add = |column| *sum.at(column) += amount;
        match self.types.get(product as usize) {
            Some(types) => types.iter().copied().for_each(add),
            None => self.types_of(product, ledger).for_each(add),
        }
    }

    /// Adds these amounts of all resources but GPUs, so many `times`.
    fn add_rest(
        &self,
        sum: &mut Amounts,
        times: u32,
        [cpu_millis, memory, pods]: [u64; 3],
        other: impl Fn(ResourceId) -> u64,
    ) {
        for (column, (_, kind)) in self.columns.iter().enumerate() {
            let amount = match kind {
                Kind::Gpu | Kind::Type(_) => continue,
                Kind::Cpu => u128::from(cpu_millis) * (UNIT / 1000),
                Kind::Memory => u128::from(memory) * UNIT,
                Kind::Pods => u128::from(pods) * UNIT,
                Kind::Other(resource) => u128::from(other(*resource)) * UNIT,
            };
            *sum.at(column) += amount * u128::from(times);
        }
    }

    fn add_need(&self, sum: &mut Amounts, times: u32, need: &Need) {
        self.add_rest(sum, times, [need.cpu, need.memory, 1], |resource| {
            let found = need.others.iter().find(|(other, _)| *other == resource);
            found.map_or(0, |(_, amount)| *amount)
        });
    }

    /// The charge for workers or pods that are on hosts. Which cards they have does not matter.
    pub fn charge<'a>(
        &self,
        held: impl IntoIterator<Item = (HostId, &'a Need, &'a [u16])>,
        ledger: &Ledger,
    ) -> Amounts {
        let mut sum = Amounts::default();
        for (host, need, _) in held {
            if let Some((product, amount)) = ledger.charge(host, need) {
                self.add_gpus(&mut sum, product, amount.into(), ledger);
            }
            self.add_need(&mut sum, 1, need);
        }
        sum
    }

    /// What workers would be charged: so many of each need, on a GPU product.
    pub fn estimate<'a>(
        &self,
        workers: impl Iterator<Item = (u32, Option<ProductId>, &'a Need)>,
        ledger: &Ledger,
    ) -> Amounts {
        let mut sum = Amounts::default();
        for (count, product, need) in workers {
            if let Some(product) = product {
                let amount = u128::from(need.billionths()) * u128::from(count);
                self.add_gpus(&mut sum, product, amount, ledger);
            }
            self.add_need(&mut sum, count, need);
        }
        sum
    }

    /// What a gang that no node suits would be charged, as far as its demand tells.
    pub fn guess(&self, demand: &Demand, ledger: &Ledger) -> Amounts {
        let mut sum = Amounts::default();
        let cards = u128::from(demand.whole_cards()) * UNIT;
        *sum.at(GPU) = cards;
        let first = demand.gpu_types.iter().flatten().next();
        for column in (0..self.count()).filter(|c| first.is_some() && self.gpu_type(*c) == first) {
            *sum.at(column) = cards;
        }
        for set in &demand.sets {
            let requests = &set.requests;
            let other = |id| requests.other(ledger.catalog.resource_name(id));
            let amounts = [requests.cpu_millis, requests.memory, 1];
            self.add_rest(&mut sum, set.count, amounts, other);
        }
        sum
    }

    /// What these hosts have together, as far as their nodes are ready.
    pub fn capacity(&self, hosts: impl IntoIterator<Item = HostId>, ledger: &Ledger) -> Amounts {
        let mut sum = Amounts::default();
        let is_ready = |id: &HostId| ledger.node(*id).is_some_and(|node| node.ready);
        for id in hosts.into_iter().filter(is_ready) {
            let host = ledger.host(id);
            let room = &host.capacity;
            let cards = host.gpu_capacity(room, &ledger.catalog).cards;
            // A piece has the type of its card.
            let product = host.supply.pieces.first().unwrap_or(&room.product);
            self.add_gpus(&mut sum, *product, u128::from(cards) * UNIT, ledger);
            let amounts = [room.cpu, room.memory, room.pods.into()];
            self.add_rest(&mut sum, 1, amounts, |id| host.other(id).total);
        }
        sum
    }
}
