//! The encryption of a pod's volume type.

use serde::Deserialize;
use serde_json::json;
use trefoil_pods::{Error, Method, Versioned};
use trefoil_store::table::volume::{Encryption, Imposed};

#[derive(Deserialize)]
pub(super) struct InPod {
    encryption_id: String,
    #[serde(flatten)]
    settings: Encryption,
}

pub(super) async fn read(cinder: &Versioned, type_id: &str) -> Result<Option<InPod>, Error> {
    let reply = cinder.request(Method::GET, &["types", type_id, "encryption"]).send().await?;
    // A type without any has an empty object there.
    let is_plain = reply.json::<serde_json::Map<_, _>>()?.is_empty();
    if is_plain { Ok(None) } else { reply.json() }
}

pub(super) async fn impose(
    cinder: &Versioned,
    type_id: &str,
    wanted: &Imposed<Encryption>,
) -> Result<(), Error> {
    if *wanted == Imposed::Nothing {
        return Ok(());
    }
    let (seen, mut path) = (read(cinder, type_id).await?, vec!["types", type_id, "encryption"]);
    path.extend(seen.as_ref().map(|it| &*it.encryption_id));
    let (method, wanted) = match (&seen, wanted) {
        (None, Imposed::Value(wanted)) => (Method::POST, wanted),
        (Some(seen), Imposed::Value(wanted)) if seen.settings != *wanted => (Method::PUT, wanted),
        (Some(_), Imposed::Absence) => return cinder.delete(&path, &[]).await,
        _ => return Ok(()),
    };
    cinder.request(method, &path).body(&json!({ "encryption": wanted })).send().await.map(drop)
}
