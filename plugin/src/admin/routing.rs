//! Routings: which resource in a pod stands for which at the top.
//!
//! Jobs change and delete whatever a *managed* routing names, so only jobs write those. The routings
//! that operators write are kept in a table that no job reads. Both kinds are listed together.

use std::time::Duration;

use chrono::NaiveDateTime;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ActiveModelTrait, ActiveValue, ColumnTrait, Condition, EntityTrait, IntoActiveModel, Order,
    PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
};
use trefoil_admin::{Name, Routing, RoutingChange};
use trefoil_store::Db;
use trefoil_store::table::{
    self, ManualRouting, copy, manual_routing, network, port, router, security_group, subnet,
};
use trefoil_store::value::{PodId, ResourceType, Timestamp};

use super::search::{Search, unknown_filter, unknown_marker};
use super::{Admin, abandon, assign_name, invalid, missing, pod, required, time};
use crate::{Error, Result, ledger};

/// Added to the key of a manual routing, so that the two tables share one range of ids.
const MANUAL_IDS: i64 = 1_000_000_000_000;

const WRITABLE_TYPES: [&str; 11] = [
    "network",
    "subnet",
    "port",
    "router",
    "security_group",
    "trunk",
    "port_pair",
    "port_pair_group",
    "flow_classifier",
    "port_chain",
    "qos_policy",
];

enum Stored {
    Managed(table::PodCopy),
    Manual(ManualRouting),
}

impl Admin {
    /// By id, descending.
    pub async fn routings(&self, search: &Search) -> Result<Vec<Routing>> {
        let mut before = i64::MAX;
        if let Some(marker) = &search.marker {
            before = marker.parse().map_err(|_| unknown_marker(marker))?;
            find(self.db(), before).await?.ok_or_else(|| unknown_marker(marker))?;
        }
        let manual = self.rows(manual_routing::Entity::find(), search, MANUAL_IDS, before).await?;
        let managed = self.rows(ledger::in_neutron(), search, 0, before).await?;
        let stored = manual.into_iter().map(Stored::Manual);
        let stored = stored.chain(managed.into_iter().map(Stored::Managed));
        Ok(stored.take(search.page_size() as usize).map(view).collect())
    }

    /// One table's share of a page. Its keys are the ids less `offset`.
    async fn rows<E: EntityTrait>(
        &self,
        all: sea_orm::Select<E>,
        search: &Search,
        offset: i64,
        before: i64,
    ) -> Result<Vec<E::Model>> {
        let mut rows = all.filter(self.scope(search));
        for (name, value) in &search.filters {
            rows = rows.filter(filter(name, value, offset)?);
        }
        let rows = rows.filter(Expr::col("id").lt(before - offset));
        let rows = rows.order_by(Expr::col("id"), Order::Desc).limit(search.page_size());
        Ok(rows.all(self.db()).await?)
    }

    pub async fn routing(&self, id: i64) -> Result<Routing> {
        Ok(view(get(self.db(), id).await?))
    }

    pub async fn create_routing(&self, new: &RoutingChange) -> Result<Routing> {
        let field = |name, sent| required(name, sent).map(|value: &Name| value.to_string());
        self.write(|op| async move {
            let row = ManualRouting {
                id: 0,
                resource_type: field("resource_type", &new.resource_type)?,
                top_id: field("top_id", &new.top_id)?,
                bottom_id: field("bottom_id", &new.bottom_id)?,
                project_id: field("project_id", &new.project_id)?,
                pod_id: pod_id(op.db(), required("pod_id", &new.pod_id)?).await?,
                created_at: op.tx.now(),
                updated_at: op.tx.now(),
            };
            check(op.db(), &row).await?;
            let row =
                manual_routing::ActiveModel { id: ActiveValue::NotSet, ..row.into_active_model() };
            Ok(view(Stored::Manual(row.insert(op.db()).await?)))
        })
        .await
    }

    pub async fn change_routing(&self, id: i64, change: &RoutingChange) -> Result<Routing> {
        self.write(|op| async move {
            let Stored::Manual(mut row) = get(op.db(), id).await? else {
                let message = format!("Routing {id} is managed by trefoil, and cannot be changed.");
                return Err(Error::conflict("RoutingManaged", message));
            };
            assign_name(&mut row.resource_type, &change.resource_type);
            assign_name(&mut row.top_id, &change.top_id);
            assign_name(&mut row.bottom_id, &change.bottom_id);
            assign_name(&mut row.project_id, &change.project_id);
            if let Some(pod) = &change.pod_id {
                row.pod_id = pod_id(op.db(), pod).await?;
            }
            row.updated_at = op.tx.now();
            check(op.db(), &row).await?;
            op.tx.save(row.clone()).await?;
            Ok(view(Stored::Manual(row)))
        })
        .await
    }

