//! The days that a report covers. They are days of UTC, as in the accounts.

use std::fmt;
use std::str::FromStr;

use gpu_types::GpuAccount;
use jiff::{ToSpan, civil::Date};
use serde::Serialize;

/// Whole days, with both the first and the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Period {
    pub since: Date,
    pub until: Date,
}

#[derive(Clone, Copy, Debug)]
pub enum Since {
    Day(Date),
    /// So many days, of which today is the last.
    Days(u16),
}

impl FromStr for Since {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let days = text.strip_suffix('d').and_then(|it| it.parse().ok());
        (days.filter(|it| *it > 0).map(Self::Days).or(date(text).ok().map(Self::Day))).ok_or_else(|| {
            "the accounts are by day: give a number of days such as 30d, or a date such as 2027-01-31".into()
        })
    }
}

pub fn date(text: &str) -> Result<Date, String> {
    Date::strptime("%Y-%m-%d", text).map_err(|_| "give a date such as 2027-01-31".into())
}

pub fn month(text: &str) -> Result<Period, String> {
    let since = date(&format!("{text}-01")).map_err(|_| "give a month such as 2027-01")?;
    let until = since.last_of_month();
    Ok(Period { since, until })
}

impl Period {
    /// The error names the cause and the remedy.
    pub fn new(since: Since, until: Option<Date>, today: Date) -> Result<Self, String> {
        let since = match since {
            Since::Day(day) => day,
            Since::Days(days) => today.saturating_sub((i32::from(days) - 1).days()),
        };
        let until = until.unwrap_or(today);
        Self { since, until }.kept_on(today)
    }

    /// Refuses days whose accounts are gone, since the report would pass for complete.
    pub(super) fn kept_on(self, today: Date) -> Result<Self, String> {
        let (since, until, oldest) = (
            self.since,
            self.until.min(today),
            GpuAccount::oldest_day(today),
        );
        if since < oldest {
            Err(format!(
                "the accounts are kept from {oldest}, so they lack {since}: start later"
            ))
        } else if since > until {
            Err(format!(
                "the report would start on {since}, which is after {until}: start earlier"
            ))
        } else {
            Ok(Self { since, until })
        }
    }

    pub fn contains(self, day: Date) -> bool {
        (self.since..=self.until).contains(&day)
    }

    /// The values of the accounts' label of the month.
    pub(super) fn months(self) -> Vec<String> {
        let firsts = self.since.first_of_month().series(1.month());
        Vec::from_iter(
            firsts
                .take_while(|it| *it <= self.until)
                .map(GpuAccount::month_of),
        )
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "from {} to {} (UTC)", self.since, self.until)
    }
}
