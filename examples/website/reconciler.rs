//! Gives each page of a Website a ConfigMap, and reports on that.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use reconcile_core::{Action, Children, Context, Controller, Manager, Reconciler, Result, Watch};
use reconcile_core::{async_trait, conditions, set_status};

use crate::api::v2::Website;

const SITE: &str = "example.com/website";

pub struct Publisher {
    pub pages: Children<Website, ConfigMap>,
}

#[async_trait]
impl Reconciler for Publisher {
    type Object = Website;

    async fn reconcile(&self, site: Arc<Website>, cx: &Context<'_>) -> Result<Action> {
        let wanted = site
            .spec
            .pages
            .iter()
            .map(|(name, text)| page(&site, name, text));
        let pages = self.pages.declare(cx.client(), &site, wanted).await?;

        let mut status = site.status.clone().unwrap_or_default();
        let message = format!("pages published: {}", pages.len());
        let ready = conditions::new(
            "Ready",
            true,
            "Published",
            message,
            site.metadata.generation,
        );
        conditions::set(&mut status.conditions, ready);
        set_status(cx.client(), &*site, &status).await?;
        Ok(Action::done())
    }

    async fn finalize(&self, site: Arc<Website>, cx: &Context<'_>) -> Result<Action> {
        cx.recorder()
            .normal(&*site, "Withdrawn", "the site is no longer published");
        Ok(Action::done())
    }
}

fn page(site: &Website, name: &str, text: &str) -> ConfigMap {
    let title = site.spec.title.clone().unwrap_or_default();
    let mut page = ConfigMap {
        data: Some([("title".into(), title), ("text".into(), text.into())].into()),
        ..ConfigMap::default()
    };
    page.metadata.name = Some(format!("{}.{name}", site.name_any()));
    page.labels_mut()
        .insert(SITE.into(), site.uid().unwrap_or_default());
    page
}

pub fn add_to(manager: &mut Manager) {
    let sites = manager.informer::<Website>(Watch::all());
    let pages = manager.children(Watch::all().label_selector(SITE));
    let controller = Controller::new("website", &sites)
        .owns(&pages)
        .sets_status();
    manager.add(
        controller.finalizer("example.com/withdraw"),
        Publisher { pages },
    );
}
