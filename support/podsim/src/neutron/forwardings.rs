//! Port forwardings.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::{Kind, Neutron, bad_request, new_row};
use crate::http::{Error, Request, Response, Result};
use crate::table::Row;

const KIND: Kind = Kind::Forwarding;

impl Neutron {
    pub(super) fn handle_forwardings(
        &mut self,
        parent: &str,
        id: Option<&str>,
        request: &Request,
    ) -> Result {
        let floating_ip = self.owned(Kind::FloatingIp, parent, &request.caller)?.clone();
        let Some(id) = id else {
            return match &*request.method {
                "GET" => {
                    Ok(self.page(&KIND.plural(), self.forwardings_of(parent).collect(), request))
                }
                "POST" => self.create_forwarding(&floating_ip, request),
                _ => Err(request.not_simulated()),
            };
        };
        self.forwardings_of(parent).find(|it| it.id() == id).ok_or_else(|| KIND.not_found(id))?;
        match &*request.method {
            "PUT" => {
                let changed =
                    self.update(KIND, id, request.open(KIND.singular())?, &request.caller)?;
                Ok(Response::ok(json!({KIND.singular(): view(&changed)})))
            }
            "DELETE" => {
                self.drop_forwardings(|it| it.id() == id);
                Ok(Response::empty(204))
            }
            _ => Err(request.not_simulated()),
        }
    }

    pub(super) fn forwardings_of(&self, floating_ip: &str) -> impl Iterator<Item = Value> {
        self[KIND].with("floatingip_id", floating_ip).map(view)
    }

    fn create_forwarding(&mut self, floating_ip: &Value, request: &Request) -> Result {
        let body = request.open(KIND.singular())?;
        KIND.check_create(body)?;
        let port = self.visible(Kind::Port, body.text("internal_port_id"), &request.caller)?;
        if !floating_ip["port_id"].is_null() {
            let message = "The floating IP is associated with a port.";
            return Err(Error::typed(409, "FloatingIPPortAlreadyAssociated", message));
        }
        if self[Kind::FloatingIp].with("port_id", port.id()).next().is_some() {
            return Err(Error::typed(
                409,
                "PortHasBindingFloatingIP",
                "The port has a floating IP.",
            ));
        }
        let mut fixed_ips = port.items("fixed_ips").iter();
        let fixed_ip = fixed_ips.find(|it| it["ip_address"] == body["internal_ip_address"]);
        let subnet =
            fixed_ip.ok_or_else(|| bad_request("the port lacks that address"))?.text("subnet_id");
        let router =
            self.router_between(subnet, floating_ip.text("floating_network_id"))?.to_owned();
        if floating_ip["router_id"].as_str().is_some_and(|own| own != router) {
            return Err(bad_request("the floating IP is on another router"));
        }

        let mut row = new_row(KIND, floating_ip.text("project_id"), body);
        row["floatingip_id"] = floating_ip.id().into();
        for side in ["internal", "external"] {
            let (single, range) = (format!("{side}_port"), format!("{side}_port_range"));
            match (body[&single].as_u64(), body[&range].is_string()) {
                (Some(port), false) => row[range] = format!("{port}:{port}").into(),
                (None, true) => row[single] = Value::Null,
                _ => return Err(bad_request(format!("it needs either {single} or {range}"))),
            }
        }
        let overlaps = |other: &Value, side| {
            let (own, other) = (ports(&row, side), ports(other, side));
            own.start() <= other.end() && other.start() <= own.end()
        };
        let is_rival = |other: &Value| {
            let same = |field: &str| other[field] == row[field];
            same("protocol")
                && (same("floatingip_id") && overlaps(other, "external")
                    || same("internal_port_id")
                        && same("internal_ip_address")
                        && overlaps(other, "internal"))
        };
        if self[KIND].iter().any(is_rival) {
            return Err(bad_request("a duplicate port forwarding entry exists"));
        }
        self.amend(
            Kind::FloatingIp,
            floating_ip.id(),
            &json!({"router_id": router, "status": "ACTIVE"}),
        );
        let answer = Response::new(201, json!({KIND.singular(): view(&row)}));
        self[KIND].put(row);
        Ok(answer)
    }

    /// A floating IP leaves its router with its last.
    pub(super) fn drop_forwardings(&mut self, is_to_go: impl Fn(&Value) -> bool) {
        for gone in Vec::from_iter(self[KIND].iter().filter(|it| is_to_go(it)).cloned()) {
            self[KIND].remove(gone.id());
            let parent = gone.text("floatingip_id");
            if self.forwardings_of(parent).next().is_none() {
                self.amend(Kind::FloatingIp, parent, &Kind::FloatingIp.defaults());
            }
        }
    }

    pub(super) fn refuse_beside_forwardings(&self, floating_ip: &str, port: &str) -> Result<()> {
        if self.forwardings_of(floating_ip).next().is_some() {
            return Err(Error::typed(409, "FipInUseByPortForwarding", "It has port forwardings."));
        }
        if self[KIND].with("internal_port_id", port).next().is_some() {
            return Err(Error::typed(
                400,
                "PortHasPortForwarding",
                "The port has port forwardings.",
            ));
        }
        Ok(())
    }
}

fn view(row: &Value) -> Value {
    let mut view = row.clone();
    view.keep(|field| {
        ["id", "protocol", "description"].contains(&field)
            || field.starts_with("internal_")
            || field.starts_with("external_")
    });
    view
}

fn ports(forwarding: &Value, side: &str) -> RangeInclusive<u16> {
    let (first, last) =
        forwarding.text(&format!("{side}_port_range")).split_once(':').unwrap_or_default();
    first.parse().unwrap_or(0)..=last.parse().unwrap_or(0)
}
