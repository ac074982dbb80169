//! How many workers of one kind a node takes, and what stops the first.

mod affinity;
mod filter;
mod gpus;
mod request;

pub use affinity::{Affinity, Likeness, Resident, terms_select};
pub use filter::{FilterId, Filters, SUSPECT_TAINT, selects};
use gpu_types::GpuJobSpec;
pub use gpus::vendor_hint;
pub use request::{Choice, Request, Tier};

use crate::{
    Cards,
    cluster::{Cluster, Host, HostId, Need, ProductId, Room},
    model::CARD,
};

/// Why a node takes no worker, or no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Gpus,
    Cpu,
    Memory,
    Pods,
    /// The one at this index of [`Need::others`], or a later one if it is the largest index.
    Resource(u8),
    Ports,
    AttachLimit,
    VolumeElsewhere,
    NotReady,
    Cordoned,
    Condition,
    // Those from here on do not pass with time.
    Selector,
    Taint,
    Os,
    Unlabelled,
    VolumeReach,
    Indivisible,
    SharedGpus,
    OtherGpus,
    Absent,
}

impl Obstacle {
    /// Whether it rules the node out, however little runs there and however healthy it is.
    pub fn excludes(self) -> bool {
        self >= Self::Selector
    }
}

/// The state of the cluster that a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum When {
    Now,
    /// Nothing runs, and every node is healthy and uncordoned.
    Idle,
}

/// One kind of worker, on one GPU product.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Fit {
    pub filter: FilterId,
    /// `None` accepts every node.
    pub product: Option<ProductId>,
    /// See [`crate::cluster::VolumeNeeds::pinned`].
    pub pinned: Option<String>,
    pub need: Need,
}

/// How many workers a node takes, which is at least one.
#[derive(Clone, Copy)]
pub struct Slots {
    pub count: u64,
    /// What runs out first.
    pub limit: Obstacle,
}

impl Slots {
    fn limit(&mut self, slots: u64, obstacle: Obstacle) -> Result<(), Obstacle> {
        if slots < self.count {
            (self.count, self.limit) = (slots, obstacle);
        }
        if slots == 0 { Err(obstacle) } else { Ok(()) }
    }

    fn share(&mut self, free: u64, each: u64, obstacle: Obstacle) -> Result<(), Obstacle> {
        // Dividing is slow, and seldom changes the count.
        if each.saturating_mul(self.count) <= free && each < u64::MAX {
            return Ok(());
        }
        self.limit(free / each, obstacle)
    }
}

impl Fit {
    /// Whether the host takes one worker now.
    pub fn accepts(&self, host: HostId, cluster: &Cluster, filters: &Filters) -> bool {
        self.count(1, host, When::Now, cluster, filters).is_ok()
    }

    /// How many workers the host takes.
    pub fn slots(
        &self,
        host: HostId,
        when: When,
        cluster: &Cluster,
        filters: &Filters,
    ) -> Result<Slots, Obstacle> {
        self.count(GpuJobSpec::MAX_WORKERS.into(), host, when, cluster, filters)
    }

    // Inlined, so that `accepts` is compiled for one worker and divides nothing.
    #[inline(always)]
    fn count(
        &self,
        most: u64,
        id: HostId,
        when: When,
        cluster: &Cluster,
        filters: &Filters,
    ) -> Result<Slots, Obstacle> {
        let (host, need) = (cluster.ledger.host(id), &self.need);
        let room = match when {
            When::Now => cluster.ledger.room(id),
            When::Idle => &host.capacity,
        };
        if let Some(product) = self.product.filter(|product| *product != room.product)
            && (need.portion.is_none() || !host.supply.pieces.contains(&product))
        {
            return Err(if room.only_shared && need.portion.is_none() {
                Obstacle::SharedGpus
            } else {
                Obstacle::OtherGpus
            });
        }
        match filters.get(self.filter).verdict(id) {
            Err(obstacle) if when == When::Now || obstacle.excludes() => return Err(obstacle),
            _ => {}
        }
        let mut slots = Slots {
            count: most,
            limit: Obstacle::Gpus,
        };
        match need.cards {
            Cards::NONE => {
                if let Some(portion) = &need.portion {
                    let count = host.portions(need, portion, when == When::Now);
                    slots.limit(count, Obstacle::Gpus)?;
                }
            }
            Cards::Whole(cards) => slots.share(room.cards.into(), cards.into(), Obstacle::Gpus)?,
            Cards::Thousandths(_) if !room.divisible => return Err(Obstacle::Indivisible),
            Cards::Thousandths(each) => slots.limit(parts(each, room, host), Obstacle::Gpus)?,
        }
        slots.share(room.cpu, need.cpu, Obstacle::Cpu)?;
        slots.share(room.memory, need.memory, Obstacle::Memory)?;
        slots.limit(room.pods.into(), Obstacle::Pods)?;
        if !need.others.is_empty() || need.ties.is_some() {
            self.count_rare(&mut slots, host, when, cluster)?;
        }
        Ok(slots)
    }

    fn count_rare(
        &self,
        slots: &mut Slots,
        host: &Host,
        when: When,
        cluster: &Cluster,
    ) -> Result<(), Obstacle> {
        let now = when == When::Now;
        for (at, &(resource, each)) in self.need.others.iter().enumerate() {
            let account = host.other(resource);
            let free = if now { account.free() } else { account.total };
            let obstacle = Obstacle::Resource(at.try_into().unwrap_or(u8::MAX));
            slots.share(free, each, obstacle)?;
        }
        let Some(ties) = &self.need.ties else {
            return Ok(());
        };
        if !ties.ports.is_empty() {
            let taken = |port| ties.ports.iter().any(|ours| ours.conflicts_with(port));
            let clash = now && host.ports.iter().any(taken);
            slots.limit((!clash).into(), Obstacle::Ports)?;
        }
        if !ties.mounts.is_empty() {
            if now && self.pinned.as_ref().is_some_and(|n| **n != *host.name) {
                return Err(Obstacle::VolumeElsewhere);
            }
            let present = if now { &host.mounts[..] } else { &[] };
            let attachable = cluster.storage.attach_slots(host, present, &ties.mounts);
            slots.limit(attachable, Obstacle::AttachLimit)?;
        }
        Ok(())
    }
}

/// How many parts of `each` thousandths the cards of a host hold.
fn parts(each: u16, room: &Room, host: &Host) -> u64 {
    let on_free_cards = u64::from(room.cards) * u64::from(CARD / each);
    if room.largest_part < each {
        return on_free_cards;
    }
    let on_used_cards = host.parts.iter().map(|part| u64::from(part.free / each));
    on_free_cards + on_used_cards.sum::<u64>()
}
