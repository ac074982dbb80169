//! Installs CustomResourceDefinitions, and waits until they are served.

use std::fmt;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_client::Client;
use serde_json::{Value, json};

use crate::error::describe;
use crate::key::Key;
use crate::wire::{self, ResourceType};

pub(crate) type Crd = CustomResourceDefinition;

const POLL: Duration = Duration::from_millis(50);

/// Why a step of a manager's start failed.
pub(crate) struct Setback {
    message: String,
    pub may_pass: bool,
    /// Another replica has written the object since it was read.
    pub is_conflict: bool,
}

impl Setback {
    pub fn lasting(message: String) -> Self {
        Self {
            message,
            may_pass: false,
            is_conflict: false,
        }
    }

    #[cfg(feature = "webhooks")]
    pub fn passing(message: String) -> Self {
        Self {
            may_pass: true,
            ..Self::lasting(message)
        }
    }

    /// `doing` is like `apply Secret web/tls`.
    pub fn of(doing: &str, error: &kube_client::Error) -> Self {
        let code = match error {
            kube_client::Error::Api(status) => status.code,
            _ => 0,
        };
        let remedy = match code {
            403 => "; grant the role that `Manager::manifests` prints",
            _ => "",
        };
        Self {
            message: format!("cannot {doing}: {}{remedy}", describe(error)),
            // A role that is applied together with the program may take a moment to count.
            may_pass: !matches!(code, 400 | 422),
            is_conflict: code == 409,
        }
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

pub(crate) fn path(name: &str) -> String {
    ResourceType::of::<Crd>().object_path(&Key::cluster(name))
}

pub(crate) async fn install(
    client: &Client,
    field_manager: &str,
    definitions: &[Crd],
) -> Result<(), Setback> {
    for definition in definitions {
        let name = definition.metadata.name.as_deref().unwrap_or_default();
        let failed = |error| Setback::of(&format!("install the definition {name}"), &error);
        let path = path(name);
        let mut stored = (wire::apply(client, &path, field_manager, &json!(definition)).await)
            .map_err(failed)?;
        while condition(&stored, "Established")["status"] != "True" {
            let names = condition(&stored, "NamesAccepted");
            if names["status"] == "False" {
                let why = names["message"].as_str().unwrap_or_default();
                let message =
                    format!("the definition {name} is not served: {why}; rename its kind");
                return Err(Setback::lasting(message));
            }
            tokio::time::sleep(POLL).await;
            stored = wire::get(client, &path)
                .await
                .map_err(failed)?
                .unwrap_or_default();
        }
    }
    Ok(())
}

fn condition<'a>(definition: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = definition["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|it| it["type"] == kind)
        .unwrap_or(&Value::Null)
}
