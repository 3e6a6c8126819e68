//! The ways in which a network can span pods.

use std::ops::RangeInclusive;

use trefoil_store::table::NetworkRow;
use trefoil_store::value::NetworkType;

use crate::pod::withheld::Pool;
use crate::{Error, Result, Settings};

/// Neutron's `provider:*` attributes. What is `None` is left to whoever creates the network.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provider {
    pub network_type: Option<String>,
    pub physical_network: Option<String>,
    pub segmentation_id: Option<u32>,
}

impl Provider {
    /// Whether it asks for a segment in one pod, and not for one of the types that span pods.
    pub fn is_segment(&self, settings: &Settings) -> bool {
        let Some(physnet) = &self.physical_network else { return false };
        let is_trunk = settings.vlan_ranges.iter().any(|range| range.physnet == *physnet);
        physnet.contains('#')
            || matches!(
                (self.network_type.as_deref(), is_trunk),
                (Some("flat"), _) | (Some("vlan"), false)
            )
    }
}

pub(crate) trait TypeDriver: Sync {
    /// The number that a new network takes from the top's pools, if it needs one.
    fn claim(&self, asked: &Provider, settings: &Settings) -> Result<Option<Claim>>;

    /// What a pod is asked to make the network's copy of.
    fn bottom(&self, network: &NetworkRow) -> Provider;

    /// `None` if only the network's pod can tell.
    fn max_mtu(&self, settings: &Settings) -> Option<u32> {
        Some(settings.max_mtu)
    }

    fn default_mtu(&self, settings: &Settings) -> Option<u32> {
        if self.uses_gateways() { Some(settings.mtu) } else { self.max_mtu(settings) }
    }

    fn spans_pods(&self) -> bool {
        true
    }

    /// Whether its copies are segments, joined by L2 gateways.
    fn uses_gateways(&self) -> bool {
        false
    }
}

/// Whether L2 gateways join the copies of such a network.
pub fn uses_gateways(kind: NetworkType) -> bool {
    driver(kind).uses_gateways()
}

pub(crate) fn driver(kind: NetworkType) -> &'static dyn TypeDriver {
    match kind {
        NetworkType::Local => &Local,
        NetworkType::Vlan => &Vlan,
        NetworkType::SharedVxlan => &SharedVxlan,
        NetworkType::MixedVlanVxlan => &Mixed,
        NetworkType::Provider | NetworkType::Adopted => &AsGiven,
        NetworkType::Routed => &Routed,
    }
}

/// The type of a new network that is not external.
pub(super) fn choose(asked: &Provider, settings: &Settings) -> Result<NetworkType> {
    match asked.network_type.as_deref().map(|name| (name, name.parse())) {
        None if *asked == Provider::default() => Ok(settings.tenant_network_type),
        None => Err(Error::invalid_input("provider attributes need provider:network_type")),
        Some((
            name,
            Ok(NetworkType::Provider | NetworkType::Adopted | NetworkType::Routed) | Err(_),
        )) => Err(Error::invalid_input(format!(
            "network_type '{name}' is not one of local, vlan, shared_vxlan, mixed_vlan_vxlan; \
             flat needs a physical network, and only an external network can have another"
        ))),
        Some((_, Ok(kind))) => Ok(kind),
    }
}

/// In the pod of first use only, of that pod's default type.
struct Local;

impl TypeDriver for Local {
    fn claim(&self, asked: &Provider, _: &Settings) -> Result<Option<Claim>> {
        refuse("provider:physical_network", &asked.physical_network)?;
        refuse("provider:segmentation_id", &asked.segmentation_id)?;
        Ok(None)
    }

    fn bottom(&self, _: &NetworkRow) -> Provider {
        Provider::default()
    }

    fn spans_pods(&self) -> bool {
        false
    }
}

/// The same VLAN in every pod, joined by the operator's trunk.
struct Vlan;

impl TypeDriver for Vlan {
    fn claim(&self, asked: &Provider, settings: &Settings) -> Result<Option<Claim>> {
        let mut ranges = settings.vlan_ranges.clone();
        if let Some(physnet) = &asked.physical_network {
            ranges.retain(|range| range.physnet == *physnet);
            if ranges.is_empty() {
                let cause = format!("physical network '{physnet}' is not in network.vlan_ranges");
                return Err(Error::invalid_input(cause));
            }
        }
        Ok(Some(match (&asked.physical_network, asked.segmentation_id) {
            (Some(physnet), Some(id)) => Claim::Exactly(Pool::Vlan(physnet.clone()), id),
            (None, Some(_)) => {
                return Err(Error::invalid_input("a VLAN id needs provider:physical_network"));
            }
            (_, None) => Claim::AnyOf(
                ranges.into_iter().filter_map(|r| Some((Pool::Vlan(r.physnet), r.ids?))).collect(),
            ),
        }))
    }

