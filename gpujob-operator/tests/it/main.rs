//! The `gpujob-operator` program against the real kube-apiserver, driven by the real kubectl.

mod cluster;
mod faults;
mod in_pods;
mod install;
mod kubelet;
mod manifests;
mod monitoring;
mod networks;
mod overload;
mod packaged;
mod permissions;
mod program;
mod restore;
mod running;
mod schema;
mod workloads;
