//! What a program may do in the cluster, and the least RBAC rules that allow it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube_client::Resource;

use crate::informer::Untyped;

/// Verbs on one resource, for [`Manager::allow`](crate::Manager::allow).
///
/// ```
/// # use k8s_openapi::api::core::v1::{Pod, Secret};
/// # use reconcile_core::Permission;
/// Permission::of::<Pod>(["create"]).subresource("eviction");
/// Permission::of::<Secret>(["get"]).namespaces(["web"]).named("license");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Permission {
    group: String,
    resource: String,
    verbs: Vec<&'static str>,
    /// `None` stands for all.
    namespaces: Option<Vec<String>>,
    name: Option<String>,
}

impl Permission {
    /// These verbs on every `K`.
    pub fn of<K: Resource<DynamicType = ()>>(
        verbs: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        Self::new(&K::group(&()), &K::plural(&()), verbs)
    }

    /// These verbs on a resource that has no Rust type, named by its group and its plural.
    pub fn new(group: &str, plural: &str, verbs: impl IntoIterator<Item = &'static str>) -> Self {
        Self {
            group: group.into(),
            resource: plural.into(),
            verbs: verbs.into_iter().collect(),
            namespaces: None,
            name: None,
        }
    }

    /// What [`apply_owned`](crate::apply_owned) needs to give `O`s children of type `K`.
    pub fn to_apply_owned<O, K>() -> [Self; 2]
    where
        O: Resource<DynamicType = ()>,
        K: Resource<DynamicType = ()>,
    {
        let writes = Self::of::<K>(["create", "patch"]);
        [writes.to_block_deletion_of::<O>(), writes]
    }

    pub(crate) fn within(
        informer: &Untyped,
        verbs: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        let api = &informer.resource.api;
        Self {
            namespaces: informer.namespaces(),
            ..Self::new(&api.group, &api.plural, verbs)
        }
    }

    /// What some clusters, such as OpenShift, ask of whoever sets `blockOwnerDeletion` on these.
    pub(crate) fn to_block_deletion_of<O: Resource<DynamicType = ()>>(&self) -> Self {
        Self {
            namespaces: self.namespaces.clone(),
            ..Self::of::<O>(["update"]).subresource("finalizers")
        }
    }

    /// On this subresource instead, such as `status` or `scale`.
    pub fn subresource(mut self, name: &str) -> Self {
        self.resource = format!("{}/{name}", self.resource);
        self
    }

    /// Only in these namespaces.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.namespaces = Some(namespaces.into_iter().map(Into::into).collect());
        self
    }

    /// Only on the object of this name. Kubernetes then allows no `list`, and a creation only by apply.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }
}

/// One verb on one resource. `None` stands for every namespace, and for every name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Grant<'a> {
    namespace: Option<&'a str>,
    group: &'a str,
    resource: &'a str,
    name: Option<&'a str>,
    verb: &'a str,
}

/// The rules by namespace, under `None` those for the whole cluster. No rule repeats a wider one.
pub(crate) fn rules(permissions: &[Permission]) -> BTreeMap<Option<String>, Vec<PolicyRule>> {
    let mut grants = BTreeSet::new();
    for it in permissions {
        let namespaces = match &it.namespaces {
            Some(names) => names.iter().map(|it| Some(&**it)).collect(),
            None => vec![None],
        };
        for namespace in namespaces {
            let (group, resource, name) = (&*it.group, &*it.resource, it.name.as_deref());
            grants.extend(it.verbs.iter().map(|verb| Grant {
                namespace,
                group,
                resource,
                name,
                verb,
            }));
        }
    }
    let is_implied = |it: &Grant<'_>| {
        let wider = [(None, None), (None, it.name), (it.namespace, None)];
        let wider = wider.map(|(namespace, name)| Grant {
            namespace,
            name,
            ..*it
        });
        wider
            .iter()
            .any(|wider| wider != it && grants.contains(wider))
    };
    let mut verbs = BTreeMap::<_, Vec<String>>::new();
    for it in grants.iter().filter(|it| !is_implied(it)) {
        verbs
            .entry((it.namespace, it.group, it.resource, it.name))
            .or_default()
            .push(it.verb.into());
    }
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for ((namespace, group, resource, name), verbs) in verbs {
        rules
            .entry(namespace.map(String::from))
            .or_default()
            .push(PolicyRule {
                api_groups: Some(vec![group.into()]),
                resources: Some(vec![resource.into()]),
                resource_names: name.map(|name| vec![name.into()]),
                verbs,
                ..PolicyRule::default()
            });
    }
    rules
}
