//! The service user's login and roles.

use trefoil_pods::{Cloud, Credentials, Options};

use super::Setup;
use crate::Finding;
use crate::finding::Check;

/// The clients are returned if they are of any use.
pub(super) async fn log_in(setup: &Setup) -> (Vec<Finding>, Option<Cloud>) {
    let Credentials { auth_url, username, project_name, .. } = &setup.credentials;
    let check = Check::new("keystone", format!("user {username}"));
    let options = Options { timeout: setup.deadline, ..setup.clients.clone() };
    let cloud = match Cloud::new(setup.credentials.clone(), options) {
        Ok(cloud) => cloud.withholding_changes(),
        Err(error) => {
            return (vec![check.failed(error, "Correct keystone.auth_url or pods.ca_file.")], None);
        }
    };
    let place = format!("{}{}", auth_url.origin().ascii_serialization(), auth_url.path());
    let failure = match cloud.service_identity().await {
        Ok(identity) if identity.has_role("admin") => {
            let finding = match identity.has_role("service") {
                true => check.ok(format!("logs in at {place}, with the roles admin and service in project {project_name}")),
                false => check.warning(
                    format!("lacks the service role in project {project_name}, which pods from 2024.1 on ask for"),
                    grant(setup, "service"),
                ),
            };
            return (vec![finding], Some(cloud));
        }
        Ok(_) => check.failed(
            format!("lacks the admin role in project {project_name}"),
            grant(setup, "admin"),
        ),
        Err(error) if error.is_service_user_refused() => check.failed(
            format!("is refused by {place}"),
            "Correct keystone.username, password, project_name and their domains. The user needs a \
             role in that project.",
        ),
        Err(error) => check.failed(
            error.detail(),
            format!(
                "See that Keystone runs at {place} (keystone.auth_url). {}",
                super::checked_pod::REACH
            ),
        ),
    };
    (vec![failure], None)
}

pub(super) fn grant(setup: &Setup, role: &str) -> String {
    let Credentials { username, project_name, .. } = &setup.credentials;
    format!("Run `openstack role add --user {username} --project {project_name} {role}`.")
}
