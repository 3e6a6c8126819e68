//! A port's copy. Attributes go down to the pod; status and binding come back up.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trefoil_plugin::Operation;
use trefoil_plugin::intent::{self, BottomIds, PortIntent, PortState, WantedPort};
use trefoil_plugin::ledger::{Key, is_changing};
use trefoil_pods::RefusalKind;
use trefoil_store::table::{PodCopy, PortRow};
use trefoil_store::value::{
    AddressClaim, AddressPair, DhcpOption, JobKind, Mac, PortId, PortRole, ResourceType, Timestamp,
};

use super::adoption::{self, guard};
use super::copy::{InPod, Seen, differences};
use super::listed::Listed;
use super::{
    FixedIp, dhcp, dns, forgotten, forwarding, is_conflict, no_copy, owner, qos, segment, staging,
};
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

/// The jobs whose copies hold on to a port.
const HOLDERS: &[JobKind] = &[JobKind::Router, JobKind::Trunk];

#[derive(Serialize, Deserialize)]
struct Attributes {
    name: String,
    admin_state_up: bool,
    mac_address: Mac,
    /// `None` leaves them to the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed_ips: Option<BTreeSet<FixedIp>>,
    port_security_enabled: bool,
    security_groups: BTreeSet<String>,
    allowed_address_pairs: BTreeSet<AddressPair>,
    extra_dhcp_opts: BTreeSet<DhcpOption>,
    #[serde(rename = "binding:vnic_type")]
    vnic_type: String,
    /// `None` while a server, a trunk or a router has the port, since the pod then sets these.
    #[serde(flatten)]
    attachment: Option<Attachment>,
}

#[derive(Default, Serialize, Deserialize)]
struct Attachment {
    device_id: String,
    device_owner: String,
    #[serde(rename = "binding:host_id")]
    host: Option<String>,
    #[serde(rename = "binding:profile")]
    profile: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct Binding {
    status: String,
    #[serde(rename = "binding:vif_type")]
    vif_type: Option<String>,
    #[serde(rename = "binding:vif_details")]
    vif_details: Option<Map<String, Value>>,
}

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    match run.plugin().port_intent(run.resource(), run.pod.id).await? {
        Some(PortIntent { copy, .. }) if copy.is_original() => {
            Box::pin(guard::around_original(run, copy, |run| Box::pin(read_and_follow(run)))).await
        }
        intent => follow(run, intent).await,
    }
}

async fn read_and_follow(run: &Run) -> Result<Next> {
    follow(run, run.plugin().port_intent(run.resource(), run.pod.id).await?).await
}

async fn follow(run: &Run, mut intent: Option<PortIntent>) -> Result<Next> {
    let id = run.resource();
    if let Some(doomed) = intent.as_ref().filter(|intent| intent.copy.is_doomed()) {
        remove(run, id, doomed).await?;
        intent = run.plugin().port_intent(id, run.pod.id).await?;
    }
    let Some(intent) = &intent else { return Ok(Next::Rest) };
    let in_pod = InPod::new(run, &intent.copy);
    let seen = if intent.is_free { Some(in_pod.observe().await?) } else { None };
    if let Some(Some(seen)) = &seen
        && forgotten::spare_port(run, id, seen).await?
    {
        return Ok(Next::Rest);
    }
    let Some(wanted) = &intent.wanted else {
        return remove(run, id, intent).await.map(|()| Next::Rest);
    };
    let outcome = keep(run, &in_pod, wanted, seen).await;
    if wanted.shares_pools && outcome.as_ref().is_err_and(is_collision) {
        // That gives the port another address for the next try.
        let network = wanted.port.row.network_id;
        let bottom_id = run.needed(ResourceType::Network, network).await?;
        segment::survey_addresses(run, network, &bottom_id).await?;
    } else if outcome.as_ref().is_err_and(is_collision) {
        // Likewise on an adopted network.
        let network = Key::new(ResourceType::Network, wanted.port.row.network_id, run.pod.id);
        if let Some(network) = network.find(run.db()).await?.filter(PodCopy::is_original) {
            adoption::take_in(run, run.pod.id, &network.project_id).await?;
        }
    }
    outcome
}

async fn remove(run: &Run, id: PortId, intent: &PortIntent) -> Result<()> {
    let copy = &intent.copy;
    forwarding::release_port(run, copy).await?;
    if intent.is_tenants {
        // It may come back to this pod for a server, from which a late call must not take it.
        unless_trunked(run, InPod::new(run, copy).delete_for_good().await).await?;
    } else if copy.is_doomed() {
        // The router's job detaches it, and then waits for this one to make its successor.
        run.when_free(HOLDERS, InPod::new(run, copy).delete()).await?;
    } else {
        // A router's port goes when the router's job detaches it.
        run.delete_when_free(HOLDERS, copy).await?;
    }
    run.write(|op| async move { intent::port_removed(&op, id, copy).await }).await
}

