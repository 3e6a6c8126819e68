//! Networks. Creating one calls no pod: a copy is made where a port is first placed.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::{NetworkRow, port};
use trefoil_store::value::{
    Grant, Json, NetworkId, NetworkType, QosPolicyId, QuotaResource, ResourceType,
};

use super::driver::{self, Provider, driver};
use super::rbac::Object;
use super::view::{Network, Port, Subnet};
use super::{
    dns, floating_ip, grants, lookup, presence, qos_use, rbac, refresh, security_group, segment,
    segmentation,
};
use crate::pod::zone;
use crate::resource::assign;
use crate::{Editable, Error, Managed, Operation, Resource, Result, ledger};

/// What IPv4 requires of any link.
const MIN_MTU: u32 = 68;

#[derive(Clone, Debug, Default)]
pub struct NewNetwork {
    pub project_id: Option<String>,
    pub availability_zone_hints: Vec<String>,
    pub provider: Provider,
    /// In place of `provider`, for a routed network.
    pub segments: Vec<Provider>,
    pub attributes: NetworkChange,
}

#[derive(Clone, Debug, Default)]
pub struct NetworkChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub admin_state_up: Option<bool>,
    pub port_security_enabled: Option<bool>,
    /// Zero stands for the default of the network's type.
    pub mtu: Option<u32>,
    pub shared: Option<bool>,
    pub external: Option<bool>,
    pub is_default: Option<bool>,
    pub qos_policy_id: Option<Option<QosPolicyId>>,
    pub dns_domain: Option<String>,
}

impl Managed for Network {
    type New = NewNetwork;

    async fn insert(op: &Operation, new: &NewNetwork) -> Result<NetworkRow> {
        let (attributes, hints) = (&new.attributes, &new.availability_zone_hints);
        if new.provider != Provider::default() || !new.segments.is_empty() {
            op.caller.require_admin("set provider attributes")?;
        }
        if [attributes.shared, attributes.external].contains(&Some(true)) {
            op.caller.require_admin("set shared or router:external")?;
        }
        let project_id = op.admit(new.project_id.as_deref(), QuotaResource::Network).await?;
        security_group::ensure_default_group(op, &project_id).await?;
        let pods = match attributes.external == Some(true) || new.provider != Provider::default() {
            true => zone::pods(op.db()).await?,
            false => zone::named_by(op.db(), hints).await?,
        };
        let hints = &zone::read_hints(hints, &pods)?;

        let (kind, home_pod_id) = match attributes.external {
            _ if !new.segments.is_empty() => (NetworkType::Routed, None),
            Some(true) => (NetworkType::Provider, Some(presence::home_pod(op, hints, &pods)?)),
            _ => (driver::choose(&new.provider, &op.settings)?, None),
        };
        let id = NetworkId::random();
        let provider = match driver(kind).claim(&new.provider, &op.settings)? {
            Some(claim) => segmentation::allocate(op, id, &claim, &pods).await?,
            None => new.provider.clone(),
        };
        let mut row = NetworkRow {
            id,
            project_id,
            name: String::new(),
            admin_state_up: true,
            mtu: 0,
            port_security_enabled: true,
            external: false,
            is_default: false,
            availability_zone_hints: Json(hints.clone()),
            driver: kind,
            network_type: match kind {
                NetworkType::Provider => new.provider.network_type.clone().unwrap_or_default(),
                _ => new.provider.network_type.clone().unwrap_or_else(|| kind.to_string()),
            },
            physical_network: provider.physical_network,
            segmentation_id: provider.segmentation_id.map(i64::from),
            home_pod_id,
            qos_policy_id: None,
            dns_domain: String::new(),
            description: String::new(),
            revision: 1,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        let qos_policy_id = match attributes.qos_policy_id.flatten() {
            None => Some(qos_use::default_of(op.db(), &row.project_id).await?),
            named => Some(named),
        };
        let mtu = attributes.mtu.or(Some(0));
        apply(op, &mut row, &NetworkChange { mtu, qos_policy_id, ..attributes.clone() }).await?;
        op.tx.insert(row.clone()).await?;
        if let Some(pod) = home_pod_id {
            presence::want_network(op, &row, pod).await?;
        }
        for provider in &new.segments {
            segment::declare(op, &row, provider, &Default::default()).await?;
        }
        Ok(row)
    }

    async fn load_new(
        op: &Operation,
        new: &[NewNetwork],
        rows: Vec<NetworkRow>,
    ) -> Result<Vec<Self>> {
        let is_bare =
            |new: &NewNetwork| new.segments.is_empty() && new.attributes.shared != Some(true);
        match new.iter().all(is_bare) {
            true => Ok(rows.into_iter().map(Self::bare).collect()),
            false => Self::load(op.db(), &op.caller, rows).await,
        }
    }

    async fn remove(op: &Operation, row: NetworkRow) -> Result<()> {
        floating_ip::remove_idle(op, row.id).await?;
        if let Some(port) = lookup::ports_on(row.id).one(op.db()).await? {
            let message = format!(
                "There are one or more ports still in use on the network, such as {}.",
                port.id
            );
            return Err(Error::conflict("NetworkInUse", message));
        }
        let reservations = port::Entity::find().filter(port::Column::NetworkId.eq(row.id));
        for reservation in reservations.all(op.db()).await? {
            op.remove::<Port>(reservation).await?;
        }
        for subnet in lookup::subnets_of(op.db(), row.id).await? {
            op.remove::<Subnet>(subnet).await?;
        }
        for pod in lookup::joined_pods(op.db(), row.id).await? {
            segment::drop_segment(op, row.id, pod, &row.project_id).await?;
        }
        for copy in ledger::all(op.db(), ResourceType::Network, row.id).await? {
            presence::expire_network(op, copy, op.tx.now()).await?;
        }
        grants::clear(&op.tx, row.id).await?;
        qos_use::release(op, row.qos_policy_id).await?;
        let id = row.id;
        op.tx.delete(row).await?;
        segmentation::release_if_unused(&op.tx, id).await
    }
}

impl Editable for Network {
    type Change = NetworkChange;

