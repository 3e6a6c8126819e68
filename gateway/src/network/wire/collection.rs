//! List, show, create, update and delete, for any resource that says how it looks on the wire.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Router};
use serde::Serialize;
use serde_json::{Map, Value};
use trefoil_plugin::listing::Listing;
use trefoil_plugin::{Caller, Editable, Managed, Resource};
use trefoil_store::Written;
use trefoil_store::value::QuotaService;

use super::convert::{Read, plain};
use super::envelope::Envelope;
use super::{Attributes, Call};
use crate::App;
use crate::error::neutron::{NeutronError, Result};
use crate::http::Held;

/// Attributes that no resource lets a caller change.
const STANDARD_FIXED: &[&str] =
    &["id", "project_id", "tenant_id", "tags", "created_at", "updated_at", "revision_number"];

pub(crate) trait Shown: Resource {
    /// The collection's path. Its name in a body is the last segment, with underscores for dashes.
    const PATH: &'static str;
    /// The key under which a body holds one of them.
    const ENVELOPE: &'static str;
    /// The attributes that an update cannot change, beside the standard ones.
    const FIXED: &'static [&'static str];
    /// The attributes of Neutron's other extensions, which a request can only set to null.
    const UNSERVED: &'static [&'static str] = &[];
    const HAS_OWNER: bool = true;

    fn view(&self, caller: &Caller) -> Value;

    /// The same as [`Self::view`]. A resource that is read often spares itself the tree of values.
    fn wire(&self, caller: &Caller) -> impl Serialize {
        self.view(caller)
    }

    /// A filter's value in the spelling that the resource has.
    fn spell_filter(_name: &str, value: &Value) -> Read<String> {
        Ok(plain(value))
    }

    /// Creates what a list must always find, or completes its filters.
    fn prepare_list(_: &Call, _: &mut Listing) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub(crate) trait Created: Shown + Managed {
    fn read_new(body: &mut Attributes) -> Result<Self::New>;

    /// Adds what only the pods know.
    fn complete_new(_: &Call, _: &mut Self::New) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Commits new resources, and realises them.
    fn create(call: &Call, new: &[Self::New]) -> impl Future<Output = Result<Vec<Self>>> + Send {
        async { Self::realise(call, call.app.plugin.create(&call.caller, new).await?).await }
    }

    /// Brings what has just been created to the pods that need it.
    fn realise(
        call: &Call,
        new: Written<Vec<Self>>,
    ) -> impl Future<Output = Result<Vec<Self>>> + Send {
        async { Ok(call.deliver(new).await) }
    }
}

pub(crate) trait Updated: Shown + Editable {
    fn read_change(body: &mut Attributes) -> Result<Self::Change>;

    /// Adds what only the pods know.
    fn complete_change(_: &Call, _: &mut Self::Change) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Commits a change, and realises it.
    fn apply(
        call: &Call,
        id: Self::Id,
        change: &Self::Change,
        revision: Option<i64>,
    ) -> impl Future<Output = Result<Self>> + Send {
        async move {
            let changed = call.app.plugin.update(&call.caller, id, change, revision).await?;
            Ok(call.deliver(changed).await)
        }
    }
}

pub(crate) fn readable<R: Shown>() -> Router<App> {
    Router::new()
        .route(&format!("/{}", R::PATH), get(list::<R>))
        .route(&member::<R>(), get(show::<R>))
}

pub(crate) fn creatable<R: Created>() -> Router<App> {
    Router::new()
        .route(&format!("/{}", R::PATH), post(create::<R>))
        .route(&member::<R>(), axum::routing::delete(delete::<R>))
}

pub(crate) fn updatable<R: Updated>() -> Router<App> {
    Router::new().route(&member::<R>(), put(update::<R>))
}

pub(crate) fn member<R: Shown>() -> String {
    format!("/{}/{{id}}", R::PATH)
}

/// The name of a policy's rule.
pub(super) fn rule<R: Shown>(verb: &str) -> String {
    format!("{verb}_{}", R::ENVELOPE)
}

fn plural<R: Shown>() -> String {
    last_segment::<R>().replace('-', "_")
}

pub(super) fn last_segment<R: Shown>() -> &'static str {
    R::PATH.rsplit_once('/').map_or(R::PATH, |(_, last)| last)
}

