//! Where an OVSDB database is served, in Open vSwitch's notation.

use std::path::{self, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_util::either::Either;

/// Short, so that a cluster's dead member leaves time for the next.
const CONNECT_DEADLINE: Duration = Duration::from_secs(2);

/// One server, or the members of a cluster: any of them takes a transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Servers(Vec<Server>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Server {
    Unix(PathBuf),
    Tcp(String),
}

type Stream = Either<UnixStream, TcpStream>;

impl Servers {
    pub fn at_socket(path: PathBuf) -> Self {
        Self(vec![Server::Unix(path)])
    }

    /// Connects to the first that answers.
    pub async fn connect(&self) -> io::Result<Stream> {
        let mut outcome = Err(io::ErrorKind::NotFound.into());
        for server in &self.0 {
            outcome =
                timeout(CONNECT_DEADLINE, server.connect()).await.map_err(Into::into).flatten();
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

impl Server {
    async fn connect(&self) -> io::Result<Stream> {
        match self {
            Self::Unix(path) => UnixStream::connect(path).await.map(Either::Left),
            Self::Tcp(address) => TcpStream::connect(address).await.map(Either::Right),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.split_once(':')? {
            // Absolute, since a purge may be run from another directory.
            ("unix", path) => path::absolute(path).ok().map(Self::Unix),
            ("tcp", address) => {
                let (host, port) = address.rsplit_once(':')?;
                let valid = !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0);
                valid.then(|| Self::Tcp(address.into()))
            }
            _ => None,
        }
    }
}

impl FromStr for Servers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let servers: Option<_> = text.split(',').map(Server::parse).collect();
        servers.map(Self).ok_or("expected unix:PATH or tcp:HOST:PORT, or several with commas")
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.0.iter().map(|server| match server {
            Server::Unix(path) => format!("unix:{}", path.display()),
            Server::Tcp(address) => format!("tcp:{address}"),
        });
        out.write_str(&written.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_back_as_written_or_refused() {
        for text in ["unix:/run/nb.sock", "tcp:[2001:db8::1]:6641,tcp:nb.example:6641"] {
            assert_eq!(text.parse::<Servers>().unwrap().to_string(), text);
        }
        for text in ["", "/nb", "unix:", "tcp:nb", "tcp::1", "tcp:nb:0", "tcp:nb:1,", "ssl:nb:1"] {
            assert!(text.parse::<Servers>().is_err(), "{text}");
        }
    }
}
