//! The scheduler's public face. Each call hands over to the module that does the work.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use gpu_types::{
    TopologyLevel,
    cluster::{Allocated, Node},
};

use crate::{
    actions::{admit, evacuate, preempt},
    cluster::{GpuCapacity, GpuStock},
    forecast::Forecast,
    health::CheckResult,
    model::{
        Admission, ClusterObject, Decisions, Gang, GangId, Interruption, Member, Nomination,
        ObjectKind, Order, Placement, Reason, Settings, Stop, THOUSANDTH, Unfit,
    },
    pass,
    quota::{GPU, QueueReport},
    records::Suspicion,
    report::{
        allocation::{self, PendingClaim},
        binding::{self, PendingVolumeClaim},
        hurry::{self, MustHurry},
        quantity,
        queues::QueueReports,
        reasons,
        shortage::{self, Shortfall},
    },
    running::{RunningGang, Source},
    state::{self, State, affinity, catch_up, moves, nodes, routing, waiting},
    sync,
};

/// Places gangs on a cluster that it is told about. See the [crate] page for an example.
///
/// Objects may come in any order: a pod before its node, or a gang before its volume. Only a recorded
/// placement needs its nodes first. A call about something that the scheduler does not know does nothing.
#[derive(Default)]
pub struct Scheduler {
    state: State,
    reports: QueueReports,
    /// Counts the gangs that were synced, to order those that were submitted at the same time.
    arrivals: u64,
}

/// # Changes in
impl Scheduler {
    /// A scheduler that knows of nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the settings.
    pub fn configure(&mut self, settings: Settings) {
        let state = &mut self.state;
        (state.settings, state.quota.half_life) = (settings, settings.usage_half_life);
        state.changed();
        if settings.order != Order::Backfill {
            let reserving = state.nominations.reservations.iter();
            for id in Vec::from_iter(reserving.map(|it| it.nominee.id.clone())) {
                waiting::cancel_reservation(state, &id);
            }
        }
    }

    /// Tells the scheduler how a gang is now. It may be called again with the same value, and gangs
    /// may come in any order before a decision, so a new leader needs no other call.
    ///
    /// | [`Observed`](crate::Observed) as | Effect |
    /// |---|---|
    /// | waiting or nominated | It joins the pending queue at its old position, and gives up any attempt. An [offer](Self::offer) stands for as long as the gang is unchanged. |
    /// | placed and active | The placement becomes its own, and is charged without asking quota. Pods that are not bound yet must fit their nodes now, so call this just before binding them. An order to stop or to restart stands. |
    /// | placed and stopping, or stopped | See [`AttemptPhase`](crate::AttemptPhase). An attempt that was seen stopped is not taken up again. |
    ///
    /// # Errors
    ///
    /// Why an attempt's placement does not hold. The gang is then [removed](Self::remove).
    pub fn sync(&mut self, gang: Gang) -> Result<(), Reason> {
        self.arrivals += 1;
        sync::gangs::sync(&mut self.state, gang, self.arrivals)
    }

    /// [Syncs](Self::sync) a gang as waiting since `submitted`, which cannot fail.
    pub fn submit(&mut self, gang: Gang, submitted: Duration) {
        _ = self.sync(gang.submitted_at(submitted).observed_as(None));
    }

    /// Forgets a gang. Its bound pods occupy their nodes, and are charged, until they are gone.
    pub fn remove(&mut self, id: &str) {
        sync::gangs::remove(&mut self.state, id);
    }

    /// [Removes](Self::remove) a gang that is to be synced again within an hour, as when its last pods
    /// have to stop first. Neither its going nor its return is a change of demand, which would let
    /// gangs preempt each other anew. Room that is kept for it to move to stays so.
    pub fn set_aside(&mut self, id: &str) {
        sync::gangs::set_aside(&mut self.state, id);
    }

