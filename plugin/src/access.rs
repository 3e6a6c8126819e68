//! Who may do what, after Neutron's default policy.
//!
//! A *reader* sees its project's resources and what is shared with the project. A *member* may
//! also change the project's own. An *admin* may do anything in any project. Any other role
//! grants nothing, unless an operator's policy has [cleared](Caller::cleared) the request.

use sea_orm::{ColumnTrait, Condition};

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Caller {
    pub project_id: String,
    pub user_id: String,
    role: Option<Role>,
    sight: Sight,
    /// The other projects that own what a cleared request is about.
    clearance: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Reader,
    Member,
    Admin,
}

/// Which resources exist for a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    Nothing,
    /// The project's own, and what is shared with it.
    Project,
    Everything,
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
        let sight = if role == Some(Role::Admin) { Sight::Everything } else { Sight::Project };
        Self {
            project_id: project_id.into(),
            user_id: user_id.into(),
            role,
            sight,
            clearance: None,
        }
    }

    /// Trefoil itself, as when a job records what it has seen.
    pub fn system() -> Self {
        Self::new("", "", &["admin"])
    }

    #[must_use]
    pub fn seeing(self, sight: Sight) -> Self {
        Self { sight, ..self }
    }

    /// For one request that has been allowed as a whole, and so needs no role. It may change what
    /// is the project's own, or one of `owners`'.
    #[must_use]
    pub fn cleared(self, owners: Vec<String>) -> Self {
        Self { clearance: Some(owners), ..self }
    }

    pub fn sight(&self) -> Sight {
        self.sight
    }

    pub fn sees_all(&self) -> bool {
        self.sight == Sight::Everything
    }

    pub fn sees(&self, project_id: &str) -> bool {
        self.sees_all() || self.sight == Sight::Project && self.project_id == project_id
    }

    /// Whether to include the attributes that only admins see. Whoever has cleared the request
    /// takes out those that policy withholds.
    pub fn sees_details(&self) -> bool {
        self.sees_all() || self.clearance.is_some()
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
        if self.speaks_for(project_id) || self.clearance.iter().flatten().any(|it| it == project_id)
        {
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
        let is_allowed = self.role >= Some(role) || self.clearance.is_some();
        if is_allowed { Ok(()) } else { Err(Error::forbidden(refusal)) }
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

    #[test]
    fn a_clearance_reaches_only_the_projects_that_it_names() {
        let caller = Caller::new("ours", "user", &["helper"]).cleared(vec!["host".into()]);
        let may_change = |project| caller.require_owner(project, "").is_ok();
        assert_eq!(["ours", "host", "theirs"].map(may_change), [true, true, false]);
        assert!(!caller.sees("host") && !caller.is_admin());
    }
}
