//! The filters of a list that pods would get wrong, since they see a moved server otherwise, or
//! have several ids for one user or image.

use std::collections::HashMap;

use regex::Regex;
use serde_json::Value;
use trefoil_plugin::alias;
use trefoil_plugin::moves::{self, UnderWay};
use trefoil_store::table::Alias;
use uuid::Uuid;

use super::moving;
use crate::error::Fault;
use crate::relay::{Call, Query};

/// Those that the top applies itself. It leaves all to the pods unless a server has moved,
/// or a pod is foreign.
pub(super) struct Filters<'a> {
    moves: &'a UnderWay,
    aliases: HashMap<Uuid, Alias>,
    statuses: Vec<String>,
    image: Option<&'a str>,
    user: Option<&'a str>,
    key_name: Option<Regex>,
}

impl<'a> Filters<'a> {
    /// Takes them out of `query`. `None` stands for all projects.
    pub(super) async fn take(
        call: &'a Call,
        project_id: Option<&str>,
        (moves, has_foreign_pod): (&'a UnderWay, bool),
        query: &mut Query,
    ) -> Result<Self, Fault> {
        let mut statuses = Vec::from_iter(query.all("status").into_iter().map(str::to_uppercase));
        // Pods list deleted servers only when they are asked for them.
        if moves.is_empty() || statuses.iter().any(|it| it.ends_with("DELETED")) {
            statuses.clear();
        }
        // Before 2.83, Nova ignores the last two unless an admin sends them.
        let is_heeded = call.since(83) || call.user.caller().sees_all();
        let mut given = [("image", true), ("user_id", is_heeded), ("key_name", is_heeded)]
            .map(|(name, is_heeded)| call.query.get(name).filter(|_| is_heeded));
        let mut aliases = HashMap::new();
        if given.iter().any(Option::is_some) {
            let all = moves::aliases(call.app.plugin.db(), project_id).await?;
            aliases.extend(all.into_iter().map(|it| (*it.id, it)));
        }
        if aliases.is_empty() && !has_foreign_pod {
            given = [None; 3];
        }
        let [image, user, key_name] = given;
        let key_name = key_name.and_then(|pattern| Regex::new(pattern).ok());
        let taken = [
            ("status", !statuses.is_empty()),
            ("image", image.is_some()),
            ("user_id", user.is_some()),
            ("key_name", key_name.is_some()),
        ];
        *query =
            query.clone().without(&Vec::from_iter(taken.iter().filter(|it| it.1).map(|it| it.0)));
        Ok(Self { moves, aliases, statuses, image, user, key_name })
    }

    pub(super) fn admit(&self, in_pod: &Value) -> bool {
        if self.statuses.is_empty() && self.image.or(self.user).is_none() && self.key_name.is_none()
        {
            return true;
        }
        // The merge needs the server as its pod has sorted it.
        let mut shown = in_pod.clone();
        let id = in_pod["id"].as_str().and_then(|id| id.parse().ok()).unwrap_or_default();
        self.aliases.get(&id).inspect(|it| alias::restore(it, &mut shown));
        self.moves.holding(id).inspect(|row| moving::show_progress(row, &mut shown));
        let has_key =
            |pattern: &Regex| shown["key_name"].as_str().is_some_and(|it| pattern.is_match(it));
        (self.statuses.is_empty() || self.statuses.iter().any(|it| shown["status"] == **it))
            && self.image.is_none_or(|id| shown["image"]["id"] == id)
            && self.user.is_none_or(|id| shown["user_id"] == id)
            && self.key_name.as_ref().is_none_or(has_key)
    }
}
