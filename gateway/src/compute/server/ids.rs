//! Replaces a pod's ids of networks, subnets, ports and groups, wherever a text has them.

use serde_json::Value;
use trefoil_plugin::ledger;
use trefoil_store::table::{Pod, Routing};
use uuid::Uuid;

use crate::error::Fault;
use crate::relay::{Call, Outcome};

const UUID_LENGTH: usize = 36;

/// If the database fails, so does this, but never as if a change that was sent had had no effect.
pub(super) async fn translate_outcome(call: &Call, pod: &Pod, outcome: Outcome) -> Outcome {
    let text = match &outcome {
        Ok(answer) => answer.body.to_string(),
        Err(fault) => fault.message.clone(),
    };
    let may_have_acted = outcome.as_ref().err().is_none_or(Fault::may_have_acted);
    match copies_in(call, pod, &text).await {
        Ok(copies) => translate_with(&copies, outcome),
        Err(fault) if may_have_acted && !call.method.is_safe() => Err(fault.after_sending()),
        Err(fault) => Err(fault),
    }
}

/// As [`translate_outcome`], with routings that have been read already.
pub(super) fn translate_with(copies: &[Routing], outcome: Outcome) -> Outcome {
    match outcome {
        Ok(mut answer) => replace_in(copies, &mut answer.body).map(|()| answer),
        Err(fault) => Err(Fault::new(fault.status, replace(copies, fault.message))),
    }
}

pub(super) async fn translate(call: &Call, pod: &Pod, value: &mut Value) -> Result<(), Fault> {
    replace_in(&copies_in(call, pod, &value.to_string()).await?, value)
}

async fn copies_in(call: &Call, pod: &Pod, text: &str) -> Result<Vec<Routing>, Fault> {
    match &uuids(text)[..] {
        [] => Ok(Vec::new()),
        ids => Ok(ledger::by_bottom_ids(call.app.plugin.db(), pod.id, ids).await?),
    }
}

fn replace_in(copies: &[Routing], value: &mut Value) -> Result<(), Fault> {
    *value = serde_json::from_str(&replace(copies, value.to_string())).map_err(Fault::internal)?;
    Ok(())
}

fn replace(copies: &[Routing], text: String) -> String {
    let pairs = copies.iter().filter_map(|copy| Some((copy.bottom_id.as_ref()?, &copy.top_id)));
    pairs.fold(text, |text, (bottom, top)| text.replace(bottom, top))
}

fn uuids(text: &str) -> Vec<String> {
    let windows = (0..text.len()).filter_map(|start| text.get(start..start + UUID_LENGTH));
    windows.filter(|window| Uuid::try_parse(window).is_ok()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn ids_are_found_inside_any_text() {
        let id = "0a1b2c3d-0000-4000-8000-000000000001";
        assert_eq!(super::uuids(&format!("Port «{id}» (tap-{id}), not {}", &id[1..])), [id, id]);
    }
}
