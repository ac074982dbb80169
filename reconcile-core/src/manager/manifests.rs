//! The objects that a cluster needs before the program runs, worked out from its manager.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::Manager;
use crate::definitions::Crd;
use crate::names::dns_label;
use crate::permissions::{self, Permission};

/// What [`Manager::manifests`] gives. It prints as YAML, for `kubectl apply -f -`.
#[derive(Clone, Debug)]
pub struct Manifests(Vec<Value>);

impl Manifests {
    /// The objects, in the order in which to create them.
    pub fn objects(&self) -> &[Value] {
        &self.0
    }
}

impl fmt::Display for Manifests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|object| {
            let yaml = serde_saphyr::to_string(object).map_err(|_| fmt::Error)?;
            write!(f, "---\n{yaml}")
        })
    }
}

impl Manager {
    /// Declares requests that the manager cannot know of, for [`permissions`](Self::permissions): those
    /// that reconcilers make through the client, and the informers of submanagers.
    pub fn allow(&mut self, permissions: impl IntoIterator<Item = Permission>) {
        self.permissions.extend(permissions);
    }

    /// The least RBAC rules under which it runs, by namespace, with those for the whole cluster under
    /// `None`.
    ///
    /// They cover its informers, [children](Self::children), finalizers,
    /// [statuses](crate::Controller::sets_status), Events, election, [definitions](Self::install) and
    /// webhooks, and what has been [allowed](Self::allow).
    pub fn permissions(&self) -> BTreeMap<Option<String>, Vec<PolicyRule>> {
        let mut all = self.permissions.clone();
        for informer in self.informers.lock().iter().map(|it| &it.informer) {
            all.push(Permission::within(informer, ["list", "watch"]));
            let events = Permission::of::<Event>(["create", "patch"]);
            all.push(match informer.namespaces() {
                _ if !informer.resource.namespaced => events.namespaces(["default"]),
                Some(namespaces) => events.namespaces(namespaces),
                None => events,
            });
        }
        if let Some(election) = &self.election {
            let lease = &election.lease;
            all.push(Permission::of::<Lease>(["create"]).namespaces(lease.namespace()));
            let own = Permission::of::<Lease>(["get", "update"]).named(lease.name());
            all.push(own.namespaces(lease.namespace()));
        }
        for name in self.definitions.iter().flat_map(|it| &it.metadata.name) {
            all.push(Permission::of::<Crd>(["create", "get", "patch"]).named(name));
        }
        #[cfg(feature = "webhooks")]
        all.extend(self.webhooks.iter().flat_map(|it| it.permissions()));
        permissions::rules(&all)
    }

    /// Its definitions, a ServiceAccount of its name in `namespace`, and roles that give that account
    /// its [permissions](Self::permissions). With webhooks, also their configurations, empty until it
    /// runs, so that deleting the manifests removes them.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # use reconcile_core::{Manager, Watch};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let manager = Manager::offline("greeter");
    /// manager.informer::<ConfigMap>(Watch::all());
    /// print!("{}", manager.manifests("greeter-system"));
    /// # }
    /// ```
    pub fn manifests(&self, namespace: &str) -> Manifests {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let mut objects: Vec<Value> = self.definitions.iter().map(|it| json!(it)).collect();
        #[cfg(feature = "webhooks")]
        if let Some(webhooks) = &self.webhooks {
            webhooks.complete_manifests(&mut objects);
        }
        let name = dns_label(&self.name, "operator");
        let account = json!({"name": name, "namespace": namespace});
        objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
        for (scope, rules) in self.permissions() {
            let (kind, metadata) = match scope {
                Some(scope) => ("Role", json!({"name": name, "namespace": scope})),
                None => ("ClusterRole", json!({"name": name})),
            };
            let api_version = format!("{RBAC}/v1");
            objects.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}));
            objects.push(json!({
                "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
            }));
        }
        Manifests(objects)
    }
}
