//! What address scopes mean for subnet pools, networks and routers.
//!
//! No pod hears of a scope: OVN would ignore it, and an L3 agent would drop what comes from a
//! router's parts in other pods. So a router joins only subnets of one scope, and its hub is told
//! whether to translate for them.

use std::collections::{BTreeSet, HashMap};

use ipnet::IpNet;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Select};
use trefoil_store::Db;
use trefoil_store::table::{
    RouterRow, SubnetPoolRow, SubnetRow, address_scope, router, subnet_pool,
};
use trefoil_store::value::{AddressScopeId, NetworkId, ResourceType, SubnetPoolId};

use super::address_scope::AddressScope;
use super::view::EVERYONE;
use super::{grants, ipam, lookup, refresh};
use crate::query::BATCH;
use crate::{Error, Operation, Result, ledger};

/// The scopes of some subnets.
pub(crate) struct Scopes(HashMap<SubnetPoolId, AddressScopeId>);

impl Scopes {
    pub(crate) async fn of(db: &Db, subnets: Vec<&SubnetRow>) -> Result<Self> {
        let pools = BTreeSet::from_iter(subnets.iter().filter_map(|it| it.subnetpool_id));
        let mut scopes = HashMap::new();
        for batch in Vec::from_iter(pools).chunks(BATCH) {
            let named = subnet_pool::Column::Id.is_in(batch.iter().copied());
            let found = subnet_pool::Entity::find().filter(named).all(db).await?;
            scopes.extend(found.iter().filter_map(|it| Some((it.id, it.address_scope_id?))));
        }
        Ok(Self(scopes))
    }

    pub(crate) fn get(&self, subnet: &SubnetRow) -> Option<AddressScopeId> {
        self.0.get(&subnet.subnetpool_id?).copied()
    }

    /// Two subnets of one IP version that are not in the same scope.
    fn clash<'a>(&self, subnets: &'a [SubnetRow]) -> Option<[&'a SubnetRow; 2]> {
        [4, 6].into_iter().find_map(|version| {
            let mut family = subnets.iter().filter(|it| it.ip_version == version);
            let first = family.next()?;
            Some([first, family.find(|it| self.get(it) != self.get(first))?])
        })
    }
}

pub(super) fn pools_in(scope: AddressScopeId) -> Select<subnet_pool::Entity> {
    subnet_pool::Entity::find().filter(subnet_pool::Column::AddressScopeId.eq(scope))
}

/// Checks that a pool, with its present prefixes, fits its scope.
pub(super) async fn check_pool(op: &Operation, pool: &SubnetPoolRow) -> Result<()> {
    let Some(id) = pool.address_scope_id else { return Ok(()) };
    let version = op.lock::<AddressScope>(id).await?.ip_version;
    if version != pool.ip_version {
        return Err(Error::invalid(
            "IllegalSubnetPoolIpVersionAssociationToAddressScope",
            format!("Address scope {id} is for IPv{version}, and the subnet pool is not."),
        ));
    }
    let others = pools_in(id).filter(subnet_pool::Column::Id.ne(pool.id)).all(op.db()).await?;
    let mut all = Vec::from_iter(others.iter().chain([pool]).flat_map(|it| it.prefixes.iter()));
    all.sort_by_key(|it| (it.network(), it.prefix_len()));
    // Prefixes nest or are apart, so any overlap shows between neighbours.
    if all.array_windows().any(|[one, next]: &[&IpNet; 2]| ipam::overlap(**one, **next)) {
        let message = format!("The prefixes overlap with another pool's in address scope {id}.");
        return Err(Error::conflict("AddressScopePrefixConflict", message));
    }
    Ok(())
}

/// Only the owner of a scope changes the pools in it.
pub(super) async fn check_may_change(op: &Operation, pool: &SubnetPoolRow) -> Result<()> {
    let Some(id) = pool.address_scope_id else { return Ok(()) };
    if op.caller.speaks_for(&op.lock::<AddressScope>(id).await?.project_id) {
        return Ok(());
    }
    let message = format!("Subnet pool {} is in another project's address scope.", pool.id);
    Err(Error::invalid("IllegalSubnetPoolUpdate", message))
}

