//! Key pairs, which belong to users and not to projects.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder};
use trefoil_store::table::compute::{KeyPair, Limited, key_pair};
use trefoil_store::value::ResourceType;
use trefoil_store::{Db, Tx, Written};

use super::Allowance;
use super::copy;
use crate::{Caller, Error, Plugin, Result};

/// Ordered by name.
pub async fn list(db: &Db, caller: &Caller, user_id: &str) -> Result<Vec<KeyPair>> {
    caller.require_reader()?;
    if user_id != caller.user_id {
        caller.require_admin("use another user's key pairs")?;
    }
    let own = key_pair::Entity::find().filter(key_pair::Column::UserId.eq(user_id));
    Ok(own.order_by_asc(key_pair::Column::Name).all(db).await?)
}

pub async fn show(db: &Db, caller: &Caller, user_id: &str, name: &str) -> Result<KeyPair> {
    let found = list(db, caller, user_id).await?.into_iter().find(|key| is_named(key, name));
    let message = format!("Keypair {name} not found for user {user_id}.");
    found.ok_or_else(|| Error::missing("KeypairNotFound", name, message))
}

/// Whether the user may have another key pair, and one of this name.
pub async fn check_new(
    db: &Db,
    caller: &Caller,
    limits: &Allowance,
    user_id: &str,
    name: &str,
) -> Result<()> {
    caller.require_member()?;
    let own = list(db, caller, user_id).await?;
    if own.iter().any(|key| is_named(key, name)) {
        return Err(Error::conflict("KeyPairExists", format!("Key pair '{name}' already exists.")));
    }
    limits.require(Limited::KeyPairs, own.len() as i64 + 1)
}

pub async fn create(
    plugin: &Plugin,
    caller: &Caller,
    limits: &Allowance,
    new: &KeyPair,
) -> Result<()> {
    let create = async |tx: Tx| {
        tx.lock(format!("key pairs of {}", new.user_id)).await?;
        check_new(tx.db(), caller, limits, &new.user_id, &new.name).await?;
        Ok(tx.insert(new.clone()).await?)
    };
    plugin.store().write(create).await.map(drop)
}

pub async fn delete(
    plugin: &Plugin,
    caller: &Caller,
    user_id: &str,
    name: &str,
) -> Result<Written<()>> {
    caller.require_member()?;
    let delete = async |tx: Tx| {
        let key = show(tx.db(), caller, user_id, name).await?;
        copy::abandon(&tx, ResourceType::KeyPair, *key.id).await?;
        Ok(tx.delete(key).await?)
    };
    plugin.store().write(delete).await
}

/// Pods' databases ignore case.
fn is_named(key: &KeyPair, name: &str) -> bool {
    key.name.eq_ignore_ascii_case(name)
}
