//! Reads one open watch: line by line, or in blocks that any thread can decode.

use std::time::Duration;

use futures::FutureExt;
use http_body_util::BodyExt;
use kube_client::client::Body;
use tokio::time::timeout;

use super::Feed;
use super::decode::{Arrival, Decoder};
use crate::cache::Change;
use crate::wire::{Failure, Head, Lines, WatchLine};

/// A watch this quiet is given up and resumed, in case its connection is dead. The API server
/// usually sends a bookmark every minute; where it does not, resuming costs one request.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// Far above anything that etcd stores. It bounds what a stream without line ends can cost.
const LONGEST_EVENT: usize = 64 << 20;
/// About half a millisecond of decoding: worth a task, and short enough not to hold up others.
const FULL_BLOCK: usize = 64 << 10;

pub(super) enum WatchEvent<'a> {
    Stored(Head<'a>),
    Deleted(Head<'a>),
    Bookmark(Head<'a>),
}

impl<'a> WatchEvent<'a> {
    fn parse(line: &'a [u8]) -> Result<Self, Failure> {
        const MALFORMED: Failure =
            Failure::Protocol("the watch sent something that is not an event");
        let WatchLine { action, object } = WatchLine::parse(line).ok_or(MALFORMED)?;
        match action {
            b"\"ADDED\"" | b"\"MODIFIED\"" => Ok(Self::Stored(object)),
            b"\"DELETED\"" => Ok(Self::Deleted(object)),
            b"\"BOOKMARK\"" => Ok(Self::Bookmark(object)),
            b"\"ERROR\"" => {
                Err(serde_json::from_slice(object.json).map_or(MALFORMED, Failure::Refused))
            }
            _ => Err(MALFORMED),
        }
    }
}

pub(super) struct Events {
    body: Body,
    lines: Lines,
}

/// Why a block is no longer than it is.
pub(super) enum Cut {
    Full,
    /// Nothing more has arrived.
    CaughtUp,
    Ended(Result<(), Failure>),
}

impl Events {
    pub fn new(body: Body) -> Self {
        Self {
            body,
            lines: Lines::default(),
        }
    }

    /// The next event among the bytes that have been taken in. A blank line gives `Some(None)`.
    pub fn next(&mut self) -> Option<Option<Result<WatchEvent<'_>, Failure>>> {
        let line = self.lines.next()?.trim_ascii();
        Some((!line.is_empty()).then(|| WatchEvent::parse(line)))
    }

    /// Takes the events that have arrived, without waiting.
    pub fn take_block(&mut self) -> (Block, Cut) {
        let mut block = Block::default();
        block.text.reserve(FULL_BLOCK + FULL_BLOCK / 4);
        while block.text.len() < FULL_BLOCK {
            match self.lines.next().map(<[u8]>::trim_ascii) {
                Some([]) => {}
                Some(line) => {
                    block.text.extend_from_slice(line);
                    block.ends.push(block.text.len());
                }
                None => match self.read().now_or_never() {
                    Some(Ok(true)) => {}
                    Some(ended) => return (block, Cut::Ended(ended.map(drop))),
                    None => return (block, Cut::CaughtUp),
                },
            }
        }
        (block, Cut::Full)
    }

    /// Waits for more bytes, once the others are used up. Returns false if the watch has ended.
    pub async fn more(&mut self) -> Result<bool, Failure> {
        let read = timeout(LONGEST_SILENCE, self.read()).await;
        read.unwrap_or(Ok(false))
    }

    async fn read(&mut self) -> Result<bool, Failure> {
        if self.lines.incomplete() > LONGEST_EVENT {
            return Err(Failure::Protocol("an event is longer than 64 MiB"));
        }
        let Some(frame) = self.body.frame().await else {
            return Ok(false);
        };
        let frame = frame.map_err(|error| Failure::connection(&error))?;
        self.lines.feed(frame.into_data().unwrap_or_default());
        Ok(true)
    }
}

/// Consecutive events, undecoded.
#[derive(Default)]
pub(super) struct Block {
    text: Vec<u8>,
    ends: Vec<usize>,
}

/// What a block's events amount to, up to the first that is an error.
#[derive(Default)]
pub(super) struct Decoded {
    pub changes: Vec<Change>,
    /// That of the last event or bookmark. Empty if there was none.
    pub version: String,
    pub failure: Option<Failure>,
}

impl Block {
    pub fn decode(self, feed: &Feed) -> Decoded {
        let arrival = if self.text.len() < FULL_BLOCK {
            Arrival::Singly
        } else {
            Arrival::InBulk
        };
        let mut decoder = Decoder::new(feed, arrival);
        let mut decoded = Decoded::default();
        decoded.changes.reserve(self.ends.len());
        let mut start = 0;
        for end in self.ends {
            let line = &self.text[std::mem::replace(&mut start, end)..end];
            let (head, change) = match WatchEvent::parse(line) {
                Ok(WatchEvent::Stored(head) | WatchEvent::Deleted(head))
                    if !decoder.accepts(&head) =>
                {
                    continue;
                }
                Ok(WatchEvent::Stored(head)) => {
                    let entry = decoder.entry(&head);
                    (head, Some(Some(entry)))
                }
                Ok(WatchEvent::Deleted(head)) => (head, Some(None)),
                Ok(WatchEvent::Bookmark(head)) => (head, None),
                Err(failure) => {
                    decoded.failure = Some(failure);
                    break;
                }
            };
            decoded.changes.extend(change.map(|new| Change {
                key: head.key(),
                old: None,
                new,
            }));
            if !head.version.is_empty() {
                str::clone_into(&head.version, &mut decoded.version);
            }
        }
        decoded
    }
}
