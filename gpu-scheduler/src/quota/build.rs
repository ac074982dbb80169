//! Arranges the declared queues into a tree, and finds what is wrong with it.

use std::{collections::BTreeSet, time::Duration};

use gpu_types::{GpuQueue, NodeClass, Span, cluster::Quantity};

use super::{
    Amounts, Counting, Declared, GPU, Queue, QueueId, ROOT, Ties, Tree,
    amounts::{Column, Decimal},
    not_found,
};
use crate::{Reason, ReasonKind, cluster::Ledger};

/// Every charge walks the path to the root.
const MAX_DEPTH: usize = 32;
/// Every review of the waiting gangs orders all the queues that have any.
const MAX_QUEUES: usize = 10_000;

/// Amounts of the columns that a spec names.
type Named = Vec<(Column, u128)>;

impl Tree {
    /// Follows the declarations. It leaves all accounts empty, for the caller to fill again. Returns
    /// whether the classes of nodes have changed.
    pub fn build(&mut self, ledger: &mut Ledger) -> bool {
        self.outdated = false;
        let excess = self.excess();
        let faults = Vec::from_iter((1..self.id_limit()).map(|id| self.fault_of(id, &excess)));
        self.touched = (0..self.id_limit()).collect();
        for (queue, fault) in self.queues.iter_mut().zip([None].into_iter().chain(faults)) {
            let old = std::mem::take(queue);
            *queue = Queue {
                name: old.name,
                declared: old.declared,
                history: old.history,
                fault,
                depth: 1,
                weight: 1,
                touched: true,
                ..Queue::default()
            };
        }
        self.queues[ROOT].depth = 0;
        let mut sound = Vec::from_iter((1..self.id_limit()).filter(|id| self[*id].fault.is_none()));
        sound.sort_by(|a, b| self[*a].name.cmp(&self[*b].name));
        for &id in &sound {
            let parent = self.parent_name(id).and_then(|name| self.id(name));
            let parent = parent.unwrap_or(ROOT);
            self.queues[id].parent = parent;
            self.queues[parent].children.push(id);
        }
        let reclassified = ledger.apply_classes(&self.named_classes(&sound));
        self.columns.find_classes(ledger);
        self.named.clear();
        self.shape(ROOT, ledger);
        let withholds = |id: &QueueId| self[*id].withheld != Amounts::default();
        self.withholds = sound.iter().any(withholds);
        self.has_weightless = sound.iter().any(|id| self[*id].weight == 0);
        let is_on_class = |(column, _)| self.columns.node_class(column).is_some();
        self.has_types = sound.iter().any(|id| !self[*id].ties.is_empty())
            || self[ROOT].guarantee.iter().any(is_on_class);
        for queue in &mut self.queues {
            queue.limited |= self.withholds;
        }
        self.columns.learn(ledger);
        self.capacity = self.columns.capacity(0..ledger.id_limit(), ledger);
        reclassified
    }

    /// The classes of nodes that these queues name.
    fn named_classes(&self, queues: &[QueueId]) -> BTreeSet<&str> {
        let keys = queues.iter().flat_map(|id| self[*id].keys());
        keys.filter_map(|key| NodeClass::split_key(key).1).collect()
    }

    fn parent_name(&self, id: QueueId) -> Option<&str> {
        self[id].spec()?.parent.as_deref()
    }

    /// The queues beyond [`MAX_QUEUES`]: the youngest, so that a new one displaces none that is in
    /// use, and by nothing that depends on the order in which they were declared.
    fn excess(&self) -> BTreeSet<QueueId> {
        let age = |id: QueueId| Some((self[id].declared.as_ref()?.created, &self[id].name, id));
        let mut queues = Vec::from_iter((1..self.id_limit()).filter_map(age));
        queues.sort_unstable();
        queues.iter().skip(MAX_QUEUES).map(|(.., id)| *id).collect()
    }

    fn fault_of(&self, id: QueueId, excess: &BTreeSet<QueueId>) -> Option<Reason> {
        let name = &self[id].name;
        if self[id].declared.is_none() {
            return (self.has_queues() || **name != *GpuQueue::DEFAULT).then(|| not_found(name));
        }
        let mut path = vec![id];
        let message = loop {
            let at = path[path.len() - 1];
            let subject = self.subject(at, id);
            if excess.contains(&at) {
                break format!(
                    "{subject} is refused, since the cluster has more than {MAX_QUEUES} GpuQueues \
                     and only the oldest count; delete some, or use an older queue"
                );
            }
            if let Some(invalid) = &self[at].declared.as_ref()?.invalid {
                break format!("{subject} is invalid: {invalid}");
            }
            let parent = self.parent_name(at)?;
            let Some(next) = self.id(parent).filter(|id| self[*id].declared.is_some()) else {
                break format!(
                    "{subject} has the parent {parent}, which does not exist; create it, or \
                     change spec.parent"
                );
            };
            let cycle = path.contains(&next);
            path.push(next);
            if cycle {
                let names = Vec::from_iter(path.iter().map(|id| &*self[*id].name)).join(" -> ");
                break format!(
                    "the parents of queue {name} form a cycle, {names}; change a spec.parent"
                );
            }
            if path.len() > MAX_DEPTH {
                break format!("queue {name} is more than {MAX_DEPTH} levels deep; move it up");
            }
        };
        Some(Reason::new(ReasonKind::InvalidQueue, message))
    }

