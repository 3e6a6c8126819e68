//! Tokens of every kind, operators' policy files, and the audit trail.

mod audit;
mod credentials;
mod oslo;
mod policy;
mod scope;

use std::sync::Arc;

use trefoil_gateway::config::{Config, Policy};
use trefoil_podsim::Scope;

use crate::harness::{Federation, User};

/// `files` has the text for each API, by its name in the configuration.
fn policy(files: &[(&str, &str)]) -> Arc<Policy> {
    let home = tempfile::tempdir().unwrap();
    let mut text = String::from(
        "keystone = {auth_url = 'http://keystone.test', username = 'a', password = 'b', project_name = 'c'}\n",
    );
    for (api, rules) in files {
        std::fs::write(home.path().join(api), rules).unwrap();
        text += &format!("policy.{api}_file = {:?}\n", home.path().join(api));
    }
    Config::parse(&text, []).unwrap().policy
}

impl Federation {
    pub(crate) fn scoped(&self, user: &str, scope: Scope) -> User {
        User::new(self.url(), "/network", self.sim.scoped_token(user, scope), String::new())
    }
}

pub(crate) async fn with(files: &[(&str, &str)]) -> Federation {
    Federation::start_with(1, |config| {
        config.policy = policy(files);
        config.network.default_external_pod = Some("Pod1".into());
    })
    .await
}
