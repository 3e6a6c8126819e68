//! One sorted list out of the sorted lists of several pods.
//!
//! A pod cannot start at another pod's marker, and breaks ties by columns that no API shows. So a
//! page leaves a [cursor](crate::app::cursors) with its place in each pod's list. Without one that still
//! holds, the merge is replayed from the start and cut after the marker. That never loses or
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
use crate::app::cursors::{Next, Place};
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
    /// Whether the sources start at the marker.
    is_resumed: bool,
}

struct Source {
    pod: Pod,
    query: Query,
    items: VecDeque<Value>,
    has_more: bool,
    /// The id of the last item that was taken.
    after: Option<String>,
    /// What stands in for the items of a pod that is down.
    stand_ins: Option<Vec<Value>>,
}

impl Source {
    fn new(pod: Pod, query: Query) -> Self {
        let query = query.without(&["offset"]);
        Self { pod, query, items: VecDeque::new(), has_more: true, after: None, stand_ins: None }
    }

    fn start(&mut self, after: Option<String>, limit: usize) {
        let query =
            take(&mut self.query).without(&["marker"]).with("limit", limit.clamp(1, MAX_LIMIT));
        self.query = after.iter().fold(query, |query, id| query.with("marker", id));
        (self.after, self.has_more) = (after, self.stand_ins.is_none());
        self.items = self.stand_ins.iter().flatten().cloned().collect();
    }

    fn next(&self) -> Next {
        match self.items.front() {
            Some(item) => Next::Item(id_of(item).into()),
            None if self.has_more => Next::Unread,
            None => Next::End,
        }
    }
}

impl<'a> Merge<'a> {
    /// Asks the pods at once, each with its own filters. Any refusal is the list's.
    pub(crate) async fn open(self, pods: Vec<(Pod, Query)>) -> Result<Merging<'a>, Fault> {
        let sources = pods.into_iter().map(|(pod, query)| Source::new(pod, query)).collect();
        let (queue, unplaced) = Default::default();
        let mut merging = Merging { merge: self, sources, queue, unplaced, is_resumed: false };
        merging.is_resumed = merging.resume().await;
        if !merging.is_resumed {
            merging.rewind().await?;
        }
        Ok(merging)
    }

    /// Who asks for which list.
    fn identity(&self) -> String {
        let (user, query) = (&self.call.user.identity, self.call.query.clone());
        let asked =
            (self.path, query.without(&["marker", "limit", "offset"]), self.call.flow.version);
        format!("{:?}", (&user.project_id, &user.user_id, &user.roles, asked))
    }

    /// How many of a pod's items the list has, for a filter that the pod cannot apply.
    pub(crate) async fn count(&self, pod: Pod, query: Query) -> Result<u64, Fault> {
        self.fold((pod, query), 0, |count, _| count + 1).await
    }

    /// Goes through all of a pod's items, a page at a time.
    pub(crate) async fn fold<T>(
        &self,
        (pod, query): (Pod, Query),
        mut sum: T,
        add: impl Fn(T, Value) -> T,
    ) -> Result<T, Fault> {
        let mut source = Source::new(pod, query);
        source.start(None, MAX_LIMIT);
        while source.has_more {
            self.fill(&mut source).await?;
            sum = take(&mut source.items).into_iter().fold(sum, &add);
        }
        Ok(sum)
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
            // A pod that has more than was expected of it may have all that the page needs.
            let limit = source.query.count("limit")?.max(Some(self.paging.span().min(MAX_LIMIT)));
            let query = take(&mut source.query).with("limit", limit.unwrap_or(MAX_LIMIT));
            source.query = query.with("marker", marker.unwrap_or_default());
            items.retain(|item| item.is_object() && self.call.may_show(&source.pod, item));
            items.retain_mut(|item| (self.adapt)(&source.pod, item));
            source.items = items.into();
        }
        Ok(())
    }
}

