//! Reading a project's limits in the pods, and raising those that are not the operator's caps.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::{Value, json};
use trefoil_plugin::compute::quota::{self, needed_in_pod};
use trefoil_plugin::pod::{withheld, zone};
use trefoil_plugin::pod_quota::{self, Key, Limits, Reading, is_below};
use trefoil_plugin::volume;
use trefoil_pods::{Error, Method, RefusalKind, Request, Service, StatusCode};
use trefoil_store::DbErr;
use trefoil_store::job::Job;
use trefoil_store::table::{Pod, PodQuota};
use trefoil_store::value::{QuotaService, Timestamp};

use crate::error::Result;
use crate::runner::run::{Next, Run};
use crate::{JobError, Jobs};

/// How long a request waits for a pod's limits, before it counts with those last read.
const READ_TICKS: u32 = 40;

/// A project's limits in one service of one pod, just read.
pub struct PodLimits<'a> {
    api: Api<'a>,
    pub(crate) limits: Limits,
    /// Those that the pod's operator has set.
    pub caps: Limits,
}

#[derive(Clone, Copy)]
struct Api<'a> {
    jobs: &'a Jobs,
    pod: &'a Pod,
    key: Key<'a>,
}

/// Neither Nova nor Cinder lists quotas, so this follows only the projects that are on record.
pub(super) async fn reconcile(run: &Run) -> Result<Next> {
    let rows = pod_quota::in_pod(run.db(), run.pod.id).await?;
    let (mut outcome, mut failed) = (Ok(Next::Rest), Vec::new());
    for row in rows.iter().filter(|row| pod_quota::needs_reading(row)) {
        if failed.contains(&row.service) {
            continue;
        }
        let api = Api::new(&run.jobs, &run.pod, row.service, &row.project_id);
        match api.read().await {
            Ok(_) => {}
            Err(JobError::Pod(error)) if is_gone(&error) => {
                api.key.forget(run.plugin().store()).await?;
            }
            Err(error) => {
                failed.push(row.service);
                outcome = Err(error);
            }
        }
    }
    outcome
}

/// Of the service or the project. Nova answers 400 for one that Keystone does not know.
fn is_gone(error: &Error) -> bool {
    matches!(error, Error::NoEndpoint { .. }) || error.status() == Some(StatusCode::BAD_REQUEST)
}

impl Jobs {
    pub async fn pod_limits<'a>(
        &'a self,
        pod: &'a Pod,
        service: QuotaService,
        project_id: &'a str,
    ) -> Result<PodLimits<'a>> {
        Box::pin(Api::new(self, pod, service, project_id).read()).await
    }

    /// Reads a project's caps in all pods that answer.
    pub async fn read_caps(
        &self,
        service: QuotaService,
        project_id: &str,
    ) -> trefoil_plugin::Result<()> {
        let pods = zone::hosting_pods(self.plugin.db()).await?;
        join_all(pods.iter().map(|pod| self.read_caps_in(pod, service, project_id))).await;
        Ok(())
    }

    /// The refusal, if a pod's quota is what holds up one of `jobs`.
    pub async fn over_quota(&self, jobs: &[Job]) -> Result<Option<JobError>, DbErr> {
        for job in jobs {
            let record = job.record(self.plugin.db()).await?;
            let error = record.map(JobError::recorded);
            if error
                .as_ref()
                .and_then(JobError::refusal)
                .is_some_and(|it| it.kind == RefusalKind::OverQuota)
            {
                return Ok(error);
            }
        }
        Ok(None)
    }

    async fn read_caps_in(&self, pod: &Pod, service: QuotaService, project_id: &str) {
        let reading = self.pod_limits(pod, service, project_id);
        match tokio::time::timeout(self.settings.tick * READ_TICKS, reading).await {
            Ok(Err(JobError::Pod(error))) if is_gone(&error) => {}
            Ok(Err(error)) => {
                tracing::warn!(pod = pod.region_name, cause = error.detail(), "cannot read quotas");
            }
            _ => {}
        }
    }
}

