//! The GpuJob that asks for what a Slurm job had: a worker for each node, with its part of the resources.

use gpu_types::{GpuJobSpec, Role, Share};
use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec,
    PodTemplateSpec, ResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::nodes::{Partition, Site};
use super::records::JobRecord;
use super::tres::Gpus;

/// The smallest `share.fraction`.
const THOUSANDTH: f64 = 0.001;

/// Workers that ask for the same GPUs.
#[derive(Clone, Default)]
struct Workers {
    count: u64,
    gpus: u64,
    kind: Option<String>,
    share: Option<Share>,
}

/// The spec of a job with these components. The error says what sort of job cannot be replayed.
pub(super) fn of(components: &[&JobRecord], site: &Site) -> Result<GpuJobSpec, &'static str> {
    let mut roles = Vec::<Role>::new();
    let mut partitions = Some(Vec::new());
    for job in components {
        let own = Vec::from_iter(
            job.partition
                .split(',')
                .filter_map(|it| site.partitions.get(it)),
        );
        let groups = workers(job, own.first().unwrap_or(&&site.whole), site)?;
        // All roles share one template, and so one choice of nodes.
        partitions = partitions
            .filter(|_| !own.is_empty())
            .map(|all| [all, own].concat());
        let all: u64 = groups.iter().map(|it| it.count).sum();
        let requests = [
            ("cpu", format!("{}m", job.tres.cpus * 1000 / all)),
            ("memory", format!("{}Mi", job.tres.memory_mib / all)),
        ];
        let resources = ResourceRequirements {
            requests: Some(requests.map(|(key, it)| (key.into(), Quantity(it))).into()),
            ..Default::default()
        };
        for group in groups {
            let mut role = Role::new("");
            role.gpus = Some(group.gpus.try_into().unwrap_or(u32::MAX));
            role.gpu_types = group.kind.map(|it| vec![it]);
            (role.share, role.resources) = (group.share, Some(resources.clone()));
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

/// At least one worker, and no empty group.
fn workers(
    job: &JobRecord,
    partition: &Partition,
    site: &Site,
) -> Result<Vec<Workers>, &'static str> {
    let (nodes, gres) = (job.tres.nodes.max(1), &job.tres.gres);
    // With a maker's name before it, a type matches one product, as in Slurm. Without, it matches a family.
    let named = |kind: &str| match kind {
        "" => None,
        _ if site.kinds.contains(kind) => Some(format!("NVIDIA-{kind}")),
        _ => Some(kind.into()),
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
        let (each, kind) = (shares.div_ceil(nodes), named(&card.kind));
        groups.push(match each < card.count {
            true => parts(
                nodes,
                kind,
                Some((each * 1000 / card.count).max(1) as f64 / 1000.0),
                None,
            ),
            false => Workers {
                count: nodes,
                gpus: each.div_ceil(card.count),
                kind,
                share: None,
            },
        });
    }
    for gpus @ Gpus { kind, count } in &gres.gpus {
        if let Some((_, profile)) = gpus.mig() {
            groups.push(parts(*count, None, None, Some(profile.into())));
        } else if kind.is_empty() && partition.has_instances && !partition.has_cards {
            // Where accounting tracks no types, only the partition shows that these were MIG instances.
            groups.push(parts(*count, None, Some(THOUSANDTH), None));
        } else {
            let hosts = (nodes.saturating_mul(*count) / gres.total()).max(1);
            let (each, more) = (count / hosts, count % hosts);
            for (count, gpus) in [(more, each + 1), (hosts - more, each)] {
                let kind = named(kind).filter(|_| gpus > 0);
                groups.extend((count > 0).then_some(Workers {
                    count,
                    gpus,
                    kind,
                    share: None,
                }));
            }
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
