//! The resources that quota counts, and how much of each a worker takes or a node has.

use gpu_types::NodeClass;

use super::{Amounts, Column, GPU, UNIT};
use crate::{
    cluster::{HostId, Ledger, Need, NodeClassId, ProductId, ResourceId},
    model::{Demand, Wanted},
};

#[derive(Clone)]
enum Kind {
    Gpu,
    Type(Wanted),
    Cpu,
    Memory,
    Pods,
    Other(ResourceId),
}

/// The nodes on which a column counts.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    /// Those of a class. `None` while it is not declared, or no queue names it.
    Class(Option<NodeClassId>),
    /// Those that are not chosen yet. Only the estimate of a gang that may mix classes has any of this.
    Undecided,
}

impl Scope {
    fn of(class: Option<&str>, ledger: &Ledger) -> Self {
        match class {
            None => Self::All,
            Some("") => Self::Undecided,
            Some(name) => Self::Class(ledger.classes.id(name)),
        }
    }

    fn has(self, class: Option<NodeClassId>) -> bool {
        match self {
            Self::All => true,
            Self::Class(id) => id.is_some() && id == class,
            Self::Undecided => class.is_none(),
        }
    }
}

/// So many workers of one need, on a GPU product and on a class of nodes, as far as those are chosen.
pub type Workers<'a> = (u32, Option<ProductId>, Option<NodeClassId>, &'a Need);

/// `gpu`, and every resource that a queue has named. None is ever dropped, so amounts stay valid.
#[derive(Clone)]
pub struct Columns {
    columns: Vec<(String, Kind, Scope)>,
    /// By product, the columns other than [`GPU`] that count it on some nodes. Matching names is slow.
    types: Vec<Vec<Column>>,
}

impl Default for Columns {
    fn default() -> Self {
        Self {
            columns: vec![("gpu".into(), Kind::Gpu, Scope::All)],
            types: Vec::new(),
        }
    }
}

impl Columns {
    pub fn count(&self) -> usize {
        self.columns.len()
    }

    pub fn counts_cpu(&self) -> bool {
        self.columns.iter().any(|it| matches!(it.1, Kind::Cpu))
    }

    pub fn counts_memory(&self) -> bool {
        self.columns.iter().any(|it| matches!(it.1, Kind::Memory))
    }

    pub fn name(&self, column: Column) -> &str {
        &self.columns[column].0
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
        column != GPU && matches!(self.columns[column].1, Kind::Gpu | Kind::Type(_))
    }

    /// The name of the class of nodes that a column counts on, if it does not count on all.
    pub fn node_class(&self, column: Column) -> Option<&str> {
        let (name, _, scope) = &self.columns[column];
        matches!(scope, Scope::Class(_)).then(|| NodeClass::split_key(name).1)?
    }

    /// Whether a column counts cards whose class of nodes is not chosen yet, and so is no charge.
    pub fn is_undecided(&self, column: Column) -> bool {
        self.columns[column].2 == Scope::Undecided
    }

    /// For a column of cards on a declared class, the one that counts the same cards while their class
    /// is [undecided](Self::is_undecided).
    pub fn intern_undecided(&mut self, column: Column, ledger: &mut Ledger) -> Option<Column> {
        let (name, _, scope) = &self.columns[column];
        let name = format!("{}@", NodeClass::split_key(name).0);
        matches!(scope, Scope::Class(Some(_))).then(|| self.intern(&name, ledger))
    }

    /// Follows a change to the classes of nodes.
    pub fn find_classes(&mut self, ledger: &Ledger) {
        for (name, _, scope) in &mut self.columns {
            *scope = Scope::of(NodeClass::split_key(name).1, ledger);
        }
    }

