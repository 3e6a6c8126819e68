//! Sends steps to one cloud, and turns its ids back into labels.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::Value;

use super::Step;
use crate::harness::{User, envelope, id};

pub(crate) struct Player {
    users: BTreeMap<&'static str, User>,
    /// Labels with their ids.
    ids: Vec<(String, String)>,
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) error_type: String,
    pub(crate) body: Value,
}

impl Answer {
    pub(crate) fn is_success(&self) -> bool {
        self.status < 300
    }

    /// The ids of what `step` created.
    pub(crate) fn created(&self, step: &Step) -> Vec<String> {
        if step.method != Method::POST || !self.is_success() {
            return Vec::new();
        }
        match &self.body[step.collection().replace('-', "_")] {
            Value::Array(many) => many.iter().map(|item| id(item).into()).collect(),
            _ => vec![id(&self.body[envelope(step.collection())]).into()],
        }
    }
}

impl Player {
    pub(crate) fn new(admin: User, demo: User, alt: User) -> Self {
        let users = BTreeMap::from([("admin", admin), ("demo", demo), ("alt", alt)]);
        let ids = users.iter().map(|(name, user)| (format!("${name}"), user.project_id.clone()));
        Self { ids: ids.collect(), users }
    }

    pub(crate) fn admin(&self) -> &User {
        &self.users["admin"]
    }

    pub(crate) fn bind(&mut self, label: &str, id: &str) {
        self.ids.push((label.into(), id.into()));
    }

    pub(crate) async fn send(&self, step: &Step) -> Answer {
        let with_ids =
            |text| self.ids.iter().fold(text, |text: String, (label, id)| text.replace(label, id));
        let user = &self.users[step.user];
        let mut call =
            user.request(step.method.clone(), &user.neutron(&with_ids(step.path.clone())));
        if let Some(body) = &step.body {
            call = call.text(with_ids(body.to_string()));
        }
        let reply = call.await;
        Answer { status: reply.status, error_type: reply.kind().into(), body: reply.body }
    }

    pub(crate) fn with_labels(&self, body: &Value) -> Value {
        let text =
            self.ids.iter().fold(body.to_string(), |text, (label, id)| text.replace(id, label));
        text.parse().unwrap()
    }
}
