//! A network's connections to one pod's L2 gateways: their tables, and what they need in the pod.

pub(crate) mod links;

mod agreement;
mod dispatch;
mod handover;
mod inspection;
mod port;
mod replacement;
mod wanted;
mod watch;

pub use agreement::MacEntry;
use dispatch::Dispatch;
use futures::future::join_all;
pub use inspection::{Inspection, Inspector, Remote};
use port::Port;
use trefoil_plugin::intent::{self, Attachment, GatewayIntent, connection_to, gateway_of};
use trefoil_plugin::pod::zone;
use trefoil_store::table::{Connection, Gateway, PodCopy};
use trefoil_store::value::{GatewayId, GatewayPortStatus, NetworkId, ResourceType};
pub(crate) use watch::watch;

use super::neutron::InPod;
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// No gateway's trouble keeps another from being served.
pub(super) async fn reconcile(run: &Run) -> Result<Next> {
    let network = run.resource();
    let intent = &run.plugin().gateway_intent(network, run.pod.id).await?;
    let mut outcomes = Vec::new();
    if let Some(link) = &intent.link {
        let (known, new): (Vec<_>, Vec<_>) =
            link.members.iter().partition(|member| intent.connection_of(member.id).is_some());
        let dispatch = &Dispatch::new(run, link);
        let serve = |gateways: Vec<_>| {
            join_all(gateways.into_iter().map(|gateway| connect(run, intent, dispatch, gateway)))
        };
        outcomes = serve(known).await;
        // One that believes itself alone always forwards, so it must hear of a second one first.
        let is_unaware = matches!(outcomes[..], [Err(_)]) && !new.is_empty();
        if !is_unaware || replacement::cut_off_if_dead(run, intent, link).await? {
            outcomes.extend(serve(new).await);
        }
    }

    // Last, so that the others have stopped counting on these.
    let holders = intent.connections.iter().map(|connection| Some(connection.gateway_id));
    let mut former: Vec<_> = holders.chain(intent.parts.iter().map(gateway_of)).collect();
    former.sort();
    former.dedup();
    former.retain(|&id| !intent.members().iter().any(|member| Some(member.id) == id));
    outcomes.extend(join_all(former.iter().map(|&id| disconnect(run, network, intent, id))).await);
    outcomes.into_iter().collect::<Result<()>>()?;

    if intent.is_stretched && intent.link.is_none() {
        if !intent.gateways.is_empty() {
            // It is the network's copy that is missing, as while it comes or goes.
            return Ok(Next::LookAgain(run.jobs.settings.tick * 4));
        }
        let cause = "has no L2 gateway, so its part of the network is cut off";
        return Err(JobError::Failed(format!("pod {} {cause}", run.pod.region_name)));
    }
    if let Some(&other) = intent.link.as_ref().and_then(|link| link.barred.first()) {
        let (own, other) = (&run.pod.region_name, zone::pod(run.db(), other).await?.region_name);
        return Err(JobError::Blocked(format!(
            "a hardware switch cannot encrypt, so nothing passes between {own} and {other}; \
             `trefoil links clear {own} {other}` lets it pass in the clear"
        )));
    }
    let was_up = |member: &Gateway| {
        intent.connection_of(member.id).and_then(|it| it.port_status) == Some(GatewayPortStatus::Up)
    };
    if run.lease.changed_at.is_some() && !intent.members().iter().all(was_up) {
        watch::look_now(run).await?;
    }
    Ok(Next::Rest)
}

