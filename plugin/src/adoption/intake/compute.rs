//! Key pairs and server groups. Neither can be changed, so they need no baseline.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use trefoil_store::table::compute::{KeyPair, ServerGroup, key_pair, server, server_group};
use trefoil_store::table::{PodCopy, copy as copies};
use trefoil_store::value::{Origin, Presence, ResourceType, Text};
use uuid::Uuid;

use super::Intake;
use crate::Result;
use crate::adoption::estate;
use crate::compute::copy;
use crate::ledger::{self, Key};

pub(super) async fn take(intake: &Intake<'_>) -> Result<()> {
    let (op, estate) = (intake.op, &intake.review.estate);
    for (user_id, pairs) in &estate.key_pairs {
        take_key_pairs(intake, user_id, pairs).await?;
    }
    for group in estate.server_groups.iter().filter(|it| !intake.review.known.has(it.id)) {
        take_group(intake, group).await?;
    }
    for id in intake.review.known.originals(ResourceType::ServerGroup) {
        if estate.server_groups.iter().all(|it| it.id != id)
            && let Some(row) = server_group::Entity::find_by_id(Text(id)).one(op.db()).await?
        {
            crate::compute::server_group::remove(op, row).await?;
        }
    }
    Ok(())
}

async fn take_key_pairs(
    intake: &Intake<'_>,
    user_id: &str,
    pairs: &[estate::KeyPair],
) -> Result<()> {
    let op = intake.op;
    op.tx.lock(format!("key pairs of {user_id}")).await?;
    let entries = ledger::in_pod(intake.pod(), &[ResourceType::KeyPair]);
    let entries = entries.filter(copies::Column::ParentId.eq(user_id)).all(op.db()).await?;
    let tops = key_pair::Entity::find().filter(key_pair::Column::UserId.eq(user_id));
    let tops = tops.all(op.db()).await?;
    for new in pairs.iter().filter(|new| entries.iter().all(|it| it.name != new.name)) {
        let row = match tops.iter().find(|it| it.name.eq_ignore_ascii_case(&new.name)) {
            Some(same) => same.clone(),
            None => {
                let estate::KeyPair { name, kind, public_key, fingerprint } = new.clone();
                let (id, user_id, created_at) = (Text(Uuid::new_v4()), user_id.into(), op.tx.now());
                let row = KeyPair { id, user_id, name, kind, public_key, fingerprint, created_at };
                op.tx.insert(row.clone()).await?;
                row
            }
        };
        let entry = copy::of_key_pair(&row, intake.pod());
        if Key::from(&entry).find(op.db()).await?.is_none() {
            ledger::insert(&op.tx, adopted(entry, &new.name)).await?;
        }
    }
    Ok(())
}

async fn take_group(intake: &Intake<'_>, group: &estate::ServerGroup) -> Result<()> {
    let op = intake.op;
    let row = ServerGroup {
        id: Text(group.id),
        project_id: group.project_id.clone(),
        user_id: group.user_id.clone(),
        name: group.name.clone(),
        policy: group.policy,
        max_server_per_host: group.rules.get("max_server_per_host").and_then(|it| it.as_i64()),
        created_at: op.tx.now(),
    };
    op.tx.insert(row.clone()).await?;
    ledger::insert(&op.tx, adopted(copy::of_group(&row, intake.pod()), group.id)).await?;
    server::Entity::update_many()
        .col_expr(server::Column::GroupId, row.id.into())
        .filter(server::Column::ServerId.is_in(group.members.iter().copied().map(Text)))
        .exec(op.db())
        .await?;
    Ok(())
}

fn adopted(entry: PodCopy, id: impl ToString) -> PodCopy {
    let bottom_id = Some(id.to_string());
    PodCopy { bottom_id, presence: Presence::Present, origin: Origin::Adopted, ..entry }
}