/// A trunk lets go of its ports in a job of its own. Few ports have one, so this asks only afterwards.
async fn unless_trunked(run: &Run, deleted: Result<()>) -> Result<()> {
    if is_conflict(&deleted) && is_changing(run.db(), run.pod.id, &[JobKind::Trunk]).await? {
        return Err(JobError::Waiting);
    }
    deleted
}

/// `seen` is what this run has found, if it has looked already.
async fn keep(
    run: &Run,
    in_pod: &InPod<'_>,
    wanted: &WantedPort,
    seen: Option<Option<Seen>>,
) -> Result<Next> {
    let (port, row) = (&wanted.port, &wanted.port.row);
    let needed = port.security_groups.iter().map(|&group| group.into());
    let behind = run.outstanding(needed.chain([row.network_id.into()]).collect()).await?;
    let finish = |kind| {
        let of_kind = behind.iter().filter(move |job| job.kind == kind);
        try_join_all(of_kind.map(|&job| run.jobs.finish(job)))
    };
    let (network, groups) = tokio::join!(finish(JobKind::Network), finish(JobKind::SecurityGroup));
    // The port must never be in a group that does not have its rules yet.
    groups?;

    // The network's job may have failed over something that this port does not need, or even be
    // waiting for this port to leave a deleted subnet. So the port goes as far as it can.
    let ids = BottomIds::around(run.db(), port, run.pod.id).await?;
    let attributes = attributes(wanted, &ids)?;
    let is_complete = attributes.fixed_ips.iter().flatten().count() == port.fixed_ips.len();
    let network_id = ids.get(ResourceType::Network, row.network_id);
    let seen = if let Some(seen) = seen { seen } else { in_pod.observe().await? };
    let former_entry = seen.as_ref().filter(|_| wanted.subnet_beside_another.is_some());
    let former_entry = former_entry.map(dhcp_entry).transpose()?;
    let seen = match (seen, network_id) {
        (None, Some(network_id)) if is_complete => {
            let created = create(run, in_pod, wanted, &attributes, network_id).await?;
            // The router's job asks again once it has made the router.
            let Some(created) = created else { return Ok(Next::Rest) };
            Some(created)
        }
        (seen, _) => seen,
    };
    let seen = match seen {
        Some(seen) if wanted.is_routers => {
            Some(update_routers(run, in_pod, wanted, &attributes, seen).await?)
        }
        Some(seen) if !seen.is_new => Some(update(run, in_pod, wanted, &attributes, seen).await?),
        seen => seen,
    };
    let missing = || JobError::Failed("the pod lacks the port's network or subnet".into());
    let Some(seen) = seen.filter(|_| is_complete) else {
        return Err(network.err().unwrap_or_else(missing));
    };
    let seen = qos::attach(run, in_pod, row.qos_policy_id, seen).await?;
    let seen = dns::name_port(in_pod, row, seen).await?;
    if let Some(subnet) = wanted.subnet_beside_another
        && (former_entry != Some(dhcp_entry(&seen)?) || run.lease.is_retry)
    {
        dhcp::refresh(run, subnet).await?;
    }

    let state = &state(&seen)?;
    let next = next_look(row, state, run.jobs.settings.resync);
    let is_routine = !run.is_behind() && !run.lease.is_retry && !seen.is_new;
    let is_still_waiting = is_routine && matches!(next, Next::LookAgain(_));
    let is_bound = !state.host.is_empty() && !state.device_id.is_empty();
    let seen = &seen;
    let realise = async |op: Operation| {
        if seen.is_new {
            in_pod.confirm(&op.tx, seen).await?;
        }
        intent::port_realised(&op, row, run.pod.id, state).await
    };
    if attributes.fixed_ips.is_none() && is_bound && state.addresses.is_empty() {
        run.write(realise).await?;
        fail_server(run, &state.device_id).await.map(|()| next)
    } else if is_still_waiting && state.is_shown_by(row) {
        Ok(next)
    } else {
        run.conclude(next, realise).await
    }
}

/// What a DHCP server knows of a port.
fn dhcp_entry(seen: &Seen) -> Result<(Mac, BTreeSet<FixedIp>, BTreeSet<DhcpOption>)> {
    let Attributes { mac_address, fixed_ips, extra_dhcp_opts, .. } = seen.read()?;
    Ok((mac_address, fixed_ips.unwrap_or_default(), extra_dhcp_opts))
}

