//! Who may do what, after Neutron's default policy. Roles are compared nowhere else.
//!
//! A *reader* sees its project's resources and what is shared with the project. A *member* may
//! also change the project's own. An *admin* may do anything in any project. Any other role
//! grants nothing.

use sea_orm::{ColumnTrait, Condition};

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Caller {
    pub project_id: String,
    pub user_id: String,
    role: Option<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Reader,
    Member,
    Admin,
}

impl Caller {
    pub fn new(project_id: &str, user_id: &str, roles: &[impl AsRef<str>]) -> Self {
        let known = |name: &str| match name.to_ascii_lowercase().as_str() {
            "admin" => Some(Role::Admin),
            "member" | "_member_" => Some(Role::Member),
            "reader" => Some(Role::Reader),
            _ => None,
        };
        let role = roles.iter().filter_map(|name| known(name.as_ref())).max();
        Self { project_id: project_id.into(), user_id: user_id.into(), role }
    }

    /// Trefoil itself, as when a job records what it has seen.
    pub fn system() -> Self {
        Self { project_id: String::new(), user_id: String::new(), role: Some(Role::Admin) }
    }

    pub fn is_admin(&self) -> bool {
        self.role == Some(Role::Admin)
    }

    /// Whether the project is the caller's, as every project is an admin's.
    pub fn speaks_for(&self, project_id: &str) -> bool {
        self.is_admin() || self.project_id == project_id
    }

    pub fn require_reader(&self) -> Result<()> {
        self.require(Role::Reader, "This needs the reader, member or admin role.")
    }

    pub fn require_member(&self) -> Result<()> {
        self.require(Role::Member, "This needs the member or admin role.")
    }

    /// `what` completes "Only an admin may ...".
    pub fn require_admin(&self, what: &str) -> Result<()> {
        self.require(Role::Admin, &format!("Only an admin may {what}."))
    }

    /// `what` completes "Only its owner may ...".
    pub fn require_owner(&self, project_id: &str, what: &str) -> Result<()> {
        self.require_member()?;
        if self.speaks_for(project_id) {
            return Ok(());
        }
        Err(Error::forbidden(format!("Only its owner may {what}.")))
    }

    /// The project that a new resource will belong to.
    pub(crate) fn owner_of_new(&self, requested: Option<&str>) -> Result<String> {
        self.require_member()?;
        let project_id = requested.unwrap_or(&self.project_id);
        if !self.speaks_for(project_id) {
            let message = "Only an admin may name a project_id other than that of the token.";
            return Err(Error::invalid("HTTPBadRequest", message));
        }
        Ok(project_id.into())
    }

    /// The rows of the caller's project. Further ways to see a row can be added to it.
    pub(crate) fn owns(&self, project_id: impl ColumnTrait) -> Condition {
        Condition::any().add(project_id.eq(&self.project_id))
    }

    fn require(&self, role: Role, refusal: &str) -> Result<()> {
        if self.role >= Some(role) { Ok(()) } else { Err(Error::forbidden(refusal)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rights(roles: &[&str]) -> [bool; 4] {
        let caller = Caller::new("ours", "user", roles);
        [
            caller.require_reader().is_ok(),
            caller.require_owner("ours", "").is_ok(),
            caller.require_owner("theirs", "").is_ok(),
            caller.require_admin("").is_ok(),
        ]
    }

    #[test]
    fn the_highest_known_role_counts() {
        assert_eq!(rights(&["service", "administrator"]), [false; 4]);
        assert_eq!(rights(&["reader"]), [true, false, false, false]);
        assert_eq!(rights(&["Member", "reader"]), [true, true, false, false]);
        assert_eq!(rights(&["reader", "admin"]), [true; 4]);
    }
}
