//! Which ranks of a broken gang keep their nodes, and where the others go.

use std::sync::Arc;

use super::{
    Scheduler,
    holds::{Rank, Stage},
    running::Run,
    view::Time,
};
use crate::{
    Gang, GangId, Map,
    cluster::{HostId, Occupant},
    placement::Whereabouts as Seat,
    placement::{Choice, Fit, Request},
    quota::Ask,
};

/// Where a rank has been.
#[derive(Clone, Copy)]
pub enum Home {
    /// Its pod or its hold still has room on this host.
    Held(HostId),
    Left(HostId),
    None,
}

impl Home {
    fn host(self) -> Option<HostId> {
        match self {
            Self::Held(host) | Self::Left(host) => Some(host),
            Self::None => None,
        }
    }
}

impl Scheduler {
    /// Takes back the room of the pods that have gone unfinished, before anyone else can have it.
    /// Their jobs will restart or end, but have yet to say so.
    pub(super) fn keep_room_of_the_fallen(&mut self) {
        for (id, mut fallen) in std::mem::take(&mut self.restarts.fallen) {
            let Some((hold, run)) = self.hold_of(&id).zip(self.run(&id)) else {
                continue;
            };
            fallen.retain(|&(at, host)| {
                let rank = hold.ranks.get(at).filter(|_| at < run.kept as usize);
                rank.is_some_and(|rank| rank.host == host && matches!(rank.stage, Stage::Over))
            });
            let (gang, last) = (hold.gang.resized(1), hold.choice.last().cloned());
            let Ok(request) = self.new_request(&gang.demand) else {
                continue;
            };
            let choices = by_likeness(&request, last.as_deref());
            for (at, host) in fallen {
                let suits = |choice: &&&Choice| self.capacity_for(&choice[0], host) > 0;
                if let Some(choice) = choices.iter().find(suits) {
                    self.move_rank(&id, at, host, &choice[0]);
                }
            }
            self.recharge(&id);
        }
    }

    /// Holds room for the next attempt of a gang whose workers are stopping, and says whether it has
    /// enough. `placed` has the hosts of ranks that hold nothing, where those are known.
    pub(super) fn secure(&mut self, id: &GangId, placed: &[Option<HostId>]) -> bool {
        self.show(Time::Now);
        let (Some(hold), Some(kept @ 1..)) = (self.hold_of(id), self.run(id).map(|it| it.kept))
        else {
            return false;
        };
        let home = |(at, rank): (usize, &Rank)| match (&rank.stage, placed.get(at)) {
            (Stage::Over, Some(Some(host))) => Home::Left(*host),
            (Stage::Over, _) => Home::None,
            _ => Home::Held(rank.host),
        };
        let homes = Vec::from_iter(hold.ranks.iter().take(kept as usize).enumerate().map(home));
        let (gang, last) = (hold.gang.clone(), hold.choice.last().cloned());
        // As when its own pod still mounts a claim that only one may. The restart will tell.
        if self.new_request(&gang.demand).is_err() {
            return self
                .pods
                .owned_by(id)
                .any(|(_, pod)| pod.occupies.is_some());
        }
        let Some(run) = self.take_run(id) else {
            return false;
        };
        let found = self.relocate(&gang, &homes, last.as_deref(), &run);
        if let Some(entry) = self.gangs.get_mut(id) {
            entry.run = Some(run);
        }
        let Some((choice, hosts)) = found else {
            self.file(id);
            return false;
        };
        for (at, (home, host)) in homes.into_iter().zip(hosts).enumerate() {
            match (home, host) {
                (Home::Held(old), Some(new)) if old == new => {}
                (_, Some(new)) => self.move_rank(id, at, new, &choice[0]),
                (_, None) => {}
            }
        }
        self.recharge(id);
        true
    }

