//! The same behaviour against a real etcd and kube-apiserver.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::Api;
use reconcile_core::{Controller, Election, Manager, Watch};
use reconcile_testkit::{ControlPlane, eventually, fresh_namespace};
use serde_json::json;

use crate::support::*;

/// Runs each scenario, which its own module also runs in-process, in a namespace of its own.
macro_rules! on_the_real_server {
    ($($module:ident::$scenario:ident,)*) => {$(
        #[tokio::test]
        async fn $scenario() {
            let Some(plane) = ControlPlane::shared().await else { return };
            let namespace = fresh_namespace(&plane.client()).await.unwrap();
            crate::$module::$scenario(plane.client(), &namespace).await;
        }
    )*};
}

on_the_real_server! {
    finalizer::a_finalizer_comes_first_and_goes_last,
    children::a_child_that_the_server_rewrites_is_applied_once,
    children::a_key_that_is_added_to_a_selector_is_taken_out,
    children::only_what_differs_is_sent_and_only_what_was_declared_is_pruned,
    ownership::fields_of_format_version_1_and_of_a_ported_program_can_be_dropped,
    ownership::only_the_owners_own_objects_are_written,
    pace::a_hot_loop_is_named,
    submanagers::a_controller_starts_for_a_definition_that_is_installed_later,
    election::a_standby_takes_over,
    helpers::children_and_statuses_are_written,
    informer::whole_projected_metadata_and_dynamic_views_agree,
    interop::a_watcher_stream_feeds_a_controller,
    recorder::the_newest_message_is_always_shown,
    recorder::repeats_raise_a_count,
    write_kinds::every_kind_of_write_settles_by_its_event,
}

#[tokio::test]
async fn the_real_garbage_collector_takes_no_orphan() {
    let options = ControlPlane::builder().controller_manager(&["--controllers=garbagecollector"]);
    let Some(plane) = options.start_for_test().await else {
        return;
    };
    let namespace = async || fresh_namespace(&plane.client()).await.unwrap();
    crate::ownership::deleting_owners_spares_orphans_and_ends_in_the_foreground(
        plane.client(),
        &namespace().await,
    )
    .await;
    crate::children::an_owner_that_is_behind_neither_adopts_nor_prunes_its_orphans(
        plane.client(),
        &namespace().await,
    )
    .await;
}

#[tokio::test]
async fn a_role_that_may_list_but_not_watch_is_named_by_readiness() {
    let Some(plane) = ControlPlane::shared().await else {
        return;
    };
    let namespace = fresh_namespace(&plane.client()).await.unwrap();
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]);
    let role: Role = object(json!({"metadata": {"name": "lister"}, "rules": rules}));
    let binding: RoleBinding = object(json!({
        "metadata": {"name": "lister"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "lister"},
        "subjects": [{"kind": "User", "name": "lister"}],
    }));
    create(&Api::namespaced(plane.client(), &namespace), &role).await;
    create(&Api::namespaced(plane.client(), &namespace), &binding).await;
    let mut config = plane.config();
    config.auth_info.impersonate = Some("lister".into());
    let manager = Manager::from_config("tests", config).unwrap();
    manager.informer::<ConfigMap>(Watch::all().namespaces([&namespace]));
    let running = start(manager).await;
    let expected = format!("cannot watch configmaps in namespace {namespace}: ");
    let named = async || {
        running
            .monitor
            .readiness()
            .err()
            .filter(|it| it.starts_with(&expected))
    };
    assert!(
        eventually("the verb", named)
            .await
            .contains("403 Forbidden")
    );
}

#[tokio::test]
async fn a_controller_outlives_a_restart_of_the_api_server_on_connections_with_keepalive() {
    let Some(plane) = ControlPlane::builder().start_for_test().await else {
        return;
    };
    let api: Api<ConfigMap> = Api::default_namespaced(plane.client());
    create(&api, &map("before", "1")).await;
    let mut manager = Manager::from_config("tests", plane.config()).unwrap();
    let maps = manager.informer::<ConfigMap>(Watch::all().namespaces(["default"]));
    let (probe, calls) = passive();
    manager.add(Controller::new("maps", &maps), probe);
    let _running = start(manager).await;
    eventually("a reconcile", async || {
        (calls.take() == ["before"]).then_some(())
    })
    .await;

    // Each row has the remote address third and the running timer sixth; keepalive's is 02.
    if let Ok(port) = plane
        .config()
        .cluster_url
        .port_u16()
        .ok_or(())
        .map(|port| format!(":{port:04X}"))
        && cfg!(target_os = "linux")
    {
        let keeps_alive = async || {
            let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
            let rows = sockets
                .lines()
                .map(|row| row.split_whitespace().collect::<Vec<_>>());
            let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
            let own: Vec<_> = descriptors
                .flat_map(|it| std::fs::read_link(it.path()))
                .collect();
            let mut ours = rows.filter(|row| own.contains(&format!("socket:[{}]", row[9]).into()));
            ours.any(|row| row[2].ends_with(&port) && row[5].starts_with("02"))
                .then_some(())
        };
        eventually("a keepalive timer", keeps_alive).await;
    }

    plane.restart_api_server().await.unwrap();
    let api: Api<ConfigMap> = Api::default_namespaced(plane.client());
    api.delete("before", &Default::default()).await.unwrap();
    create(&api, &map("after", "1")).await;
    let mut seen = Vec::new();
    let both = async || {
        seen.extend(calls.take());
        seen.sort();
        (seen == ["-before", "after"]).then_some(())
    };
    eventually("both changes", both).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_leader_keeps_its_lease_while_every_worker_thread_is_busy() {
    let Some(plane) = ControlPlane::shared().await else {
        return;
    };
    let namespace = fresh_namespace(&plane.client()).await.unwrap();
    let mut manager = Manager::from_config("busy", plane.config()).unwrap();
    let [lease, deadline, retry] = [9, 6, 1].map(Duration::from_secs);
    manager.elect(Election::new(&namespace, "busy").timing(lease, deadline, retry));
    let (finish, finished) = tokio::sync::oneshot::channel();
    manager.leader_task("blocker", move |stop| async move {
        std::thread::sleep(lease);
        tokio::time::sleep(retry).await;
        finish.send(()).unwrap();
        stop.requested().await;
        Ok(())
    });
    let ended = manager.run_until(async { _ = finished.await }).await;
    ended.unwrap();
}
