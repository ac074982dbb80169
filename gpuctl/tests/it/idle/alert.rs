//! The alerts that the chart installs, and what the one for idle cards fires for.

use std::fs;
use std::process::Command;

use gpu_types::manifest;
use gpujob_testkit::{chart, repository};
use reconcile_testkit::eventually;
use serde_json::{Value, json};

use super::{ENGINE, Prometheus, UTIL, add_each_spelling, card, pod_gpus};
use crate::{Ran, left_out};

fn rules() -> Value {
    let text = fs::read_to_string(repository().join("deploy/monitoring/alerts.yaml"));
    serde_saphyr::from_str(&text.unwrap()).unwrap()
}

#[test]
fn the_chart_installs_the_same_rules_if_it_is_asked_to() {
    let Some(helm) = chart::find_helm() else {
        return left_out("the chart's alerts: helm is not installed");
    };
    let rendered = |values: &str| {
        let mut command = Command::new(&helm);
        command
            .env("KUBECONFIG", "/dev/null")
            .current_dir(repository());
        command.args(["template", "deploy/chart", "--kube-version=1.34.0"]);
        command.arg(format!(
            "--set=image.repository=i,crds.install=false{values}"
        ));
        let ran = Ran::new(&mut command);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        let documents = manifest::parse("chart", &ran.stdout).unwrap();
        let ours = (documents.iter()).filter(|it| it.api_version() == "monitoring.coreos.com/v1");
        let mut ours = Vec::from_iter(ours.map(|it| it.value().clone()));
        ours.sort_by_key(|it| it["kind"].to_string());
        ours
    };
    assert_eq!(rendered(""), [(); 0].map(|()| Value::Null));
    let both = rendered(
        ",metrics.prometheusRule=true,metrics.serviceMonitor=true,metrics.labels.release=stack",
    );
    assert_eq!(both[0]["kind"], "PrometheusRule");
    assert_eq!(both[0]["spec"], rules(), "run scripts/generate");
    let releases = both.iter().map(|it| &it["metadata"]["labels"]["release"]);
    assert_eq!(Vec::from_iter(releases), ["stack"; 2]);
}

#[tokio::test]
async fn the_alert_names_each_workload_that_holds_idle_cards() {
    let file = repository().join("deploy/monitoring/alerts.yaml");
    let Some(prometheus) = Prometheus::start(&[], &[file]) else {
        return;
    };
    let add = |series: String, value| prometheus.add(&series, prometheus.last(30), value);
    let spellings = add_each_spelling(&prometheus, 30, 4.0);
    for name in spellings {
        add(pod_gpus(&format!("team/{name}"), name), 1.0);
    }
    // One of its cards works, and two leaders report one of its pods.
    for (index, pod, value) in [(0, 0, 6.0), (1, 0, 0.0), (2, 1, 0.0), (3, 1, 0.0)] {
        let pod = format!("team/partly-{pod}");
        add(format!("{UTIL} {}", card("a", index, &pod)), value);
    }
    add(pod_gpus("team/partly-0", "job/partly"), 2.0);
    add(pod_gpus("team/partly-1", "job/partly"), 2.0);
    add(
        pod_gpus("team/partly-1", "job/partly") + " instance=leader-2",
        2.0,
    );
    for (name, instance, value) in [("mig-busy", 1, 0.9), ("mig-idle", 2, 0.0)] {
        let pod = format!("team/{name}");
        let labels = format!("{} GPU_I_ID={instance}", card("b", 0, &pod));
        add(format!("{ENGINE} {labels}"), value);
        add(format!("{UTIL} {labels}"), 0.0);
        add(pod_gpus(&pod, name), 0.5);
    }
    add(format!("{UTIL} {}", card("b", 1, "")), 0.0);
    add(pod_gpus("team/not-measured", "not-measured"), 8.0);

    let mut wanted = Vec::from_iter(spellings.map(|it| (it, 1)));
    wanted.extend([("job/partly", 3), ("mig-idle", 1)]);
    wanted.sort();
    let wanted = Vec::from_iter(wanted.into_iter().map(|(name, cards)| {
        json!([
            format!("team/{name} has held idle cards for an hour, now {cards}."),
            "q",
            "ann"
        ])
    }));
    // They are pending, since an hour has not passed.
    eventually("the alerts", async || {
        let alerts = prometheus.get("alerts")["alerts"].take();
        let alerts = alerts.as_array()?.iter();
        let idle = alerts.filter(|it| it["labels"]["alertname"] == "GpuCardsAreIdle");
        let mut idle = Vec::from_iter(idle.map(|it| {
            json!([
                it["annotations"]["summary"],
                it["labels"]["queue"],
                it["labels"]["user"]
            ])
        }));
        idle.sort_by_key(Value::to_string);
        println!("{idle:?}");
        (idle == wanted).then_some(())
    })
    .await;
    for rule in prometheus.get("rules")["groups"][0]["rules"]
        .as_array()
        .unwrap()
    {
        assert_eq!(rule["health"], "ok", "{rule}");
    }
}
