//! Whether a request fits the quotas of its project and of its user.

use trefoil_store::Db;
use trefoil_store::table::compute::Limited;
use trefoil_store::value::QuotaService;

use super::quota::{self, Amounts};
use super::user_quota;
use crate::{Error, Result};

/// The limits on one user in one project.
pub struct Allowance {
    project_id: String,
    user_id: String,
    of_project: Amounts,
    of_user: Amounts,
}

/// Each set of limits, with what is used of it. It stays true while the project is locked.
pub(super) struct Room(Vec<(Amounts, Amounts)>);

impl Allowance {
    pub async fn read(
        db: &Db,
        configured: &Amounts,
        project_id: &str,
        user_id: &str,
    ) -> Result<Self> {
        Ok(Self {
            of_project: quota::limits(db, configured, project_id).await?,
            of_user: user_quota::own(db, project_id, user_id).await?,
            project_id: project_id.into(),
            user_id: user_id.into(),
        })
    }

    /// For a limit that does not add up.
    pub fn require(&self, resource: Limited, total: i64) -> Result<()> {
        match [&self.of_project, &self.of_user].iter().find(|it| !it.admits(resource, total)) {
            None => Ok(()),
            Some(limits) => {
                Err(exceeded(&format!("{resource}: the limit is {}", limits.get(resource))))
            }
        }
    }

    pub(super) async fn room(&self, db: &Db) -> Result<Room> {
        let used = async |user_id| quota::usage(db, &self.project_id, user_id).await;
        let mut room = vec![(self.of_project.clone(), used(None).await?)];
        if !self.of_user.0.is_empty() {
            room.push((self.of_user.clone(), used(Some(&self.user_id)).await?));
        }
        Ok(Room(room))
    }
}

impl Room {
    /// For a limit whose usage depends on the request.
    pub(super) fn set_used(&mut self, resource: Limited, amount: i64) {
        for (_, used) in &mut self.0 {
            used.0.insert(resource, amount);
        }
    }

    pub(super) fn check(&self, wanted: &[(Limited, i64)]) -> Result<()> {
        self.0.iter().try_for_each(|(limits, used)| check(limits, used, wanted))
    }
}

fn check(limits: &Amounts, used: &Amounts, wanted: &[(Limited, i64)]) -> Result<()> {
    let excess = wanted.iter().filter(|&&(resource, more)| {
        more > 0 && !limits.admits(resource, used.get(resource).saturating_add(more))
    });
    let describe = |&(resource, more): &(Limited, i64)| {
        let (used, limit) = (used.get(resource), limits.get(resource));
        format!("{resource}: Requested {more}, but already used {used} of {limit} {resource}")
    };
    match excess.map(describe).collect::<Vec<_>>() {
        excess if excess.is_empty() => Ok(()),
        excess => Err(exceeded(&excess.join("; for "))),
    }
}

fn exceeded(what: &str) -> Error {
    Error::over_quota(QuotaService::Compute, format!("Quota exceeded for {what}."))
}
