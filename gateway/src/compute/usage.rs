//! `/os-simple-tenant-usage`, summed over the pods.

use std::collections::BTreeMap;

use axum::http::Method;
use futures::future::try_join_all;
use serde_json::{Value, json};
use trefoil_store::table::Pod;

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
    let pods = call.pods().await?;
    let records = try_join_all(pods.iter().map(|pod| read(call, pod, envelope))).await?;
    let mut records: Vec<_> = records.into_iter().flatten().collect();
    records.sort_by(|a, b| id(a).cmp(id(b)));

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
    let mut records = Vec::new();
    loop {
        let request = call.flow.request_at(40, pod, Method::GET, &call.path()).query(&query.0);
        let body = call.send(request).await?.body;
        let known = records.len();
        for project in one_or_many(&body[envelope]) {
            for server in project["server_usages"].as_array().into_iter().flatten() {
                let (start, stop) = (project["start"].clone(), project["stop"].clone());
                records.push(Record { server: server.clone(), start, stop });
            }
        }
        let next = body[format!("{envelope}_links")][0]["href"].as_str();
        let next = next.and_then(|href| Some(Query::parse(href.split_once('?')?.1)));
        match next.as_ref().and_then(|next| next.get("marker")) {
            Some(marker) if records.len() > known => query = query.with("marker", marker),
            _ => return Ok(records),
        }
    }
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
