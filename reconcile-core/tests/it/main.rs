//! Tests of the public API. All but those that name the real server run in-process, on a paused clock.

mod children;
mod controller;
mod election;
mod finalizer;
mod gaps;
mod helpers;
mod informer;
mod interop;
mod listing;
mod logs;
mod manager;
mod own_writes;
mod ownership;
mod pace;
mod peer;
mod proxies;
mod queue;
mod real;
mod recorder;
mod script;
mod sources;
mod submanagers;
mod support;
mod watching;
mod webhooks;
mod write_kinds;
