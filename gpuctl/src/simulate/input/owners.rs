//! Reads the objects that own pods or give them their terms, and expands those that have no pods yet.

use std::collections::{BTreeSet, HashMap, HashSet};

use gpu_scheduler::workloads::owners::{
    Expansion, Family, Found, Kind, Lineage, Objects, Owner, Purpose,
};
use gpu_types::cluster::Pod;
use gpu_types::manifest::{Document, Error};
use serde::Deserialize;
use serde_json::{Value, json};

use super::gangs::{Member, Origin};
use super::script::{self, JOB_SCRIPT, JobScript};
use super::{Reader, metadata, namespace};

/// A kind's name, a namespace and a name.
type Key = (&'static str, String, String);

fn key(kind: &Kind, namespace: &str, name: &str) -> Key {
    (kind.name, namespace.into(), name.into())
}

struct Entry {
    kind: &'static Kind,
    owner: Owner,
    /// Set for one that may be expanded. A snapshot's owners have all the pods that they need.
    manifest: Option<Origin>,
}

#[derive(Default)]
pub(super) struct Owners {
    pub objects: Objects,
    /// In file order, until they go into `objects`.
    entries: Vec<Entry>,
    scripts: HashMap<Key, JobScript>,
    /// Kubeflow Trainer's runtimes, by namespace and name. Those of the cluster have no namespace.
    runtimes: HashMap<(String, String), Document>,
    /// A pod of each controller that has some in the input, by the controller's UID and name.
    pods: HashMap<(String, String, String), Pod>,
}

impl Owners {
    /// Notes that a pod's owners are not to be expanded, whatever becomes of the pod.
    pub fn note_pod(&mut self, pod: &Pod) {
        if pod.owner.is_none() && Family::of(pod).is_none() {
            return;
        }
        let of = pod
            .owner
            .as_deref()
            .map(|it| (it.uid.clone(), it.name.clone()));
        let (uid, name) = of.unwrap_or_else(|| (pod.uid.clone(), pod.name.clone()));
        (self.pods.entry((pod.namespace.clone(), uid, name))).or_insert_with(|| pod.clone());
    }

    /// The script of the highest owner that has one.
    pub fn script(&self, lineage: &Lineage) -> JobScript {
        let mut owners = lineage.owners.iter().rev();
        let of = |it: &Found| {
            self.scripts
                .get(&key(it.kind, &it.owner.namespace, &it.owner.name))
        };
        owners.find_map(of).copied().unwrap_or_default()
    }

    /// Gives an owner that was written by hand, or that replaces a snapshot's, the UID that it is known by.
    fn fill_uids(&mut self) {
        let of_pods = self.pods.values().filter_map(|pod| {
            let it = pod.owner.as_deref()?;
            let kind = Kind::of(&it.api_version, &it.kind)?;
            Some((key(kind, &pod.namespace, &it.name), it.uid.clone()))
        });
        let of_owners = self.entries.iter().filter_map(|Entry { owner, .. }| {
            let it = owner.controller.as_deref()?;
            let kind = Kind::of(&it.api_version, &it.kind)?;
            Some((key(kind, &owner.namespace, &it.name), it.uid.clone()))
        });
        let mut uids = HashMap::new();
        for (key, uid) in of_pods.chain(of_owners) {
            // Of several, the choice must not depend on the order of a hash map.
            let known = uids.entry(key).or_insert_with(String::new);
            *known = uid.max(std::mem::take(known));
        }
        for Entry { kind, owner, .. } in
            self.entries.iter_mut().filter(|it| it.owner.uid.is_empty())
        {
            owner.uid = uids
                .remove(&key(kind, &owner.namespace, &owner.name))
                .unwrap_or_default();
        }
    }

    fn runtime(&self, object: &Value, namespace: &str) -> Option<Value> {
        let reference = &object["spec"]["runtimeRef"];
        let namespace = if reference["kind"] == "TrainingRuntime" {
            namespace
        } else {
            ""
        };
        self.runtimes
            .get(&(namespace.into(), reference["name"].as_str()?.into()))
            .map(without_nulls)
    }
}

pub(super) fn add(
    reader: &mut Reader,
    document: &Document,
    kind: &'static Kind,
) -> Result<(), Error> {
    let makes_pods = [Purpose::Work, Purpose::Service, Purpose::Schedule].contains(&kind.purpose);
    let script = match makes_pods {
        true => script::read(document, JOB_SCRIPT)?,
        false => Default::default(),
    };
    let number = reader.owners.entries.len() + 1;
    let name = match (
        super::manifests::name(document),
        metadata(document, "generateName"),
    ) {
        (Err(_), Some(prefix)) => format!("{prefix}{number}"),
        (name, _) => name?.to_owned(),
    };
    let namespace = if kind.is_namespaced() {
        namespace(document)
    } else {
        ""
    };
    let object = named(document, namespace, &name);
    let owner =
        Owner::deserialize(&object).map_err(|why| unreadable(document, &why.to_string()))?;
    let registered = reader.register(kind.name, format!("{namespace}/{name}"));
    registered.map_err(|why| document.error("", why))?;
    if script != JobScript::default() {
        reader
            .owners
            .scripts
            .insert(key(kind, namespace, &name), script);
    }
    let manifest = (makes_pods && !reader.in_snapshot).then(|| Origin::of(reader, document));
    reader.owners.entries.push(Entry {
        kind,
        owner,
        manifest,
    });
    Ok(())
}

pub(super) fn add_runtime(reader: &mut Reader, document: &Document) -> Result<(), Error> {
    let namespace = if document.kind() == "TrainingRuntime" {
        namespace(document)
    } else {
        ""
    };
    let name = super::manifests::name(document)?;
    let registered = reader.register("training runtime", format!("{namespace}/{name}"));
    registered.map_err(|why| document.error("", why))?;
    reader
        .owners
        .runtimes
        .insert((namespace.into(), name.into()), document.compact());
    Ok(())
}

fn named(document: &Document, namespace: &str, name: &str) -> Value {
    let mut object = without_nulls(document);
    (object["metadata"]["name"], object["metadata"]["namespace"]) = (json!(name), json!(namespace));
    object
}

/// The object as an API server stores it, which drops the fields that are left empty.
fn without_nulls(document: &Document) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|_, field| {
                prune(field);
                !field.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    let mut object = document.compact().value().clone();
    prune(&mut object);
    object
}

/// The position in a reader's error is of a part of the object as JSON, and would mislead.
fn unreadable(document: &Document, why: &str) -> Error {
    let why = why.split(" at line ").next().unwrap_or(why);
    match why.starts_with("invalid type: string") && why.ends_with("32") {
        true => document.error("", format!("{why}: write a whole number, without quotes")),
        false => document.error("", why),
    }
}

/// Whether pods name an owner, or a child of its that the input lacks. `families` holds each pod's
/// namespace and family, and `keys` the input's owners.
fn is_named_by_pods(
    kind: &'static Kind,
    owner: &Owner,
    families: &BTreeSet<(String, String)>,
    keys: &HashSet<Key>,
) -> bool {
    // A child is named after its owner, with a suffix that its controller chooses.
    let (child, is_suffix): (_, fn(&str) -> bool) = match kind {
        _ if kind == Kind::CRON_JOB => (Kind::JOB, |it| {
            it.strip_prefix('-')
                .is_some_and(|it| it.parse::<u64>().is_ok())
        }),
        _ if kind == Kind::RAY_JOB || kind == Kind::RAY_SERVICE => (Kind::RAY_CLUSTER, |it| {
            // Older versions of KubeRay put a word before the five random characters.
            let random = it
                .strip_prefix("-raycluster")
                .unwrap_or(it)
                .strip_prefix('-');
            random.is_some_and(|it| it.len() == 5 && !it.contains(['a', 'e', 'i', 'o', 'u', '-']))
        }),
        _ if kind == Kind::TRAIN_JOB => (Kind::JOB_SET, str::is_empty),
        _ => (kind, |it| it.is_empty() || it.starts_with('#')),
    };
    let start = (
        owner.namespace.clone(),
        Family::new(child, &owner.name).key(),
    );
    let later = families
        .range(start.clone()..)
        .take_while(|it| it.0 == start.0);
    later
        .map_while(|it| it.1.strip_prefix(&start.1))
        .any(|rest| {
            let is_in_input = || {
                keys.contains(&key(
                    child,
                    &owner.namespace,
                    &format!("{}{rest}", owner.name),
                ))
            };
            is_suffix(rest) && (child == kind || !is_in_input())
        })
}

/// Completes [`Owners::objects`], and adds the pods of each manifest that has none in the input.
pub(super) fn finish(reader: &mut Reader) -> Result<(), Error> {
    let owners = &mut reader.owners;
    owners.fill_uids();
    let queues = reader.scenario.queues.iter();
    owners.objects.queues = queues.filter_map(|it| it.metadata.name.clone()).collect();
    let entries = std::mem::take(&mut owners.entries);
    let keys = HashSet::<Key>::from_iter(
        entries
            .iter()
            .map(|it| key(it.kind, &it.owner.namespace, &it.owner.name)),
    );
    entries
        .iter()
        .for_each(|it| owners.objects.insert(it.kind, it.owner.clone()));
    let with_pods =
        (owners.pods.values()).flat_map(|pod| Lineage::of_owners(pod, &owners.objects).owners);
    let with_pods = HashSet::<Key>::from_iter(
        with_pods.map(|it| key(it.kind, &it.owner.namespace, &it.owner.name)),
    );

    let family = |pod: &Pod| Some((pod.namespace.clone(), Family::of(pod)?.key()));
    let families = BTreeSet::from_iter(owners.pods.values().filter_map(family));

    let mut made = 0;
    for Entry {
        kind,
        owner,
        manifest,
    } in entries
    {
        // The leader pods of a LeaderWorkerSet own its workers' StatefulSets.
        let is_part = owner.controller.iter().any(|it| {
            let above = Kind::of(&it.api_version, &it.kind)
                .map(|kind| key(kind, &owner.namespace, &it.name));
            it.kind == "Pod" || above.is_some_and(|it| keys.contains(&it))
        });
        let has_pods = with_pods.contains(&key(kind, &owner.namespace, &owner.name))
            || is_named_by_pods(kind, &owner, &families, &keys);
        let Some(origin) = manifest.filter(|_| !is_part && !has_pods) else {
            continue;
        };
        if owner.finished {
            reader.pass_over(&format!("{} that has finished", kind.kind));
            continue;
        }
        let mut object = named(&origin.document, &owner.namespace, &owner.name);
        object["metadata"]["uid"] = json!(owner.uid);
        let runtime = reader.owners.runtime(&object, &owner.namespace);
        let expansion = Expansion::of(kind, &object, runtime.as_ref())
            .map_err(|why| unreadable(&origin.document, &why))?;
        if let Some(why) = &expansion.unknown {
            reader.pass_over(&format!("{}/{} ({why})", kind.name, owner.name));
        } else if expansion.rounds.is_empty() {
            reader.pass_over(&format!("{} that gives no pods to simulate", kind.name));
        }
        made += expansion.rounds.iter().map(Vec::len).sum::<usize>();
        if made as u64 > Expansion::MAX_PODS {
            let why = format!(
                "the manifests make more than {} pods in all: simulate fewer",
                Expansion::MAX_PODS
            );
            return Err(origin.document.error("", why));
        }
        let title = expansion.owners[0].to_string();
        for Found { kind, owner } in expansion.owners {
            reader.owners.objects.insert(kind, Owner::clone(&owner));
        }
        let origin = std::rc::Rc::new(Origin {
            manifest: Some(title),
            ..origin
        });
        for (round, pods) in expansion.rounds.into_iter().enumerate() {
            reader
                .count_workers(pods.len() as u64)
                .map_err(|why| origin.document.error("", why))?;
            let member = |pod| Member {
                pod,
                round,
                script: Default::default(),
                origin: origin.clone(),
            };
            reader.members.extend(pods.into_iter().map(member));
        }
    }
    Ok(())
}
