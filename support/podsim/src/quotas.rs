//! A service's limits per project.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::http::{Error, Result};
use crate::table::{Row, fields};

/// As in the lab, the defaults start out too high to get in the way.
const ROOMY: i64 = 100_000_000;

pub(crate) struct Quotas {
    stock: &'static [(&'static str, i64)],
    pub(crate) use_stock: bool,
    overrides: HashMap<String, Value>,
}

impl Quotas {
    /// `stock` names each resource, with the limit that the service is shipped with.
    pub(crate) fn new(stock: &'static [(&'static str, i64)]) -> Self {
        Self { stock, use_stock: false, overrides: HashMap::new() }
    }

    pub(crate) fn defaults(&self) -> Value {
        let limit = |stock| if self.use_stock { stock } else { ROOMY };
        self.stock.iter().map(|&(resource, stock)| (resource, limit(stock))).collect()
    }

    pub(crate) fn of(&self, project: &str) -> Value {
        let mut limits = self.defaults();
        limits.merge(self.overrides.get(project).unwrap_or(&Value::Null));
        limits
    }

    /// Whether the project may have this much. A limit of -1 is none.
    pub(crate) fn allows(&self, project: &str, resource: &str, amount: i64) -> bool {
        self.of(project).number(resource).is_none_or(|limit| limit < 0 || amount <= limit)
    }

    pub(crate) fn set(&mut self, project: &str, limits: &Value) -> Result<()> {
        let mut overrides = self.overrides.get(project).cloned().unwrap_or(json!({}));
        for (resource, _) in fields(limits).filter(|(field, _)| *field != "force") {
            let known = self.stock.iter().any(|(name, _)| *name == resource);
            let limit = limits.number(resource).filter(|it| (-1..=i32::MAX.into()).contains(it));
            let invalid = || Error::bad_request(format!("Invalid input for quota {resource}."));
            overrides[resource] = limit.filter(|_| known).ok_or_else(invalid)?.into();
        }
        self.overrides.insert(project.into(), overrides);
        Ok(())
    }

    pub(crate) fn reset(&mut self, project: &str) {
        self.overrides.remove(project);
    }
}
