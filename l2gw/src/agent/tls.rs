//! TLS for the agent's API.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{Context, Fault};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Further callers wait in the kernel's queue, and use none of our file descriptors.
const MAX_HANDSHAKES: usize = 256;

/// Handshakes run side by side, so a caller that stalls holds up no other.
pub(super) struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

pub(super) fn acceptor_from_files(certificate: &Path, key: &Path) -> Result<TlsAcceptor, Fault> {
    let doing = format!("use the certificate {}", certificate.display());
    let chain = CertificateDer::pem_file_iter(certificate).context(&doing)?;
    let chain = chain.collect::<Result<Vec<_>, _>>().context(&doing)?;
    let key =
        PrivateKeyDer::from_pem_file(key).context(format!("use the key {}", key.display()))?;
    acceptor(chain, key).context(doing)
}

pub(super) fn acceptor(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<TlsAcceptor, rustls::Error> {
    #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_no_client_auth().with_single_cert(chain, key)?).into())
}

impl TlsListener {
    pub(super) fn new(tcp: TcpListener, acceptor: TlsAcceptor) -> Self {
        Self { tcp, acceptor, handshakes: JoinSet::new() }
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let has_room = self.handshakes.len() < MAX_HANDSHAKES;
            tokio::select! {
                (stream, caller) = Listener::accept(&mut self.tcp), if has_room => {
                    // A long answer goes in several records, which must not wait for one another.
                    let _ = stream.set_nodelay(true);
                    let handshake = timeout(HANDSHAKE_DEADLINE, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move {
                        let shaken = handshake.await.map_err(io::Error::from).flatten();
                        let log = |error: &_| tracing::info!(%caller, %error, "no TLS handshake");
                        Some((shaken.inspect_err(log).ok()?, caller))
                    });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(accepted)) = done {
                        return accepted;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
