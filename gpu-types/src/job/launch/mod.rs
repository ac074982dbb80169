//! How a job's workers find each other: their host names and Service, their variables, and `/dev/shm`.

mod frameworks;
pub(super) mod mpi;

use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, EnvVar, PodSpec, Service, ServiceSpec, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;

use super::worker::{MAX_LABEL, hash};
use super::{GpuJob, GpuJobSpec, ResolvedRole, RoleRuns};
use crate::names;

/// The variables that every container gets, and that none may set.
pub(super) const WORKER_VARIABLES: [&str; 4] = [
    "GPUJOB_RANK",
    "GPUJOB_WORKERS",
    "GPUJOB_ATTEMPT",
    "GPUJOB_LEADER",
];

/// Where rank 0 listens for its peers, in a network of its own.
const PORT: u16 = 29500;

/// Where it may listen in its node's network: below the NodePorts, and above the ports of Ray's processes.
const HOST_PORTS: std::ops::Range<u16> = 20_000..29_000;

const SHARED_MEMORY_PATH: &str = "/dev/shm";
const SHARED_MEMORY_VOLUME: &str = "gpujob-shm";

/// One worker among the others of its attempt.
pub(super) struct Peers<'a> {
    pub job: &'a GpuJob,
    /// Empty if the job has none.
    pub roles: &'a [ResolvedRole],
    pub runs: &'a RoleRuns,
    pub workers: u32,
    pub rank: u32,
    pub attempt: u32,
}

impl GpuJob {
    /// The headless Service under which the workers of `attempt` find each other.
    ///
    /// `None` if the job has one worker, or if its template names a `subdomain` of its own.
    pub fn service(&self, attempt: u32) -> Option<Service> {
        if self.spec.total_workers() == 1 || self.own_subdomain().is_some() {
            return None;
        }
        let job = (names::JOB_LABEL.to_owned(), self.label());
        // A pod that is stuck on a lost node would otherwise share its name with its successor.
        let attempt = (names::ATTEMPT_LABEL.to_owned(), attempt.to_string());
        Some(Service {
            metadata: ObjectMeta {
                name: Some(self.stem()),
                namespace: self.namespace(),
                labels: Some([job.clone()].into()),
                owner_references: self.as_owner(),
                ..ObjectMeta::default()
            },
            spec: Some(ServiceSpec {
                cluster_ip: Some("None".into()),
                // Workers become ready by meeting each other.
                publish_not_ready_addresses: Some(true),
                selector: Some([job, attempt].into()),
                ..ServiceSpec::default()
            }),
            status: None,
        })
    }

    /// The Service's name, and the start of the host names. A job's name may be too long for that,
    /// start with a digit or hold dots.
    fn stem(&self) -> String {
        let roles = self.spec.all_roles().into_iter();
        let for_role = roles.map(|it| it.name.len() + 1).max().unwrap_or(0);
        let longest = (MAX_LABEL - "-9999".len()).saturating_sub(for_role).max(16);
        let name = self.name_any();
        let starts_well = name.starts_with(|first: char| first.is_ascii_lowercase());
        if starts_well && name.len() <= longest && !name.contains('.') {
            return name;
        }
        let tag = format!("-{:08x}", hash(name.as_bytes()) >> 32);
        let start = if starts_well { "" } else { "job-" }.to_owned() + &name.replace('.', "-");
        let start = &start[..start.floor_char_boundary(longest - tag.len())];
        start.trim_end_matches('-').to_owned() + &tag
    }

    fn own_subdomain(&self) -> Option<&str> {
        let pod = self.spec.template.as_ref()?.spec.as_ref()?;
        pod.subdomain.as_deref().filter(|name| !name.is_empty())
    }
}

