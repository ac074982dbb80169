//! The MIG manager's config: named layouts, and whether cards can hold them.

use std::collections::BTreeSet;

use super::Report;
use super::field::{Field, Keys};
use crate::mig::{self, Model, Profile};

const NVIDIA: u32 = 0x10DE;

/// The cards that one entry is for. An empty set stands for all.
struct Scope {
    indexes: BTreeSet<u64>,
    /// PCI device numbers, each with a subsystem or an empty text.
    devices: BTreeSet<(u16, String)>,
}

pub(super) fn check(top: &Field, report: &mut Report) {
    let [version, configs] = top.fields(report, Keys::Strict, ["version", "mig-configs"]);
    version
        .required(report, "write version: v1")
        .one_of(report, &["v1"]);
    let named = configs.entries(report);
    if named.is_empty() {
        report.error(&configs, "must name at least one config");
    }
    for (name, config) in named {
        if !is_label_value(name) {
            report.warn(&config, "cannot be a label's value, so no node can select it: use up to 63 letters, digits, dots and hyphens");
        }
        check_config(name, &config, report);
    }
}

fn is_label_value(name: &str) -> bool {
    let inner = ['-', '_', '.'];
    let allowed = |c: char| c.is_ascii_alphanumeric() || inner.contains(&c);
    (1..=63).contains(&name.len()) && name.chars().all(allowed) && name.trim_matches(inner) == name
}

fn check_config(name: &str, config: &Field, report: &mut Report) {
    if !config.is_set() || config.value.as_array().is_some_and(Vec::is_empty) {
        report.error(
            config,
            "must list an entry, as in [{devices: all, mig-enabled: false}]",
        );
    }
    let mut scopes: Vec<Scope> = Vec::new();
    for entry in config.items(report) {
        let keys = ["devices", "device-filter", "mig-enabled", "mig-devices"];
        let [devices, filter, enabled, instances] = entry.fields(report, Keys::Strict, keys);
        let scope = check_scope(&devices, &filter, report);
        let enabled = enabled
            .required(report, "write true or false")
            .boolean(report);
        let wanted = check_instances(&instances, report);
        let layout = match enabled {
            Some(true) => {
                instances.required(report, "list the instances, or write {} for none");
                check_fit(&instances, &wanted, scope.as_ref(), report)
            }
            Some(false) if !wanted.is_empty() => {
                report.error(&instances, "must be empty, because mig-enabled is false");
                None
            }
            Some(false) => Some("MIG off".into()),
            None => None,
        };
        let Some(scope) = scope else { continue };
        if scopes.iter().any(|earlier| earlier.overlaps(&scope)) {
            report.warn(&devices, "an earlier entry is for the same card, and the two do not add up: name each card once");
        }
        let cards = match scope.indexes.len() {
            0 => "all cards".into(),
            1 => format!("card {}", listed(&scope.indexes)),
            _ => format!("cards {}", listed(&scope.indexes)),
        };
        report
            .effects
            .extend(layout.map(|layout| format!("{name}: {cards}: {layout}")));
        scopes.push(scope);
    }
}

impl Scope {
    fn overlaps(&self, other: &Self) -> bool {
        fn meet<T>(a: &BTreeSet<T>, b: &BTreeSet<T>, same: impl Fn(&T, &T) -> bool) -> bool {
            a.is_empty() || b.is_empty() || a.iter().any(|a| b.iter().any(|b| same(a, b)))
        }
        // A filter with no subsystem matches every subsystem.
        meet(&self.indexes, &other.indexes, u64::eq)
            && meet(&self.devices, &other.devices, |a, b| {
                a.0 == b.0 && (a.1 == b.1 || a.1.is_empty() || b.1.is_empty())
            })
    }
}

/// `None` if the entry is for no card.
fn check_scope(devices: &Field, filter: &Field, report: &mut Report) -> Option<Scope> {
    let before = report.findings.len();
    let mut indexes = BTreeSet::new();
    if devices.value.is_array() {
        indexes.extend(
            devices
                .items(report)
                .iter()
                .filter_map(|index| index.count(report)),
        );
        if indexes.is_empty() {
            report.warn(
                devices,
                "names no card, so the entry does nothing: list indexes, or write all",
            );
        }
    } else if *devices.value != "all" {
        report.error(devices, "must be all, or a list of indexes such as [0, 1]");
    }
    let mut ids = BTreeSet::new();
    for id in filter.one_or_more(report) {
        let Some(text) = id.text(report).filter(|text| !text.is_empty()) else {
            continue;
        };
        let (number, subsystem) = text.split_once(':').unwrap_or((text, ""));
        let number = match number.strip_prefix("0x").or(number.strip_prefix("0X")) {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => number.parse().ok(),
        };
        match number.filter(|number| number & 0xFFFF == NVIDIA) {
            Some(number) => _ = ids.insert(((number >> 16) as u16, subsystem.to_lowercase())),
            None => report.warn(&id, format!("{text:?} matches no NVIDIA card: write the PCI device and then 10DE, as in \"0x233010DE\"")),
        }
    }
    (report.findings.len() == before).then_some(Scope {
        indexes,
        devices: ids,
    })
}