    /// The way to run a gang again, and the host of each rank that goes on. At least as many do as
    /// the gang needs. Its run must be in no book.
    pub(super) fn relocate(
        &mut self,
        gang: &Gang,
        homes: &[Home],
        last: Option<&Fit>,
        run: &Run,
    ) -> Option<(Choice, Vec<Option<HostId>>)> {
        let (least, gang) = (gang.min_workers(), gang.resized(homes.len() as u32));
        let request = self.new_request(&gang.demand).ok()?;
        let affordable = request.only(|choice| self.may_keep(&gang, choice, run));
        let request = affordable.as_ref()?;
        for choice in by_likeness(request, last) {
            let seats = self.seats(homes, &choice[0]);
            if seats.iter().all(|seat| *seat == Seat::Missing) {
                continue;
            }
            let affinity = self.affinity(&gang);
            let Some(hosts) = self.placer.beside(
                &gang.demand.with_sets(vec![crate::model::LikeWorkers {
                    count: seats.len() as u32,
                    ..gang.demand.sets[0].clone()
                }]),
                &seats,
                request,
                choice,
                affinity,
                &mut self.cluster,
            ) else {
                continue;
            };
            let enough = hosts.iter().flatten().count() >= least as usize;
            return enough.then(|| (choice.clone(), hosts));
        }
        // No rank can stay, so nothing ties it to a domain or to a type of GPU.
        let barred = self.promises.reservation.is_some();
        let mut sizes = [gang.clone(), gang.resized(least)].into_iter();
        let plan = sizes.find_map(|gang| self.find(&gang, request, barred).ok())?;
        let hosts = (0..homes.len()).map(|at| plan.hosts.get(at).copied());
        Some((plan.choice.clone(), hosts.collect()))
    }

    /// Whether a run may go on in this way. It may keep what it is charged, whatever has become of
    /// its queue.
    fn may_keep(&self, gang: &Gang, choice: &Choice, run: &Run) -> bool {
        let charge = self
            .tree
            .columns
            .price(&gang.demand, choice, &self.cluster.ledger);
        let ask = Ask {
            queue: run.queue,
            charge: &charge,
            firm: false,
        };
        let is_covered = |(column, amount)| amount <= run.charge.get(column);
        charge.iter().all(is_covered) || self.tree.refusal_now(ask).is_none()
    }

    /// Which ranks can stay on their nodes.
    pub(super) fn seats(&self, homes: &[Home], fit: &Fit) -> Vec<Seat> {
        let mut room = Map::default();
        let seat = |home: &Home| {
            let Some(host) = home.host() else {
                return Seat::Missing;
            };
            let left = room
                .entry(host)
                .or_insert_with(|| self.capacity_for(fit, host));
            match (left.checked_sub(1).map(|fewer| *left = fewer), home) {
                (None, _) => Seat::Missing,
                (_, Home::Held(_)) => Seat::Assigned(host),
                _ => Seat::Wanted(host),
            }
        };
        homes.iter().map(seat).collect()
    }

    /// How many workers a host would take if it were empty. None, unless it takes new pods.
    fn capacity_for(&self, fit: &Fit, host: HostId) -> u64 {
        self.placer.slots_if_empty(fit, host, &self.cluster)
    }

    /// Holds room on `host` for a rank of a placed gang, or for one more rank.
    pub(super) fn move_rank(&mut self, id: &GangId, at: usize, host: HostId, fit: &Arc<Fit>) {
        let Occupant { cards, .. } =
            Occupant::arrive(host, fit.need.clone(), &mut self.cluster.ledger);
        self.touch(host);
        let Some(hold) = self.hold_mut(id) else {
            return;
        };
        if hold.choice.last() != Some(fit) {
            hold.choice.push(fit.clone());
        }
        let rank = Rank {
            host,
            set: hold.choice.len() as u32 - 1,
            stage: Stage::Held(cards),
        };
        let Some(old) = hold.ranks.get_mut(at) else {
            return hold.ranks.push(rank);
        };
        let old = std::mem::replace(old, rank);
        let left = old.held(&hold.choice).map(|(need, cards)| Occupant {
            host: old.host,
            need: need.clone(),
            cards: cards.into(),
        });
        hold.left.extend(left);
    }
}

/// The ways to run a gang, with that on the GPUs of its `last` attempt first.
pub fn by_likeness<'a>(request: &'a Request, last: Option<&Fit>) -> Vec<&'a Choice> {
    let mut choices = Vec::from_iter(request.choices());
    choices.sort_by_key(|choice| last.is_none_or(|last| last.product != choice[0].product));
    choices
}
