//! Puts the top's ids in place of a pod's, in answers and refusals.

use serde_json::Value;
use trefoil_plugin::Translation;
use trefoil_store::table::Pod;

use crate::error::Fault;
use crate::relay::{Call, Outcome};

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

/// As [`translate_outcome`], with ledger entries that have been read already.
pub(super) fn translate_with(copies: &Translation, outcome: Outcome) -> Outcome {
    match outcome {
        Ok(mut answer) => replace_in(copies, &mut answer.body).map(|()| answer),
        Err(fault) => Err(Fault::new(fault.status, copies.apply(fault.message))),
    }
}

pub(super) async fn translate(call: &Call, pod: &Pod, value: &mut Value) -> Result<(), Fault> {
    replace_in(&copies_in(call, pod, &value.to_string()).await?, value)
}

async fn copies_in(call: &Call, pod: &Pod, text: &str) -> Result<Translation, Fault> {
    Ok(Translation::of_text(call.app.plugin.db(), pod.id, text).await?)
}

fn replace_in(copies: &Translation, value: &mut Value) -> Result<(), Fault> {
    *value = serde_json::from_str(&copies.apply(value.to_string())).map_err(Fault::internal)?;
    Ok(())
}
