//! One pass over a list page or a watch event, which finds each object and its identity.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::json::Cursor;
use crate::cache::Owner;
use crate::key::Key;

/// What can be known of an object without decoding it. Absent strings are empty.
#[derive(Default)]
pub(crate) struct Head<'a> {
    /// The whole object.
    pub json: &'a [u8],
    pub kind: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub version: Cow<'a, str>,
    pub deleting: bool,
    pub bound: bool,
    /// Where in `json` the value of `metadata.managedFields` is.
    pub managed_fields: Option<Range<usize>>,
    owners: &'a [u8],
}

impl<'a> Head<'a> {
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        Self::read(&mut Cursor::new(json))
    }

    fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut head = Self::default();
        let start = cursor.start();
        cursor.members(|name, cursor| match name {
            b"kind" => cursor.string().map(|kind| head.kind = kind),
            b"metadata" => cursor.members(|name, cursor| head.read_metadata(name, cursor, start)),
            b"spec" => cursor.members(|name, cursor| {
                let value = cursor.skip()?;
                head.bound |= name == b"nodeName" && !matches!(value, b"null" | b"\"\"");
                Some(())
            }),
            _ => cursor.skip().map(drop),
        })?;
        head.json = cursor.since(start);
        Some(head)
    }

    fn read_metadata(&mut self, name: &[u8], cursor: &mut Cursor<'a>, base: usize) -> Option<()> {
        match name {
            b"name" => self.name = cursor.string()?,
            b"namespace" => self.namespace = cursor.string()?,
            b"uid" => self.uid = cursor.string()?,
            b"resourceVersion" => self.version = cursor.string()?,
            b"deletionTimestamp" => self.deleting = cursor.skip()? != b"null",
            b"ownerReferences" => self.owners = cursor.skip()?,
            b"managedFields" => {
                let start = cursor.start() - base;
                self.managed_fields = Some(start..start + cursor.skip()?.len());
            }
            _ => drop(cursor.skip()?),
        }
        Some(())
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn owners(&self) -> Option<Arc<[Owner]>> {
        let mut owners = Vec::new();
        Cursor::new(self.owners).elements(|cursor| {
            let [mut api_version, mut kind, mut name, mut uid] = [const { Cow::Borrowed("") }; 4];
            let mut is_controller = false;
            cursor.members(|field, cursor| {
                match field {
                    b"apiVersion" => api_version = cursor.string()?,
                    b"kind" => kind = cursor.string()?,
                    b"name" => name = cursor.string()?,
                    b"uid" => uid = cursor.string()?,
                    b"controller" => is_controller = cursor.skip()? == b"true",
                    _ => drop(cursor.skip()?),
                }
                Some(())
            })?;
            owners.push(Owner {
                is_controller,
                ..Owner::new(&api_version, &kind, &name, &uid)
            });
            Some(())
        })?;
        (!owners.is_empty()).then(|| owners.into())
    }
}

/// One page of a list.
#[derive(Default)]
pub(crate) struct Page<'a> {
    pub items: Vec<Head<'a>>,
    pub version: Cow<'a, str>,
    /// Empty on the last page.
    pub token: Cow<'a, str>,
}

impl<'a> Page<'a> {
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        let mut page = Self::default();
        page.read(json)?.then_some(page)
    }

    /// The continue token, if it is in the start of a page, as it is for built-in types.
    pub fn early_token(start: &'a [u8]) -> Option<Cow<'a, str>> {
        const FAR_ENOUGH: usize = 2048;
        let mut page = Self::default();
        // This usually fails where the text breaks off, and keeps what came before.
        page.read(&start[..start.len().min(FAR_ENOUGH)]);
        Some(page.token).filter(|token| !token.is_empty())
    }

    /// Returns whether this is a list. Taking something else for an empty one would make every
    /// object look deleted.
    fn read(&mut self, json: &'a [u8]) -> Option<bool> {
        let (page, mut is_list) = (self, false);
        Cursor::new(json).members(|name, cursor| match name {
            b"items" => {
                is_list = matches!(cursor.peek()?, b'[' | b'n');
                cursor.elements(|cursor| Head::read(cursor).map(|head| page.items.push(head)))
            }
            b"metadata" => cursor.members(|name, cursor| match name {
                b"resourceVersion" => cursor.string().map(|version| page.version = version),
                b"continue" => cursor.string().map(|token| page.token = token),
                _ => cursor.skip().map(drop),
            }),
            _ => cursor.skip().map(drop),
        })?;
        Some(is_list)
    }
}

/// One event of a watch.
pub(crate) struct WatchLine<'a> {
    /// The event's type with its quotes, such as `"ADDED"`.
    pub action: &'a [u8],
    pub object: Head<'a>,
}

impl<'a> WatchLine<'a> {
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        let (mut action, mut object) = (None, None);
        let mut cursor = Cursor::new(json);
        cursor.members(|name, cursor| {
            match name {
                b"type" => action = Some(cursor.skip()?),
                b"object" => object = Some(Head::read(cursor)?),
                _ => drop(cursor.skip()?),
            }
            Some(())
        })?;
        // Anything more on the line would be an event that is lost.
        cursor.peek().is_none().then_some(Self {
            action: action?,
            object: object?,
        })
    }
}