/// A pool in a scope is shared only with those who can see the scope.
pub(super) async fn check_sharing(db: &Db, pool: SubnetPoolId, target: &str) -> Result<()> {
    let scope = super::subnet_pool::find(db, pool).await?.and_then(|it| it.address_scope_id);
    let Some(id) = scope else { return Ok(()) };
    let owner = address_scope::Entity::find_by_id(id).one(db).await?.map(|it| it.project_id);
    let mut viewers = grants::of(db, id).await?.into_iter().map(|(_, to)| to).chain(owner);
    if viewers.any(|viewer| viewer == target || viewer == EVERYONE) {
        return Ok(());
    }
    Err(Error::invalid_input(format!("share the pool's address scope {id} with {target} first")))
}

/// To be called once a pool has been saved with another scope.
pub(super) async fn pool_rescoped(op: &Operation, pool: SubnetPoolId) -> Result<()> {
    let (carved, mut routers) =
        (super::subnet_pool::subnets(op.db(), pool).await?, BTreeSet::new());
    for network in BTreeSet::from_iter(carved.iter().map(|it| it.network_id)) {
        op.tx.lock(network).await?;
        let subnets = lookup::subnets_of(op.db(), network).await?;
        if Scopes::of(op.db(), Vec::from_iter(&subnets)).await?.clash(&subnets).is_some() {
            return Err(mixed_on(network));
        }
        routers.extend(lookup::routers_on(op.db(), network).await?);
        routers.extend(lookup::with_gateway_on(network).all(op.db()).await?.iter().map(|it| it.id));
    }
    for id in routers {
        op.tx.lock(id).await?;
        if let Some(router) = router::Entity::find_by_id(id).one(op.db()).await? {
            check_router(op, &router).await?;
            refresh::router_changed(op, &router).await?;
        }
    }
    Ok(())
}

/// A network's subnets of one IP version come from one pool, from none, or from one scope.
pub(super) async fn check_subnet(db: &Db, new: &SubnetRow, others: &[SubnetRow]) -> Result<()> {
    let is_rival =
        |it: &&SubnetRow| it.ip_version == new.ip_version && it.subnetpool_id != new.subnetpool_id;
    let Some(rival) = others.iter().find(is_rival) else { return Ok(()) };
    let scopes = Scopes::of(db, vec![new, rival]).await?;
    if let (Some(scope), Some(pool)) = (scopes.get(rival), new.subnetpool_id) {
        if scopes.get(new) != Some(scope) {
            return Err(mixed_on(new.network_id));
        }
        // A pod has an adopted pool without its scope, and would refuse the mixture.
        let mut copies = Vec::new();
        for pool in rival.subnetpool_id.into_iter().chain([pool]) {
            copies.extend(ledger::all(db, ResourceType::SubnetPool, pool).await?);
        }
        if copies.is_empty() {
            return Ok(());
        }
    }
    let message = "A network's subnets of one IP version must come from one subnet pool.";
    Err(Error::invalid("NetworkSubnetPoolAffinityError", message))
}

fn mixed_on(network: NetworkId) -> Error {
    let message = format!("Network {network} needs one address scope for each IP version.");
    Error::invalid("NetworkAddressScopeAffinityError", message)
}

/// Fails if the router would pass traffic from one scope into another.
pub(super) async fn check_router(op: &Operation, router: &RouterRow) -> Result<()> {
    let subnets = lookup::subnets_routed_by(op.db(), router.id).await?;
    let scopes = Scopes::of(op.db(), Vec::from_iter(&subnets)).await?;
    let Some([one, other]) = scopes.clash(&subnets) else { return Ok(()) };
    let message = format!(
        "Subnets {} and {} are not in the same address scope, so router {} cannot have both. \
         Use a router for each scope.",
        one.id, other.id, router.id
    );
    Err(Error::conflict("RouterAddressScopeMismatch", message))
}

/// Whether all of the IPv4 subnets are in one scope, within which nothing is translated.
pub(crate) async fn is_one_for_ipv4(db: &Db, mut subnets: Vec<&SubnetRow>) -> Result<bool> {
    subnets.retain(|it| it.ip_version == 4);
    let scopes = Scopes::of(db, subnets.clone()).await?;
    let own = BTreeSet::from_iter(subnets.iter().map(|it| scopes.get(it)));
    Ok(matches!(Vec::from_iter(own)[..], [Some(_)]))
}
