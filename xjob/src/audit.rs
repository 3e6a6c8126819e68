//! How the pods and the gateways differ from the top, found without changing either.
//!
//! Each job has a dry run, which reads its intent and the pod. The calls that it would make to
//! change the pod are kept back, and are the findings.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use trefoil_plugin::compute::server;
use trefoil_plugin::moves::UnderWay;
use trefoil_plugin::pod::zone;
use trefoil_plugin::volume::record;
use trefoil_plugin::{Caller, ledger};
use trefoil_pods::foreign::is_outsider;
use trefoil_pods::owner_of;
use trefoil_pods::{Service, Versioned};
use trefoil_store::job::{Job, Lease};
use trefoil_store::table::Pod;
use trefoil_store::table::volume::Kind;
use trefoil_store::value::JobKind;
use uuid::Uuid;

use crate::error::Result;
use crate::kinds::compute::audit::without_ports;
use crate::kinds::neutron::orphans;
use crate::runner::run::Run;
use crate::{Inspection, JobError, Jobs, kinds};

const PODS_AT_ONCE: usize = 8;
const JOBS_AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    pub region: String,
    /// What kind of thing differs, with the top's id for it if there is one.
    pub subject: String,
    pub finding: String,
}

/// Subjects, each with a finding.
type Findings = Vec<(String, String)>;

impl Jobs {
    pub async fn audit(&self) -> trefoil_plugin::Result<Vec<Difference>> {
        let pods = stream::iter(zone::pods(self.plugin.db()).await?);
        let audits = pods.map(async |pod| self.audit_pod(&pod).await).buffered(PODS_AT_ONCE);
        Ok(audits.concat().await)
    }

    async fn audit_pod(&self, pod: &Pod) -> Vec<Difference> {
        let parts = [
            ("Neutron", self.audit_copies(pod).await),
            ("Nova", self.audit_servers(pod).await),
            ("Cinder", self.audit_volumes(pod).await),
            ("L2 gateways", self.audit_gateways(pod).await),
        ];
        let findings = parts.into_iter().flat_map(|(part, findings)| {
            findings.unwrap_or_else(|error| vec![(part.into(), not_compared(&error))])
        });
        let region = &pod.region_name;
        findings
            .map(|(subject, finding)| Difference { region: region.clone(), subject, finding })
            .collect()
    }

    async fn audit_copies(&self, pod: &Pod) -> Result<Findings> {
        // This comes first: if the pod is down, one finding says so in place of one for each copy.
        let search = self.dry_run(Job::new(JobKind::Orphans, pod.id, pod.id), pod);
        let orphans = orphans::find(&search).await?.into_iter().map(|orphan| {
            let state = if orphan.is_in_use { "in use" } else { "unused" };
            let finding = format!("copy {} has no record, and is {state}", orphan.found.id);
            (format!("{} {}", orphan.collection.trim_end_matches('s'), orphan.top_id), finding)
        });
        let copies = ledger::page_of_pod(self.plugin.db(), pod.id, 0, i64::MAX as u64).await?;
        let mut jobs: BTreeSet<_> = copies.iter().filter_map(ledger::job_of).collect();
        // Only calls to the pods can be withheld.
        jobs.retain(|job| job.kind != JobKind::Gateway);
        let changes = stream::iter(jobs).map(|job| self.steps_of(job, pod)).buffered(JOBS_AT_ONCE);
        Ok(orphans.chain(changes.concat().await).collect())
    }

    async fn audit_servers(&self, pod: &Pod) -> Result<Findings> {
        if self.client(pod).lacks(Service::Compute).await {
            return Ok(Findings::new());
        }
        let boots = server::in_pod(self.plugin.db(), pod.id).await?;
        let known = boots.iter().filter_map(|boot| boot.server_id.map(|id| *id)).collect();
        let mut findings = self.compare(&self.client(pod).nova(), "servers", known).await?;
        match without_ports(self, pod).await {
            Ok(found) => {
                findings.extend(found.into_iter().map(|(id, it)| (format!("server {id}"), it)))
            }
            Err(error) => findings.push(("servers' ports".into(), not_compared(&error))),
        }
        findings.extend(self.steps_of(Job::new(JobKind::Flavor, pod.id, pod.id), pod).await);
        Ok(findings)
    }

