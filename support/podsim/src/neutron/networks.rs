//! Networks, and the segment that each one gets.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::floating_ips::FLOATING_OWNER;
use super::service_ports::{DHCP_OWNER, METADATA_OWNER};
use super::sharing::{EXTERNAL, SHARED};
use super::{Kind, Neutron, authorize, invalid_input};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::{Row, fields};

pub(super) const TYPE: &str = "provider:network_type";
pub(super) const PHYSNET: &str = "provider:physical_network";
pub(super) const SEGMENT_ID: &str = "provider:segmentation_id";

const TRUNK: &str = "physnet1";
const FLAT_PHYSNETS: [&str; 3] = ["public", "rack1", "rack2"];

impl Neutron {
    pub(super) fn create_network(
        &mut self,
        mut row: Value,
        body: &Value,
        caller: &Caller,
    ) -> Result<()> {
        authorize_fields(body, caller)?;
        if let Some(zone) = row.items("availability_zone_hints").first() {
            let message = format!("AvailabilityZone {zone} could not be found.");
            return Err(Error::typed(404, "AvailabilityZoneNotFound", message));
        }
        row.merge(&self.allocate_segment(body)?);
        settle_mtu(&mut row)?;
        self.default_group(row.text("project_id"));
        self.follow_flags(&row, body)?;
        if self.backend.is_ovn() {
            self.add_metadata_port(&row);
        }
        self.add_first_segment(&row);
        self[Kind::Network].put(row);
        Ok(())
    }

    pub(super) fn update_network(
        &mut self,
        mut row: Value,
        changes: &Value,
        caller: &Caller,
    ) -> Result<()> {
        authorize_fields(changes, caller)?;
        settle_mtu(&mut row)?;
        self.follow_flags(&row, changes)?;
        self[Kind::Network].put(row);
        Ok(())
    }

    /// Takes along the floating IPs that are not associated.
    pub(super) fn release_network(&mut self, id: &str) -> Result<()> {
        let is_in_use = |port: &Value| match port.text("device_owner") {
            METADATA_OWNER | DHCP_OWNER => false,
            FLOATING_OWNER => self[Kind::FloatingIp]
                .with("id", port.text("device_id"))
                .any(|it| it["port_id"].is_string()),
            _ => true,
        };
        if self[Kind::Port].with("network_id", id).any(is_in_use) {
            let message = format!("Network {id} still has ports in use.");
            return Err(Error::typed(409, "NetworkInUse", message));
        }
        self[Kind::FloatingIp].remove_with("floating_network_id", id);
        self[Kind::Port].remove_with("network_id", id);
        self[Kind::Subnet].remove_with("network_id", id);
        self[Kind::Policy].remove_with("object_id", id);
        for segment in self[Kind::Segment].clone().with("network_id", id) {
            self.aggregates.forget_segment(segment.id());
        }
        self[Kind::Segment].remove_with("network_id", id);
        Ok(())
    }

    /// `shared` and `router:external` are policies for all projects, in disguise.
    fn follow_flags(&mut self, network: &Value, body: &Value) -> Result<()> {
        for (flag, action) in [("shared", SHARED), ("router:external", EXTERNAL)] {
            if let Some(granted) = body[flag].as_bool() {
                self.grant_to_all(network, action, granted)?;
            }
        }
        Ok(())
    }

    pub(super) fn allocate_segment(&self, body: &Value) -> Result<Value> {
        let (physnet, asked) = (body[PHYSNET].as_str(), body.number(SEGMENT_ID));
        let kind = match body[TYPE].as_str() {
            Some(kind) => kind,
            None if physnet.is_some() || asked.is_some() => {
                return Err(invalid_input("network_type required"));
            }
            None => ["geneve", "vlan", "vxlan"][(self.number - 1) % 3],
        };
        let first_vlan = (self.number as i64 - 1) % 3 * 1000 + 1000;
        let (physnet, id) = match (kind, physnet, asked) {
            ("local", None, None) => (None, None),
            ("flat", Some(physnet), None) if FLAT_PHYSNETS.contains(&physnet) => {
                if self[Kind::Segment]
                    .with("physical_network", physnet)
                    .any(|it| it["network_type"] == kind)
                {
                    let message = format!("Physical network {physnet} is in use.");
                    return Err(Error::typed(409, "FlatNetworkInUse", message));
                }
                (Some(physnet), None)
            }
            ("vlan", Some(TRUNK), None | Some(1..=4094)) | ("vlan", None, None) => (
                Some(TRUNK),
                Some(self.claim(kind, Some(TRUNK), asked, first_vlan..=first_vlan + 999)?),
            ),
            ("vlan", Some(rack @ ("rack1" | "rack2")), None | Some(1..=4094)) => {
                let pool = if rack == "rack1" { 4000..=4009 } else { 4010..=4019 };
                (physnet, Some(self.claim(kind, physnet, asked, pool)?))
            }
            ("geneve", None, None | Some(1..0x100_0000)) => {
                (None, Some(self.claim(kind, None, asked, 1..=4000)?))
            }
            ("vxlan", None, None | Some(1..0x100_0000)) => {
                (None, Some(self.claim(kind, None, asked, 1000..=4000)?))
            }
            _ => return Err(invalid_input(format!("this pod has no such {kind} segment"))),
        };
        Ok(json!({TYPE: kind, PHYSNET: physnet, SEGMENT_ID: id}))
    }

    fn claim(
        &self,
        kind: &str,
        physnet: Option<&str>,
        asked: Option<i64>,
        mut pool: RangeInclusive<i64>,
    ) -> Result<i64> {
        let taken = self[Kind::Segment]
            .with("network_type", kind)
            .filter(|it| it["physical_network"].as_str() == physnet);
        let taken: Vec<_> = taken.filter_map(|it| it.number("segmentation_id")).collect();
        match asked {
            Some(id) if taken.contains(&id) => {
                let error = if kind == "vlan" { "VlanIdInUse" } else { "TunnelIdInUse" };
                Err(Error::typed(409, error, format!("The {kind} id {id} is in use.")))
            }
            Some(id) => Ok(id),
            None => pool.find(|id| !taken.contains(id)).ok_or_else(|| {
                Error::typed(503, "NoNetworkAvailable", "No tenant network is available.")
            }),
        }
    }
}

fn authorize_fields(body: &Value, caller: &Caller) -> Result<()> {
    fields(body).try_for_each(|(field, value)| {
        let is_flag = matches!(field, "shared" | "router:external" | "is_default");
        let is_privileged = field.starts_with("provider:") || is_flag && value == true;
        authorize(caller.is_admin() || !is_privileged, field)
    })
}

fn settle_mtu(network: &mut Value) -> Result<()> {
    let most = match network.text(TYPE) {
        "geneve" => 1442,
        "vxlan" => 1450,
        _ => 1500,
    };
    match network.number("mtu") {
        None | Some(0) => network["mtu"] = most.into(),
        Some(mtu) if mtu > most => {
            return Err(invalid_input(format!("Requested MTU is too big, maximum is {most}")));
        }
        Some(_) => {}
    }
    Ok(())
}
