//! Slurm's lists of resources: a job's TRES, such as `cpu=8,gres/gpu=2`, and a node's GRES, such as `gpu:a100:4`.

use std::collections::HashSet;

/// Beyond any machine, and small enough that sums cannot overflow.
const MAX_AMOUNT: f64 = 1e11;
/// What releases before 20.11 may print for `gpu`: a number that they derive from the name.
const GPU_ID: &str = "7696487";

/// Cards, or MIG instances, of one type. The type is empty if Slurm names none.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Gpus {
    pub kind: Box<str>,
    pub count: u64,
}

impl Gpus {
    /// The card's type and the MIG profile, if the type ends in one, as `nvidia_a100_3g.20gb` does.
    pub fn mig(&self) -> Option<(&str, &str)> {
        let (before, after) = self
            .kind
            .rsplit_once("g.")
            .filter(|it| it.1.contains("gb"))?;
        let is_number = after.starts_with(|c: char| c.is_ascii_digit());
        let start = before.rfind(['_', '-']).map_or(0, |at| at + 1);
        let start = start + before[start..].find(|c: char| c.is_ascii_digit())?;
        is_number.then(|| {
            (
                self.kind[..start].trim_end_matches(['_', '-']),
                &self.kind[start..],
            )
        })
    }
}

/// The two ways in which Slurm divides a card among jobs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    Shard,
    Mps,
}

/// The generic resources that concern GPUs.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Gres {
    /// Each card counts once, and no count is 0.
    pub gpus: Vec<Gpus>,
    pub shares: Option<(Sharing, u64)>,
}

impl Gres {
    /// Reads `gpu:a100:4(S:0-1),shard:16`. An entry without a count has one.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut gres, mut depth) = (Self::default(), 0);
        let bare = String::from_iter(text.chars().filter(|c| {
            depth += i32::from(*c == '(') - i32::from(*c == ')');
            depth == 0 && *c != ')'
        }));
        (depth == 0).then_some(())?;
        for entry in bare.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let mut words = entry.split(':').filter(|it| *it != "no_consume");
            let name = words.next()?;
            let is_word = |it: &str| it.contains(char::is_alphabetic) && !it.contains([' ', '=']);
            if !["gpu", GPU_ID, "shard", "mps"].contains(&name) {
                (is_word(name) || entry.contains(':')).then_some(())?;
                continue;
            }
            let (kind, count) = match Vec::from_iter(words)[..] {
                [] => ("", 1),
                [word] => match amount(word, 1.0) {
                    Some(count) => ("", count),
                    None => (is_word(word).then_some(word)?, 1),
                },
                [kind, count] => (kind, amount(count, 1.0)?),
                _ => return None,
            };
            gres.add(name, kind, count);
        }
        gres.gpus.sort();
        Some(gres)
    }

    pub fn add(&mut self, name: &str, kind: &str, count: u64) {
        let sharing = match name {
            _ if count == 0 => return,
            "gpu" | GPU_ID => {
                let kind = kind.to_lowercase().into();
                match self.gpus.iter_mut().find(|it| it.kind == kind) {
                    Some(known) => known.count += count,
                    None => self.gpus.push(Gpus { kind, count }),
                }
                return;
            }
            "shard" => Sharing::Shard,
            "mps" => Sharing::Mps,
            _ => return,
        };
        self.shares.get_or_insert((sharing, 0)).1 += count;
    }

    pub fn total(&self) -> u64 {
        self.gpus.iter().map(|it| it.count).sum()
    }
}

/// What a job has on all its nodes together.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Tres {
    pub nodes: u64,
    pub cpus: u64,
    pub memory_mib: u64,
    pub gres: Gres,
}

impl Tres {
    /// Reads `cpu=8,mem=62.50G,node=1,gres/gpu=2,gres/gpu:a100=2`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut seen = HashSet::new();
        let entries = text.split(',').filter(|_| !text.is_empty()).map(|entry| {
            let (name, value) = entry.split_once('=')?;
            let name = name.trim();
            seen.insert(name).then_some(())?;
            let count = match name {
                "mem" => amount(value, 1024.0 * 1024.0)?,
                "cpu" | "node" => amount(value, 1.0)?,
                _ if is_gpus(name) => amount(value, 1.0)?,
                _ => 0,
            };
            Some((name, count))
        });
        Some(Self::of(entries.collect::<Option<Vec<_>>>()?))
    }

    /// From names such as `gres/gpu:a100`, with memory in MiB.
    pub fn of<'a>(entries: impl IntoIterator<Item = (&'a str, u64)>) -> Self {
        let (mut tres, mut totals) = (Self::default(), Gres::default());
        for (name, count) in entries {
            let count = count.min(MAX_AMOUNT as u64);
            match (name, name.strip_prefix("gres/")) {
                ("cpu", _) => tres.cpus = count,
                ("mem", _) => tres.memory_mib = count,
                ("node", _) => tres.nodes = count,
                (_, Some(gres)) => match gres.split_once(':') {
                    Some((name, kind)) => tres.gres.add(name, kind, count),
                    None => totals.add(gres, "", count),
                },
                _ => {}
            }
        }
        // An entry without a type counts those with one too.
        let untyped = totals.total().saturating_sub(tres.gres.total());
        tres.gres.add("gpu", "", untyped);
        tres.gres.shares = totals.shares.or(tres.gres.shares);
        tres.gres.gpus.sort();
        tres
    }

    /// What a job was given, less the types of card that it did not ask for. A MIG instance stays one,
    /// since a whole card would be much more.
    pub fn with_types_of(mut self, requested: &Self) -> Self {
        for mut gpus in std::mem::take(&mut self.gres.gpus) {
            let is_asked = requested.gres.gpus.iter().any(|it| it.kind == gpus.kind);
            if !is_asked && gpus.mig().is_none() {
                gpus.kind = "".into();
            }
            self.gres.add("gpu", &gpus.kind, gpus.count);
        }
        self
    }
}

fn is_gpus(name: &str) -> bool {
    let name = name.split(':').next();
    matches!(name, Some("gres/gpu" | "gres/shard" | "gres/mps"))
}

/// A number with an optional suffix such as `G`, in `unit`s. A bare number is in those already.
pub(super) fn amount(text: &str, unit: f64) -> Option<u64> {
    let text = text.trim();
    let suffix = |(power, letter)| Some((text.strip_suffix(letter)?, 1024_f64.powi(power) / unit));
    let (digits, scale) = (1..)
        .zip("KMGTP".chars())
        .find_map(suffix)
        .unwrap_or((text, 1.0));
    let mut number: f64 = digits.parse().ok().filter(|it| *it >= 0.0)?;
    // With `--units`, Slurm rounds to two decimals. Rounded up, a job with all of a node's memory would not fit.
    if digits.contains('.') && (number * 4.0).fract() != 0.0 {
        number -= 0.005;
    }
    (number * scale <= MAX_AMOUNT).then_some((number * scale) as u64)
}
