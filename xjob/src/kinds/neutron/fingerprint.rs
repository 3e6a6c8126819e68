//! A short number for how each of a pod's resources looks, from one list of each collection.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::Wrapping;

use serde::Deserialize;
use serde_json::Value;
use trefoil_store::table::PodCopy;

use super::dhcp;
use super::registry::{KINDS, Kind};
use crate::error::Result;
use crate::runner::run::Run;

const PAGE: &str = "500";

/// Parts are added up, so their order plays no part.
pub(crate) type Fingerprint = Wrapping<i64>;

/// The attributes by which a resource concerns an adoption.
const SURROUNDINGS: [&str; 2] = ["project_id", "network_id"];

#[derive(Default)]
pub(crate) struct Fingerprints {
    /// By the pod's ids.
    all: HashMap<String, Fingerprint>,
    /// Of all that a project has, or that is on a network.
    around: HashMap<String, Fingerprint>,
}

/// A resource, reduced as soon as it is read.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Listed {
    fingerprint: Fingerprint,
    references: Vec<(&'static str, String)>,
}

impl Fingerprints {
    pub(crate) async fn take(run: &Run) -> Result<Self> {
        let Self { mut all, mut around } = Self::default();
        for &Kind { collection, part_of, .. } in KINDS.iter() {
            let listed: Vec<Listed> = match run.neutron().list(collection, &[("limit", PAGE)]).await
            {
                // A pod need not have routers, trunks or QoS.
                Err(error) if error.is_not_found() => continue,
                listed => listed?,
            };
            for Listed { fingerprint, references } in listed {
                let counts = |name| name == "id" || Some(name) == part_of;
                for (name, id) in references {
                    if counts(name) {
                        *all.entry(id.clone()).or_default() += fingerprint;
                    }
                    if SURROUNDINGS.contains(&name) {
                        *around.entry(id).or_default() += fingerprint;
                    }
                }
            }
        }
        // A network shows no sign of an agent that has found no address on it.
        for (network, agent) in dhcp::hosted_networks(run).await? {
            all.entry(network).and_modify(|fingerprint| *fingerprint += of(agent));
        }
        Ok(Self { all, around })
    }

    /// `None` if the lists say nothing of the ledger entry's copy.
    pub(crate) fn of(&self, copy: &PodCopy) -> Option<Fingerprint> {
        self.all.get(copy.bottom_id.as_ref()?).copied()
    }

    pub(crate) fn around(&self, project_or_network: &str) -> Option<Fingerprint> {
        self.around.get(project_or_network).copied()
    }
}

impl From<Value> for Listed {
    fn from(body: Value) -> Self {
        let names = KINDS.iter().filter_map(|kind| kind.part_of).chain(["id", "project_id"]);
        let references = names.filter_map(|name| Some((name, body[name].as_str()?.to_owned())));
        Self { references: references.collect(), fingerprint: of_value(&body) }
    }
}

/// The same within one build. A new one that hashes otherwise costs one run of each job.
pub(crate) fn of(facts: impl Hash) -> Fingerprint {
    let mut hasher = DefaultHasher::new();
    facts.hash(&mut hasher);
    Wrapping(hasher.finish().cast_signed())
}

/// A pod lists addresses and rules in any order. Where order matters, the revision tells.
fn of_value(value: &Value) -> Fingerprint {
    match value {
        Value::Array(items) => of(items.iter().map(of_value).sum::<Fingerprint>()),
        Value::Object(fields) => {
            of(fields.iter().map(|(name, it)| of((name, of_value(it)))).sum::<Fingerprint>())
        }
        plain => of(plain),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::of_value;

    #[test]
    fn order_plays_no_part_but_what_goes_with_what_does() {
        let rules = |ports: [(&str, u16); 2]| {
            of_value(&ports.map(|(protocol, port)| json!({ "p": protocol, "n": port })).into())
        };
        assert_eq!(rules([("tcp", 22), ("udp", 53)]), rules([("udp", 53), ("tcp", 22)]));
        assert_ne!(rules([("tcp", 22), ("udp", 53)]), rules([("tcp", 53), ("udp", 22)]));
    }
}