    /// Adds or updates an object. One that has not changed costs a comparison.
    pub fn sync_object<'a>(&mut self, object: impl Into<ClusterObject<'a>>) {
        sync::objects::sync(&mut self.state, object.into());
    }

    /// [Syncs](Self::sync_object) a node.
    pub fn set_node(&mut self, node: &Node) {
        self.sync_object(node);
    }

    /// Removes an object. `namespace` is ignored for a kind that has none.
    pub fn remove_object(&mut self, kind: ObjectKind, namespace: &str, name: &str) {
        sync::objects::remove(&mut self.state, kind, namespace, name);
    }

    /// Keeps a placed gang from being preempted before the time `until`. If it was preempted, that
    /// order and the nominations that depend on it are cancelled.
    ///
    /// Returns the other victims of those nominations. Their orders stand until they are spared too.
    pub fn spare(&mut self, id: &str, until: Duration) -> Vec<GangId> {
        preempt::spare(&mut self.state, id, until)
    }

    /// [Spares](Self::spare) a victim for a while, because a disruption budget refuses its eviction.
    ///
    /// Once it has been refused for two minutes, a gang that reclaims a guarantee and finds no other
    /// victim [overrules](Stop::Preempted::overrules_budget) the budget.
    pub fn refuse_eviction(&mut self, id: &str, now: Duration) -> Vec<GangId> {
        preempt::refuse(&mut self.state, id, now)
    }
}

/// # Nodes' health
impl Scheduler {
    /// Notes that an attempt of a gang began to fail on `node`. Once several gangs have, and on no other
    /// node, it is suspect and takes no workers for [a while](Settings::suspect_node_time).
    pub fn report_failure(&mut self, id: &str, node: &str, now: Duration) {
        let (name, state) = (self.state.name_of(id).to_owned(), &mut self.state);
        if let Some(cause) = state.health.suspects.record_failure(id, &name, node, now) {
            nodes::suspect(state, node, &cause, true, now);
        }
    }

    /// Suspects a node that the job `name` has [found to be at fault](crate::workloads::job::blame).
    pub fn blame(&mut self, node: &str, name: &str, now: Duration) {
        let cause = format!("{name} failed there, and then ran well elsewhere");
        nodes::suspect(&mut self.state, node, &cause, false, now);
    }

    /// Lets a health check decide about a suspect node that is [untested](Suspicion::untested).
    pub fn report_check(&mut self, node: &str, result: &CheckResult, now: Duration) {
        self.state.health.suspects.record_check(node, result, now);
    }

    /// What is on record against a node, and whether the node is still avoided for it.
    pub fn suspicion(&self, node: &str) -> Option<(&Suspicion, bool)> {
        self.state.health.suspects.get(node)
    }

    /// What is wrong with a node, if that could have broken a gang that was bound at `bound_at`. Unless the
    /// gang `failed_first` there, only a fatal fault and maintenance count.
    pub fn unfit(&self, node: &str, failed_first: bool, bound_at: Duration) -> Option<Unfit> {
        let (state, host) = (&self.state, self.state.host_of_node(node)?);
        let (faults, closed) = (&state.health.faults, &state.ledger().node(host)?.closed);
        let fault = match faults.fatal_on(host) {
            Some(cause) => Some(cause.clone()),
            None if state.health.windows.open.contains(&host) => None,
            None if !failed_first => return None,
            None if faults.has_lost_card_since(host, bound_at) => Some("has lost a GPU".into()),
            None => Some(format!("is {}", closed.as_ref()?).into()),
        };
        Some(evacuate::unfit(state, host, fault))
    }
}

/// # Decisions out
impl Scheduler {
    /// Runs one scheduling pass. Waiting gangs are tried in order: demand within a guarantee first,
    /// then by fair share; inside a queue by priority, then by submission. A gang that does not fit
    /// preempts if it may, or else reserves nodes, and blocks only those that would delay it there.
    ///
    /// Times are counted from any instant that the caller keeps to.
    pub fn decide(&mut self, now: Duration) -> Decisions {
        pass::schedule(&mut self.state, now)
    }

    /// Places a gang at once, ahead of all that wait and of any reservation, or forgets it. It replaces
    /// any gang with its id. Its queue's rules apply, and nothing is preempted.
    ///
    /// # Errors
    ///
    /// Why it does not fit.
    pub fn place_now(&mut self, gang: Gang) -> Result<Placement, Reason> {
        self.remove(&gang.id);
        self.arrivals += 1;
        catch_up::charges(&mut self.state);
        admit::at_once(&mut self.state, gang, (Duration::ZERO, self.arrivals))
    }

