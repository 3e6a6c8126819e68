//! A bottom router's external gateway.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use trefoil_plugin::intent::WantedGateway;
use trefoil_store::value::ResourceType;

use crate::error::Result;
use crate::kinds::neutron::FixedIp;
use crate::runner::run::Run;

#[derive(Serialize, Deserialize)]
pub(super) struct GatewayInfo {
    pub(super) network_id: String,
    enable_snat: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    external_fixed_ips: Vec<FixedIp>,
}

impl GatewayInfo {
    pub(super) async fn wanted(run: &Run, gateway: &WantedGateway) -> Result<Self> {
        let network_id = run.ready_network(gateway.network).await?;
        let mut external_fixed_ips = Vec::new();
        for &(subnet, ip_address) in &gateway.addresses {
            let subnet_id = run.needed(ResourceType::Subnet, subnet).await?;
            external_fixed_ips.push(FixedIp { subnet_id, ip_address });
        }
        Ok(Self { network_id, enable_snat: gateway.enable_snat, external_fixed_ips })
    }

    pub(super) fn is_met_by(&self, seen: &Self) -> bool {
        let (wanted, held) = (&self.external_fixed_ips, &seen.external_fixed_ips);
        let meets = |held: &FixedIp, wanted: &FixedIp| {
            held.subnet_id == wanted.subnet_id
                && wanted.ip_address.is_none_or(|address| held.ip_address == Some(address))
        };
        (&self.network_id, self.enable_snat) == (&seen.network_id, seen.enable_snat)
            && wanted.iter().all(|wanted| held.iter().any(|held| meets(held, wanted)))
            && (wanted.is_empty() || wanted.len() == held.len())
    }

    pub(super) fn addresses(&self) -> Vec<IpAddr> {
        self.external_fixed_ips.iter().filter_map(|ip| ip.ip_address).collect()
    }
}
