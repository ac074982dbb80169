//! The nodes in their racks, of which one or another is always broken or out of service.

use std::time::Duration;

use anyhow::Result;
use gpu_types::GpuTopology;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use reconcile_testkit::NodeBuilder;
use serde_json::json;

pub const H100: &str = "NVIDIA-H100-80GB-HBM3";
pub const A100: &str = "NVIDIA-A100-SXM4-80GB";

/// Each block's name, and the type of its cards.
const BLOCKS: [(&str, &str); 3] = [("a", H100), ("b", H100), ("c", A100)];
const RACKS_IN_BLOCK: usize = 5;
const NODES_IN_RACK: usize = 6;
const REPAIR: Duration = Duration::from_secs(150);

fn name(block: &str, rack: usize, slot: usize) -> String {
    format!("gpu-{block}{rack}-{slot}")
}

pub async fn create(client: &Client) -> Result<()> {
    let levels =
        ["block", "rack"].map(|it| json!({"name": it, "label": format!("example.com/{it}")}));
    let topology = GpuTopology::new(
        "default",
        serde_json::from_value(json!({"levels": levels}))?,
    );
    Api::all(client.clone())
        .create(&PostParams::default(), &topology)
        .await?;
    for (block, product) in BLOCKS {
        for (rack, slot) in
            (1..=RACKS_IN_BLOCK).flat_map(|rack| (1..=NODES_IN_RACK).map(move |it| (rack, it)))
        {
            let node = NodeBuilder::new(&name(block, rack, slot))
                .cpu(192)
                .memory("2Ti")
                .resource("nvidia.com/gpu", 8)
                .label("nvidia.com/gpu.product", product)
                .label("example.com/block", &format!("block-{block}"))
                .label("example.com/rack", &format!("rack-{block}{rack}"));
            node.create(client).await?;
        }
    }
    let cordon = Patch::Merge(json!({"spec": {"unschedulable": true}}));
    let nodes = Api::<Node>::all(client.clone());
    nodes
        .patch(&name("c", 4, 6), &PatchParams::default(), &cordon)
        .await?;
    Ok(())
}

/// Breaks a card of one node after another, as a health agent would report it.
pub async fn wear(client: &Client) -> Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    loop {
        let block = BLOCKS[fastrand::usize(..BLOCKS.len())].0;
        let name = name(
            block,
            fastrand::usize(1..=RACKS_IN_BLOCK),
            fastrand::usize(1..=NODES_IN_RACK),
        );
        for (status, lasts) in [("True", REPAIR), ("False", Duration::from_secs(10))] {
            let fault = json!({"type": "SysLogsXIDError", "status": status, "message": "Xid 79: the GPU has fallen off the bus"});
            let patch =
                json!({"status": {"conditions": [{"type": "Ready", "status": "True"}, fault]}});
            nodes
                .patch_status(&name, &PatchParams::default(), &Patch::Merge(patch))
                .await?;
            tokio::time::sleep(lasts).await;
        }
    }
}
