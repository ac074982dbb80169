//! The tree of queues: what each is guaranteed, and what each is charged. It knows no gang.

mod amounts;
mod ask;
mod build;
mod columns;
mod guarantees;
mod history;
mod report;
mod rules;
#[cfg(test)]
mod tests;
mod ties;
mod totals;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use amounts::Decimal;
pub use amounts::{Amounts, Column, GPU, UNIT};
pub use ask::Ask;
pub use columns::Columns;
use gpu_types::{GpuQueue, GpuQueueSpec, cluster::Labels};
use history::History;
pub use report::QueueReport;
pub use rules::Refusal;
use ties::Ties;
pub use totals::ExcessGuarantee;

use crate::{
    Map,
    cluster::Ledger,
    model::{Reason, ReasonKind, Settings},
};

/// An index into the tree. A name keeps its id, also while no GpuQueue has it.
pub type QueueId = usize;

/// The whole cluster.
pub const ROOT: QueueId = 0;

/// The sums that a queue keeps of the charges to itself and to all below it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Account {
    /// Gangs that run and are to stay, and preemptors.
    Used,
    /// The part of `Used` that cannot be preempted.
    Shielded,
    /// The part of `Used` that preemptors have yet to get.
    Nominated,
    /// Workers that are on their way out. They count against limits only.
    Stopping,
}

/// A charge to one account of a queue.
pub type Booking<'a> = (Account, QueueId, &'a Amounts);

/// Which workers a sum counts, besides those that run and are to stay.
#[derive(Clone, Copy)]
enum Counting {
    /// Preemptors, but not workers that are stopping.
    Soon,
    /// Preemptors and workers that are stopping.
    Throughout,
    /// Workers that are stopping, but not preemptors.
    Present,
}

impl Counting {
    const ALL: [Self; 3] = [Self::Soon, Self::Throughout, Self::Present];
}

/// What a GpuQueue says.
#[derive(Clone)]
struct Declared {
    spec: GpuQueueSpec,
    /// What is wrong with it, taken alone.
    invalid: Option<String>,
    /// In seconds since the Unix epoch.
    created: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Queue {
    pub name: Arc<str>,
    declared: Option<Box<Declared>>,
    pub parent: QueueId,
    pub children: Vec<QueueId>,
    pub depth: usize,
    /// Why it has no place in the tree. It then admits nothing, and all that its gangs hold is borrowed.
    pub fault: Option<Reason>,
    overcommitted: Option<Reason>,
    guarantee: Amounts,
    /// The GPU types and the classes of nodes that its guarantee of cards is tied to.
    ties: Ties,
    limits: Vec<(Column, u128)>,
    /// The part of its guarantee that it does not lend.
    withheld: Amounts,
    /// The columns by which its children are compared: [`GPU`], and all that their guarantees name.
    counted: Vec<Column>,
    pub weight: u32,
    /// The longest `minRuntime` and the shortest `maxTimeLimit` of itself and its ancestors.
    pub min_runtime: Duration,
    pub max_time_limit: Option<Duration>,
    /// The lowest `maxPriority` of itself and its ancestors.
    pub max_priority: Option<i32>,
    /// Whether a limit or a lending limit can refuse it anything.
    pub limited: bool,
    /// By [`Counting`], what the queues below it withhold and do not use.
    unlent: [Amounts; 3],
    /// The same while nothing runs.
    unlent_when_idle: Amounts,
    accounts: [Amounts; 4],
    history: History,
    /// Whether it is in [`Tree::touched`].
    touched: bool,
}

#[derive(Clone)]
pub struct Tree {
    queues: Vec<Queue>,
    ids: Map<Arc<str>, QueueId>,
    pub columns: Columns,
    /// The columns that some queue names now.
    named: BTreeSet<Column>,
    pub capacity: Amounts,
    pub half_life: Duration,
    /// How many GpuQueues there are.
    declared: usize,
    /// Whether any queue is guaranteed a GPU type, or anything on a class of nodes.
    pub has_types: bool,
    /// Whether any queue has a weight of 0.
    pub has_weightless: bool,
    /// Whether any queue has a lending limit below its guarantee.
    pub withholds: bool,
    /// Whether it has to be [built](Self::build) again.
    pub outdated: bool,
    /// The queues whose usage has changed since it was last recorded in their history.
    touched: Vec<QueueId>,
}

impl Default for Tree {
    fn default() -> Self {
        let mut tree = Self {
            queues: vec![Queue::default()],
            ids: Map::default(),
            columns: Columns::default(),
            named: BTreeSet::new(),
            capacity: Amounts::default(),
            half_life: Settings::default().usage_half_life,
            declared: 0,
            has_types: false,
            has_weightless: false,
            withholds: false,
            outdated: true,
            touched: Vec::new(),
        };
        tree.intern(GpuQueue::DEFAULT);
        tree
    }
}

impl std::ops::Index<QueueId> for Tree {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id]
    }
}

