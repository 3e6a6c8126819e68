//! `/resource_providers`. A segment's is a member of one aggregate, which has its UUID, and has no traits.

use serde_json::{Value, json};
use trefoil_plugin::network::segment::{Inventory, ResourceProvider};
use uuid::Uuid;

use super::{CLASSES, Call, link, pods};
use crate::error::Fault;

/// Each with the microversion that brought it.
const FILTERS: [(&str, u32); 6] = [
    ("name", 0),
    ("uuid", 0),
    ("member_of", 3),
    ("resources", 4),
    ("in_tree", 14),
    ("required", 18),
];
const PARTS: [(&str, u32); 5] =
    [("inventories", 0), ("usages", 0), ("aggregates", 1), ("traits", 6), ("allocations", 11)];

pub(super) async fn list(call: &Call) -> Result<Value, Fault> {
    call.query.only(&Vec::from_iter(known(call, &FILTERS)))?;
    let filters = call.query.0.iter().map(|(name, value)| Filter::parse(name, value));
    let filters = filters.collect::<Result<Vec<_>, _>>()?;
    let mut found = Vec::new();
    for provider in call.app.plugin.resource_providers(&call.caller, None).await? {
        let mut is_wanted = true;
        for filter in &filters {
            is_wanted = is_wanted && filter.admits(call, &provider).await?;
        }
        found.extend(is_wanted.then(|| view(call, &provider)));
    }
    // A segment can be looked up while a pod is down.
    let names_one = ["name", "uuid", "in_tree"].iter().any(|key| call.query.get(key).is_some());
    if found.is_empty() || !names_one {
        found.extend(pods::providers(call).await?);
    }
    Ok(json!({ "resource_providers": found }))
}

pub(super) async fn show(call: &Call, id: &str, part: &[&str]) -> Result<Value, Fault> {
    let plugin = &call.app.plugin;
    let missing = || Fault::not_found(format!("No resource provider with uuid {id} found."));
    let path = [&["resource_providers", id], part].concat();
    let id = id.parse().map_err(|_| missing())?;
    let provider = plugin.resource_providers(&call.caller, Some(id)).await?.pop();
    let Some(provider) = provider else {
        return pods::find(call, &path).await?.ok_or_else(missing);
    };
    let inventories = async || plugin.inventories(&provider).await.map(IntoIterator::into_iter);
    let mut body = match part {
        [] => return Ok(view(call, &provider)),
        ["inventories"] => {
            let views = inventories().await?.map(|(class, it)| (class, inventory(it)));
            json!({ "inventories": views.collect::<Value>() })
        }
        ["inventories", class] => {
            let found = inventories().await?.find(|(own, _)| own == class);
            let missing = || Fault::not_found(format!("No inventory of class {class} for {id}."));
            inventory(found.ok_or_else(missing)?.1)
        }
        ["usages"] => {
            json!({ "usages": inventories().await?.map(|(class, it)| (class, it.used)).collect::<Value>() })
        }
        ["aggregates"] if call.minor >= 19 => json!({ "aggregates": [id] }),
        ["aggregates"] if call.minor >= 1 => return Ok(json!({ "aggregates": [id] })),
        ["traits"] if call.minor >= 6 => json!({ "traits": [] }),
        ["allocations"] => {
            let servers = plugin.allocations(&provider).await?.into_iter();
            let servers = servers.map(|(server, used)| (server, json!({ "resources": used })));
            json!({ "allocations": servers.collect::<Value>() })
        }
        _ => return Err(Fault::no_such_resource()),
    };
    body["resource_provider_generation"] = provider.generation.into();
    Ok(body)
}

fn view(call: &Call, provider: &ResourceProvider) -> Value {
    let id = provider.segment.row.id;
    let path = format!("resource_providers/{id}");
    let parts = known(call, &PARTS).map(|part| link(part, &format!("{path}/{part}")));
    let parts = [link("self", &path)].into_iter().chain(parts);
    let mut view = json!({
        "uuid": id,
        "name": provider.name(),
        "generation": provider.generation,
        "links": parts.collect::<Value>(),
    });
    if call.minor >= 14 {
        view["parent_provider_uuid"] = Value::Null;
        view["root_provider_uuid"] = json!(id);
    }
    view
}

fn inventory(Inventory { total, reserved, .. }: Inventory) -> Value {
    json!({
        "total": total,
        "reserved": reserved,
        "min_unit": 1,
        "max_unit": 1,
        "step_size": 1,
        "allocation_ratio": 1.0,
    })
}

fn known(call: &Call, names: &'static [(&str, u32)]) -> impl Iterator<Item = &'static str> {
    names.iter().filter(|(_, since)| call.minor >= *since).map(|(name, _)| *name)
}

enum Filter<'a> {
    Name(&'a str),
    /// Whether the provider's UUID is to be among these.
    Among(Vec<Uuid>, bool),
    Resources(Vec<(&'a str, u64)>),
    /// Whether a provider without traits passes.
    Traits(bool),
}

impl<'a> Filter<'a> {
    fn parse(name: &str, value: &'a str) -> Result<Self, Fault> {
        let invalid = || Fault::bad_request(format!("Invalid value for {name}: '{value}'."));
        let uuid = |text: &str| text.parse::<Uuid>().map_err(|_| invalid());
        let amount = |text: &'a str| {
            let (class, amount) = text.split_once(':').filter(|(class, _)| !class.is_empty())?;
            Some((class, amount.parse().ok().filter(|&amount| amount > 0)?))
        };
        Ok(match name {
            "name" => Self::Name(value),
            "member_of" => {
                let listed = value.strip_prefix('!').unwrap_or(value);
                let ids = match listed.strip_prefix("in:") {
                    Some(ids) => ids.split(',').map(uuid).collect::<Result<_, _>>()?,
                    None => vec![uuid(listed)?],
                };
                Self::Among(ids, listed == value)
            }
            "resources" => Self::Resources(
                value.split(',').map(amount).collect::<Option<_>>().ok_or_else(invalid)?,
            ),
            "required" if value.is_empty() => return Err(invalid()),
            "required" => Self::Traits(value.split(',').all(|name| name.starts_with('!'))),
            _ => Self::Among(vec![uuid(value)?], true),
        })
    }

    async fn admits(&self, call: &Call, provider: &ResourceProvider) -> Result<bool, Fault> {
        Ok(match self {
            Self::Name(name) => provider.name() == *name,
            Self::Among(ids, is) => ids.contains(&provider.segment.row.id.into()) == *is,
            Self::Traits(passes) => *passes,
            Self::Resources(wanted) if wanted.iter().any(|(it, _)| !CLASSES.contains(it)) => false,
            Self::Resources(wanted) => {
                let inventories = call.app.plugin.inventories(provider).await?;
                // More than one is above `max_unit`.
                wanted.iter().all(|&(class, amount)| {
                    let inventory = inventories.get(class);
                    amount == 1 && inventory.is_some_and(|it| it.reserved + it.used < it.total)
                })
            }
        })
    }
}
