//! Giving a project back to its pod.
//!
//! First the pod is made to hold all that the project has, as it holds what was adopted. Then the
//! top forgets the project in one transaction, and asks for no job.

mod forgetting;
mod obstacles;
mod preparing;
mod restoring;
mod sharing;
mod vacated;

pub(crate) use forgetting::disown;
pub use forgetting::forget;
pub use obstacles::obstacles;
pub use preparing::{awaited_job, prepare};
pub use restoring::{Labels, key_pairs_of, labels, marked_workloads, pool_made, pools};

use sea_orm::sea_query::{Expr, ExprTrait, SelectStatement};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use trefoil_store::table::{Adoption, copy, floating_ip, network, port, router};
use trefoil_store::value::{NetworkType, Origin, PortRole, ResourceType};

use ResourceType as Kind;

/// The kinds that carry a marker as their description, and have tags.
const LABELLED: [Kind; 9] = [
    Kind::Network,
    Kind::Subnet,
    Kind::Port,
    Kind::SecurityGroup,
    Kind::AddressGroup,
    Kind::QosPolicy,
    Kind::Trunk,
    Kind::Router,
    Kind::FloatingIp,
];

/// The ids of a project's rows in `$table`.
macro_rules! owned {
    ($table:ident, $project:expr) => {
        $table::Entity::find()
            .filter($table::Column::ProjectId.eq($project))
            .select_only()
            .column($table::Column::Id)
    };
}
use owned;

/// The project's own networks. Its external ones stay mirrored, since others may use them.
fn networks(project: &str) -> SelectStatement {
    owned!(network, project).filter(network::Column::Driver.ne(NetworkType::Adopted)).into_query()
}

/// Its ports, its routers' ports, and what stands for the pod's own on its networks.
fn ports(project: &str) -> Expr {
    let devices = port::Column::DeviceId.in_subquery(owned!(router, project).into_query());
    let devices =
        devices.or(port::Column::DeviceId.in_subquery(owned!(floating_ip, project).into_query()));
    let tenants = port::Column::Role.is_in(PortRole::TENANTS);
    let reservations = port::Column::Role.eq(PortRole::Reservation);
    (tenants.clone().and(port::Column::ProjectId.eq(project)))
        .or(tenants.not().and(devices))
        .or(reservations.and(port::Column::NetworkId.in_subquery(networks(project))))
}

fn entries(adoption: &Adoption) -> Select<copy::Entity> {
    let own = copy::Entity::find().filter(copy::Column::ProjectId.eq(&adoption.project_id));
    own.filter(copy::Column::PodId.eq(adoption.pod_id))
        .filter(copy::Column::Origin.ne(Origin::Mirrored))
}
