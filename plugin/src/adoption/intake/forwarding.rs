//! Port forwardings, which are parts of their floating IP.

use trefoil_store::table::{FloatingIpRow, Forwarding as Row};
use trefoil_store::value::{TargetId, Text};

use super::{Intake, locked};
use crate::Result;
use crate::adoption::estate::FloatingIp;
use crate::network::{association, forwarding, lookup, view};

/// One that was made at the top has another id in the pod, so they go by their external ports.
pub(super) async fn merge(
    intake: &Intake<'_>,
    row: &mut FloatingIpRow,
    (old, new): (&FloatingIp, &FloatingIp),
) -> Result<()> {
    let op = intake.op;
    let mut own = lookup::forwardings_of(op.db(), row.id).await?;
    let gone = own.extract_if(.., |own| {
        let mut gone = old.forwardings.difference(&new.forwardings);
        gone.any(|it| (it.protocol, it.external_port_range) == (own.protocol, own.external))
    });
    association::end_forwardings(op, row, gone.collect()).await?;
    for it in new.forwardings.difference(&old.forwardings) {
        let is_rival = |own: &Row| {
            own.protocol == it.protocol && own.external.overlaps(it.external_port_range)
        };
        let port = locked::<view::Port>(op, intake.top(it.internal_port_id)).await?;
        let Some(port) = port.filter(|_| row.port_id.is_none() && !own.iter().any(is_rival)) else {
            continue;
        };
        let taken = Row {
            id: it.id.into(),
            floating_ip_id: row.id,
            port_id: port.id,
            address: Text(it.internal_ip_address),
            target_id: TargetId::random(),
            protocol: it.protocol,
            external: it.external_port_range,
            internal: it.internal_port_range,
            description: it.description.clone(),
        };
        forwarding::insert(op, taken).await?;
        row.router_id = new.router_id.map(|id| intake.top(id));
    }
    Ok(())
}
