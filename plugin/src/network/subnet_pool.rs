//! Subnet pools, which stay at the top: pods are given plain prefixes.

use ipnet::IpNet;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::subnet_pool::{Column, Entity};
use trefoil_store::table::{SubnetPoolRow, SubnetRow, subnet};
use trefoil_store::value::{
    AddressScopeId, Grant, Json, QuotaResource, SharedObject, SubnetPoolId,
};

use super::rbac::Object;
use super::view::SubnetPool;
use super::{grants, ipam, scoping};
use crate::resource::assign;
use crate::{Editable, Error, Managed, Operation, Result, limits};

const MAX_PREFIXES: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct NewSubnetPool {
    pub project_id: Option<String>,
    pub shared: bool,
    pub attributes: SubnetPoolChange,
}

#[derive(Clone, Debug, Default)]
pub struct SubnetPoolChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub prefixes: Option<Vec<IpNet>>,
    pub min_prefixlen: Option<i64>,
    pub max_prefixlen: Option<i64>,
    pub default_prefixlen: Option<i64>,
    pub default_quota: Option<i64>,
    pub is_default: Option<bool>,
    pub address_scope_id: Option<Option<AddressScopeId>>,
}

impl Managed for SubnetPool {
    type New = NewSubnetPool;

    async fn insert(op: &Operation, new: &NewSubnetPool) -> Result<SubnetPoolRow> {
        if new.shared || new.attributes.is_default == Some(true) {
            op.caller.require_admin("set shared or is_default")?;
        }
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::SubnetPool).await?;
        let first = new.attributes.prefixes.iter().flatten().next().ok_or_else(no_prefixes)?;
        let least = if first.addr().is_ipv4() { 8 } else { 64 };
        let mut row = SubnetPoolRow {
            id: SubnetPoolId::random(),
            project_id,
            name: String::new(),
            ip_version: ipam::version(first.addr()),
            prefixes: Json::default(),
            min_prefixlen: least,
            max_prefixlen: first.max_prefix_len().into(),
            default_prefixlen: new.attributes.min_prefixlen.unwrap_or(least),
            default_quota: None,
            is_default: false,
            address_scope_id: None,
            description: String::new(),
            revision: 0,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        apply(op, &mut row, &new.attributes).await?;
        op.tx.insert(row.clone()).await?;
        if new.shared {
            let (id, owner) = (row.id.into(), row.project_id.clone());
            let object = Object { kind: SharedObject::SubnetPool, id, owner };
            object.set_public(op, Grant::Shared, true).await?;
        }
        Ok(row)
    }

    async fn remove(op: &Operation, row: SubnetPoolRow) -> Result<()> {
        if !subnets(op.db(), row.id).await?.is_empty() {
            let message = format!("Subnet pool {} cannot be deleted while it has subnets.", row.id);
            return Err(Error::invalid("SubnetPoolDeleteError", message));
        }
        grants::clear(&op.tx, row.id).await?;
        Ok(op.tx.delete(row).await?)
    }
}

impl Editable for SubnetPool {
    type Change = SubnetPoolChange;

    async fn edit(
        op: &Operation,
        mut row: SubnetPoolRow,
        change: &SubnetPoolChange,
    ) -> Result<SubnetPoolRow> {
        if change.is_default.is_some() {
            op.caller.require_admin("set is_default")?;
        }
        scoping::check_may_change(op, &row).await?;
        let former_scope = row.address_scope_id;
        apply(op, &mut row, change).await?;
        op.tx.save(row.clone()).await?;
        if row.address_scope_id != former_scope {
            scoping::pool_rescoped(op, row.id).await?;
        }
        Ok(row)
    }
}

async fn apply(op: &Operation, row: &mut SubnetPoolRow, change: &SubnetPoolChange) -> Result<()> {
    assign(&mut row.name, &change.name);
    assign(&mut row.description, &change.description);
    assign(&mut row.min_prefixlen, &change.min_prefixlen);
    assign(&mut row.max_prefixlen, &change.max_prefixlen);
    assign(&mut row.default_prefixlen, &change.default_prefixlen);
    assign(&mut row.default_quota, &change.default_quota.map(Some));
    if let Some(prefixes) = &change.prefixes {
        row.prefixes.0 = grown(row, prefixes)?;
    }
    check_lengths(row)?;
    assign(&mut row.address_scope_id, &change.address_scope_id);
    scoping::check_pool(op, row).await?;
    if let Some(is_default) = change.is_default.filter(|&wanted| wanted != row.is_default) {
        op.tx.lock("default subnet pool").await?;
        if is_default && default(op.db(), row.ip_version).await?.is_some() {
            return Err(Error::invalid_input("this IP version has a default subnet pool already"));
        }
        row.is_default = is_default;
    }
    Ok(())
}

/// The pool's new prefixes, merged, if they cover the old ones.
fn grown(row: &SubnetPoolRow, prefixes: &Vec<IpNet>) -> Result<Vec<IpNet>> {
    if prefixes.is_empty() {
        return Err(no_prefixes());
    }
    if prefixes.iter().any(|prefix| ipam::version(prefix.addr()) != row.ip_version) {
        let message = "A subnet pool cannot mix IPv4 and IPv6 prefixes.";
        return Err(Error::invalid("PrefixVersionMismatch", message));
    }
    let merged = IpNet::aggregate(prefixes);
    limits::check_count(
        "prefixes in a subnet pool",
        merged.len(),
        MAX_PREFIXES,
        row.prefixes.len(),
    )?;
    match row.prefixes.iter().find(|&old| !merged.iter().any(|new| new.contains(old))) {
        Some(old) => Err(Error::invalid(
            "IllegalSubnetPoolPrefixUpdate",
            format!("A subnet pool can only grow, and {old} would be lost."),
        )),
        None => Ok(merged),
    }
}

fn check_lengths(row: &SubnetPoolRow) -> Result<()> {
    let (min, default, max) = (row.min_prefixlen, row.default_prefixlen, row.max_prefixlen);
    let bits = if row.ip_version == 4 { 32 } else { 128 };
    if min < 0 {
        return Err(Error::invalid("UnsupportedMinSubnetPoolPrefix", "min_prefixlen is negative."));
    }
    if ![min, default, max, bits].is_sorted() {
        let message = format!(
            "min_prefixlen ({min}), default_prefixlen ({default}) and max_prefixlen ({max}) must \
             be in this order, and at most {bits}."
        );
        return Err(Error::invalid("IllegalSubnetPoolPrefixBounds", message));
    }
    Ok(())
}

fn no_prefixes() -> Error {
    Error::invalid("EmptySubnetPoolPrefixList", "A subnet pool needs at least one prefix.")
}

pub async fn find(db: &Db, id: SubnetPoolId) -> Result<Option<SubnetPoolRow>> {
    Ok(Entity::find_by_id(id).one(db).await?)
}

pub(super) async fn default(db: &Db, ip_version: i64) -> Result<Option<SubnetPoolRow>> {
    let defaults = Entity::find().filter(Column::IsDefault.eq(true));
    Ok(defaults.filter(Column::IpVersion.eq(ip_version)).one(db).await?)
}

pub(crate) async fn subnets(db: &Db, pool: SubnetPoolId) -> Result<Vec<SubnetRow>> {
    Ok(subnet::Entity::find().filter(subnet::Column::SubnetpoolId.eq(pool)).all(db).await?)
}
