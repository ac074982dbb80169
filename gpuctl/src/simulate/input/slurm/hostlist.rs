//! Expands Slurm's lists of names, such as `gpu[01-03,07],rack[1-2]n[1-4]`.

use crate::simulate::input::limits::NODES;

/// Slurm's own limit on a name.
const MAX_NAME: usize = 255;

pub(super) fn expand(list: &str) -> Result<Vec<String>, String> {
    let malformed = || "is no list of nodes such as gpu[01-04]".to_owned();
    let (mut all, mut in_brackets) = (Vec::new(), false);
    let patterns = list.split(|c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    });
    for pattern in patterns {
        let mut parts = pattern.split('[');
        let mut names = Vec::from_iter(parts.next().map(String::from));
        for part in parts {
            let (ranges, after) = part.split_once(']').ok_or_else(malformed)?;
            let mut longer = Vec::new();
            for range in ranges.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let bounds = first.parse::<u64>().ok().zip(last.parse().ok());
                let (from, to) = bounds.filter(|(a, b)| a <= b).ok_or_else(malformed)?;
                let width = first.len();
                if names[0].len() + width + after.len() > MAX_NAME {
                    return Err(malformed());
                }
                for number in from..=to {
                    longer.extend(
                        names
                            .iter()
                            .map(|it| format!("{it}{number:0width$}{after}")),
                    );
                    if all.len() + longer.len() > NODES.max {
                        return Err(format!("has too many nodes: {NODES}"));
                    }
                }
            }
            names = longer;
        }
        if names[0].is_empty() || names[0].contains(|c: char| c == ']' || !c.is_ascii_graphic()) {
            return Err(malformed());
        }
        all.append(&mut names);
        if all.len() > NODES.max {
            return Err(format!("has too many nodes: {NODES}"));
        }
    }
    Ok(all)
}

/// How many tasks `1-7:2,10%2` names, or the hexadecimal mask that some releases give for it.
pub(super) fn count_tasks(tasks: &str) -> u64 {
    if let Some(mask) = tasks.strip_prefix("0x") {
        let digits = mask.chars().filter_map(|it| it.to_digit(16));
        return digits.map(|it| u64::from(it.count_ones())).sum();
    }
    let count = |range: &str| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-')?;
        let span = last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?;
        Some(u64::from(span.checked_div(step.parse().ok()?)?) + 1)
    };
    let ranges = tasks.split('%').next().unwrap_or_default().split(',');
    ranges.map(|range| count(range).unwrap_or(1)).sum()
}
