//! Limits on what one resource holds, which keep a list of a project's resources small.
//!
//! A resource that is past one, from before it applied, can shrink but not grow.

use serde::Serialize;

use crate::{Error, Result};

/// For a resource's tags, and for a port's DHCP options.
const MAX_STORED_BYTES: usize = 8192;

/// As JSON, in which a character can take six bytes.
pub(crate) fn stored_size(list: &impl Serialize) -> usize {
    serde_json::to_vec(list).map_or(usize::MAX, |json| json.len())
}

pub(crate) fn check_size(what: &str, list: &impl Serialize, size_before: usize) -> Result<()> {
    if stored_size(list) > MAX_STORED_BYTES.max(size_before) {
        let cause = format!("the {what} may take {MAX_STORED_BYTES} bytes together, as JSON");
        return Err(Error::invalid_input(cause));
    }
    Ok(())
}

pub(crate) fn check_count(what: &str, count: usize, most: usize, before: usize) -> Result<()> {
    if count > most.max(before) {
        return Err(Error::invalid_input(format!("there can be at most {most} {what}")));
    }
    Ok(())
}
