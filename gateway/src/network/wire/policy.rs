//! Putting a request to a policy file's rules, as Neutron does: one for the action, and one for
//! each attribute that it sets or shows. Without a file nothing here does anything.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use trefoil_plugin::network::view::{Network, SecurityGroup};
use trefoil_plugin::{Caller, Sight};

use super::convert::boolean;
use super::envelope::Selected;
use super::{Attributes, Call, Shown};
use crate::error::neutron::Result;
use crate::policy::Judge;

/// A new resource has these false anyway, so saying so sets nothing.
const FLAGS: [&str; 3] = ["is_default", "router:external", "shared"];

/// What rules may know of the networks and groups that have been read, by their ids.
type Parents = HashMap<String, Map<String, Value>>;

impl Call {
    /// For an action that is about a project, or about none.
    pub(crate) fn authorize_for(&mut self, rule: &str, project_id: Option<&str>) -> Result<()> {
        let Some(judge) = &self.judge else { return Ok(()) };
        let owner = project_id.map(|id| json!({ "project_id": id, "tenant_id": id }));
        judge.enforce(rule, &owner.unwrap_or_default())?;
        self.clear();
        Ok(())
    }

    /// What a request sets, if any rule is going to ask.
    pub(super) fn for_rules(&self, body: &Attributes) -> Map<String, Value> {
        self.judge.as_ref().map(|_| body.clone().into_fields()).unwrap_or_default()
    }

    /// For an action that no rule decides.
    pub(crate) fn clear(&mut self) {
        if self.judge.is_some() {
            self.caller = self.caller.clone().cleared(Vec::new());
        }
    }

    /// For what belongs to no project: the caller sees all of it or none.
    pub(crate) fn reveal(&mut self, rule: &str) {
        let Some(judge) = &self.judge else { return };
        let sight =
            if judge.allows(rule, &Value::Null) { Sight::Everything } else { Sight::Nothing };
        self.caller = self.caller.clone().cleared(Vec::new()).seeing(sight);
    }

    /// Lets the caller look resources up. What is found must go through [`Self::screen`].
    pub(super) fn begin<R: Shown>(&mut self, rule: &str) {
        if R::HAS_OWNER { self.clear() } else { self.reveal(rule) }
    }

    pub(super) async fn authorize_new<R: Shown>(
        &mut self,
        bodies: impl FnOnce() -> Result<Vec<Attributes>>,
    ) -> Result<()> {
        let Some(judge) = self.judge.clone() else { return Ok(()) };
        let (rule, mut parents) = (format!("create_{}", R::ENVELOPE), Parents::new());
        self.begin::<R>(&rule);
        if !R::HAS_OWNER {
            judge.enforce(&rule, &Value::Null)?;
        }
        let mut owners = Vec::new();
        for mut body in bodies()? {
            // The plugin refuses another project in its own words.
            let named = body.project()?.filter(|id| self.caller.speaks_for(id));
            let mut sent = body.into_fields();
            sent.retain(|name, value| {
                !(value.is_null()
                    || FLAGS.contains(&&**name) && matches!(boolean(value), Ok(false)))
            });
            let mut target = Value::from(sent.clone());
            target["project_id"] = json!(named.as_ref().unwrap_or(&self.caller.project_id));
            self.complete(&mut target, &self.caller, &mut parents).await?;
            enforce(&judge, &rule, &sent, &target)?;
            owners.extend(owners_of(&target));
        }
        self.caller = self.caller.clone().cleared(owners);
        Ok(())
    }

    /// For the resource that the path names. The first of `rules` that exists decides.
    pub(crate) async fn authorize<R: Shown>(
        &mut self,
        rules: &[&str],
        sent: Map<String, Value>,
    ) -> Result<()> {
        let Some(judge) = self.judge.clone() else { return Ok(()) };
        let exists = |rule: &&&str| judge.decide(rule, &Value::Null).is_some();
        let rule = rules.iter().find(exists).expect("the table has every action");
        self.begin::<R>(rule);
        let id = self.id::<R>()?;
        let found = self.app.plugin.show::<R>(&self.caller, id).await?;
        let mut target = self.target(&found, &mut Parents::new()).await?;
        let is_visible = judge.allows(&format!("get_{}", R::ENVELOPE), &target);
        // For the rules about its parts.
        for key in ["ext_parent:project_id", "ext_parent:tenant_id"] {
            target[key] = target["project_id"].clone();
        }
        for (name, value) in &sent {
            target[name] = value.clone();
        }
        match enforce(&judge, rule, &sent, &target) {
            Err(_) if !is_visible => return Err(R::missing(id).into()),
            outcome => outcome?,
        }
        self.caller = self.caller.clone().cleared(owners_of(&target).collect());
        Ok(())
    }

