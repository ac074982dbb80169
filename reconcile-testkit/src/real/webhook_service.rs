//! Stands in for the Service through which a real API server reaches a program's replicas.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Error;

/// One loopback address that passes each connection to the next of several, as a Service does.
///
/// A control plane on loopback has no Services that lead anywhere. Register webhooks under
/// [`url`](Self::url), and add each replica's address when it is ready. As with a Service, a
/// connection outlives the removal of its address, and one to an address that is dead fails.
#[derive(Debug)]
pub struct WebhookService {
    address: SocketAddr,
    replicas: Arc<Mutex<VecDeque<SocketAddr>>>,
    _task: JoinSet<()>,
}

impl WebhookService {
    /// Starts one with no replicas. It stops when it is dropped.
    ///
    /// # Errors
    /// If no port can be bound.
    pub async fn start() -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, replicas, mut task) =
            (listener.local_addr()?, Arc::default(), JoinSet::new());
        task.spawn(pass_on(listener, Arc::clone(&replicas)));
        Ok(Self {
            address,
            replicas,
            _task: task,
        })
    }

    /// Its address, as `https://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Sends new connections here too.
    pub fn add(&self, replica: SocketAddr) {
        self.replicas.lock().push_back(replica);
    }

    /// Sends no more new connections here.
    pub fn remove(&self, replica: SocketAddr) {
        self.replicas.lock().retain(|it| *it != replica);
    }
}

async fn pass_on(listener: TcpListener, replicas: Arc<Mutex<VecDeque<SocketAddr>>>) {
    let mut connections = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let mut replicas = replicas.lock();
        let Some(replica) = replicas.pop_front() else {
            continue;
        };
        replicas.push_back(replica);
        connections.spawn(async move {
            let mut replica = TcpStream::connect(replica).await?;
            [&client, &replica]
                .into_iter()
                .try_for_each(|it| it.set_nodelay(true))?;
            copy_bidirectional(&mut client, &mut replica).await
        });
    }
}