impl Merging<'_> {
    /// The pods that did not answer, or have no such service. For each, the caller must know that
    /// it has nothing to list, give [`Self::stand_in`] all that it has, or fail.
    pub(crate) fn down(&self) -> Vec<Pod> {
        let down = self.sources.iter().filter(|it| it.stand_ins.is_some());
        down.map(|source| source.pod.clone()).collect()
    }

    pub(crate) fn stand_in(&mut self, pod: &Pod, mut items: Vec<Value>) {
        items.sort_by(|a, b| self.merge.order.compare(a, b));
        if let Some(source) = self.sources.iter_mut().find(|source| source.pod.id == pod.id) {
            source.stand_ins = Some(items);
            source.start(None, 0);
        }
    }

    /// Adds items of the pod that only the top knows of yet. This comes after [`Self::down`].
    pub(crate) fn supplement(&mut self, pod: &Pod, mut items: Vec<Value>) {
        if items.is_empty() {
            return;
        }
        items.sort_by(|a, b| self.merge.order.compare(a, b));
        let mut source =
            Source { stand_ins: Some(items), ..Source::new(pod.clone(), Query::default()) };
        source.start(None, 0);
        self.unplaced.push(self.sources.len());
        self.sources.push(source);
    }

    /// Gives up the cursor, which knows nothing of a [supplement](Self::supplement).
    pub(crate) async fn start_over(&mut self) -> Result<(), Fault> {
        if take(&mut self.is_resumed) { self.rewind().await } else { Ok(()) }
    }

    /// The page. A marker may have been deleted or filtered out since it was listed; only then is
    /// `marked` awaited, for the item itself or the refusal of an unknown marker.
    pub(crate) async fn page(
        mut self,
        marked: impl Future<Output = Result<Value, Fault>>,
    ) -> Result<Vec<(Pod, Value)>, Fault> {
        let paging = self.merge.paging;
        let mut page = Vec::new();
        if let Some(marker) = paging.marker.as_ref().filter(|_| !self.is_resumed)
            && self.find(|item| id_of(item) == marker).await?.is_none()
        {
            let (marked, order, down) =
                (marked.await?, self.merge.order.clone(), self.down().len());
            self.rewind().await?;
            if let Some(pod) = self.down().last().filter(|_| self.down().len() > down) {
                return Err(Fault::incomplete(self.merge.envelope, pod));
            }
            page.extend(self.find(|item| order.compare(item, &marked).is_ge()).await?);
        }
        let mut skipped = 0;
        while page.len() + skipped < paging.span() {
            skipped += page.drain(..page.len().min(paging.offset - skipped)).count();
            let Some(item) = self.next().await? else { break };
            page.push(item);
        }
        page.drain(..page.len().min(paging.offset - skipped));
        page.truncate(paging.limit);
        self.leave_cursor(&page).await;
        Ok(page.into_iter().map(|(at, item)| (self.sources[at].pod.clone(), item)).collect())
    }

    /// Whether the marker has a cursor, and each pod's list goes on from there as it did.
    async fn resume(&mut self) -> bool {
        let Merge { call, paging, .. } = self.merge;
        let Some(marker) = &paging.marker else { return false };
        let Some(places) = call.app.cursors.get(&self.merge.identity(), marker).await else {
            return false;
        };
        if !places.iter().map(|it| it.pod).eq(self.sources.iter().map(|it| it.pod.id)) {
            return false;
        }
        for (source, Place { after, taken, .. }) in self.sources.iter_mut().zip(&*places) {
            // About as many as last time, with room for chance.
            source.start(after.clone(), (taken + 2 * taken.isqrt() + 1).min(paging.span()));
        }
        let holds = |(source, place): (&Source, &Place)| {
            source.stand_ins.is_none()
                && (place.next == Next::Unread || place.next == source.next())
        };
        self.fill_all().await.is_ok() && self.sources.iter().zip(&*places).all(holds)
    }

    async fn rewind(&mut self) -> Result<(), Fault> {
        let paging = self.merge.paging;
        let limit = if paging.marker.is_none() { paging.span() } else { MAX_LIMIT };
        self.sources.iter_mut().for_each(|source| source.start(None, limit));
        self.fill_all().await
    }

    async fn fill_all(&mut self) -> Result<(), Fault> {
        (self.queue, self.unplaced) = (VecDeque::new(), (0..self.sources.len()).collect());
        let outcomes = join_all(self.sources.iter_mut().map(|it| self.merge.fill(it))).await;
        for (source, outcome) in self.sources.iter_mut().zip(outcomes) {
            match outcome {
                Err(fault) if fault.is_outage() => {
                    (source.stand_ins, source.has_more) = (Some(Vec::new()), false)
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn leave_cursor(&self, page: &[(usize, Value)]) {
        let Some((_, last)) = page.last().filter(|_| self.down().is_empty()) else { return };
        let mut taken = vec![0; self.sources.len()];
        page.iter().for_each(|&(at, _)| taken[at] += 1);
        let place = |(source, taken): (&Source, usize)| Place {
            pod: source.pod.id,
            after: source.after.clone(),
            next: source.next(),
            taken,
        };
        let places = self.sources.iter().zip(taken).map(place).collect();
        self.merge.call.app.cursors.keep(&self.merge.identity(), id_of(last), places).await;
    }

    /// Takes items up to the first that is wanted, and keeps only that.
    async fn find(
        &mut self,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Option<(usize, Value)>, Fault> {
        loop {
            match self.next().await? {
                Some((_, item)) if !is_wanted(&item) => {}
                found => return Ok(found),
            }
        }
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
        let source = &mut self.sources[index];
        let item = source.items.pop_front().inspect(|it| source.after = Some(id_of(it).into()));
        Ok(item.map(|item| (index, item)))
    }
}

fn id_of(item: &Value) -> &str {
    item["id"].as_str().unwrap_or_default()
}
