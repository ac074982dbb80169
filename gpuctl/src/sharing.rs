//! `gpuctl sharing check`: finds NVIDIA's configs in files, and reports on each with lines.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;
use gpu_sharing::config::{Severity, Tool};
use gpu_types::manifest::{self, Document};
use serde::Serialize;

use crate::cluster::Kind;
use crate::output::{self, Format, printable};
use crate::unread::{self, PassedOver};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate configs of NVIDIA's device plugin and MIG manager, bare or in a ConfigMap
    Check(Check),
}

#[derive(clap::Args)]
pub struct Check {
    /// YAML or JSON; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with 1 for a warning too
    #[arg(long)]
    strict: bool,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Default, Serialize)]
struct Checked {
    configs: Vec<Config>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    file: String,
    config_map: Option<String>,
    key: Option<String>,
    tool: Tool,
    effects: Vec<String>,
}

#[derive(Serialize)]
struct Finding {
    file: String,
    line: Option<u64>,
    key: Option<String>,
    severity: Severity,
    field: String,
    message: String,
}

pub fn run(Command::Check(arguments): &Command) -> anyhow::Result<ExitCode> {
    let mut checked = Checked::default();
    for path in &arguments.files {
        checked.file(path)?;
    }
    output::show(arguments.output, &checked, |out| checked.write(out))?;
    let fails = |finding: &Finding| arguments.strict || finding.severity == Severity::Error;
    Ok(ExitCode::from(u8::from(checked.findings.iter().any(fails))))
}

/// Where the text of a config stands.
struct Origin<'a> {
    file: &'a str,
    lines: &'a [&'a str],
    entry: Option<Entry<'a>>,
}

/// One key of a ConfigMap.
struct Entry<'a> {
    map: &'a Document,
    key: &'a str,
    text: &'a str,
}

impl Origin<'_> {
    /// The file's line for a line of the config: that of the key, unless the text is a block.
    fn line(&self, inner: Option<u64>) -> Option<u64> {
        let Some(entry) = &self.entry else {
            return inner;
        };
        let key = entry.map.line(&format!("data.{}", entry.key))?;
        let in_block = inner.and_then(|inner| {
            let at = inner.checked_sub(1)? as usize;
            let wanted = entry.text.lines().nth(at)?.trim();
            let is_there = |line: &u64| {
                self.lines
                    .get(*line as usize - 1)
                    .is_some_and(|l| l.trim() == wanted)
            };
            Some(key + inner).filter(is_there)
        });
        in_block.or(Some(key))
    }

    fn pass_over(&self) {
        if let Some(Entry { key, .. }) = self.entry {
            let file = self.file;
            output::note(format_args!(
                "{file}: {key} is for neither tool, and is not checked"
            ));
        }
    }
}

/// Tells a broken config from the scripts and tables that ConfigMaps hold too.
fn is_meant_as_config(text: &str) -> bool {
    text.lines().any(|line| {
        let key = line.split_once(':').map_or("", |(key, _)| key);
        let key = key.trim_matches([' ', '\t', '{', '"', '\'']);
        ["version", "flags", "sharing", "mig-configs"].contains(&key)
    })
}

impl Checked {
    fn file(&mut self, path: &Path) -> anyhow::Result<()> {
        let (file, text) = (&path.display().to_string(), manifest::read_text(path)?);
        let lines: &[_] = &text.lines().collect::<Vec<_>>();
        let before = (self.configs.len(), self.findings.len());
        let documents = manifest::parse_any(file, &text)?;
        let is_bare = |it: &Document| it.kind().is_empty() && it.api_version().is_empty();
        let (bare, objects): (Vec<_>, Vec<_>) = documents.into_iter().partition(is_bare);
        let origin = Origin {
            file,
            lines,
            entry: None,
        };
        self.configs(&origin, &bare);
        let mut passed_over = PassedOver::default();
        let for_neither = bare.iter().filter(|it| Tool::of(it.value()).is_none());
        for_neither.for_each(|it| passed_over.add(it));
        for object in &objects {
            let mut refuse = |field, problem: &str| {
                self.add(&origin, object.line(field), Severity::Error, field, problem);
            };
            match (object.api_version(), object.kind()) {
                ("v1", "ConfigMap") => self.config_map(file, lines, object),
                ("", _) | (_, "") => refuse("", "an object needs `apiVersion` and `kind`"),
                _ => match unread::misspelling(object, &[Kind::CONFIG_MAP]) {
                    Some(it) => refuse(it.field, &it.problem),
                    None => passed_over.add(object),
                },
            }
        }
        if before == (self.configs.len(), self.findings.len()) {
            bail!(
                "{file}: holds no config of NVIDIA's device plugin or MIG manager: give a file with `sharing`, `flags` or `mig-configs` at its top, or a ConfigMap of such files"
            );
        }
        passed_over.note(&format!("what is no config in {file}"));
        Ok(())
    }

