//! The rules of security groups.

use std::collections::BTreeSet;

use ipnet::IpNet;
use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QuerySelect, QueryTrait};
use trefoil_store::Db;
use trefoil_store::table::rule::{Column, Entity};
use trefoil_store::table::{GroupRow, Rule, security_group};
use trefoil_store::value::{
    AddressGroupId, Direction, Ethertype, GroupId, QuotaResource, ResourceType, RuleId, Text,
    Timestamp,
};
use uuid::Uuid;

use super::protocol::{ICMP, ICMPV6, IPV6_ONLY, WITH_PORTS, protocol_number};
use crate::network::address_group::AddressGroup;
use crate::network::view::SecurityGroup;
use crate::resource::find;
use crate::{Caller, Error, Managed, Operation, Record, Resource, Result, ledger};

#[derive(Clone, Debug)]
pub struct SecurityGroupRule {
    pub row: Rule,
}

#[derive(Clone, Debug)]
pub struct NewRule {
    pub project_id: Option<String>,
    pub security_group_id: GroupId,
    pub direction: Direction,
    pub ethertype: Ethertype,
    pub protocol: Option<String>,
    /// For ICMP, the type and the code.
    pub port_range_min: Option<u16>,
    pub port_range_max: Option<u16>,
    pub remote_ip_prefix: Option<IpNet>,
    pub remote_group_id: Option<GroupId>,
    pub remote_address_group_id: Option<AddressGroupId>,
    pub description: String,
}

impl Resource for SecurityGroupRule {
    type Id = RuleId;
    type Entity = Entity;

    const NAME: &str = "Security group rule";
    const NOT_FOUND: &str = "SecurityGroupRuleNotFound";
    const HAS_TAGS: bool = false;
    const COLUMNS: &[&str] = &[
        "security_group_id",
        "direction",
        "ethertype",
        "protocol",
        "port_range_min",
        "port_range_max",
        "remote_ip_prefix",
        "remote_group_id",
        "remote_address_group_id",
    ];

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        // Those of a shared group show only within it, and stay its owner's to delete.
        let own = caller.owns(security_group::Column::ProjectId);
        let groups = security_group::Entity::find().filter(own);
        let groups = groups.select_only().column(security_group::Column::Id).into_query();
        caller.owns(Column::ProjectId).add(db.is_among(Column::SecurityGroupId, groups))
    }

    async fn load(_: &Db, _: &Caller, rows: Vec<Rule>) -> Result<Vec<Self>> {
        Ok(rows.into_iter().map(|row| Self { row }).collect())
    }

    fn guard(row: &Rule) -> Uuid {
        row.security_group_id.into()
    }
}

impl Managed for SecurityGroupRule {
    type New = NewRule;

    async fn insert(op: &Operation, new: &NewRule) -> Result<Rule> {
        let rule = new.clone().checked()?;
        let quota = QuotaResource::SecurityGroupRule;
        let project_id = op.admit(new.project_id.as_deref(), quota).await?;
        if let Some(remote) = rule.remote_group_id {
            find::<SecurityGroup>(op.db(), &op.caller, remote).await?;
        }
        let group = op.lock::<SecurityGroup>(rule.security_group_id).await?;
        op.require_owner_of(&group, "add a rule to a group")?;
        if let Some(remote) = rule.remote_address_group_id {
            op.lock::<AddressGroup>(remote).await?;
        }
        let row = rule.into_row(project_id, op.tx.now());

        let siblings = rules_of(op.db(), group.id).await?;
        if let Some(twin) = siblings.iter().find(|other| meaning(other) == meaning(&row)) {
            let message = format!("Security group rule already exists. Rule id is {}.", twin.id);
            return Err(Error::conflict("SecurityGroupRuleExists", message));
        }
        op.tx.insert(row.clone()).await?;
        super::membership::start_journals(op, std::slice::from_ref(&row)).await?;
        revise(op, group).await?;
        Ok(row)
    }

    async fn remove(op: &Operation, row: Rule) -> Result<()> {
        let group =
            find::<SecurityGroup>(op.db(), &Caller::system(), row.security_group_id).await?;
        refresh_address_groups(op, std::slice::from_ref(&row)).await?;
        op.tx.delete(row).await?;
        revise(op, group).await
    }

    /// A rule that an admin has added to a group is for the group's owner to remove too.
    async fn check_removal(op: &Operation, _: &Rule) -> Result<()> {
        op.caller.require_member()
    }
}

impl NewRule {
    /// A rule that matches all traffic.
    pub fn any(security_group_id: GroupId, direction: Direction, ethertype: Ethertype) -> Self {
        Self {
            project_id: None,
            security_group_id,
            direction,
            ethertype,
            protocol: None,
            port_range_min: None,
            port_range_max: None,
            remote_ip_prefix: None,
            remote_group_id: None,
            remote_address_group_id: None,
            description: String::new(),
        }
    }

    pub(super) fn into_row(self, project_id: String, now: Timestamp) -> Rule {
        Rule {
            id: RuleId::random(),
            project_id,
            security_group_id: self.security_group_id,
            direction: self.direction,
            ethertype: self.ethertype,
            protocol: self.protocol,
            port_range_min: self.port_range_min.map(i64::from),
            port_range_max: self.port_range_max.map(i64::from),
            remote_ip_prefix: self.remote_ip_prefix.map(Text),
            remote_group_id: self.remote_group_id,
            remote_address_group_id: self.remote_address_group_id,
            description: self.description,
            revision: 0,
            created_at: now,
            updated_at: now,
        }
    }

