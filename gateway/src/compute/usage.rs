//! `/os-simple-tenant-usage`, summed over the pods.

use std::collections::{BTreeMap, HashMap};

use axum::http::Method;
use chrono::NaiveDateTime;
use futures::future::try_join_all;
use serde_json::{Value, json};
use trefoil_plugin::moves;
use trefoil_store::table::{Alias, Pod};

use crate::error::Fault;
use crate::relay::{Answer, Call, Outcome, Paging, Query, one_or_many};

/// Each total, and what a server's hours are multiplied by for it.
const TOTALS: [(&str, Option<&str>); 4] = [
    ("total_hours", None),
    ("total_vcpus_usage", Some("vcpus")),
    ("total_memory_mb_usage", Some("memory_mb")),
    ("total_local_gb_usage", Some("local_gb")),
];

/// One server's usage, and the period that its pod reported on.
struct Record {
    server: Value,
    start: Value,
    stop: Value,
}

/// Fails while a pod is down, since a bill must not be quietly short.
pub(super) async fn report(call: &Call, is_one_project: bool) -> Outcome {
    let envelope = if is_one_project { "tenant_usage" } else { "tenant_usages" };
    let (pods, project_id) = (call.pods().await?, call.path().get(1).copied());
    let records = try_join_all(pods.iter().map(|pod| read(call, pod, envelope))).await?;
    let aliases = moves::aliases(call.app.plugin.db(), project_id).await?;
    let aliases = HashMap::from_iter(aliases.iter().map(|it| (it.id.to_string(), it)));
    let mut records = join_moved(records.into_iter().flatten(), &aliases);

    let mut body = json!({});
    if call.since(40) {
        let paging = Paging::read(&call.query)?;
        records = paging.cut(records, id)?;
        if let Some(last) = records.last().filter(|_| records.len() == paging.limit) {
            body[format!("{envelope}_links")] = call.next_links(id(last));
        }
    }
    let mut projects = BTreeMap::<_, Vec<_>>::new();
    for record in &records {
        projects.entry(record.server["tenant_id"].as_str()).or_default().push(record);
    }
    let is_detailed = is_one_project || call.query.get("detailed") == Some("1");
    let mut summaries = projects.values().map(|records| summary(records, is_detailed));
    body[envelope] = match is_one_project {
        true => summaries.next().unwrap_or(json!({})),
        false => summaries.collect(),
    };
    Ok(Answer::ok(body))
}

async fn read(call: &Call, pod: &Pod, envelope: &str) -> Result<Vec<Record>, Fault> {
    let mut query: Query = call.query.clone().without(&["limit", "marker"]).with("detailed", 1);
    let (mut records, path) = (Vec::new(), call.path());
    // A project's earlier counterparts in a foreign pod have gone, and only the whole report has them.
    let only = path.get(1).filter(|_| pod.is_foreign());
    let envelope = if only.is_some() { "tenant_usages" } else { envelope };
    loop {
        let request = match only {
            Some(_) => {
                call.app.jobs.client(pod).nova().at("compute 2.40").request(Method::GET, &path[..1])
            }
            None => call.flow.request_at(40, pod, Method::GET, &path),
        };
        let (body, mut has_any) = (call.send(request.query(&query.0)).await?.body, false);
        for project in one_or_many(&body[envelope]) {
            for server in project["server_usages"].as_array().into_iter().flatten() {
                has_any = true;
                if call.may_show(pod, server) && only.is_none_or(|id| server["tenant_id"] == *id) {
                    let (start, stop) = (project["start"].clone(), project["stop"].clone());
                    records.push(Record { server: server.clone(), start, stop });
                }
            }
        }
        match Query::next_marker(&body, envelope) {
            Some(marker) if has_any && query.get("marker") != Some(&marker) => {
                query = query.with("marker", marker)
            }
            _ => return Ok(records),
        }
    }
}

/// One record for each server, in the order of their ids, however many pods it has been in.
fn join_moved(
    records: impl Iterator<Item = Record>,
    aliases: &HashMap<String, &Alias>,
) -> Vec<Record> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        let current = aliases.get(id(&record)).map(|it| it.current_id.to_string());
        servers.entry(current.unwrap_or(id(&record).into())).or_default().push(record);
    }
    servers.into_iter().map(|(id, stays)| joined(id, stays)).collect()
}

/// The time in which two pods had the server counts once.
fn joined(current_id: String, mut stays: Vec<Record>) -> Record {
    if stays.len() > 1 {
        let spans = stays.iter().filter_map(Record::span).collect();
        let began = stays.iter().filter_map(|it| it.server["started_at"].as_str()).min();
        let began = json!(began);
        stays.sort_by_key(|it| id(it) != current_id);
        stays[0].server["hours"] = json!(covered(spans));
        stays[0].server["started_at"] = began;
    }
    let mut record = stays.swap_remove(0);
    record.server["instance_id"] = current_id.into();
    record
}

impl Record {
    /// When it began and ended within the period, in hours since 1970.
    fn span(&self) -> Option<(f64, f64)> {
        let time = |text: &Value| text.as_str()?.parse::<NaiveDateTime>().ok();
        let began = time(&self.server["started_at"]).max(time(&self.start))?;
        let began = began.and_utc().timestamp_micros() as f64 / 3.6e9;
        Some((began, began + self.server["hours"].as_f64()?))
    }
}

fn covered(mut spans: Vec<(f64, f64)>) -> f64 {
    spans.sort_by(|a, b| a.0.total_cmp(&b.0));
    let add = |(sum, reached): (f64, f64), (began, ended): (f64, f64)| {
        (sum + (ended - began.max(reached)).max(0.0), reached.max(ended))
    };
    spans.into_iter().fold((0.0, f64::MIN), add).0
}

fn summary(records: &[&Record], is_detailed: bool) -> Value {
    let Record { server, start, stop } = records[0];
    let mut summary = json!({ "tenant_id": server["tenant_id"], "start": start, "stop": stop });
    for (total, factor) in TOTALS {
        let share = |Record { server, .. }: &&Record| {
            let number = |name: &str| server[name].as_f64().unwrap_or(0.0);
            number("hours") * factor.map_or(1.0, number)
        };
        summary[total] = json!(records.iter().map(share).sum::<f64>());
    }
    if is_detailed {
        summary["server_usages"] = records.iter().map(|record| record.server.clone()).collect();
    }
    summary
}

fn id(record: &Record) -> &str {
    record.server["instance_id"].as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hours_in_which_both_pods_had_a_server_count_once() {
        let stay = |id, began, hours| Record {
            server: json!({"instance_id": id, "started_at": began, "hours": hours, "state": id}),
            start: json!("2030-01-02T00:00:00.000000"),
            stop: Value::Null,
        };
        let stays = vec![
            stay("source", "2030-01-01T00:00:00.000000", 10),
            stay("reverted", "2030-01-02T02:00:00.000000", 1),
            stay("target", "2030-01-02T08:00:00.000000", 4),
        ];

        let server = joined("target".into(), stays).server;

        assert_eq!([&server["hours"], &server["state"]], [&json!(12.0), &json!("target")]);
        assert_eq!(server["started_at"], "2030-01-01T00:00:00.000000");
    }
}
