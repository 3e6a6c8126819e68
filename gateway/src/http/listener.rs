//! Accepting connections, with or without TLS, and ending those that say nothing.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connections::{Connection, Connections};

/// For the request line and the headers together. The longest URL fits with the usual headers, and
/// every connection may hold so much.
const MAX_HEAD_BYTES: usize = 72 * 1024;
const MAX_READ_BYTES: usize = 12 * 1024;
/// A client that takes nothing of its answer for this long has gone.
const STALL_MILLIS: u32 = 30_000;

#[derive(Clone)]
pub(crate) struct HttpServer {
    pub(crate) service: Router,
    pub(crate) tls: Option<TlsAcceptor>,
    /// For a handshake, and for each request's headers from when the connection falls idle.
    pub(crate) header_timeout: Duration,
    pub(crate) connections: Arc<Connections>,
    pub(crate) stop: CancellationToken,
}

impl HttpServer {
    /// After `stop`, each connection is closed once its request has been answered.
    pub(crate) async fn listen(self, mut listener: TcpListener, tasks: TaskTracker) {
        let mut next =
            async || (Listener::accept(&mut listener).await, self.connections.add().await);
        while let Some(((stream, peer), connection)) = self.stop.run_until_cancelled(next()).await {
            _ = stream.set_nodelay(true);
            _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL_MILLIS);
            let server = self.clone();
            tasks.spawn(async move {
                tokio::select! {
                    () = server.accept(stream, peer, &connection) => {}
                    () = connection.evicted() => {}
                }
            });
        }
    }

    async fn accept(self, stream: TcpStream, peer: SocketAddr, connection: &Connection) {
        let Some(tls) = &self.tls else { return self.serve(stream, peer, connection).await };
        let handshake = tokio::time::timeout(self.header_timeout, tls.accept(stream));
        match self.stop.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.serve(stream, peer, connection).await,
            Some(Ok(Err(error))) => tracing::info!(%error, "a TLS handshake failed"),
            Some(Err(_)) | None => {}
        }
    }

    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        connection: &Connection,
    ) {
        let (reader, writer) = tokio::io::split(stream);
        let stream = tokio::io::join(SmallReads(reader), writer);
        let routes = TowerToHyperService::new(self.service);
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(connection.clone());
            routes.call(request)
        });
        let serving = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout)
            .max_buf_size(MAX_HEAD_BYTES)
            // Otherwise an answer might be copied, and so outlast the slots that it holds.
            .writev(true)
            .serve_connection(TokioIo::new(stream), service);
        let mut serving = std::pin::pin!(serving);
        if self.stop.run_until_cancelled(serving.as_mut()).await.is_none() {
            serving.as_mut().graceful_shutdown();
            _ = serving.await;
        }
    }
}

/// Hyper doubles a connection's buffer whenever a read fills it, and keeps it while it is idle.
struct SmallReads<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for SmallReads<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let mut part =
            ReadBuf::new(buffer.initialize_unfilled_to(buffer.remaining().min(MAX_READ_BYTES)));
        ready!(Pin::new(&mut self.0).poll_read(task, &mut part))?;
        let read = part.filled().len();
        buffer.advance(read);
        Poll::Ready(Ok(()))
    }
}
