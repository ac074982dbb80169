//! The map: its colours and marks, its keys, and its themes.

use reconcile_testkit::NodeBuilder;
use serde_json::json;

use super::browser::{Browser, DOWN, ENTER, HOME, RIGHT};
use super::{MARKUP, Site, assert_sound, browser};
use crate::idle::{Prometheus, UTIL, card};
use crate::live::h100;

/// An expression for how many of the canvas' pixels have the colour of a legend's entry.
fn pixels(entry: &str, property: &str) -> String {
    format!(
        "(() => {{
            const swatch = getComputedStyle(document.querySelector('.keys a[href*=\"{entry}\"] i'));
            const [canvas, wanted] = [document.querySelector('canvas'), swatch.{property}.match(/\\d+/g).map(Number)];
            const {{ data }} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
            let count = 0;
            for (let at = 0; at < data.length; at += 4) count += wanted.every((it, part) => data[at + part] === it);
            return count;
        }})()"
    )
}

fn filled(browser: &Browser, entry: &str) -> u64 {
    let count = browser.run(&format!("return {}", pixels(entry, "backgroundColor")));
    count.as_u64().unwrap()
}

fn in_rack(name: &str, rack: &str) -> NodeBuilder {
    h100(name).label("example.com/rack", rack)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_map_shows_whose_each_card_is_and_follows_the_cluster() {
    let Some((mut site, browser)) = Site::empty().await.zip(browser()) else {
        return;
    };
    site.apply("{apiVersion: gpucloud.dev/v1, kind: GpuTopology, metadata: {name: default}, spec: {levels: [{name: rack, label: example.com/rack}]}}");
    site.add(in_rack("a", "r1")).await;
    site.start_operator().await;
    site.queue("vision", "{guarantee: {gpu: 6}}");
    site.queue("speech", "{guarantee: {gpu: 2}}");
    site.submit_with_markup("train", "--queue vision --gpus 4 --time-limit 1h", "Ready");
    site.submit("talk", "--queue speech --gpus 2 --time-limit 1h", "Ready");
    site.submit("large", "--queue vision --gpus 8", "Admitted=False");

    let served = site.dashboard("");
    browser.open(&served.link);
    browser.until_text(".keys", "Free 2 Idle – Reserved 8 Unhealthy 0");
    browser.until_text(".keys", "GPUs by queue speech 2 vision 4");
    browser.until_text("#idle", "No Prometheus was given");
    browser.until_text(".figures", "In use 6 75% of 8 GPUs Free 2 on 1 node");
    browser.until_text(".figures", "Waiting workloads 1 for 8 GPUs");
    let (vision, speech) = (
        filled(&browser, "team=vision"),
        filled(&browser, "team=speech"),
    );
    assert!(
        speech > 200 && (speech * 19 / 10..speech * 21 / 10).contains(&vision),
        "{vision} and {speech}"
    );
    browser.until(&format!(
        "{} > 200",
        pixels("mark=reserved", "borderTopColor")
    ));
    assert_eq!(filled(&browser, "mark=unhealthy"), 0);

    // Nodes come and break while the page is open.
    site.says("delete large");
    site.add(in_rack("b", "r1")).await;
    site.add(in_rack("c", "r2")).await;
    let fault = json!({"status": {"conditions": [{"type": "SysLogsXIDError", "status": "True", "message": MARKUP}]}});
    site.kubectl(&format!("patch node b --subresource status -p {fault}"));
    site.kubectl("cordon c");
    browser.until_text(
        ".keys",
        "Free 2 Idle – Reserved 0 Unhealthy 8 Out of service 8",
    );
    assert!(filled(&browser, "mark=unhealthy") > 200);

    // A team of the legend fades the others.
    browser.click(".keys a[href*='team=speech']");
    browser.until(&format!(
        "{} === 0",
        pixels("team=vision", "backgroundColor")
    ));
    browser.click(".keys a[aria-current]");

    browser.tab_to("canvas");
    browser.until_text(".map [aria-live]", "a in r1: 6 of 8 H100 in use");
    browser.press(RIGHT);
    browser.until_text(".map [aria-live]", "c in r2: 0 of 8 H100 in use, Cordoned");
    browser.press(&format!("{HOME}{DOWN}{ENTER}"));
    browser.until_text(".node", MARKUP);
    browser.click("option[value=user]");
    browser.until_text(".keys", &format!("{MARKUP} 4"));
    assert_sound(&browser);

    // All of that is in the link.
    browser.reload();
    browser.until_text(".node", "b × 0 of 8 H100 in use rack r1 Unhealthy");
    browser.until_text(".keys", "GPUs by user");
    browser.click("a[href*='size=table']");
    browser.until_text("[aria-label=Nodes]", &format!("a r1 H100 8 6 2 {MARKUP}"));
    browser.click("[role=row][href*='node=a']");
    browser.until_text(
        ".node",
        &format!("{}/train 4 vision · {MARKUP}", site.namespace),
    );

    let is_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 50";
    let prefer = |value| json!({"features": [{"name": "prefers-color-scheme", "value": value}]});
    browser.devtools("Emulation.setEmulatedMedia", prefer("dark"));
    browser.click("a[href*='size=large']");
    browser.until(&format!(
        "{is_dark} && {} > 200",
        pixels("mark=free", "backgroundColor")
    ));
    browser.click("#theme [value=light]");
    browser.until(&format!(
        "!({is_dark}) && {} > 200",
        pixels("mark=free", "backgroundColor")
    ));
    browser.reload();
    browser.until(&format!("document.querySelector('canvas') && !({is_dark})"));
    assert_sound(&browser);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_reservation_for_cpus_alone_reserves_no_card() {
    let Some((site, browser)) = Site::new().await.zip(browser()) else {
        return;
    };
    site.submit("first", "--gpus 0 --cpu 40 --time-limit 1h", "Ready");
    site.submit("second", "--gpus 0 --cpu 40", "Admitted=False");
    let served = site.dashboard("");
    browser.open(&format!("{}#/cluster?node=a", served.link));
    browser.until_text(".node", &format!("{}/second", site.namespace));
    let keys = browser.text(".keys");
    assert!(keys.contains("Reserved 0"), "{keys}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn with_a_prometheus_idle_cards_are_marked_and_their_holders_listed() {
    let Some((site, browser)) = Site::new().await.zip(browser()) else {
        return;
    };
    let Some(prometheus) = Prometheus::start(&[], &[]) else {
        return;
    };
    site.submit("half", "--gpus 2", "Ready");
    site.submit("busy", "--gpus 1", "Ready");
    for (index, job, percent) in [(0, "half", 0.0), (1, "half", 80.0), (2, "busy", 90.0)] {
        let pod = site.kubectl(&format!(
            "get pods -l gpucloud.dev/job={job} -o jsonpath={{.items[0].metadata.name}}"
        ));
        let labels = card("a", index, &format!("{}/{pod}", site.namespace));
        prometheus.add(&format!("{UTIL} {labels}"), prometheus.last(30), percent);
    }
    let served = site.dashboard(&format!("--prometheus {}", prometheus.url()));
    browser.open(&format!("{}#/cluster?node=a", served.link));
    browser.until_text(".figures", "Held but idle 1 33% of those in use");
    browser.until_text(".node", "40% busy · 1 idle");
    browser.click("nav a[href='#/workloads']");
    browser.click("a[href*='state=Idle']");
    browser.until_text("#count", "1 workload");
    assert!(
        browser
            .until_text("[role=rowgroup]", "1 idle")
            .starts_with("half Running")
    );

    // A Prometheus that does not answer must not pass for one that sees no idle card.
    let url = prometheus.url();
    let served = site.dashboard(&format!("--prometheus {url}/elsewhere"));
    browser.open(&served.link);
    browser.until_text("#idle", &url);
    browser.until_text(".figures", "Held but idle – not measured");
}
