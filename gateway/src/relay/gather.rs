//! Lists of what each pod has for itself, such as its hosts, read whole from all pods.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_store::table::Pod;

use super::{Call, Query};
use crate::error::Fault;

/// In the order of the pods, and within each in its own.
pub(crate) struct Gathered(pub(crate) Vec<(Arc<Pod>, Value)>);

impl Gathered {
    pub(crate) fn into_items(self) -> Vec<Value> {
        self.0.into_iter().map(|(_, item)| item).collect()
    }
}

impl Call {
    /// The list at this request's path, up to about `most` items of each pod. It fails while a pod
    /// is down. A search that matches nothing is a 404, and stays one if that is so in all pods.
    pub(crate) async fn gather(
        &self,
        envelope: &str,
        query: &Query,
        most: usize,
    ) -> Result<Gathered, Fault> {
        let (pods, path) = (self.pods().await?, self.path());
        let parts = pods.iter().map(|pod| self.whole_list(pod, (&path, query), envelope, most));
        let parts = join_all(parts).await;
        let (mut items, mut no_match) = (Vec::new(), None);
        for (pod, part) in pods.into_iter().map(Arc::new).zip(parts) {
            match part {
                Ok(part) => items.extend(part.into_iter().map(|item| (pod.clone(), item))),
                Err(fault) if fault.status == StatusCode::NOT_FOUND => no_match = Some(fault),
                Err(fault) => return Err(fault),
            }
        }
        no_match.filter(|_| items.is_empty()).map_or(Ok(Gathered(items)), Err)
    }

    pub(super) async fn whole_list(
        &self,
        pod: &Pod,
        (path, query): (&[&str], &Query),
        envelope: &str,
        most: usize,
    ) -> Result<Vec<Value>, Fault> {
        let (mut items, mut query) = (Vec::new(), query.clone());
        loop {
            let request = self.request(pod, Method::GET, path).query(&query.0);
            let body = self.part(request).await.map_err(|fault| match fault.is_outage() {
                true => Fault::incomplete(envelope, pod),
                false => fault,
            })?;
            let listed = body[envelope].as_array().into_iter().flatten();
            items.extend(listed.filter(|item| self.may_show(pod, item)).cloned());
            match Query::next_marker(&body, envelope) {
                Some(next) if items.len() < most && query.get("marker") != Some(&next) => {
                    query = query.with("marker", next);
                }
                _ => return Ok(items),
            }
        }
    }
}

/// Adds each number in `part` to the one at the same place in `sum`.
pub(crate) fn add_up(sum: &mut Value, part: &Value) {
    match part {
        Value::Object(fields) if sum.is_object() || sum.is_null() => {
            fields.iter().for_each(|(name, field)| add_up(&mut sum[name], field));
        }
        Value::Number(number) => {
            *sum = json!(sum.as_i64().unwrap_or(0).saturating_add(number.as_i64().unwrap_or(0)));
        }
        _ => {}
    }
}
