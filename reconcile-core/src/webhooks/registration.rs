//! The objects through which the API server knows of the webhooks, and whom they trust.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube_client::core::{Expression, Selector};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Address, Hook, Webhooks};
use crate::definitions;

pub(super) const GROUP: &str = "admissionregistration.k8s.io";

/// One object that holds a `caBundle`.
pub(super) struct Registration {
    pub name: String,
    /// `None` for a definition.
    pub configuration_kind: Option<&'static str>,
    /// Its `webhooks`, or its `spec.conversion`, without any `caBundle`.
    pub wanted: Value,
}

impl Webhooks {
    /// Each hook's name, which is also its path.
    pub(super) fn hook_names(&self) -> Vec<String> {
        let name = |(at, hook): (usize, &Hook)| {
            let is_like = |it: &&Hook| it.mutates == hook.mutates && it.resource == hook.resource;
            let verb = if hook.mutates { "mutate" } else { "validate" };
            let verb = match self.hooks[..at].iter().filter(is_like).count() {
                0 => verb.to_owned(),
                earlier => format!("{verb}-{}", earlier + 1),
            };
            let resource = &hook.resource;
            let name = format!(
                "{verb}.{}.{}.{}",
                resource.plural, resource.version, resource.group
            );
            name.trim_end_matches('.').to_owned()
        };
        self.hooks.iter().enumerate().map(name).collect()
    }

    /// Both configurations, also one with no webhook, which an earlier version may have had some in.
    pub(super) fn registrations(&self, name: &str) -> Vec<Registration> {
        let kinds = [
            (true, "MutatingWebhookConfiguration"),
            (false, "ValidatingWebhookConfiguration"),
        ];
        let configurations = kinds.map(|(mutates, kind)| {
            let hooks = self.hooks.iter().zip(self.hook_names());
            let hooks = hooks.filter(|(hook, _)| hook.mutates == mutates);
            Registration {
                name: format!("{name}.{}", self.namespace),
                configuration_kind: Some(kind),
                wanted: hooks
                    .map(|(hook, name)| self.describe(hook, &name))
                    .collect(),
            }
        });
        let conversions = self.converters.iter().map(|converter| {
            let client = self.client_config(&format!("convert.{}", converter.name));
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
            Registration {
                name: converter.name.clone(),
                configuration_kind: None,
                wanted: json!({"strategy": "Webhook", "webhook": webhook}),
            }
        });
        configurations.into_iter().chain(conversions).collect()
    }

    fn describe(&self, hook: &Hook, name: &str) -> Value {
        let resources = || [&hook.resource].into_iter().chain(&hook.others);
        let rules = resources().map(|it| {
            json!({
                "apiGroups": [it.group], "apiVersions": [it.version],
                "resources": [it.plural], "operations": hook.operations,
            })
        });
        let is_built_in =
            resources().any(|it| !it.group.contains('.') || it.group.ends_with(".k8s.io"));
        let usual = || match is_built_in {
            true => {
                let spared = [self.namespace.clone(), "kube-system".into()].into();
                Expression::NotIn("kubernetes.io/metadata.name".into(), spared).into()
            }
            false => Selector::default(),
        };
        let mut webhook = json!({
            "name": name,
            "clientConfig": self.client_config(name),
            "rules": Value::from_iter(rules),
            "namespaceSelector": LabelSelector::from(hook.namespaces.clone().unwrap_or_else(usual)),
            "objectSelector": LabelSelector::from(hook.objects.clone()),
            "failurePolicy": if hook.fails_open { "Ignore" } else { "Fail" },
            "matchPolicy": "Equivalent",
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": hook.timeout.as_secs(),
            "admissionReviewVersions": ["v1"],
        });
        if !hook.conditions.is_empty() {
            let named = |(at, it)| json!({"name": format!("condition-{at}"), "expression": it});
            webhook["matchConditions"] = (1..).zip(&hook.conditions).map(named).collect();
        }
        if hook.runs_again {
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        webhook
    }

    fn client_config(&self, name: &str) -> Value {
        match &self.address {
            Address::Url(url) => json!({"url": format!("{url}/{name}")}),
            Address::Service(service) => json!({"service": {
                "namespace": self.namespace, "name": service, "path": format!("/{name}"), "port": 443,
            }}),
        }
    }
}

impl Registration {
    pub fn plural(&self) -> String {
        let kind = self
            .configuration_kind
            .unwrap_or("CustomResourceDefinition");
        format!("{}s", kind.to_lowercase())
    }

    pub fn path(&self) -> String {
        match self.configuration_kind {
            Some(_) => format!("/apis/{GROUP}/v1/{}/{}", self.plural(), self.name),
            None => definitions::path(&self.name),
        }
    }

    /// A configuration with no webhooks.
    pub fn bare(&self) -> Value {
        let api_version = format!("{GROUP}/v1");
        json!({"apiVersion": api_version, "kind": self.configuration_kind, "metadata": {"name": self.name}})
    }

    /// What is wanted, with `bundle` wherever one belongs.
    pub fn wanted_with(&self, bundle: Option<&str>) -> Value {
        let mut wanted = self.wanted.clone();
        let webhooks: Vec<_> = match &mut wanted {
            Value::Array(webhooks) => webhooks.iter_mut().collect(),
            conversion => vec![&mut conversion["webhook"]],
        };
        for (webhook, bundle) in webhooks.into_iter().zip(bundle.into_iter().cycle()) {
            webhook["clientConfig"]["caBundle"] = json!(ByteString(bundle.into()));
        }
        wanted
    }

    /// Whether a stored configuration has the webhooks of another version of the program.
    pub fn has_other_webhooks(&self, stored: Option<&Value>) -> bool {
        let names = |webhooks: &Value| {
            let webhooks = webhooks.as_array().into_iter().flatten();
            BTreeSet::from_iter(webhooks.map(|it| it["name"].to_string()))
        };
        stored.is_some_and(|it| names(&it["webhooks"]) != names(&self.wanted))
    }

    /// What each of a stored object's webhooks trusts, as PEM.
    pub fn bundles(&self, stored: &Value) -> Vec<String> {
        let webhooks = match self.configuration_kind {
            Some(_) => stored["webhooks"]
                .as_array()
                .into_iter()
                .flatten()
                .collect(),
            None => vec![&stored["spec"]["conversion"]["webhook"]],
        };
        let bundle = |webhook: &Value| {
            let bundle = ByteString::deserialize(&webhook["clientConfig"]["caBundle"]);
            String::from_utf8(bundle.unwrap_or_default().0).unwrap_or_default()
        };
        webhooks.into_iter().map(bundle).collect()
    }
}

/// A bundle that trusts `newest`. Unless `old` does, that is `newest`, and whatever a replica may still
/// be serving: this one's own, and the one that was the newest before.
pub(super) fn bundle_trusting(newest: &str, serving: Option<&str>, old: &str) -> String {
    const END: &str = "-----END CERTIFICATE-----";
    if old.contains(newest.trim()) {
        return old.into();
    }
    let before = old
        .split_inclusive(END)
        .next()
        .filter(|it| it.ends_with(END));
    let mut bundle = String::new();
    for trust in [Some(newest), serving, before]
        .into_iter()
        .flatten()
        .map(str::trim)
    {
        if !bundle.contains(trust) {
            bundle.extend([trust, "\n"]);
        }
    }
    bundle
}
