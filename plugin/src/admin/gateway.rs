//! Registering, changing and removing the pods' L2 gateways.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect};
use trefoil_admin::{GatewayChange, Handover, Switch};
use trefoil_store::table::gateway::{Column, Entity, Wiring};
use trefoil_store::table::{ClearLink, Gateway, connection, gateway};
use trefoil_store::value::{GatewayId, Json, PodId, Secret, Text};
use trefoil_store::{Db, Tx};

use super::{Admin, assign_name, invalid, missing, pod, required, wiring};
use crate::intent::refresh_gateways_of_pod;
use crate::pod::links;
use crate::resource::assign;
use crate::{Error, Operation, Result};

const NAME: &str = "L2 gateway";
const SWITCH_DRIVER: &str = "vtep";
/// What a text column holds on every engine.
const MAX_TEXT: usize = 65_000;

/// Says what is wrong with a gateway's settings in the eyes of its driver, or else puts its
/// credential into the form that is stored.
pub type DriverCheck<'a> = &'a (dyn Fn(&mut Gateway) -> Result<(), String> + Sync);

impl Admin {
    pub async fn gateways(&self) -> Result<Vec<Gateway>> {
        Ok(Entity::find().order_by_asc(Column::TunnelIp).all(self.db()).await?)
    }

    pub async fn gateway(&self, id: GatewayId) -> Result<Gateway> {
        Entity::find_by_id(id).one(self.db()).await?.ok_or_else(|| missing(NAME, id))
    }

    pub async fn register_gateway(
        &self,
        new: &GatewayChange,
        driver: DriverCheck<'_>,
    ) -> Result<Gateway> {
        let pod_id = required("pod_id", &new.pod_id)?;
        required("url", &new.url)?;
        if new.driver.as_deref() != Some(SWITCH_DRIVER) {
            required("credential", &new.credential)?;
        }
        required("host", &new.host)?;
        required("tunnel_ip", &new.tunnel_ip)?;
        self.write(|op| async move {
            let mut gateway = changed(
                new,
                Gateway {
                    id: GatewayId::random(),
                    pod_id: pod::hosting(op.db(), pod_id, invalid).await?.id,
                    driver: "linux".into(),
                    url: String::new(),
                    credential: String::new().into(),
                    host: String::new(),
                    tunnel_ip: Text(Ipv4Addr::UNSPECIFIED.into()),
                    endpoint: None,
                    public_key: None,
                    wireguard_port: None,
                    population: true,
                    drained: false,
                    ca_certificate: None,
                    switch: None,
                },
            )?;
            check(&op, &mut gateway, driver).await?;
            if gateway.drained {
                check_relief(&op.tx, &gateway).await?;
            }
            op.tx.insert(gateway.clone()).await?;
            refresh_gateways_of_pod(&op.tx, gateway.pod_id).await?;
            links::refresh(&op.tx).await?;
            Ok(gateway)
        })
        .await
    }

    pub async fn change_gateway(
        &self,
        id: GatewayId,
        change: &GatewayChange,
        driver: DriverCheck<'_>,
    ) -> Result<Gateway> {
        self.write(|op| async move {
            let old = lock(&op.tx, id).await?;
            let mut gateway = changed(change, old.clone())?;
            if change.pod_id.as_ref().is_some_and(|pod| pod.parse() != Ok(gateway.pod_id)) {
                return Err(invalid("a gateway cannot move to another pod"));
            }
            check(&op, &mut gateway, driver).await?;
            if change.public_key.is_some() && change.public_key != old.public_key {
                return Err(invalid("only the agent sets its public_key"));
            }
            if gateway.driver != old.driver {
                return Err(invalid("a gateway's driver cannot change"));
            }
            wiring::check_change(&op, &old, &gateway).await?;
            if gateway.drained && !old.drained {
                check_relief(&op.tx, &gateway).await?;
            }
            op.tx.save(gateway.clone()).await?;
            refresh_gateways_of_pod(&op.tx, gateway.pod_id).await?;
            links::refresh(&op.tx).await?;
            Ok(gateway)
        })
        .await
    }

