//! Cinder's lists: filters, order and pages.

use std::cmp::Ordering;

use serde_json::{Value, json};

use crate::http::{Error, Request, Response, Result};
use crate::table::{Row, compare, is_spelled};

pub(super) struct Listing<'a> {
    pub(super) envelope: &'a str,
    /// The field that names a row's project.
    pub(super) owner: &'a str,
    pub(super) filters: &'a [&'a str],
    pub(super) sort_keys: &'a [&'a str],
    /// The fields of a list without details.
    pub(super) brief: &'a [&'a str],
}

impl Listing<'_> {
    /// `rows` are the views of all projects' items.
    pub(super) fn answer(&self, request: &Request, page_size: usize, rows: Vec<Value>) -> Result {
        let (mut rows, order) = (rows, self.order(request)?);
        rows.sort_by(|left, right| order(left, right));
        let start = match request.param("marker") {
            None => 0,
            Some(marker) => {
                let unknown = || Error::not_found(format!("{marker} could not be found."));
                rows.iter().position(|row| row.id() == marker).ok_or_else(unknown)? + 1
            }
        };
        let limit = number(request, "limit")?.unwrap_or(page_size).min(page_size);
        let passes = |row: &&Value| self.passes(request, row);
        let page =
            rows[start..].iter().filter(passes).skip(number(request, "offset")?.unwrap_or(0));
        let mut page: Vec<_> = page.take(limit).cloned().collect();
        if request.path.len() == 1 {
            page.iter_mut().for_each(|row| row.keep(|field| self.brief.contains(&field)));
        }

        let mut body = json!({self.envelope: page});
        if let Some(last) = page.last().filter(|_| page.len() == limit) {
            let next = json!([{"rel": "next", "href": request.next_page(last.id())}]);
            body[format!("{}_links", self.envelope)] = next;
        }
        if request.version >= 45 && request.flag("with_count") {
            body["count"] = rows.iter().filter(passes).count().into();
        }
        Ok(Response::ok(body))
    }

    pub(super) fn passes(&self, request: &Request, row: &Value) -> bool {
        let project = match request.caller.is_admin() && request.flag("all_tenants") {
            true => request.param("project_id"),
            false => Some(&*request.caller.project_id),
        };
        let matches = |name: &&str| request.param(name).is_none_or(|it| is_spelled(&row[name], it));
        project.is_none_or(|id| row[self.owner] == id) && self.filters.iter().all(matches)
    }

    fn order<'a>(&self, request: &'a Request) -> Result<impl Fn(&Value, &Value) -> Ordering + 'a> {
        let key = request.param("sort_key").unwrap_or("created_at");
        let mut keys = vec![(key, request.param("sort_dir").unwrap_or("desc"))];
        if let Some(sort) = request.param("sort") {
            keys = sort.split(',').map(|it| it.split_once(':').unwrap_or((it, "desc"))).collect();
        }
        for (key, direction) in &keys {
            if !self.sort_keys.contains(key) || !matches!(*direction, "asc" | "desc") {
                return Err(Error::bad_request("Invalid input received: Invalid sort key"));
            }
        }
        keys.extend(["created_at", "id"].map(|key| (key, keys[0].1)));
        Ok(move |left: &Value, right: &Value| {
            let by_key = keys.iter().map(|&(key, direction)| {
                let ordering = compare(&left[key], &right[key]);
                if direction == "asc" { ordering } else { ordering.reverse() }
            });
            by_key.fold(Ordering::Equal, Ordering::then)
        })
    }
}

fn number(request: &Request, name: &str) -> Result<Option<usize>> {
    let invalid = |_| Error::bad_request(format!("{name} param must be a positive integer"));
    request.param(name).map(|text| text.parse().map_err(invalid)).transpose()
}
