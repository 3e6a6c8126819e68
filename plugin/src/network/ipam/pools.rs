//! A subnet's default allocation pools.

use std::net::IpAddr;

use ipnet::IpNet;
use trefoil_store::table::SubnetRow;
use trefoil_store::value::IpRange;

use super::address;
use super::search::Span;

pub(crate) fn fill_empty_pools(row: &mut SubnetRow) {
    if row.allocation_pools.is_empty() {
        row.allocation_pools.0 = default_pools(*row.cidr, row.gateway_ip.map(|ip| *ip));
    }
}

/// Every host address but the gateway's.
fn default_pools(cidr: IpNet, gateway: Option<IpAddr>) -> Vec<IpRange> {
    let Span { first, last } = address::hosts(cidr);
    let range = |start, end| IpRange {
        start: address::address(cidr, start),
        end: address::address(cidr, end),
    };
    match gateway.filter(|&gateway| address::is_host(cidr, gateway)).map(address::number) {
        Some(gateway) => {
            let below = (gateway > first).then(|| range(first, gateway - 1));
            let above = (gateway < last).then(|| range(gateway + 1, last));
            below.into_iter().chain(above).collect()
        }
        None => vec![range(first, last)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_pools_leave_out_the_gateway() {
        for (cidr, gateway, expected) in [
            ("10.0.0.0/24", "10.0.0.1", "10.0.0.2-10.0.0.254"),
            ("10.0.0.0/24", "10.0.0.9", "10.0.0.1-10.0.0.8 10.0.0.10-10.0.0.254"),
            ("10.0.0.0/24", "10.0.0.254", "10.0.0.1-10.0.0.253"),
            ("10.0.0.0/24", "10.9.9.9", "10.0.0.1-10.0.0.254"),
            ("10.0.0.0/31", "", "10.0.0.0-10.0.0.1"),
            ("10.0.0.7/32", "", "10.0.0.7-10.0.0.7"),
            ("fd00::/112", "fd00::", "fd00::1-fd00::ffff"),
        ] {
            let pools = default_pools(cidr.parse().unwrap(), gateway.parse().ok());
            let pools: Vec<_> = pools.iter().map(IpRange::to_string).collect();
            assert_eq!(pools.join(" "), expected, "{cidr} with gateway {gateway}");
        }
    }
}
