//! The record of which gateways carry which networks.

use sea_orm::sea_query::ExprTrait;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use trefoil_store::table::Connection;
use trefoil_store::table::connection::{Column, Entity};
use trefoil_store::value::{GatewayId, NetworkId, PodId};

use super::{Admin, invalid};
use crate::{Result, intent};

/// Small, since each connection on a page is a call to its gateway.
const DEFAULT_LIMIT: u64 = 200;
const MAX_LIMIT: u64 = 2000;

#[derive(Clone, Debug, Default)]
pub struct ConnectionSearch {
    pub gateway_id: Option<GatewayId>,
    pub pod_id: Option<PodId>,
    pub network_id: Option<NetworkId>,
    pub limit: Option<u64>,
    /// The [`connection_id`] that the page starts after.
    pub marker: Option<String>,
}

impl ConnectionSearch {
    pub fn of_network(id: NetworkId) -> Self {
        Self { network_id: Some(id), limit: Some(MAX_LIMIT), ..Self::default() }
    }

    pub fn page_size(&self) -> u64 {
        self.limit.filter(|&limit| limit > 0).map_or(DEFAULT_LIMIT, |it| Ord::min(it, MAX_LIMIT))
    }
}

pub fn connection_id(connection: &Connection) -> String {
    format!("{}:{}", connection.network_id, connection.gateway_id)
}

fn parse_id(text: &str) -> Option<(NetworkId, GatewayId)> {
    let (network, gateway) = text.split_once(':')?;
    network.parse().ok().zip(gateway.parse().ok())
}

impl Admin {
    /// By network, then by gateway.
    pub async fn connections(&self, search: &ConnectionSearch) -> Result<Vec<Connection>> {
        let mut conditions = vec![
            search.gateway_id.map(|id| Column::GatewayId.eq(id)),
            search.pod_id.map(|id| Column::PodId.eq(id)),
            search.network_id.map(|id| Column::NetworkId.eq(id)),
        ];
        if let Some(marker) = &search.marker {
            let (network, gateway) = parse_id(marker)
                .ok_or_else(|| invalid(format!("marker '{marker}' is not a connection's id")))?;
            let later = Column::NetworkId.eq(network).and(Column::GatewayId.gt(gateway));
            conditions.push(Some(Column::NetworkId.gt(network).or(later)));
        }
        let rows = conditions.into_iter().flatten().fold(Entity::find(), QueryFilter::filter);
        let rows = rows.order_by_asc(Column::NetworkId).order_by_asc(Column::GatewayId);
        Ok(rows.limit(search.page_size()).all(self.db()).await?)
    }

    pub async fn connections_of(&self, gateway: GatewayId) -> Result<Vec<Connection>> {
        intent::carried_by(self.db(), gateway).await
    }
}
