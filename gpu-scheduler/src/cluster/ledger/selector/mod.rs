//! The CEL expressions that select DRA devices.

mod compile;
mod evaluate;

use std::{
    fmt,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Mutex, PoisonError},
};

use compile::Program;
use gpu_types::cluster::{Attribute, Device};

use crate::Map;

/// The most steps for one device. Most selectors take under a hundred.
const MAX_STEPS: u64 = 10_000;

/// A selector may take so many steps for each unlike device, and [`SPARE_STEPS`] more in all.
const STEPS_A_DEVICE: u64 = 500;
const SPARE_STEPS: u64 = 2_000_000;

/// How many results a selector remembers.
const MAX_RESULTS: usize = 1 << 18;

/// An expression, which compares and hashes by its text.
pub struct Selector {
    pub text: String,
    program: Result<Program, String>,
    memory: Mutex<Memory>,
}

/// Devices that agree in all that an expression reads share one result, so it runs a few times a cluster.
#[derive(Default)]
struct Memory {
    results: Map<u64, bool>,
    steps: u64,
    first_error: Option<String>,
    /// Whether it has run out of steps. It is then not run again.
    is_too_costly: bool,
}

impl Selector {
    pub fn new(text: &str) -> Self {
        let (program, memory) = (compile::compile(text), Mutex::default());
        Self {
            text: text.into(),
            program,
            memory,
        }
    }

    /// Why it cannot be evaluated at all.
    pub fn fault(&self) -> Option<&str> {
        let memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let fault = self.program.as_ref().err().map(String::as_str);
        fault.or(memory.is_too_costly.then_some("is too costly"))
    }

    /// What went wrong with the first device for which it has failed.
    pub fn first_error(&self) -> Option<String> {
        let memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        memory.first_error.clone()
    }

    /// A device for which it fails, as for lack of an attribute, is not selected.
    pub fn selects(&self, device: &Device) -> bool {
        let Ok(program) = &self.program else {
            return false;
        };
        let read = || {
            device
                .attributes
                .iter()
                .filter(|(_, name, _): &(_, _, &Attribute)| program.reads(name))
        };
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        (device.attributes.driver(), device.shareable).hash(&mut hasher);
        read().for_each(|it| it.hash(&mut hasher));
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = memory.results.get(&hasher.finish()) {
            return *known;
        }
        if memory.is_too_costly {
            return false;
        } else if memory.results.len() == MAX_RESULTS {
            *memory = Memory::default();
        }
        let allowed = SPARE_STEPS + STEPS_A_DEVICE * memory.results.len() as u64;
        let most = allowed.saturating_sub(memory.steps).min(MAX_STEPS);
        let Some((result, steps)) = evaluate::evaluate(program, device, read(), most) else {
            memory.is_too_costly = true;
            return false;
        };
        memory.steps += steps;
        let selects = result.unwrap_or_else(|error| {
            memory.first_error.get_or_insert(error);
            false
        });
        memory.results.insert(hasher.finish(), selects);
        selects
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Selector {}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests;
