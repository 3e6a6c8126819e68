//! The metadata item by which the top knows a server or volume whose reply was lost.
//! Users neither see nor write it.

use serde_json::Value;
use trefoil_plugin::compute::server::MARKER_KEY;
use trefoil_plugin::foreign::COPY_OF;
use trefoil_plugin::moves::UnderWay;

use super::answer::Answer;
use super::call::Call;
use super::fields::Fields;
use crate::error::Fault;

/// Refuses metadata that would write the marker.
pub(crate) fn check(items: Option<Fields<'_>>) -> Result<(), Fault> {
    match items.iter().flat_map(|items| items.0.keys()).find(|key| is_key(key)) {
        Some(key) => Err(Fields::invalid("metadata", format!("the key {key} is reserved"))),
        None => Ok(()),
    }
}

/// Takes the marker out of anything that has `metadata`, and that of its image's copy.
pub(crate) fn hide(holder: &mut Value) {
    if let Some(items) = holder.get_mut("metadata").and_then(Value::as_object_mut) {
        items.shift_remove(MARKER_KEY);
    }
    for of_image in ["/volume_image_metadata", "/image/properties"] {
        if let Some(items) = holder.pointer_mut(of_image).and_then(Value::as_object_mut) {
            items.shift_remove(COPY_OF);
        }
    }
}

/// Whether a server or volume that a pod lists is a move's spare one.
pub(crate) fn is_concealed(call: &Call, moves: &UnderWay, item: &Value) -> bool {
    let Some(id) = item["id"].as_str().and_then(|id| id.parse().ok()) else { return false };
    let marker = item["metadata"][MARKER_KEY].as_str().filter(|_| !moves.is_empty());
    moves.conceals(id, marker.and_then(|it| call.app.jobs.markers().read(it)?.parse().ok()))
}

/// An answer about metadata, without the marker.
pub(crate) fn hidden(mut answer: Answer) -> Answer {
    hide(&mut answer.body);
    answer
}

/// Pods' databases ignore case and trailing spaces.
pub(crate) fn is_key(key: &str) -> bool {
    key.trim_end().eq_ignore_ascii_case(MARKER_KEY)
}
