//! `/tags` below any resource.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use trefoil_plugin::{Error, TagChange};

use super::collection::member;
use super::convert::{Read, set, text};
use super::{Call, Shown};
use crate::App;
use crate::error::neutron::{NeutronError, Result};

pub(crate) fn tag_routes<R: Shown>() -> Router<App> {
    let tags = format!("{}/tags", member::<R>());
    Router::new()
        .route(&tags, get(list::<R>).put(replace::<R>).delete(clear::<R>))
        .route(&format!("{tags}/{{tag}}"), get(check::<R>).put(add::<R>).delete(remove::<R>))
}

async fn list<R: Shown>(call: Call) -> Result<Json<Value>> {
    Ok(Json(json!({ "tags": read::<R>(&call).await? })))
}

async fn replace<R: Shown>(call: Call) -> Result<Json<Value>> {
    let tags = valid(set(text)(&call.json()?["tags"]))?;
    change::<R>(&call, TagChange::Replace(tags.iter().cloned().collect())).await?;
    Ok(Json(json!({ "tags": tags })))
}

async fn clear<R: Shown>(call: Call) -> Result<StatusCode> {
    change::<R>(&call, TagChange::Replace([].into())).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn check<R: Shown>(call: Call) -> Result<StatusCode> {
    let tag = named(&call)?;
    if !read::<R>(&call).await?.contains(&tag) {
        return Err(
            Error::not_found("TagNotFound", format!("Tag {tag} could not be found.")).into()
        );
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn add<R: Shown>(call: Call) -> Result<(StatusCode, Json<()>)> {
    change::<R>(&call, TagChange::Add(named(&call)?)).await?;
    Ok((StatusCode::CREATED, Json(())))
}

async fn remove<R: Shown>(call: Call) -> Result<StatusCode> {
    change::<R>(&call, TagChange::Remove(named(&call)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn read<R: Shown>(call: &Call) -> Result<Vec<String>> {
    let tags = async { Ok(call.app.plugin.tags::<R>(&call.caller, call.id::<R>()?).await?) };
    tags.await.map_err(renamed::<R>)
}

async fn change<R: Shown>(call: &Call, change: TagChange) -> Result<()> {
    let changed = async {
        let (id, revision) = (call.id::<R>()?, call.revision()?);
        call.app.plugin.change_tags::<R>(&call.caller, id, &change, revision).await?;
        Ok(())
    };
    changed.await.map_err(renamed::<R>)
}

/// On these routes, a missing resource has the same error type whatever its kind.
fn renamed<R: Shown>(error: NeutronError) -> NeutronError {
    if error.has_type(R::NOT_FOUND) { error.of_type("TagResourceNotFound") } else { error }
}

fn named(call: &Call) -> Result<String> {
    valid(text(&call.parameter("tag").into()))
}

fn valid<T>(read: Read<T>) -> Result<T> {
    read.map_err(|refusal| refusal.of_type("InvalidInput").about("tags"))
}
