//! Operators' oslo.policy files, one for each API.
//!
//! Without a file, the role checks in the plugin and the handlers decide. With one, a request is
//! put to its rules first, and is then [cleared](trefoil_plugin::Caller::cleared) of those checks.
//! So each of them needs a rule in the [`table`]. As upstream, a rule decides what a caller may do,
//! and two decide whose resources it sees: `context_is_admin` and `context_with_global_access`.

mod area;
mod attributes;
mod judge;
pub(crate) mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use area::Area;
pub(crate) use judge::{Judge, Rights};
use trefoil_policy::{Rules, Vocabulary};

const IS_ADMIN: &str = "context_is_admin";
const IS_AUDITOR: &str = "context_with_global_access";

#[derive(Debug, Default)]
pub struct Policy(BTreeMap<Area, Arc<Rules>>);

impl Policy {
    pub(crate) fn load(&mut self, area: Area, text: &str) -> Result<(), String> {
        let rows = area.table().rows();
        let has = |name: &str| rows.iter().any(|row| row.name == name);
        let is_enforced = |name: &str| match area {
            _ if [IS_ADMIN, IS_AUDITOR].contains(&name) => true,
            Area::Network => {
                let action = name.split(':').next().unwrap_or(name);
                let verbs = ["get_", "create_", "update_", "delete_", "add_", "remove_"];
                has(action) && verbs.iter().any(|verb| action.starts_with(verb))
            }
            // Those without a colon are only there for others to refer to.
            _ => has(name) && name.contains(':'),
        };
        let vocabulary = Vocabulary {
            defaults: rows.iter().map(|row| (row.name.into(), row.default.into())).collect(),
            is_enforced: &is_enforced,
            is_target_key: &|key| area.is_target_key(key),
            is_credential: &judge::is_credential,
        };
        self.0.insert(area, Rules::load(text, &vocabulary)?.into());
        Ok(())
    }

    /// Says which of the files' rules decide nothing at the top.
    pub(crate) fn log_unused(&self) {
        for area in Area::ALL {
            let unused = self.unused(area);
            if unused.is_empty() {
                continue;
            }
            tracing::warn!(
                "trefoil does not apply these rules of policy.{}_file; they hold only where a pod \
                 that has them answers the user: {}",
                area.name(),
                unused.join(", ")
            );
        }
    }

    fn unused(&self, area: Area) -> Vec<&str> {
        let Some(rules) = self.0.get(&area) else { return Vec::new() };
        let is_moot = |name: &&str| area == Area::Network && attributes::is_for_unknown_one(name);
        let mut unused = Vec::from_iter(rules.unused().iter().map(String::as_str));
        unused.extend(rules.names().filter(is_moot));
        unused.sort_unstable();
        unused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_can_be_honoured() {
        for area in Area::ALL {
            Policy::default().load(area, "").unwrap();
        }
    }

    #[test]
    fn a_rule_that_a_pod_alone_applies_is_named() {
        let mut policy = Policy::default();
        let file = "os_compute_api:servers:create: '@'\nos_compute_api:os-hosts:list: '!'";
        policy.load(Area::Compute, file).unwrap();
        assert_eq!(policy.unused(Area::Compute), ["os_compute_api:os-hosts:list"]);
    }

    #[test]
    fn so_is_one_for_a_misspelt_attribute() {
        let mut policy = Policy::default();
        policy.load(Area::Network, "create_port:mac_adress: '!'\nget_network:mtu: '!'").unwrap();
        assert_eq!(policy.unused(Area::Network), ["create_port:mac_adress"]);
    }
}
