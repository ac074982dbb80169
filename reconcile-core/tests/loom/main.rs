//! Checks the shipping queue, cache, brake and pool of informers under every interleaving of a few threads.
//!
//! The source files are included as they are, beside a `sync` module made of loom's locks, so no
//! compiler flag is needed: `cargo test -p reconcile-core --test loom`. A lost wake-up shows as a
//! deadlock. `check-models` beside this file removes each protection and expects a model to fail.

#[allow(dead_code, reason = "the models use only a part")]
#[path = "../../src/controller/brake.rs"]
mod brake;
#[allow(dead_code, unused_imports, reason = "the models use only a part")]
#[path = "../../src/cache/mod.rs"]
mod cache;
#[allow(dead_code, reason = "the models use only a part")]
#[path = "../../src/key.rs"]
mod key;
#[path = "../../src/manager/pool.rs"]
mod pool;
#[allow(dead_code, reason = "the models use only a part")]
#[path = "../../src/queue/shared.rs"]
mod shared;
#[allow(dead_code, reason = "the models use only a part")]
#[path = "../../src/queue/state.rs"]
mod state;

mod brake_models;
mod cache_models;
mod pool_models;
mod queue_models;
mod sync;
