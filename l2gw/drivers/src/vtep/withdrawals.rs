//! The record of withdrawn networks, which keeps a late call from writing their rows again.
//!
//! Each is a key of ours in the `other_config` of the `Global` row, with the time as its value. The
//! generation is part of the key, so withdrawals need not wait for one another.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use uuid::Uuid;

use crate::ovsdb::{pairs, select};

const PREFIX: &str = "trefoil-withdrawn-";
/// Far longer than any call can be in flight, even if the callers' clocks differ.
const REMEMBER_SECONDS: u64 = 3600;

#[derive(Default)]
pub(super) struct Withdrawals {
    /// The `Global` row's `other_config`, as it was read.
    rows: Vec<Value>,
}

impl Withdrawals {
    pub(super) fn query() -> Value {
        select("Global", json!([]), &["other_config"])
    }

    pub(super) fn new(rows: Vec<Value>) -> Self {
        Self { rows }
    }

    /// The generation of the network's last withdrawal.
    pub(super) fn of(&self, network: Uuid) -> Option<u64> {
        let own = prefix_of(network);
        self.all().filter_map(|(key, _)| key.strip_prefix(&own)?.parse().ok()).max()
    }

    /// An operation that fails its transaction if anything has been withdrawn since the reading.
    pub(super) fn guard(&self) -> Value {
        json!({
            "op": "wait", "timeout": 0, "table": "Global", "where": [],
            "columns": ["other_config"], "until": "==", "rows": self.rows,
        })
    }

    /// An operation that records a withdrawal, and forgets old ones.
    pub(super) fn record(&self, network: Uuid, generation: u64) -> Value {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let old = self.all().filter(|&(_, at)| now.saturating_sub(at) > REMEMBER_SECONDS);
        let new = [format!("{}{generation}", prefix_of(network)), now.to_string()];
        let mutations = json!([
            ["other_config", "delete", ["set", Vec::from_iter(old.map(|(key, _)| key))]],
            ["other_config", "insert", ["map", [new]]],
        ]);
        json!({"op": "mutate", "table": "Global", "where": [], "mutations": mutations})
    }

    /// Each key of ours, and its time.
    fn all(&self) -> impl Iterator<Item = (&str, u64)> {
        let entries = self.rows.iter().flat_map(|row| pairs(&row["other_config"]));
        entries.filter_map(|(key, at)| {
            let key = key.as_str().filter(|key| key.starts_with(PREFIX))?;
            Some((key, at.as_str()?.parse().ok()?))
        })
    }
}

fn prefix_of(network: Uuid) -> String {
    format!("{PREFIX}{network}-")
}
