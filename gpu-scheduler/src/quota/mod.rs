//! The tree of queues: what each is promised, and what each is charged. It knows no gang.

mod amounts;
mod build;
mod history;
mod report;
mod rules;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use amounts::Column;
pub use amounts::{Amounts, Columns, GPU, UNIT};
use gpu_types::{GpuQueue, GpuQueueSpec, cluster::Labels};
use history::History;
pub use report::QueueReport;
pub use rules::{Ask, Refusal};

use crate::{Map, Reason, ReasonKind};

/// An index into the tree. A name keeps its id, also while no GpuQueue has it.
pub type QueueId = usize;

/// The whole cluster.
pub const ROOT: QueueId = 0;

/// The plain sums that a queue keeps of itself and all below it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Book {
    /// Gangs that run and are to stay, and claimants.
    Used,
    /// The part of `Used` that cannot be preempted.
    Shielded,
    /// The part of `Used` that claimants have yet to get.
    Claimed,
    /// Workers that are on their way out. They count against limits only.
    Leaving,
}

/// Which workers count.
#[derive(Clone, Copy)]
enum Tense {
    /// Claimants, but not those that are leaving.
    Soon,
    /// Both.
    Throughout,
    /// Those that are leaving, but not claimants.
    Present,
}

impl Tense {
    const ALL: [Self; 3] = [Self::Soon, Self::Throughout, Self::Present];
}

/// What a GpuQueue says.
struct Declared {
    spec: GpuQueueSpec,
    /// What is wrong with it, taken alone.
    invalid: Option<String>,
    /// In seconds since the Unix epoch.
    created: Option<i64>,
}

#[derive(Default)]
pub struct Queue {
    pub name: Arc<str>,
    declared: Option<Box<Declared>>,
    pub parent: QueueId,
    pub children: Vec<QueueId>,
    pub depth: usize,
    /// Why it has no place in the tree. It then admits nothing, and none of its gangs is preempted.
    pub fault: Option<Reason>,
    over_promised: Option<Reason>,
    guarantee: Amounts,
    limits: Vec<(Column, u128)>,
    /// The part of its guarantee that it does not lend.
    withheld: Amounts,
    /// The columns by which its children are compared.
    counted: Vec<Column>,
    pub weight: u32,
    /// These three take its ancestors into account.
    pub min_runtime: Duration,
    pub max_time_limit: Option<Duration>,
    /// Whether a limit or a lending limit can refuse it anything.
    pub limited: bool,
    /// By [`Tense`], what the queues below it withhold and do not use.
    unlent: [Amounts; 3],
    books: [Amounts; 4],
    history: History,
    /// Whether it is in [`Tree::touched`].
    touched: bool,
}

pub struct Tree {
    queues: Vec<Queue>,
    ids: Map<Arc<str>, QueueId>,
    pub columns: Columns,
    pub capacity: Amounts,
    pub half_life: Duration,
    /// How many GpuQueues there are.
    declared: usize,
    /// Whether any queue has a lending limit below its guarantee.
    pub withholds: bool,
    /// Whether it has to be [built](Self::build) again.
    pub outdated: bool,
    /// The queues whose history has not heard of their present usage.
    touched: Vec<QueueId>,
}

impl Default for Tree {
    fn default() -> Self {
        let mut tree = Self {
            queues: vec![Queue::default()],
            ids: Map::default(),
            columns: Columns::default(),
            capacity: Amounts::default(),
            half_life: crate::Settings::default().usage_half_life,
            declared: 0,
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

    fn book(&self, book: Book, column: Column) -> u128 {
        self.books[book as usize].get(column)
    }

    /// What its gangs hold.
    fn held(&self, tense: Tense, column: Column) -> u128 {
        let book = |book| self.book(book, column);
        match tense {
            Tense::Soon => book(Book::Used),
            Tense::Throughout => book(Book::Used) + book(Book::Leaving),
            Tense::Present => {
                (book(Book::Used) + book(Book::Leaving)).saturating_sub(book(Book::Claimed))
            }
        }
    }

    /// The same, but each child counts for at least what it withholds.
    fn usage(&self, tense: Tense, column: Column) -> u128 {
        self.held(tense, column) + self.unlent[tense as usize].get(column)
    }

    /// What it counts for in its parent's usage.
    fn charge(&self, tense: Tense, column: Column) -> u128 {
        self.usage(tense, column).max(self.withheld.get(column))
    }

    /// What it and those below it withhold and do not use.
    fn idle(&self, tense: Tense, column: Column) -> u128 {
        self.charge(tense, column) - self.held(tense, column)
    }
}

impl Tree {
    /// One more than the largest id.
    pub fn id_limit(&self) -> QueueId {
        self.queues.len()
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
    pub fn entrance(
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

    /// Names the queue `at` for a gang of `leaf`.
    fn subject(&self, at: QueueId, leaf: QueueId) -> String {
        match at == leaf {
            true => format!("queue {}", self[at].name),
            false => format!("queue {}, above {},", self[at].name, self[leaf].name),
        }
    }

    pub fn add(&mut self, book: Book, id: QueueId, charge: &Amounts) {
        self.enter(book, id, charge, u128::saturating_add);
    }

    pub fn subtract(&mut self, book: Book, id: QueueId, charge: &Amounts) {
        self.enter(book, id, charge, u128::saturating_sub);
    }

    fn enter(
        &mut self,
        book: Book,
        id: QueueId,
        charge: &Amounts,
        by: impl Fn(u128, u128) -> u128,
    ) {
        let tenses = if self.withholds { &Tense::ALL[..] } else { &[] };
        for (column, amount) in charge.iter() {
            // What the child on the path left idle, before and after.
            let (mut at, mut idle) = (id, [(0, 0); 3]);
            loop {
                let queue = &mut self.queues[at];
                let mut before = [0; 3];
                for &tense in tenses {
                    before[tense as usize] = queue.idle(tense, column);
                }
                let sum = queue.books[book as usize].at(column);
                *sum = by(*sum, amount);
                for &tense in tenses {
                    let (was, is) = idle[tense as usize];
                    let unlent = queue.unlent[tense as usize].at(column);
                    *unlent = *unlent + is - was;
                    idle[tense as usize] = (before[tense as usize], queue.idle(tense, column));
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
