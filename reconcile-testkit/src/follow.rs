//! Following a collection by list and watch, through any fault.

use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use kube::core::WatchEvent;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::helpers::get;
use crate::json::text;

pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(500);
const WATCH_SECONDS: u64 = 290;

pub(crate) enum Update {
    /// Everything that exists; the rest is gone.
    All(Vec<Value>),
    Changed(Value),
    Gone(Value),
}

/// `path` ends in a query, which may be empty.
pub(crate) async fn list(
    client: &Client,
    path: &str,
    report: &(dyn Fn(Update) + Sync),
) -> kube::Result<String> {
    let mut list = get(client, path).await?;
    let objects = list
        .get_mut("items")
        .and_then(Value::as_array_mut)
        .map(std::mem::take);
    report(Update::All(objects.unwrap_or_default()));
    Ok(text(&list["metadata"]["resourceVersion"]).into())
}

/// Reports every change after `version`, for ever.
pub(crate) async fn follow(
    client: &Client,
    path: &str,
    mut version: String,
    report: &(dyn Fn(Update) + Sync),
) {
    loop {
        let watched = timeout(
            Duration::from_secs(WATCH_SECONDS + 10),
            watch(client, path, &mut version, report),
        )
        .await;
        sleep(RETRY_AFTER).await;
        if let Ok(Err(error)) = watched {
            tracing::debug!(path, %error, "a stand-in's watch failed");
            if let Ok(listed) = list(client, path, report).await {
                version = listed;
            }
        }
    }
}

async fn watch(
    client: &Client,
    path: &str,
    version: &mut String,
    report: &(dyn Fn(Update) + Sync),
) -> kube::Result<()> {
    let uri = format!(
        "{path}&watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"
    );
    let request = http::Request::get(uri)
        .body(Vec::new())
        .map_err(kube::Error::HttpError)?;
    let mut events = std::pin::pin!(client.request_events::<Value>(request).await?);
    while let Some(event) = events.next().await {
        let (object, update): (_, fn(Value) -> Update) = match event? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, Update::Changed),
            WatchEvent::Deleted(object) => (object, Update::Gone),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            WatchEvent::Bookmark(bookmark) => {
                *version = bookmark.metadata.resource_version;
                continue;
            }
        };
        *version = text(&object["metadata"]["resourceVersion"]).into();
        report(update(object));
    }
    Ok(())
}