    async fn edit(
        op: &Operation,
        mut row: NetworkRow,
        change: &NetworkChange,
    ) -> Result<NetworkRow> {
        if change.shared.or(change.external).is_some() {
            op.caller.require_admin("set shared or router:external")?;
        }
        let alters_pod = change.mtu.is_some_and(|mtu| i64::from(mtu) != row.mtu)
            || change.admin_state_up.is_some_and(|up| up != row.admin_state_up)
            || change.port_security_enabled.is_some_and(|on| on != row.port_security_enabled)
            || change.qos_policy_id.is_some_and(|id| id != row.qos_policy_id)
            || change.dns_domain.as_ref().is_some_and(|it| *it != row.dns_domain)
            || change.shared == Some(true);
        if alters_pod {
            driver::refuse_if_adopted(
                &row,
                "MTU, state, port security, QoS, DNS domain and sharing",
            )?;
        }
        let (old_mtu, old_policy) = (row.mtu, row.qos_policy_id);
        apply(op, &mut row, change).await?;
        op.tx.save(row.clone()).await?;
        ledger::refresh(&op.tx, ResourceType::Network, row.id).await?;
        if row.qos_policy_id != old_policy {
            qos_use::network_changed(op, &row).await?;
        }
        if row.mtu != old_mtu {
            refresh::gateways(&op.tx, row.id, &row.project_id).await?;
        }
        Ok(row)
    }
}

async fn apply(op: &Operation, row: &mut NetworkRow, change: &NetworkChange) -> Result<()> {
    assign(&mut row.name, &change.name);
    assign(&mut row.description, &change.description);
    assign(&mut row.admin_state_up, &change.admin_state_up);
    assign(&mut row.port_security_enabled, &change.port_security_enabled);
    // An adopted network may have more than a new one can.
    if let Some(mtu) = change.mtu.filter(|&mtu| mtu == 0 || i64::from(mtu) != row.mtu) {
        row.mtu = checked_mtu(mtu, row.driver, &op.settings)?.into();
    }
    if let Some(shared) = change.shared {
        Object::from(&*row).set_public(op, Grant::Shared, shared).await?;
    }
    if let Some(external) = change.external.filter(|&external| external != row.external) {
        rbac::set_external(row, external)?;
        Object::from(&*row).set_public(op, Grant::External, external).await?;
    }
    if qos_use::assign(op, &mut row.qos_policy_id, change.qos_policy_id).await?
        && let Some(need) = qos_use::need_of(row)
    {
        for pod in lookup::pods_using(op.db(), row.id).await?.into_iter().chain(row.home_pod_id) {
            need.require_of(op.db(), pod).await?;
        }
    }
    if let Some(domain) = &change.dns_domain {
        dns::set_domain(op, row, domain).await?;
    }
    set_default(op, row, change.is_default).await
}

/// Where the pod decides, zero is kept until the pod has said how much it is.
fn checked_mtu(mtu: u32, kind: NetworkType, settings: &crate::Settings) -> Result<u32> {
    match (mtu, driver(kind).max_mtu(settings)) {
        (0, _) => Ok(driver(kind).default_mtu(settings).unwrap_or(0)),
        (..MIN_MTU, _) => Err(Error::invalid_input(format!("the least MTU is {MIN_MTU}"))),
        (_, Some(max)) if mtu > max => {
            Err(Error::invalid_input(format!("the MTU {mtu} is too big; the maximum is {max}")))
        }
        _ => Ok(mtu),
    }
}

/// Only an external network can be the default, and only one.
async fn set_default(op: &Operation, network: &mut NetworkRow, wanted: Option<bool>) -> Result<()> {
    if wanted.is_some_and(|wanted| wanted != network.is_default) {
        op.caller.require_admin("set is_default")?;
    }
    if wanted == Some(true) && !network.is_default {
        if !network.external {
            return Err(Error::invalid_input("only an external network can be the default"));
        }
        op.tx.lock("default external network").await?;
        if let Some(other) = lookup::default_external(op.db()).await? {
            let message = format!("Network {} is the default external network already.", other.id);
            return Err(Error::conflict("DefaultExternalNetworkExists", message));
        }
    }
    network.is_default = network.external && wanted.unwrap_or(network.is_default);
    Ok(())
}

#[cfg(test)]
mod tests {
    use trefoil_store::value::Timestamp;