impl Queue {
    fn spec(&self) -> Option<&GpuQueueSpec> {
        self.declared.as_ref().map(|declared| &declared.spec)
    }

    /// The resources that its spec names, with repeats.
    fn keys(&self) -> impl Iterator<Item = &str> {
        let specs = self.spec().into_iter();
        let amounts = specs.flat_map(|it| [&it.guarantee, &it.limit, &it.lending_limit]);
        amounts.flat_map(|it| it.keys()).map(String::as_str)
    }

    /// What a gang's priority counts as here.
    pub fn priority(&self, stated: i32) -> i32 {
        stated.min(self.max_priority.unwrap_or(i32::MAX))
    }

    fn balance(&self, account: Account, column: Column) -> u128 {
        self.accounts[account as usize].get(column)
    }

    /// What its gangs hold.
    fn held(&self, counting: Counting, column: Column) -> u128 {
        let book = |account| self.balance(account, column);
        match counting {
            Counting::Soon => book(Account::Used),
            Counting::Throughout => book(Account::Used) + book(Account::Stopping),
            Counting::Present => (book(Account::Used) + book(Account::Stopping))
                .saturating_sub(book(Account::Nominated)),
        }
    }

    /// What its gangs hold, but each child counts for at least what it withholds.
    fn usage(&self, counting: Counting, column: Column) -> u128 {
        self.held(counting, column) + self.unlent[counting as usize].get(column)
    }

    /// What it counts for in its parent's usage.
    fn charge(&self, counting: Counting, column: Column) -> u128 {
        self.usage(counting, column).max(self.withheld.get(column))
    }

    /// What it and those below it withhold and do not use.
    fn idle(&self, counting: Counting, column: Column) -> u128 {
        self.charge(counting, column) - self.held(counting, column)
    }
}

impl Tree {
    /// One more than the largest id.
    pub fn id_limit(&self) -> QueueId {
        self.queues.len()
    }

    /// What the gangs at and below a queue hold that are to stay.
    pub fn used(&self, id: QueueId) -> &Amounts {
        self.account(Account::Used, id)
    }

    pub fn account(&self, account: Account, id: QueueId) -> &Amounts {
        &self[id].accounts[account as usize]
    }

    /// Whether room is being freed for a gang at or below a queue.
    pub fn has_preemptor(&self, id: QueueId) -> bool {
        self[id].accounts[Account::Nominated as usize]
            .iter()
            .next()
            .is_some()
    }

    /// Whether there is any GpuQueue.
    pub fn has_queues(&self) -> bool {
        self.declared > 0
    }

    pub fn id(&self, name: &str) -> Option<QueueId> {
        self.ids.get(name).copied()
    }

