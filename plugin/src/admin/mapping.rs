//! Which of a foreign pod's flavors and volume types stand for the top's.

use std::collections::{BTreeMap, BTreeSet};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_admin::Name;
use trefoil_store::Db;
use trefoil_store::table::Pod;
use trefoil_store::table::compute::server;
use trefoil_store::table::pod::ForeignCloud;
use trefoil_store::table::volume::{Family, record};

use super::invalid;
use crate::compute::flavor;
use crate::volume::catalog;
use crate::{Error, Result};

const MOST_MAPPED: usize = 1000;

type Map = BTreeMap<String, String>;

/// A server shows only the pod's flavor, so no two of the top's can have the same.
pub(super) fn amend(name: &str, map: &mut Map, sent: &Option<BTreeMap<Name, Name>>) -> Result<()> {
    map.extend(sent.iter().flatten().map(|(top, own)| ((**top).into(), (**own).into())));
    map.retain(|_, own| !own.is_empty());
    let mut seen = BTreeSet::new();
    match map.values().find(|own| !seen.insert(*own)) {
        Some(own) => Err(invalid(format!("{name}: the pod's {own} can stand for only one"))),
        None if map.len() > MOST_MAPPED => {
            Err(invalid(format!("{name} has over {MOST_MAPPED} entries")))
        }
        None => Ok(()),
    }
}

/// What is in the pod shows the top's name and size by its entry, so one that is in use stays.
pub(super) async fn check(db: &Db, pod: &Pod, before: Option<&ForeignCloud>) -> Result<()> {
    let (Some(now), blank) = (pod.foreign_cloud.as_deref(), ForeignCloud::default()) else {
        return Ok(());
    };
    let before = before.unwrap_or(&blank);

    let flavors = Vec::from_iter(flavor::all(db).await?.into_iter().filter(|it| !it.deleted));
    let find = |key: &str| flavors.iter().find(|it| it.id == key || it.name == key);
    for flavor in changed("flavor", (&before.flavors, &now.flavors), find)? {
        let own = server::Entity::find().filter(server::Column::PodId.eq(pod.id));
        if own.filter(server::Column::FlavorName.eq(&flavor.name)).one(db).await?.is_some() {
            return Err(in_use("servers of flavor", &flavor.name));
        }
    }

    let mut types = catalog::all_of(db, Family::Volume).await?;
    types.retain(|it| !it.deleted);
    let find =
        |key: &str| types.iter().find(|it| it.id.to_string() == key || catalog::is_named(it, key));
    for kind in changed("volume type", (&before.volume_types, &now.volume_types), find)? {
        let own = record::Entity::find().filter(record::Column::PodId.eq(pod.id));
        if own.filter(record::Column::TypeId.eq(kind.id)).one(db).await?.is_some() {
            return Err(in_use("volumes of type", &kind.name));
        }
    }
    Ok(())
}

/// The top's items whose entries differ. A new entry must name one that has no other.
fn changed<'a, T: PartialEq>(
    kind: &str,
    (before, now): (&Map, &Map),
    find: impl Fn(&str) -> Option<&'a T>,
) -> Result<Vec<&'a T>> {
    let mapped = Vec::from_iter(now.keys().filter_map(|key| find(key)));
    for key in now.keys().filter(|key| !before.contains_key(*key)) {
        let item = find(key).ok_or_else(|| invalid(format!("the top has no {kind} {key}")))?;
        if mapped.iter().filter(|it| **it == item).count() > 1 {
            return Err(invalid(format!("{kind} {key} is mapped both by its name and by its id")));
        }
    }
    let keys = before.keys().chain(now.keys()).filter(|key| before.get(*key) != now.get(*key));
    Ok(keys.filter_map(|key| find(key)).collect())
}

fn in_use(what: &str, name: &str) -> Error {
    let message = format!("The pod has {what} {name}. Move or delete them, and then map it.");
    Error::conflict("MappingInUse", message)
}
