//! The ids of what has [moved](trefoil_plugin::alias): the present pod's in a request, and the
//! first in its answer. So all between the two deals only in the pods' ids.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use trefoil_plugin::alias;
use trefoil_store::table::Alias;
use trefoil_store::{Db, DbErr};
use uuid::Uuid;

use super::{Outcome, Query};

/// The fields and parameters of either API that can name a server or a volume.
const ID_FIELDS: [&str; 20] = [
    "different_host",
    "id",
    "instance",
    "instance_id",
    "instance_uuid",
    "local_to_instance",
    "marker",
    "members",
    "resource_id",
    "resource_uuid",
    "same_host",
    "serverId",
    "server_id",
    "server_uuid",
    "source_volid",
    "uuid",
    "volumeId",
    "volume_id",
    "volume_uuid",
    "volumes",
];
/// Below these is users' own text, or what never moves.
const OTHER_FIELDS: [&str; 7] =
    ["extra_specs", "flavor", "image", "meta", "metadata", "tags", "volume_image_metadata"];
/// A refusal may repeat whatever its request had.
const MOST_IN_A_MESSAGE: usize = 16;

static ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").expect("the pattern is valid")
});

#[derive(Default)]
pub(super) struct Aliases {
    asked: HashSet<Uuid>,
    rows: HashMap<Uuid, Alias>,
}

impl Aliases {
    /// Rewrites a request, and says whether that has changed it.
    pub(super) async fn resolve(
        &mut self,
        db: &Db,
        (path, query, body): (&mut [String], &mut Query, &mut Value),
    ) -> Result<bool, DbErr> {
        let ids_end =
            path.iter().position(|it| OTHER_FIELDS.contains(&&**it)).unwrap_or(path.len());
        let mut texts = Vec::from_iter(&mut path[..ids_end]);
        let named = query.0.iter_mut().filter(|(key, _)| ID_FIELDS.contains(&&**key));
        texts.extend(named.map(|(_, value)| value));
        find_ids(body, false, &mut texts);
        *self = Self::default();
        self.read(db, &texts).await?;
        Ok(self.replace(texts, |alias| *alias.current_id))
    }

    /// Reads the aliases of the ids that the answer has and the request had not.
    pub(super) async fn learn(&mut self, db: &Db, outcome: &mut Outcome) -> Result<(), DbErr> {
        let (mut texts, mut named) = (Vec::new(), Vec::new());
        match outcome {
            Ok(answer) => find_ids(&mut answer.body, false, &mut texts),
            Err(fault) => {
                let ids = ID.find_iter(&fault.message).take(MOST_IN_A_MESSAGE);
                named.extend(ids.map(|id| id.as_str().to_owned()));
            }
        }
        texts.extend(&mut named);
        self.read(db, &texts).await
    }

    pub(super) fn present(&self, outcome: &mut Outcome) {
        match outcome {
            _ if self.rows.is_empty() => {}
            Err(fault) => fault.message = self.within(&fault.message),
            Ok(answer) => {
                self.restore(&mut answer.body);
                let mut texts = Vec::new();
                find_ids(&mut answer.body, false, &mut texts);
                self.replace(texts, |alias| *alias.top_id);
            }
        }
    }

    async fn read(&mut self, db: &Db, texts: &[&mut String]) -> Result<(), DbErr> {
        let ids = texts.iter().filter_map(|text| text.parse().ok());
        let new = Vec::from_iter(ids.filter(|&id| self.asked.insert(id)));
        for alias in alias::among(db, new).await? {
            self.rows.insert(*alias.id, alias);
        }
        Ok(())
    }

    fn of(&self, text: &str) -> Option<&Alias> {
        self.rows.get(&text.parse().ok()?)
    }

    fn replace(&self, texts: Vec<&mut String>, wanted: fn(&Alias) -> Uuid) -> bool {
        let mut has_changed = false;
        for text in texts {
            if let Some(alias) = self.of(text).filter(|it| wanted(it) != *it.id) {
                (*text, has_changed) = (wanted(alias).to_string(), true);
            }
        }
        has_changed
    }

    /// Puts back what a move has changed, and drops the deleted servers that it has left behind.
    fn restore(&self, value: &mut Value) {
        let alias_of = |view: &Value| self.of(view["id"].as_str()?);
        if let Some(alias) = alias_of(value) {
            alias::restore(alias, value);
        }
        match value {
            Value::Array(items) => {
                let is_former = |it: &Value| alias_of(it).is_some_and(|it| it.id != it.current_id);
                items.retain(|item| item["status"] != "DELETED" || !is_former(item));
                items.iter_mut().for_each(|item| self.restore(item));
            }
            Value::Object(fields) => {
                for (name, field) in fields.iter_mut().filter(|it| !OTHER_FIELDS.contains(&&**it.0))
                {
                    match field {
                        Value::String(text) if name == "href" => *text = self.within(text),
                        _ => self.restore(field),
                    }
                }
            }
            _ => {}
        }
    }

    /// A link or a message, with the first ids in place of any others.
    fn within(&self, text: &str) -> String {
        let first =
            |id: &Captures| self.of(&id[0]).map_or(id[0].into(), |it| it.top_id.to_string());
        ID.replace_all(text, first).into()
    }
}

fn find_ids<'a>(value: &'a mut Value, is_id: bool, found: &mut Vec<&'a mut String>) {
    match value {
        Value::String(text) if is_id => found.push(text),
        Value::Array(items) => items.iter_mut().for_each(|item| find_ids(item, is_id, found)),
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut().filter(|it| !OTHER_FIELDS.contains(&&**it.0)) {
                find_ids(field, ID_FIELDS.contains(&&**name), found);
            }
        }
        _ => {}
    }
}