    /// The placement that a decision gave a gang, until an attempt is observed for it.
    pub fn offer(&self, id: &str) -> Option<Placement> {
        let gang = self.state.running.get(id)?;
        (gang.source == Source::Offered).then(|| gang.assignment.placement(self.state.ledger()))
    }

    /// What a placed gang's queue granted it, to be recorded with its placement.
    pub fn admission(&self, id: &str) -> Option<Admission> {
        let gang = self.state.running.get(id)?;
        let stopping = gang.stopping.as_ref().map_or(0, |it| it.charge.get(GPU));
        Some(Admission {
            queue: self.state.quota[gang.queue].name.clone(),
            max_time_limit: gang.max_time_limit,
            shielded: gang.shielded,
            gpu_billionths: gang.charge.get(GPU) + stopping,
        })
    }

    /// The order to stop that a placed gang has been given, if any.
    pub fn stopping(&self, id: &str) -> Option<&Stop> {
        self.state.running.order_to_stop(id)
    }

    /// The pods that are to go, if a gang of other pods was told to give up only some.
    pub fn pods_to_give_up(&self, id: &str) -> Option<&[Member]> {
        let gang = self
            .state
            .running
            .get(id)
            .filter(|it| !it.gang.terms.restartable)?;
        let keep = gang
            .stopping
            .as_ref()
            .map(|it| it.keep)
            .filter(|it| *it > 0)?;
        Some(
            gang.assignment
                .gang
                .members()
                .get(keep as usize..)
                .unwrap_or_default(),
        )
    }

    /// Whether a gang was preempted because it has room elsewhere, and has yet to start there. Once it
    /// waits again, only its offer or its nomination keeps that room, so it should stay synced.
    pub fn is_moving(&self, id: &str) -> bool {
        self.state.nominations.moves.0.contains_key(id)
    }

    /// The longest grace period that a placed gang's queue allows its pods, or `Duration::MAX`.
    pub fn max_grace(&self, id: &str) -> Duration {
        let max = |it: &RunningGang| self.state.max_grace(it.queue, it.gang.terms.service);
        self.state.running.get(id).map_or(Duration::MAX, max)
    }

    /// What has to stop within [the limit](Settings::max_eviction_grace), if it is stopping: all that
    /// is on the nodes of these preemptors or fills a limit that holds one back, and all but services
    /// in the queues that have a `maxTimeLimit`. Gangs that are no preemptors are passed over.
    pub fn must_hurry<'a>(&self, preemptors: impl IntoIterator<Item = &'a GangId>) -> MustHurry {
        hurry::of(&self.state, preemptors.into_iter())
    }

    /// Why the scheduler has asked for a placed gang to restart, if it has.
    pub fn interruption(&self, id: &str) -> Option<&Interruption> {
        self.state.running.get(id)?.restart.as_ref()?.why.as_ref()
    }

    /// Whether the last decision left a gang whose attempt is stopping enough room for its next.
    pub fn has_room_to_restart(&self, id: &str) -> bool {
        let gang = self.state.running.get(id);
        gang.is_some_and(|it| it.restart.as_ref().is_none_or(|restart| restart.has_room))
    }

    /// The nodes that are kept for a waiting gang, if any.
    pub fn nomination(&self, id: &str) -> Option<Nomination> {
        self.state.nominations.nomination(id, self.state.ledger())
    }

    /// When a waiting gang starts at the latest, if it has a [nomination](Self::nomination) that says.
    pub fn expected_start(&self, id: &str) -> Option<Duration> {
        self.state.nominations.expected_start(id)
    }

    /// The volume claims of a placed gang's unbound workers that are not bound yet.
    ///
    /// Claims of ephemeral volumes are known only once the gang is synced with its pods. When none is
    /// left, sync it again: the new volumes must be in reach of the nodes.
    pub fn pending_volume_claims(&self, id: &str) -> Vec<PendingVolumeClaim> {
        binding::volume_claims(&self.state, id)
    }

    /// The ranks of a placed gang whose ResourceClaims are yet to be allocated, each with its devices.
    ///
    /// Ask after syncing the gang with its pods. Once the allocated claims have been synced, sync the
    /// gang again: another scheduler may have given out the same devices first.
    pub fn pending_devices(&self, id: &str) -> Vec<(u32, Vec<Allocated>)> {
        binding::devices(&self.state, id)
    }

    /// The same for the claims that its unbound pods have of their own.
    pub fn pending_claims(&self, id: &str) -> Vec<PendingClaim> {
        allocation::pending(&self.state, id)
    }

    /// An unbound pod that names the claims which were made for it, if any differs from its template by now:
    /// a ResourceClaim whose template has changed or gone or, with `volumes`, an ephemeral volume that has
    /// its place already.
    pub fn with_generated_claims(
        &self,
        pod: &gpu_types::cluster::Pod,
        volumes: bool,
    ) -> Option<gpu_types::cluster::Pod> {
        crate::sync::generated::resolve(pod, volumes, &self.state.cluster)
            .filter(|_| pod.node_name.is_none())
    }

    /// A gang's priority, as the scheduler was last told it.
    pub fn priority_of(&self, id: &str) -> Option<i32> {
        Some(self.state.gang(id)?.terms.priority)
    }

    /// The ResourceClaims that have to lose their allocations before a placed gang gets its devices. Their
    /// pods have ended, so the scheduler counts their devices as free.
    pub fn lingering_claims(&self, id: &str) -> Vec<gpu_types::cluster::ResourceClaim> {
        allocation::lingering(&self.state, id)
    }
}

