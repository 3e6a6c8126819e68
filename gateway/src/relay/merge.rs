//! One sorted list out of the sorted lists of several pods.
//!
//! A pod cannot start at another pod's marker, and breaks ties by columns that no API shows. So
//! each page replays the merge from the start and cuts it after the marker. That never loses or
//! repeats an item, even where [`Order`] and a pod's database disagree.

use std::collections::VecDeque;
use std::mem::take;

use axum::http::Method;
use futures::future::join_all;
use serde_json::Value;
use trefoil_store::table::Pod;

use super::call::Call;
use super::order::Order;
use super::paging::{MAX_LIMIT, Paging};
use super::query::Query;
use crate::error::Fault;

/// Puts an item into the top's terms before it is compared, and says whether to keep it.
type Adapt<'a> = &'a (dyn Fn(&Pod, &mut Value) -> bool + Sync);

#[derive(Clone)]
pub(crate) struct Merge<'a> {
    pub(crate) call: &'a Call,
    /// Where each pod has the list. Its items must show what they are sorted by.
    pub(crate) path: &'a [&'a str],
    pub(crate) envelope: &'a str,
    pub(crate) order: Order,
    pub(crate) paging: &'a Paging,
    pub(crate) adapt: Adapt<'a>,
}

/// A merge whose pods have sent their first pages.
pub(crate) struct Merging<'a> {
    merge: Merge<'a>,
    sources: Vec<Source>,
    /// The indexes of the sources that have items, in the order of their first ones.
    queue: VecDeque<usize>,
    /// The indexes of those that have yet to take their places there.
    unplaced: Vec<usize>,
}

struct Source {
    pod: Pod,
    query: Query,
    items: VecDeque<Value>,
    has_more: bool,
    is_down: bool,
}

impl<'a> Merge<'a> {
    /// Asks the pods at once, each with its own filters. Any refusal is the list's.
    pub(crate) async fn open(self, pods: Vec<(Pod, Query)>) -> Result<Merging<'a>, Fault> {
        let wanted = self.paging.marker.is_none().then(|| self.paging.span().max(1));
        let source = |(pod, query): (Pod, Query)| {
            let query = query.without(&["marker", "offset"]);
            let query = query.with("limit", wanted.unwrap_or(MAX_LIMIT).min(MAX_LIMIT));
            Source { pod, query, items: VecDeque::new(), has_more: true, is_down: false }
        };
        let mut sources: Vec<_> = pods.into_iter().map(source).collect();
        let outcomes = join_all(sources.iter_mut().map(|source| self.fill(source))).await;
        for (source, outcome) in sources.iter_mut().zip(outcomes) {
            match outcome {
                Err(fault) if fault.is_outage() => {
                    (source.is_down, source.has_more) = (true, false)
                }
                outcome => outcome?,
            }
        }
        let unplaced = (0..sources.len()).collect();
        Ok(Merging { merge: self, sources, queue: VecDeque::new(), unplaced })
    }

    /// How many of a pod's items the list has, for a filter that the pod cannot apply.
    pub(crate) async fn count(&self, pod: Pod, query: Query) -> Result<u64, Fault> {
        let query = query.without(&["marker", "offset"]).with("limit", MAX_LIMIT);
        let mut source =
            Source { pod, query, items: VecDeque::new(), has_more: true, is_down: false };
        let mut count = 0;
        while source.has_more {
            self.fill(&mut source).await?;
            count += take(&mut source.items).len() as u64;
        }
        Ok(count)
    }

    async fn fill(&self, source: &mut Source) -> Result<(), Fault> {
        while source.items.is_empty() && source.has_more {
            let request = self.call.request(&source.pod, Method::GET, self.path);
            let mut body = self.call.part(request.query(&source.query.0)).await?;
            let Some(mut items) =
                body.get_mut(self.envelope).and_then(Value::as_array_mut).map(take)
            else {
                return Err(Fault::incomplete(self.envelope, &source.pod));
            };
            let marker = items.last().and_then(|item| item["id"].as_str());
            if marker == source.query.get("marker") {
                source.has_more = false;
                break;
            }
            // Cinder's attachments have no links, and its groups have them under another name.
            let is_full = source.query.count("limit")? == Some(items.len());
            let is_linked =
                body.as_object().is_some_and(|it| it.keys().any(|key| key.ends_with("_links")));
            source.has_more = marker.is_some() && (is_full || is_linked);
            source.query = source.query.clone().with("marker", marker.unwrap_or_default());
            items.retain_mut(|item| item.is_object() && (self.adapt)(&source.pod, item));
            source.items = items.into();
        }
        Ok(())
    }
}

impl Merging<'_> {
    /// The pods that did not answer, or have no such service. For each, the caller must know that
    /// it has nothing to list, give [`Self::stand_in`] all that it has, or fail.
    pub(crate) fn down(&self) -> Vec<Pod> {
        self.sources.iter().filter(|it| it.is_down).map(|source| source.pod.clone()).collect()
    }

    pub(crate) fn stand_in(&mut self, pod: &Pod, mut items: Vec<Value>) {
        items.sort_by(|a, b| self.merge.order.compare(a, b));
        if let Some(source) = self.sources.iter_mut().find(|source| source.pod.id == pod.id) {
            source.items = items.into();
        }
    }

    /// The page. A marker may have been deleted or filtered out since it was listed; only then is
    /// `marked` awaited, for the item itself or the refusal of an unknown marker.
    pub(crate) async fn page(
        mut self,
        marked: impl Future<Output = Result<Value, Fault>>,
    ) -> Result<Vec<(Pod, Value)>, Fault> {
        let paging = self.merge.paging;
        let mut start = paging.marker.is_none().then_some(0);
        let mut merged = Vec::new();
        while start.is_none_or(|start| merged.len() - start < paging.span()) {
            let Some((source, item)) = self.next().await? else { break };
            if start.is_none() && item["id"].as_str() == paging.marker.as_deref() {
                start = Some(merged.len() + 1);
            }
            merged.push((source, item));
        }
        let start = match start {
            Some(start) => start,
            None => {
                let marked = marked.await?;
                let is_before = |item| self.merge.order.compare(item, &marked).is_lt();
                merged.iter().take_while(|(_, item)| is_before(item)).count()
            }
        };
        let page = merged.into_iter().skip(start).skip(paging.offset).take(paging.limit);
        Ok(page.map(|(source, item)| (self.sources[source].pod.clone(), item)).collect())
    }

    async fn next(&mut self) -> Result<Option<(usize, Value)>, Fault> {
        for index in self.unplaced.drain(..) {
            self.merge.fill(&mut self.sources[index]).await?;
            let Some(head) = self.sources[index].items.front() else { continue };
            let place = self.queue.partition_point(|&other| {
                let ordering = self.merge.order.compare(&self.sources[other].items[0], head);
                ordering.then(other.cmp(&index)).is_lt()
            });
            self.queue.insert(place, index);
        }
        let Some(index) = self.queue.pop_front() else { return Ok(None) };
        self.unplaced.push(index);
        Ok(self.sources[index].items.pop_front().map(|item| (index, item)))
    }
}
