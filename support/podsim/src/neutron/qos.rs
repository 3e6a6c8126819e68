//! QoS policies and their rules. They limit nothing here.

use serde_json::{Value, json};

use super::sharing::SHARED;
use super::{Kind, Neutron, authorize};
use crate::http::{Error, Request, Response, Result};
use crate::keystone::Caller;
use crate::table::{Row, fields, new_id};

const KIND: Kind = Kind::QosPolicy;

impl Neutron {
    pub(super) fn check_qos_policy(&self, body: &Value, caller: &Caller) -> Result<()> {
        body["qos_policy_id"].as_str().map_or(Ok(()), |id| self.visible(KIND, id, caller).map(drop))
    }

    pub(super) fn default_qos_policy(&self, project: &str) -> Option<&str> {
        self[KIND].with("project_id", project).find(|it| it["is_default"] == true).map(Row::id)
    }

    pub(super) fn save_qos_policy(
        &mut self,
        row: Value,
        body: &Value,
        caller: &Caller,
    ) -> Result<()> {
        authorize(caller.is_admin(), "a QoS policy")?;
        let rival = self.default_qos_policy(row.text("project_id")).filter(|&id| id != row.id());
        if row["is_default"] == true && rival.is_some() {
            let message = "The project has a default QoS policy.";
            return Err(Error::typed(409, "QoSPolicyDefaultAlreadyExists", message));
        }
        if let Some(shared) = body["shared"].as_bool() {
            self.grant_to_all(&row, SHARED, shared)?;
        }
        self[KIND].put(row);
        Ok(())
    }

    pub(super) fn release_qos_policy(&self, id: &str, caller: &Caller) -> Result<()> {
        authorize(caller.is_admin(), "a QoS policy")?;
        let is_user = |kind: &Kind| self[*kind].with("qos_policy_id", id).next().is_some();
        if [Kind::Network, Kind::Port, Kind::FloatingIp].iter().any(is_user) {
            return Err(Error::typed(409, "QosPolicyInUse", format!("QoS Policy {id} is in use.")));
        }
        Ok(())
    }

    pub(super) fn handle_qos_rules(
        &mut self,
        (policy, collection): (&str, &str),
        id: Option<&str>,
        request: &Request,
    ) -> Result {
        authorize(request.caller.is_admin(), "a QoS rule")?;
        let mut rules = self.find(KIND, policy)?.items("rules").to_vec();
        let envelope = collection.trim_end_matches('s');
        let mut rule = match id {
            Some(id) => rules
                .extract_if(.., |it| it.id() == id)
                .next()
                .ok_or_else(|| Error::typed(404, "QosRuleNotFound", "There is no such rule."))?,
            None => blank_rule(envelope.trim_end_matches("_rule"), policy),
        };
        let answer = match (&*request.method, id) {
            ("DELETE", Some(_)) => Response::empty(204),
            ("POST", None) | ("PUT", Some(_)) => {
                let body = request.open(envelope)?;
                if let Some((field, _)) =
                    fields(body).find(|(field, _)| *field == "type" || rule.get(field).is_none())
                {
                    return Err(Error::bad_request(format!("Unrecognized attribute(s) '{field}'")));
                }
                rule.merge(body);
                if rules.iter().any(|it| {
                    (&it["type"], &it["direction"]) == (&rule["type"], &rule["direction"])
                }) {
                    return Err(Error::typed(
                        409,
                        "QoSRulesConflict",
                        "The policy has such a rule.",
                    ));
                }
                rules.push(rule.clone());
                rule.keep(|field| !["type", "qos_policy_id"].contains(&field));
                Response::new(if id.is_some() { 200 } else { 201 }, json!({envelope: rule}))
            }
            _ => return Err(request.not_simulated()),
        };
        self.amend(KIND, policy, &json!({"rules": rules}));
        Ok(answer)
    }
}

fn blank_rule(kind: &str, policy: &str) -> Value {
    let mut rule = match kind {
        "bandwidth_limit" => json!({"max_kbps": 0, "max_burst_kbps": 0, "direction": "egress"}),
        "dscp_marking" => json!({"dscp_mark": 0}),
        _ => json!({"min_kbps": 0, "direction": "egress"}),
    };
    rule.merge(&json!({"id": new_id(), "type": kind, "qos_policy_id": policy}));
    rule
}
