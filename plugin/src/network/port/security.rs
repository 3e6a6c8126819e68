//! Port security, and the two things that depend on it: address pairs and security groups.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trefoil_store::table::PortRow;
use trefoil_store::value::{AddressPair, Mac};

use super::PortChange;
use crate::network::{lookup, security_group};
use crate::resource::assign;
use crate::{Error, Operation, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairRequest {
    /// An address or a prefix.
    pub ip_address: String,
    /// The port's own, if none is given.
    pub mac_address: Option<Mac>,
}

pub(super) fn apply(row: &mut PortRow, change: &PortChange) -> Result<()> {
    assign(&mut row.port_security_enabled, &change.port_security_enabled);
    if let Some(requests) = &change.allowed_address_pairs {
        row.allowed_address_pairs.0 = pairs(requests, row.mac_address)?;
    }
    if !row.port_security_enabled && !row.allowed_address_pairs.is_empty() {
        let message = "Only a port with port security can have allowed address pairs.";
        return Err(Error::conflict("AddressPairAndPortSecurityRequired", message));
    }
    Ok(())
}

/// Puts a new port into the groups that it asks for, or into its project's default group.
pub(super) async fn enrol(op: &Operation, row: &PortRow, change: &PortChange) -> Result<()> {
    check_pair_count(op, change)?;
    let default = security_group::ensure_default_group(op, &row.project_id).await?;
    match &change.security_groups {
        Some(groups) if groups.is_empty() => Ok(()),
        Some(_) if !row.port_security_enabled => Err(needs_security()),
        Some(groups) => security_group::set_memberships(op, row, groups).await,
        None if row.port_security_enabled => security_group::join_own(op, row, default).await,
        None => Ok(()),
    }
}

pub(super) async fn revise(op: &Operation, row: &PortRow, change: &PortChange) -> Result<()> {
    check_pair_count(op, change)?;
    match &change.security_groups {
        Some(groups) if !groups.is_empty() && !row.port_security_enabled => Err(needs_security()),
        Some(groups) => security_group::set_memberships(op, row, groups).await,
        None if row.port_security_enabled => Ok(()),
        None if lookup::groups_of(op.db(), row.id).await?.is_empty() => Ok(()),
        None => Err(Error::conflict(
            "PortSecurityPortHasSecurityGroup",
            "Port security cannot be turned off while the port has security groups.",
        )),
    }
}

fn check_pair_count(op: &Operation, change: &PortChange) -> Result<()> {
    let most = op.settings.max_allowed_address_pair;
    if change.allowed_address_pairs.as_ref().is_some_and(|pairs| pairs.len() > most) {
        let message = format!("A port can have at most {most} allowed address pairs.");
        return Err(Error::invalid("AllowedAddressPairExhausted", message));
    }
    Ok(())
}

fn needs_security() -> Error {
    let message = "Only a port with port security can have security groups.";
    Error::invalid("PortSecurityAndIPRequiredForSecurityGroups", message)
}

fn pairs(requests: &[PairRequest], own_mac: Mac) -> Result<Vec<AddressPair>> {
    let mut pairs = BTreeSet::new();
    for PairRequest { ip_address, mac_address } in requests {
        let mac_address = mac_address.unwrap_or(own_mac);
        if !pairs.insert(AddressPair { ip_address: ip_address.clone(), mac_address }) {
            let message = format!("The pair of {mac_address} and {ip_address} is given twice.");
            return Err(Error::invalid("DuplicateAddressPairInRequest", message));
        }
    }
    Ok(pairs.into_iter().collect())
}
