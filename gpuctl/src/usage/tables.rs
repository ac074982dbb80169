//! The report as text.

use std::io::{self, Write};

use super::{By, Demand, Figures, Report, Supply, Total};
use crate::output::{self, Format};

const BAR: usize = 16;

/// `-o wide` keeps the domain of NVIDIA's resources.
fn short(resource: &str, format: Format) -> String {
    match resource.split_once('/') {
        Some(("nvidia.com", name)) if format != Format::Wide => name.into(),
        Some(("gpu.nvidia.com", name)) if format != Format::Wide => format!("dra:{name}"),
        _ => resource.into(),
    }
}

impl Report<'_, Supply> {
    pub(super) fn write(&self, out: &mut dyn Write, format: Format) -> io::Result<()> {
        let cells = |name: String, second: String, total: &Total, with_units: bool| {
            let (figures, measured) = (&total.figures, total.measured.unwrap_or_default());
            let [busy, idle, not_measured] = measured.cells();
            let units = figures.units.iter().filter(|_| with_units);
            let units = units
                .map(|(name, it)| format!("{} {}/{}", short(name, format), it.used, it.advertised));
            [
                name,
                second,
                figures.cards.to_string(),
                figures.used.to_string(),
                busy,
                idle,
                not_measured,
                figures.free.to_string(),
                output::bar(figures.used.get(), figures.cards as f64, BAR),
                units.collect::<Vec<_>>().join(", "),
            ]
        };
        let unnamed = if self.by == By::Class {
            "<none>"
        } else {
            "<unknown>"
        };
        let or_unknown = |name: &Option<String>| name.clone().unwrap_or_else(|| unnamed.into());
        let rows = self.rows.iter().map(|row| {
            let problem = row.problem.map(|it| format!(" ({it})")).unwrap_or_default();
            let second = if self.by == By::Node {
                or_unknown(&row.r#type)
            } else {
                row.nodes.to_string()
            };
            cells(or_unknown(&row.name) + &problem, second, &row.total, true)
        });
        let total = cells("total".into(), String::new(), &self.total, false);
        let [first, second] = match self.by {
            By::Node => ["NODE", "TYPE"],
            By::Class => ["CLASS", "NODES"],
            _ => ["TYPE", "NODES"],
        };
        let heading = [
            first,
            second,
            "CARDS",
            "USED",
            "+BUSY",
            "+IDLE",
            "+NOT-MEASURED",
            "FREE",
            "USE",
            "UNITS (USED/ADVERTISED)",
        ];
        output::table_for(self.columns(), out, heading, rows.chain([total]))?;
        self.write_idle(out)
    }
}

impl Report<'_, Demand<'_>> {
    pub(super) fn write(&self, out: &mut dyn Write, format: Format) -> io::Result<()> {
        let rows = self.rows.iter().map(|row| {
            let units = row
                .units
                .iter()
                .map(|(name, it)| format!("{} {}", short(name, format), it.used));
            let [busy, idle, not_measured] = row.measured.unwrap_or_default().cells();
            [
                row.name.as_deref().unwrap_or("<other schedulers>").into(),
                row.pods.to_string(),
                row.used.to_string(),
                busy,
                idle,
                not_measured,
                output::bar(row.used.get(), self.total.figures.cards as f64, BAR),
                units.collect::<Vec<_>>().join(", "),
            ]
        });
        let first = if self.by == By::Queue {
            "QUEUE"
        } else {
            "NAMESPACE"
        };
        let heading = [
            first,
            "PODS",
            "USED",
            "+BUSY",
            "+IDLE",
            "+NOT-MEASURED",
            "OF ALL CARDS",
            "UNITS",
        ];
        output::table_for(self.columns(), out, heading, rows)?;
        let Figures {
            cards, used, free, ..
        } = self.total.figures;
        writeln!(
            out,
            "\nCards in the cluster: {cards}, with {used} used and {free} free."
        )?;
        self.write_idle(out)
    }
}

impl<Row> Report<'_, Row> {
    /// The format in which a table has the columns with a `+` only if real use was asked for.
    fn columns(&self) -> Format {
        self.idle.as_ref().map_or(Format::Table, |_| Format::Wide)
    }

    fn write_idle(&self, out: &mut dyn Write) -> io::Result<()> {
        (self.idle.iter()).try_for_each(|it| it.write(out))
    }
}
