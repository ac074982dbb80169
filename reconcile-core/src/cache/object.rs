//! How the cache holds one state of an object: decoded, or as JSON that is decoded when it is read.
//!
//! A whole object takes several times more memory decoded than as JSON, and most are read once for
//! each change. So the cache keeps the JSON, and a decoded copy only of what is read repeatedly.

use std::any::Any;
use std::sync::{Arc, Weak};

use crate::sync::Mutex;

/// A decoded object or projection. The typed informer knows what is inside.
pub(crate) type Decoded = Arc<dyn Any + Send + Sync>;

/// How an informer's type is made from JSON.
pub(crate) struct Codec {
    pub decode: fn(&str) -> serde_json::Result<Decoded>,
    /// Gives a copy without spare capacity. `None` for projections, which are small enough to be
    /// cached decoded.
    pub shrink: Option<fn(Decoded) -> Decoded>,
}

/// One state of an object. It holds either the informer's type or a [`Compact`].
#[derive(Clone)]
pub(crate) struct Object(Decoded);

struct Compact {
    /// It has decoded once.
    json: Box<str>,
    codec: &'static Codec,
    /// Held while decoding, so that readers who race get one copy.
    copy: Mutex<DecodedCopy>,
}

enum DecodedCopy {
    None,
    /// Read once. The copy lasts for as long as its reader keeps it.
    Lent(Weak<dyn Any + Send + Sync>),
    /// Left by the informer for the reconcile that the change will cause, or not read lately.
    Idle(Decoded),
    /// Read again since the last call of [`Object::age`].
    Busy(Decoded),
}

impl Object {
    pub fn decoded(object: Decoded) -> Self {
        Self(object)
    }

    /// `copy` is what `json` decoded to, if a reconcile is about to want it.
    pub fn compact(json: &str, codec: &'static Codec, copy: Option<Decoded>) -> Self {
        Self(Arc::new(Compact {
            json: json.into(),
            codec,
            copy: Mutex::new(copy.map_or(DecodedCopy::None, DecodedCopy::Idle)),
        }))
    }

    /// Whether both are the very same allocation.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// For the program's own reads. The second one has the cache keep the copy.
    pub fn read(&self) -> Decoded {
        self.with_copy(|compact, copy| {
            let object = copy.get().unwrap_or_else(|| compact.decode_to_keep());
            *copy = match copy {
                DecodedCopy::None => DecodedCopy::Lent(Arc::downgrade(&object)),
                _ => DecodedCopy::Busy(object.clone()),
            };
            object
        })
    }

    /// For indexes, predicates and mappers, which see every object and so say nothing of demand.
    pub fn peek(&self) -> Decoded {
        self.with_copy(|compact, copy| copy.get().unwrap_or_else(|| compact.decode()))
    }

    /// For the object's own reconcile, which takes an idle copy away with it.
    pub fn take(&self) -> Decoded {
        self.with_copy(|compact, copy| {
            let object = copy.get().unwrap_or_else(|| compact.decode());
            if matches!(copy, DecodedCopy::Idle(_)) {
                *copy = DecodedCopy::None;
            }
            object
        })
    }

    /// Gives up a copy that has not been read between two calls of this.
    pub fn age(&self) {
        let Some(compact) = self.0.downcast_ref::<Compact>() else {
            return;
        };
        let mut copy = compact.copy.lock();
        *copy = match std::mem::replace(&mut *copy, DecodedCopy::None) {
            DecodedCopy::Busy(object) => DecodedCopy::Idle(object),
            DecodedCopy::Idle(object) if Arc::strong_count(&object) > 1 => {
                DecodedCopy::Lent(Arc::downgrade(&object))
            }
            DecodedCopy::Lent(object) if object.strong_count() > 0 => DecodedCopy::Lent(object),
            _ => DecodedCopy::None,
        };
    }

    fn with_copy(&self, get: impl FnOnce(&Compact, &mut DecodedCopy) -> Decoded) -> Decoded {
        match self.0.downcast_ref::<Compact>() {
            Some(compact) => get(compact, &mut compact.copy.lock()),
            None => self.0.clone(),
        }
    }
}

impl DecodedCopy {
    fn get(&self) -> Option<Decoded> {
        match self {
            Self::None => None,
            Self::Lent(object) => object.upgrade(),
            Self::Idle(object) | Self::Busy(object) => Some(object.clone()),
        }
    }
}

impl Compact {
    fn decode(&self) -> Decoded {
        // serde's message is left out, since it may quote a Secret's value.
        (self.codec.decode)(&self.json).unwrap_or_else(|_| {
            panic!(
                "a cached object no longer decodes: `Deserialize` must depend on its input alone"
            )
        })
    }

    fn decode_to_keep(&self) -> Decoded {
        let shrink = self.codec.shrink.unwrap_or(|object| object);
        shrink(self.decode())
    }
}
