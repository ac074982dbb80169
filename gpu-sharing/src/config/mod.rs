//! Checks the config files of NVIDIA's device plugin and MIG manager.
//!
//! ```
//! use gpu_sharing::config::{Severity, Tool};
//!
//! let config = serde_json::json!({"sharing": {"time-slicing": {}}});
//! let report = Tool::of(&config).unwrap().check(&config);
//! assert_eq!(report.findings[0].severity, Severity::Warning);
//! assert!(report.findings[0].message.contains("did you mean timeSlicing"));
//! ```

mod device_plugin;
mod field;
mod mig_manager;

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use field::Field;

/// The program that a config is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tool {
    /// The device plugin, which shares cards by time-slicing or MPS.
    DevicePlugin,
    /// The MIG manager, which applies `nvidia-mig-parted` configs.
    MigManager,
}

/// What a config does, and what is wrong with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// One sentence for each shared resource or MIG layout.
    pub effects: Vec<String>,
    /// Errors and warnings.
    pub findings: Vec<Finding>,
}

/// One thing that is wrong with a config.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Whether the tool would fail.
    pub severity: Severity,
    /// A path such as `sharing.mps.resources[0].replicas`. Empty for the whole config.
    pub field: String,
    /// The cause and the remedy.
    pub message: String,
}

/// How bad a [`Finding`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// The tool refuses the config, or fails to apply it.
    Error,
    /// The tool takes the config, but may not do what it says.
    Warning,
}

impl Tool {
    /// Judged by the keys at the top, which may be misspelt. `None` if it is for neither tool.
    pub fn of(config: &Value) -> Option<Self> {
        let keys = || config.as_object().into_iter().flat_map(|top| top.keys());
        let has = |known: &[&str]| keys().any(|key| field::nearest(key, known).is_some());
        if has(&["mig-configs"]) {
            Some(Self::MigManager)
        } else if has(&["systemd-services", "hooks"]) {
            // The MIG manager's other files, which have a version too.
            None
        } else if has(&["sharing", "flags", "imex", "timeSlicing"]) || config["version"] == "v1" {
            Some(Self::DevicePlugin)
        } else {
            None
        }
    }

    /// Reads a config as this tool would.
    pub fn check(self, config: &Value) -> Report {
        let mut report = Report::default();
        let top = Field::top(config);
        match self {
            Self::DevicePlugin => device_plugin::check(&top, &mut report),
            Self::MigManager => mig_manager::check(&top, &mut report),
        }
        report
    }
}

impl Report {
    fn add(&mut self, severity: Severity, at: &Field, message: impl Into<String>) {
        self.findings.push(Finding {
            severity,
            field: at.path.clone(),
            message: message.into(),
        });
    }

    fn error(&mut self, at: &Field, message: impl Into<String>) {
        self.add(Severity::Error, at, message);
    }

    fn warn(&mut self, at: &Field, message: impl Into<String>) {
        self.add(Severity::Warning, at, message);
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::DevicePlugin => "device plugin",
            Self::MigManager => "MIG manager",
        })
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}
