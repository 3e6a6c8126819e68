//! Segments, and what follows from putting subnets on them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::addresses::cidr;
use super::networks::{PHYSNET, SEGMENT_ID, TYPE};
use super::service_ports::METADATA_OWNER;
use super::{Backend, Kind, Neutron, authorize, new_row};
use crate::http::{Error, Result};
use crate::keystone::Caller;
use crate::table::Row;

/// A network's provider attributes, each with its name on a segment.
const FIELDS: [(&str, &str); 3] =
    [(TYPE, "network_type"), (PHYSNET, "physical_network"), (SEGMENT_ID, "segmentation_id")];

impl Neutron {
    pub(super) fn add_first_segment(&mut self, network: &Value) {
        let mut segment: Value =
            FIELDS.iter().map(|(of, own)| (*own, network[of].clone())).collect();
        segment["network_id"] = network.id().into();
        self[Kind::Segment].put(new_row(Kind::Segment, "", &segment));
    }

    pub(super) fn create_segment(&mut self, mut row: Value, caller: &Caller) -> Result<()> {
        authorize(caller.is_admin(), "segments")?;
        self.find(Kind::Network, row.text("network_id"))?;
        let is_repeat =
            |it: &Value| ["network_type", "physical_network"].iter().all(|key| it[key] == row[key]);
        if self.backend != Backend::OpenVswitch
            && self[Kind::Segment].with("network_id", row.text("network_id")).any(is_repeat)
        {
            let message = "Failed to create a duplicate NetworkSegment.";
            return Err(Error::typed(409, "NeutronDbObjectDuplicateEntry", message));
        }
        row["segmentation_id"] = self.allocate_segment(&provider(&row))?[SEGMENT_ID].take();
        self[Kind::Segment].put(row);
        Ok(())
    }

    pub(super) fn release_segment(&mut self, id: &str) -> Result<()> {
        if self[Kind::Subnet].with("segment_id", id).next().is_some() {
            return Err(Error::typed(409, "SegmentInUse", format!("Segment {id} has subnets.")));
        }
        self.aggregates.forget_segment(id);
        Ok(())
    }

    /// One segment shows as provider attributes, and several as a list in their place.
    pub(super) fn show_segments(&self, network: &mut Value) {
        let id = network.id().to_owned();
        let segments: Vec<_> = self[Kind::Segment].with("network_id", &id).map(provider).collect();
        network.keep(|field| !field.starts_with("provider:"));
        match &segments[..] {
            [only] => network.merge(only),
            _ => network["segments"] = segments.into(),
        }
        network["l2_adjacency"] = (!self.is_routed(&id)).into();
    }

    pub(super) fn is_routed(&self, network: &str) -> bool {
        self[Kind::Subnet].with("network_id", network).any(|it| it["segment_id"].is_string())
    }

    /// Checks a new or changed subnet's `segment_id`.
    pub(super) fn check_segment(&self, subnet: &Value) -> Result<()> {
        let (network, own) = (subnet.text("network_id"), &subnet["segment_id"]);
        let refuse = |kind| Err(Error::typed(400, kind, "The subnet cannot have this segment."));
        let mut others =
            self[Kind::Subnet].with("network_id", network).filter(|it| it.id() != subnet.id());
        let old = self[Kind::Subnet].get(subnet.id()).map(|old| &old["segment_id"]);
        let is_moved = old.is_some_and(|old| old != own);
        if others.any(|it| is_moved || it["segment_id"].is_null() != own.is_null()) {
            refuse("SubnetsNotAllAssociatedWithSegments")
        } else if is_moved && old.is_some_and(Value::is_string) {
            refuse("SubnetSegmentAssociationChangeNotAllowed")
        } else if is_moved && self[Kind::Segment].with("network_id", network).count() > 1 {
            refuse("NoUpdateSubnetWhenMultipleSegmentsOnNetwork")
        } else if let Some(id) = own.as_str()
            && self.find(Kind::Segment, id)?["network_id"] != network
        {
            refuse("NetworkIdsDontMatch")
        } else {
            Ok(())
        }
    }