    fn config_map(&mut self, file: &str, lines: &[&str], map: &Document) {
        for (key, value) in map.value()["data"].as_object().into_iter().flatten() {
            let text = value.as_str().unwrap_or_default();
            let entry = Some(Entry { map, key, text });
            let origin = Origin { file, lines, entry };
            if !value.is_string() {
                let message = "a ConfigMap holds only text: write | after the key";
                self.add(&origin, None, Severity::Error, "", message);
                continue;
            }
            match manifest::parse_any(file, text) {
                Ok(documents) => self.configs(&origin, &documents),
                Err(error) if is_meant_as_config(text) => {
                    self.add(&origin, error.line(), Severity::Error, "", error.cause());
                }
                Err(_) => origin.pass_over(),
            }
        }
    }

    /// Checks the documents of one text, which NVIDIA's tools take to be one config.
    fn configs(&mut self, origin: &Origin, documents: &[Document]) {
        let entry = origin.entry.as_ref();
        for (index, document) in documents.iter().enumerate() {
            let Some(tool) = Tool::of(document.value()) else {
                origin.pass_over();
                continue;
            };
            if index > 0 {
                let message = "only the first document of a file is read: give this one a file or a key of its own";
                self.add(origin, document.line(""), Severity::Warning, "", message);
            }
            let report = tool.check(document.value());
            let first = self.findings.len();
            for found in &report.findings {
                let line = document.line(&found.field);
                self.add(origin, line, found.severity, &found.field, &found.message);
            }
            self.findings[first..].sort_by_key(|finding| finding.line);
            let name = entry.and_then(|entry| entry.map.value()["metadata"]["name"].as_str());
            self.configs.push(Config {
                file: origin.file.into(),
                config_map: name.map(Into::into),
                key: entry.map(|entry| entry.key.into()),
                tool,
                effects: report.effects,
            });
        }
    }

    fn add(
        &mut self,
        origin: &Origin,
        line: Option<u64>,
        severity: Severity,
        field: &str,
        message: &str,
    ) {
        self.findings.push(Finding {
            file: origin.file.into(),
            line: origin.line(line),
            key: origin.entry.as_ref().map(|entry| entry.key.into()),
            severity,
            field: field.into(),
            message: message.into(),
        });
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut line = |text: String| writeln!(out, "{}", printable(&text));
        let part = |text: Option<&str>| text.map(|text| format!("{text}: ")).unwrap_or_default();
        for config in &self.configs {
            line(format!(
                "{}: {}{} config",
                config.file,
                part(config.key.as_deref()),
                config.tool
            ))?;
            for effect in &config.effects {
                line(format!("  {effect}"))?;
            }
        }
        for found in &self.findings {
            let at = found.line.map(|at| format!(":{at}")).unwrap_or_default();
            let key = part(found.key.as_deref());
            let field = part(Some(&*found.field).filter(|field| !field.is_empty()));
            line(format!(
                "{}{at}: {}: {key}{field}{}",
                found.file, found.severity, found.message
            ))?;
        }
        let count = |severity| {
            let n = self
                .findings
                .iter()
                .filter(|it| it.severity == severity)
                .count();
            format!("{n} {severity}{}", if n == 1 { "" } else { "s" })
        };
        line(format!(
            "{}, {}",
            count(Severity::Error),
            count(Severity::Warning)
        ))
    }
}
