//! Made-up accounts for the month before this run, so that the charts have a past. The operator goes on from them.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use anyhow::Result;
use gpu_types::{AccountKey, GpuAccount, Usage, cluster::GpuType};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};

use super::teams::{TEAMS, Team};

const HOUR: i64 = 3600;
const DAYS: i64 = 31;

pub async fn create(client: &Client) -> Result<()> {
    let now = Timestamp::now().as_second();
    for team in &TEAMS {
        let mut accounts = BTreeMap::new();
        for hour in now / HOUR - 24 * DAYS..=now / HOUR {
            let (start, end) = (hour * HOUR, now.min((hour + 1) * HOUR));
            let time = Timestamp::from_second(start)?;
            let account =
                (accounts.entry(hour / 24)).or_insert_with(|| GpuAccount::open(team.name, time));
            account.add((hour % 24) as usize, use_in(team, hour, end - start));
            account.spec.until.0 = Timestamp::from_second(end)?;
        }
        for account in accounts.values() {
            Api::all(client.clone())
                .create(&PostParams::default(), account)
                .await?;
        }
    }
    Ok(())
}

/// What each of a team's users had in so many seconds of an hour since the Unix epoch.
fn use_in(team: &Team, hour: i64, seconds: i64) -> impl Iterator<Item = (AccountKey, Usage)> {
    // The epoch was a Thursday.
    let is_weekend = matches!(hour / 24 % 7, 2 | 3);
    let mood = team.mood(hour as f64 / 24.0 * TAU) * team.mood(hour as f64 / 90.0).sqrt();
    let cards = f64::from(team.demand)
        * mood
        * (if is_weekend { 0.58 } else { 0.8 } + fastrand::f64() / 12.0);
    let own = cards.min(team.guarantee.into());
    let weights = (1..=team.users.len()).sum::<usize>() as f64;
    team.users.iter().rev().zip(1..).map(move |(user, weight)| {
        let milliseconds =
            |cards: f64| (cards * f64::from(weight) / weights * seconds as f64 * 1e3) as u64;
        let mut usage = Usage::default();
        (usage.guaranteed, usage.borrowed) = (milliseconds(own), milliseconds(cards - own));
        (usage.lost_to_preemption, usage.lost_to_failure) = (usage.borrowed / 9, usage.held() / 70);
        (usage.starts, usage.wait_seconds) = (1, 15 + ((cards - own) * 20.0) as u64);
        let key = AccountKey {
            namespace: team.name.into(),
            user: (*user).into(),
            gpu_type: GpuType::new(team.gpu_type).to_string(),
        };
        (key, usage)
    })
}
