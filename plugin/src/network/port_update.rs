//! Updating a port. This is above routers, since new addresses for an interface change its router.

use trefoil_store::table::PortRow;
use trefoil_store::value::PortRole;

use super::port::{self, PortChange};
use super::router::interface;
use super::view::Port;
use crate::{Editable, Operation, Result};

impl Editable for Port {
    type Change = PortChange;

    async fn edit(op: &Operation, row: PortRow, change: &PortChange) -> Result<PortRow> {
        let row = port::update(op, row, change).await?;
        if let (PortRole::Interface, Some(requests)) = (row.role, &change.fixed_ips) {
            interface::readdress(op, &row, requests).await?;
        }
        Ok(row)
    }
}
