//! `gpuctl report` on stored accounts, and the submitter in `list`.

use gpu_types::GpuAccount;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Site, rows};

const HOUR: u64 = 3_600_000;

fn store(site: &Site, queue: &str, days_ago: i64, entries: Value) {
    let then = Timestamp::now() - SignedDuration::from_hours(24 * days_ago);
    let mut account = json!(GpuAccount::open(queue, then));
    account["spec"]["entries"] = entries;
    site.apply(&account.to_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_report_adds_up_the_days_and_groups_that_are_asked_for() {
    let Some(site) = Site::empty().await else {
        return;
    };
    site.kubectl("delete gpuaccounts --all");
    site.queue("lab", "{}");
    site.queue("vision", "{parent: lab}");
    let ada = json!({"namespace": "v", "user": "ada", "type": "H100-80GB-HBM3", "guaranteed": 6 * HOUR,
        "borrowed": 2 * HOUR, "lostToPreemption": HOUR, "starts": 2, "waitSeconds": 180});
    let sly = json!({"namespace": "007", "user": "=cmd|' /c calc'!A1", "type": "A100-SXM4-80GB", "borrowed": HOUR / 2, "lostToFailure": HOUR / 2});
    store(&site, "vision", 1, json!([ada, sly]));
    store(&site, "vision", 20, json!([ada]));
    store(&site, "vision", 40, json!([ada]));
    store(
        &site,
        "gone",
        2,
        json!([{"namespace": "g", "type": "A100-PCIE-40GB", "borrowed": HOUR}]),
    );

    let table =
        site.says("report --by queue,user --price H100=2.50 --price A100=1 --price a100-80gb=2");
    let expected = [
        "QUEUE USER GPU-HOURS GUARANTEED BORROWED PREEMPTED FAILED STARTS MEAN-WAIT COST LOST-COST",
        "gone (unknown) 1.00 0.00 1.00 0.00 0.00 0 - 1.00 0.00",
        "vision =cmd|' /c calc'!A1 0.50 0.00 0.50 0.00 0.50 0 - 1.00 1.00",
        "vision ada 16.00 12.00 4.00 2.00 0.00 4 1m30s 40.00 5.00",
        "TOTAL 17.50 12.00 5.50 2.00 0.50 4 1m30s 42.00 6.00",
    ];
    assert_eq!(rows(&table)[2..], expected);
    let csv = site.says("report --since 7d --by namespace,user --queue lab -o csv");
    let expected = [
        "'007,'=cmd|' /c calc'!A1,0.5,0,0.5,0,0.5,0,0,",
        "v,ada,8,6,2,1,0,2,180,90",
    ];
    assert_eq!(Vec::from_iter(csv.lines().skip(1)), expected);
    let report: Value = site
        .says("report --since 60d --by day -n v --price 1 -o json")
        .parse()
        .unwrap();
    assert_eq!(report["rows"].as_array().unwrap().len(), 3);
    assert_eq!(report["total"]["cost"], 24.0);
    let report: Value = site.says("report --submitter ada -o json").parse().unwrap();
    assert_eq!(report["total"]["gpuHours"], 16.0);

    for (flags, code, words) in [
        (
            "--price H100=2",
            2,
            "the type A100-PCIE-40GB were used, and have no price",
        ),
        ("--price 1 --price 2", 2, "has two prices"),
        ("--price H100=2,50", 2, "as in H100=2.50"),
        ("--since 12h", 2, "the accounts are by day"),
        ("--since 500d", 2, "the accounts are kept from"),
        ("--month 2999-01", 2, "start earlier"),
        ("--as nobody", 1, "gpujob-accounts-viewer"),
    ] {
        let ran = site.run(&format!("report {flags}"));
        assert!(
            ran.code == Some(code) && ran.stderr.contains(words) && ran.stdout.is_empty(),
            "{ran:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn list_shows_who_submitted_and_a_rerun_is_its_own_users() {
    let Some(site) = Site::new().await else {
        return;
    };
    site.admit_member().await;
    site.submit("first", "--gpus 1", "Ready");
    site.says("rerun first --as member");
    let listed = rows(&site.says("list"));
    let users = Vec::from_iter(listed.iter().map(|it| it.split(' ').nth(3).unwrap()));
    let admin = site.kubectl("auth whoami -o jsonpath={.status.userInfo.username}");
    assert_eq!(users, ["USER", &admin, "member"]);
}
