//! Who may call the agent, and how the top knows it: its credential, certificate and join token.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};

use clap::Args;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;
use trefoil_l2gw_drivers::fingerprint;
use trefoil_l2gw_protocol::{JoinToken, validate_credential};

use super::state::StateFile;
use super::{Context, Fault, tls};

/// An address that only the default route leads to. Nothing is sent to it.
const FAR_AWAY: (Ipv4Addr, u16) = (Ipv4Addr::new(198, 51, 100, 254), 9);

#[derive(Args)]
pub(super) struct AccessOptions {
    /// The address of the API
    #[arg(long, value_name = "ADDR:PORT", default_value = "0.0.0.0:9797")]
    pub(super) listen: SocketAddr,
    /// A file with the credential that callers must present [default: the agent makes one]
    #[arg(long, value_name = "FILE")]
    credential_file: Option<PathBuf>,
    /// The API's certificate and any intermediate ones, in PEM [default: the agent makes one]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// For the join token: Neutron's name for this host [default: its name in OVN, or its hostname]
    #[arg(long, value_name = "NAME")]
    pub(super) host: Option<String>,
    /// For the join token: this host's address towards other gateways [default: that of the API]
    #[arg(long, value_name = "ADDRESS")]
    tunnel_ip: Option<IpAddr>,
    /// For the join token: the floating IP or other outside address of a host behind NAT
    #[arg(long, value_name = "ADDRESS")]
    public_ip: Option<IpAddr>,
}

pub(super) struct Access {
    pub(super) credential: SecretString,
    /// `None` only on loopback, as behind a proxy that the operator has set up.
    pub(super) tls: Option<TlsAcceptor>,
    /// Of the certificate, if it is the agent's own.
    fingerprint: Option<String>,
}

/// What the agent uses for whatever it is not given.
#[derive(Serialize, Deserialize)]
struct Own {
    credential: String,
    certificate: String,
    key: String,
}

impl AccessOptions {
    pub(super) fn open(&self, file: &StateFile) -> Result<Access, Fault> {
        let own = || file.load_or(Own::new);
        let credential = match &self.credential_file {
            Some(path) => read_credential(path)?,
            None => own()?.credential.into(),
        };
        if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            let tls = Some(tls::acceptor_from_files(certificate, key)?);
            return Ok(Access { credential, tls, fingerprint: None });
        }
        if self.listen.ip().is_loopback() && self.credential_file.is_some() {
            return Ok(Access { credential, tls: None, fingerprint: None });
        }
        let (Own { certificate, key, .. }, doing) = (own()?, format!("use {}", file.0.display()));
        let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).context(&doing)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).context(&doing)?;
        let fingerprint = Some(fingerprint(&certificate));
        let tls = Some(tls::acceptor(vec![certificate], key).context(doing)?);
        Ok(Access { credential, tls, fingerprint })
    }

    /// Whether the top needs something of this agent that the operator has not made.
    pub(super) fn needs_token(&self, access: &Access) -> bool {
        self.credential_file.is_none() || access.fingerprint.is_some()
    }

    /// `api` is where it does listen.
    pub(super) fn token(
        &self,
        access: &Access,
        api: SocketAddr,
        wireguard_port: u16,
        host: String,
    ) -> Result<String, Fault> {
        let named = Some(api.ip()).filter(|ip| !ip.is_unspecified());
        let tunnel_ip = match self.tunnel_ip.or(named.filter(|ip| !ip.is_loopback())) {
            Some(ip) => ip,
            None => main_address().context("find this host's address without --tunnel-ip")?,
        };
        let api = SocketAddr::new(self.public_ip.or(named).unwrap_or(tunnel_ip), api.port());
        let token = JoinToken {
            url: format!("https://{api}"),
            credential: access.credential.expose_secret().into(),
            ca_certificate: access.fingerprint.clone(),
            host,
            tunnel_ip,
            endpoint: self.public_ip.map(|ip| (ip, wireguard_port).into()),
        };
        Ok(token.encode())
    }
}

impl Own {
    fn new() -> Result<Self, Fault> {
        let made = rcgen::generate_simple_self_signed(["trefoil-l2gw".into()]);
        let made = made.context("make a certificate")?;
        Ok(Self {
            credential: format!("{:032x}", rand::random::<u128>()),
            certificate: made.cert.pem(),
            key: made.signing_key.serialize_pem(),
        })
    }
}

fn main_address() -> io::Result<IpAddr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect(FAR_AWAY)?;
    Ok(socket.local_addr()?.ip())
}

fn read_credential(path: &Path) -> Result<SecretString, Fault> {
    let doing = format!("use the credential file {}", path.display());
    let credential = SecretString::from(trefoil_files::read_text(path).context(&doing)?.trim());
    validate_credential(&credential).context(doing)?;
    Ok(credential)
}
