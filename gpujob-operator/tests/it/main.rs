//! The `gpujob-operator` program against the real kube-apiserver, driven by the real kubectl.

#[path = "../../../tests/support/chart.rs"]
mod chart;
#[path = "../../../tests/support/checker/mod.rs"]
mod checker;
mod cluster;
#[path = "../../../tests/support/dra.rs"]
mod dra;
mod faults;
mod install;
mod kubelet;
mod manifests;
mod monitoring;
mod overload;
mod packaged;
mod program;
mod running;
mod schema;
#[path = "../../../tests/support/story/mod.rs"]
mod story;
mod workloads;
