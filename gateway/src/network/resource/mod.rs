//! How each of the plugin's resources looks on the wire.

mod address_group;
mod floating_ip;
mod network;
mod policy;
mod port;
mod port_view;
mod router;
mod rule;
mod security_group;
mod segment;
mod subnet;
mod subnet_pool;

use axum::Router;
use trefoil_plugin::network::security_group::SecurityGroupRule;
use trefoil_plugin::network::view::{
    self, FloatingIp, Network, Port, RbacPolicy, SecurityGroup, Segment, Subnet, SubnetPool,
};

use super::wire::collection::{creatable, readable, updatable};
use super::wire::{Created, Updated, tag_routes};
use crate::App;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .merge(with_everything::<Network>())
        .merge(with_everything::<Subnet>())
        .merge(with_everything::<SubnetPool>())
        .merge(with_everything::<Port>())
        .merge(with_everything::<view::Router>().merge(router::actions()))
        .merge(with_everything::<FloatingIp>())
        .merge(with_everything::<SecurityGroup>())
        .merge(address_group::routes())
        .merge(readable::<SecurityGroupRule>().merge(creatable::<SecurityGroupRule>()))
        .merge(readable::<RbacPolicy>().merge(creatable::<RbacPolicy>()))
        .merge(updatable::<RbacPolicy>())
        .merge(readable::<Segment>().merge(creatable::<Segment>()).merge(updatable::<Segment>()))
}

fn with_everything<R: Created + Updated>() -> Router<App> {
    readable::<R>().merge(creatable::<R>()).merge(updatable::<R>()).merge(tag_routes::<R>())
}