    use super::*;

    fn network(driver: NetworkType) -> NetworkRow {
        NetworkRow {
            id: NetworkId::random(),
            project_id: "project".into(),
            name: String::new(),
            admin_state_up: true,
            mtu: 1500,
            port_security_enabled: true,
            external: false,
            is_default: false,
            availability_zone_hints: Json::default(),
            driver,
            network_type: driver.to_string(),
            physical_network: None,
            segmentation_id: None,
            home_pod_id: None,
            qos_policy_id: None,
            dns_domain: String::new(),
            description: String::new(),
            revision: 1,
            created_at: Timestamp::now(),
            updated_at: Timestamp::now(),
        }
    }

    #[test]
    fn a_network_is_the_default_only_while_it_is_external() {
        let mut row =
            NetworkRow { external: true, is_default: true, ..network(NetworkType::Provider) };
        rbac::set_external(&mut row, true).unwrap();
        assert!(row.is_default);
        rbac::set_external(&mut row, false).unwrap();
        assert!(!row.is_default);
    }

    #[test]
    fn a_routed_network_cannot_become_external() {
        assert!(rbac::set_external(&mut network(NetworkType::Routed), true).is_err());
        assert!(rbac::set_external(&mut network(NetworkType::Routed), false).is_ok());
    }
}
