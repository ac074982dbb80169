//! The headless Service that gives a job's workers their names.

use k8s_openapi::api::core::v1::Service;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Error, ResourceExt};
use reconcile_core::{Key, Result};
use serde_json::json;

use super::Pass;
use super::status;
use crate::board::id_of;
use crate::requests::{self, unless_gone};
use crate::why::Why;

impl Pass<'_> {
    /// Makes the Service select the current attempt. Returns why not, if trying again would not help.
    pub(super) async fn publish(&self) -> Result<Option<Why>, Error> {
        let Some(wanted) = self.job.service(status::attempt(self.job)) else {
            return Ok(None);
        };
        let refused = |message| Ok(Some(Why::new("ServiceRefused", message)));
        let name = wanted.name_any();
        let result = match self.caches.services.get(&Key::of(&wanted)).ok().flatten() {
            Some(found) if self.is_ours(&found) => self.point(&found, &wanted).await,
            // The garbage collector has yet to remove that of an earlier job of this name.
            Some(found) if self.is_a_namesakes(&found) => match self.remove(&found).await {
                Ok(()) => self.create_service(&wanted).await,
                failed => failed,
            },
            _ => self.create_service(&wanted).await,
        };
        match result {
            Err(Error::Api(status)) if status.reason == "AlreadyExists" => {
                let found = self.services().get(&name).await?;
                if self.is_ours(&found) || self.is_a_namesakes(&found) {
                    return Err(Error::Api(status));
                }
                refused(format!(
                    "the Service {name} is not this job's: delete it, or, if it is headless and \
                     selects the workers, name it in spec.template.spec.subdomain"
                ))
            }
            Err(error) => match requests::refusal(&error) {
                Some(why) => refused(format!("the API server refuses its Service {name}: {why}")),
                None => Err(error),
            },
            Ok(()) => Ok(None),
        }
    }

    /// Restores the Service under running workers. One that is refused is no reason to stop them.
    pub(super) async fn keep_published(&self) -> Result<(), Error> {
        let has_none = self.caches.services_of(&Key::of(self.job)).is_empty();
        let wants_one = || self.job.service(status::attempt(self.job)).is_some();
        if has_none && (!wants_one() || self.is_gone().await?) {
            return Ok(());
        }
        if let Some(why) = self.publish().await? {
            tracing::warn!("{}", why.message);
        }
        Ok(())
    }

    /// Deletes the Service of a job that has ended, since it counts against the namespace's quota.
    pub(super) async fn unpublish(&self) -> Result<(), Error> {
        for service in self.caches.services_of(&Key::of(self.job)) {
            if self.is_ours(&service) && service.metadata.deletion_timestamp.is_none() {
                self.remove(&service).await?;
            }
        }
        Ok(())
    }

    async fn create_service(&self, service: &Service) -> Result<(), Error> {
        let params = PostParams {
            dry_run: false,
            field_manager: Some(crate::NAME.into()),
        };
        self.services().create(&params, service).await.map(drop)
    }

    async fn point(&self, found: &Service, wanted: &Service) -> Result<(), Error> {
        let selector = |service: &Service| service.spec.as_ref()?.selector.clone();
        if selector(found) == selector(wanted) {
            return Ok(());
        }
        // Replaces the whole selector, whatever has been added to it.
        let mut keys = json!({});
        for key in selector(found).into_iter().flat_map(|it| it.into_keys()) {
            keys[key] = json!(null);
        }
        for (key, value) in selector(wanted).into_iter().flatten() {
            keys[key] = json!(value);
        }
        let patch = json!({"metadata": {"uid": found.uid()}, "spec": {"selector": keys}});
        self.services()
            .patch(
                &found.name_any(),
                &PatchParams::default(),
                &Patch::Merge(patch),
            )
            .await
            .map(drop)
    }

    async fn remove(&self, service: &Service) -> Result<(), Error> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: service.uid(),
            resource_version: None,
        });
        unless_gone(self.services().delete(&service.name_any(), &params).await)
    }

    fn is_ours(&self, service: &Service) -> bool {
        let mut owners = service.owner_references().iter();
        owners.any(|owner| owner.uid == id_of(self.job))
    }

    fn is_a_namesakes(&self, service: &Service) -> bool {
        let mut owners = service.owner_references().iter();
        owners.any(|owner| owner.kind == "GpuJob" && owner.name == self.job.name_any())
    }

    fn services(&self) -> Api<Service> {
        let namespace = self.job.namespace().unwrap_or_default();
        Api::namespaced(self.client.clone(), &namespace)
    }
}
