//! The GpuJob that asks for what a Slurm job had: a worker for each node, with its part of the resources.

use std::collections::BTreeSet;

use gpu_types::{GpuJobSpec, Role, Share};
use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec,
    PodTemplateSpec, ResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::hosts::{Hosts, Part};
use super::nodes::{Partition, Site};
use super::records::JobRecord;
use super::tres::{Gpus, Gres};

/// The smallest `share.fraction`.
const THOUSANDTH: f64 = 0.001;

/// The ways in which a job differs from its record, each as a sort of job.
pub(super) type Changes = BTreeSet<&'static str>;

const CAPPED: &str = "jobs whose workers get no more CPUs or memory than their nodes have";
const UNTYPED: &str = "jobs that take any GPU because sinfo names no type for their nodes";
const MAYBE_MIG: &str = "jobs that take whole cards but may have had MIG instances, which only gres/gpu:TYPE in AccountingStorageTRES would show";

/// Workers that ask for the same GPUs.
#[derive(Clone, Default)]
struct Workers {
    count: u64,
    gpus: u64,
    /// Empty for any.
    kind: Box<str>,
    share: Option<Share>,
}

/// The spec of a job with these components. The error says what sort of job cannot be replayed.
pub(super) fn of(
    components: &[&JobRecord],
    site: &Site,
    changes: &mut Changes,
) -> Result<GpuJobSpec, &'static str> {
    // With a maker's name before it, a type matches one product, as in Slurm. Without, it matches a family.
    let named = |kind: &str| match kind {
        "" => None,
        _ if site.kinds.contains(kind) => Some(format!("NVIDIA-{kind}")),
        _ => Some(kind.into()),
    };
    let mut roles = Vec::<Role>::new();
    let mut partitions = Some(Vec::new());
    for job in components {
        let own = Vec::from_iter(
            job.partition
                .split(',')
                .filter_map(|it| site.partitions.get(it)),
        );
        let partition = own.first().copied().unwrap_or(&site.whole);
        let ran_on = site.hosts_of(job);
        let hosts = match &ran_on {
            Some(hosts) => hosts,
            None if own.len() > 1 => &site.whole.hosts,
            None => &partition.hosts,
        };
        let nodes = job.tres.nodes.max(1);
        let gres = as_on(hosts, &job.tres.gres, partition, changes);
        let groups = workers(nodes, &gres, hosts, partition, site)?;
        // All roles share one template, and so one choice of nodes.
        partitions = partitions
            .filter(|_| !own.is_empty())
            .map(|all| [all, own].concat());
        let all: u64 = groups.iter().map(|it| it.count).sum();
        for group in groups {
            let cards = if group.share.is_some() { 0 } else { group.gpus };
            let mut each = |total: u64, amount: fn(&Part) -> u64| {
                let most = hosts.most(amount, nodes, cards, &group.kind);
                let most = most.map_or(u64::MAX, |it| it / group.count.div_ceil(nodes));
                changes.extend((total / all > most).then_some(CAPPED));
                most.min(total / all)
            };
            let cpu = each(job.tres.cpus * 1000, |it| it.cpu_millis);
            let memory = each(job.tres.memory_mib, |it| it.memory_mib);
            let requests = [
                ("cpu", format!("{cpu}m")),
                ("memory", format!("{memory}Mi")),
            ];
            let resources = ResourceRequirements {
                requests: Some(requests.map(|(key, it)| (key.into(), Quantity(it))).into()),
                ..Default::default()
            };
            let mut role = Role::new("");
            role.gpus = Some(group.gpus.try_into().unwrap_or(u32::MAX));
            role.gpu_types = named(&group.kind).map(|it| vec![it]);
            (role.share, role.resources) = (group.share, Some(resources));
            let is_like = |it: &&mut Role| {
                (it.gpus, &it.gpu_types, &it.share, &it.resources)
                    == (role.gpus, &role.gpu_types, &role.share, &role.resources)
            };
            let count = group.count.try_into().unwrap_or(u32::MAX);
            if let Some(like) = roles.iter_mut().find(is_like) {
                like.workers = like.workers.map(|it| it.saturating_add(count));
            } else {
                (role.name, role.workers) = (format!("part-{}", roles.len()), Some(count));
                roles.push(role);
            }
        }
    }
    let mut spec = GpuJobSpec::new("slurm");
    spec.template = partitions.map(|it| on_nodes_of(&it));
    if let [role] = &mut roles[..] {
        (spec.workers, spec.gpus) = (role.workers.unwrap_or(1), role.gpus.unwrap_or(0));
        spec.gpu_types = role.gpu_types.take().unwrap_or_default();
        (spec.share, spec.resources) = (role.share.take(), role.resources.take());
    } else {
        spec.roles = roles;
    }
    Ok(spec)
}