/// `None` if the port has to be staged, and the pod has no router for that yet.
async fn create(
    run: &Run,
    in_pod: &InPod<'_>,
    wanted: &WantedPort,
    attributes: &Attributes,
    network_id: &str,
) -> Result<Option<Seen>> {
    let mut fixed = match (wanted.needs_routers_addresses, &wanted.router_part) {
        (true, Some(router)) => staging::attributes(&in_pod.marker(), router),
        (true, None) => return Ok(None),
        (false, _) => json!({}),
    };
    fixed["network_id"] = json!(network_id);
    if attributes.fixed_ips.is_some() {
        fixed["fixed_ips"] = request(wanted, attributes);
    }
    let mut attributes = json!(attributes);
    // From 2024.1 on, even an empty one takes the `service` role.
    if let Some(all) = attributes.as_object_mut().filter(|_| wanted.port.row.profile.is_empty()) {
        all.remove("binding:profile");
    }
    for &placeholder in &wanted.displaced {
        run.jobs.finish(placeholder).await?;
    }
    // For these two the pod is called again before the port's state is recorded.
    let created = match wanted.is_routers || wanted.subnet_beside_another.is_some() {
        true => in_pod.create([attributes, fixed]).await,
        false => in_pod.create_unconfirmed([attributes, fixed]).await,
    };
    created.map(Some)
}

/// A router's port that cannot be given its addresses is replaced. That is one which no router has
/// yet, since it lacks a router's privileges, and any whose IPv4 address is in an L3 agent's hands.
async fn update_routers(
    run: &Run,
    in_pod: &InPod<'_>,
    wanted: &WantedPort,
    attributes: &Attributes,
    seen: Seen,
) -> Result<Seen> {
    let (listed, current): (Listed, Attributes) = (seen.read()?, seen.read()?);
    let is_stuck = match listed.is_interface() {
        true => !ipv4(&current).eq(ipv4(attributes)) && run.has_l3_agents().await?,
        false => current.fixed_ips != attributes.fixed_ips,
    };
    if is_stuck {
        let row = &wanted.port.row;
        run.write(async |op| intent::replace_routers_port(&op, row, run.pod.id, &seen.id).await)
            .await?;
        Err(JobError::Waiting)
    } else if listed.is_staged() {
        staging::release(run, &seen.id, &attributes.name, attributes.admin_state_up).await?;
        Ok(seen)
    } else {
        update(run, in_pod, wanted, attributes, seen).await
    }
}

fn ipv4(port: &Attributes) -> impl Iterator<Item = &FixedIp> {
    port.fixed_ips.iter().flatten().filter(|ip| ip.ip_address.is_some_and(|it| it.is_ipv4()))
}

fn is_collision(error: &JobError) -> bool {
    let kinds = [RefusalKind::IpAddressAlreadyAllocated, RefusalKind::IpAddressInUse];
    error.refusal().is_some_and(|refusal| kinds.contains(&refusal.kind))
}

/// A pod gives a port its address as it binds it, or never. Nova would start the server regardless.
async fn fail_server(run: &Run, server: &str) -> Result<()> {
    tracing::warn!(server, "the pod has bound a deferred port without an address");
    let nova = run.client().nova();
    let request = nova.request(trefoil_pods::Method::POST, &["servers", server, "action"]);
    request.body(&json!({"os-resetState": {"state": "error"}})).send().await?;
    Ok(())
}

/// Leaves out addresses on subnets that the pod does not have.
fn attributes(wanted: &WantedPort, ids: &BottomIds) -> Result<Attributes> {
    let (port, row) = (&wanted.port, &wanted.port.row);
    let (mut fixed_ips, mut security_groups) = (BTreeSet::new(), BTreeSet::new());
    for ip in &port.fixed_ips {
        if let Some(subnet_id) = ids.get(ResourceType::Subnet, ip.subnet_id).map(String::from) {
            fixed_ips.insert(FixedIp { subnet_id, ip_address: Some(ip.ip_address) });
        }
    }
    for &group in &port.security_groups {
        let id = ids.get(ResourceType::SecurityGroup, group);
        security_groups
            .insert(id.ok_or_else(|| no_copy(ResourceType::SecurityGroup, group))?.into());
    }
    Ok(Attributes {
        name: row.name.clone(),
        admin_state_up: row.admin_state_up,
        mac_address: row.mac_address,
        fixed_ips: Some(fixed_ips).filter(|_| row.address_claim != Some(AddressClaim::Open)),
        port_security_enabled: row.port_security_enabled,
        security_groups,
        allowed_address_pairs: row.allowed_address_pairs.iter().cloned().collect(),
        extra_dhcp_opts: row.extra_dhcp_opts.iter().cloned().collect(),
        vnic_type: row.vnic_type.clone(),
        attachment: (row.boot_id.is_none() && !row.is_subport() && !wanted.is_routers).then(|| {
            Attachment {
                device_id: row.device_id.clone(),
                device_owner: owner::for_copy(&row.device_owner, &row.device_id),
                host: Some(row.host.clone()),
                profile: Some(row.profile.0.clone()),
            }
        }),
    })
}

