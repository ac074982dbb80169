//! The list of workloads, and one workload's page.

use serde_json::json;

use super::browser::{DOWN, ENTER};
use super::{MARKUP, Site, assert_sound, browser};
use crate::live::logs::serve_logs_with;

/// A Job with one pod. The control plane has no controller that would make it.
fn apply_job(site: &Site) {
    let spec = json!({"schedulerName": "gpujob", "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 1}}}, {"name": "side", "image": "i"}]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "etl", "labels": {"gpucloud.dev/queue": "vision"}}, "spec": {"template": {"spec": spec}}});
    site.apply(&job.to_string());
    let uid = site.kubectl("get job etl -o jsonpath={.metadata.uid}");
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "etl", "uid": uid, "controller": true});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "etl-0", "ownerReferences": [owner]}, "spec": spec});
    site.apply(&pod.to_string());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_workload_is_found_and_shows_its_attempts_its_reason_and_its_logs() {
    let Some((site, browser)) = Site::new().await.zip(browser()) else {
        return;
    };
    let lines = std::sync::atomic::AtomicU32::new(1);
    serve_logs_with(&site, move |request| {
        let line = lines.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        format!("{request}\n\x1b[31m{MARKUP}\x1b[0m\n10%\r100%\nline {line}\n")
    });
    site.queue("vision", "{guarantee: {gpu: 8}}");
    site.submit_with_markup(
        "train",
        &format!("--queue vision --gpus 2 --workers 2 -- echo {MARKUP}"),
        "Ready",
    );
    site.submit("large", "--queue vision --gpus 6", "Admitted=False");
    let served = site.dashboard(&format!("-n {}", site.namespace));
    browser.open(&served.link);
    browser.until_text("#count", "2 workloads");
    browser.until_text(
        "[role=rowgroup]",
        &format!("train Running {} vision {MARKUP} 4", site.namespace),
    );

    // What would let it run is what `why` says.
    browser.click("a[href*='state=Waiting']");
    browser.until_text("#count", "1 workload");
    browser.tab_to("[role=grid]");
    browser.press(ENTER);
    let why = site.run("why large -o json").json(0);
    browser.until_text("#why", "Number 1 in vision");
    browser.until_text("#why", &why["message"].as_str().unwrap()[1..]);
    let remedies = why["remedies"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["change"]);
    let shown = browser
        .run("return [...document.querySelectorAll('.remedies code')].map((it) => it.textContent)");
    assert_eq!(shown, json!(Vec::from_iter(remedies)));
    assert_eq!(shown[0], "with gpus: 4");
    browser.until_text("#why .title", "Worked out ");

    // A start that has passed is worked out once more, even if each answer puts it two seconds ahead.
    browser.run(
        "const real = fetch;
        window.replays = 0;
        window.fetch = async (url, options) => {
            if (!url.includes('/why?')) return real(url, options);
            replays++;
            const why = await (await real(url, options)).json();
            return Response.json({ ...why, expectedStart: new Date(Date.now() + 2000) });
        }",
    );
    browser.click("#why button");
    browser.until("replays === 2 && /Check again.*which has passed/.test(document.querySelector('#why').textContent)");
    browser
        .until("/Worked out ([4-9]|\\d\\d)s ago/.test(document.querySelector('#why').textContent)");
    assert_eq!(browser.run("return replays"), 2);
    browser.until_text("#logs", "no pod on a node");
    site.says("delete large");
    browser.until_text("main", "There is no large in the namespace");
    // The page may have asked for the job just as it went.
    browser.errors();

    apply_job(&site);
    browser.click("nav a[href='#/workloads']");
    browser.until_text(
        "[role=rowgroup]",
        &format!("job/etl Running {} vision", site.namespace),
    );
    browser.click("[name=kind] [value=job]");
    browser.until_text("#count", "1 workload");
    browser.click("[role=row][href*=etl]");
    browser.until_text("#attempts", "a under way");
    browser.until_text("#logs pre", "/etl-0/main?");
    browser.click("[name=container] [value=side]");
    browser.until_text("#logs pre", "/etl-0/side?");

    browser.click("nav a[href='#/workloads']");
    browser.until_text("#count", "2 workloads");
    for first in ["train ", "job/etl "] {
        browser.click("[role=columnheader]:nth-child(6) a");
        browser.until(&format!(
            "document.querySelector('[role=gridcell]').textContent + ' ' === '{first}'"
        ));
    }
    browser.press("/ONERROR vision");
    browser.until_text("#count", "1 workload");
    browser.reload();
    browser.until_text("#count", "1 workload");
    browser.tab_to("[role=grid]");
    browser.press(&format!("{DOWN}{ENTER}"));
    browser.until_text("#details", &format!("User {MARKUP}"));
    browser.until_text("#details", "2 × 2 GPUs");
    let log = browser.until_text("#logs pre", &format!("HTTP/1.1 {MARKUP} 100% line"));
    browser.until(&format!(
        "!document.querySelector('#logs pre').textContent.includes('line {}\\n')",
        log.rsplit(' ').next().unwrap()
    ));

    let second = site.kubectl("get pods -l gpucloud.dev/job=train,gpucloud.dev/rank=1 -o jsonpath={.items[0].metadata.name}");
    browser.click(&format!("#pods a[href*='pod={second}']"));
    browser.until_text("#logs pre", &format!("/{second}/"));
    assert_sound(&browser);
    site.kubelets()
        .exit(&site.namespace, &second, 7)
        .await
        .unwrap();
    browser.until_text("#attempts", "Last failure: rank 1 of attempt 1, on a");
    let attempts = browser.until_text("#attempts tbody", "under way 1 ");
    assert!(
        attempts.starts_with("2 ") && attempts.contains('7'),
        "{attempts}"
    );
    let uid = site.kubectl("get gpujob train -o jsonpath={.metadata.uid}");
    let about = json!({"namespace": site.namespace, "name": "train", "uid": uid});
    site.apply(&json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "odd"}, "involvedObject": about, "reason": "Odd", "message": MARKUP}).to_string());
    browser.until_text("#events", &format!("Odd {MARKUP}"));
    browser.errors();

    // A pod may call its owner anything, and that is its workload's name.
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Study", "name": MARKUP, "uid": "1", "controller": true});
    let metadata = json!({"name": "odd", "labels": {"gpucloud.dev/queue": "vision"}, "ownerReferences": [owner]});
    let spec = json!({"schedulerName": "gpujob", "containers": [{"name": "main", "image": "i"}]});
    site.apply(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string(),
    );
    browser.click("nav a[href='#/workloads']");
    browser.until_text("[role=rowgroup]", &format!("study/{MARKUP} Running"));
    browser.click("[role=row][href*=study]");
    browser.until_text("#logs pre", "/odd/main?");
    assert_eq!(browser.text("h1"), format!("study/{MARKUP}"));
    assert_sound(&browser);
}