    fn bottom(&self, network: &NetworkRow) -> Provider {
        same_segment("vlan", network)
    }

    fn max_mtu(&self, settings: &Settings) -> Option<u32> {
        Some(settings.vlan_mtu)
    }
}

/// VXLAN with the same VNI in every pod and between the gateways.
struct SharedVxlan;

impl TypeDriver for SharedVxlan {
    fn claim(&self, asked: &Provider, settings: &Settings) -> Result<Option<Claim>> {
        claim_vni(asked, settings)
    }

    fn bottom(&self, network: &NetworkRow) -> Provider {
        same_segment("vxlan", network)
    }

    fn uses_gateways(&self) -> bool {
        true
    }
}

/// Whatever each pod picks, with a VNI only between the gateways.
struct Mixed;

impl TypeDriver for Mixed {
    fn claim(&self, asked: &Provider, settings: &Settings) -> Result<Option<Claim>> {
        claim_vni(asked, settings)
    }

    fn bottom(&self, _: &NetworkRow) -> Provider {
        Provider::default()
    }

    fn uses_gateways(&self) -> bool {
        true
    }
}

/// An external network, which its one pod checks and completes.
struct AsGiven;

impl TypeDriver for AsGiven {
    fn claim(&self, _: &Provider, _: &Settings) -> Result<Option<Claim>> {
        Ok(None)
    }

    fn bottom(&self, network: &NetworkRow) -> Provider {
        match network.network_type.as_str() {
            "" => Provider { network_type: None, ..same_segment("", network) },
            kind => same_segment(kind, network),
        }
    }

    fn max_mtu(&self, _: &Settings) -> Option<u32> {
        None
    }

    fn spans_pods(&self) -> bool {
        false
    }
}

/// In the pods of its segments, which say what each copy is made of.
struct Routed;

impl TypeDriver for Routed {
    fn claim(&self, _: &Provider, _: &Settings) -> Result<Option<Claim>> {
        Ok(None)
    }

    fn bottom(&self, _: &NetworkRow) -> Provider {
        Provider::default()
    }

    fn max_mtu(&self, settings: &Settings) -> Option<u32> {
        Some(settings.vlan_mtu)
    }
}

fn claim_vni(asked: &Provider, settings: &Settings) -> Result<Option<Claim>> {
    refuse("provider:physical_network", &asked.physical_network)?;
    Ok(Some(match asked.segmentation_id {
        Some(vni) => Claim::Exactly(Pool::Vni, vni),
        None => {
            Claim::AnyOf(settings.vni_ranges.iter().map(|r| (Pool::Vni, r.0.clone())).collect())
        }
    }))
}

fn same_segment(kind: &str, network: &NetworkRow) -> Provider {
    Provider {
        network_type: Some(kind.into()),
        physical_network: network.physical_network.clone(),
        segmentation_id: network.segmentation_id.and_then(|id| id.try_into().ok()),
    }
}

fn refuse<T>(attribute: &str, value: &Option<T>) -> Result<()> {
    match value {
        Some(_) => Err(Error::invalid_input(format!("this network type has no {attribute}"))),
        None => Ok(()),
    }
}

/// `what` completes "Its pod manages the network's ...".
pub(super) fn refuse_if_adopted(network: &NetworkRow, what: &str) -> Result<()> {
    if network.driver == NetworkType::Adopted {
        let message = format!("Network {} is adopted, so its pod manages its {what}.", network.id);
        return Err(Error::conflict("NetworkIsAdopted", message));
    }
    Ok(())
}

/// `what` completes "It cannot ...".
pub(super) fn refuse_if_routed(network: &NetworkRow, what: &str) -> Result<()> {
    if network.driver == NetworkType::Routed {
        let cause = format!("a network of segments cannot {what}");
        return Err(Error::invalid_input(cause));
    }
    Ok(())
}

pub(crate) enum Claim {
    Exactly(Pool, u32),
    AnyOf(Vec<(Pool, RangeInclusive<u32>)>),
}