    /// The queue of this name, made if need be: a gang can outlive its queue.
    pub fn intern(&mut self, name: &str) -> QueueId {
        self.id(name).unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.ids.insert(name.clone(), self.queues.len());
            self.queues.push(Queue {
                fault: Some(not_found(&name)),
                name,
                depth: 1,
                weight: 1,
                ..Queue::default()
            });
            self.queues.len() - 1
        })
    }

    /// Takes effect at the next [`build`](Self::build).
    pub fn declare(&mut self, name: &str, queue: Option<&GpuQueue>) {
        let Some(id) = queue.map(|_| self.intern(name)).or(self.id(name)) else {
            return;
        };
        let known = &mut self.queues[id];
        let created = queue.and_then(|queue| queue.metadata.creation_timestamp.as_ref());
        let created = created.map(|time| time.0.as_second());
        let old = known.declared.as_ref().map(|it| (&it.spec, it.created));
        if old != queue.map(|queue| (&queue.spec, created)) {
            self.declared += usize::from(queue.is_some());
            self.declared -= usize::from(known.declared.is_some());
            known.declared = queue.map(|queue| {
                Box::new(Declared {
                    spec: queue.spec.clone(),
                    invalid: queue.validate().err().map(|why| why.to_string()),
                    created,
                })
            });
            self.outdated = true;
        }
    }

    /// A queue and its ancestors, without the root.
    pub fn path(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        let path = std::iter::successors(Some(id), |id| Some(self[*id].parent));
        path.take_while(|id| *id != ROOT)
    }

    /// The queue of this name, if it starts jobs of this namespace.
    pub fn open_queue(
        &self,
        name: &str,
        namespace: &str,
        labels: &Labels,
    ) -> Result<QueueId, Reason> {
        let id = self.id(name).ok_or_else(|| not_found(name))?;
        if let Some(fault) = &self[id].fault {
            return Err(fault.clone());
        }
        if let Some(child) = self[id].children.first() {
            let message = format!(
                "queue {name} has children, and jobs go only into leaves; use one such as {}",
                self[*child].name
            );
            return Err(Reason::new(ReasonKind::InvalidQueue, message));
        }
        let first = |refuses: &dyn Fn(&GpuQueueSpec) -> bool| {
            let mut path = self.path(id);
            path.find(|at| self[*at].spec().is_some_and(refuses))
        };
        if let Some(at) = first(&|spec| !spec.allows(namespace, labels)) {
            let message = format!(
                "{} takes no jobs from namespace {namespace}; use another queue, or add the \
                 namespace to its spec.namespaces",
                self.subject(at, id)
            );
            return Err(Reason::new(ReasonKind::QueueForbidden, message));
        }
        if let Some(at) = first(&|spec| spec.suspend) {
            let message = format!("{} is suspended", self.subject(at, id));
            return Err(Reason::new(ReasonKind::QueueSuspended, message));
        }
        Ok(id)
    }

    /// Whether a queue exists, and it and its ancestors take jobs of this namespace when they are open.
    pub fn is_for(&self, name: &str, namespace: &str, labels: &Labels) -> bool {
        let specs = |id| self.path(id).filter_map(|at| self[at].spec());
        let allows = |id| specs(id).all(|spec| spec.allows(namespace, labels));
        self.id(name)
            .is_some_and(|id| self.exists(id) && allows(id))
    }

    pub fn is_declared(&self, name: &str) -> bool {
        self.id(name).is_some_and(|id| self[id].declared.is_some())
    }

    /// Whether a queue is declared, or is `default` while none is.
    pub fn exists(&self, id: QueueId) -> bool {
        id != ROOT && (self[id].declared.is_some() || self[id].fault.is_none())
    }

    /// Names the queue `at` for a gang of `leaf`.
    fn subject(&self, at: QueueId, leaf: QueueId) -> String {
        match at == leaf {
            true => format!("queue {}", self[at].name),
            false => format!("queue {}, above {},", self[at].name, self[leaf].name),
        }
    }

    /// [Books](Self::book) several charges.
    pub fn book_all<'a>(&mut self, charges: impl IntoIterator<Item = Booking<'a>>, adds: bool) {
        for (account, queue, charge) in charges {
            self.book(account, queue, charge, adds);
        }
    }

    /// Adds a charge to an account of a queue and of its ancestors, or else subtracts it.
    pub fn book(&mut self, account: Account, id: QueueId, charge: &Amounts, adds: bool) {
        let ways = match self.withholds {
            true => &Counting::ALL[..],
            false => &[],
        };
        for (column, amount) in charge.iter() {
            // What the child on the path left idle, before and after.
            let (mut at, mut idle) = (id, [(0, 0); 3]);
            loop {
                let queue = &mut self.queues[at];
                let mut before = [0; 3];
                for &counting in ways {
                    before[counting as usize] = queue.idle(counting, column);
                }
                let sum = queue.accounts[account as usize].at(column);
                *sum = match adds {
                    true => sum.saturating_add(amount),
                    false => sum.saturating_sub(amount),
                };
                for &counting in ways {
                    let (was, is) = idle[counting as usize];
                    let unlent = queue.unlent[counting as usize].at(column);
                    *unlent = *unlent + is - was;
                    idle[counting as usize] =
                        (before[counting as usize], queue.idle(counting, column));
                }
                if !std::mem::replace(&mut queue.touched, true) {
                    self.touched.push(at);
                }
                if at == ROOT {
                    break;
                }
                at = queue.parent;
            }
        }
    }

    /// `charges` has every charge that should be in an account.
    pub fn check_invariants<'a>(
        &self,
        charges: impl Iterator<Item = Booking<'a>>,
        ledger: &Ledger,
    ) -> Result<(), String> {
        let mut accounts = vec![<[Amounts; 4]>::default(); self.id_limit()];
        for (account, queue, charge) in charges {
            for at in self.path(queue).chain([ROOT]) {
                accounts[at][account as usize].add(charge);
            }
        }
        for (queue, right) in self.queues.iter().zip(accounts) {
            let (name, ours) = (&queue.name, &queue.accounts);
            ensure!(*ours == right, "queue {name:?} has {ours:?}, not {right:?}");
            for (counting, unlent) in Counting::ALL.into_iter().zip(&queue.unlent) {
                let is_right = (0..self.columns.count()).all(|column| {
                    let idle = |child: &QueueId| self[*child].idle(counting, column);
                    unlent.get(column) == queue.children.iter().map(idle).sum()
                });
                ensure!(is_right, "what queue {name:?} does not lend is miscounted");
            }
        }
        let capacity = self.columns.capacity(0..ledger.id_limit(), ledger);
        let is_right = self.outdated || self.capacity == capacity;
        ensure!(is_right, "the cluster's capacity is miscounted");
        Ok(())
    }
}

fn not_found(name: &str) -> Reason {
    let message = match name {
        GpuQueue::DEFAULT => "the cluster has GpuQueues, but none named default; name one in \
                              spec.queue or in the namespace's label gpucloud.dev/queue"
            .into(),
        _ => format!("there is no GpuQueue named {name}; create it, or use another queue"),
    };
    Reason::new(ReasonKind::QueueNotFound, message)
}
