//! A way to the API server that busy reconcilers cannot hold up, for the election.
//!
//! While all of a runtime's threads compute or wait for a lock, none of its timers or sockets is served. A
//! leader would then lose its lease in the middle of a large take-over, and so would each successor.

use std::future::poll_fn;
use std::pin::pin;
use std::thread;

use kube_client::{Client, Error};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

pub(super) struct Lane {
    pub client: Client,
    runtime: Handle,
    /// Dropping it ends the lane's thread.
    _alive: Option<oneshot::Sender<()>>,
}

impl Lane {
    /// Starts a thread with a runtime, on which the client that `connect` makes has its connections.
    pub fn apart(connect: impl FnOnce() -> Result<Client, Error>) -> Result<Self, Error> {
        let failed = |error: std::io::Error| Error::Service(error.into());
        let runtime = (Builder::new_current_thread().enable_all().build()).map_err(failed)?;
        let (handle, (alive, dropped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = thread::Builder::new().name("election".into());
        (thread.spawn(move || runtime.block_on(dropped))).map_err(failed)?;
        let _entered = handle.enter();
        Ok(Self {
            client: connect()?,
            runtime: handle.clone(),
            _alive: Some(alive),
        })
    }

    /// For a client that the program has made, which belongs to the program's runtime.
    pub fn shared(client: Client) -> Self {
        Self {
            client,
            runtime: Handle::current(),
            _alive: None,
        }
    }

    /// Awaits `work`, whose timers, sockets and tasks are then the lane's.
    pub async fn carry<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let _entered = self.runtime.enter();
            work.as_mut().poll(cx)
        })
        .await
    }
}
