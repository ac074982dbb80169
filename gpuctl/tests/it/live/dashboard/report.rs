//! The queues over time, and the report: the two views that read the accounts.

use gpu_types::{AccountKey, GpuAccount, Usage};
use jiff::{SignedDuration, Timestamp};
use reconcile_testkit::eventually;
use serde_json::json;

use super::browser::{DOWN, ENTER, HOME, LEFT, RIGHT};
use super::{MARKUP, Site, assert_sound, browser};
use crate::idle::{Prometheus, UTIL, card, pod_gpus};

/// Adds an account in which `user` had 6 guaranteed and 2 borrowed cards for an hour two days ago.
fn record(site: &Site, queue: &str, user: &str) {
    let time = Timestamp::now() - SignedDuration::from_hours(48);
    let (mut account, mut usage) = (GpuAccount::open(queue, time), Usage::default());
    (usage.guaranteed, usage.borrowed, usage.lost_to_failure) =
        (6 * 3_600_000, 2 * 3_600_000, 3_600_000);
    (usage.starts, usage.wait_seconds) = (2, 1200);
    let key = AccountKey {
        namespace: "team".into(),
        user: user.into(),
        gpu_type: "H100".into(),
    };
    account.add(0, [(key, usage)]);
    account.spec.until.0 = time + SignedDuration::from_hours(24);
    site.apply(&json!(account).to_string());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_report_has_the_commands_figures_and_its_csv() {
    let Some((site, browser)) = Site::empty().await.zip(browser()) else {
        return;
    };
    site.kubectl("delete gpuaccounts --all");
    let served = site.dashboard("");
    browser.open(&format!("{}#/report", served.link));
    browser.until_text("main", "No use is on record");
    record(&site, "vision", MARKUP);
    record(&site, "speech", "=1+1");

    browser.click("[name=by] [value=user]");
    browser.until_text(".figures", "GPU-hours 16 Borrowed 4 25% of all Lost to preemption or failure 2 13% of all Mean wait 10m over 4 starts Cost –");
    browser.until_text(".legend", MARKUP);
    browser.tab_to(".plot");
    browser.press(&LEFT.repeat(2));
    browser.until_text(".plot .tip", &format!("{MARKUP} 8"));

    browser.click("[name=then] [value=queue]");
    browser.click("[name=prices]");
    browser.press(&format!("H100=2,50{ENTER}"));
    browser.until_text("main .notice", "H100=2,50 is no price");
    browser.run("document.activeElement.select()");
    browser.press(&format!("H100 = 2.50, 9{ENTER}"));
    browser.until_text(
        "[role=rowgroup]",
        &format!("{MARKUP} vision 8.00 6.00 2.00 0.00 1.00 10m 20.00"),
    );
    browser.reload();
    browser.until_text(".figures", "Cost 40 5 of it lost");

    let folder = tempfile::tempdir().unwrap();
    browser.devtools(
        "Browser.setDownloadBehavior",
        json!({"behavior": "allow", "downloadPath": folder.path()}),
    );
    browser.click("a[download]");
    let saved = async || {
        let path = std::fs::read_dir(&folder).ok()?.next()?.ok()?.path();
        std::fs::read_to_string(&path)
            .ok()
            .filter(|_| path.extension().is_some_and(|it| it == "csv"))
    };
    let csv = eventually("the download", saved).await;
    assert_eq!(
        csv,
        site.says("report --by user,queue --price H100=2.50 -o csv")
    );
    assert!(csv.contains("'=1+1,speech,8,"), "{csv}");
    assert_sound(&browser);
    site.kubectl("delete gpuaccounts --all");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn with_a_prometheus_the_report_has_real_use_or_says_why_not() {
    let Some((site, browser)) = Site::empty().await.zip(browser()) else {
        return;
    };
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    site.kubectl("delete gpuaccounts --all");
    record(&site, "q", "ann");
    let download = || {
        browser
            .run("return fetch(document.querySelector('a[download]').href).then((it) => it.text())")
    };
    let open = |flags: &str| {
        let served = site.dashboard(flags);
        browser.open(&format!("{}#/report", served.link));
        served
    };
    let flags = format!("--price 2 --prometheus {}", prometheus.url());
    let _served = open(&flags);
    browser.until_text("main .notice", "has no gpujob_pod_gpus");
    browser.until_text("[role=rowgroup]", "10m 16.00 – – 8.00 – –");

    // Of the account's eight hours, one is 80% busy and one is idle.
    let start = (prometheus.now / 3600 - 48) * 3600;
    let hour = start..start + 3600;
    prometheus.add(&pod_gpus("team/train-0", "train"), hour.clone(), 2.0);
    for (index, percent) in [(0, 80.0), (1, 0.0)] {
        let labels = card("a", index, "team/train-0");
        prometheus.add(&format!("{UTIL} {labels}"), hour.clone(), percent);
    }
    browser.reload();
    browser.until_text("[role=rowgroup]", "10m 16.00 0.80 1.00 6.00 40% 2.00");
    assert_eq!(browser.text("main .notice"), "");
    assert_eq!(download(), site.says(&format!("report -o csv {flags}")));
    assert_sound(&browser);

    let _served = open(&format!("{flags}/elsewhere"));
    browser.until_text("main .notice", "Real use is not known");
    browser.until_text(".figures", "GPU-hours 8");
    browser.until_text("a[download]", "without real use");
    assert_eq!(download(), site.says("report -o csv --price 2"));

    // A Prometheus that takes the connection and never answers does not hold the accounts back.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _served = open(&format!(
        "--prometheus http://{}",
        silent.local_addr().unwrap()
    ));
    browser.until_text(".figures", "GPU-hours 8");
    browser.until_text("main", "Reading real use");
    site.kubectl("delete gpuaccounts --all");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_tree_of_queues_shows_guarantee_use_and_borrowing_now_and_before() {
    let Some((site, browser)) = Site::new().await.zip(browser()) else {
        return;
    };
    site.queue("lab", "{}");
    site.queue("optics", "{parent: lab, guarantee: {gpu/H100: 2}}");
    site.queue(
        "sound",
        "{parent: lab, guarantee: {gpu: 6}, limit: {gpu: 7}}",
    );
    record(&site, "sound", "bo");
    let served = site.dashboard("");
    browser.open(&format!("{}#/queues?period=live", served.link));
    browser.until_text("[role=rowgroup]", "optics 0 2 0");
    site.submit("train", "--queue optics --gpus 5", "Ready");
    browser.until_text("[role=rowgroup]", "lab 5 8 0");
    browser.until_text(
        "[role=rowgroup]",
        "optics 5 2 3 5 – 1 0 sound 0 6 0 0 7 0 0",
    );

    browser.tab_to("[role=grid]");
    browser.press(&format!("{DOWN}{ENTER}"));
    browser.until_text(
        "section .title",
        "optics GPUs in use · weight 1 · guarantee 2 gpu/H100",
    );
    let paths = "[...document.querySelectorAll('.plot path')]";
    browser.until(&format!(
        "{paths}.length === 3 && {paths}.every((it) => it.getAttribute('d'))"
    ));

    // A step of the week is three hours, of which the account fills one.
    browser.click("[role=row][href*='queue=lab']");
    browser.click("a[href*='period=7d']");
    browser.until_text("section .title", "lab GPUs in use in 2 queues");
    browser.until(
        "performance.getEntriesByType('resource').some((it) => it.name.endsWith('hours=168'))",
    );
    browser.until(&format!(
        "{paths}[0].ownerSVGElement.viewBox.baseVal.width === 56"
    ));
    browser.tab_to(".plot");
    browser.press(HOME);
    let step = |_| {
        browser.press(RIGHT);
        browser.text(".plot .tip")
    };
    let used = Vec::from_iter(
        (0..48)
            .map(step)
            .filter(|it| !it.ends_with("Borrowed 0 Within the guarantee 0")),
    );
    assert!(
        used.len() == 1 && used[0].ends_with("Borrowed 0.67 Within the guarantee 2"),
        "{used:?}"
    );
    assert_sound(&browser);
    site.kubectl("delete gpuaccounts --all");
}
