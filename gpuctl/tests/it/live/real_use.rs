//! `gpuctl report --prometheus`: the accounts of a real API server beside the history of a real Prometheus.

use gpu_types::{GpuAccount, names::MONTH_LABEL};
use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde_json::{Value, json};

use super::{Site, rows};
use crate::idle::{ENGINE, Prometheus, UTIL, card, pod_gpus};
use crate::sharing;

const HOUR: i64 = 3600;

/// An account of the queue `q`, with the GPU-hours of each namespace and user.
fn account(day: Date, entries: &[(&str, &str, f64)]) -> Value {
    let entries = Vec::from_iter(entries.iter().map(|(namespace, user, hours)| {
        json!({"namespace": namespace, "user": user, "type": "H100", "borrowed": (hours * 3.6e6) as u64})
    }));
    json!({
        "apiVersion": "gpucloud.dev/v1", "kind": "GpuAccount",
        "metadata": {"name": format!("q.{day}"), "labels": {MONTH_LABEL: GpuAccount::month_of(day), "test": "real-use"}},
        "spec": {"queue": "q", "day": day, "until": format!("{day}T23:59:59Z"), "entries": entries},
    })
}

/// Two days of pods that have gone. The first day starts at the Unix time `start`.
fn add_history(prometheus: &Prometheus, start: i64) {
    let hours = |from: f64, to: f64| start + (from * 3600.0) as i64..start + (to * 3600.0) as i64;
    let util = |index, pod| format!("{UTIL} {}", card("a", index, pod));
    // It runs through midnight and through a change of leader, and uses one card of its two.
    let train = pod_gpus("vision/train-0", "train");
    prometheus.add(&train, hours(20.0, 23.5), 2.0);
    prometheus.add(&(train + " instance=leader-2"), hours(23.0, 26.0), 2.0);
    prometheus.add(&util(0, "vision/train-0"), hours(20.0, 26.0), 80.0);
    prometheus.add(&util(1, "vision/train-0"), hours(20.0, 26.0), 0.0);
    // It holds half a card, works for two hours, rests for three, and is not measured for one.
    let notebook = pod_gpus("speech/notebook-0", "notebook/n") + " user=bo";
    prometheus.add(&notebook, hours(1.0, 7.0), 0.5);
    let instance = format!("{ENGINE} {} GPU_I_ID=1", card("b", 0, "speech/notebook-0"));
    prometheus.add_steps(&instance, &[(hours(1.0, 3.0), 0.5), (hours(3.0, 6.0), 0.0)]);
    // It is idle for too short a time to be named.
    prometheus.add(&pod_gpus("vision/short-0", "short"), hours(9.5, 9.6), 1.0);
    prometheus.add(&util(0, "vision/short-0"), hours(9.5, 9.6), 0.0);
    prometheus.add(&pod_gpus("other/unseen-0", "unseen"), hours(0.0, 1.0), 4.0);
    prometheus.add(&util(2, ""), hours(0.0, 48.0), 0.0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_report_sets_real_use_beside_the_hours_and_names_who_held_idle_cards() {
    let Some(site) = Site::empty().await else {
        return;
    };
    let start = |flags| Prometheus::start(flags, &[]);
    let Some((prometheus, small)) = start(&[]).zip(start(&["--query.max-samples=600"])) else {
        return;
    };
    let first = GpuAccount::day_of(Timestamp::now()) - 20.days();
    let second = first + 1.day();
    let flags = format!("report --since {first} --until {second} --by day,namespace");
    let report = |prometheus: &Prometheus, more: &str| {
        site.run(&format!("{flags} --prometheus {} {more}", prometheus.url()))
    };
    let entries = [
        ("other", "ann", 4.0),
        ("speech", "bo", 3.0),
        ("vision", "ann", 8.1),
    ];
    site.apply(&account(first, &entries).to_string());
    site.apply(&account(second, &[("vision", "ann", 4.0)]).to_string());
    let unscraped = report(&prometheus, "-o json");
    let midnight = first
        .to_zoned(TimeZone::UTC)
        .unwrap()
        .timestamp()
        .as_second();
    add_history(&prometheus, midnight);
    add_history(&small, midnight);
    let [json, table, csv, of_one, in_parts] = [
        report(&prometheus, "-o json --price 2"),
        report(&prometheus, ""),
        report(&prometheus, "-o csv --price 2"),
        report(&prometheus, "-o json --submitter bo"),
        report(&small, "-o json --price 2"),
    ];
    site.kubectl("delete gpuaccounts -l test=real-use");

    assert_eq!(unscraped.json(0)["total"]["notMeasuredGpuHours"], 19.1);
    assert!(
        unscraped.stderr.contains("has no gpujob_pod_gpus"),
        "{unscraped:?}"
    );
    let json = json.json(0);
    assert_eq!(
        sharing::rows(
            &json,
            "day namespace busyGpuHours idleGpuHours notMeasuredGpuHours idleCost"
        ),
        [
            format!("{first} other null null 4.0 null"),
            format!("{first} speech 0.5 1.5 0.5 3.0"),
            format!("{first} vision 3.2 4.1 0.0 8.2"),
            format!("{second} vision 1.6 2.0 0.0 4.0"),
        ]
    );
    assert_eq!(
        json["idleWorkloads"][0],
        json!({
            "namespace": "vision", "name": "train", "queue": "q", "user": "ann",
            "measuredGpuHours": 12.0, "busyGpuHours": 4.8, "idleGpuHours": 6.0, "idleCost": 12.0,
        })
    );
    let table = rows(&table.stdout);
    assert!(
        table[2].ends_with(" BUSY IDLE NOT-MEASURED USE"),
        "{table:#?}"
    );
    assert!(table[3].ends_with(" - - 4.00 -"), "{table:#?}");
    assert!(table[7].ends_with(" 5.30 7.60 4.50 36%"), "{table:#?}");
    assert_eq!(
        table[10..],
        [
            "NAMESPACE WORKLOAD QUEUE USER MEASURED BUSY IDLE",
            "vision train q ann 12.00 4.80 6.00",
            "speech notebook/n q bo 2.50 0.50 1.50",
        ]
    );
    let csv = Vec::from_iter(csv.stdout.lines());
    let ends = [
        ",busyGpuHours,idleGpuHours,notMeasuredGpuHours,busyPercent,idleCost",
        ",,,4,,",
        ",0.5,1.5,0.5,20,3",
    ];
    assert!(
        ends.iter()
            .enumerate()
            .all(|(at, end)| csv[at].ends_with(end)),
        "{csv:#?}"
    );
    let of_one = of_one.json(0);
    assert_eq!(of_one["total"]["idleGpuHours"], 1.5);
    assert_eq!(of_one["idleWorkloads"].as_array().unwrap().len(), 1);

    // A day is more than the second Prometheus takes in one query.
    assert_eq!(in_parts.json(0), json);
    assert!(small.has_refused_a_query());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_more_is_measured_than_the_accounts_have() {
    let Some(site) = Site::empty().await else {
        return;
    };
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    let day = GpuAccount::day_of(Timestamp::now()) - 20.days();
    let start = day.to_zoned(TimeZone::UTC).unwrap().timestamp().as_second();
    prometheus.add(&pod_gpus("team/p", "pod/p"), start..start + HOUR, 1.0);
    let series = format!("{UTIL} {}", card("a", 0, "team/p"));
    prometheus.add(&series, start..start + HOUR, 50.0);
    // Its namespace came after those that the account has room for.
    let others = GpuAccount::OTHERS;
    site.apply(&account(day, &[(others, others, 0.9)]).to_string());
    let url = prometheus.url();
    let ran = site.run(&format!(
        "report --since {day} --until {day} --by user -o json --prometheus {url}"
    ));
    site.kubectl("delete gpuaccounts -l test=real-use");
    assert_eq!(
        sharing::rows(
            &ran.json(0),
            "user busyGpuHours notMeasuredGpuHours busyPercent"
        ),
        ["(others) 0.45 0.0 50.0"]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_pod_that_still_runs_counts_until_now() {
    let Some(site) = Site::empty().await else {
        return;
    };
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    prometheus.add(&pod_gpus("team/p", "pod/p"), prometheus.last(30), 1.0);
    let series = format!("{UTIL} {}", card("a", 0, "team/p"));
    prometheus.add(&series, prometheus.last(30), 0.0);
    let today = GpuAccount::day_of(Timestamp::now());
    for day in [today - 1.day(), today, today + 1.day()] {
        site.apply(&account(day, &[("team", "ann", 1.0)]).to_string());
    }
    let ran = site.run(&format!("report -o json --prometheus {}", prometheus.url()));
    let passed = Timestamp::now().as_second() - prometheus.now;
    site.kubectl("delete gpuaccounts -l test=real-use");
    let idle = ran.json(0)["idleWorkloads"][0]["idleGpuHours"].as_f64();
    let minutes = (idle.unwrap() * 60.0).round() as i64;
    assert!((29..=31 + passed / 60).contains(&minutes), "{ran:?}");
}