    async fn audit_volumes(&self, pod: &Pod) -> Result<Findings> {
        if self.client(pod).lacks(Service::Volume).await {
            return Ok(Findings::new());
        }
        // Groups begin at this version.
        let cinder = self.client(pod).cinder().at("volume 3.13");
        let records = record::list(self.plugin.db(), Some(pod.id), None).await?;
        let mut findings = Findings::new();
        for &kind in Kind::ALL {
            let own = records.iter().filter(|record| record.kind == kind);
            let known = own.filter_map(|record| record.bottom_id.map(|id| *id)).collect();
            findings.extend(self.compare(&cinder, kind.plural(), known).await?);
        }
        findings.extend(self.steps_of(Job::new(JobKind::VolumeType, pod.id, pod.id), pod).await);
        Ok(findings)
    }

    async fn audit_gateways(&self, pod: &Pod) -> Result<Findings> {
        let (admin, mut findings) = (self.plugin.admin(Caller::system())?, Findings::new());
        for gateway in admin.gateways().await?.iter().filter(|it| it.pod_id == pod.id) {
            let subject = format!("l2_gateway {}", gateway.id);
            let held = match self.inspector().held_by(gateway).await {
                Ok(held) => held,
                Err(cause) => {
                    findings.push((subject, format!("could not be compared: {cause}")));
                    continue;
                }
            };
            let mut about: BTreeMap<_, _> =
                held.iter().map(|it| (it.network, Some("is held, but has no record"))).collect();
            for inspection in
                self.inspector().inspect(admin.connections_of(gateway.id).await?).await?
            {
                about.insert(inspection.connection.network_id.into(), flaw(&inspection));
            }
            findings.extend(about.into_iter().filter_map(|(network, flaw)| {
                Some((subject.clone(), format!("network {network} {}", flaw?)))
            }));
        }
        Ok(findings)
    }

    async fn compare(
        &self,
        api: &Versioned,
        collection: &str,
        known: BTreeSet<Uuid>,
    ) -> Result<Findings> {
        #[derive(Deserialize)]
        struct Listed {
            id: Uuid,
            #[serde(flatten)]
            rest: serde_json::Value,
        }

        let mut listed = api.list::<Listed>(collection, &[("all_tenants", "1")]).await?;
        listed.retain(|it| !owner_of(&it.rest).is_some_and(is_outsider));
        let moves = UnderWay::read(self.plugin.db(), None).await?;
        let listed = listed.into_iter().map(|it| it.id);
        let listed: BTreeSet<_> = listed.filter(|&id| !moves.conceals(id, None)).collect();
        let findings = known.symmetric_difference(&listed).map(|id| {
            let finding = if known.contains(id) { "is gone from the pod" } else { "has no record" };
            (format!("{} {id}", collection.trim_end_matches('s')), finding.into())
        });
        Ok(findings.collect())
    }

    async fn steps_of(&self, job: Job, pod: &Pod) -> Findings {
        let run = self.dry_run(job, pod);
        let failure = kinds::reconcile(&run).await.err();
        let withheld = run.jobs.cloud().withheld().into_iter().map(|call| format!("needs {call}"));
        let mut findings: BTreeSet<_> = withheld.collect();
        if findings.is_empty() {
            findings.extend(failure.as_ref().map(not_compared));
        }
        let id = Some(job.resource).filter(|&id| id != Uuid::from(pod.id));
        let subject = id.map_or_else(|| job.kind.to_string(), |id| format!("{} {id}", job.kind));
        findings.into_iter().map(|finding| (subject.clone(), finding)).collect()
    }

    fn dry_run(&self, job: Job, pod: &Pod) -> Run {
        let jobs = Self { clients: self.clients.withholding_changes(), ..self.clone() };
        Run { jobs, lease: Lease::dry_run(job), pod: pod.clone(), has_more_to_do: false }
    }
}

fn flaw(inspection: &Inspection) -> Option<&'static str> {
    match (&inspection.wanted, &inspection.observed) {
        (_, Err(_)) => Some("could not be compared"),
        (None, _) => Some("is yet to be withdrawn"),
        (Some(_), Ok(None)) => Some("is missing"),
        (Some(_), Ok(Some(_))) => (!inspection.is_in_sync()).then_some("is not as wanted"),
    }
}

fn not_compared(error: &JobError) -> String {
    format!("could not be compared: {}", error.detail())
}
