//! What the checker needs of each object, read from its JSON by the documented names alone.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

pub type Amounts = BTreeMap<String, f64>;

pub const GPU: &str = "nvidia.com/gpu";

pub struct Kind {
    pub path: &'static str,
    pub read: fn(&Value) -> Fact,
}

const fn kind(path: &'static str, read: fn(&Value) -> Fact) -> Kind {
    Kind { path, read }
}

pub const KINDS: [Kind; 8] = [
    kind("/api/v1/nodes", node),
    kind("/api/v1/pods", pod),
    kind("/api/v1/services", service),
    kind("/apis/gpucloud.dev/v1/gpuaccounts", account),
    kind("/apis/gpucloud.dev/v1/gpujobs", job),
    kind("/apis/gpucloud.dev/v1/gpuqueues", queue),
    kind("/apis/resource.k8s.io/v1/resourceclaims", claim),
    kind("/apis/resource.k8s.io/v1/resourceslices", slice),
];

pub enum Fact {
    Node(Node),
    Pod(Pod),
    Service(Service),
    Job(Job),
    Queue(Queue),
    Claim(Claim),
    Slice(Slice),
    Account(Account),
}

pub struct Account {
    pub queue: String,
    /// Since the Unix epoch.
    pub until: Duration,
    /// Each entry's namespace and user, with its GPU-seconds, those that were lost, and its starts.
    pub entries: Vec<([String; 2], [f64; 3])>,
}

pub struct Node {
    pub name: String,
    pub allocatable: Amounts,
    pub ready: bool,
    /// Ready, and not cordoned, tainted, sick, suspect or due for maintenance.
    pub open: bool,
    /// Whether it has one of the conditions by which stories report a fault.
    pub is_sick: bool,
    /// How many units it advertises for each card that it time-slices.
    pub replicas: f64,
}

pub struct Pod {
    pub name: String,
    pub namespace: String,
    pub is_ours: bool,
    pub node: Option<String>,
    pub requests: Amounts,
    pub claims: Vec<String>,
    pub has_ended: bool,
    pub is_deleting: bool,
    /// How long it may run on once it is deleted.
    pub grace: Duration,
    /// From its binding until its last container exited, by the times that it states.
    pub ran_for: Option<Duration>,
    /// Whether its deciding container succeeded, once it has an outcome that is its own doing.
    pub succeeded: Option<bool>,
    pub has_failed: bool,
    pub has_timed_out: bool,
    /// It has failed with nobody stopping it.
    pub has_crashed: bool,
    pub submitter: String,
    pub worker: Option<Worker>,
    /// The UID of the job that it is a placeholder for.
    pub stands_for: Option<String>,
    /// Its gang's name and size, if it is someone else's pod.
    pub gang: Option<(String, usize)>,
    pub queue: Option<String>,
    pub may_be_evicted: bool,
    /// It asks for nothing that the checker cannot judge.
    pub is_plain: bool,
    pub reservation: String,
}

#[derive(Clone)]
pub struct Worker {
    pub job: String,
    pub attempt: u64,
    pub rank: u64,
    pub of: usize,
    pub role: Option<String>,
}

/// A sweep's size, and how many of its jobs may be unfinished at once.
#[derive(Clone, Copy)]
pub struct Array {
    pub jobs: usize,
    pub parallel: usize,
}

pub struct Service {
    pub name: String,
    pub job: Option<String>,
}

pub struct Job {
    pub submitter: String,
    pub name: String,
    pub namespace: String,
    /// The role that decides its success, if one does.
    pub deciding_role: Option<String>,
    /// Whether rank 0 alone does.
    pub ends_with_leader: bool,
    /// The jobs that it waits for, each with whether it has to succeed.
    pub after: Vec<(String, bool)>,
    pub array: Option<Array>,
    /// The UID of its sweep, and its index there.
    pub member_of: Option<(String, String)>,
    pub phase: String,
    pub message: String,
    pub attempt: u64,
    pub restarts: u64,
    pub max_restarts: u64,
    pub is_placed: bool,
    pub is_deleting: bool,
    pub is_suspended: bool,
    pub is_preemptible: bool,
    pub has_time_limit: bool,
    /// Its status describes its present spec.
    pub is_answered: bool,
    pub queue: String,
    pub fewest_workers: usize,
    pub requests: Amounts,
    /// It asks for nothing that the checker cannot judge.
    pub is_plain: bool,
    pub reservation: String,
}

pub struct Queue {
    pub name: String,
    pub parent: Option<String>,
    pub guarantee: Amounts,
    pub limit: Amounts,
    pub lending_limit: Amounts,
    pub has_time_limit: bool,
    /// The only namespaces that it admits, if it lists some and has no selector.
    pub namespaces: Option<Vec<String>>,
    /// It takes any job that its amounts allow.
    pub is_open: bool,
}

