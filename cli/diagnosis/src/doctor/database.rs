//! Whether the database answers and has today's schema, and what the other checks need from it.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use secrecy::ExposeSecret;
use trefoil_plugin::compute::flavor;
use trefoil_plugin::pod::links::Mesh;
use trefoil_plugin::pod::zone;
use trefoil_pods::Cloud;
use trefoil_store::table::compute::Flavor;
use trefoil_store::table::{
    Connection, JobRecord, Pod, PodQuota, connection, job, network, pod_quota, port,
};
use trefoil_store::{OpenError, Store};
use trefoil_xjob::Clients;

use super::Setup;
use crate::Finding;
use crate::finding::Check;

const REACH: &str = "See that the server runs, and correct database.url.";

pub(super) struct Records {
    /// It stays open for the clients of foreign pods.
    pub(super) store: Store,
    pub(super) pods: Vec<Pod>,
    pub(super) mesh: Mesh,
    /// Of the networks that have servers and gateways.
    pub(super) largest_mtu: u32,
    pub(super) connections: Vec<Connection>,
    pub(super) flavors: Vec<Flavor>,
    pub(super) pod_quotas: Vec<PodQuota>,
    pub(super) failing: Vec<JobRecord>,
}

impl Records {
    pub(super) fn clients(&self, setup: &Setup, cloud: &Cloud) -> Clients {
        Clients::new(cloud.clone(), self.store.clone(), setup.vault.0.clone())
    }
}

pub(super) async fn read(setup: &Setup) -> (Vec<Finding>, Option<Records>) {
    let url = setup.database_url.expose_secret();
    let engine = url.split(':').next().unwrap_or_default();
    let check = Check::new("database", engine);
    let reading = async {
        let store = Store::open_read_only(url).await?;
        Ok::<_, OpenError>(records(&store).await)
    };
    // A driver that cannot parse the URL quotes it, with its password.
    let told = |error: &dyn ToString| error.to_string().replace(url, "database.url");
    let failure = match tokio::time::timeout(setup.deadline, reading).await {
        Ok(Ok(Ok(records))) => {
            return (vec![check.ok("answers, and its schema is up to date")], Some(records));
        }
        Ok(Ok(Err(error))) => check.failed(told(&error), "Restore the database from a backup."),
        Ok(Err(error)) => check.failed(
            told(&error),
            match error {
                OpenError::TooOld => "Back it up, and run `trefoil db upgrade`.",
                OpenError::TooNew(_) => "Use the newer trefoil, or restore an earlier backup.",
                OpenError::OldMysql => "Upgrade the server.",
                _ if engine == "sqlite" => {
                    "Correct database.url, or the file's owner. `trefoil db upgrade` makes a new one."
                }
                _ => REACH,
            },
        ),
        Err(_) => check.failed("did not answer in time", REACH),
    };
    (vec![failure], None)
}

async fn records(store: &Store) -> trefoil_plugin::Result<Records> {
    let db = store.read();
    let mut mesh = Mesh::read(db).await?;
    mesh.gateways.sort_by_key(|gateway| gateway.tunnel_ip);
    let carried = connection::Entity::find().select_only().column(connection::Column::NetworkId);
    let in_use = port::Entity::find().filter(port::Column::BootId.is_not_null());
    let largest = network::Entity::find()
        .filter(network::Column::Id.in_subquery(carried.into_query()))
        .filter(
            network::Column::Id
                .in_subquery(in_use.select_only().column(port::Column::NetworkId).into_query()),
        )
        .order_by_desc(network::Column::Mtu);
    Ok(Records {
        store: store.clone(),
        pods: zone::pods(db).await?,
        mesh,
        largest_mtu: largest.one(db).await?.map_or(0, |network| network.mtu as u32),
        connections: connection::Entity::find().all(db).await?,
        flavors: flavor::all(db).await?,
        pod_quotas: pod_quota::Entity::find().all(db).await?,
        failing: job::Entity::find().filter(job::Column::Failures.gt(0)).all(db).await?,
    })
}
