//! Keeps the API server trusting the certificate that is served, through every renewal.
//!
//! Each replica does this by itself, and two rules keep them from harming one another. The objects that
//! hold bundles are read before the certificate and written only if unchanged, so a replica that is
//! behind cannot put back an older bundle. And a certificate is served only one look after it was
//! found trusted everywhere, by when every API server has seen that too.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use kube_client::Client;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Server;
use super::certificate::{Applicant, Certificate};
use super::registration::{Registration, bundle_trusting};
use crate::definitions::{self, Crd, Setback};
use crate::wire::{self, CREATE_ONLY, JSON_PATCH, MERGE_PATCH, call};

/// How long a starting replica gives the API server to notice a bundle that it has written.
const NOTICE: Duration = Duration::from_secs(1);

/// After so many looks at a configuration with other webhooks than ours, the update that wrote it is
/// taken to have been rolled back.
const LOOKS_AT_OTHERS: u32 = 30;

pub(crate) struct Keeper {
    server: Arc<Server>,
    client: Client,
    serving: Option<Certificate>,
    /// What the last look found or made trusted everywhere.
    trusted: Option<String>,
    /// How many looks in a row have found other webhooks than ours.
    looks_at_others: u32,
}

impl Server {
    /// Gets a certificate, registers the webhooks, and installs `definitions`, each converted one
    /// together with its conversion.
    pub async fn start(
        self: &Arc<Self>,
        client: &Client,
        definitions: &[Crd],
    ) -> Result<Keeper, Setback> {
        let mut keeper = Keeper {
            server: self.clone(),
            client: client.clone(),
            serving: None,
            trusted: None,
            looks_at_others: 0,
        };
        let (stored, newest) = keeper.read().await?;
        // A definition that is changed is read from storage again, which calls for conversions.
        keeper.serve(newest.clone());
        let (mut definitions, mut is_news) = (definitions.to_vec(), false);
        for (registration, stored) in self.registrations.iter().zip(&stored) {
            is_news |= !is_trusted(registration, stored.as_ref(), &newest);
            let is_it = |it: &&mut Crd| it.metadata.name.as_ref() == Some(&registration.name);
            match definitions.iter_mut().find(is_it) {
                Some(definition) => {
                    let bundle = keeper.bundle(registration, stored.as_ref(), &newest);
                    let conversion = registration.wanted_with(bundle.as_deref());
                    definition.metadata.resource_version = Some(version_of(stored.as_ref()).into());
                    definition.spec.conversion = serde_json::from_value(conversion).ok();
                }
                None => {
                    keeper
                        .register(registration, stored.as_ref(), &newest)
                        .await?
                }
            }
        }
        definitions::install(client, &self.name, &definitions).await?;
        if is_news {
            sleep(NOTICE).await;
        }
        Ok(keeper)
    }
}

/// The condition under which an object is written, given what was read.
fn version_of(stored: Option<&Value>) -> &str {
    let version = stored.and_then(|it| it["metadata"]["resourceVersion"].as_str());
    version.unwrap_or(CREATE_ONLY)
}

fn is_trusted(registration: &Registration, stored: Option<&Value>, newest: &Certificate) -> bool {
    let trust = newest.trust.as_deref().unwrap_or_default().trim();
    stored.is_some_and(|stored| {
        let bundles = registration.bundles(stored);
        // Replacing a configuration by the one in the manifests empties it.
        let is_emptied = bundles.is_empty() && registration.wanted != json!([]);
        !is_emptied && bundles.iter().all(|bundle| bundle.contains(trust))
    })
}

impl Keeper {
    /// Never returns.
    pub async fn run(mut self) {
        loop {
            sleep(self.server.webhooks.certificate.period()).await;
            if let Err(setback) = self.look().await {
                self.server.certificate_errors.inc();
                tracing::warn!("{setback}");
            }
        }
    }

    async fn look(&mut self) -> Result<(), Setback> {
        let (stored, newest) = self.read().await?;
        let mut was_trusted = self.trusted.take() == newest.trust;
        for (registration, stored) in self.server.registrations.iter().zip(&stored) {
            let is_uninstalled = stored.is_none() && registration.configuration_kind.is_none();
            if !is_uninstalled && !is_trusted(registration, stored.as_ref(), &newest) {
                was_trusted = false;
                self.renew(registration, stored.as_ref(), &newest).await?;
            }
        }
        self.trusted.clone_from(&newest.trust);
        if was_trusted {
            self.serve(newest.clone());
        }
        let server = self.server.clone();
        let mut all = server.registrations.iter().zip(&stored);
        match all.find(|(registration, stored)| registration.has_other_webhooks(stored.as_ref())) {
            Some((registration, stored)) if self.looks_at_others >= LOOKS_AT_OTHERS => {
                self.register(registration, stored.as_ref(), &newest)
                    .await?;
            }
            Some(_) => self.looks_at_others += 1,
            None => self.looks_at_others = 0,
        }
        Ok(())
    }

