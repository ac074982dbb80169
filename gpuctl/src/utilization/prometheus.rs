//! Prometheus' HTTP API, with errors that name the cause and the remedy.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use serde::Deserialize;

use super::{Address, IdleRule};
use crate::cluster::Connection;

const ANY_ANSWER: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub struct Prometheus {
    client: kube::Client,
    address: Address,
    patience: Duration,
    pub rule: IdleRule,
}

/// One series of an answer.
#[derive(Deserialize)]
pub(super) struct Series {
    #[serde(rename = "metric")]
    pub labels: BTreeMap<String, String>,
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

impl Series {
    /// Each Unix time with its value. A value that is no number is no sample.
    pub fn samples(&self) -> impl Iterator<Item = (i64, f64)> {
        let all = self.value.iter().chain(&self.values);
        all.filter_map(|(time, text)| Some((time.round() as i64, text.parse().ok()?)))
            .filter(|(_, value): &(_, f64)| value.is_finite())
    }
}

/// A query that passed a limit on samples, time or size. One over a shorter period may succeed.
#[derive(Debug)]
pub(super) struct TooLarge(String);

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TooLarge {}

/// What Prometheus answers, or in its place the API server.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    data: Option<Data>,
    error_type: String,
    error: String,
    /// That of a Kubernetes `Status`.
    message: String,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

impl Prometheus {
    pub(super) async fn open(
        address: &Address,
        rule: IdleRule,
        connection: &Connection,
    ) -> anyhow::Result<Self> {
        let mut config = match address {
            // A config that is made from nothing has no credentials to give away.
            Address::Url(url) => {
                let mut config = kube::Config::new(url.clone());
                // Plain HTTP must work on a machine that has no root certificates.
                config.root_cert = (url.scheme_str() == Some("http")).then(Vec::new);
                config
            }
            Address::Service { .. } => connection.config()?,
        };
        // Status 503 says here that a query timed out or that the Service has no pod, and retries
        // would hide that for minutes.
        config.default_retry = false;
        Ok(Self {
            client: reconcile_core::config::client(config)
                .await
                .with_context(|| format!("cannot connect to Prometheus at {address}"))?,
            address: address.clone(),
            patience: connection.request_timeout.unwrap_or(ANY_ANSWER),
            rule,
        })
    }

    /// The value of an expression now, by Prometheus' clock.
    pub(super) async fn query(&self, query: &str) -> anyhow::Result<Vec<Series>> {
        self.get("query", &[("query", query)]).await
    }

    /// Its values at these Unix times, `step` seconds apart.
    pub(super) async fn query_range(
        &self,
        query: &str,
        times: RangeInclusive<i64>,
        step: i64,
    ) -> anyhow::Result<Vec<Series>> {
        let [start, end, step] = [*times.start(), *times.end(), step].map(|it| it.to_string());
        let parameters = [
            ("query", query),
            ("start", &start),
            ("end", &end),
            ("step", &step),
        ];
        self.get("query_range", &parameters).await
    }

    /// With GET, so that the right to `get` the Service's proxy is enough.
    async fn get(&self, call: &str, parameters: &[(&str, &str)]) -> anyhow::Result<Vec<Series>> {
        let root = match &self.address {
            Address::Url(_) => String::new(),
            Address::Service {
                namespace,
                target,
                prefix,
            } => format!("/api/v1/namespaces/{namespace}/services/{target}/proxy{prefix}"),
        };
        // Prometheus is to give up first, which tells a heavy query from a lost connection.
        let timeout = (self.patience.min(Duration::from_hours(1)) * 3 / 4).as_secs_f64();
        let parameters = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .append_pair("timeout", &timeout.to_string())
            .finish();
        let request =
            http::Request::get(format!("{root}/api/v1/{call}?{parameters}")).body(Body::empty())?;
        let exchange = async {
            let sent = self.client.send(request).await;
            let response = sent.map_err(|error| self.unreachable(anyhow!(error).root_cause()))?;
            let status = response.status();
            let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES);
            match body.collect().await {
                Ok(body) => self.read(status, &body.to_bytes()),
                Err(error) if error.is::<LengthLimitError>() => {
                    let most = MAX_ANSWER_BYTES >> 20;
                    bail!(TooLarge(format!("{self} answers with over {most} MiB")))
                }
                Err(error) => Err(self.unreachable(error)),
            }
        };
        let answer = tokio::time::timeout(self.patience, exchange).await;
        answer.map_err(|_| self.unreachable(format_args!("no answer in {:?}", self.patience)))?
    }

    fn read(&self, status: StatusCode, body: &[u8]) -> anyhow::Result<Vec<Series>> {
        let Answer {
            data,
            error_type,
            error,
            message,
        } = serde_json::from_slice(body).unwrap_or_default();
        let is_service = matches!(self.address, Address::Service { .. });
        match (data, &*error_type) {
            (Some(data), "") if status.is_success() => Ok(data.result),
            (_, "timeout" | "execution") => bail!(TooLarge(format!(
                "{self} cannot run the query: {error}; see its --query.max-samples and --query.timeout, and --request-timeout here"
            ))),
            _ if !error.is_empty() => bail!("{self} refuses the query: {error}"),
            _ if is_service && status == StatusCode::FORBIDDEN => bail!(
                "cannot reach {self}: {message}; ask for that right, or give --prometheus a URL"
            ),
            _ if is_service && !message.is_empty() => Err(self.unreachable(message)),
            _ if matches!(status.as_u16(), 401 | 403) => bail!(
                "{self} answers {status}, and gpuctl does not log in to it: name a Service that needs no login as NAMESPACE/NAME:PORT"
            ),
            _ => bail!(
                "{} answers {status}, and not as Prometheus' API does: check --prometheus, with the path that Prometheus is served under",
                self.address
            ),
        }
    }

    fn unreachable(&self, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!("cannot reach {self}: {cause}; check --prometheus or GPUCTL_PROMETHEUS")
    }
}

impl fmt::Display for Prometheus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Prometheus at {}", self.address)
    }
}
