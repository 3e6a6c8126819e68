//! Accepting connections, with or without TLS, and ending those that say nothing.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// For the request line and the headers together. Clients filter by a hundred ids or so at a time.
const MAX_HEAD_BYTES: usize = 128 * 1024;

#[derive(Clone)]
pub(crate) struct HttpServer {
    pub(crate) service: Router,
    pub(crate) tls: Option<TlsAcceptor>,
    /// For a handshake, and for each request's headers from when the connection falls idle.
    pub(crate) header_timeout: Duration,
    pub(crate) stop: CancellationToken,
}

impl HttpServer {
    /// After `stop`, each connection is closed once its request has been answered.
    pub(crate) async fn listen(self, mut listener: TcpListener, connections: TaskTracker) {
        while let Some((stream, _)) =
            self.stop.run_until_cancelled(Listener::accept(&mut listener)).await
        {
            _ = stream.set_nodelay(true);
            connections.spawn(self.clone().accept(stream));
        }
    }

    async fn accept(self, stream: TcpStream) {
        let Some(tls) = &self.tls else { return self.serve(stream).await };
        let handshake = tokio::time::timeout(self.header_timeout, tls.accept(stream));
        match self.stop.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.serve(stream).await,
            Some(Ok(Err(error))) => tracing::info!(%error, "a TLS handshake failed"),
            Some(Err(_)) | None => {}
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.service));
        let mut connection = std::pin::pin!(connection);
        if self.stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}
