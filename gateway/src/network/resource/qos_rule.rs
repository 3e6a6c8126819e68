//! The rules below a QoS policy.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use trefoil_plugin::network::qos::{QosPolicyChange, RuleChange, missing_rule};
use trefoil_plugin::network::view::QosPolicy;
use trefoil_store::table::QosPolicyRow;
use trefoil_store::table::qos_policy::{QosEffect, QosRule};
use trefoil_store::value::Direction;
use uuid::Uuid;

use crate::App;
use crate::error::neutron::Result;
use crate::network::wire::collection::member;
use crate::network::wire::convert::*;
use crate::network::wire::parts::Parts;
use crate::network::wire::{Attributes, Call, Shown, Updated};

#[derive(Clone, Copy)]
struct RuleType {
    name: &'static str,
    parts: Parts,
    /// Reads a new rule's effect, or a change to that of the old one.
    read: fn(&mut Attributes, Option<QosEffect>) -> Result<QosEffect>,
}

const TYPES: [RuleType; 2] = [
    RuleType {
        name: "bandwidth_limit",
        parts: Parts {
            envelope: "bandwidth_limit_rule",
            attributes: &["max_kbps", "max_burst_kbps", "direction"],
        },
        read: bandwidth_limit,
    },
    RuleType {
        name: "dscp_marking",
        parts: Parts { envelope: "dscp_marking_rule", attributes: &["dscp_mark"] },
        read: dscp_marking,
    },
];

pub(super) fn routes() -> Router<App> {
    TYPES.into_iter().fold(Router::new().route("/qos/rule-types", get(types)), |routes, kind| {
        let all = format!("{}/{}s", member::<QosPolicy>(), kind.parts.envelope);
        let one = get(move |call| kind.show(call)).put(move |call| kind.update(call));
        routes
            .route(&format!("{all}/{{rule}}"), one.delete(move |call| kind.delete(call)))
            .route(&all, get(move |call| kind.list(call)).post(move |call| kind.create(call)))
    })
}

async fn types(mut call: Call) -> Result<Json<Value>> {
    call.authorize_for("get_rule_type", None)?;
    Ok(Json(json!({ "rule_types": TYPES.map(|it| json!({"type": it.name})) })))
}

impl RuleType {
    async fn list(self, mut call: Call) -> Result<Json<Value>> {
        let policy = self.policy(&mut call, "get").await?;
        let own = policy.rules.iter().filter(|it| it.effect.kind() == self.name).map(view);
        self.parts.list(&call, &format!("{}/{}", QosPolicy::PATH, policy.id), own.collect())
    }

    async fn show(self, mut call: Call) -> Result<Json<Value>> {
        let policy = self.policy(&mut call, "get").await?;
        Ok(self.parts.show(&call, view(&self.named(&call, &policy)?)))
    }

    async fn create(self, mut call: Call) -> Result<(StatusCode, Json<Value>)> {
        let effect = self.parts.read(&call, |body| (self.read)(body, None))?;
        let (policy, rule) =
            (self.policy(&mut call, "create").await?, QosRule { id: Uuid::new_v4(), effect });
        apply(&call, &policy, RuleChange::Add(rule)).await?;
        Ok((StatusCode::CREATED, self.parts.show(&call, view(&rule))))
    }

    async fn update(self, mut call: Call) -> Result<Json<Value>> {
        let policy = self.policy(&mut call, "update").await?;
        let QosRule { id, effect } = self.named(&call, &policy)?;
        let effect = self.parts.read(&call, |body| (self.read)(body, Some(effect)))?;
        apply(&call, &policy, RuleChange::Replace(id, effect)).await?;
        Ok(self.parts.show(&call, view(&QosRule { id, effect })))
    }

    async fn delete(self, mut call: Call) -> Result<StatusCode> {
        let policy = self.policy(&mut call, "delete").await?;
        apply(&call, &policy, RuleChange::Remove(self.named(&call, &policy)?.id)).await?;
        Ok(StatusCode::NO_CONTENT)
    }

    async fn policy(self, call: &mut Call, verb: &str) -> Result<QosPolicyRow> {
        let rule = format!("{verb}_policy_{}", self.parts.envelope);
        call.authorize::<QosPolicy>(&[&rule], Map::new()).await?;
        Ok(call.app.plugin.show::<QosPolicy>(&call.caller, call.id::<QosPolicy>()?).await?.row)
    }

    fn named(self, call: &Call, policy: &QosPolicyRow) -> Result<QosRule> {
        let id = call.parameter("rule");
        let is_it = |it: &&QosRule| it.effect.kind() == self.name && id.parse() == Ok(it.id);
        Ok(*policy.rules.iter().find(is_it).ok_or_else(|| missing_rule(policy.id, id))?)
    }
}

async fn apply(call: &Call, policy: &QosPolicyRow, rule: RuleChange) -> Result<()> {
    let change = QosPolicyChange { rule: Some(rule), ..QosPolicyChange::default() };
    QosPolicy::apply(call, policy.id, &change, None).await.map(drop)
}

/// Its type shows only within its policy.
fn view(rule: &QosRule) -> Value {
    let mut view = json!(rule);
    view.as_object_mut().map(|attributes| attributes.shift_remove("type"));
    view
}

fn bandwidth_limit(body: &mut Attributes, old: Option<QosEffect>) -> Result<QosEffect> {
    let (kbps, burst, direction) = match old {
        Some(QosEffect::BandwidthLimit { max_kbps, max_burst_kbps, direction }) => {
            (max_kbps, max_burst_kbps, direction)
        }
        _ => body.expect("max_kbps").map(|()| (0, 0, Direction::Egress))?,
    };
    Ok(QosEffect::BandwidthLimit {
        max_kbps: body.get("max_kbps", natural)?.unwrap_or(kbps),
        max_burst_kbps: body.get("max_burst_kbps", natural)?.unwrap_or(burst),
        direction: body.get("direction", word)?.unwrap_or(direction),
    })
}

fn dscp_marking(body: &mut Attributes, old: Option<QosEffect>) -> Result<QosEffect> {
    // Later releases also take 44, which a pod with Zed would refuse.
    let mark = |value: &Value| match integer(value)? {
        mark @ (0 | 8..=40 | 46 | 48 | 56) if mark % 2 == 0 => Ok(mark as u8),
        _ => Err(Refusal::is_not(value, "0, an even number from 8 to 40, 46, 48 or 56")),
    };
    match old {
        Some(old) if body.is_empty() => Ok(old),
        _ => Ok(QosEffect::DscpMarking { dscp_mark: body.require("dscp_mark", mark)? }),
    }
}
