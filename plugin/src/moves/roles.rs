//! The record of the roles that moves have borrowed. A project's moves share them.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::Db;
use trefoil_store::table::{BorrowedRole, borrowed_role, moves};
use trefoil_store::value::{MovePurpose, MoveState};

use super::progress::{LOCK, WORKING};
use crate::{Operation, Result};

/// To be called before Keystone is asked for the role.
pub async fn borrow(op: &Operation, role: &BorrowedRole) -> Result<()> {
    op.tx.lock(LOCK).await?;
    if !borrowed(op.db(), &role.project_id).await?.contains(role) {
        op.tx.insert(role.clone()).await?;
    }
    Ok(())
}

/// Those that none of the project's moves needs any more.
pub async fn unneeded(db: &Db, project_id: &str) -> Result<Vec<BorrowedRole>> {
    let own = super::unended().filter(moves::Column::ProjectId.eq(project_id)).all(db).await?;
    let needs_role = |row: &moves::Model| {
        WORKING.contains(&row.state)
            || (row.state, row.purpose) == (MoveState::Verifying, MovePurpose::Attachment)
    };
    if own.iter().any(needs_role) { Ok(Vec::new()) } else { borrowed(db, project_id).await }
}

/// Keystone has taken it away. A move that has begun meanwhile may have it again.
pub async fn returned(op: &Operation, role: &BorrowedRole) -> Result<()> {
    op.tx.lock(LOCK).await?;
    if unneeded(op.db(), &role.project_id).await?.contains(role) {
        op.tx.delete(role.clone()).await?;
    }
    Ok(())
}

async fn borrowed(db: &Db, project_id: &str) -> Result<Vec<BorrowedRole>> {
    let own = borrowed_role::Column::ProjectId.eq(project_id);
    Ok(borrowed_role::Entity::find().filter(own).all(db).await?)
}
