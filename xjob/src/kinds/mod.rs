//! Each kind of job, and its reconciler.

pub(crate) mod capacity;
pub(crate) mod compute;
pub(crate) mod foreign;
pub(crate) mod gateway;
pub(crate) mod neutron;
pub(crate) mod pod_quota;
pub(crate) mod resync;
pub(crate) mod undo;
pub(crate) mod volume;

use futures::future::BoxFuture;
use gateway::links;
use neutron::adoption::{self, guard};
use neutron::{address_group, floating_ip, group, network, orphans, port, qos, router, trunk};
use trefoil_store::value::{JobKind, ResourceType};

use crate::error::Result;
use crate::flows::moves;
use crate::runner::run::{Next, Reconciler, Run};

pub(crate) fn reconcile(run: &Run) -> BoxFuture<'_, Result<Next>> {
    let guarded = |kind, reconcile: Reconciler| Box::pin(guard::around(run, kind, reconcile));
    match run.lease.job.kind {
        JobKind::Network => guarded(ResourceType::Network, |run| Box::pin(network::reconcile(run))),
        JobKind::Port => Box::pin(port::reconcile(run)),
        JobKind::SecurityGroup => {
            guarded(ResourceType::SecurityGroup, |run| Box::pin(group::reconcile(run)))
        }
        JobKind::AddressGroup => {
            guarded(ResourceType::AddressGroup, |run| Box::pin(address_group::reconcile(run)))
        }
        JobKind::GroupMembers => Box::pin(neutron::members::reconcile(run)),
        JobKind::QosPolicy => guarded(ResourceType::QosPolicy, |run| Box::pin(qos::reconcile(run))),
        JobKind::Trunk => guarded(ResourceType::Trunk, |run| Box::pin(trunk::reconcile(run))),
        JobKind::ForwardingTarget => Box::pin(neutron::forwarding::reconcile_target(run)),
        JobKind::Extensions => Box::pin(neutron::extensions::read(run)),
        JobKind::Aggregate => Box::pin(neutron::aggregate::outlive_segment(run)),
        JobKind::Gateway => Box::pin(gateway::reconcile(run)),
        JobKind::GatewayWatch => Box::pin(gateway::watch(run)),
        JobKind::GatewayLinks => Box::pin(links::reconcile(run)),
        JobKind::Router => guarded(ResourceType::Router, |run| Box::pin(router::reconcile(run))),
        JobKind::FloatingIp => {
            guarded(ResourceType::FloatingIp, |run| Box::pin(floating_ip::reconcile(run)))
        }
        JobKind::Adoption => Box::pin(adoption::reconcile(run)),
        JobKind::Move => Box::pin(moves::reconcile(run)),
        JobKind::Image => Box::pin(foreign::image::reconcile(run)),
        JobKind::Counterparts => Box::pin(foreign::collection::reconcile(run)),
        JobKind::Orphans => Box::pin(orphans::collect(run)),
        JobKind::Undo => Box::pin(undo::reconcile(run)),
        JobKind::Resync => Box::pin(resync::reconcile(run)),
        JobKind::Quotas => Box::pin(pod_quota::reconcile(run)),
        JobKind::Capacity => Box::pin(capacity::reconcile(run)),
        JobKind::Server | JobKind::Flavor | JobKind::Leftovers => Box::pin(compute::reconcile(run)),
        JobKind::Volume | JobKind::VolumeType => Box::pin(volume::reconcile(run)),
    }
}
