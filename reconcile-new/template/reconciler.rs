//! Gives each __Kind__ its children, and reports in its status.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use reconcile_core::{Action, Children, Context, Controller, Manager, Reconciler, Result, Watch};
use reconcile_core::{async_trait, conditions, set_status};

use crate::api::__Kind__;

/// Only children with this label are cached.
const LABEL: &str = "app.kubernetes.io/managed-by";

struct __Kind__Reconciler {
    maps: Children<__Kind__, ConfigMap>,
}

#[async_trait]
impl Reconciler for __Kind__Reconciler {
    type Object = __Kind__;

    async fn reconcile(&self, object: Arc<Self::Object>, cx: &Context<'_>) -> Result<Action> {
        let message = object.spec.message.clone().unwrap_or_default();
        let mut map = ConfigMap::default();
        map.metadata.labels = Some([(LABEL.into(), crate::NAME.into())].into());
        map.data = Some([("message".into(), message)].into());
        self.maps.declare(cx.client(), &object, [map]).await?;

        let mut status = object.status.clone().unwrap_or_default();
        let generation = object.metadata.generation;
        let ready = conditions::new("Ready", true, "Applied", "it is up to date", generation);
        conditions::set(&mut status.conditions, ready);
        set_status(cx.client(), &*object, &status).await?;
        Ok(Action::done())
    }
}

pub fn add_to(manager: &mut Manager) {
    let objects = manager.informer::<__Kind__>(Watch::all());
    let ours = format!("{LABEL}={}", crate::NAME);
    let maps = manager.children(Watch::all().label_selector(&ours));
    let controller = Controller::new(crate::NAME, &objects).owns(&maps);
    manager.add(controller.sets_status(), __Kind__Reconciler { maps });
}
