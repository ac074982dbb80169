//! Guarantees by type and by class of nodes, as `queues` shows them and as `doctor` checks them.

use reconcile_testkit::{NodeBuilder, eventually};

use super::{Site, h100, rows};

/// Eight reserved H100s and eight spot A100s, with 64 cores on each node.
async fn two_types(site: &Site) {
    site.apply(
        "{apiVersion: gpucloud.dev/v1, kind: GpuTopology, metadata: {name: default},
          spec: {nodeClasses: [{name: spot, matchLabels: {spot: 'true'}}, {name: reserved}]}}",
    );
    let a100 = NodeBuilder::new("b").cpu(64).resource("nvidia.com/gpu", 8);
    site.add(
        a100.label("nvidia.com/gpu.product", "A100")
            .label("spot", "true"),
    )
    .await;
    site.add(h100("a")).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn queues_count_guarantees_of_types_and_classes_as_the_scheduler_does() {
    let Some(mut site) = Site::empty().await else {
        return;
    };
    two_types(&site).await;
    site.queue("lab", "{guarantee: {gpu: 12}}");
    site.queue(
        "both",
        "{parent: lab, guarantee: {gpu/H100: 4, gpu@reserved: 4}}",
    );
    site.queue(
        "typed",
        "{parent: lab, guarantee: {gpu/H100: 4, gpu/A100@spot: 2}, limit: {gpu@spot: 8}}",
    );
    site.queue("top", "{}");
    site.queue("under", "{parent: top, guarantee: {gpu/A100: 2}}");
    site.start_operator().await;
    site.submit("own", "-q both --gpus 3 --gpu-type H100", "Ready");
    site.submit("wrong-type", "-q typed --gpus 5 --gpu-type A100", "Ready");
    for (resource, wanted) in [
        (
            "gpu",
            [
                "lab 8 12 - 0 2 0 ████████████████░░░░░░░░",
                "├─ both 3 4 - 0 1 0 ██████░░",
                "└─ typed 5 6 - 3 1 0 ████▒▒▒▒▒▒░░░░░░░░",
                "top 0 2 - 0 0 0 ░░░░",
                "└─ under 0 2 - 0 0 0 ░░░░",
            ],
        ),
        (
            "gpu/h100",
            [
                "lab 3 8 - 0 2 0 █████████░░░░░░░░░░░░░░░",
                "├─ both 3 4 - 0 1 0 █████████░░░",
                "└─ typed 0 4 - 0 1 0 ░░░░░░░░░░░░",
                "top 0 - - 0 0 0",
                "└─ under 0 - - 0 0 0",
            ],
        ),
        (
            "gpu@spot",
            [
                "lab 5 2 - 0 2 0 ████████████████████████",
                "├─ both 0 - - 0 1 0",
                "└─ typed 5 2 8 3 1 0 ██████████▒▒▒▒▒▒▒▒▒▒▒▒▒▒",
                "top 0 - - 0 0 0",
                "└─ under 0 - - 0 0 0",
            ],
        ),
    ] {
        eventually("the queues' status", async || {
            let table = rows(&site.says(&format!("queues --resource {resource}")));
            println!("{table:#?}");
            (table[1..] == wanted).then_some(())
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn doctor_names_each_resource_whose_guarantees_exceed_the_nodes() {
    let Some(site) = Site::empty().await else {
        return;
    };
    two_types(&site).await;
    site.queue("top", "{}");
    for (first, second, wanted) in [
        ("gpu: 8", "gpu/H100: 8, gpu@reserved: 8", &[][..]),
        (
            "gpu: 12",
            "gpu/H100: 8",
            &["gpu: queues are guaranteed 20 (first 12, top 8), and the ready nodes have 16"],
        ),
        (
            "gpu/H100: 6",
            "gpu/h100: 4",
            &["gpu/H100: queues are guaranteed 10 (first 6, top 4), and the ready nodes have 8"],
        ),
        (
            "gpu@spot: 6",
            "gpu/A100@spot: 4",
            &[
                "gpu@spot: queues are guaranteed 10 ",
                "gpu/A100@spot: queues are guaranteed 10 ",
            ],
        ),
        (
            "gpu/B200: 1",
            "cpu: 128",
            &["gpu/B200: queues are guaranteed 1 (first 1), and the ready nodes have 0"],
        ),
        (
            "cpu: 100",
            "cpu@spot: 30",
            &["cpu: queues are guaranteed 130 (first 100, top 30), and the ready nodes have 128"],
        ),
        (
            "memory: 1Pi",
            "example.com/nic: 1",
            &[
                "memory: queues are guaranteed 1048576Gi ",
                "example.com/nic: ",
            ],
        ),
    ] {
        site.queue("first", &format!("{{guarantee: {{{first}}}}}"));
        site.queue(
            "second",
            &format!("{{parent: top, guarantee: {{{second}}}}}"),
        );
        // There is no operator, which is a problem.
        let report = site.run("doctor -o json").json(1);
        let findings = report["findings"].as_array().unwrap().iter();
        let found = findings.filter(|it| it["check"] == "guarantees" && it["verdict"] != "ok");
        let found = Vec::from_iter(found.map(|it| it["message"].as_str().unwrap()));
        let agree = found
            .iter()
            .zip(wanted)
            .all(|(it, start)| it.starts_with(start));
        assert!(
            agree && found.len() == wanted.len(),
            "{first}; {second}: {found:#?}"
        );
    }
}
