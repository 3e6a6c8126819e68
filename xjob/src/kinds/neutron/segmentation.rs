//! A network's `provider:*` attributes, as pods read and write them.

use serde::{Deserialize, Serialize};
use trefoil_plugin::network::driver::Provider;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Segmentation {
    #[serde(rename = "provider:network_type", skip_serializing_if = "Option::is_none")]
    pub(super) network_type: Option<String>,
    #[serde(rename = "provider:physical_network", skip_serializing_if = "Option::is_none")]
    pub(super) physical_network: Option<String>,
    #[serde(rename = "provider:segmentation_id", skip_serializing_if = "Option::is_none")]
    pub(super) segmentation_id: Option<u32>,
}

impl From<Provider> for Segmentation {
    fn from(Provider { network_type, physical_network, segmentation_id }: Provider) -> Self {
        Self { network_type, physical_network, segmentation_id }
    }
}

impl From<Segmentation> for Provider {
    fn from(
        Segmentation { network_type, physical_network, segmentation_id }: Segmentation,
    ) -> Self {
        Self { network_type, physical_network, segmentation_id }
    }
}
