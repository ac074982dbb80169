//! Users who may read less than the whole cluster.

use reconcile_testkit::{eventually, fresh_namespace};

use super::{Site, browser};
use crate::live::logs::serve_logs;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_user_of_one_namespace_sees_it_and_is_told_what_is_hidden() {
    let Some((site, browser)) = Site::new().await.zip(browser()) else {
        return;
    };
    serve_logs(&site);
    site.admit_member().await;
    site.submit("mine", "--gpus 4", "Ready");
    let other = fresh_namespace(&site.plane.client()).await.unwrap();
    site.says(&format!("submit theirs --image i --gpus 16 -n {other}"));

    let served = site.dashboard("--as member");
    browser.open(&served.link);
    let told = format!(
        "You see only the namespace {}. Hidden from you: queues, nodes, and other namespaces' workloads.",
        site.namespace
    );
    browser.until_text("#hidden", &told);
    site.submit("large", "--gpus 8", "Admitted=False");
    browser.until_text("#count", "2 workloads");
    assert!(!served.get("changes?since=0").body.contains("theirs"));
    browser.click("[role=row][href*=mine]");
    browser.until_text("#logs pre", "two words");
    browser.open(&format!(
        "{}#/workload?namespace={}&name=large",
        served.link, site.namespace
    ));
    browser.until_text("#why", "Number 1 ");
    browser.until_text(
        "#why",
        "No change was tried: you may not read the whole cluster",
    );
    assert_eq!(browser.errors(), [""; 0]);

    for (view, told) in [
        ("cluster", "The nodes are hidden from you"),
        ("queues", "The role gpujob-queue-viewer allows that"),
        ("report", "the role gpujob-accounts-viewer shows them"),
        (
            &format!("workload?namespace={other}&name=theirs"),
            "is hidden from you",
        ),
    ] {
        browser.open(&format!("{}#/{view}", served.link));
        browser.until_text("main", told);
    }
    let refused = served.get(&format!("workload?namespace={other}&name=theirs"));
    assert!(
        refused.status != 200 && refused.body.contains("forbidden"),
        "{}",
        refused.body
    );

    // With nodes and queues, and no right to watch them. Cards that others may hold must not look free.
    site.kubectl("create clusterrole lister --verb list --resource nodes,gpuqueues");
    site.kubectl("create clusterrolebinding lister --clusterrole lister --user lister");
    site.kubectl("create rolebinding lister --clusterrole gpujob-viewer --user lister");
    let may = async || site.run("list --as lister").code.filter(|it| *it == 0);
    eventually("the role", may).await;
    let served = site.dashboard("--as lister");
    browser.open(&served.link);
    browser.until_text(
        ".figures",
        "In use by you 4 50% of 8 GPUs Free ? others' pods are hidden",
    );
    browser.click("nav a[href='#/queues']");
    browser.until_text("main", "There is no GpuQueue");
    site.queue("late", "{guarantee: {gpu: 3}}");
    browser.until_text("[role=rowgroup]", "late 0 3");
    browser.until_text("main .notice", "The accounts are hidden from you");
    site.kubectl("delete gpuqueue late");
    browser.until_text("main", "There is no GpuQueue");
    site.says(&format!("delete theirs -n {other}"));
}
