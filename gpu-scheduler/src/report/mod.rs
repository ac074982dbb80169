//! Answers about the state for the scheduler's caller. Nothing here decides anything.

pub mod allocation;
pub mod binding;
pub mod holdings;
pub mod hurry;
pub mod needs;
pub mod quantity;
pub mod queues;
pub mod reasons;
pub mod shortage;