/// A job's GPUs under the types that its nodes have for them.
fn as_on(hosts: &Hosts, recorded: &Gres, partition: &Partition, changes: &mut Changes) -> Gres {
    let (gpus, shares) = (Vec::new(), recorded.shares);
    let mut gres = Gres { gpus, shares };
    for gpus in &recorded.gpus {
        let (mut kind, mut count) = (&*gpus.kind, gpus.count);
        if kind.is_empty() && partition.has_cards && partition.has_instances {
            // What the nodes' cards cannot account for were MIG instances.
            let (cards, instances) = (hosts.cards(), hosts.instances());
            changes.extend((cards > 0 && !instances.is_empty()).then_some(MAYBE_MIG));
            for instances in instances {
                let taken = count.saturating_sub(cards).min(instances.count);
                gres.add("gpu", &instances.kind, taken);
                count -= taken;
            }
        } else if !kind.is_empty() && hosts.lack_type_of(gpus) {
            changes.insert(UNTYPED);
            kind = "";
        }
        gres.add("gpu", kind, count);
    }
    gres
}

/// At least one worker, and no empty group.
fn workers(
    nodes: u64,
    gres: &Gres,
    hosts: &Hosts,
    partition: &Partition,
    site: &Site,
) -> Result<Vec<Workers>, &'static str> {
    let whole = |count, gpus, kind: &str| Workers {
        count,
        gpus,
        kind: if gpus > 0 { kind.into() } else { "".into() },
        share: None,
    };
    let parts = |count, kind, fraction, mig| {
        let mut share = Share::default();
        (share.fraction, share.mig) = (fraction, mig);
        Workers {
            count,
            gpus: 1,
            kind,
            share: Some(share),
        }
    };
    let mut groups = Vec::new();
    if let (Some((sharing, shares)), 0) = (gres.shares, gres.total()) {
        let mut known = partition.shared.iter().chain(&site.whole.shared);
        let (_, card) = (known.find(|it| it.0 == sharing))
            .ok_or("jobs with shards or MPS, which no node of sinfo has")?;
        let (each, kind) = (shares.div_ceil(nodes), card.kind.clone());
        groups.push(match each < card.count {
            true => parts(
                nodes,
                kind,
                Some((each * 1000 / card.count).max(1) as f64 / 1000.0),
                None,
            ),
            false => whole(nodes, each.div_ceil(card.count), &kind),
        });
    }
    for gpus @ Gpus { kind, count } in &gres.gpus {
        if let Some((_, profile)) = gpus.mig() {
            groups.push(parts(*count, "".into(), None, Some(profile.into())));
        } else if kind.is_empty() && partition.has_instances && !partition.has_cards {
            // Where accounting tracks no types, only the partition shows that these were MIG instances.
            groups.push(parts(*count, "".into(), Some(THOUSANDTH), None));
        } else {
            let spread = (nodes.saturating_mul(*count) / gres.total()).max(1);
            let (each, more) = (count / spread, count % spread);
            let fits = partition.hosts.have(spread, each, kind)
                && partition.hosts.have(more, each + 1, kind);
            // Where no nodes of one type can take equal parts, the job is divided as its nodes are.
            if let Some(dealt) = (!fits).then(|| hosts.deal(gpus, nodes)).flatten() {
                groups.extend(dealt.iter().map(|it| whole(1, it.count, &it.kind)));
                continue;
            }
            let equal = [
                whole(more, each + 1, kind),
                whole(spread - more, each, kind),
            ];
            groups.extend(equal.into_iter().filter(|it| it.count > 0));
        }
    }
    if groups.is_empty() {
        groups.push(Workers {
            count: nodes,
            ..Workers::default()
        });
    }
    Ok(groups)
}

fn on_nodes_of(partitions: &[&Partition]) -> PodTemplateSpec {
    let mut labels = Vec::from_iter(partitions.iter().map(|it| it.label.clone()));
    labels.sort();
    labels.dedup();
    let mut pod = PodSpec::default();
    if let [label] = &labels[..] {
        pod.node_selector = Some([(label.clone(), "true".into())].into());
    } else {
        let term = |key| NodeSelectorTerm {
            match_expressions: Some(vec![NodeSelectorRequirement {
                key,
                operator: "Exists".into(),
                values: None,
            }]),
            match_fields: None,
        };
        let node_selector_terms = labels.into_iter().map(term).collect();
        pod.affinity = Some(Affinity {
            node_affinity: Some(NodeAffinity {
                required_during_scheduling_ignored_during_execution: Some(NodeSelector {
                    node_selector_terms,
                }),
                ..Default::default()
            }),
            ..Default::default()
        });
    }
    PodTemplateSpec {
        metadata: None,
        spec: Some(pod),
    }
}