    /// Gives the subnets of a network their routes to each other, and its segments their aggregates.
    pub(super) fn follow_subnets(&mut self, network: &str, deleted: Option<&Value>) {
        let mut subnets: Vec<_> = self[Kind::Subnet].with("network_id", network).cloned().collect();
        subnets.retain(|it| it["segment_id"].is_string() && Some(it.id()) != deleted.map(Row::id));
        for subnet in subnets.iter().filter(|it| it["gateway_ip"].is_string()) {
            let route =
                |to: &Value| json!({"destination": to["cidr"], "nexthop": subnet["gateway_ip"]});
            let mut routes = subnet.items("host_routes").to_vec();
            routes.retain(|it| deleted.is_none_or(|deleted| *it != route(deleted)));
            for peer in &subnets {
                let covers = |it: &Value| {
                    it.text("destination").parse::<IpNet>().is_ok_and(|it| it.contains(&cidr(peer)))
                };
                if peer["segment_id"] != subnet["segment_id"]
                    && peer["ip_version"] == subnet["ip_version"]
                    && !routes.iter().any(covers)
                {
                    routes.push(route(peer));
                }
            }
            if routes != subnet.items("host_routes") {
                self.amend(Kind::Subnet, subnet.id(), &json!({"host_routes": routes}));
            }
        }
        let counted = subnets.iter().filter(|it| it["ip_version"] == 4);
        let counted: BTreeSet<_> = counted.map(|it| it.text("segment_id")).collect();
        let emptied = deleted.filter(|it| it["ip_version"] == 4).map(|it| it.text("segment_id"));
        if let Some(segment) = emptied.filter(|it| !counted.contains(it)) {
            self.aggregates.forget_segment(segment);
        }
        for segment in counted {
            let hosts = crate::pod::hosts(self.number).into_iter();
            let hosts = hosts.filter(|host| self.reaches(host, segment)).collect();
            self.aggregates.add_segment(segment, hosts);
        }
    }

    /// The subnets that a port may have addresses on, given its host or else what it asks for.
    pub(super) fn usable_subnets(
        &self,
        port: &Value,
        wanted: Option<&[Value]>,
    ) -> Result<Vec<&Value>> {
        let (network, host) = (port.text("network_id"), port.text("binding:host_id"));
        let mut subnets: Vec<_> = self[Kind::Subnet].with("network_id", network).collect();
        if !self.is_routed(network) || port["device_owner"] == METADATA_OWNER {
            return Ok(subnets);
        }
        let segments = |subnets: &[&Value]| -> BTreeSet<String> {
            subnets.iter().map(|it| it.text("segment_id").into()).collect()
        };
        if !host.is_empty() {
            subnets.retain(|subnet| self.reaches(host, subnet.text("segment_id")));
            let kind = match segments(&subnets).len() {
                0 => "HostNotConnectedToAnySegment",
                1 => return Ok(subnets),
                _ if self.backend == Backend::OpenVswitch => "",
                _ => "HostConnectedToMultipleSegments",
            };
            if !kind.is_empty() {
                return Err(Error::typed(
                    409,
                    kind,
                    format!("Host {host} should have one segment."),
                ));
            }
        }
        let wanted = wanted.unwrap_or_default();
        let mut named = subnets.clone();
        named.retain(|subnet| wanted.iter().any(|request| is_about(request, subnet)));
        match Vec::from_iter(segments(&named)).as_slice() {
            [] if host.is_empty() && wanted.is_empty() => subnets.clear(),
            [] => {}
            [segment] => subnets.retain(|subnet| subnet["segment_id"] == *segment),
            _ => {
                let message = "Cannot allocate addresses from different segments.";
                return Err(Error::typed(400, "FixedIpsSubnetsNotOnSameSegment", message));
            }
        }
        Ok(subnets)
    }

    /// The `fixed_ips` of `old` once it is bound to `host`.
    pub(crate) fn addresses_on(&self, old: &Value, host: &str) -> Result<Value> {
        let (mut port, held) = (old.clone(), old.items("fixed_ips"));
        port["binding:host_id"] = host.into();
        if host.is_empty() || old["binding:host_id"] == host {
            return Ok(held.into());
        }
        if held.is_empty() {
            let is_due = old["ip_allocation"] == "deferred" && old["binding:host_id"] == "";
            return if is_due { self.allocate(&port, None) } else { Ok(held.into()) };
        }
        let usable = self.usable_subnets(&port, Some(held))?;
        if held.iter().all(|ip| usable.iter().any(|subnet| ip["subnet_id"] == subnet.id())) {
            return Ok(held.into());
        }
        let message =
            format!("Host {host} is not connected to the segment of the port's fixed_ips.");
        Err(Error::typed(409, "HostNotCompatibleWithFixedIps", message))
    }

    pub(super) fn reaches(&self, host: &str, segment: &str) -> bool {
        let physnet = self[Kind::Segment].get(segment).map_or("", |it| it.text("physical_network"));
        self.physnets.get(host).is_some_and(|own| own.iter().any(|it| it == physnet))
    }
}

fn is_about(request: &Value, subnet: &Value) -> bool {
    match request["subnet_id"].as_str() {
        Some(id) => id == subnet.id(),
        None => {
            request.text("ip_address").parse::<IpAddr>().is_ok_and(|it| cidr(subnet).contains(&it))
        }
    }
}

fn provider(segment: &Value) -> Value {
    FIELDS.iter().map(|(of_network, own)| (*of_network, segment[own].clone())).collect()
}
