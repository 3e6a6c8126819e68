//! Whether the tenant has asked for a way at all.

use super::{Placed, Step, Walk};
use crate::finding::Check;
use crate::trace::path::{self, Path};
use crate::trace::top::End;

impl<'a> Walk<'a> {
    pub(super) fn intended_port(&mut self, end: End<'a>) -> Step<Placed<'a>> {
        let (check, id) = (Check::new("intent", end.label), end.nic.port.id);
        if !end.nic.port.admin_state_up {
            let remedy = format!("Run `openstack port set --enable {id}`.");
            return Err(self.stop(check.failed("the port is disabled", remedy)));
        }
        let Some(pod) = &end.nic.pod else {
            let remedy = format!("Run `openstack server add port SERVER {id}`.");
            return Err(
                self.stop(check.failed("no server has the port, so it is in no pod", remedy))
            );
        };
        let (ip, network) = (end.ip, end.nic.network_label());
        self.add(check.ok(format!("has {ip} on {network} in {}", pod.region_name)))?;
        Ok(Placed { end, pod })
    }

    /// False if a part of the way is not trefoil's.
    pub(super) fn intended_path(&mut self, from: End, to: End) -> Step<bool> {
        let mut is_known = true;
        for (from, to) in [(from, to), (to, from)] {
            let check = Check::new("intent", format!("{} to {}", from.ip, to.ip));
            match path::find(self.top, from, to) {
                Path::SameSubnet => {
                    self.add(check.ok("both are on one subnet"))?;
                    break;
                }
                Path::Through(routers) => {
                    let names: Vec<_> = routers.iter().map(ToString::to_string).collect();
                    self.add(check.ok(format!("goes through {}", names.join(", then "))))?;
                }
                Path::Outside(why) => {
                    is_known = false;
                    self.add(check.unchecked(why))?;
                }
                Path::Missing { finding, remedy } => self.add(check.failed(finding, remedy))?,
            }
        }
        Ok(is_known)
    }
}