/// A pod refuses to be told an address that it derives from the MAC.
fn request(wanted: &WantedPort, attributes: &Attributes) -> Value {
    let automatic = wanted.port.fixed_ips.iter();
    let automatic = automatic.filter(|ip| wanted.automatic_subnets.contains(&ip.subnet_id));
    let automatic: Vec<_> = automatic.map(|ip| ip.ip_address).collect();
    let asked = attributes.fixed_ips.iter().flatten().cloned().map(|ip| FixedIp {
        ip_address: ip.ip_address.filter(|address| !automatic.contains(address)),
        ..ip
    });
    json!(asked.collect::<Vec<_>>())
}

async fn update(
    run: &Run,
    in_pod: &InPod<'_>,
    wanted: &WantedPort,
    attributes: &Attributes,
    mut seen: Seen,
) -> Result<Seen> {
    let mut current: Attributes = seen.read()?;
    let host = current.attachment.as_ref().and_then(|it| it.host.as_deref()).unwrap_or_default();
    // A pod changes only an unbound port's MAC, and may have missed the time when it was unbound.
    if current.mac_address != attributes.mac_address
        && attributes.attachment.is_some()
        && !host.is_empty()
    {
        seen = in_pod.set(json!({"binding:host_id": ""}), seen).await?;
        current = seen.read()?;
    }
    if let Some(attachment) = &mut current.attachment {
        attachment.profile.get_or_insert_default();
        // An adopted port has in the pod what its tenant has given it there.
        let row = &wanted.port.row;
        if (&attachment.device_owner, &attachment.device_id) == (&row.device_owner, &row.device_id)
            && in_pod.is_original()
        {
            attachment.device_owner = owner::for_copy(&row.device_owner, &row.device_id);
        }
    }
    let mut changes = differences(attributes, &current);
    if let Some(fixed_ips) = changes.get_mut("fixed_ips") {
        *fixed_ips = request(wanted, attributes);
    }
    if let Some(Value::Array(options)) = changes.get_mut("extra_dhcp_opts") {
        // A pod keeps the options that an update does not name.
        let key = |option: &DhcpOption| (option.opt_name.clone(), option.ip_version);
        let kept: BTreeSet<_> = attributes.extra_dhcp_opts.iter().map(key).collect();
        let dropped = current.extra_dhcp_opts.iter().map(key).filter(|key| !kept.contains(key));
        options.extend(dropped.map(
            |(name, version)| json!({"opt_name": name, "ip_version": version, "opt_value": null}),
        ));
    }
    let outcome = in_pod.update(changes, seen).await;
    let left =
        Vec::from_iter(current.security_groups.difference(&attributes.security_groups).cloned());
    if !left.is_empty() && matches!(&outcome, Err(JobError::Pod(error)) if error.is_unknown()) {
        // As long as they would be kept if this worker had died during the call.
        let time = run.jobs.settings.lease;
        run.write(async |op| intent::spare_groups(&op, run.pod.id, &left, time).await).await?;
    }
    outcome
}

fn state(seen: &Seen) -> Result<PortState> {
    let Attributes { mac_address, fixed_ips, attachment, .. } = seen.read()?;
    let Attachment { device_id, host, profile, .. } = attachment.unwrap_or_default();
    let Binding { status, vif_type, vif_details } = seen.read()?;
    let names: dns::Names = seen.read()?;
    Ok(PortState {
        status,
        device_id,
        host: host.unwrap_or_default(),
        vif_type,
        vif_details: vif_details.unwrap_or_default(),
        profile: profile.unwrap_or_default(),
        mac: mac_address,
        addresses: fixed_ips.into_iter().flatten().filter_map(|ip| ip.ip_address).collect(),
        dns_suffix: names.domain().map(String::from),
        dns_name: names.dns_name.unwrap_or_default(),
    })
}

fn next_look(port: &PortRow, state: &PortState, resync: Duration) -> Next {
    let age = port.placed_at.map_or(Duration::ZERO, |placed| Timestamp::now().since(placed));
    let is_as_wanted = (state.status == "ACTIVE") == port.admin_state_up;
    let is_settled = match port.role {
        // The router's job has this one run again once it has attached the port.
        PortRole::Interface => is_as_wanted || state.device_id.is_empty(),
        _ if !port.is_tenants() => true,
        _ if port.is_subport() => is_as_wanted,
        _ => {
            port.boot_id.is_none() && port.host.is_empty()
                || is_as_wanted && port.address_claim.is_none()
        }
    };
    if is_settled { Next::Rest } else { Next::poll(age, resync) }
}
