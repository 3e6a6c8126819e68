//! The states of a move. Every change to any move takes one lock, since they share a queue.

use std::collections::HashMap;

use sea_orm::{ColumnTrait, QueryFilter, QueryOrder};
use trefoil_store::table::Move;
use trefoil_store::table::moves::{Column, Item};
use trefoil_store::value::{MoveId, MoveState, PodId};

use super::switch;
use crate::{Error, Operation, Result, ledger};

pub(super) const LOCK: &str = "moves";

/// The states in which a move counts against `max_moves`.
pub const WORKING: [MoveState; 4] =
    [MoveState::Preparing, MoveState::Stopping, MoveState::Copying, MoveState::Starting];

/// Takes the records in hand, and queues the move.
pub async fn start(op: &Operation, new: &Move) -> Result<Move> {
    op.tx.lock(LOCK).await?;
    op.lock_project(&new.project_id).await?;
    for Item { kind, record_id, top_id, .. } in &new.cargo.items {
        if ledger::all(op.db(), *kind, *record_id).await?.len() > 1 {
            return Err(busy(format!("The last move of {kind} {top_id} has not ended yet.")));
        }
    }
    switch::hold(op, new).await?;
    op.tx.insert(new.clone()).await?;
    admit(op).await?;
    lock(op, new.id).await
}

/// The row as it is now.
pub async fn lock(op: &Operation, id: MoveId) -> Result<Move> {
    op.tx.lock(LOCK).await?;
    let missing = || Error::not_found("NotFound", format!("Move {id} does not exist."));
    let row = super::get(op.db(), id).await?.ok_or_else(missing)?;
    op.lock_project(&row.project_id).await?;
    Ok(row)
}

/// Saves the row in another state, and has its job go on.
pub async fn enter(op: &Operation, mut row: Move, state: MoveState) -> Result<Move> {
    (row.state, row.updated_at) = (state, op.tx.now());
    op.tx.save(row.clone()).await?;
    op.tx.enqueue(row.job(), &row.project_id);
    match state {
        MoveState::Copying => switch::move_ports(op, &row, row.target_pod_id).await?,
        MoveState::Moved | MoveState::Reverted => switch::let_go(op, &row).await?,
        _ => {}
    }
    admit(op).await?;
    Ok(row)
}

/// From here on there is no way back.
pub async fn confirm(op: &Operation, id: MoveId) -> Result<Move> {
    let row = lock(op, id).await?;
    if row.state != MoveState::Verifying {
        return Err(busy(format!("A move that is {} cannot be confirmed.", row.state)));
    }
    enter(op, row, MoveState::Moved).await
}

/// `error` says why, unless somebody has asked for it.
pub async fn revert(op: &Operation, id: MoveId, error: Option<&str>) -> Result<Move> {
    let row = lock(op, id).await?;
    match row.state {
        MoveState::Reverting | MoveState::Reverted => Ok(row),
        MoveState::Moved => Err(busy("A move that has been confirmed cannot be reverted.".into())),
        _ if row.lost_pod_id.is_some() => Err(busy("The move's source is lost.".into())),
        _ => enter(op, Move { error: error.map(String::from), ..row }, MoveState::Reverting).await,
    }
}

/// Ends the move by the shortest way, after which its job deletes the server.
pub async fn delete_server(op: &Operation, id: MoveId) -> Result<()> {
    let mut row = Move { ends_in_deletion: true, ..lock(op, id).await? };
    let state = match row.state {
        MoveState::Verifying => MoveState::Moved,
        _ if row.holds_records() => {
            row.error.get_or_insert("The server has been deleted.".into());
            MoveState::Reverting
        }
        _ => return Err(busy("The server's move is just ending. Try again.".into())),
    };
    enter(op, row, state).await.map(drop)
}

/// Sends each move that touches a pod which is gone for good to the side that is left.
pub(crate) async fn give_up_pod(op: &Operation, pod: PodId) -> Result<()> {
    op.tx.lock(LOCK).await?;
    for found in super::touching(pod).all(op.db()).await? {
        let mut row = Move { lost_pod_id: Some(pod), ..lock(op, found.id).await? };
        let state = match row.state {
            MoveState::Moved | MoveState::Reverted => row.state,
            _ if pod == row.target_pod_id => {
                row = switch::go_back(op, row).await?;
                MoveState::Reverting
            }
            _ if row.is_in_target => MoveState::Verifying,
            // The target has all the data.
            MoveState::Starting => MoveState::Starting,
            _ => MoveState::Reverting,
        };
        row.confirms_itself = true;
        if state == MoveState::Reverting {
            row.error.get_or_insert("A pod of the move has been abandoned.".into());
        }
        enter(op, row, state).await?;
    }
    Ok(())
}

/// Starts queued moves while there is room. The project that has the fewest under way goes first.
async fn admit(op: &Operation) -> Result<()> {
    let states = [&WORKING[..], &[MoveState::Queued]].concat();
    let rows = super::unended().filter(Column::State.is_in(states));
    let rows = rows.order_by_asc(Column::CreatedAt).all(op.db()).await?;
    let (mut queued, working): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.state == MoveState::Queued);
    let mut counts = HashMap::<String, usize>::new();
    working.iter().for_each(|row| *counts.entry(row.project_id.clone()).or_default() += 1);
    for _ in working.len()..op.settings.max_moves {
        let next = (0..queued.len()).min_by_key(|&at| counts.get(&queued[at].project_id));
        let Some(row) = next.map(|at| queued.remove(at)) else { break };
        *counts.entry(row.project_id.clone()).or_default() += 1;
        op.tx.enqueue(row.job(), &row.project_id);
        op.tx.save(Move { state: MoveState::Preparing, updated_at: op.tx.now(), ..row }).await?;
    }
    Ok(())
}

pub(super) fn busy(message: String) -> Error {
    Error::conflict("MoveInProgress", message)
}
