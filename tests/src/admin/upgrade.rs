//! Databases with older schemas.

use std::path::Path;

use sea_orm::{ConnectionTrait, DatabaseConnection, EntityTrait};
use trefoil_migrations::{Migrator, MigratorTrait};
use trefoil_plugin::intent::{connection_to, gateway_of};
use trefoil_store::Store;
use trefoil_store::table::{connection, copy, gateway, policy};
use trefoil_store::value::Grant;
use uuid::Uuid;

use crate::harness::Database;

/// Its URL, and a connection to it after so many migrations. Those schemas never ran on MySQL.
async fn migrated(database: &Database, dir: &Path, steps: u32) -> (String, DatabaseConnection) {
    let url = Some(database.url()).filter(|url| url.starts_with("postgres"));
    let url = url.unwrap_or_else(|| format!("sqlite://{}/old.db?mode=rwc", dir.display()));
    let old = sea_orm::Database::connect(&url).await.unwrap();
    Migrator::up(&old, Some(steps)).await.unwrap();
    (url, old)
}

#[tokio::test]
async fn a_shared_subnet_pool_stays_shared() {
    let (database, dir) = (Database::create().await, tempfile::tempdir().unwrap());
    let (url, old) = migrated(&database, dir.path(), 15).await;
    let (shared, private) = (Uuid::new_v4(), Uuid::new_v4());
    for (id, is_shared) in [(shared, true), (private, false)] {
        let row = format!(
            "INSERT INTO subnet_pools (id, description, revision, created_at, updated_at,
                project_id, name, ip_version, prefixes, min_prefixlen, max_prefixlen,
                default_prefixlen, shared, is_default)
            VALUES ('{id}', '', 0, 0, 0, 'owner', '', 4, '[]', 8, 32, 24, {is_shared}, false)"
        );
        old.execute_unprepared(&row).await.unwrap();
    }
    old.close().await.unwrap();

    let store = Store::open(&url).await.unwrap();

    let policies = policy::Entity::find().all(store.read()).await.unwrap();
    let [only] = &policies[..] else { panic!("{policies:?}") };
    assert_eq!((*only.object_id, only.action, &*only.target_tenant), (shared, Grant::Shared, "*"));
}

#[tokio::test]
async fn gateways_keep_their_connections_and_their_ports() {
    let (database, dir) = (Database::create().await, tempfile::tempdir().unwrap());
    let (url, old) = migrated(&database, dir.path(), 6).await;
    let network = Uuid::new_v4();
    for number in 1..=2 {
        let (pod, gateway) = (Uuid::new_v4(), Uuid::new_v4());
        let access = format!("'linux', 'http://agent{number}', 'secret', 'host{number}'");
        let rows = format!(
            "INSERT INTO pods VALUES
                ('{pod}', 'Pod{number}', 'az', '', '', '[]', '[]', 1, false, '', 90, false, 0);
            INSERT INTO l2_gateways VALUES ('{gateway}', '{pod}', {access}, '192.0.2.{number}', true);
            INSERT INTO l2_connections VALUES ('{network}', '{pod}', '{gateway}', {access});
            INSERT INTO routings VALUES ({number}, 'l2_gateway_port', '{network}', '{pod}',
                'service', false, false, 0, 0, 'port{number}', '{network}', NULL, NULL)"
        );
        old.execute_unprepared(&rows).await.unwrap();
    }
    old.close().await.unwrap();

    let store = Store::open(&url).await.unwrap();

    let gateways = gateway::Entity::find().all(store.read()).await.unwrap();
    let connections = connection::Entity::find().all(store.read()).await.unwrap();
    let ports = copy::Entity::find().all(store.read()).await.unwrap();
    assert_eq!([gateways.len(), connections.len(), ports.len()], [2; 3]);
    for gateway in &gateways {
        assert!(!gateway.drained && gateway.switch.is_none() && gateway.ca_certificate.is_none());
        assert!(connections.contains(&connection_to(gateway, network.into(), None)));
        let port = ports.iter().find(|port| port.pod_id == gateway.pod_id).unwrap();
        assert_eq!(gateway_of(port), Some(gateway.id));
    }
}
