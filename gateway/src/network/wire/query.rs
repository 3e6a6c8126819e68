//! The query string: filters, sorting, paging and `fields`.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};
use trefoil_plugin::listing::{Listing, SortKey};
use url::form_urlencoded;

use super::convert::Read;
use crate::error::neutron::{NeutronError, Result};

const NOT_FILTERS: &[&str] = &["fields", "limit", "marker", "page_reverse", "sort_dir", "sort_key"];

/// The parameters, and the values of `fields`, which are asked for each attribute of each resource.
pub(crate) struct Query(Vec<(String, String)>, HashSet<String>);

impl Query {
    pub(super) fn parse(text: &str) -> Self {
        let pairs = Vec::from_iter(form_urlencoded::parse(text.as_bytes()).into_owned());
        let fields = pairs.iter().filter(|(name, value)| name == "fields" && !value.is_empty());
        let fields = fields.map(|(_, value)| value.clone()).collect();
        Self(pairs, fields)
    }

    /// `spell` writes a filter's value the way it is stored.
    pub(crate) fn listing(&self, spell: fn(&str, &Value) -> Read<String>) -> Result<Listing> {
        let mut filters = Vec::new();
        for (name, values) in self.filters() {
            let values = values.into_iter().map(|value| spell(name, &value.into()));
            let values = values.collect::<Read<_>>().map_err(|why| why.about(name))?;
            filters.push((name.into(), values));
        }
        let limit = self.limit()?;
        Ok(Listing {
            filters,
            sort: self.sort()?,
            limit,
            // Neutron pages only when there is a limit.
            marker: limit.and(self.values("marker").last()).map(String::from),
            reverse: self.values("page_reverse").any(|value| value.eq_ignore_ascii_case("true")),
        })
    }

    /// Each filter's values, of which a resource must have one.
    pub(crate) fn filters(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut filters = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in self.pairs().filter(|(name, _)| !NOT_FILTERS.contains(name)) {
            filters.entry(name).or_default().push(value);
        }
        filters
    }

    /// Whether `fields` asks for an attribute.
    pub(crate) fn wants(&self, attribute: &str) -> bool {
        self.wants_all() || self.1.contains(attribute)
    }

    pub(super) fn wants_all(&self) -> bool {
        self.1.is_empty()
    }

    pub(crate) fn select(&self, mut resource: Value) -> Value {
        if let Some(attributes) = resource.as_object_mut() {
            attributes.retain(|name, _| self.wants(name));
        }
        resource
    }

    /// Links to the pages around one of `size` items. Like Neutron's, they may lead to an empty page.
    pub(super) fn links(
        &self,
        url: &str,
        listing: &Listing,
        size: usize,
        [first, last]: [Option<Value>; 2],
    ) -> Value {
        let is_full = listing.limit.is_some_and(|limit| size as u64 >= limit);
        // A marker counts only beside a limit, so a list that was cut unasked links with one.
        let imposed = listing.limit.filter(|_| matches!(self.limit(), Ok(None)));
        let link = |rel, marker: Option<&Value>, reverse: Option<&str>| {
            let kept = self.pairs().filter(|(name, _)| !["marker", "page_reverse"].contains(name));
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(kept)
                .extend_pairs(imposed.map(|limit| ("limit", limit.to_string())))
                .extend_pairs(marker.and_then(|item| item["id"].as_str()).map(|id| ("marker", id)))
                .extend_pairs(reverse.map(|value| ("page_reverse", value)))
                .finish();
            json!({ "rel": rel, "href": format!("{url}?{query}") })
        };
        let next = (is_full || listing.reverse).then(|| link("next", last.as_ref(), None));
        let previous =
            (is_full || !listing.reverse).then(|| link("previous", first.as_ref(), Some("True")));
        next.into_iter().chain(previous).collect()
    }

    fn limit(&self) -> Result<Option<u64>> {
        let text =
            self.pairs().filter(|(name, _)| *name == "limit").last().map_or("0", |pair| pair.1);
        let limit: u64 = text.trim().parse().map_err(|_| {
            let message = format!("Limit must be an integer 0 or greater and not '{text}'.");
            NeutronError::bad_request(message).of_type("BadRequest")
        })?;
        Ok((limit > 0).then_some(limit))
    }

    fn sort(&self) -> Result<Vec<SortKey>> {
        if self.values("sort_key").count() != self.values("sort_dir").count() {
            let message = "The number of sort_keys and sort_dirs must be same.";
            return Err(NeutronError::bad_request(message));
        }
        let key = |(attribute, direction): (&str, &str)| match direction {
            "asc" | "desc" => {
                Ok(SortKey { attribute: attribute.into(), ascending: direction == "asc" })
            }
            _ => Err(NeutronError::bad_request(format!(
                "'{direction}' is not a value for sort_dir, which is 'asc' or 'desc'."
            ))),
        };
        self.values("sort_key").zip(self.values("sort_dir")).map(key).collect()
    }

    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Those that are not empty.
    pub(crate) fn values<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        self.pairs()
            .filter(move |&(name, value)| name == wanted && !value.is_empty())
            .map(|pair| pair.1)
    }
}