    async fn read(&self) -> Result<(Vec<Option<Value>>, Certificate), Setback> {
        let server = &self.server;
        let mut stored = Vec::new();
        for registration in &server.registrations {
            let found = wire::get(&self.client, &registration.path()).await;
            stored.push(found.map_err(|error| failed("get", registration, &error))?);
        }
        let applicant = Applicant {
            client: &self.client,
            field_manager: &server.name,
            secret: &server.secret(),
            host: &server.webhooks.host().unwrap_or_default(),
        };
        Ok((
            stored,
            server.webhooks.certificate.newest(&applicant).await?,
        ))
    }

    fn serve(&mut self, certificate: Certificate) {
        self.server.certificate.set(certificate.key.clone());
        self.serving = Some(certificate);
    }

    fn bundle(
        &self,
        registration: &Registration,
        stored: Option<&Value>,
        newest: &Certificate,
    ) -> Option<String> {
        let old = stored
            .map(|it| registration.bundles(it))
            .unwrap_or_default();
        let old = old.into_iter().find(|bundle| !bundle.is_empty());
        let Some(trust) = &newest.trust else {
            return old;
        };
        let serving = self.serving.as_ref().and_then(|it| it.trust.as_deref());
        Some(bundle_trusting(trust, serving, &old.unwrap_or_default()))
    }

    /// Writes all that this version of the program wants.
    async fn register(
        &self,
        registration: &Registration,
        stored: Option<&Value>,
        newest: &Certificate,
    ) -> Result<(), Setback> {
        let bundle = self.bundle(registration, stored, newest);
        let mut wanted = registration.wanted_with(bundle.as_deref());
        let (path, version) = (registration.path(), version_of(stored));
        let written = if registration.configuration_kind.is_some() {
            let mut configuration = registration.bare();
            configuration["metadata"]["resourceVersion"] = version.into();
            configuration["webhooks"] = wanted;
            wire::apply(&self.client, &path, &self.server.name, &configuration).await
        } else {
            // A null removes the other kind of address.
            let client = &mut wanted["webhook"]["clientConfig"];
            let other = if client["url"].is_null() {
                "url"
            } else {
                "service"
            };
            client[other] = Value::Null;
            let patch =
                json!({"metadata": {"resourceVersion": version}, "spec": {"conversion": wanted}});
            call(
                &self.client,
                Method::PATCH,
                &path,
                Some((MERGE_PATCH, &patch)),
            )
            .await
        };
        written
            .map(drop)
            .map_err(|error| failed("write", registration, &error))
    }

    /// Of a configuration it changes only the bundles, since the webhooks may be a newer replica's.
    async fn renew(
        &self,
        registration: &Registration,
        stored: Option<&Value>,
        newest: &Certificate,
    ) -> Result<(), Setback> {
        let webhooks = stored.and_then(|it| Some((it, it["webhooks"].as_array()?.len())));
        let written = match (webhooks, self.bundle(registration, stored, newest)) {
            (Some((stored, count)), Some(bundle)) => {
                let version = &stored["metadata"]["resourceVersion"];
                let mut patch = vec![
                    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}),
                ];
                let bundle = k8s_openapi::ByteString(bundle.into());
                patch.extend((0..count).map(|at| {
                    json!({"op": "add", "path": format!("/webhooks/{at}/clientConfig/caBundle"), "value": bundle})
                }));
                let (path, body) = (registration.path(), Some((JSON_PATCH, &patch)));
                let patched = call::<Value>(&self.client, Method::PATCH, &path, body).await;
                patched
                    .map(drop)
                    .map_err(|error| failed("write", registration, &error))
            }
            _ => self.register(registration, stored, newest).await,
        };
        match written {
            // Another replica was quicker. The next look checks its work before anything is served.
            Err(setback) if setback.is_conflict => Ok(()),
            written => written,
        }
    }
}

fn failed(verb: &str, registration: &Registration, error: &kube_client::Error) -> Setback {
    Setback::of(
        &format!("{verb} {} {}", registration.plural(), registration.name),
        error,
    )
}
