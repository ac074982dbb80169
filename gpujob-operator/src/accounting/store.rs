//! The requests that read, write and expire GpuAccounts.

use gpu_types::GpuAccount;
use gpu_types::names::{MONTH_LABEL, QUEUE_LABEL};
use k8s_openapi::jiff::{Timestamp, ToSpan, civil::Date};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt, Result};

use crate::requests;

/// How many months before the oldest that is kept are looked at for accounts to delete.
const EXPIRED_MONTHS: i32 = 36;

pub(super) struct Store(Api<GpuAccount>);

impl Store {
    pub fn new(client: Client) -> Self {
        Self(Api::all(client))
    }

    /// A queue's account of the latest day for which it has one.
    pub async fn latest(&self, queue: &str, now: Timestamp) -> Result<Option<GpuAccount>> {
        let today = GpuAccount::open(queue, now).name_any();
        if let Some(account) = self.0.get_opt(&today).await? {
            return Ok(Some(account));
        }
        let of_queue = ListParams::default().labels(&format!("{QUEUE_LABEL}={queue}"));
        let all = self.0.list_metadata(&of_queue).await?;
        // Their names differ only in their days.
        match all.iter().map(ResourceExt::name_any).max() {
            Some(name) => self.0.get(&name).await.map(Some),
            None => Ok(None),
        }
    }

    /// Creates a new account, or replaces one that has not changed since it was read.
    pub async fn write(&self, account: &GpuAccount) -> Result<GpuAccount> {
        let params = requests::post_params();
        match account.metadata.resource_version {
            Some(_) => self.0.replace(&account.name_any(), &params, account).await,
            None => self.0.create(&params, account).await,
        }
    }

    /// Deletes the accounts that are too old `today`, if there are any.
    pub async fn expire(&self, today: Date) -> Result<()> {
        let oldest = GpuAccount::oldest_day(today);
        let months = (1..=EXPIRED_MONTHS).map(|it| oldest.saturating_sub(it.months()));
        let months = Vec::from_iter(months.map(GpuAccount::month_of)).join(",");
        let expired = ListParams::default().labels(&format!("{MONTH_LABEL} in ({months})"));
        if !self.0.list_metadata(&expired).await?.items.is_empty() {
            (self.0.delete_collection(&DeleteParams::default(), &expired)).await?;
        }
        Ok(())
    }
}
