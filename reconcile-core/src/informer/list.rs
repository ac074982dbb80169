//! Gathers a complete listing off to the side, so that a failure leaves the cache as it was.

use futures::future::{OptionFuture, join};

use super::decode::{Arrival, Decoder};
use super::feed::{Feed, ListQuery};
use crate::cache::{Listing, Uid, Version};
use crate::wire::{Failure, Head, Page, read_body, read_chunk};

/// How many objects are decoded before other tasks get a turn.
const BATCH: usize = 64;

/// Stands for the version of the empty list of an optional type that is not served.
pub(super) const UNSERVED: &str = "unserved";

/// The objects of a list or of a streaming list so far.
pub(super) struct Gathering<'a> {
    feed: &'a Feed,
    decoder: Decoder<'a>,
    /// False after etcd may have been restored, when one version can name two states.
    trust_versions: bool,
    pub listing: Listing,
}

impl<'a> Gathering<'a> {
    pub fn new(feed: &'a Feed, trust_versions: bool) -> Self {
        Self {
            feed,
            decoder: Decoder::new(feed, Arrival::InBulk),
            trust_versions,
            listing: Listing::default(),
        }
    }

    /// Adds an object, without decoding it if the cache has that very state.
    pub fn add(&mut self, head: &Head<'_>) {
        if !self.decoder.accepts(head) {
            return;
        }
        let key = head.key();
        let unchanged = self.feed.cache.get(&key).filter(|cached| {
            self.trust_versions && cached.is_at(Uid::of(&head.uid), &Version::parse(&head.version))
        });
        let entry = unchanged.unwrap_or_else(|| self.decoder.entry(head));
        self.listing.insert(key, entry);
    }
}

type Visit<'a> = &'a mut (dyn FnMut(&Head<'_>) + Send);

impl Feed {
    /// Shows `visit` every item of a list, and returns the list's version.
    ///
    /// Each page is asked for as soon as its token is known, so that the server prepares it while
    /// the page before is still being sent and decoded.
    pub async fn list(&self, query: ListQuery<'_>, visit: Visit<'_>) -> Result<String, Failure> {
        let mut body = match self.open_page(query, "").await {
            Err(failure) if self.watch.optional && failure.is_unserved() => {
                return Ok(UNSERVED.into());
            }
            first => first?,
        };
        // One for all pages: freed buffers this large would stay with the process.
        let mut json = Vec::new();
        loop {
            json.clear();
            json.extend_from_slice(&read_chunk(&mut body).await?.unwrap_or_default());
            if let Some(token) = Page::early_token(&json).map(String::from) {
                let rest = async {
                    read_body(body, &mut json).await?;
                    visit_page(&parse(&json)?, visit).await;
                    Ok(())
                };
                let (next, visited) = join(self.open_page(query, &token), rest).await;
                body = visited.and(next)?;
                continue;
            }
            read_body(body, &mut json).await?;
            let page = parse(&json)?;
            let next = (!page.token.is_empty()).then(|| self.open_page(query, &page.token));
            match join(OptionFuture::from(next), visit_page(&page, visit)).await {
                (Some(next), ()) => body = next?,
                (None, ()) => return Ok(page.version.into_owned()),
            }
        }
    }
}

fn parse(json: &[u8]) -> Result<Page<'_>, Failure> {
    Page::parse(json).ok_or(Failure::Protocol("the answer is not a list"))
}

async fn visit_page(page: &Page<'_>, visit: Visit<'_>) {
    for items in page.items.chunks(BATCH) {
        tokio::task::yield_now().await;
        items.iter().for_each(&mut *visit);
    }
}