    /// Withholds attributes. With `filter`, it also leaves out what the caller may not see at all.
    pub(super) async fn screen<'a, R: Shown>(
        &'a self,
        resources: &'a [R],
        filter: bool,
    ) -> Result<Vec<Selected<'a, R>>> {
        let whole = |resource| Selected { call: self, resource, withheld: Vec::new() };
        let Some(judge) = &self.judge else { return Ok(resources.iter().map(whole).collect()) };
        let (rule, mut parents) = (format!("get_{}", R::ENVELOPE), Parents::new());
        let mut shown = Vec::new();
        for resource in resources {
            let target = self.target(resource, &mut parents).await?;
            if !filter || judge.allows(&rule, &target) {
                let names = target.as_object().into_iter().flat_map(Map::keys);
                let denied =
                    |it: &&String| judge.decide(&format!("{rule}:{it}"), &target) == Some(false);
                shown.push(Selected {
                    withheld: names.filter(denied).cloned().collect(),
                    ..whole(resource)
                });
            }
        }
        Ok(shown)
    }

    async fn target<R: Shown>(&self, resource: &R, parents: &mut Parents) -> Result<Value> {
        // A port outlasts the sharing of its network.
        let reader = self.caller.clone().seeing(Sight::Everything);
        let mut target = resource.view(&reader);
        self.complete(&mut target, &reader, parents).await?;
        Ok(target)
    }

    /// Adds what rules may ask about the resource's network or group.
    async fn complete(
        &self,
        target: &mut Value,
        reader: &Caller,
        parents: &mut Parents,
    ) -> Result<()> {
        target["tenant_id"] = target["project_id"].clone();
        let is_rule = target["security_group_id"].is_string();
        let key = if is_rule { "security_group_id" } else { "network_id" };
        let Some(id) = target[key].as_str().map(String::from) else { return Ok(()) };
        if !parents.contains_key(&id) {
            let facts = match is_rule {
                true => self.facts_of::<SecurityGroup>(reader, &id).await?,
                false => self.facts_of::<Network>(reader, &id).await?,
            };
            parents.insert(id.clone(), facts);
        }
        for (name, value) in &parents[&id] {
            target[name] = value.clone();
        }
        Ok(())
    }

    async fn facts_of<P: Shown>(&self, reader: &Caller, id: &str) -> Result<Map<String, Value>> {
        let id = id.parse().map_err(|_| P::missing(id))?;
        let view = self.app.plugin.show::<P>(reader, id).await?.view(reader);
        let owner = ["project_id", "tenant_id"].map(|key| (format!("{}:{key}", P::ENVELOPE), key));
        let flags = ["shared", "router:external"].map(|key| (key.to_owned(), key));
        Ok(owner.into_iter().chain(flags).map(|(name, key)| (name, view[key].clone())).collect())
    }
}

/// An attribute that holds objects has rules for their keys too.
fn enforce(judge: &Judge, action: &str, sent: &Map<String, Value>, target: &Value) -> Result<()> {
    judge.enforce(action, target)?;
    for (name, value) in sent {
        let objects = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let keys = objects.iter().filter_map(Value::as_object).flat_map(Map::keys);
        let below = keys.map(|key| format!("{action}:{name}:{key}"));
        for rule in [format!("{action}:{name}")].into_iter().chain(below) {
            if judge.decide(&rule, target).is_some() {
                judge.enforce(&rule, target)?;
            }
        }
    }
    Ok(())
}

fn owners_of(target: &Value) -> impl Iterator<Item = String> {
    let keys = ["project_id", "network:project_id"].into_iter();
    keys.filter_map(|key| target[key].as_str().map(String::from))
}