    /// Reads the specs from a queue down. Returns the columns that its guarantee names.
    fn shape(&mut self, id: QueueId, ledger: &mut Ledger) -> BTreeSet<Column> {
        let [guarantee, lending] = self.read_spec(id, ledger);
        let (mut named_below, mut guaranteed) = (BTreeSet::new(), Amounts::default());
        for child in self[id].children.clone() {
            named_below.extend(self.shape(child, ledger));
            guaranteed.add(&self[child].guarantee);
            for column in 0..self.columns.count() {
                let idle = self[child].idle(Counting::Soon, column);
                let unlent = self.queues[id].unlent.iter_mut();
                unlent.for_each(|unlent| *unlent.at(column) += idle);
            }
        }

        let over = guarantee.iter().find(|(c, own)| guaranteed.get(*c) > *own);
        let overcommitted = over.map(|&(column, own)| {
            let message = format!(
                "the children of queue {} are guaranteed {} {} in all, and it has only {}; raise \
                 its guarantee, or lower theirs",
                self[id].name,
                Decimal(guaranteed.get(column)),
                self.columns.name(column),
                Decimal(own),
            );
            Reason::new(ReasonKind::OverPromised, message)
        });
        for &(column, own) in &guarantee {
            *guaranteed.at(column) = own;
        }
        let names = |column| guarantee.iter().any(|(its, _)| *its == column);
        let mut ties = |is_tied: &dyn Fn(Column) -> bool| {
            let all = guaranteed.iter().map(|(column, _)| column);
            let tied = all.filter(|it| self.columns.is_kind_of_gpu(*it) && is_tied(*it));
            Ties::new(&Vec::from_iter(tied), &mut self.columns, ledger)
        };
        // A queue that states its own number of cards is not tied to its children's types or classes.
        let (own, ties) = (ties(&names), ties(&|it| names(it) || !names(GPU)));
        // A guarantee of one type or on one class is a guarantee of cards.
        if !names(GPU) {
            *guaranteed.at(GPU) = guaranteed.get(GPU).max(own.cards(|it| guaranteed.get(it)));
        }

        let (queue, is_type) = (&mut self.queues[id], |it| self.columns.is_kind_of_gpu(it));
        // A lending limit on cards holds for each type and class too, unless that has its own.
        let cards = lending.iter().find(|(column, _)| *column == GPU);
        let types = (0..self.columns.count()).filter(|column| is_type(*column));
        let implied = types.filter_map(|column| Some((column, cards?.1)));
        for (column, lent) in implied.chain(lending.iter().copied()) {
            *queue.withheld.at(column) = guaranteed.get(column).saturating_sub(lent);
        }
        queue.ties = ties;
        queue.unlent_when_idle = queue.unlent[Counting::Soon as usize].clone();
        (queue.guarantee, queue.overcommitted) = (guaranteed, overcommitted);
        queue.counted = Vec::from_iter(&named_below | &BTreeSet::from([GPU]));
        match guarantee.is_empty() {
            true => named_below,
            false => guarantee.iter().map(|(column, _)| *column).collect(),
        }
    }

    /// Sets what a queue has from its own spec and from its parent. Returns its guarantee and its
    /// lending limit.
    fn read_spec(&mut self, id: QueueId, ledger: &mut Ledger) -> [Named; 2] {
        let parent = &self[self[id].parent];
        let (depth, min_runtime) = (parent.depth + 1, parent.min_runtime);
        let (max_time_limit, limited) = (parent.max_time_limit, parent.limited);
        let max_priority = parent.max_priority;
        let queue = &mut self.queues[id];
        let Some(Declared { spec, .. }) = queue.declared.as_deref() else {
            return Default::default();
        };
        let [guarantee, limits, lending] =
            [&spec.guarantee, &spec.limit, &spec.lending_limit].map(|amounts| {
                let parsed = amounts.iter().filter_map(|(name, text)| {
                    let amount = text.0.parse::<Quantity>().ok()?.billionths();
                    Some((self.columns.intern(name, ledger), amount))
                });
                Named::from_iter(parsed)
            });
        let named = guarantee.iter().chain(&limits).chain(&lending);
        self.named.extend(named.map(|(column, _)| *column));
        let length = |span: &Option<Span>| span.as_ref().and_then(|span| span.get().ok());
        let longest = [max_time_limit, length(&spec.max_time_limit)];
        queue.max_time_limit = longest.into_iter().flatten().min();
        queue.min_runtime = min_runtime.max(length(&spec.min_runtime).unwrap_or(Duration::ZERO));
        queue.max_priority = max_priority.into_iter().chain(spec.max_priority).min();
        queue.limited = limited || !limits.is_empty();
        (queue.depth, queue.weight, queue.limits) = (depth, spec.weight, limits);
        [guarantee, lending]
    }
}
