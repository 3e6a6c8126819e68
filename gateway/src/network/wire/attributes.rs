//! The attributes that a request sets. Reading one removes it, and any that is left at the end is
//! refused, so none can be accepted and then ignored.

use serde_json::{Map, Value};

use super::convert::{Read, text};
use crate::error::neutron::{NeutronError, Result};

#[derive(Clone)]
pub(crate) struct Attributes(Map<String, Value>);

impl Attributes {
    /// The object under the key `envelope` of a body.
    pub(crate) fn within(body: &Value, envelope: &str) -> Result<Self> {
        let missing = format!("Unable to find '{envelope}' in request body");
        let inner = body.get(envelope).ok_or_else(|| NeutronError::bad_request(missing))?;
        Self::of(inner, envelope)
    }

    pub(crate) fn of(object: &Value, name: &str) -> Result<Self> {
        let invalid =
            || NeutronError::bad_request(format!("Object '{name}' contains invalid data"));
        object.as_object().cloned().map(Self).ok_or_else(invalid)
    }

    pub(crate) fn get<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&Value) -> Read<T>,
    ) -> Result<Option<T>> {
        let read = |value| read(&value).map_err(|refusal| refusal.about(name));
        self.0.shift_remove(name).map(read).transpose()
    }

    pub(crate) fn or_default<T: Default>(
        &mut self,
        name: &str,
        read: impl FnOnce(&Value) -> Read<T>,
    ) -> Result<T> {
        Ok(self.get(name, read)?.unwrap_or_default())
    }

    pub(crate) fn require<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&Value) -> Read<T>,
    ) -> Result<T> {
        self.get(name, read)?.ok_or_else(|| missing(name))
    }

    /// Requires an attribute that is read later.
    pub(crate) fn expect(&self, name: &str) -> Result<()> {
        if self.0.contains_key(name) { Ok(()) } else { Err(missing(name)) }
    }

    /// The project, under either of its names.
    pub(crate) fn project(&mut self) -> Result<Option<String>> {
        match (self.get("project_id", text)?, self.get("tenant_id", text)?) {
            (Some(project), Some(tenant)) if project != tenant => {
                Err(NeutronError::bad_request("'project_id' and 'tenant_id' do not match"))
            }
            (project, tenant) => Ok(project.or(tenant)),
        }
    }

    pub(super) fn into_fields(self) -> Map<String, Value> {
        self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes null for attributes that are not served. It asks for what every resource has anyway.
    pub(crate) fn allow_null(&mut self, unserved: &[&str]) {
        self.0.retain(|name, value| !(value.is_null() && unserved.contains(&name.as_str())));
    }

    /// Refuses what has not been read, with `fixed`'s message if it has one for the attribute.
    pub(crate) fn finish(self, fixed: impl Fn(&str) -> Option<String>) -> Result<()> {
        let left: Vec<_> = self.0.keys().map(String::as_str).collect();
        if left.is_empty() {
            return Ok(());
        }
        let unknown = || format!("Unrecognized attribute(s) '{}'", left.join(", "));
        let message = left.iter().find_map(|name| fixed(name)).unwrap_or_else(unknown);
        Err(NeutronError::bad_request(message))
    }
}

fn missing(name: &str) -> NeutronError {
    NeutronError::bad_request(format!("Required attribute '{name}' not specified"))
}
