//! A plan as data, as a drawing, and as what makes it real: a config and commands.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};

use gpu_sharing::mig::{self, Model, Occupancy, Profile, Shape};
use serde::Serialize;

use crate::output::printable;

#[derive(Default, Serialize)]
pub struct Report {
    pub nodes: Vec<NodePlan>,
    pub unplanned: Vec<Unplanned>,
    /// The MIG manager's file.
    pub config: Option<String>,
    pub commands: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodePlan {
    name: Option<String>,
    r#type: &'static str,
    memory_slices: u8,
    /// The value for the node's `nvidia.com/mig.config` label.
    config: Option<String>,
    pub cards: Vec<Card>,
}

/// One with no instances stays whole.
#[derive(Serialize)]
pub struct Card {
    pub index: usize,
    pub instances: Vec<Instance>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    profile: String,
    start: u8,
    memory_slices: u8,
    busy: bool,
    #[serde(skip)]
    takes: Occupancy,
}

#[derive(Serialize)]
pub struct Unplanned {
    #[serde(flatten)]
    pub who: Who,
    pub instances: usize,
    pub message: &'static str,
}

#[derive(Serialize)]
pub struct Who {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
}

/// The instances to add to each card: first the `busy` ones, then new ones.
pub fn cards_for(
    model: &Model,
    busy: &[Occupancy],
    wanted: &[(Profile, Shape)],
    report: &mut Report,
) -> Result<Vec<Vec<Instance>>, mig::Error> {
    let shapes: Vec<_> = wanted.iter().map(|(_, shape)| *shape).collect();
    let plan = mig::plan(model.geometry(), busy, &shapes)?;
    let mut cards = vec![Vec::new(); busy.len() + plan.new_cards];
    for (place, (profile, shape)) in plan.places.iter().zip(wanted) {
        cards[place.card].push(Instance::new(*profile, *shape, place.start, false));
    }
    if !plan.is_fewest {
        report.notes.push(
            "The search among the +me instances was cut short, so fewer cards may do.".into(),
        );
    }
    let unverified = format!(
        "The start positions of {} are unverified: compare with nvidia-smi mig -lgipp.",
        model.name()
    );
    if !model.is_verified() && !wanted.is_empty() && !report.notes.contains(&unverified) {
        report.notes.push(unverified);
    }
    Ok(cards)
}

impl Instance {
    pub fn new(profile: Profile, shape: Shape, start: u8, busy: bool) -> Self {
        Self {
            profile: profile.to_string(),
            start,
            memory_slices: shape.memory_slices(),
            busy,
            takes: shape.at(start).unwrap_or_default(),
        }
    }

    /// What the instances of one card take together.
    pub fn occupancy(card: &[Self]) -> Occupancy {
        let add = |taken: Occupancy, it: &Self| taken.with(it.takes).unwrap_or(taken);
        card.iter().fold(Occupancy::default(), add)
    }
}

impl fmt::Display for Unplanned {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Who {
            kind,
            namespace,
            name,
        } = &self.who;
        write!(
            f,
            "Not planned: {kind} {namespace}/{name}: {}.",
            self.message
        )
    }
}

impl NodePlan {
    /// A node of `total` cards, the first of which get `planned`.
    pub fn new(name: Option<&str>, model: &Model, planned: &[Vec<Instance>], total: usize) -> Self {
        let card = |index| Card {
            index,
            instances: planned.get(index).cloned().unwrap_or_default(),
        };
        Self {
            name: name.map(Into::into),
            r#type: model.name(),
            memory_slices: model.geometry().memory_slices(),
            config: None,
            cards: (0..total).map(card).collect(),
        }
    }

