//! The files that a boot or a rebuild injects, until microversion 2.56.

use trefoil_plugin::compute::Allowance;
use trefoil_store::table::compute::Limited;
use trefoil_xjob::flows::compute::quota::admit;

use crate::error::Fault;
use crate::relay::{Call, Fields};

pub(super) async fn check(call: &Call, project_id: &str, request: Fields<'_>) -> Result<(), Fault> {
    let files = request.objects("personality")?;
    if files.is_empty() || call.since(57) {
        return Ok(());
    }
    let (mut path, mut content) = (0, 0);
    for file in &files {
        path = path.max(file.text("path")?.unwrap_or_default().chars().count());
        content = content.max(decoded_length(file.text("contents")?.unwrap_or_default()));
    }
    let sizes = [
        (Limited::InjectedFiles, files.len()),
        (Limited::InjectedFilePathBytes, path),
        (Limited::InjectedFileContentBytes, content),
    ];
    let fits = |limits: Allowance| async move {
        sizes.into_iter().try_for_each(|(resource, size)| limits.require(resource, size as i64))
    };
    Ok(admit(&call.flow, (project_id, &call.user.identity.user_id), fits).await?)
}

/// The pod judges whether it is Base64 at all.
fn decoded_length(base64: &str) -> usize {
    base64.bytes().filter(|&it| it != b'=' && !it.is_ascii_whitespace()).count() * 3 / 4
}
