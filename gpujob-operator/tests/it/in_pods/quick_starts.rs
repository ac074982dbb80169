//! The manual's commands, run as they are written.

use gpujob_testkit::{manual, node};
use reconcile_testkit::eventually;

use super::Site;

const ADMINISTRATORS: &str = "docs/administrators/README.md";
const RESEARCHERS: &str = "docs/researchers/README.md";

/// Makes an image under the name of the manual's, with an `nvidia-smi` where GKE mounts it.
const CUDA_IMAGE: &str = r#"
cd "$(mktemp -d)"
cp -a /run/node/root .
mkdir -p root/usr/local/nvidia/bin
printf '#!/bin/sh\necho "nvidia-smi in rank $GPUJOB_RANK"\n' > root/usr/local/nvidia/bin/nvidia-smi
chmod +x root/usr/local/nvidia/bin/nvidia-smi
printf 'FROM scratch\nCOPY root /\nENV PATH=/usr/local/nvidia/bin:/bin\n' > Dockerfile
docker build -t docker.io/nvidia/cuda:12.2.2-base-ubuntu22.04 .
docker push docker.io/nvidia/cuda:12.2.2-base-ubuntu22.04
"#;

const AS_A_RESEARCHER: &str = r#"
sed 's/"token":/"as": "ada", "as-groups": ["vision"], &/' "$KUBECONFIG" > ~/researcher
export KUBECONFIG=~/researcher
"#;

#[test]
fn the_readme_installs_as_the_administrators_quick_start_does() {
    let install = manual::commands("README.md", "Install");
    assert!(manual::commands(ADMINISTRATORS, "Quick start").starts_with(&install));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_administrator_and_then_a_researcher_follow_their_quick_starts() {
    let Some(site) = Site::start().await else {
        return;
    };
    site.sh(CUDA_IMAGE);
    let said = site.sh(&manual::commands(ADMINISTRATORS, "Quick start"));
    assert!(said.contains("nvidia-smi in rank 0"), "{said}");
    site.assert_two_confined_replicas();

    let commands = manual::commands(RESEARCHERS, "Quick start");
    let said = site.sh(&format!("{AS_A_RESEARCHER}{commands}"));
    for part in [
        "nvidia-smi in rank 0",
        "rank 0 of 2",
        "rank 1 of 2",
        " ada ",
    ] {
        assert!(said.contains(part), "no {part:?} in {said}");
    }

    // The API server reaches the webhook through the chart's Service, also once the leader's pod has gone.
    let holder =
        "kubectl get lease gpujob-operator -n kube-system -o jsonpath={.spec.holderIdentity}";
    let leader = site.sh(holder);
    let pods = site.items("pods -n gpujob-system");
    let mut names = pods
        .iter()
        .map(|it| it["metadata"]["name"].as_str().unwrap());
    let pod = names.find(|name| leader.starts_with(name)).unwrap();
    site.sh(&format!("kubectl delete pod {pod} -n gpujob-system"));
    eventually("another leader", async || {
        Some(site.sh(holder)).filter(|it| !it.is_empty() && *it != leader)
    })
    .await;
    site.sh(&format!(
        "kubectl run plain -n vision --image {} --restart Never -- true
         kubectl wait pod/plain -n vision --for=jsonpath={{.status.phase}}=Succeeded --timeout=2m",
        node::IMAGE
    ));
    let scheduler = site.sh("kubectl get pod plain -n vision -o jsonpath={.spec.schedulerName}");
    assert_eq!(scheduler, "gpujob");
}