    /// Its entries in the MIG manager's file. A busy card is listed as it is, so that it is skipped.
    fn entries(&self) -> String {
        let mut groups = BTreeMap::<BTreeMap<&str, usize>, Vec<usize>>::new();
        for card in &self.cards {
            let mut counts = BTreeMap::new();
            for instance in &card.instances {
                *counts.entry(&*instance.profile).or_default() += 1;
            }
            groups.entry(counts).or_default().push(card.index);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, indexes)| indexes[0]);
        let mut text = String::new();
        for (counts, indexes) in groups {
            let enabled = !counts.is_empty();
            text += &format!("    - devices: {indexes:?}\n      mig-enabled: {enabled}\n");
            text += if enabled { "      mig-devices:\n" } else { "" };
            text.extend(
                counts
                    .iter()
                    .map(|(name, n)| format!("        \"{name}\": {n}\n")),
            );
        }
        text
    }

    /// Whether the device plugin's single strategy can serve it.
    fn is_uniform(&self) -> bool {
        let mut all = self.cards.iter().flat_map(|card| &card.instances);
        let first = all.next().map(|it| &it.profile);
        all.all(|it| Some(&it.profile) == first)
            && self.cards.iter().all(|card| !card.instances.is_empty())
    }

    fn draw(&self, out: &mut dyn Write) -> io::Result<()> {
        let label = |it: &Instance| format!("{}{}", it.profile, if it.busy { "*" } else { "" });
        let all = self.cards.iter().flat_map(|card| &card.instances);
        let widths = all.map(|it| (label(it).len() + 1).div_ceil(it.memory_slices.into()));
        let width = widths.max().unwrap_or(0).max(8);
        let margin = format!("card {}", self.cards.last().map_or(0, |card| card.index)).len();
        let ruler: String = (0..self.memory_slices)
            .map(|at| format!("{at:<width$}"))
            .collect();
        writeln!(out, "{:<margin$}  {}", "slice", ruler.trim_end())?;
        for card in &self.cards {
            write!(out, "{:<margin$} |", format!("card {}", card.index))?;
            if card.instances.is_empty() {
                let inside = width * usize::from(self.memory_slices) - 1;
                writeln!(out, "{:^inside$}|", "whole card")?;
                continue;
            }
            let mut at = 0;
            while at < self.memory_slices {
                let here = card.instances.iter().find(|it| it.start == at);
                let (text, slices) =
                    here.map_or((".".into(), 1), |it| (label(it), it.memory_slices));
                write!(out, "{text:^0$}|", width * usize::from(slices) - 1)?;
                at += slices;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

impl Report {
    /// Adds the config and the commands.
    pub fn finish(&mut self, in_place: bool) {
        let mut configs = BTreeMap::new();
        for node in &mut self.nodes {
            for card in &mut node.cards {
                card.instances.sort_by_key(|instance| instance.start);
                let new = card.instances.iter().filter(|it| in_place && !it.busy);
                let new: Vec<_> = new
                    .map(|it| format!("{}:{}", it.profile, it.start))
                    .collect();
                if !new.is_empty() {
                    self.commands.push(format!(
                        "nvidia-smi mig -i {} -cgi {} -C",
                        card.index,
                        new.join(",")
                    ));
                }
            }
            if in_place {
                continue;
            }
            // The MIG manager acts when the label changes, so another layout needs another name.
            let entries = node.entries();
            let hash = entries.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
                (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
            });
            let name = format!("plan-{hash:08x}");
            let target = node.name.as_deref().map_or("NODE".into(), quoted);
            self.commands.push(format!(
                "kubectl label node {target} nvidia.com/mig.config={name} --overwrite"
            ));
            node.config = Some(name.clone());
            configs.insert(name, entries);
        }
        if self
            .nodes
            .iter()
            .any(|node| node.name.is_none() && !node.is_uniform())
        {
            self.notes
                .push("The device plugin needs migStrategy mixed for this layout.".into());
        }
        if !configs.is_empty() {
            let configs = configs
                .iter()
                .map(|(name, entries)| format!("  {name}:\n{entries}"));
            self.config = Some(format!(
                "version: v1\nmig-configs:\n{}",
                configs.collect::<String>()
            ));
            self.notes.push("The MIG manager neither cordons nor evicts: cordon a node first, and drain it if a card's MIG mode changes.".into());
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for node in &self.nodes {
            let name = node.name.as_deref().map(|name| printable(name) + ": ");
            let is_busy = node
                .cards
                .iter()
                .flat_map(|card| &card.instances)
                .any(|it| it.busy);
            writeln!(
                out,
                "{}{}{}",
                name.unwrap_or_default(),
                node.r#type,
                if is_busy { " (* is busy)" } else { "" }
            )?;
            node.draw(out)?;
            writeln!(out)?;
        }
        if let Some(config) = &self.config {
            writeln!(
                out,
                "Add to the MIG manager's ConfigMap:\n\n{config}\nThen run:\n"
            )?;
        }
        for command in &self.commands {
            writeln!(out, "{}", printable(command))?;
        }
        if !self.commands.is_empty() {
            writeln!(out)?;
        }
        let unplanned = self.unplanned.iter().map(ToString::to_string);
        unplanned
            .chain(self.notes.iter().cloned())
            .try_for_each(|line| writeln!(out, "{}", printable(&line)))
    }
}

/// A name from a dump is anyone's text, and the commands are pasted into a shell.
fn quoted(name: &str) -> String {
    if name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
    {
        name.into()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}
