//! Writes the log, and exports each reconcile and each call of a webhook as an OpenTelemetry span.

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use reconcile_core::Result;
use tracing::Subscriber;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

/// Spans are exported if the variable names a collector, such as `http://localhost:4318`. Shut the
/// provider down at the end, to send the last of them.
pub fn start() -> Result<Option<SdkTracerProvider>> {
    let collector = std::env::var("OTEL_EXPORTER_OTLP_ENDPOINT").ok();
    let provider = collector.as_deref().map(provider).transpose()?;
    subscriber(provider.as_ref()).try_init()?;
    Ok(provider)
}

pub fn provider(collector: &str) -> Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder().with_http();
    let exporter = exporter.with_endpoint(format!("{}/v1/traces", collector.trim_end_matches('/')));
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter.build()?);
    let service = Resource::builder().with_service_name(crate::NAME).build();
    Ok(provider.with_resource(service).build())
}

pub fn subscriber(provider: Option<&SdkTracerProvider>) -> impl Subscriber + use<> {
    let spans =
        provider.map(|it| tracing_opentelemetry::layer().with_tracer(it.tracer(crate::NAME)));
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(LevelFilter::INFO)
        .with(spans)
        .with(log)
}