    /// Never touches the pod. Deleting a managed routing gives up on removing its copy.
    pub async fn delete_routing(&self, id: i64, service_project: &str) -> Result<()> {
        self.write(|op| async move {
            match get(op.db(), id).await? {
                Stored::Manual(row) => Ok(op.tx.delete(row).await?),
                Stored::Managed(row) => abandon::copy(&op, &row, service_project).await,
            }
        })
        .await
    }
}

fn view(stored: Stored) -> Routing {
    match stored {
        Stored::Managed(row) => Routing {
            id: row.id,
            resource_type: row.resource_type.to_string(),
            top_id: row.top_id.to_string(),
            bottom_id: row.bottom_id,
            pod_id: row.pod_id.into(),
            project_id: row.project_id,
            managed: true,
            created_at: time(row.created_at),
            updated_at: time(row.updated_at),
        },
        Stored::Manual(row) => Routing {
            id: row.id + MANUAL_IDS,
            resource_type: row.resource_type,
            top_id: row.top_id,
            bottom_id: Some(row.bottom_id),
            pod_id: row.pod_id.into(),
            project_id: row.project_id,
            managed: false,
            created_at: time(row.created_at),
            updated_at: time(row.updated_at),
        },
    }
}

async fn find(db: &Db, id: i64) -> Result<Option<Stored>> {
    Ok(if id > MANUAL_IDS {
        manual_routing::Entity::find_by_id(id - MANUAL_IDS).one(db).await?.map(Stored::Manual)
    } else {
        ledger::in_neutron().filter(copy::Column::Id.eq(id)).one(db).await?.map(Stored::Managed)
    })
}

async fn get(db: &Db, id: i64) -> Result<Stored> {
    find(db, id).await?.ok_or_else(|| missing("Routing", id))
}

async fn pod_id(db: &Db, text: &str) -> Result<PodId> {
    Ok(pod::named(db, text, invalid).await?.id)
}

fn filter(name: &str, value: &str, id_offset: i64) -> Result<Expr> {
    let column = Expr::col(name.to_owned());
    match name {
        "id" => {
            let id = value.parse::<i64>().map_err(|_| invalid("id must be an integer"))?;
            Ok(column.eq(id.saturating_sub(id_offset)))
        }
        "resource_type" | "top_id" | "bottom_id" | "pod_id" => Ok(column.eq(value)),
        "created_at" | "updated_at" => {
            let time = value.replace(' ', "T").parse::<NaiveDateTime>();
            let time =
                time.map_err(|_| invalid(format!("{name} must be like 2030-01-31 12:00:00")))?;
            let second = Timestamp::from(time.and_utc());
            Ok(column.between(second, second + Duration::from_millis(999)))
        }
        _ => unknown_filter(name),
    }
}

async fn check(db: &Db, row: &ManualRouting) -> Result<()> {
    let fields =
        [("top_id", &row.top_id), ("bottom_id", &row.bottom_id), ("project_id", &row.project_id)];
    if let Some((name, _)) = fields.iter().find(|(_, value)| value.is_empty()) {
        return Err(invalid(format!("{name} cannot be blank")));
    }
    if !WRITABLE_TYPES.contains(&row.resource_type.as_str()) {
        return Err(invalid(format!("resource_type must be one of {}", WRITABLE_TYPES.join(", "))));
    }
    let same_key = Condition::all()
        .add(Expr::col("top_id").eq(&row.top_id))
        .add(Expr::col("pod_id").eq(row.pod_id))
        .add(Expr::col("resource_type").eq(&row.resource_type));
    let other = same_key.clone().add(manual_routing::Column::Id.ne(row.id));
    if any::<manual_routing::Entity>(db, other).await? || any::<copy::Entity>(db, same_key).await? {
        return Err(Error::conflict("RoutingExists", "Resource routing already exists."));
    }
    // It would look as if it told trefoil which copy to use.
    if is_at_the_top(db, &row.resource_type, &row.top_id).await? {
        let message =
            format!("Trefoil manages the routings of {} {}.", row.resource_type, row.top_id);
        return Err(Error::conflict("RoutingManaged", message));
    }
    Ok(())
}

async fn is_at_the_top(db: &Db, resource_type: &str, id: &str) -> Result<bool> {
    let has_id = Condition::all().add(Expr::col("id").eq(id));
    match resource_type.parse() {
        Ok(ResourceType::Network) => any::<network::Entity>(db, has_id).await,
        Ok(ResourceType::Subnet) => any::<subnet::Entity>(db, has_id).await,
        Ok(ResourceType::Port) => any::<port::Entity>(db, has_id).await,
        Ok(ResourceType::SecurityGroup) => any::<security_group::Entity>(db, has_id).await,
        Ok(ResourceType::Router) => any::<router::Entity>(db, has_id).await,
        _ => Ok(false),
    }
}

async fn any<E: EntityTrait<Model: Sync>>(db: &Db, condition: Condition) -> Result<bool> {
    Ok(E::find().filter(condition).count(db).await? > 0)
}