impl Peers<'_> {
    /// The position of the worker's role, and its number in that role.
    pub fn place(&self) -> (usize, u32) {
        self.runs.locate(self.rank)
    }

    pub fn role(&self) -> Option<&ResolvedRole> {
        self.roles.get(self.place().0)
    }

    /// The spec that the worker is made from.
    pub fn spec(&self) -> &GpuJobSpec {
        self.role().map_or(&self.job.spec, |it| &it.spec)
    }

    /// What comes before the number in the host names of a role.
    fn prefix(&self, role: usize) -> String {
        match self.roles.get(role) {
            Some(role) => format!("{}-{}-", self.job.stem(), role.name),
            None => format!("{}-", self.job.stem()),
        }
    }

    /// `None` if the job never has a second worker.
    fn subdomain(&self) -> Option<String> {
        let own = self.job.own_subdomain();
        (self.job.spec.total_workers() > 1).then(|| own.map_or_else(|| self.job.stem(), Into::into))
    }

    /// The name by which a role's first worker is reached.
    fn leader_of(&self, role: usize) -> String {
        let subdomain = self.subdomain();
        subdomain.map_or("localhost".into(), |it| {
            format!("{}0.{it}", self.prefix(role))
        })
    }

    /// The port on which the workers meet. Jobs in their node's network must not share it, so there it is
    /// drawn from the job and the attempt.
    fn port(&self, pod: &PodSpec) -> u16 {
        if pod.host_network != Some(true) {
            return PORT;
        }
        let uid = self.job.uid().unwrap_or_default();
        let drawn = hash(format!("{}/{uid}", self.attempt).as_bytes()) >> 16;
        HOST_PORTS.start + (drawn % HOST_PORTS.len() as u64) as u16
    }

    /// Adds to the worker's pod what it needs to join its gang.
    pub fn equip(&self, pod: &mut PodSpec) {
        let (role, number) = self.place();
        pod.hostname = Some(format!("{}{number}", self.prefix(role)));
        if let Some(subdomain) = self.subdomain() {
            pod.subdomain = Some(subdomain);
            if pod.host_network == Some(true) {
                // The default would use the node's resolver, which knows no Service.
                pod.dns_policy
                    .get_or_insert_with(|| "ClusterFirstWithHostNet".into());
            }
        }
        share_memory(pod);
        frameworks::equip(self, pod);

        let variables = self.variables();
        let init = pod.init_containers.iter_mut().flatten();
        for container in pod.containers.iter_mut().chain(init) {
            prepend(container, &variables);
        }
    }

    /// What every container is told of the gang.
    fn variables(&self) -> Vec<(String, String)> {
        let [rank, workers, attempt] =
            [self.rank, self.workers, self.attempt].map(|it| it.to_string());
        let values = [rank, workers, attempt, self.leader_of(0)];
        let mut all = Vec::from_iter(WORKER_VARIABLES.map(String::from).into_iter().zip(values));
        let index = self.job.index();
        all.extend(index.map(|it| ("GPUJOB_INDEX".into(), it.to_string())));
        if let Some(role) = self.role() {
            all.push(("GPUJOB_ROLE".into(), role.name.clone()));
            all.push(("GPUJOB_ROLE_RANK".into(), self.place().1.to_string()));
        }
        for (at, role) in self.roles.iter().enumerate() {
            let name = role.name.to_uppercase().replace('-', "_");
            let size = self.runs.size(at).to_string();
            all.push((format!("GPUJOB_LEADER_{name}"), self.leader_of(at)));
            all.push((format!("GPUJOB_WORKERS_{name}"), size));
        }
        all
    }
}

/// Puts first those of `variables` that the container does not set, so that its own can refer to them.
pub(super) fn prepend(container: &mut Container, variables: &[(impl AsRef<str>, impl AsRef<str>)]) {
    let env = container.env.get_or_insert_default();
    let variables = variables.iter().map(|it| (it.0.as_ref(), it.1.as_ref()));
    let unset = variables.filter(|(name, _)| env.iter().all(|own| own.name != *name));
    let added = unset.map(|(name, value)| EnvVar {
        name: name.into(),
        value: Some(value.into()),
        value_from: None,
    });
    let added: Vec<_> = added.collect();
    env.splice(0..0, added);
}

/// The command that runs a shell script, which is called `name` in its messages.
fn script(text: &str, name: &str) -> Vec<String> {
    let is_code = |line: &&str| !line.is_empty() && !line.trim_start().starts_with('#');
    let text = Vec::from_iter(text.lines().filter(is_code)).join("\n");
    // A kubelet halves doubled dollars, and would take `$(..)` for a variable.
    let text = text.replace('$', "$$");
    vec!["sh".into(), "-c".into(), text, name.into()]
}

/// A container's own `/dev/shm` has 64 MiB, too little for NCCL and for data loaders.
fn share_memory(pod: &mut PodSpec) {
    let mounts = &mut pod.containers[0].volume_mounts;
    let is_there =
        |mount: &VolumeMount| mount.mount_path.trim_end_matches('/') == SHARED_MEMORY_PATH;
    if pod.host_ipc == Some(true) || mounts.iter().flatten().any(is_there) {
        return;
    }
    mounts.get_or_insert_default().push(VolumeMount {
        name: SHARED_MEMORY_VOLUME.into(),
        mount_path: SHARED_MEMORY_PATH.into(),
        ..VolumeMount::default()
    });
    let volumes = pod.volumes.get_or_insert_default();
    if volumes.iter().all(|it| it.name != SHARED_MEMORY_VOLUME) {
        volumes.push(Volume {
            name: SHARED_MEMORY_VOLUME.into(),
            empty_dir: Some(EmptyDirVolumeSource {
                medium: Some("Memory".into()),
                size_limit: None,
            }),
            ..Volume::default()
        });
    }
}
