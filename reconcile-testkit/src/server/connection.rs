//! One client's way to the in-process server: the tower service, and the faults met on the way.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Response, header};
use http_body::Frame;
use http_body_util::StreamBody;
use jiff::fmt::rfc2822::DateTimePrinter;
use kube::client::Body;
use tower::BoxError;

use super::call::Call;
use super::chaos::Chaos;
use super::faults::{Fault, Link};
use super::log::Request;
use super::route::Reply;
use super::{Shared, watch};

type Frames = StreamBody<stream::BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// One named client of an [`ApiServer`](crate::ApiServer), whose network a test can spoil alone.
///
/// The name is what [`Match::client`](crate::Match::client) picks. Connections of the same name are
/// the same connection, so give a restarted operator a new name.
#[derive(Clone)]
pub struct Connection {
    pub(super) shared: Arc<Shared>,
    pub(super) name: Arc<str>,
}

impl Connection {
    /// A client whose requests take this connection. Its default namespace is `default`, and unlike
    /// one made from a `Config` it does not retry 429, 503 or 504 by itself.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn client(&self) -> kube::Client {
        let connection = self.clone();
        let service = tower::service_fn(move |request| connection.clone().serve(request));
        kube::Client::new(service, "default")
    }

    /// Resets its watches, and refuses its requests until it is [healed](Self::heal).
    pub fn partition(&self) {
        self.shared
            .change_faults(|faults| faults.partition(&self.name));
    }

    /// Lets `writes` more writes reach the server, loses the reply to the last, and [partitions](Self::partition).
    ///
    /// To the cluster this is a crash right after that write. Dry runs do not count.
    pub fn cut_off_after(&self, writes: usize) {
        match writes {
            0 => self.partition(),
            _ => self.change(|link| link.writes_left = Some(writes)),
        }
    }

    /// Whether it is partitioned, or has been cut off.
    pub fn is_partitioned(&self) -> bool {
        self.shared.faults.lock().link(&self.name).partitioned
    }

    /// Waits until it is partitioned, or has been cut off. Cancel-safe.
    pub async fn partitioned(&self) {
        self.shared
            .until(|faults| faults.link(&self.name).partitioned)
            .await;
    }

    /// Ends a partition, and calls off one that is yet to come.
    pub fn heal(&self) {
        self.change(|link| (link.partitioned, link.writes_left) = (false, None));
    }

    /// Spoils its requests and watches at random, until it is [calmed](Self::calm).
    pub fn chaos(&self, chaos: Chaos) {
        self.change(|link| link.chaos = Some(chaos));
    }

    /// Ends chaos. Watches that it held back catch up at once.
    pub fn calm(&self) {
        self.change(|link| link.chaos = None);
    }

    fn change(&self, change: impl FnOnce(&mut Link)) {
        self.shared
            .change_faults(|faults| change(faults.link(&self.name)));
    }

    async fn serve(self, request: http::Request<Body>) -> Result<Response<Frames>, BoxError> {
        let shared = &self.shared;
        let (parts, body) = request.into_parts();
        let mut call = Call::parse(&self.name, &parts, body.collect_bytes().await?);
        let request = Request::of(&call);
        let number = shared.log.lock().record(request.clone());
        let (fault, rule) = shared.faults.lock().meet(&request).unzip();
        if let Some(fault) = fault {
            tracing::debug!(client = &*self.name, ?fault, verb = ?call.verb, path = call.path, "injecting a fault");
            shared.faults_changed.send_replace(());
        }
        let lifted =
            || shared.until(|faults| rule.flatten().is_none_or(|id| faults.rules[id].lifted));
        match fault {
            Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
            Some(Fault::Hold) => lifted().await,
            _ => {}
        }
        // A request that waited may find that a partition began meanwhile.
        let waited = matches!(fault, Some(Fault::Delay(_) | Fault::Hold));
        if fault == Some(Fault::Refused) || (waited && self.is_partitioned()) {
            return Err(io::Error::from(io::ErrorKind::ConnectionRefused).into());
        }

        let in_stream = matches!(
            fault,
            Some(Fault::GoneInStream | Fault::TooManyRequestsInStream)
        );
        let outcome = match fault.and_then(|fault| fault.failure(&request)) {
            Some(failure) if in_stream => shared
                .store
                .lock()
                .route(&call)
                .map(|reply| reply.failing(failure)),
            Some(failure) => Err(failure),
            None => shared.route_with_webhooks(&mut call).await,
        };
        shared.time_lingering();
        let date =
            DateTimePrinter::new().timestamp_to_rfc9110_string(&shared.store.lock().clock.now())?;
        let mut response = Response::builder()
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::DATE, date);
        let whole = |text: String| stream::iter([Ok(Bytes::from(text))]).boxed();
        let (code, body) = match outcome {
            Ok(Reply::Text(code, text)) => (code, whole(text)),
            Ok(Reply::Watch(feed)) => {
                let open = shared.change_faults(|faults| faults.open_watch(request));
                (200, watch::deliver(shared.clone(), *feed, open).boxed())
            }
            Err(failure) => {
                if let Some(seconds) = failure.details["retryAfterSeconds"].as_u64() {
                    response = response.header(header::RETRY_AFTER, seconds);
                }
                (failure.code, whole(failure.to_status().to_string()))
            }
        };
        shared.log.lock().answer(number, code);

        match fault {
            Some(Fault::LostReply) => {
                return Err(io::Error::from(io::ErrorKind::ConnectionReset).into());
            }
            Some(Fault::HoldReply) => lifted().await,
            _ => {}
        }
        Ok(response
            .status(code)
            .body(StreamBody::new(body.map_ok(Frame::data).fuse().boxed()))?)
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
