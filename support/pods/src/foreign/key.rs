//! The secret that the database does not hold. It seals what that does, and yields the stand-ins'
//! passwords. Both are stored, so their formats never change.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SystemRandom, generate};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

const LEAST_CHARACTERS: usize = 32;

#[derive(Clone, derive_more::Debug)]
#[debug("CredentialKey(..)")]
pub struct CredentialKey(hmac::Key);

impl CredentialKey {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.trim() {
            text if text.len() < LEAST_CHARACTERS => Err(format!(
                "it needs {LEAST_CHARACTERS} characters or more, as from `openssl rand -hex 32`"
            )),
            text => Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()))),
        }
    }

    /// The text of a new key.
    pub fn generate() -> String {
        hex::encode(random::<32>())
    }

    /// It opens only with the same `context`, so it is of no use in another row.
    pub fn seal(&self, context: &str, secret: &impl Serialize) -> String {
        let mut bytes = serde_json::to_vec(secret).expect("secrets are plain data");
        let nonce = random::<NONCE_LEN>();
        self.cipher()
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(context),
                &mut bytes,
            )
            .expect("the cipher takes 256 GB");
        BASE64_STANDARD.encode([&nonce[..], &bytes].concat())
    }

    pub fn open<T: DeserializeOwned>(&self, context: &str, sealed: &str) -> Option<T> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        serde_json::from_slice(self.cipher().open_in_place(nonce, Aad::from(context), sealed).ok()?)
            .ok()
    }

    /// It starts with one of each kind of character that a Keystone's rules may ask for.
    pub(super) fn password(&self, stand_in: Uuid) -> String {
        format!("Tr3-{}", hex::encode(&self.derive("password", &stand_in.to_string())[..24]))
    }

    /// Always the same for one id, and not for the pod to choose.
    pub(super) fn disguise(&self, id: &str) -> Uuid {
        Uuid::from_slice(&self.derive("disguise", id)[..16]).expect("it has that length")
    }

    fn cipher(&self) -> LessSafeKey {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &self.derive("seal", ""));
        LessSafeKey::new(key.expect("SHA-256 has the length of its key"))
    }

    fn derive(&self, purpose: &str, subject: &str) -> Vec<u8> {
        hmac::sign(&self.0, format!("{purpose}:{subject}").as_bytes()).as_ref().into()
    }
}

fn random<const N: usize>() -> [u8; N] {
    generate(&SystemRandom::new()).expect("the system has randomness").expose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(letter: &str) -> CredentialKey {
        CredentialKey::parse(&letter.repeat(32)).unwrap()
    }

    #[test]
    fn a_secret_opens_only_with_its_key_and_its_context() {
        let sealed = key("a").seal("here", &"secret");
        assert_eq!(key("a").open("here", &sealed), Some("secret".to_owned()));
        assert_eq!(key("b").open::<String>("here", &sealed), None);
        assert_eq!(key("a").open::<String>("there", &sealed), None);
        assert_eq!(key("a").open::<String>("here", "AAAA"), None);
        assert_ne!(key("a").seal("here", &"secret"), sealed);
    }

    #[test]
    fn the_formats_are_fixed() {
        assert_eq!(
            key("a").password(Uuid::nil()),
            "Tr3-f377aa4f46b2065760bf9cdd07ae31ef2343fd5a5892670a"
        );
        assert_eq!(
            key("a").open("here", "AAAAAAAAAAAAAAAAF2XfVhqac0QELaA7XQAgrdGZV7XCNFGl"),
            Some("secret".to_owned())
        );
    }
}
