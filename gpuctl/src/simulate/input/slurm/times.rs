//! Slurm's ways to write an instant and a length of time.

use jiff::{Timestamp, civil::DateTime, tz::Offset};

use crate::simulate::time::Time;

/// Slurm's `NO_VAL`. It and `INFINITE`, which is one more, stand for no number.
pub(super) const NO_VALUE: u64 = 0xffff_fffe;

#[derive(Clone, Copy)]
pub(super) struct Instant {
    /// Since 1970.
    pub seconds: i64,
    /// Whether that is on a clock whose zone the file does not name.
    pub is_local: bool,
}

impl Instant {
    /// Slurm has 0 for a time that has not come.
    pub fn of_unix(seconds: u64) -> Option<Self> {
        (1..NO_VALUE).contains(&seconds).then_some(Self {
            seconds: seconds as i64,
            is_local: false,
        })
    }
}

/// The values of `SLURM_TIME_FORMAT`, beside ISO 8601, that give a whole date in one way only.
const FORMATS: [&str; 6] = [
    "%Y/%m/%d %H:%M:%S",
    "%Y-%m-%d-%H:%M:%S",
    "%d.%m.%Y %H:%M:%S",
    "%a %b %e %H:%M:%S %Y",
    "%e %b %Y %H:%M:%S",
    "%b %e %Y %H:%M:%S",
];

/// The outer `None` is for text that is no time, and the inner for a time that has not come.
pub(super) fn instant(text: &str) -> Option<Option<Instant>> {
    if ["", "Unknown", "None"]
        .iter()
        .any(|it| text.eq_ignore_ascii_case(it))
    {
        return Some(None);
    }
    if let Ok(seconds) = text.strip_suffix(".0").unwrap_or(text).parse::<u64>() {
        return (seconds <= NO_VALUE + 1).then(|| Instant::of_unix(seconds));
    }
    // A date alone would pass for its midnight.
    text.contains(':').then_some(())?;
    let (at, is_local) = match text.parse::<Timestamp>() {
        Ok(at) => (at, false),
        Err(_) => {
            let other = || {
                FORMATS
                    .iter()
                    .find_map(|it| DateTime::strptime(it, text).ok())
            };
            let local = text.parse().ok().or_else(other)?;
            (Offset::UTC.to_timestamp(local).ok()?, true)
        }
    };
    let at = Instant::of_unix(at.as_second().try_into().ok()?)?;
    Some(Some(Instant { is_local, ..at }))
}

/// The seconds of `[D-][HH:]MM:SS`, or of a bare number of `unit`s. The inner `None` is for no limit.
pub(super) fn length(text: &str, unit: Option<u64>) -> Option<Option<u64>> {
    let open = ["", "UNLIMITED", "Partition_Limit", "INVALID"];
    if open.iter().any(|it| text.eq_ignore_ascii_case(it)) {
        return Some(None);
    }
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let seconds = if let Some(unit) = unit {
        number(text)? * unit
    } else {
        let (days, rest) = text.split_once('-').unwrap_or(("0", text));
        let parts: Vec<_> = rest.split(':').map(number).collect::<Option<_>>()?;
        match parts[..] {
            [h, m, s] => number(days)? * 86_400 + h * 3600 + m * 60 + s,
            // Slurm pads to two digits. `1:30` is a spreadsheet's, which may mean hours and minutes.
            [m, s] if rest == text && text.len() == "MM:SS".len() => m * 60 + s,
            _ => return None,
        }
    };
    (seconds <= Time::MAX_SECONDS / 2).then_some(Some(seconds))
}
