//! `/tags` below any resource.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use trefoil_plugin::{Error, TagChange};

use super::collection::{last_segment, rule};
use super::convert::{Read, set, text};
use super::{Call, Shown};
use crate::App;
use crate::error::neutron::{NeutronError, Result};

pub(crate) fn tag_routes<R: Shown>() -> Router<App> {
    let tags = format!("/{}/{{id}}/tags", last_segment::<R>());
    Router::new()
        .route(&tags, get(list::<R>).put(replace::<R>).delete(clear::<R>))
        .route(&format!("{tags}/{{tag}}"), get(check::<R>).put(add::<R>).delete(remove::<R>))
}

async fn list<R: Shown>(mut call: Call) -> Result<Json<Value>> {
    Ok(Json(json!({ "tags": read::<R>(&mut call).await? })))
}

async fn replace<R: Shown>(mut call: Call) -> Result<Json<Value>> {
    let tags = valid(set(text)(&call.json()?["tags"]))?;
    change::<R>(&mut call, "update", TagChange::Replace(tags.iter().cloned().collect())).await?;
    Ok(Json(json!({ "tags": tags })))
}

async fn clear<R: Shown>(mut call: Call) -> Result<StatusCode> {
    change::<R>(&mut call, "delete", TagChange::Replace([].into())).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn check<R: Shown>(mut call: Call) -> Result<StatusCode> {
    let tag = named(&call)?;
    if !read::<R>(&mut call).await?.contains(&tag) {
        return Err(
            Error::not_found("TagNotFound", format!("Tag {tag} could not be found.")).into()
        );
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn add<R: Shown>(mut call: Call) -> Result<(StatusCode, Json<()>)> {
    let tag = named(&call)?;
    change::<R>(&mut call, "update", TagChange::Add(tag)).await?;
    Ok((StatusCode::CREATED, Json(())))
}

async fn remove<R: Shown>(mut call: Call) -> Result<StatusCode> {
    let tag = named(&call)?;
    change::<R>(&mut call, "delete", TagChange::Remove(tag)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn read<R: Shown>(call: &mut Call) -> Result<Vec<String>> {
    let tags = async {
        authorize::<R>(call, "get", "get").await?;
        Ok(call.app.plugin.tags::<R>(&call.caller, call.id::<R>()?).await?)
    };
    tags.await.map_err(renamed::<R>)
}

async fn change<R: Shown>(call: &mut Call, verb: &str, change: TagChange) -> Result<()> {
    let changed = async {
        authorize::<R>(call, verb, "update").await?;
        let (id, revision) = (call.id::<R>()?, call.revision()?);
        call.app.plugin.change_tags::<R>(&call.caller, id, &change, revision).await?;
        Ok(())
    };
    changed.await.map_err(renamed::<R>)
}

/// Unless the policy has a rule for the tags, the resource's own for `otherwise` decides.
async fn authorize<R: Shown>(call: &mut Call, verb: &str, otherwise: &str) -> Result<()> {
    call.authorize::<R>(&[&(rule::<R>(verb) + ":tags"), &rule::<R>(otherwise)], Map::new()).await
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
