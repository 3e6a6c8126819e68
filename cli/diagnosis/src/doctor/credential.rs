//! The login that is stored for a pod with a Keystone of its own.

use super::checked_pod::{CheckedPod, REACH};
use crate::Finding;

pub(super) async fn check(checked: &CheckedPod<'_>) -> Option<Finding> {
    let (check, own) = (checked.check("credential"), &checked.pod.foreign_cloud.as_ref()?.keystone);
    let renew = format!(
        "Store another with `trefoil pods set {} --os-cloud CLOUD`.",
        checked.pod.region_name
    );
    Some(match checked.pod_client.check_credential().await {
        Ok(identity) => {
            check.ok(format!("logs in at {} as {}, an admin", own.auth_url, identity.user_name))
        }
        Err(error) if error.is_not_found() => check.failed(
            format!("the pod no longer has trefoil's domain {}", own.domain_id),
            "Abandon the pod, remove it with --force, and add it again.",
        ),
        Err(error) if error.refusal().is_some() => {
            check.failed(format!("is refused by {}: {error}", own.auth_url), renew)
        }
        Err(error) => check.failed(
            error.detail(),
            format!(
                "See that the pod's Keystone runs. {REACH} If pods.credential_key is lost: {renew}"
            ),
        ),
    })
}
