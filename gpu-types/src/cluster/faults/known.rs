//! The signs of the health agents that clusters come with. docs/administrators/health.md lists them.
//!
//! A sign is fatal only if GPU work on the node is broken or about to be. One that a monitor's own
//! trouble can raise, or that tells of a slower node, only keeps new pods away.

use super::NodeCondition;
use crate::Severity::{self, Avoid, Fatal, Ignore};
use crate::cluster::Labels;

/// The conditions that are fatal when they are true.
const FATAL: &[&str] = &[
    // NVSentinel
    "GpuDriverWatch",
    "GpuInforomWatch",
    "GpuMcuWatch",
    "GpuMemWatch",
    "GpuNvlinkWatch",
    "GpuNvswitchFatalWatch",
    "GpuPcieWatch",
    "GpuPmuWatch",
    "GpuSmWatch",
    "SysLogsGPUFallenOff",
    "SysLogsSXIDError",
    "SysLogsXIDError",
    "EthernetStateCheck",
    "InfiniBandStateCheck",
    "SysLogsNICDriverError",
    // node-problem-detector
    "CperHardwareErrorFatal",
    // AKS
    "GPUMissing",
];

/// The conditions that keep new pods away when they are true.
const AVOIDED: &[&str] = &[
    // node-problem-detector
    "ContainerRuntimeUnhealthy",
    "CorruptDockerOverlay2",
    "DiskBadBlock",
    "FrequentContainerdRestart",
    "FrequentDockerRestart",
    "FrequentKubeletRestart",
    "KernelDeadlock",
    "KubeProxyUnhealthy",
    "KubeletUnhealthy",
    "ReadonlyFilesystem",
    "XfsShutdown",
    // AKS
    "ContainerRuntimeProblem",
    "FilesystemCorruptionProblem",
    "GPUClockThrottling",
    "GPUXIDErrors",
    "IBLinkFlapping",
    "KubeletProblem",
    "NVIDIAGRIDStatusInvalid",
    "NVLinkStatusInactive",
    "UnhealthyNvidiaDevicePlugin",
    "XIDErrors",
];

/// EKS's conditions that keep new pods away when they are false.
const AVOIDED_UNLESS_READY: &[&str] = &[
    "ContainerRuntimeReady",
    "KernelReady",
    "NetworkingReady",
    "StorageReady",
];

/// Tells how grave GKE's `GPUUnhealthy` is, which any Xid sets.
const GKE_CHECK: &str = "cloud.google.com/health-check-status";

pub(super) fn condition(it: &NodeCondition, labels: &Labels) -> Severity {
    let (reason, message) = (&*it.reason, &*it.message);
    match (&*it.name, &*it.status) {
        // Xid 63 is a row that has been remapped, which harms no job.
        ("AcceleratedHardwareReady", "False")
            if ["DCGMError", "NvidiaXID63Error"].contains(&reason) =>
        {
            Avoid
        }
        ("XidCriticalError", "True") if reason == r#"{"63":true}"# => Avoid,
        ("AcceleratedHardwareReady", "False") | ("XidCriticalError", "True") => Fatal,
        ("GPUUnhealthy", "True") if matches!(labels.get(GKE_CHECK), Some("fatal" | "failure")) => {
            Fatal
        }
        // Azure's scheduled events begin with their type. A freeze lasts seconds.
        ("VMEventScheduled" | "PreemptionScheduled", "True") if message.starts_with("Preempt") => {
            Fatal
        }
        ("VMEventScheduled", "True") if message.starts_with("Freeze") => Ignore,
        ("VMEventScheduled" | "PreemptionScheduled" | "GPUUnhealthy", "True") => Avoid,
        (name, "True") if FATAL.contains(&name) => Fatal,
        (name, "True") if AVOIDED.contains(&name) => Avoid,
        // NVSentinel's checks are an open set, with reasons of one form.
        (name, "True") if reason.strip_suffix("IsNotHealthy") == Some(name) => Avoid,
        (name, "False") if AVOIDED_UNLESS_READY.contains(&name) => Avoid,
        _ => Ignore,
    }
}

pub(super) fn label(key: &str, value: &str) -> Severity {
    match key {
        "cloud.google.com/active-node-maintenance" if value == "ONGOING" => Fatal,
        // NVSentinel removes it once the node is healthy, and its drainer lets jobs finish by default.
        "dgxc.nvidia.com/nvsentinel-state" => Avoid,
        _ => Ignore,
    }
}

pub(super) fn taint(key: &str) -> Severity {
    match key {
        "cloud.google.com/impending-node-termination"
        | "gpu.nvidia.com/gpu-lost"
        | "gpu.nvidia.com/xid" => Fatal,
        "cloud.google.com/maintenance-window-started"
        | "remediator.aks.microsoft.com/unschedulable"
        | "remediator.kubernetes.azure.com/unschedulable" => Avoid,
        _ => Ignore,
    }
}