    /// Jobs clear a drained gateway afterwards. With `force`, whatever state the gateway has for
    /// networks is left to the operator.
    pub async fn remove_gateway(&self, id: GatewayId, force: bool) -> Result<()> {
        self.write(|op| async move {
            let gateway = lock(&op.tx, id).await?;
            let own = connection::Column::GatewayId.eq(id);
            let networks = connection::Entity::find().filter(own.clone()).count(op.db()).await?;
            if force {
                connection::Entity::delete_many().filter(own).exec(op.db()).await?;
            } else if networks > 0 && !(gateway.drained && has_relief(&op.tx, &gateway).await?) {
                let advice = "drain it first, or cut them off with force=true";
                let message = format!("{NAME} {id} carries {networks} network(s); {advice}.");
                return Err(Error::conflict("L2GatewayInUse", message));
            }
            refresh_gateways_of_pod(&op.tx, gateway.pod_id).await?;
            op.tx.delete(gateway).await?;
            Ok(links::refresh(&op.tx).await?)
        })
        .await
    }

    /// Replaces each stored credential for which `seal` has another form.
    pub async fn seal_credentials(
        &self,
        seal: impl Fn(&Secret) -> Option<Secret> + Sync,
    ) -> Result<()> {
        let own = Entity::find().select_only().column(Column::Credential);
        let mut stored: Vec<Secret> = own.into_tuple().all(self.db()).await?;
        // A connection keeps the credential of a gateway that has been removed.
        let copied = connection::Column::Credential;
        let copies = connection::Entity::find().select_only().column(copied).distinct();
        stored.extend(copies.into_tuple::<Secret>().all(self.db()).await?);
        for (plain, sealed) in stored.iter().filter_map(|it| Some((it, seal(it)?))) {
            let sealed = &Expr::value(sealed);
            self.write(|op| async move {
                let own = Entity::update_many().col_expr(Column::Credential, sealed.clone());
                own.filter(Column::Credential.eq(plain.clone())).exec(op.db()).await?;
                let copies = connection::Entity::update_many().col_expr(copied, sealed.clone());
                Ok(copies.filter(copied.eq(plain.clone())).exec(op.db()).await?)
            })
            .await?;
        }
        Ok(())
    }

    /// The two pods that an operator has named for a link.
    pub async fn link_ends(&self, pods: &[String; 2]) -> Result<[PodId; 2]> {
        link_ends(self.db(), pods).await
    }

    /// Says whether the links between two pods' gateways are encrypted. It may be one pod twice.
    pub async fn set_encryption(&self, pods: &[String; 2], is_encrypted: bool) -> Result<()> {
        self.write(|op| async move {
            let [one, other] = link_ends(op.db(), pods).await?;
            op.tx.delete(ClearLink::between(one, other)).await?;
            if !is_encrypted {
                op.tx.insert(ClearLink::between(one, other)).await?;
            }
            // A switch gets only the peers that it has a clear link with.
            refresh_gateways_of_pod(&op.tx, one).await?;
            Ok(links::refresh(&op.tx).await?)
        })
        .await
    }
}

async fn link_ends(db: &Db, [one, other]: &[String; 2]) -> Result<[PodId; 2]> {
    Ok([pod::hosting(db, one, invalid).await?.id, pod::hosting(db, other, invalid).await?.id])
}

fn changed(change: &GatewayChange, mut gateway: Gateway) -> Result<Gateway> {
    assign_name(&mut gateway.driver, &change.driver);
    assign_name(&mut gateway.url, &change.url);
    assign(&mut gateway.credential, &change.credential.clone().map(Into::into));
    assign_name(&mut gateway.host, &change.host);
    assign(&mut gateway.tunnel_ip, &change.tunnel_ip.map(|ip| Text(ip.to_canonical())));
    assign(&mut gateway.endpoint, &change.endpoint.as_deref().map(endpoint).transpose()?);
    assign(&mut gateway.population, &change.population);
    assign(&mut gateway.drained, &change.drained);
    let ca = change.ca_certificate.clone().map(|pem| Some(pem).filter(|pem| !pem.is_empty()));
    assign(&mut gateway.ca_certificate, &ca);
    assign(&mut gateway.switch, &change.switch.clone().map(|it| Some(Json(wiring_of(it)))));
    Ok(gateway)
}

fn endpoint(text: &str) -> Result<Option<Text<SocketAddr>>> {
    let address = (!text.is_empty()).then(|| text.parse()).transpose();
    address
        .map_err(|_| invalid("endpoint: expected an IP address and a port, as in 203.0.113.5:9798"))
}

