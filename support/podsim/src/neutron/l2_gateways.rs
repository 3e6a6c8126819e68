//! The API of networking-l2gw, for interfaces without VLANs of their own. No switch is behind it.

use serde_json::{Value, json};

use super::{Kind, Neutron, authorize, invalid_input};
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, Table, new_id};

pub(super) const GATEWAYS: &str = "l2-gateways";
pub(super) const CONNECTIONS: &str = "l2-gateway-connections";

#[derive(Default)]
pub(crate) struct L2Gateways {
    /// The one switch that the plugin knows. A stock pod has no plugin, and so none.
    pub(crate) device: Option<String>,
    gateways: Table,
    connections: Table,
}

impl L2Gateways {
    pub(super) fn tables(&mut self) -> [(&'static str, &mut Table); 2] {
        [(GATEWAYS, &mut self.gateways), (CONNECTIONS, &mut self.connections)]
    }
}

impl Neutron {
    pub(super) fn handle_l2_gateways(&mut self, request: &Request) -> Result {
        if self.l2gw.device.is_none() {
            return Err(Error::typed(404, "HTTPNotFound", "The resource could not be found."));
        }
        authorize(request.caller.is_admin(), "L2 gateways")?;
        let L2Gateways { gateways, connections, .. } = &mut self.l2gw;
        match (&*request.method, &request.segments()[..]) {
            ("GET", [GATEWAYS]) => Ok(list("l2_gateways", gateways, "name", request)),
            ("GET", [CONNECTIONS]) => {
                Ok(list("l2_gateway_connections", connections, "l2_gateway_id", request))
            }
            ("POST", [GATEWAYS]) => {
                let mut row = request.open("l2_gateway")?.clone();
                let devices = row.items("devices");
                if devices.is_empty() || devices.iter().any(|it| it.items("interfaces").is_empty())
                {
                    return Err(Error::bad_request("A gateway needs devices with interfaces."));
                }
                row["id"] = new_id().into();
                gateways.put(row.clone());
                Ok(Response::new(201, json!({ "l2_gateway": row })))
            }
            ("POST", [CONNECTIONS]) => self.connect(request.open("l2_gateway_connection")?),
            ("DELETE", [GATEWAYS, id]) if connections.with("l2_gateway_id", id).count() > 0 => {
                Err(Error::typed(409, "L2GatewayInUse", "The gateway has connections."))
            }
            ("DELETE", [GATEWAYS, id]) => remove(gateways, id, "L2GatewayNotFound"),
            ("DELETE", [CONNECTIONS, id]) => remove(connections, id, "L2GatewayConnectionNotFound"),
            _ => Err(request.not_simulated()),
        }
    }

    fn connect(&mut self, body: &Value) -> Result {
        let network = self.find(Kind::Network, body.text("network_id"))?;
        let L2Gateways { device, gateways, connections } = &self.l2gw;
        let refuse = |status, kind| Err(Error::typed(status, kind, "The connection is refused."));
        let Some(gateway) = gateways.get(body.text("l2_gateway_id")) else {
            return refuse(404, "L2GatewayNotFound");
        };
        let vlan = body["segmentation_id"].as_str().and_then(|text| text.parse::<u16>().ok());
        let vlan = vlan.filter(|&vlan| vlan < 4095).ok_or_else(|| invalid_input("bad VLAN"))?;
        if gateway.items("devices").iter().any(|it| it["device_name"].as_str() != device.as_deref())
        {
            return refuse(404, "L2GatewayDeviceNotFound");
        }
        if connections
            .with("l2_gateway_id", gateway.id())
            .any(|it| it["network_id"] == network["id"])
        {
            return refuse(409, "L2GatewayConnectionExists");
        }
        if connections.iter().any(|other| other["segmentation_id"] == vlan) {
            return refuse(409, "L2GatewayDuplicateSegmentationID");
        }
        if network["provider:network_type"] != "vxlan" {
            return refuse(404, "VxlanSegmentationIDNotFound");
        }
        // The answer repeats the VLAN as text, and lists give a number.
        let mut answer = body.clone();
        answer["id"] = new_id().into();
        let mut row = answer.clone();
        row["segmentation_id"] = vlan.into();
        self.l2gw.connections.put(row);
        Ok(Response::new(201, json!({ "l2_gateway_connection": answer })))
    }
}

fn list(envelope: &str, table: &Table, filter: &str, request: &Request) -> Response {
    let rows = table.iter().filter(|row| request.param(filter).is_none_or(|it| row[filter] == it));
    Response::ok(json!({ envelope: Value::from_iter(rows.cloned()) }))
}

fn remove(table: &mut Table, id: &str, missing: &str) -> Result {
    table.get(id).ok_or_else(|| Error::typed(404, missing, "It could not be found."))?;
    table.remove(id);
    Ok(Response::empty(204))
}