/// # Reports
impl Scheduler {
    /// Why a gang waits, with the numbers as they are now.
    ///
    /// `None` if it does not wait, or if something has changed since the last
    /// [`decide`](Self::decide) that may let it fit.
    pub fn reason(&mut self, id: &str) -> Option<Reason> {
        reasons::of_gang(&mut self.state, id)
    }

    /// The queue that a gang waits in or is charged to.
    pub fn queue_of(&self, id: &str) -> Option<Arc<str>> {
        Some(match self.state.running.get(id) {
            Some(gang) => self.state.quota[gang.queue].name.clone(),
            None => routing::wanted_queue(&self.state, self.state.gang(id)?).into(),
        })
    }

    /// The queue that a gang waits in, and its position there, from 1.
    pub fn queue_position(&self, id: &str) -> Option<(Arc<str>, usize)> {
        let (queue, ahead) = self.state.pending.queue_position(id)?;
        Some((self.state.quota[queue].name.clone(), ahead + 1))
    }

    /// For each queue, the gangs that wait there, in order.
    pub fn queue_orders(&self) -> Vec<Vec<GangId>> {
        let (pending, queues) = (&self.state.pending, 0..self.state.quota.id_limit());
        let order = |queue| Vec::from_iter(pending.in_order(queue).into_iter().cloned());
        queues.map(order).filter(|it| !it.is_empty()).collect()
    }

    /// A copy to play forward from `now`. `None` if no gang waits, or no placed one has an end in sight.
    pub fn forecast(&self, now: Duration) -> Option<Forecast> {
        let is_telling = !self.state.pending.is_empty() && self.state.running.any_ending();
        is_telling.then(|| Forecast::new(self.state.clone(), now))
    }

    /// How a queue stands. With no GpuQueue, `default` has a report too.
    pub fn queue_report(&mut self, name: &str) -> Option<QueueReport> {
        self.reports.get(&mut self.state, name)
    }

    /// By queue, the billionths that it is guaranteed of one resource, such as `gpu` or `gpu@spot`. That
    /// counts narrower keys, such as `gpu/H100@spot`, and its children's where it states none itself.
    pub fn guarantees(&mut self, resource: &str) -> BTreeMap<String, u128> {
        catch_up::queues(&mut self.state);
        self.state.quota.guarantees_of(resource)
    }

    /// The resources of which the queues are guaranteed more than the ready nodes have.
    pub fn excess_guarantees(&mut self) -> Vec<crate::ExcessGuarantee> {
        catch_up::queues(&mut self.state);
        self.state.quota.excess_guarantees(self.state.ledger())
    }