fn check_instances(instances: &Field, report: &mut Report) -> Vec<(Profile, u64)> {
    let mut wanted = Vec::new();
    for (name, count) in instances.entries(report) {
        match name.parse::<Profile>() {
            Err(error) => report.error(&count, error.to_string()),
            Ok(profile) if name.contains("gb.") => {
                report.error(
                    &count,
                    format!("is spelt as a resource is: write {profile} here"),
                );
            }
            Ok(profile) => {
                let count = count.required(report, "say how many").count(report);
                wanted.extend(count.map(|count| (profile, count)));
            }
        }
    }
    wanted
}

/// Describes the layout, unless it cannot be made.
fn check_fit(
    at: &Field,
    wanted: &[(Profile, u64)],
    scope: Option<&Scope>,
    report: &mut Report,
) -> Option<String> {
    if wanted.is_empty() {
        return Some("MIG on, with no instances".into());
    }
    let wanted: Vec<_> = wanted.iter().copied().filter(|(_, n)| *n > 0).collect();
    if wanted.is_empty() {
        report.error(at, "has only counts of 0: write {} for no instances");
        return None;
    }
    let layout = listed(wanted.iter().map(|(name, n)| format!("{n} x {name}")));
    let filtered = scope.iter().flat_map(|scope| &scope.devices);
    let filtered: BTreeSet<_> = filtered.map(|(id, _)| Model::of_pci_device(*id)).collect();
    let is_known = |profile| Model::all().iter().any(|m| m.shape(profile).is_some());
    let is_beyond_tables = if filtered.is_empty() {
        !wanted.iter().all(|(profile, _)| is_known(*profile))
    } else {
        filtered.iter().all(Option::is_none)
    };
    if is_beyond_tables || wanted.iter().any(|(profile, _)| profile.is_subdivided()) {
        report.warn(at, "gpuctl has no table for these profiles or cards, so whether they fit is not checked: compare with nvidia-smi mig -lgipp");
        return Some(layout);
    }

    let mut models: Vec<_> = filtered.iter().copied().flatten().collect();
    if models.is_empty() {
        models.extend(Model::all());
    }
    let (fitting, others): (Vec<_>, Vec<_>) = models
        .into_iter()
        .partition(|model| fits(model, &wanted) == Some(true));
    if fitting.is_empty() || (!filtered.is_empty() && !others.is_empty()) {
        let too_small: Vec<_> = others
            .iter()
            .filter(|model| fits(model, &wanted).is_some())
            .map(|model| model.name())
            .collect();
        let cause = if !too_small.is_empty() {
            format!(
                "{layout} cannot share one {}: ask for fewer, or let gpuctl mig plan spread them",
                too_small.join(" or ")
            )
        } else if filtered.is_empty() {
            "no one model has all of these profiles: give each model an entry with a device-filter"
                .into()
        } else {
            format!(
                "not all of these are profiles of {}: correct the names or the device-filter",
                listed(others.iter().map(|model| model.name()))
            )
        };
        report.error(at, cause);
        return None;
    }
    let spells = |model: &Model, profile: Profile| model.profiles().any(|(own, _)| own == profile);
    let (exact, near): (Vec<&Model>, Vec<_>) = fitting
        .into_iter()
        .partition(|model| wanted.iter().all(|(profile, _)| spells(model, *profile)));
    // Without a filter, the entry is taken to be for the models that spell it so.
    if exact.is_empty() || (!filtered.is_empty() && !near.is_empty()) {
        let near = listed(near.iter().map(|model| model.name()));
        report.warn(at, format!("a memory figure is unusual for {near}, and the MIG manager takes only the driver's own: compare with nvidia-smi mig -lgip"));
    }
    let names = if exact.is_empty() { near } else { exact };
    let names = names.iter().map(|model| model.name());
    Some(format!("{layout} (fits {})", listed(names)))
}

/// `None` if the model lacks one of the profiles.
fn fits(model: &Model, wanted: &[(Profile, u64)]) -> Option<bool> {
    let mut shapes = Vec::new();
    for (profile, count) in wanted {
        // No card holds nine.
        shapes.extend(vec![model.shape(*profile)?; (*count).min(9) as usize]);
    }
    Some(mig::plan(model.geometry(), &[], &shapes).is_ok_and(|plan| plan.new_cards <= 1))
}

fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}