    /// The rule as Neutron would store it, if Neutron would.
    fn checked(mut self) -> Result<Self> {
        let number =
            self.protocol.as_deref().map(|name| self.checked_protocol(name)).transpose()?;
        if (self.port_range_min, self.port_range_max) == (Some(1), Some(u16::MAX)) {
            (self.port_range_min, self.port_range_max) = (None, None);
        }
        self.check_ports(number)?;
        self.check_remote()?;
        self.protocol = self.protocol.map(|name| match (number, name.parse::<u8>()) {
            (Some(number), Ok(_)) => number.to_string(),
            (Some(ICMPV6), Err(_)) => "ipv6-icmp".into(),
            _ => name.to_ascii_lowercase(),
        });
        Ok(self)
    }

    fn checked_protocol(&self, name: &str) -> Result<u8> {
        match protocol_number(name, self.ethertype) {
            None => Err(Error::invalid(
                "SecurityGroupRuleInvalidProtocol",
                format!("Protocol {name} is neither a known name nor a number from 0 to 255."),
            )),
            Some(number) if IPV6_ONLY.contains(&number) && self.ethertype == Ethertype::Ipv4 => {
                let message = format!("Invalid ethertype IPv4 for protocol {name}.");
                Err(Error::invalid("SecurityGroupEthertypeConflictWithProtocol", message))
            }
            Some(number) => Ok(number),
        }
    }

    fn check_ports(&self, protocol: Option<u8>) -> Result<()> {
        let (min, max) = (self.port_range_min, self.port_range_max);
        let has_ports = protocol.is_some_and(|number| WITH_PORTS.contains(&number));
        let (code, message) = match (protocol, min, max) {
            (_, None, None) => return Ok(()),
            (None, ..) => (
                "SecurityGroupProtocolRequiredWithPorts",
                "Must also specify protocol if port range is given.",
            ),
            (_, Some(0), _) | (_, _, Some(0)) if has_ports => {
                ("SecurityGroupInvalidPortValue", "Invalid value for port 0.")
            }
            (_, Some(min), Some(max)) if has_ports && min <= max => return Ok(()),
            _ if has_ports => {
                ("SecurityGroupInvalidPortRange", "port_range_min must be <= port_range_max.")
            }
            (Some(ICMP | ICMPV6), Some(256..), _) => {
                ("SecurityGroupInvalidIcmpValue", "Invalid value for ICMP type: at most 255.")
            }
            (Some(ICMP | ICMPV6), _, Some(256..)) => {
                ("SecurityGroupInvalidIcmpValue", "Invalid value for ICMP code: at most 255.")
            }
            (Some(ICMP | ICMPV6), None, _) => {
                ("SecurityGroupMissingIcmpType", "ICMP type (port-range-min) is missing.")
            }
            (Some(ICMP | ICMPV6), ..) => return Ok(()),
            _ => (
                "SecurityGroupInvalidProtocolForPort",
                "Only TCP, UDP, UDPLITE, SCTP and DCCP have ports.",
            ),
        };
        Err(Error::invalid(code, message))
    }

    fn check_remote(&self) -> Result<()> {
        let groups = [self.remote_group_id.is_some(), self.remote_address_group_id.is_some()];
        if groups.into_iter().chain([self.remote_ip_prefix.is_some()]).filter(|&it| it).count() > 1
        {
            let message = "A rule has only one of remote_ip_prefix, remote_group_id and remote_address_group_id.";
            return Err(Error::invalid("SecurityGroupMultipleRemoteEntites", message));
        }
        let Some(prefix) = self.remote_ip_prefix else { return Ok(()) };
        if prefix.addr().is_ipv4() != (self.ethertype == Ethertype::Ipv4) {
            let message = format!("Conflicting value ethertype {} for {prefix}.", self.ethertype);
            return Err(Error::invalid("SecurityGroupRuleParameterConflict", message));
        }
        Ok(())
    }
}

/// What two rules have in common if one is redundant.
fn meaning(rule: &Rule) -> impl PartialEq {
    let prefix = rule.remote_ip_prefix.filter(|prefix| prefix.prefix_len() > 0);
    (Traffic::of(rule), prefix, rule.remote_group_id, rule.remote_address_group_id)
}

/// Pods may no longer need the address groups that stand for what `rules` name.
pub(crate) async fn refresh_address_groups(op: &Operation, rules: &[Rule]) -> Result<()> {
    for id in rules.iter().filter_map(|rule| rule.remote_address_group_id) {
        ledger::refresh(&op.tx, ResourceType::AddressGroup, id).await?;
    }
    for id in BTreeSet::from_iter(rules.iter().filter_map(|rule| rule.remote_group_id)) {
        ledger::refresh(&op.tx, ResourceType::GroupMembers, id).await?;
    }
    Ok(())
}

pub(crate) async fn rules_of(db: &Db, group: GroupId) -> Result<Vec<Rule>> {
    Ok(Entity::find().filter(Column::SecurityGroupId.eq(group)).all(db).await?)
}

async fn revise(op: &Operation, mut group: GroupRow) -> Result<()> {
    ledger::refresh(&op.tx, ResourceType::SecurityGroup, group.id).await?;
    group.touch(op.tx.now());
    Ok(op.tx.save(group).await?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Traffic {
    pub direction: Direction,
    pub ethertype: Ethertype,
    pub protocol: Option<u8>,
    pub port_range_min: Option<i64>,
    pub port_range_max: Option<i64>,
}

impl Traffic {
    pub(crate) fn of(rule: &Rule) -> Self {
        Self {
            direction: rule.direction,
            ethertype: rule.ethertype,
            protocol: rule.protocol.as_deref().and_then(|p| protocol_number(p, rule.ethertype)),
            port_range_min: rule.port_range_min,
            port_range_max: rule.port_range_max,
        }
    }
}
