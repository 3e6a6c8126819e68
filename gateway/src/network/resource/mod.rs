//! How each of the plugin's resources looks on the wire.

mod address_group;
mod address_scope;
mod dns;
mod floating_ip;
mod forwarding;
mod network;
mod policy;
mod port;
mod port_view;
mod qos;
mod qos_rule;
mod router;
mod rule;
mod security_group;
mod segment;
mod subnet;
mod subnet_pool;
mod trunk;

use axum::Router;
use trefoil_plugin::network::address_scope::AddressScope;
use trefoil_plugin::network::security_group::SecurityGroupRule;
use trefoil_plugin::network::view::{
    self, FloatingIp, Network, Port, QosPolicy, RbacPolicy, SecurityGroup, Segment, Subnet,
    SubnetPool, Trunk,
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
        .merge(with_everything::<FloatingIp>().merge(forwarding::routes()))
        .merge(with_everything::<QosPolicy>().merge(qos_rule::routes()))
        .merge(with_everything::<Trunk>().merge(trunk::actions()))
        .merge(with_everything::<SecurityGroup>())
        .merge(address_group::routes())
        .merge(readable::<SecurityGroupRule>().merge(creatable::<SecurityGroupRule>()))
        .merge(without_tags::<AddressScope>())
        .merge(without_tags::<RbacPolicy>())
        .merge(without_tags::<Segment>())
}

fn with_everything<R: Created + Updated>() -> Router<App> {
    without_tags::<R>().merge(tag_routes::<R>())
}

fn without_tags<R: Created + Updated>() -> Router<App> {
    readable::<R>().merge(creatable::<R>()).merge(updatable::<R>())
}