impl PodLimits<'_> {
    /// Lifts the limits that are below `wanted` and are no caps, if `pods.raise_quotas` allows.
    pub async fn raise(&self, mut wanted: Limits) -> Result<()> {
        let Api { jobs, key, .. } = self.api;
        wanted.retain(|name, &mut wanted| {
            !self.caps.contains_key(name)
                && self.limits.get(name).is_some_and(|&limit| is_below(limit, wanted))
        });
        if wanted.is_empty() || !jobs.settings.raise_quotas {
            return Ok(());
        }
        tracing::info!(project_id = key.project_id, ?wanted, "raising quotas in the pod");
        self.note_raise(&wanted).await?;
        let mut body = json!(wanted);
        if key.service == QuotaService::Compute {
            body["force"] = true.into();
        }
        let request = self.api.request(Method::PUT, &[]);
        request.body(&json!({ self.api.envelope(): body })).send().await?;
        Ok(key.note_granted(jobs.plugin.store(), &wanted).await?)
    }

    /// For limits that are about to be raised by other means.
    pub async fn note_raise(&self, raised: &Limits) -> Result<(), DbErr> {
        self.api.key.note_raise(self.api.jobs.plugin.store(), raised).await
    }
}

impl<'a> Api<'a> {
    fn new(jobs: &'a Jobs, pod: &'a Pod, service: QuotaService, project_id: &'a str) -> Self {
        Self { jobs, pod, key: Key { project_id, service, pod: pod.id } }
    }

    async fn read(self) -> Result<PodLimits<'a>> {
        let (plugin, asked_at) = (&self.jobs.plugin, Timestamp::now());
        let word = if self.key.service == QuotaService::Network { "default" } else { "defaults" };
        let below = [word];
        let earlier = self.key.row(plugin.db()).await?;
        let (limits, defaults) = tokio::try_join!(self.get(&[]), self.get(&below))?;
        let reading = Reading { asked_at, earlier, limits, defaults };

        // Until then, a restored database would take the raises that it has forgotten for caps.
        let is_checked = !withheld::is_unchecked(plugin.db(), self.pod.id).await?;
        // The record is read after the pod, so it has every raise that the pod has shown.
        let known = self.key.row(plugin.db()).await?;
        let tops = if known.is_inherited { self.tops().await? } else { Limits::new() };
        let could_be_raised = |name: &str, limit| match self.key.service {
            // These are raised by need, and never to no limit.
            QuotaService::Network => limit >= 0,
            _ => tops.get(name).is_some_and(|&top| !is_below(top, limit)),
        };
        let judge = |row: &mut PodQuota| pod_quota::judge(row, &reading, &could_be_raised);
        let mut row = known.clone();
        judge(&mut row);
        if is_checked && row != known {
            row = self.key.change(plugin.store(), &judge).await?;
        }
        Ok(PodLimits { api: self, limits: reading.limits, caps: row.caps.0 })
    }

    /// What Nova's or Cinder's limits are raised to, leaving caps aside.
    async fn tops(self) -> Result<Limits> {
        let (db, project_id) = (self.jobs.plugin.db(), self.key.project_id);
        Ok(match self.key.service {
            QuotaService::Network => Limits::new(),
            QuotaService::Compute => {
                let tops = quota::set_at_top(db, &self.jobs.compute.quotas, project_id);
                let tops = tops.await?.0.into_iter();
                tops.map(|(it, top)| (it.to_string(), needed_in_pod(it, top))).collect()
            }
            QuotaService::Volume => {
                let tops =
                    volume::quota::set_at_top(db, &self.jobs.volume.terms.quotas, project_id)
                        .await?;
                volume::quota::by_names_in(db, self.pod.id, |it| Some(tops.limit(it))).await?
            }
        })
    }

    async fn get(self, below: &[&str]) -> Result<Limits, Error> {
        let reply = self.request(Method::GET, below).send().await?;
        let set: BTreeMap<String, Value> = reply.open(self.envelope())?;
        Ok(set.into_iter().filter_map(|(name, limit)| Some((name, limit.as_i64()?))).collect())
    }

    fn request(self, method: Method, below: &[&str]) -> Request {
        let pod = self.jobs.client(self.pod);
        let path = |collection| [&[collection, self.key.project_id], below].concat();
        match self.key.service {
            QuotaService::Network => pod.service(Service::Network).request(method, &path("quotas")),
            // The last microversion that has the quotas of injected files.
            QuotaService::Compute => {
                pod.nova().at("compute 2.56").request(method, &path("os-quota-sets"))
            }
            QuotaService::Volume => pod.cinder().request(method, &path("os-quota-sets")),
        }
    }

    fn envelope(self) -> &'static str {
        if self.key.service == QuotaService::Network { "quota" } else { "quota_set" }
    }
}