    pub fn intern(&mut self, name: &str, ledger: &mut Ledger) -> Column {
        // GPU types match whatever their case.
        let is_it = |(known, kind, _): &(String, Kind, _)| {
            known == name || matches!(kind, Kind::Type(_)) && known.eq_ignore_ascii_case(name)
        };
        if let Some(column) = self.columns.iter().position(is_it) {
            return column;
        }
        let (resource, class) = NodeClass::split_key(name);
        let kind = match (resource, resource.strip_prefix("gpu/")) {
            (_, Some(wanted)) => Kind::Type(Wanted::Named(wanted.into())),
            ("gpu", _) => Kind::Gpu,
            ("cpu", _) => Kind::Cpu,
            ("memory", _) => Kind::Memory,
            ("pods", _) => Kind::Pods,
            _ => Kind::Other(ledger.catalog.resource(resource)),
        };
        let scope = Scope::of(class, ledger);
        self.columns.push((name.into(), kind, scope));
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
        (GPU + 1..self.count()).filter(move |column| match &self.columns[*column].1 {
            Kind::Type(wanted) => product.is_some_and(|it| it.is(wanted)),
            kind => matches!(kind, Kind::Gpu),
        })
    }

    pub fn add_gpus(
        &self,
        sum: &mut Amounts,
        (product, class): (ProductId, Option<NodeClassId>),
        amount: u128,
        ledger: &Ledger,
    ) {
        *sum.at(GPU) += amount;
        let add = |column: Column| {
            if self.columns[column].2.has(class) {
                *sum.at(column) += amount;
            }
        };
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
        class: Option<NodeClassId>,
        [cpu_millis, memory, pods]: [u64; 3],
        other: impl Fn(ResourceId) -> u64,
    ) {
        for (column, (_, kind, scope)) in self.columns.iter().enumerate() {
            let amount = match kind {
                Kind::Gpu | Kind::Type(_) => continue,
                _ if !scope.has(class) => continue,
                Kind::Cpu => u128::from(cpu_millis) * (UNIT / 1000),
                Kind::Memory => u128::from(memory) * UNIT,
                Kind::Pods => u128::from(pods) * UNIT,
                Kind::Other(resource) => u128::from(other(*resource)) * UNIT,
            };
            *sum.at(column) += amount * u128::from(times);
        }
    }

    fn add_need(&self, sum: &mut Amounts, times: u32, class: Option<NodeClassId>, need: &Need) {
        self.add_rest(sum, times, class, [need.cpu, need.memory, 1], |resource| {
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
            let class = Some(ledger.host(host).class);
            if let Some((product, amount)) = ledger.charge(host, need) {
                self.add_gpus(&mut sum, (product, class), amount.into(), ledger);
            }
            self.add_need(&mut sum, 1, class, need);
        }
        sum
    }

    /// How much of the [charge](Self::charge) for one worker or pod is for a claim that it names.
    pub fn part_of_claim(
        &self,
        host: HostId,
        need: &Need,
        claim: &(String, String),
        ledger: &Ledger,
    ) -> Amounts {
        let (mut sum, class) = (Amounts::default(), Some(ledger.host(host).class));
        if let Some((product, amount)) = ledger.part_of_claim(need, claim) {
            self.add_gpus(&mut sum, (product, class), amount.into(), ledger);
        }
        sum
    }

    /// What workers would be charged.
    pub fn estimate<'a>(
        &self,
        workers: impl Iterator<Item = Workers<'a>>,
        ledger: &Ledger,
    ) -> Amounts {
        let mut sum = Amounts::default();
        for (count, product, class, need) in workers {
            if let Some(product) = product {
                let amount = u128::from(need.billionths()) * u128::from(count);
                self.add_gpus(&mut sum, (product, class), amount, ledger);
            }
            if let Some((product, each)) = need.wish().and_then(|it| it.charge) {
                let amount = u128::from(each) * u128::from(count);
                self.add_gpus(&mut sum, (product, class), amount, ledger);
            }
            self.add_need(&mut sum, count, class, need);
        }
        sum
    }