pub struct Claim {
    pub name: String,
    pub namespace: String,
    pub is_ours: bool,
    pub reserved_for: Vec<String>,
    /// Each device as `pool/name`, with the memory that it takes if the device is shared.
    pub devices: Vec<(String, Option<f64>)>,
}

pub struct Slice {
    pub node: String,
    /// By `pool/name`.
    pub devices: BTreeMap<String, Device>,
    /// By `pool/set/name`.
    pub counters: Amounts,
}

pub struct Device {
    pub memory: f64,
    pub counters: Amounts,
}

impl Job {
    pub fn is_finished(&self) -> bool {
        matches!(&*self.phase, "Succeeded" | "Failed")
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

fn name(object: &Value) -> String {
    text(&object["metadata"]["name"]).into()
}

fn has_only(object: &Value, keys: &str) -> bool {
    fields(object).all(|(key, _)| keys.split(' ').any(|known| known == key))
}

/// What is no quantity counts as nothing.
fn quantity(value: &Value) -> f64 {
    let written = text(value);
    let number = written.trim_end_matches(char::is_alphabetic);
    let suffix = &written[number.len()..];
    let step = |steps: &'static str| (1..).zip(steps.split(' ')).find(|it| it.1 == suffix);
    let scale = (step("Ki Mi Gi Ti Pi Ei").map(|(n, _)| 1024f64.powi(n)))
        .or(step("k M G T P E").map(|(n, _)| 1000f64.powi(n)))
        .or(step("m u n").map(|(n, _)| 1000f64.powi(-n)));
    value.as_f64().or(number.parse().ok()).unwrap_or(0.0) * scale.unwrap_or(1.0)
}

fn amounts(value: &Value) -> Amounts {
    let amounts = fields(value).map(|(name, amount)| (name.clone(), quantity(amount)));
    amounts.collect()
}

pub fn add(sum: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        *sum.entry(name.clone()).or_default() += amount;
    }
}

fn requests(resources: &Value) -> Amounts {
    let mut requests = amounts(&resources["limits"]);
    requests.extend(amounts(&resources["requests"]));
    requests
}

fn job_of(object: &Value) -> Option<String> {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    string(&owners.find(|owner| owner["kind"] == "GpuJob")?["uid"])
}

fn account(account: &Value) -> Fact {
    let spec = &account["spec"];
    let entry = |it: &Value| {
        let seconds =
            |keys: [&str; 2]| keys.iter().map(|key| quantity(&it[key])).sum::<f64>() / 1000.0;
        let (held, lost) = (
            seconds(["guaranteed", "borrowed"]),
            seconds(["lostToPreemption", "lostToFailure"]),
        );
        (
            ["namespace", "user"].map(|key| text(&it[key]).into()),
            [held, lost, quantity(&it["starts"])],
        )
    };
    let until: Timestamp = text(&spec["until"]).parse().expect("a time");
    Fact::Account(Account {
        queue: text(&spec["queue"]).into(),
        until: until.as_duration().unsigned_abs(),
        entries: items(&spec["entries"]).iter().map(entry).collect(),
    })
}

fn node(node: &Value) -> Fact {
    let conditions = items(&node["status"]["conditions"]);
    let ready = (conditions.iter()).any(|it| it["type"] == "Ready" && it["status"] == "True");
    let tainted = !items(&node["spec"]["taints"]).is_empty();
    let is_fault = |it: &Value| {
        ["GpuMemWatch", "KernelDeadlock"].contains(&text(&it["type"])) && it["status"] == "True"
    };
    let is_sick = conditions.iter().any(is_fault);
    let notes = &node["metadata"]["annotations"];
    let is_marked =
        notes["gpucloud.dev/suspect"].is_string() || notes["gpucloud.dev/maintenance"].is_string();
    Fact::Node(Node {
        is_sick,
        name: name(node),
        allocatable: amounts(&node["status"]["allocatable"]),
        ready,
        open: ready && !tainted && !is_sick && !is_marked && node["spec"]["unschedulable"] != true,
        replicas: quantity(&node["metadata"]["labels"]["nvidia.com/gpu.replicas"]).max(1.0),
    })
}

fn pod(pod: &Value) -> Fact {
    let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
    let label = |key: &str| string(&metadata["labels"][format!("gpucloud.dev/{key}")]);
    let note = |key: &str| string(&metadata["annotations"][format!("gpucloud.dev/{key}")]);

    let mut sum = amounts(&spec["overhead"]);
    sum.insert("pods".into(), 1.0);
    let sidecars = items(&spec["initContainers"]).iter();
    let sidecars = sidecars.filter(|it| it["restartPolicy"] == "Always");
    for container in items(&spec["containers"]).iter().chain(sidecars) {
        add(&mut sum, &requests(&container["resources"]));
    }
    for mapping in items(&status["extendedResourceClaimStatus"]["requestMappings"]) {
        sum.remove(text(&mapping["resourceName"]));
    }

    let worker = || {
        let containers = items(&spec["containers"]).iter();
        let mut variables = containers.flat_map(|it| items(&it["env"]));
        let workers = variables.find(|it| it["name"] == "GPUJOB_WORKERS")?;
        Some(Worker {
            job: job_of(pod)?,
            role: label("role"),
            attempt: label("attempt")?.parse().ok()?,
            rank: label("rank")?.parse().ok()?,
            of: text(&workers["value"]).parse().ok()?,
        })
    };
    let gang = || {
        let name = match note("gang-by") {
            Some(key) => string(&metadata["labels"][key]),
            None => label("gang"),
        };
        name.zip(note("gang-size")?.parse().ok())
    };

    let deciding = note("worker-container").unwrap_or_default();
    let exit = (items(&status["containerStatuses"]).iter())
        .find(|it| it["name"] == deciding)
        .and_then(|it| it["state"]["terminated"]["exitCode"].as_i64());
    let reason = text(&status["reason"]);
    let was_rejected = reason.starts_with("OutOf") || reason == "UnexpectedAdmissionError";
    let is_deleting = metadata["deletionTimestamp"].is_string();
    let failed = exit.is_some() || status["phase"] == "Failed";
    let time = |it: &Value| text(it).parse::<Timestamp>().ok();
    let scheduled = (items(&status["conditions"]).iter()).find(|it| it["type"] == "PodScheduled");
    let exits = items(&status["containerStatuses"]).iter();
    let exited = exits
        .filter_map(|it| time(&it["state"]["terminated"]["finishedAt"]))
        .max();
    let times = exited.zip(scheduled.and_then(|it| time(&it["lastTransitionTime"])));
    let claims = items(&spec["resourceClaims"]).iter();
    let narrowing = "affinity nodeSelector resourceClaims schedulingGates volumes";
    Fact::Pod(Pod {
        name: name(pod),
        namespace: text(&metadata["namespace"]).into(),
        is_ours: spec["schedulerName"] == "gpujob",
        node: string(&spec["nodeName"]),
        requests: sum,
        claims: (claims.filter_map(|it| string(&it["resourceClaimName"]))).collect(),
        has_ended: matches!(text(&status["phase"]), "Succeeded" | "Failed"),
        is_deleting,
        ran_for: times.map(|(end, start)| end.duration_since(start).try_into().unwrap_or_default()),
        grace: Duration::from_secs(metadata["deletionGracePeriodSeconds"].as_u64().unwrap_or(0)),
        succeeded: match exit == Some(0) || status["phase"] == "Succeeded" {
            true => Some(true),
            false => (failed && !is_deleting && !was_rejected).then_some(false),
        },
        has_failed: status["phase"] == "Failed",
        has_timed_out: reason == "DeadlineExceeded",
        has_crashed: exit.is_some_and(|it| it != 0) && !is_deleting && reason.is_empty(),
        submitter: text(&metadata["annotations"]["submitter.gpucloud.dev/pod"]).into(),
        worker: worker(),
        stands_for: label("stands-for"),
        gang: gang(),
        queue: label("queue"),
        may_be_evicted: note("preemptible").is_some_and(|it| it == "true")
            || metadata["ownerReferences"][0].is_object(),
        is_plain: narrowing.split(' ').all(|field| spec[field].is_null())
            && note("topology-required").is_none()
            && note("preemptible").is_none_or(|it| it == "true"),
        reservation: note("reservation").unwrap_or_default(),
    })
}

fn service(service: &Value) -> Fact {
    Fact::Service(Service {
        name: name(service),
        job: job_of(service),
    })
}

fn job(job: &Value) -> Fact {
    let (metadata, spec, status) = (&job["metadata"], &job["spec"], &job["status"]);
    let count = |value: &Value, default| value.as_u64().unwrap_or(default);
    let mut requests = requests(&spec["resources"]);
    requests.insert("pods".into(), 1.0);
    requests.insert(GPU.into(), count(&spec["gpus"], 1) as f64);
    let understood = "image command args env resources gpus workers minWorkers queue priority \
        preemptible timeLimit maxRestarts suspend ttlAfterFinished framework template after onTimeLimit";
    let must_succeed = |it: &Value| it["on"] != "Finished" && it["true"] != "Finished";
    let after = items(&spec["after"]).iter();
    let array = spec.get("array").map(|array| {
        let length = |range: &str| {
            let (range, step) = range.split_once(':').unwrap_or((range, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let [first, last, step] = [first, last, step].map(|it| it.parse::<usize>().ok());
            Some(last?.checked_sub(first?)?.checked_div(step?)? + 1)
        };
        Array {
            jobs: text(&array["indexes"]).split(',').filter_map(length).sum(),
            parallel: count(&array["parallel"], u64::MAX) as usize,
        }
    });
    let launcher = (spec["framework"] == "MPI").then(|| "launcher".into());
    Fact::Job(Job {
        submitter: text(&metadata["annotations"]["submitter.gpucloud.dev/gpujob"]).into(),
        namespace: text(&metadata["namespace"]).into(),
        deciding_role: launcher.or(string(&spec["completesWith"])),
        ends_with_leader: spec["framework"] == "Ray",
        after: (after.map(|it| (text(&it["job"]).into(), must_succeed(it)))).collect(),
        array,
        member_of: job_of(job).zip(string(&metadata["labels"]["gpucloud.dev/index"])),
        name: name(job),
        phase: text(&status["phase"]).into(),
        message: text(&status["message"]).into(),
        attempt: count(&status["attempt"], 0),
        restarts: count(&status["restarts"], 0),
        max_restarts: count(&spec["maxRestarts"], 3),
        is_placed: status["placement"].is_string(),
        is_deleting: metadata["deletionTimestamp"].is_string(),
        is_suspended: spec["suspend"] == true,
        is_preemptible: spec["preemptible"] != false,
        has_time_limit: spec["timeLimit"].is_string(),
        is_answered: status["observedGeneration"] == metadata["generation"],
        queue: (string(&spec["queue"]).or(string(&status["queue"]))).unwrap_or("default".into()),
        fewest_workers: count(&spec["minWorkers"], count(&spec["workers"], 1)) as usize,
        requests,
        is_plain: has_only(spec, understood)
            && spec["framework"] != "MPI"
            && has_only(&spec["template"]["spec"], "terminationGracePeriodSeconds")
            && items(&status["failedNodes"])
                .iter()
                .all(|it| it["avoided"] != true),
        reservation: text(&status["reservation"]).into(),
    })
}

fn queue(queue: &Value) -> Fact {
    let spec = &queue["spec"];
    let understood = "parent guarantee limit lendingLimit weight minRuntime suspend";
    Fact::Queue(Queue {
        name: name(queue),
        parent: string(&spec["parent"]),
        guarantee: amounts(&spec["guarantee"]),
        limit: amounts(&spec["limit"]),
        lending_limit: amounts(&spec["lendingLimit"]),
        has_time_limit: spec["maxTimeLimit"].is_string(),
        namespaces: (spec["namespaces"].is_array() && spec["namespaceSelector"].is_null()).then(
            || {
                items(&spec["namespaces"])
                    .iter()
                    .filter_map(string)
                    .collect()
            },
        ),
        is_open: has_only(spec, understood) && spec["suspend"] != true,
    })
}

fn claim(claim: &Value) -> Fact {
    let device = |result: &Value| {
        let name = format!("{}/{}", text(&result["pool"]), text(&result["device"]));
        let memory = &result["consumedCapacity"]["memory"];
        (name, (!memory.is_null()).then(|| quantity(memory)))
    };
    let results = items(&claim["status"]["allocation"]["devices"]["results"]);
    let users = items(&claim["status"]["reservedFor"]).iter();
    Fact::Claim(Claim {
        name: name(claim),
        namespace: text(&claim["metadata"]["namespace"]).into(),
        is_ours: claim["metadata"]["labels"]["gpucloud.dev/job-uid"].is_string(),
        reserved_for: users.filter_map(|it| string(&it["uid"])).collect(),
        devices: results.iter().map(device).collect(),
    })
}

fn slice(slice: &Value) -> Fact {
    let (spec, pool) = (&slice["spec"], text(&slice["spec"]["pool"]["name"]));
    let counters = |sets: &Value, key: &str| {
        let mut all = Amounts::new();
        for set in items(sets) {
            for (name, counter) in fields(&set["counters"]) {
                let name = format!("{pool}/{}/{name}", text(&set[key]));
                all.insert(name, quantity(&counter["value"]));
            }
        }
        all
    };
    let device = |device: &Value| {
        let facts = Device {
            memory: quantity(&device["capacity"]["memory"]["value"]),
            counters: counters(&device["consumesCounters"], "counterSet"),
        };
        (format!("{pool}/{}", text(&device["name"])), facts)
    };
    Fact::Slice(Slice {
        node: text(&spec["nodeName"]).into(),
        devices: items(&spec["devices"]).iter().map(device).collect(),
        counters: counters(&spec["sharedCounters"], "name"),
    })
}
