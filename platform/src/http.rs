//! An HTTP server that bounds its connections, the time in which a request arrives, and the time for which a client may
//! leave a response unread. A response may take any time to produce, as a long poll does.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::response::Response;
use axum::serve::Listener;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;
pub use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

pub const MAX_BODY_BYTES: usize = 4 << 20;
/// Further connections wait in the kernel's queue. An upgraded connection no longer counts.
const MAX_CONNECTIONS: usize = 128;
const KEEPALIVE_IDLE_TIME: Duration = Duration::from_secs(30);

/// Reads a PEM certificate chain and its PEM private key.
pub fn load_tls_acceptor(certificate_path: &Path, key_path: &Path) -> io::Result<TlsAcceptor> {
    let describe = |what, path: &Path, cause| {
        io::Error::other(format!("cannot read a PEM {what} from {}: {cause}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificate_path).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| describe("certificate", certificate_path, cause))?;
    let key = PrivateKeyDer::from_pem_file(key_path).map_err(|cause| describe("private key", key_path, cause))?;
    crate::install_tls_provider();
    let provider = CryptoProvider::get_default().expect("a provider has been installed").clone();
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config =
        builder.map_err(io::Error::other)?.with_no_client_auth().with_single_cert(chain, key).map_err(|cause| {
            let (certificate, key) = (certificate_path.display(), key_path.display());
            io::Error::other(format!("cannot use the certificate {certificate} with the key {key}: {cause}"))
        })?;
    Ok(Arc::new(config).into())
}

/// The kernel's keepalive ends the connection of a peer that has vanished, and wakes no process before that.
fn configure_socket(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_IDLE_TIME))
}

/// Closes a connection that exceeds `timeout` in its TLS handshake, in sending a request's headers, between two requests,
/// or in one blocked write. Each request has the local address of its connection as its [`ConnectInfo`].
pub async fn serve_connections<F: Future<Output = Response> + Send + 'static>(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    timeout: Duration,
    handle: impl Fn(Request) -> F + Clone + Send + 'static,
) -> Infallible {
    let (mut builder, permits) = (http1::Builder::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    builder.timer(TokioTimer::new()).header_read_timeout(timeout);
    loop {
        let permit = permits.clone().acquire_owned().await;
        // This one retries after an error, such as having no descriptor left.
        let (stream, _) = Listener::accept(&mut listener).await;
        let (builder, tls, handle) = (builder.clone(), tls.clone(), handle.clone());
        tokio::spawn(async move {
            configure_socket(&stream)?;
            let (local_address, mut stream) = (stream.local_addr()?, TimeoutWriter::new(stream));
            stream.set_timeout(Some(timeout));
            let stream = match tls {
                Some(tls) => Either::Left(tokio::time::timeout(timeout, tls.accept(Box::pin(stream))).await??),
                None => Either::Right(Box::pin(stream)),
            };
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(ConnectInfo(local_address));
                handle(request.map(Body::new)).map(Ok::<_, Infallible>)
            });
            let result = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
            drop(permit);
            result.map_err(io::Error::other)
        });
    }
}

/// `request` with its whole body in memory, or the status to refuse it with.
pub async fn read_body(request: Request, timeout: Duration) -> Result<Request, StatusCode> {
    let (parts, body) = request.into_parts();
    match tokio::time::timeout(timeout, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(bytes)) => Ok(Request::from_parts(parts, bytes.into())),
        Ok(Err(_)) => Err(StatusCode::PAYLOAD_TOO_LARGE),
        Err(_) => Err(StatusCode::REQUEST_TIMEOUT),
    }
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const TIMEOUT: Duration = Duration::from_millis(200);

    /// All that a server whose responses take longer than [`TIMEOUT`] sends for `request`, until it closes.
    async fn exchange_bytes(request: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut stream = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        tokio::spawn(serve_connections(listener, None, TIMEOUT, |request| async {
            let status = read_body(request, TIMEOUT).await.err().unwrap_or(StatusCode::OK);
            tokio::time::sleep(2 * TIMEOUT).await;
            status.into_response()
        }));
        let mut response = String::new();
        let closed = tokio::time::timeout(Duration::from_secs(20), stream.read_to_string(&mut response)).await;
        closed.expect("the server closes the connection").unwrap();
        response
    }

    #[tokio::test]
    async fn an_unfinished_request_is_closed_and_a_slow_response_is_sent() {
        let (silent, headers, body, complete) = tokio::join!(
            exchange_bytes(""),
            exchange_bytes("POST / HTTP/1.1\r\nHost: a"),
            exchange_bytes("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{"),
            exchange_bytes("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"),
        );
        assert_eq!([silent, headers], ["", ""]);
        assert!(body.starts_with("HTTP/1.1 408"), "{body}");
        assert!(complete.starts_with("HTTP/1.1 200"), "{complete}");
    }

    #[tokio::test]
    async fn clients_that_read_nothing_are_closed_and_then_the_next_is_served() {
        static LARGE_BODY: [u8; 32 << 20] = [0; _];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_connections(listener, None, TIMEOUT, |_| async { LARGE_BODY.as_slice().into_response() }));
        let mut streams = Vec::new();
        for _ in 0..=MAX_CONNECTIONS {
            let stream = streams.push_mut(TcpStream::connect(address).await.unwrap());
            stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        }
        let first_byte = tokio::time::timeout(Duration::from_secs(20), streams[MAX_CONNECTIONS].read_u8()).await;
        assert_eq!(first_byte.expect("a blocked connection is closed").unwrap(), b'H');
    }
}
