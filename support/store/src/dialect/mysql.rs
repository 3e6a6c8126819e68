//! What makes MySQL and MariaDB behave as the other engines do.

use sea_orm::{ConnectionTrait, DbBackend, DbErr, Statement};

use crate::{Db, OpenError};

/// Named locks outlast a transaction, and InnoDB does not see deadlocks in which they have a part.
/// So a name locks a row. Names that share one take turns needlessly, and the table stays small.
pub(super) fn lock(names: usize) -> String {
    let rows = vec!["(CRC32(?) % 1048576)"; names].join(", ");
    format!("INSERT INTO locks (bucket) VALUES {rows} ON DUPLICATE KEY UPDATE bucket = bucket")
}

/// Compares bytes, trailing spaces included. The first is MariaDB's and the second MySQL's.
const EXACT_COLLATION: &str = "SELECT CAST(MAX(collation_name) AS CHAR) \
                               FROM information_schema.collations \
                               WHERE collation_name IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin')";

/// Each change to the schema ends the transaction, so this takes a named lock. After a failure
/// that goes with the connection.
pub(super) async fn alone_with_schema<T>(
    db: &Db,
    change: impl Future<Output = Result<T, OpenError>>,
) -> Result<T, OpenError> {
    const NAME: &str = "CONCAT('trefoil ', MD5(DATABASE()))";

    let locked = text(db, &format!("SELECT CAST(GET_LOCK({NAME}, 3600) AS CHAR)")).await?;
    if locked.as_deref() != Some("1") {
        return Err(DbErr::Custom("another process has been migrating for an hour".into()).into());
    }
    // The process that held the lock may have migrated since this transaction began.
    db.execute_unprepared("COMMIT; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
    let collation = text(db, EXACT_COLLATION).await?.ok_or(OpenError::OldMysql)?;
    if text(db, "SELECT CAST(@@collation_database AS CHAR)").await?.as_ref() != Some(&collation) {
        let setting = format!("ALTER DATABASE CHARACTER SET utf8mb4 COLLATE {collation}");
        db.execute_unprepared(&setting).await?;
    }
    let value = change.await?;
    db.execute_unprepared(&format!("COMMIT; DO RELEASE_LOCK({NAME})")).await?;
    Ok(value)
}

async fn text(db: &Db, query: &str) -> Result<Option<String>, DbErr> {
    let row = db.query_one_raw(Statement::from_string(DbBackend::MySql, query)).await?;
    row.map_or(Ok(None), |row| row.try_get_by_index(0))
}
