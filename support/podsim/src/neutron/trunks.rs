//! Trunks. A subport is bound wherever its parent is.

use serde_json::{Value, json};

use super::{Kind, Neutron, invalid_input};
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::table::Row;

impl Neutron {
    pub(super) fn create_trunk(&mut self, mut row: Value, caller: &Caller) -> Result<()> {
        let parent = self.free_port(row.text("port_id"), caller)?;
        if !self.may_change_trunk_of(parent) {
            return Err(Error::typed(409, "ParentPortInUse", "The port is bound."));
        }
        let (id, subports) =
            (row.id().to_owned(), std::mem::replace(&mut row["sub_ports"], json!([])));
        self[Kind::Trunk].put(row);
        subports
            .as_array()
            .into_iter()
            .flatten()
            .try_for_each(|it| self.add_subport(&id, it, caller))?;
        self.plug_bound_ports();
        Ok(())
    }

    pub(super) fn release_trunk(&mut self, trunk: &Value) -> Result<()> {
        if !self.may_change_trunk_of(self.find(Kind::Port, trunk.text("port_id"))?) {
            return Err(Error::typed(409, "TrunkInUse", "The trunk's parent port is bound."));
        }
        let mut subports = trunk.items("sub_ports").iter();
        subports.try_for_each(|it| self.remove_subport(trunk.id(), it))
    }

    pub(super) fn change_subports(&mut self, id: &str, adds: bool, request: &Request) -> Result {
        if self.owned(Kind::Trunk, id, &request.caller)?["admin_state_up"] == false {
            return Err(Error::typed(409, "TrunkDisabled", "The trunk is disabled."));
        }
        for subport in request.body.items("sub_ports") {
            match adds {
                true => self.add_subport(id, subport, &request.caller)?,
                false => self.remove_subport(id, subport)?,
            }
        }
        self.plug_bound_ports();
        Ok(Response::ok(self.complete(Kind::Trunk, self.find(Kind::Trunk, id)?)))
    }

    fn add_subport(&mut self, id: &str, subport: &Value, caller: &Caller) -> Result<()> {
        let trunk = self.find(Kind::Trunk, id)?;
        let port = self.free_port(subport.text("port_id"), caller)?;
        let vlan = subport.number("segmentation_id").filter(|it| (1..=4094).contains(it));
        if subport["segmentation_type"] != "vlan" || vlan.is_none() {
            return Err(invalid_input("a subport needs a VLAN"));
        }
        if port["device_id"] != "" {
            return Err(Error::typed(409, "PortInUse", "The port has a device."));
        }
        let mtu = |port: &Value| {
            self.find(Kind::Network, port.text("network_id")).map(|it| it.number("mtu"))
        };
        if mtu(port)? > mtu(self.find(Kind::Port, trunk.text("port_id"))?)? {
            return Err(Error::typed(
                409,
                "SubPortMtuGreaterThanTrunkPortMtu",
                "The MTU is too high.",
            ));
        }
        if trunk.items("sub_ports").iter().any(|it| it.number("segmentation_id") == vlan) {
            return Err(Error::typed(409, "DuplicateSubPort", "The trunk has that VLAN."));
        }
        let subports = [trunk.items("sub_ports"), std::slice::from_ref(subport)].concat();
        self.amend(Kind::Trunk, id, &json!({"sub_ports": subports}));
        self.amend(
            Kind::Port,
            subport.text("port_id"),
            &json!({"device_id": id, "device_owner": "trunk:subport"}),
        );
        Ok(())
    }

    fn remove_subport(&mut self, id: &str, subport: &Value) -> Result<()> {
        let mut subports = self.find(Kind::Trunk, id)?.items("sub_ports").to_vec();
        if subports.extract_if(.., |it| it["port_id"] == subport["port_id"]).next().is_none() {
            return Err(Error::typed(404, "SubPortNotFound", "The trunk lacks that subport."));
        }
        self.amend(Kind::Trunk, id, &json!({"sub_ports": subports}));
        self.bind(subport.text("port_id"), "", "", "");
        Ok(())
    }

    pub(super) fn bind_subports(&mut self) {
        for trunk in Vec::from_iter(self[Kind::Trunk].iter().cloned()) {
            let Some(parent) = self[Kind::Port].get(trunk.text("port_id")) else { continue };
            let mut binding = parent.clone();
            binding.keep(|field| ["binding:host_id", "binding:vif_type"].contains(&field));
            for id in trunk.items("sub_ports").iter().map(|it| it.text("port_id")) {
                if self[Kind::Port]
                    .get(id)
                    .is_some_and(|it| it["binding:host_id"] != binding["binding:host_id"])
                {
                    self.amend(Kind::Port, id, &binding);
                    self.ports_to_plug.push(id.into());
                }
            }
        }
    }

    pub(super) fn trunk_status(&self, trunk: &Value) -> &str {
        self[Kind::Port].get(trunk.text("port_id")).map_or("DOWN", |parent| parent.text("status"))
    }

    pub(super) fn require_untrunked(&self, port: &str) -> Result<()> {
        match self.is_parent(port) {
            Some(true) => {
                Err(Error::typed(409, "PortInUseAsTrunkParent", "The port is a trunk's parent."))
            }
            Some(false) => Err(Error::typed(409, "PortInUseAsSubPort", "The port is a subport.")),
            None => Ok(()),
        }
    }

    fn free_port(&self, id: &str, caller: &Caller) -> Result<&Value> {
        match self.is_parent(id) {
            Some(true) => {
                Err(Error::typed(409, "ParentPortInUse", "The port is a trunk's parent."))
            }
            Some(false) => Err(Error::typed(409, "TrunkPortInUse", "The port is a subport.")),
            None => self.visible(Kind::Port, id, caller),
        }
    }

    /// `None` if the port is in no trunk.
    fn is_parent(&self, port: &str) -> Option<bool> {
        self[Kind::Trunk].iter().find_map(|trunk| {
            let is_subport = trunk.items("sub_ports").iter().any(|it| it["port_id"] == port);
            (is_subport || trunk["port_id"] == port).then_some(!is_subport)
        })
    }

    fn may_change_trunk_of(&self, parent: &Value) -> bool {
        parent.text("binding:host_id").is_empty() || self.backend.is_ovn()
    }
}
