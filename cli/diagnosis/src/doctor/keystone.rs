//! The service user's login and roles.

use trefoil_pods::{Account, Cloud, Credentials, Login, Options};

use super::Setup;
use crate::Finding;
use crate::finding::Check;

/// The clients are returned if they are of any use.
pub(super) async fn log_in(setup: &Setup) -> (Vec<Finding>, Option<Cloud>) {
    let Credentials { auth_url, login } = &setup.credentials;
    let check = Check::new("keystone", login.to_string());
    let options = Options { timeout: setup.deadline, ..setup.clients.clone() };
    let cloud = match Cloud::new(setup.credentials.clone(), options) {
        Ok(cloud) => cloud.withholding_changes(),
        Err(error) => {
            return (vec![check.failed(error, "Correct keystone.auth_url or pods.ca_file.")], None);
        }
    };
    let place = format!("{}{}", auth_url.origin().ascii_serialization(), auth_url.path());
    let failure = match cloud.service_identity().await {
        Ok(identity) if identity.access_rules().is_some() => check.failed(
            "has access rules, which would refuse most of trefoil's calls",
            "Make an application credential without any.",
        ),
        Ok(identity) if identity.has_role("admin") => {
            let project_name = &identity.project_name;
            let finding = match identity.has_role("service") {
                true => check.ok(format!("logs in at {place}, with the roles admin and service in project {project_name}")),
                false => check.warning(
                    format!("lacks the service role in project {project_name}, which pods from 2024.1 on ask for"),
                    grant(setup, "service"),
                ),
            };
            let limited = (!cloud.can_enter_projects()).then(|| {
                Check::new("keystone", login.to_string()).warning(
                    "cannot act in tenants' projects, so no server or volume can move between pods",
                    "For moves, set keystone.username and its password.",
                )
            });
            return ([finding].into_iter().chain(limited).collect(), Some(cloud));
        }
        Ok(identity) => check.failed(
            format!("lacks the admin role in project {}", identity.project_name),
            grant(setup, "admin"),
        ),
        Err(error) if error.is_service_user_refused() => check.failed(
            format!("is refused by {place}"),
            match login {
                Login::Password(_) => "Correct keystone.username, password, project_name and their domains. The user needs a \
                    role in that project.",
                _ => "Correct keystone.application_credential_id and its secret. It may have expired.",
            },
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
    match &setup.credentials.login {
        Login::Password(Account { username, project_name, .. }) => {
            format!("Run `openstack role add --user {username} --project {project_name} {role}`.")
        }
        _ => format!("Make a new application credential, with the role {role} too."),
    }
}
