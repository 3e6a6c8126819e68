//! The join token: all that the top needs to register an agent, in one word.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const PREFIX: &str = "trefoil1.";

/// The fields are the Admin API's for a gateway. It holds the credential, and so has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct JoinToken {
    pub url: String,
    pub credential: String,
    /// The fingerprint of the certificate, if the agent has made that itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_certificate: Option<String>,
    pub host: String,
    pub tunnel_ip: IpAddr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<SocketAddr>,
}

impl JoinToken {
    pub fn encode(&self) -> String {
        let json = serde_json::to_vec(self).expect("it has only text and addresses");
        let body = BASE64_URL_SAFE_NO_PAD.encode(json);
        format!("{PREFIX}{body}.{}", checksum(&body))
    }
}

/// Without it, a slip in the credential or an address would still read as a token.
fn checksum(body: &str) -> String {
    format!("{:.8x}", Sha256::digest(body))
}

impl FromStr for JoinToken {
    type Err = String;

    /// A token that was copied from a terminal may be broken over lines.
    fn from_str(text: &str) -> Result<Self, String> {
        let text: String = text.split_whitespace().collect();
        let Some(body) = text.strip_prefix(PREFIX) else {
            return Err(format!("a join token starts with \"{PREFIX}\""));
        };
        let whole = body.split_once('.').filter(|(body, sum)| checksum(body) == *sum);
        let json = whole.and_then(|(body, _)| BASE64_URL_SAFE_NO_PAD.decode(body).ok());
        let token = json.and_then(|json| serde_json::from_slice(&json).ok());
        token.ok_or_else(|| "the join token is cut short or damaged".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_wrong_character_is_noticed() {
        let json =
            r#"{"url": "https://a", "credential": "secret", "host": "b", "tunnel_ip": "::2"}"#;
        let token = serde_json::from_str::<JoinToken>(json).unwrap().encode();
        assert!(token.parse::<JoinToken>().is_ok());
        for (at, letter) in token.char_indices() {
            let mut damaged = token.clone();
            damaged.replace_range(at..=at, if letter == 'a' { "b" } else { "a" });
            assert!(damaged.parse::<JoinToken>().is_err(), "{damaged}");
        }
    }
}
