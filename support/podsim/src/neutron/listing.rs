//! Reading: filters, pages and field selection.

use serde_json::{Value, json};

use super::{Kind, Neutron};
use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, is_spelled};

impl Neutron {
    pub(super) fn show(&self, kind: Kind, id: &str, request: &Request) -> Result<Value> {
        let row = self.visible(kind, id, &request.caller)?;
        Ok(select(self.view(kind, row, &request.caller), request))
    }

    pub(super) fn list(&mut self, kind: Kind, request: &Request) -> Result {
        let caller = &request.caller;
        if kind == Kind::Group {
            let named = request.param("project_id").or(request.param("tenant_id"));
            self.default_group(named.filter(|_| caller.is_admin()).unwrap_or(&caller.project_id));
        }
        let filters = filters(kind, request)?;
        // Rows go in the order of the page, so that those after it need no view.
        let rows = self[kind].after(request.param("marker").unwrap_or_default());
        let rows = rows.filter(|row| self.is_visible(kind, row, caller));
        let is_wanted =
            |view: &Value| filters.iter().all(|(field, wanted)| matches(view, field, wanted));
        // A port's view adds nothing to its row.
        let rows = rows.filter(|row| kind != Kind::Port || is_wanted(row));
        let views = rows.map(|row| self.view(kind, row, caller)).filter(is_wanted);
        let views = views.take(self.limit(request).unwrap_or(usize::MAX)).collect();
        Ok(self.page(&kind.plural(), views, request))
    }

    fn limit(&self, request: &Request) -> Option<usize> {
        let asked = request.param("limit").and_then(|it| it.parse().ok()).filter(|it| *it > 0);
        asked.into_iter().chain(self.page_size).min()
    }

    pub(super) fn page(
        &self,
        envelope: &str,
        mut views: Vec<Value>,
        request: &Request,
    ) -> Response {
        views.retain(|view| view.id() > request.param("marker").unwrap_or_default());
        views.sort_by(|left, right| left.id().cmp(right.id()));

        let mut body = json!({});
        if let Some(limit) = self.limit(request)
            && views.len() >= limit
        {
            views.truncate(limit);
            let next = request.next_page(views[limit - 1].id());
            body[format!("{envelope}_links")] = json!([{"rel": "next", "href": next}]);
        }
        body[envelope] = views.into_iter().map(|view| select(view, request)).collect();
        Response::ok(body)
    }
}

fn filters(kind: Kind, request: &Request) -> Result<Vec<(&str, Vec<&str>)>> {
    let names = request.query.iter().map(|(name, _)| name.as_str());
    let names = names.filter(|name| !matches!(*name, "fields" | "limit" | "marker"));
    let filter = |name| match kind.is_filter(name) {
        true => Ok((name, request.params(name))),
        false => Err(Error::bad_request(format!("['{name}'] is invalid attribute for filtering"))),
    };
    names.map(filter).collect()
}

fn matches(view: &Value, field: &str, wanted: &[&str]) -> bool {
    let is_wanted = |value| wanted.iter().any(|text| is_spelled(value, text));
    match field {
        "fixed_ips" => view.items(field).iter().any(|fixed_ip| {
            let mut conditions = wanted.iter().filter_map(|condition| condition.split_once('='));
            conditions.all(|(key, text)| fixed_ip[key] == text)
        }),
        "tags" => wanted.join(",").split(',').all(|tag| view.items(field).contains(&tag.into())),
        _ => is_wanted(&view[field]) || view.items(field).iter().any(is_wanted),
    }
}

fn select(mut view: Value, request: &Request) -> Value {
    let wanted = request.params("fields");
    view.keep(|field| wanted.is_empty() || wanted.contains(&field));
    view
}
