//! Passes messages between a CLI and a streamable HTTP server, unchanged.

use std::error::Error;
use std::io;

use castctl_api::environment::EnvVars;
use castctl_api::holder::Server;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client};
use rmcp::model::{JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use tokio::task::JoinSet;

use crate::reporter::Reporter;

const MAX_REDIRECTS: usize = 10;
/// The endings of the variables that name a file of certificates to trust, such as `NODE_EXTRA_CA_CERTS`.
const CA_VARIABLE_SUFFIXES: [&str; 3] = ["_CA_CERTS", "_CA_BUNDLE", "_CA_CERTIFICATE"];

/// The innermost cause of `error`. The outer ones quote the URL, which may hold a secret.
fn format_root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

fn format_transport_error(error: StreamableHttpError<reqwest::Error>, url: &str) -> String {
    let cause = match error {
        StreamableHttpError::Client(error) => format_root_cause(&error.without_url()),
        other => other.to_string().replace(url, "its URL"),
    };
    format!("the request to the remote server failed: {cause}")
}

/// The library itself reads the proxy variables, `SSL_CERT_FILE` and `SSL_CERT_DIR`.
fn build_client(env: &EnvVars) -> io::Result<Client> {
    // The headers hold secrets, which must not follow a redirect to another origin.
    let redirects = Policy::custom(|attempt| {
        let is_same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
        if is_same_origin && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    castctl_platform::install_tls_provider();
    // The variables are meant for other tools too, so a file that cannot be read is no error here.
    let files = env.iter().filter(|(name, _)| CA_VARIABLE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)));
    let certificates = files.filter_map(|(_, path)| Certificate::from_pem_bundle(&std::fs::read(path).ok()?).ok());
    let builder =
        Client::builder().pool_max_idle_per_host(0).redirect(redirects).tls_certs_merge(certificates.flatten());
    builder.build().map_err(|error| io::Error::other(format!("cannot set up TLS: {}", format_root_cause(&error))))
}

pub(crate) async fn relay(server: &Server, reporter: &Reporter<'_>) -> io::Result<()> {
    let header = |(name, value): (&String, &String)| {
        let invalid = || io::Error::other(format!("header `{name}` is not valid"));
        Ok((HeaderName::try_from(name).map_err(|_| invalid())?, HeaderValue::try_from(value).map_err(|_| invalid())?))
    };
    let headers = server.definition.headers.iter().map(header).collect::<io::Result<_>>()?;
    let url = server.definition.url.as_deref().unwrap_or_default();
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
    let mut remote = StreamableHttpClientTransport::with_client(build_client(&server.env)?, config);
    let (input, output) = rmcp::transport::stdio();
    let mut local = AsyncRwTransport::<rmcp::RoleServer, _, _>::new_server(input, output);
    let mut sending = JoinSet::<(Option<RequestId>, Result<(), _>)>::new();
    // The holder may still have the error of an earlier relay.
    let (mut last_error, mut is_reported_healthy) = (None, false);
    loop {
        tokio::select! {
            biased;
            Some(joined) = sending.join_next() => {
                let Ok((id, Err(error))) = joined else { continue };
                let message = last_error.insert(format_transport_error(error, url)).clone();
                reporter.report(Some(message.clone())).await;
                is_reported_healthy = false;
                if id.is_some() {
                    local.send(ServerJsonRpcMessage::error(rmcp::ErrorData::internal_error(message, None), id)).await?;
                }
            }
            message = local.receive() => {
                let Some(message) = message else { return remote.close().await.or(Ok(())) };
                let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
                let sent = remote.send(message);
                sending.spawn(async move { (id, sent.await) });
            }
            message = remote.receive() => {
                let Some(message) = message else { break };
                local.send(message).await?;
                if !std::mem::replace(&mut is_reported_healthy, true) {
                    last_error = None;
                    reporter.report(None).await;
                }
            }
        }
    }
    let pending_error = sending.join_all().await.into_iter().find_map(|(_, result)| result.err());
    let message = last_error.or(pending_error.map(|error| format_transport_error(error, url)));
    Err(io::Error::other(message.unwrap_or("the remote server closed the connection".into())))
}
