//! The ids of servers and volumes that have moved, and of servers that have waited for an image.
//!
//! Nova and Cinder let nobody choose an id, so each pod gives a new one. Records have the present
//! pod's. Users see the first, and may send any, since a guest reads the present one from metadata.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde_json::Value;
use trefoil_store::table::Alias;
use trefoil_store::table::alias::{Column, Entity, Kept};
use trefoil_store::value::{Json, PodId, Text};
use trefoil_store::{Db, DbErr, Tx};
use uuid::Uuid;

/// The rows of those of `ids` that have one.
pub async fn among(db: &Db, ids: impl IntoIterator<Item = Uuid>) -> Result<Vec<Alias>, DbErr> {
    match Vec::from_iter(ids.into_iter().map(Text)) {
        ids if ids.is_empty() => Ok(Vec::new()),
        ids => Entity::find().filter(Column::Id.is_in(ids)).all(db).await,
    }
}

pub async fn get(db: &Db, id: Uuid) -> Result<Option<Alias>, DbErr> {
    Entity::find_by_id(Text(id)).one(db).await
}

pub async fn top_id(db: &Db, id: Uuid) -> Result<Uuid, DbErr> {
    Ok(get(db, id).await?.map_or(id, |alias| *alias.top_id))
}

pub async fn current_id(db: &Db, id: Uuid) -> Result<Uuid, DbErr> {
    Ok(get(db, id).await?.map_or(id, |alias| *alias.current_id))
}

/// A port's `device_id` in the top's terms.
pub async fn of_device(db: &Db, device_id: &str) -> Result<String, DbErr> {
    let Ok(id) = device_id.parse() else { return Ok(device_id.into()) };
    Ok(get(db, id).await?.map_or(device_id.into(), |alias| alias.top_id.to_string()))
}

/// The differences of `moved` from `original` in these fields. Of an image only the id counts.
pub fn kept(fields: &[&str], original: &Value, moved: &Value) -> Vec<Kept> {
    let plain = |value: &Value| value.get("id").unwrap_or(value).clone();
    let of = |&field: &&str| Kept {
        field: field.into(),
        in_pod: plain(&moved[field]),
        shown: plain(&original[field]),
    };
    fields.iter().map(of).filter(|it| it.in_pod != it.shown).collect()
}

/// Gives a pod's view of the resource the fields that it had before it moved.
pub fn restore(alias: &Alias, view: &mut Value) {
    for Kept { field, in_pod, shown } in alias.kept.iter() {
        let Some(value) = view.get_mut(field) else { continue };
        if value == in_pod {
            value.clone_from(shown);
        } else if let (Some(old), Some(new)) = (in_pod.as_str(), shown.as_str())
            && value["id"] == old
        {
            value["id"] = new.into();
            for link in value.get_mut("links").and_then(Value::as_array_mut).into_iter().flatten() {
                link["href"] = link["href"].as_str().map(|href| href.replace(old, new)).into();
            }
        }
    }
}

/// Notes another id of the resource, which stays where it is.
pub(crate) async fn add(
    tx: &Tx,
    (id, pod_id): (Uuid, Option<PodId>),
    top_id: Uuid,
    current_id: Uuid,
) -> Result<(), DbErr> {
    if get(tx.db(), id).await?.is_some() {
        return Ok(());
    }
    let (id, top_id, current_id) = (Text(id), Text(top_id), Text(current_id));
    tx.insert(Alias { id, top_id, current_id, pod_id, kept: Json::default() }).await
}

pub(crate) async fn keep(tx: &Tx, id: Uuid, kept: Vec<Kept>) -> Result<(), DbErr> {
    let update = Entity::update_many().col_expr(Column::Kept, Json(kept).into());
    update.filter(Column::Id.eq(Text(id))).exec(tx.db()).await.map(drop)
}

pub(crate) async fn make_current(tx: &Tx, top_id: Uuid, id: Uuid) -> Result<(), DbErr> {
    let update = Entity::update_many().col_expr(Column::CurrentId, Text(id).into());
    update.filter(Column::TopId.eq(Text(top_id))).exec(tx.db()).await.map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_kept_until_the_pod_changes_it() {
        let image = |id: &str| json!({"id": id, "links": [{"href": format!("/images/{id}")}]});
        let original = json!({"image": image("debian"), "key_name": "mine"});
        let mut moved = json!({"image": image("carrier"), "key_name": null});
        let (id, kept) = (Text(Uuid::nil()), Json(kept(&["image", "key_name"], &original, &moved)));
        let alias = Alias { id, top_id: id, current_id: id, pod_id: None, kept };
        let rebuilt = json!({"image": image("alpine"), "key_name": "other"});
        let mut shown = rebuilt.clone();

        restore(&alias, &mut moved);
        restore(&alias, &mut shown);

        assert_eq!((moved, shown), (original, rebuilt));
    }
}
