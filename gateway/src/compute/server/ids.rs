//! Replaces a pod's ids of networks, subnets, ports and groups, wherever a text has them.

use serde_json::Value;
use trefoil_plugin::copy;
use trefoil_store::table::Pod;
use uuid::Uuid;

use crate::relay::{Call, Fault, Outcome};

const UUID_LENGTH: usize = 36;

pub(super) async fn translate_outcome(call: &Call, pod: &Pod, outcome: Outcome) -> Outcome {
    match outcome {
        Ok(mut answer) => translate(call, pod, &mut answer.body).await.map(|()| answer),
        Err(fault) => {
            Err(Fault::new(fault.status, translate_text(call, pod, fault.message).await?))
        }
    }
}

pub(super) async fn translate(call: &Call, pod: &Pod, value: &mut Value) -> Result<(), Fault> {
    let text = translate_text(call, pod, value.to_string()).await?;
    *value = serde_json::from_str(&text).map_err(Fault::internal)?;
    Ok(())
}

async fn translate_text(call: &Call, pod: &Pod, text: String) -> Result<String, Fault> {
    let copies = copy::by_bottom_ids(call.app.plugin.db(), pod.id, &uuids(&text)).await?;
    let pairs = copies.iter().filter_map(|copy| Some((copy.bottom_id.as_ref()?, &copy.top_id)));
    Ok(pairs.fold(text, |text, (bottom, top)| text.replace(bottom, top)))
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