    /// The queues whose report has changed since the last call, leaving their recent use aside.
    ///
    /// After any change it takes time in proportion to the number of queues.
    pub fn changed_queues(&mut self) -> Vec<String> {
        self.reports.take_changed(&mut self.state)
    }

    /// The gangs that would start if there were more nodes, as of the last [`decide`](Self::decide).
    ///
    /// Their queues would let all of them run at once. Queues take turns, each in its own order, until
    /// the gangs have `max_workers` together.
    pub fn short_of_nodes(&mut self, max_workers: usize) -> Vec<Shortfall> {
        shortage::short_of_nodes(&mut self.state, max_workers)
    }

    /// The names of the nodes that are nominated for waiting gangs, in order.
    pub fn nominated_nodes(&self) -> Vec<Arc<str>> {
        let name = |host| self.state.cluster.ledger.host(host).name.clone();
        let names = BTreeSet::from_iter(self.state.nominations.hosts().map(name));
        Vec::from_iter(names)
    }

    /// The cluster's cards, and how much of them is taken. What is only nominated is not.
    pub fn capacity(&self) -> GpuCapacity {
        let mut gpus = self.state.ledger().gpus();
        let kept = self
            .state
            .nominations
            .moves
            .placeholders()
            .map(|it| it.need.billionths() / THOUSANDTH);
        let fenced = self.state.outlook.fenced_thousandths + kept.sum::<u64>();
        gpus.allocated_thousandths = gpus.allocated_thousandths.saturating_sub(fenced);
        gpus
    }

    /// The same by type, or by vendor for nodes that name no type. It visits every node.
    pub fn stock(&mut self) -> BTreeMap<String, GpuStock> {
        let txn = moves::without_placeholders(&mut self.state);
        txn.cluster.stock()
    }

    /// The GPUs that a bound pod has or had. `None` if it has none, is in no queue, or its node is gone.
    pub fn gpus_of(&mut self, pod: &gpu_types::cluster::Pod) -> Option<crate::PodGpus> {
        crate::report::holdings::gpus_of(&mut self.state, pod)
    }

    /// If a queue held these billionths of cards and no others, the part of each amount that would be
    /// beyond its present guarantee, from 0 to 1.
    pub fn borrowed_parts(&self, queue: &str, held: &[(crate::GpuKind, u128)]) -> Vec<f64> {
        crate::report::holdings::borrowed_parts(&self.state, queue, held)
    }

    /// The topology levels in use above the host, widest first.
    pub fn levels(&self) -> &[TopologyLevel] {
        self.state.cluster.topology.levels()
    }

    /// Recomputes every index and total from scratch and compares it. It is slow, and meant for tests.
    ///
    /// # Errors
    ///
    /// The first one that differs, which is a fault of the scheduler.
    pub fn check_invariants(&self) -> Result<(), String> {
        state::check_invariants(&self.state)
    }

    /// What every preemption lowers, and nothing raises, while demand is unchanged.
    ///
    /// It serves the tests that evictions stop, and may change at any time.
    #[doc(hidden)]
    pub fn quantity(&self) -> impl Ord + std::fmt::Debug + use<> {
        quantity::of(&self.state)
    }

    /// The nodes on which room is kept for a gang that is being moved.
    ///
    /// It serves the tests that no victim is needless, and may change at any time.
    #[doc(hidden)]
    pub fn destination(&self, id: &str) -> Vec<String> {
        let kept = self.state.nominations.moves.0.get(id).into_iter();
        let kept = kept.flat_map(|it| &it.placeholders);
        kept.map(|it| self.state.ledger().host(it.host).name.to_string())
            .collect()
    }

    /// The names of the nodes that would take the gang's first worker now, in order.
    ///
    /// It serves the tests that compare the filters with kube-scheduler's, and may change at any time.
    #[doc(hidden)]
    pub fn accepting_nodes(&mut self, gang: &Gang) -> Vec<String> {
        let state = &mut self.state;
        state.placer.trim();
        let Ok(request) = state.request(&gang.demand) else {
            return Vec::new();
        };
        let affinity = affinity::of(state, gang);
        let placer = &state.placer;
        placer.accepting_nodes(&request, affinity.as_ref(), &state.cluster)
    }
}

impl std::fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Scheduler")
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}
