//! QoS specs for volume types. A pod gets those that a type names.

use sea_orm::{EntityTrait, QueryOrder};
use trefoil_store::table::volume::qos_specs::{Column, Entity};
use trefoil_store::table::volume::{Family, Imposed, QosSpecs, VolumeType};
use trefoil_store::value::Json;
use trefoil_store::{Db, DbErr, Tx, Written};

use super::catalog;
use crate::{Caller, Error, Plugin, Result, catalog_copies};

pub enum Change<'a> {
    Edit(&'a (dyn Fn(&mut QosSpecs) -> Result<()> + Sync)),
    /// With the type of this id.
    Associate(&'a str),
    /// From the type of this id, or from all.
    Disassociate(Option<&'a str>),
    Delete {
        even_in_use: bool,
    },
}

pub async fn all(db: &Db) -> Result<Vec<QosSpecs>, DbErr> {
    Entity::find().order_by_asc(Column::CreatedAt).all(db).await
}

pub async fn show(db: &Db, id: &str) -> Result<QosSpecs> {
    let found = all(db).await?.into_iter().find(|it| it.id.to_string() == id);
    found.ok_or_else(|| Error::not_found("QoSSpecsNotFound", format!("No such QoS spec {id}.")))
}

/// The types that name `specs`.
pub async fn users(db: &Db, specs: &QosSpecs) -> Result<Vec<VolumeType>, DbErr> {
    let names_them = |it: &VolumeType| !it.deleted && *it.qos == Imposed::Value(*specs.id);
    Ok(catalog::all(db).await?.into_iter().filter(names_them).collect())
}

pub async fn create(plugin: &Plugin, caller: &Caller, new: &QosSpecs) -> Result<()> {
    caller.require_admin("create QoS specs")?;
    let create = async |tx: Tx| {
        tx.lock(catalog::LOCK).await?;
        if all(tx.db()).await?.iter().any(|it| it.name == new.name) {
            let message = format!("QoS specs {} already exist.", new.name);
            return Err(Error::conflict("QoSSpecsExists", message));
        }
        Ok(tx.insert(new.clone()).await?)
    };
    plugin.store().write(create).await.map(drop)
}

pub async fn change(
    plugin: &Plugin,
    caller: &Caller,
    id: &str,
    change: &Change<'_>,
) -> Result<Written<()>> {
    caller.require_admin("change QoS specs")?;
    let write = async |tx: Tx| {
        tx.lock(catalog::LOCK).await?;
        apply(&tx, caller, show(tx.db(), id).await?, change).await?;
        Ok(catalog_copies::publish(&tx, catalog::job, None).await?)
    };
    plugin.store().write(write).await
}

async fn apply(tx: &Tx, caller: &Caller, mut specs: QosSpecs, change: &Change<'_>) -> Result<()> {
    let mut users = users(tx.db(), &specs).await?;
    match *change {
        Change::Edit(edit) => {
            edit(&mut specs)?;
            return Ok(tx.save(specs).await?);
        }
        Change::Associate(id) => {
            let user = catalog::show(tx.db(), caller, Family::Volume, id).await?;
            if matches!(*user.qos, Imposed::Value(other) if other != *specs.id) {
                return Err(Error::invalid_input(format!("type {id} has other QoS specs")));
            }
            return Ok(tx
                .save(VolumeType { qos: Json(Imposed::Value(*specs.id)), ..user })
                .await?);
        }
        Change::Disassociate(Some(id)) => {
            let named = catalog::show(tx.db(), caller, Family::Volume, id).await?;
            users.retain(|it| it.id == named.id);
        }
        Change::Disassociate(None) => {}
        Change::Delete { even_in_use: false } if !users.is_empty() => {
            return Err(Error::invalid("QoSSpecsInUse", "The QoS specs are still in use."));
        }
        Change::Delete { .. } => tx.delete(specs).await?,
    }
    for user in users {
        tx.save(VolumeType { qos: Json(Imposed::Absence), ..user }).await?;
    }
    Ok(())
}