async fn list<R: Shown>(mut call: Call) -> Result<Response> {
    call.begin::<R>(&rule::<R>("get"));
    let mut listing = call.query.listing(R::spell_filter)?;
    let (asked, most) = (listing.limit, call.app.config.api.max_page_size);
    listing.limit = Some(asked.map_or(most, |asked| asked.min(most)));
    R::prepare_list(&call, &mut listing).await?;
    let held = Extension(Held(call.app.lists.take().await.into()));
    let page = call.app.plugin.list::<R>(&call.caller, &listing).await?;
    let links = (asked.is_some() || page.has_more).then(|| {
        let ends = [page.items.first(), page.items.last()];
        let ends = ends.map(|item| item.map(|item| item.view(&call.caller)));
        let links = call.query.links(&call.url(R::PATH), &listing, page.items.len(), ends);
        (format!("{}_links", plural::<R>()), links)
    });
    let items = call.screen(&page.items, true).await?;
    Ok((held, Envelope { name: &plural::<R>(), content: items, links }).into_response())
}

async fn show<R: Shown>(mut call: Call) -> Result<Response> {
    call.begin::<R>(&rule::<R>("get"));
    let id = call.id::<R>()?;
    let found = [call.app.plugin.show::<R>(&call.caller, id).await?];
    let shown = call.screen(&found, true).await?.pop().ok_or_else(|| R::missing(id))?;
    Ok(Envelope::of(shown).into_response())
}

async fn create<R: Created>(mut call: Call) -> Result<(StatusCode, Response)> {
    let (body, most) = (call.json()?, call.app.config.api.max_bulk_size);
    let bulk = body.get(plural::<R>());
    let bodies = || match bulk {
        Some(items) => bulk_items(items, R::ENVELOPE, most),
        None => Ok(vec![Attributes::within(&body, R::ENVELOPE)?]),
    };
    let read = |mut body: Attributes| {
        let new = R::read_new(&mut body)?;
        body.allow_null(R::UNSERVED);
        body.finish(|name| {
            is_fixed::<R>(name).then(|| format!("Attribute '{name}' not allowed in POST"))
        })?;
        Ok(new)
    };
    let mut new = bodies()?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    call.authorize_new::<R>(bodies).await?;
    for new in &mut new {
        R::complete_new(&call, new).await?;
    }

    let created = match R::create(&call, &new).await {
        // A pod's operator may have given the project more.
        Err(error) if error.is_over_quota() => {
            let named: Result<BTreeSet<_>> =
                bodies()?.iter_mut().map(Attributes::project).collect();
            for project_id in named? {
                let project_id = project_id.as_ref().unwrap_or(&call.caller.project_id);
                call.app.jobs.read_caps(QuotaService::Network, project_id).await?;
            }
            R::create(&call, &new).await?
        }
        created => created?,
    };
    let mut items = call.screen(&created, false).await.map_err(NeutronError::after_committing)?;
    let answer = match items.pop_if(|_| bulk.is_none()) {
        Some(one) => Envelope::of(one).into_response(),
        None => Envelope { name: &plural::<R>(), content: items, links: None }.into_response(),
    };
    Ok((StatusCode::CREATED, answer))
}

/// Each item may have an envelope of its own.
fn bulk_items(items: &Value, envelope: &str, most: usize) -> Result<Vec<Attributes>> {
    let items = items.as_array().filter(|items| !items.is_empty());
    let items = items.ok_or_else(|| NeutronError::bad_request("Resources required, in a list"))?;
    if items.len() > most {
        let message = format!("One request can create {most} resources, not {}.", items.len());
        return Err(NeutronError::http(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    items.iter().map(|item| Attributes::of(item.get(envelope).unwrap_or(item), envelope)).collect()
}

async fn update<R: Updated>(mut call: Call) -> Result<Response> {
    let mut body = Attributes::within(&call.json()?, R::ENVELOPE)?;
    let sent = call.for_rules(&body);
    let mut change = R::read_change(&mut body)?;
    body.allow_null(R::UNSERVED);
    body.finish(|name| {
        is_fixed::<R>(name).then(|| format!("Cannot update read-only attribute {name}"))
    })?;
    call.authorize::<R>(&[&rule::<R>("update")], sent).await?;
    R::complete_change(&call, &mut change).await?;

    let (id, revision) = (call.id::<R>()?, call.revision()?);
    let changed = [R::apply(&call, id, &change, revision).await?];
    let mut shown = call.screen(&changed, false).await.map_err(NeutronError::after_committing)?;
    Ok(Envelope::of(shown.remove(0)).into_response())
}

async fn delete<R: Created>(mut call: Call) -> Result<StatusCode> {
    call.authorize::<R>(&[&rule::<R>("delete")], Map::new()).await?;
    let (id, revision) = (call.id::<R>()?, call.revision()?);
    call.deliver(call.app.plugin.delete::<R>(&call.caller, id, revision).await?).await;
    Ok(StatusCode::NO_CONTENT)
}

fn is_fixed<R: Shown>(name: &str) -> bool {
    STANDARD_FIXED.contains(&name) || R::FIXED.contains(&name)
}
