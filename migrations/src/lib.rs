//! The schema of trefoil's database, as an ordered list of migrations.
//!
//! A released migration is never edited, so nothing here may refer to today's entities. Columns
//! use only text, integers and booleans, which behave alike on every engine: ids are text, times
//! are milliseconds since 1970, and small lists are JSON text.

mod m0001_federation;
mod m0002_networking;
mod m0003_scheduling;
mod m0004_compute;
mod m0005_volume;
mod m0006_routers;
mod m0007_routed_networks;
mod m0008_gateways;
mod m0009_first_networks;
mod m0010_locks;
mod m0011_orphans;
mod m0012_host_states;
mod m0013_job_origins;
mod m0014_fingerprints;
mod m0015_tunnel_ports;
mod m0016_gateway_ports;
mod m0017_zones;
mod m0018_provisional_changes;
mod m0019_provenance;
mod m0020_pod_quotas;
mod m0021_withheld;
mod m0022_job_obstacles;
mod m0023_links;
mod m0024_granted_raises;
mod m0025_ledger;
mod m0026_copies;
mod m0027_address_groups;
mod m0028_journal;
mod m0029_indexes;
mod m0030_adoptions;
mod m0031_moves;
mod m0032_network_features;
mod m0033_scopes_and_dns;
mod m0034_shared_pools;
mod m0035_pool_flag;
mod m0036_volume_types;
mod m0037_user_quotas;
mod m0038_foreign_pods;
mod schema;

use sea_orm_migration::MigrationTrait;
pub use sea_orm_migration::MigratorTrait;

pub struct Migrator;

impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        vec![
            Box::new(m0001_federation::Migration),
            Box::new(m0002_networking::Migration),
            Box::new(m0003_scheduling::Migration),
            Box::new(m0004_compute::Migration),
            Box::new(m0005_volume::Migration),
            Box::new(m0006_routers::Migration),
            Box::new(m0007_routed_networks::Migration),
            Box::new(m0008_gateways::Migration),
            Box::new(m0009_first_networks::Migration),
            Box::new(m0010_locks::Migration),
            Box::new(m0011_orphans::Migration),
            Box::new(m0012_host_states::Migration),
            Box::new(m0013_job_origins::Migration),
            Box::new(m0014_fingerprints::Migration),
            Box::new(m0015_tunnel_ports::Migration),
            Box::new(m0016_gateway_ports::Migration),
            Box::new(m0017_zones::Migration),
            Box::new(m0018_provisional_changes::Migration),
            Box::new(m0019_provenance::Migration),
            Box::new(m0020_pod_quotas::Migration),
            Box::new(m0021_withheld::Migration),
            Box::new(m0022_job_obstacles::Migration),
            Box::new(m0023_links::Migration),
            Box::new(m0024_granted_raises::Migration),
            Box::new(m0025_ledger::Migration),
            Box::new(m0026_copies::Migration),
            Box::new(m0027_address_groups::Migration),
            Box::new(m0028_journal::Migration),
            Box::new(m0029_indexes::Migration),
            Box::new(m0030_adoptions::Migration),
            Box::new(m0031_moves::Migration),
            Box::new(m0032_network_features::Migration),
            Box::new(m0033_scopes_and_dns::Migration),
            Box::new(m0034_shared_pools::Migration),
            Box::new(m0035_pool_flag::Migration),
            Box::new(m0036_volume_types::Migration),
            Box::new(m0037_user_quotas::Migration),
            Box::new(m0038_foreign_pods::Migration),
        ]
    }
}
