//! A loopback port that can stop listening and still keep its number.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::task::JoinSet;

pub(super) struct Port {
    address: SocketAddr,
    /// Bound but never listening, so that nobody else is given the number during an outage.
    _reservation: TcpSocket,
    /// Empty while the port is closed. Dropping it stops the server.
    server: Mutex<JoinSet<io::Result<()>>>,
}

impl Port {
    pub(super) fn reserve() -> io::Result<Self> {
        let reservation = bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = reservation.local_addr()?;
        Ok(Self { address, _reservation: reservation, server: Mutex::default() })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn open(&self, router: Router) -> io::Result<()> {
        let mut server = self.server.lock();
        if server.is_empty() {
            let listener = bind(self.address)?.listen(1024)?;
            server.spawn(axum::serve(listener, router).into_future());
        }
        Ok(())
    }

    pub(super) async fn close(&self) {
        let mut server = std::mem::take(&mut *self.server.lock());
        server.shutdown().await;
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