async fn connect(
    run: &Run,
    intent: &GatewayIntent,
    dispatch: &Dispatch<'_>,
    gateway: &Gateway,
) -> Result<()> {
    let (link, known) = (dispatch.link, intent.connection_of(gateway.id));
    // Moving the port cuts the old host off, so one that is dead need not hold the move up.
    if let Some(old) = known.filter(|old| old.host != gateway.host) {
        try_to_withdraw(run, old).await;
    }
    let attachment = gateway.switch.as_ref().map(|wiring| link.attachment(wiring)).transpose();
    // The pod has made the network anew, and may give the VLAN that is still bound to anybody.
    if let (Err(_), Some(known)) = (&attachment, known) {
        withdraw(run, known).await?;
    }
    let attachment =
        attachment.map_err(|why| JobError::Failed(format!("switch {}: {why}", gateway.host)))?;
    let needs_vlan = matches!(attachment, Some(Attachment::Handover(_)));
    let udp_port = wanted::udp_port(link).map(i64::from);
    let is_current = |known: &&Connection| {
        let current = connection_to(gateway, link.network.id, known.vlan);
        let Connection { port_id, port_mac, port_status, .. } = Connection::clone(known);
        known.vlan.is_some() == needs_vlan
            && **known == Connection { udp_port, port_id, port_mac, port_status, ..current }
    };
    let (connection, part) = match known.filter(is_current).zip(intent.part_of(gateway.id)) {
        Some((connection, part)) => (connection.clone(), part.clone()),
        None => record(run, link.network.id, gateway, needs_vlan, udp_port).await?,
    };

    let line = &run.jobs.lines.to(&connection, wanted::switch(link, gateway, &connection))?;
    let send = |port: Option<Port>| async move {
        let settings = wanted::settings(link, gateway, port.as_ref(), generation(run) + 1)?;
        dispatch.send(line, gateway, settings).await
    };
    // The tables come first where they can: they must follow even while the pod's API is down.
    match attachment {
        Some(Attachment::Vlan(_)) => send(None).await.map(drop),
        Some(Attachment::Handover(handover)) => {
            let keep = handover::keep(run, &part, link, handover, &connection);
            if part.bottom_id.is_some() {
                let sent = send(None).await;
                return keep.await.and(sent.map(drop));
            }
            // Until the pod has taken the VLAN, it may still carry the network that had it before.
            keep.await?;
            send(None).await.map(drop)
        }
        None => {
            let recorded = Port::recorded(&part, &connection);
            let early = if recorded.is_some() { Some(send(recorded.clone()).await) } else { None };
            // After an amendment the pod is not asked: the next port's change would wait for it.
            if recorded.as_ref().is_some_and(|port| port.mac.is_some())
                && (matches!(early, Some(Ok(true))) || run.is_vouched_for().await?)
            {
                return early.transpose().map(drop);
            }
            let port = Some(port::keep(run, &part, link, &connection).await?);
            match early {
                Some(outcome) if recorded == port => outcome.map(drop),
                _ => send(port).await.map(drop),
            }
        }
    }
}

async fn record(
    run: &Run,
    network: NetworkId,
    gateway: &Gateway,
    needs_vlan: bool,
    udp_port: Option<i64>,
) -> Result<(Connection, PodCopy)> {
    let project = &run.jobs.cloud().service_identity().await?.project_id;
    run.transaction(|op| async move {
        watch::start(run, &op);
        intent::connect_gateway(&op, network, gateway, needs_vlan, udp_port, project).await
    })
    .await
}

async fn disconnect(
    run: &Run,
    network: NetworkId,
    intent: &GatewayIntent,
    id: Option<GatewayId>,
) -> Result<()> {
    let connection = id.and_then(|id| intent.connection_of(id));
    let withdrawn = match connection {
        Some(connection) => clear(run, intent, connection).await,
        None => Ok(()),
    };
    // A VLAN is free only once the pod has let go of it too.
    let (early, late) = match connection.filter(|_| withdrawn.is_ok()) {
        Some(connection) if connection.vlan.is_some() => (None, Some(connection)),
        connection => (connection, None),
    };
    forget(run, early).await?;
    for part in intent.parts.iter().filter(|part| gateway_of(part) == id) {
        match part.resource_type {
            ResourceType::SwitchBinding if withdrawn.is_err() => continue,
            ResourceType::SwitchBinding => handover::remove(run, part).await?,
            // This also stops an agent that cannot be reached but still forwards.
            _ => InPod::new(run, part).delete().await?,
        }
        run.write(|op| async move { intent::gateway_part_removed(&op, network, part).await })
            .await?;
    }
    forget(run, late).await?;
    withdrawn
}

async fn clear(run: &Run, intent: &GatewayIntent, connection: &Connection) -> Result<()> {
    match intent.gateways.iter().find(|gateway| gateway.id == connection.gateway_id) {
        // The operator may have corrected its address or its credential since.
        Some(gateway) if gateway.host == connection.host => {
            return withdraw(run, &connection_to(gateway, connection.network_id, None)).await;
        }
        // It has been registered anew, and its state is now the new member's.
        _ if intent.members().iter().any(|member| member.url == connection.url) => {}
        _ => try_to_withdraw(run, connection).await,
    }
    Ok(())
}

async fn forget(run: &Run, connection: Option<&Connection>) -> Result<()> {
    let Some(&Connection { network_id, gateway_id, .. }) = connection else { return Ok(()) };
    run.write(|op| async move { intent::disconnect_gateway(&op, network_id, gateway_id).await })
        .await
}

async fn withdraw(run: &Run, from: &Connection) -> Result<()> {
    run.jobs.lines.to(from, Default::default())?.withdraw(generation(run)).await
}

/// For a host that the operator has given up.
async fn try_to_withdraw(run: &Run, from: &Connection) {
    if let Err(error) = withdraw(run, from).await {
        tracing::warn!(host = from.host, error = error.detail(), "cannot clear a former gateway");
    }
}

/// Each run has two generations, since it may withdraw and then apply. A gateway refuses those
/// of a run that has been superseded.
fn generation(run: &Run) -> u64 {
    run.lease.fence.unsigned_abs() * 2
}
