//! The names of what jobs are about.

use std::collections::BTreeMap;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{EntityTrait, QueryFilter, QuerySelect};
use trefoil_store::Db;
use trefoil_store::table::compute::server;
use trefoil_store::table::volume::record;
use trefoil_store::table::{
    address_group, moves, network, port, qos_policy, router, security_group, trunk,
};
use trefoil_store::value::Text;
use uuid::Uuid;

use super::Admin;
use crate::Result;

impl Admin {
    /// What has gone, or has no name, is left out.
    pub async fn names(&self, ids: &[Uuid]) -> Result<BTreeMap<Uuid, String>> {
        let db = self.db();
        let tables = [
            named::<network::Entity>(db, ids).await?,
            named::<port::Entity>(db, ids).await?,
            named::<router::Entity>(db, ids).await?,
            named::<security_group::Entity>(db, ids).await?,
            named::<address_group::Entity>(db, ids).await?,
            named::<qos_policy::Entity>(db, ids).await?,
            named::<trunk::Entity>(db, ids).await?,
            named::<server::Entity>(db, ids).await?,
            named::<record::Entity>(db, ids).await?,
            named::<moves::Entity>(db, ids).await?,
        ];
        Ok(tables.into_iter().flatten().map(|(id, name)| (*id, name)).collect())
    }
}

async fn named<E: EntityTrait>(db: &Db, ids: &[Uuid]) -> Result<Vec<(Text<Uuid>, String)>> {
    let (id, name) = (Expr::col("id"), Expr::col("name"));
    let rows = E::find().filter(id.clone().is_in(ids.iter().copied().map(Text)));
    let rows = rows.filter(name.clone().ne("")).select_only().expr(id).expr(name);
    Ok(rows.into_tuple().all(db).await?)
}