    /// What a gang that no node suits would be charged, as far as its demand tells.
    pub fn guess(&self, demand: &Demand, ledger: &Ledger) -> Amounts {
        let cards = u128::from(demand.whole_cards()) * UNIT;
        let first = demand.gpu_types.iter().flatten().next();
        self.guess_on(first, cards, demand, ledger)
    }

    /// The same for so many `cards` of the type `wanted`.
    pub fn guess_on(
        &self,
        wanted: Option<&Wanted>,
        cards: u128,
        demand: &Demand,
        ledger: &Ledger,
    ) -> Amounts {
        let mut sum = Amounts::default();
        *sum.at(GPU) = cards;
        let is_it = |c: &Column| self.gpu_type(*c) == wanted && self.columns[*c].2 == Scope::All;
        for column in (0..self.count()).filter(|c| wanted.is_some() && is_it(c)) {
            *sum.at(column) = cards;
        }
        self.add_demand(&mut sum, None, demand, ledger);
        sum
    }

    /// Adds all that a gang requests but GPUs.
    fn add_demand(
        &self,
        sum: &mut Amounts,
        class: Option<NodeClassId>,
        demand: &Demand,
        ledger: &Ledger,
    ) {
        for set in &demand.sets {
            let requests = &set.requests;
            let other = |id| requests.other(ledger.catalog.resource_name(id));
            let amounts = [requests.cpu_millis, requests.memory, 1];
            self.add_rest(sum, set.count, class, amounts, other);
        }
    }

    /// Whether any column is [partial](Self::partial).
    pub fn has_partial(&self) -> bool {
        let mut columns = self.columns.iter();
        columns.any(|(_, kind, scope)| matches!(kind, Kind::Type(_)) || *scope != Scope::All)
    }

    /// The columns that count only some GPU types or one class of nodes, each with what it would count if all
    /// of a gang with so many `cards` ran there.
    pub fn partial<'a>(
        &'a self,
        cards: u128,
        demand: &'a Demand,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = (Column, u128)> {
        let columns = self.columns.iter().enumerate();
        columns.filter_map(move |(column, (_, kind, scope))| match (kind, scope) {
            (Kind::Type(_), Scope::All) | (Kind::Gpu | Kind::Type(_), Scope::Class(Some(_))) => {
                Some((column, cards))
            }
            (_, Scope::Class(class @ Some(_))) => {
                let mut sum = Amounts::default();
                self.add_demand(&mut sum, *class, demand, ledger);
                Some((column, sum.get(column)))
            }
            _ => None,
        })
    }

    /// What these hosts have together, as far as their nodes are ready.
    pub fn capacity(&self, hosts: impl IntoIterator<Item = HostId>, ledger: &Ledger) -> Amounts {
        let mut sum = Amounts::default();
        let is_ready = |id: &HostId| ledger.node(*id).is_some_and(|node| node.ready);
        for id in hosts.into_iter().filter(is_ready) {
            let host = ledger.host(id);
            let (room, class) = (&host.capacity, Some(host.class));
            let cards = host.gpu_capacity(room, &ledger.catalog).cards;
            // A piece has the type of its card.
            let product = host.supply.pieces.first().unwrap_or(&room.product);
            self.add_gpus(
                &mut sum,
                (*product, class),
                u128::from(cards) * UNIT,
                ledger,
            );
            let devices = host
                .devices
                .iter()
                .flat_map(|it| &it.layout.published.devices);
            // Other vendors' DRA devices are no product of the node, since only claims get them.
            for vendor in devices
                .filter(|it| !it.is_gpu())
                .filter_map(|it| it.vendor())
            {
                let product = ledger.catalog.of_type(vendor, None).unwrap_or(*product);
                self.add_gpus(&mut sum, (product, class), UNIT, ledger);
            }
            let amounts = [room.cpu, room.memory, room.pods.into()];
            self.add_rest(&mut sum, 1, class, amounts, |id| host.other(id).total);
        }
        sum
    }
}
