//! A boot whose pod has yet to get its image. The request is answered and stored, and the server's
//! job sends it later. It can, since a foreign pod needs no token of the user's.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trefoil_plugin::compute::{Nic, server, waiting};
use trefoil_plugin::{Caller, Error, Operation};
use trefoil_pods::{Actor, Microversion, Principal, Service};
use trefoil_store::table::Pod;
use trefoil_store::table::compute::{Change, Server, WaitingBoot};
use trefoil_store::value::PortId;
use uuid::Uuid;

use super::attempt::Made;
use super::boot::{Boot, Servers};
use super::new_server::NewServer;
use crate::create_once::Creation;
use crate::flows::{Flow, images};
use crate::runner::run::Run;
use crate::{Failure, JobError, Jobs};

/// It is kept in the database, so fields are only ever added.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    /// In the pod's terms, but for its images and networks.
    pub body: Value,
    pub flavor_id: String,
    user: Principal,
    minor: u32,
    ports: Vec<PortId>,
    nics: Vec<Nic>,
    nic_fields: Vec<Map<String, Value>>,
}

impl Jobs {
    /// `None` if the key has changed since.
    pub fn open_waiting(&self, row: &WaitingBoot) -> Option<Stored> {
        self.settings.credential_key.as_ref()?.open(&row.boot_id.to_string(), &row.request)
    }
}

pub(super) async fn defer(
    flow: &Flow,
    pod: &Pod,
    boot: &Boot,
    (mut body, password): (Value, Option<Value>),
    servers: &Servers,
) -> Result<Vec<Made>, Failure> {
    let unkept =
        || JobError::Failed("a boot can wait only for a user, and with pods.credential_key".into());
    let key = flow.jobs.settings.credential_key.as_ref().ok_or_else(unkept)?;
    let generated = || Uuid::new_v4().simple().to_string()[..12].into();
    let password = password.or(body["server"].get("adminPass").cloned()).unwrap_or_else(generated);
    body["server"]["adminPass"] = password.clone();
    let stored = &Stored {
        body,
        flavor_id: boot.request.flavor.id.clone(),
        user: flow.actor.principal().ok_or_else(unkept)?.clone(),
        minor: flow.version.1,
        ports: Vec::new(),
        nics: boot.request.nics.clone(),
        nic_fields: boot.nic_fields.clone(),
    };
    let begin = async |op: Operation| {
        for (record, ports) in servers {
            let own = Stored { ports: ports.clone(), ..stored.clone() };
            waiting::begin(&op, record, key.seal(&record.id.to_string(), &own)).await?;
        }
        Ok(())
    };
    flow.plugin().write(&Caller::system(), begin).await?;
    let made = |(record, _): &(Server, _)| Made {
        id: record.id.into(),
        record: record.clone(),
        pod: pod.clone(),
        reply: None,
        given_password: Some(password.clone()),
    };
    Ok(servers.iter().map(made).collect())
}

/// For a boot that its pod is known not to have. Returns whether it still waits.
pub(crate) async fn resume(
    run: &Run,
    record: &Server,
    row: &WaitingBoot,
) -> Result<bool, JobError> {
    let fault = match Box::pin(send(run, record, row)).await {
        Ok(waits) => return Ok(waits),
        Err(Failure::Refused(refusal)) => refusal.message,
        Err(Failure::NotSent(JobError::Top(why @ (Error::Invalid(_) | Error::Conflict(_))))) => {
            why.to_string()
        }
        Err(Failure::NotSent(error)) if error.obstacle().is_some() => {
            "The pod refused what this needs. Its operator can see why.".into()
        }
        Err(Failure::NotSent(error)) => {
            // So that the user can delete it meanwhile.
            server::end(run.plugin(), record, Change::Create).await?;
            return Err(error);
        }
        Err(Failure::Unknown(error)) => return Err(error),
    };
    run.write(async |op| waiting::fail(&op, record, &fault).await).await.map(|()| false)
}

async fn send(run: &Run, record: &Server, row: &WaitingBoot) -> Result<bool, Failure> {
    let unreadable = || Error::conflict("BootLost", "The request can no longer be read.");
    let Stored { mut body, user, minor, ports, nics, nic_fields, .. } =
        run.jobs.open_waiting(row).ok_or_else(unreadable)?;
    let flow = &Flow {
        jobs: run.jobs.clone(),
        caller: Caller::new(&user.project_id, &user.user_id, &["member"]),
        actor: Actor::StandIn(user),
        service: Service::Compute,
        version: Microversion(2, minor),
    };
    if images::supply(flow, &run.pod, &mut body).await?.is_some() {
        return Ok(true);
    }
    let (pod, nics) = (&run.pod, (&nics[..], &nic_fields[..]));
    let mut new = NewServer { flow, pod, record, ports: &ports, nics, body };
    // After a lost reply this job's next run looks for the marker.
    new.reserve().await?;
    let made = new.send().await?;
    run.write(async |op| server::created(&op, record, pod, made.id).await)
        .await
        .map_err(Failure::Unknown)?;
    Ok(false)
}