fn wiring_of(Switch { physical_network, ports, l2gw }: Switch) -> Wiring {
    let l2gw = l2gw.map(|Handover { device, interfaces, first_vlan, last_vlan }| {
        gateway::Handover { device, interfaces, first_vlan, last_vlan }
    });
    Wiring { physical_network, ports, l2gw }
}

/// Waits for the transactions that are taking one of a switch's VLANs.
async fn lock(tx: &Tx, id: GatewayId) -> Result<Gateway> {
    tx.lock(id).await?;
    Entity::find_by_id(id).one(tx.db()).await?.ok_or_else(|| missing(NAME, id))
}

/// Whether the pod has another gateway that is in service.
async fn has_relief(tx: &Tx, gateway: &Gateway) -> Result<bool> {
    let of_pod = Entity::find().filter(Column::PodId.eq(gateway.pod_id)).all(tx.db()).await?;
    Ok(of_pod.iter().any(|other| other.id != gateway.id && !other.drained))
}

async fn check_relief(tx: &Tx, gateway: &Gateway) -> Result<()> {
    if has_relief(tx, gateway).await? {
        return Ok(());
    }
    let message = format!("The pod has no other {NAME} in service to take the networks over.");
    Err(Error::conflict("L2GatewayInUse", message))
}

async fn check(op: &Operation, gateway: &mut Gateway, driver: DriverCheck<'_>) -> Result<()> {
    let wiring = gateway.switch.as_ref().map(ToString::to_string);
    let texts = [("ca_certificate", &gateway.ca_certificate), ("switch", &wiring)];
    let is_unfit = |text: &String| text.len() > MAX_TEXT;
    if let Some((name, _)) = texts.iter().find(|(_, text)| text.as_ref().is_some_and(is_unfit)) {
        return Err(invalid(format!("{name} is too long")));
    }
    driver(gateway).map_err(invalid)?;
    match (&gateway.switch, gateway.driver == SWITCH_DRIVER) {
        (Some(switch), true) => wiring::check(op, gateway, switch).await?,
        (None, true) => return Err(invalid("switch is required with the vtep driver")),
        (Some(_), false) => return Err(invalid("only the vtep driver takes a switch")),
        (None, false) => {}
    }
    if gateway.host.is_empty() {
        return Err(invalid("host cannot be blank"));
    }
    let address = *gateway.tunnel_ip;
    if !is_unicast(address) {
        return Err(invalid(format!("tunnel_ip: {address} is not a unicast address")));
    }
    if let Some(Text(endpoint)) = gateway.endpoint
        && !(is_unicast(endpoint.ip())
            && endpoint.port() > 0
            && endpoint.is_ipv4() == address.is_ipv4())
    {
        let needs = "a unicast address of tunnel_ip's IP version, and a port";
        return Err(invalid(format!("endpoint: {endpoint} is not {needs}")));
    }
    let others = Entity::find().filter(Column::Id.ne(gateway.id)).all(op.db()).await?;
    let clash = others.iter().find_map(|other| Some((other, clash(gateway, other)?)));
    clash.map_or(Ok(()), |(other, cause)| {
        let Gateway { id, host, .. } = other;
        Err(Error::conflict("L2GatewayConflict", format!("{NAME} {id} ({host}) {cause}.")))
    })
}

/// Completes "The other gateway ...".
fn clash(gateway: &Gateway, other: &Gateway) -> Option<&'static str> {
    let is_sibling = other.pod_id == gateway.pod_id;
    if is_sibling && (other.switch.is_some() || gateway.switch.is_some()) {
        // Nothing would keep the two from making a loop.
        Some("serves that pod already, and a switch must be its pod's only gateway")
    } else if is_sibling && other.host == gateway.host {
        Some("is on that host already")
    } else if other.tunnel_ip == gateway.tunnel_ip {
        Some("has that tunnel_ip")
    } else if other.tunnel_ip.is_ipv4() != gateway.tunnel_ip.is_ipv4() {
        Some("has a tunnel_ip of the other IP version, so the two could not reach each other")
    } else if other.url.trim_end_matches('/') == gateway.url.trim_end_matches('/') {
        // Two pods' jobs would overwrite each other's state there.
        Some("has that url")
    } else {
        None
    }
}

fn is_unicast(address: IpAddr) -> bool {
    !(address.is_unspecified() || address.is_multicast() || address == Ipv4Addr::BROADCAST)
}
