//! The attributes of Neutron's DNS extension.

use serde_json::Value;
use trefoil_plugin::network::dns;

use crate::error::neutron::Result;
use crate::network::wire::Call;
use crate::network::wire::convert::*;

pub(super) fn name(value: &Value) -> Read<String> {
    dns::parse_name(&clearable(text)(value)?).map_err(Refusal::new)
}

pub(super) fn domain(value: &Value) -> Read<String> {
    dns::parse_domain(&clearable(text)(value)?).map_err(Refusal::new)
}

/// For a floating IP, whose name would serve only to publish it.
pub(super) fn unpublished(value: &Value) -> Read<()> {
    match clearable(text)(value)?.is_empty() {
        true => Ok(()),
        false => Err(Refusal::new("No external DNS service is connected")),
    }
}

/// Whether any pod has the extension must be known before a name or a domain is set.
pub(super) async fn prepare(call: &Call, sent: Option<&str>) -> Result<()> {
    if sent.is_some_and(|it| !it.is_empty()) { call.await_extensions().await } else { Ok(()) }
}
