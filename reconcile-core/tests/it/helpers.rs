//! The helpers for children, statuses and conditions.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Api, Client, CustomResourceExt};
use reconcile_core::{apply_owned, conditions, set_status};
use reconcile_testkit::install_crd;
use serde_json::json;

use crate::support::*;

/// Runs on both servers.
pub async fn children_and_statuses_are_written(client: Client, namespace: &str) {
    install_crd(&client, &Widget::crd()).await.unwrap();
    let widgets: Api<Widget> = Api::namespaced(client.clone(), namespace);
    let maps: Api<ConfigMap> = Api::namespaced(client.clone(), namespace);
    let widget = create(&widgets, &Widget::new("w", WidgetSpec::default())).await;

    let apply = |data| {
        apply_owned(
            &client,
            "my operator",
            &widget,
            object::<ConfigMap>(json!({"data": data})),
        )
    };
    let child = apply(json!({"value": "1", "brief": "1"})).await.unwrap();
    let owner = &child.metadata.owner_references.as_ref().unwrap()[0];
    assert_eq!(
        (Some(&owner.uid), owner.controller),
        (widget.metadata.uid.as_ref(), Some(true))
    );
    // Under another name, a later release could not remove the fields that this one applied.
    let manager = |child: &ConfigMap| {
        child.metadata.managed_fields.as_ref().unwrap()[0]
            .manager
            .clone()
    };
    assert_eq!(manager(&child).unwrap(), "my operator");
    patch(
        &maps,
        "w",
        json!({"data": {"value": "drifted", "theirs": "1"}}),
    )
    .await;
    let child = apply(json!({"value": "1"})).await.unwrap();
    assert_eq!(json!(child.data), json!({"value": "1", "theirs": "1"}));

    let mut elsewhere = map("m", "1");
    elsewhere.metadata.namespace = Some("kube-system".into());
    let unsaved = Widget::new("unsaved", WidgetSpec::default());
    for (refusal, cause) in [
        (
            apply_owned(&client, "m", &widget, elsewhere).await.err(),
            "cannot own",
        ),
        (
            apply_owned(&client, "m", &widget, Namespace::default())
                .await
                .err(),
            "cannot own",
        ),
        (
            apply_owned(&client, "m", &unsaved, map("m", "1"))
                .await
                .err(),
            "no UID",
        ),
    ] {
        assert!(refusal.unwrap().to_string().contains(cause));
    }

    let noted = WidgetStatus {
        note: Some("busy".into()),
        size: 1,
    };
    let plain = WidgetStatus {
        note: None,
        size: 1,
    };
    assert!(set_status(&client, &widget, &noted).await.unwrap());
    let stale = set_status(&client, &widget, &plain).await.unwrap_err();
    assert!(matches!(stale, kube::Error::Api(status) if status.is_conflict()));
    let widget = widgets.get("w").await.unwrap();
    assert!(!set_status(&client, &widget, &noted).await.unwrap());
    assert!(set_status(&client, &widget, &plain).await.unwrap());
    assert_eq!(widgets.get("w").await.unwrap().status, Some(plain));
}

#[tokio::test(start_paused = true)]
async fn a_child_is_applied_with_its_owner_and_a_status_only_when_it_differs() {
    children_and_statuses_are_written(Cluster::new().client, "default").await;
}

#[test]
fn a_conditions_time_moves_only_with_its_status() {
    let ready = |holds, reason| conditions::new("Ready", holds, reason, "", Some(1));
    let mut list = vec![ready(false, "Starting")];
    let long_ago = object(json!("2000-01-01T00:00:00Z"));
    list[0].last_transition_time.clone_from(&long_ago);
    assert!(!conditions::set(&mut list, ready(false, "Starting")));
    assert!(conditions::set(&mut list, ready(false, "Pulling")));
    assert_eq!(list[0].last_transition_time, long_ago);
    assert!(conditions::set(&mut list, ready(true, "Serving")));
    assert_ne!(list[0].last_transition_time, long_ago);
    assert_eq!(
        list,
        object::<Vec<_>>(json!(list)),
        "it survives being stored"
    );
}
