//! Registering, changing and removing the pods' L2 gateways.

use std::net::{IpAddr, Ipv4Addr};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::Deserialize;
use trefoil_store::Tx;
use trefoil_store::table::gateway::{Column, Entity};
use trefoil_store::table::{Gateway, connection};
use trefoil_store::value::{GatewayId, Text};

use super::name::{Name, assign_name};
use super::{Admin, invalid, missing, pod, required};
use crate::copy::refresh_gateways_of_pod;
use crate::resource::assign;
use crate::{Error, Result};

const NAME: &str = "L2 gateway";

/// Says what is wrong with a gateway's settings in the eyes of its driver.
pub type DriverCheck<'a> = &'a (dyn Fn(&Gateway) -> Result<(), String> + Sync);

/// What is left out keeps its value. A new gateway has defaults for `driver` and `population`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GatewayChange {
    pod_id: Option<Name>,
    driver: Option<Name>,
    url: Option<Name>,
    credential: Option<String>,
    host: Option<Name>,
    tunnel_ip: Option<IpAddr>,
    population: Option<bool>,
}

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
        required("credential", &new.credential)?;
        required("host", &new.host)?;
        required("tunnel_ip", &new.tunnel_ip)?;
        self.write(|op| async move {
            let gateway = new.applied_to(Gateway {
                id: GatewayId::random(),
                pod_id: pod::hosting(op.db(), pod_id, invalid).await?.id,
                driver: "linux".into(),
                url: String::new(),
                credential: String::new().into(),
                host: String::new(),
                tunnel_ip: Text(Ipv4Addr::UNSPECIFIED.into()),
                population: true,
            });
            check(&op.tx, &gateway, driver).await?;
            op.tx.insert(gateway.clone()).await?;
            refresh_gateways_of_pod(&op.tx, gateway.pod_id).await?;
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
            let gateway = change.applied_to(lock(&op.tx, id).await?);
            if change.pod_id.as_ref().is_some_and(|pod| pod.parse() != Ok(gateway.pod_id)) {
                return Err(invalid("a gateway cannot move to another pod"));
            }
            check(&op.tx, &gateway, driver).await?;
            op.tx.save(gateway.clone()).await?;
            refresh_gateways_of_pod(&op.tx, gateway.pod_id).await?;
            Ok(gateway)
        })
        .await
    }

    /// With `force`, whatever state the gateway has for networks is left to the operator.
    pub async fn remove_gateway(&self, id: GatewayId, force: bool) -> Result<()> {
        self.write(|op| async move {
            let gateway = lock(&op.tx, id).await?;
            let own =
                connection::Entity::delete_many().filter(connection::Column::GatewayId.eq(id));
            let networks = own.exec(op.db()).await?.rows_affected;
            if networks > 0 && !force {
                return Err(Error::conflict(
                    "L2GatewayInUse",
                    format!("{NAME} {id} carries {networks} network(s); force=true cuts them off."),
                ));
            }
            refresh_gateways_of_pod(&op.tx, gateway.pod_id).await?;
            Ok(op.tx.delete(gateway).await?)
        })
        .await
    }
}

impl GatewayChange {
    fn applied_to(&self, mut gateway: Gateway) -> Gateway {
        assign_name(&mut gateway.driver, &self.driver);
        assign_name(&mut gateway.url, &self.url);
        assign(&mut gateway.credential, &self.credential.clone().map(Into::into));
        assign_name(&mut gateway.host, &self.host);
        assign(&mut gateway.tunnel_ip, &self.tunnel_ip.map(|ip| Text(ip.to_canonical())));
        assign(&mut gateway.population, &self.population);
        gateway
    }
}

/// Waits for the transactions that are connecting a network to the gateway.
async fn lock(tx: &Tx, id: GatewayId) -> Result<Gateway> {
    Entity::find_by_id(id).lock_exclusive().one(tx.db()).await?.ok_or_else(|| missing(NAME, id))
}

async fn check(tx: &Tx, gateway: &Gateway, driver: DriverCheck<'_>) -> Result<()> {
    driver(gateway).map_err(invalid)?;
    if gateway.host.is_empty() {
        return Err(invalid("host cannot be blank"));
    }
    let address = *gateway.tunnel_ip;
    if address.is_unspecified() || address.is_multicast() || address == Ipv4Addr::BROADCAST {
        return Err(invalid(format!("tunnel_ip: {address} is not a unicast address")));
    }
    let others = Entity::find().filter(Column::Id.ne(gateway.id)).all(tx.db()).await?;
    let clash = others.iter().find_map(|other| Some((other.id, clash(gateway, other)?)));
    clash.map_or(Ok(()), |(other, cause)| {
        Err(Error::conflict("L2GatewayConflict", format!("{NAME} {other} {cause}.")))
    })
}

/// Completes "The other gateway ...".
fn clash(gateway: &Gateway, other: &Gateway) -> Option<&'static str> {
    if other.pod_id == gateway.pod_id {
        Some("serves that pod already")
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
