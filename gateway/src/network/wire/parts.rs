//! The short collections below a resource, such as a QoS policy's rules. They are read whole with
//! it, so they are filtered, sorted and paged here and not in SQL.

use axum::Json;
use serde_json::{Map, Value, json};
use trefoil_plugin::listing::SortKey;

use super::convert::plain;
use super::{Attributes, Call};
use crate::error::neutron::{NeutronError, Result};

/// One kind of part.
#[derive(Clone, Copy)]
pub(crate) struct Parts {
    /// The key under which a body holds one. With an `s` it is the collection's name.
    pub(crate) envelope: &'static str,
    /// Those that it shows, beside its id.
    pub(crate) attributes: &'static [&'static str],
}

impl Parts {
    /// `parent` is the path of the resource that has `all`.
    pub(crate) fn list(
        self,
        call: &Call,
        parent: &str,
        mut all: Vec<Value>,
    ) -> Result<Json<Value>> {
        let listing = call.query.listing(|_, value| Ok(plain(value)))?;
        let sorted_by = listing.sort.iter().map(|key| &key.attribute);
        let mut named = listing.filters.iter().map(|(name, _)| name).chain(sorted_by);
        if let Some(name) = named.find(|it| *it != "id" && !self.attributes.contains(&it.as_str()))
        {
            let message = format!("'{name}' is not an attribute to filter or sort by.");
            return Err(NeutronError::bad_request(message));
        }
        all.sort_by(|one, other| {
            let key = |it: &Value| (it.as_i64(), it.as_str().map(String::from));
            let by = |SortKey { attribute, ascending }: &SortKey| {
                let order = key(&one[attribute]).cmp(&key(&other[attribute]));
                if *ascending { order } else { order.reverse() }
            };
            let by_id = key(&one["id"]).cmp(&key(&other["id"]));
            let order = listing.sort.iter().map(by).find(|it| it.is_ne()).unwrap_or(by_id);
            if listing.reverse { order.reverse() } else { order }
        });
        if let Some(marker) = &listing.marker {
            let unknown = || {
                trefoil_plugin::Error::not_found(
                    "HTTPNotFound",
                    format!("There is no marker {marker}."),
                )
            };
            all.drain(..=all.iter().position(|it| it["id"] == *marker).ok_or_else(unknown)?);
        }
        all.retain(|it| listing.filters.iter().all(|(name, any)| any.contains(&plain(&it[name]))));
        all.truncate(listing.limit.map_or(usize::MAX, |limit| limit as usize));
        if listing.reverse {
            all.reverse();
        }
        let (name, mut answer) = (format!("{}s", self.envelope), Map::new());
        if listing.limit.is_some() {
            let (url, ends) = (call.url(&format!("{parent}/{name}")), [all.first(), all.last()]);
            let links = call.query.links(&url, &listing, all.len(), ends.map(|it| it.cloned()));
            answer.insert(format!("{name}_links"), links);
        }
        answer.insert(name, all.into_iter().map(|it| call.query.select(it)).collect());
        Ok(Json(answer.into()))
    }

    pub(crate) fn show(self, call: &Call, part: Value) -> Json<Value> {
        Json(json!({ self.envelope: call.query.select(part) }))
    }

    /// Reads the request's body. A part belongs to its parent's project, whichever the body names.
    pub(crate) fn read<T>(
        self,
        call: &Call,
        read: impl FnOnce(&mut Attributes) -> Result<T>,
    ) -> Result<T> {
        let mut body = Attributes::within(&call.json()?, self.envelope)?;
        body.project()?;
        let value = read(&mut body)?;
        body.finish(|name| (name == "id").then(|| "Attribute 'id' is read-only".into()))?;
        Ok(value)
    }
}
