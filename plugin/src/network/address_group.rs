//! Address groups: named sets of prefixes, which security groups' rules admit.

use std::collections::BTreeSet;

use ipnet::IpNet;
use sea_orm::{
    ColumnTrait, Condition, EntityTrait, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait,
    Select,
};
use trefoil_store::Db;
use trefoil_store::table::address_group::{Column, Entity};
use trefoil_store::table::{AddressGroupRow, copy, rule};
use trefoil_store::value::{AddressGroupId, Json, ResourceType};

use super::{grants, view};
use crate::resource::assign;
use crate::{Caller, Editable, Error, Managed, Operation, Resource, Result, ledger};

/// Each may become a rule in a pod, for every rule that names the group.
const MAX_ADDRESSES: usize = 1000;

#[derive(Clone, Debug)]
pub struct AddressGroup {
    pub row: AddressGroupRow,
    /// With every project, or with the caller's.
    pub shared: bool,
}

#[derive(Clone, Debug, Default)]
pub struct NewAddressGroup {
    pub project_id: Option<String>,
    pub attributes: AddressGroupChange,
}

#[derive(Clone, Debug, Default)]
pub struct AddressGroupChange {
    pub name: Option<String>,
    pub description: Option<String>,
    pub add: Vec<IpNet>,
    pub remove: Vec<IpNet>,
}

impl Resource for AddressGroup {
    type Id = AddressGroupId;
    type Entity = Entity;

    const NAME: &str = "Address group";
    const NOT_FOUND: &str = "AddressGroupNotFound";
    const COLUMNS: &[&str] = &[];
    const HAS_TAGS: bool = false;

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        view::own_or_shared(db, caller, (Column::ProjectId, Column::Id))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        view::shared_filter(caller, Column::Id, (name, values))
    }

    async fn load(db: &Db, caller: &Caller, rows: Vec<AddressGroupRow>) -> Result<Vec<Self>> {
        let ids = Vec::from_iter(rows.iter().map(|row| row.id));
        let shared = view::shared_with(db, &caller.project_id, &ids).await?;
        Ok(rows.into_iter().map(|row| Self { shared: shared.contains(&row.id), row }).collect())
    }
}

impl Managed for AddressGroup {
    type New = NewAddressGroup;

    async fn insert(op: &Operation, new: &NewAddressGroup) -> Result<AddressGroupRow> {
        let (project_id, most) =
            (op.caller.owner_of_new(new.project_id.as_deref())?, op.settings.max_address_groups);
        op.lock_project(&project_id).await?;
        if Entity::find().filter(Column::ProjectId.eq(&project_id)).count(op.db()).await? >= most {
            let message = format!("A project can have at most {most} address groups.");
            return Err(Error::conflict("AddressGroupsExhausted", message));
        }
        let blank = AddressGroupRow {
            id: AddressGroupId::random(),
            project_id,
            name: String::new(),
            addresses: Json::default(),
            description: String::new(),
            revision: 0,
            created_at: op.tx.now(),
            updated_at: op.tx.now(),
        };
        let row = changed(blank, &new.attributes)?;
        op.tx.insert(row.clone()).await?;
        Ok(row)
    }

    async fn remove(op: &Operation, row: AddressGroupRow) -> Result<()> {
        if rules_naming(row.id).one(op.db()).await?.is_some() {
            let message = format!("Address group {} is in use by a security group rule.", row.id);
            return Err(Error::conflict("AddressGroupInUse", message));
        }
        ledger::refresh(&op.tx, ResourceType::AddressGroup, row.id).await?;
        grants::clear(&op.tx, row.id).await?;
        Ok(op.tx.delete(row).await?)
    }
}

impl Editable for AddressGroup {
    type Change = AddressGroupChange;

    async fn edit(
        op: &Operation,
        row: AddressGroupRow,
        change: &Self::Change,
    ) -> Result<AddressGroupRow> {
        let row = changed(row, change)?;
        op.tx.save(row.clone()).await?;
        ledger::refresh(&op.tx, ResourceType::AddressGroup, row.id).await?;
        for copy in dependants(op.db(), row.id).all(op.db()).await? {
            ledger::enqueue(&op.tx, &copy);
        }
        Ok(row)
    }
}

/// The copies of the security groups whose rules name the address group.
pub(crate) fn dependants(db: &Db, id: AddressGroupId) -> Select<copy::Entity> {
    let groups = rules_naming(id).select_only().column(rule::Column::SecurityGroupId);
    copy::Entity::find()
        .filter(copy::Column::ResourceType.eq(ResourceType::SecurityGroup))
        .filter(db.is_among(copy::Column::TopId, groups.into_query()))
}

fn rules_naming(id: AddressGroupId) -> Select<rule::Entity> {
    rule::Entity::find().filter(rule::Column::RemoteAddressGroupId.eq(id))
}

fn changed(mut row: AddressGroupRow, change: &AddressGroupChange) -> Result<AddressGroupRow> {
    assign(&mut row.name, &change.name);
    assign(&mut row.description, &change.description);
    let [add, remove] =
        [&change.add, &change.remove].map(|it| BTreeSet::from_iter(it.iter().map(IpNet::trunc)));
    let (id, addresses) = (row.id, &mut row.addresses.0);
    if let Some(there) = add.intersection(addresses).next() {
        let message = format!("Address {there} is in address group {id} already.");
        return Err(Error::invalid("AddressesAlreadyExist", message));
    }
    if let Some(missing) = remove.difference(addresses).next() {
        let message = format!("Address {missing} is not in address group {id}.");
        return Err(Error::not_found("AddressesNotFound", message));
    }
    *addresses = &(&*addresses | &add) - &remove;
    if addresses.len() > MAX_ADDRESSES {
        return Err(Error::invalid_input(format!("a group has at most {MAX_ADDRESSES} addresses")));
    }
    Ok(row)
}
