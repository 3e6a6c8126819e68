//! Address scopes, which stay at the top as their subnet pools do. [`super::scoping`] has their effect.

use sea_orm::{ColumnTrait, Condition, EntityTrait, PaginatorTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::AddressScopeRow;
use trefoil_store::table::address_scope::{Column, Entity};
use trefoil_store::value::{AddressScopeId, Grant, SharedObject};

use super::rbac::Object;
use super::view::{self, EVERYONE};
use super::{grants, scoping};
use crate::resource::assign;
use crate::{Caller, Editable, Error, Managed, Operation, Resource, Result};

/// Of one project.
const MAX_SCOPES: u64 = 100;

#[derive(Clone, Debug)]
pub struct AddressScope {
    pub row: AddressScopeRow,
    pub shared: bool,
}

#[derive(Clone, Debug)]
pub struct NewAddressScope {
    pub project_id: Option<String>,
    pub ip_version: i64,
    pub attributes: AddressScopeChange,
}

#[derive(Clone, Debug)]
pub struct AddressScopeChange {
    pub name: Option<String>,
    pub shared: Option<bool>,
}

impl Resource for AddressScope {
    type Id = AddressScopeId;
    type Entity = Entity;

    const NAME: &str = "Address scope";
    const NOT_FOUND: &str = "AddressScopeNotFound";
    const COLUMNS: &[&str] = &["ip_version"];
    const HAS_TAGS: bool = false;

    fn visible_to(db: &Db, caller: &Caller) -> Condition {
        view::own_or_shared(db, caller, (Column::ProjectId, Column::Id))
    }

    fn filter(caller: &Caller, name: &str, values: &[String]) -> Result<Option<Condition>> {
        view::shared_filter(caller, Column::Id, (name, values))
    }

    async fn load(db: &Db, caller: &Caller, rows: Vec<AddressScopeRow>) -> Result<Vec<Self>> {
        let ids = Vec::from_iter(rows.iter().map(|row| row.id));
        let shared = view::shared_with(db, &caller.project_id, &ids).await?;
        Ok(rows.into_iter().map(|row| Self { shared: shared.contains(&row.id), row }).collect())
    }
}

impl Managed for AddressScope {
    type New = NewAddressScope;

    async fn insert(op: &Operation, new: &NewAddressScope) -> Result<AddressScopeRow> {
        let shared = new.attributes.shared.unwrap_or(false);
        if shared {
            op.caller.require_admin("set shared")?;
        }
        let project_id = op.caller.owner_of_new(new.project_id.as_deref())?;
        op.lock_project(&project_id).await?;
        let own = Entity::find().filter(Column::ProjectId.eq(&project_id));
        if own.count(op.db()).await? >= MAX_SCOPES {
            let message = format!("A project can have at most {MAX_SCOPES} address scopes.");
            return Err(Error::conflict("AddressScopesExhausted", message));
        }
        let row = AddressScopeRow {
            id: AddressScopeId::random(),
            project_id,
            name: new.attributes.name.clone().unwrap_or_default(),
            ip_version: new.ip_version,
        };
        op.tx.insert(row.clone()).await?;
        if shared {
            share(op, &row).await?;
        }
        Ok(row)
    }

    async fn remove(op: &Operation, row: AddressScopeRow) -> Result<()> {
        if scoping::pools_in(row.id).one(op.db()).await?.is_some() {
            let message = format!("Address scope {} still has subnet pools.", row.id);
            return Err(Error::conflict("AddressScopeInUse", message));
        }
        grants::clear(&op.tx, row.id).await?;
        Ok(op.tx.delete(row).await?)
    }
}

impl Editable for AddressScope {
    type Change = AddressScopeChange;

    async fn edit(
        op: &Operation,
        mut row: AddressScopeRow,
        change: &AddressScopeChange,
    ) -> Result<AddressScopeRow> {
        if change.shared.is_some() {
            op.caller.require_admin("set shared")?;
        }
        let public = (Grant::Shared, EVERYONE.to_owned());
        if change.shared == Some(false) && grants::of(op.db(), row.id).await?.contains(&public) {
            let message = format!("Address scope {} is shared, and stays so.", row.id);
            return Err(Error::invalid("AddressScopeUpdateError", message));
        }
        assign(&mut row.name, &change.name);
        if change.shared == Some(true) {
            share(op, &row).await?;
        }
        op.tx.save(row.clone()).await?;
        Ok(row)
    }
}

async fn share(op: &Operation, row: &AddressScopeRow) -> Result<()> {
    let (id, owner) = (row.id.into(), row.project_id.clone());
    let object = Object { kind: SharedObject::AddressScope, id, owner };
    object.set_public(op, Grant::Shared, true).await
}
