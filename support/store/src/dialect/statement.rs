//! Statements and expressions that each engine wants written its own way.

use sea_orm::sea_query::{
    CommonTableExpression, Expr, ExprTrait, Func, InsertStatement, IntoIden, SelectStatement,
    WithClause,
};
use sea_orm::{ColumnTrait, ConnectionTrait, DbBackend, Statement, Value};

use super::mysql;
use crate::Db;

/// Each length is a statement of its own for the server to plan and keep.
const MOST_JOINED: usize = 4;

impl Db {
    /// Whether `column` is among the values of a short list. As one side of an `OR`, a plain `IN`
    /// would have PostgreSQL read the whole table.
    pub fn is_among(&self, column: impl ColumnTrait, list: SelectStatement) -> Expr {
        match self.get_database_backend() {
            DbBackend::Postgres => {
                Expr::cust_with_exprs("$1 = ANY(ARRAY $2)", [column.into_expr(), list.into()])
            }
            _ => column.in_subquery(list),
        }
    }

    /// `SELECT {columns} FROM {source}` as one value: JSON text with a list for each row, in no
    /// order. Without rows it may be null.
    pub fn rows_as_json(&self, columns: &'static str, source: &'static str) -> Expr {
        let rows = match self.get_database_backend() {
            DbBackend::Postgres => format!("json_agg(json_build_array({columns}))::text"),
            DbBackend::MySql => format!("CAST(JSON_ARRAYAGG(JSON_ARRAY({columns})) AS CHAR)"),
            _ => format!("json_group_array(json_array({columns}))"),
        };
        Expr::cust(format!("(SELECT {rows} FROM {source})"))
    }
}

/// As `column.eq(value)`, but no index serves it. For a query whose other condition finds few rows:
/// a planner without statistics prefers any equality to a list.
pub fn among_found(column: impl ColumnTrait, value: impl Into<Value>) -> Expr {
    Expr::from(Func::coalesce([column.into_expr(), Expr::cust("''")])).eq(value.into())
}

/// In an upsert, the value that the row would have had if it had been new.
pub(crate) fn proposed(db: &Db, column: impl IntoIden) -> Expr {
    match db.get_database_backend() {
        DbBackend::MySql => Func::cust("VALUES").arg(Expr::col(column.into_iden())).into(),
        _ => Expr::col(("excluded", column.into_iden())),
    }
}

/// Writes a final `LIMIT` into the text. As a parameter, it has PostgreSQL plan the statement for each run.
pub(crate) fn with_plain_limit(mut query: Statement) -> Statement {
    let Some(values) = &mut query.values else { return query };
    let Some(&Value::BigUnsigned(Some(limit))) = values.0.last() else { return query };
    let head = query.sql.trim_end_matches(|c: char| c.is_ascii_digit());
    if let Some(head) = head.strip_suffix(['?', '$']).filter(|head| head.ends_with(" LIMIT ")) {
        query.sql.replace_range(head.len().., &Ord::min(limit, i64::MAX as u64).to_string());
        values.0.pop();
    }
    query
}

/// An immediate SQLite transaction already excludes every other writer.
pub(crate) fn needs_locks(backend: DbBackend) -> bool {
    backend != DbBackend::Sqlite
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LockMode {
    /// MySQL has none such, and takes an exclusive one.
    Shared,
    Exclusive,
}

/// Takes named locks on a server, in the order given.
pub(crate) fn lock(backend: DbBackend, locks: &[(String, LockMode)]) -> Statement {
    let advisory = |(index, (_, mode)): (usize, &(_, LockMode))| {
        let suffix = if *mode == LockMode::Shared { "_shared" } else { "" };
        format!("pg_advisory_xact_lock{suffix}(hashtextextended(${}, 0))", index + 1)
    };
    let sql = match backend {
        DbBackend::MySql => mysql::lock(locks.len()),
        _ => {
            format!("SELECT {}", Vec::from_iter(locks.iter().enumerate().map(advisory)).join(", "))
        }
    };
    Statement::from_sql_and_values(backend, sql, locks.iter().map(|(name, _)| name.into()))
}

/// Joins a few inserts that do not depend on each other into one statement, where the engine can.
pub(crate) fn joined(
    backend: DbBackend,
    mut inserts: Vec<InsertStatement>,
) -> Vec<InsertStatement> {
    if backend != DbBackend::Postgres || !(2..=MOST_JOINED).contains(&inserts.len()) {
        return inserts;
    }
    let mut others = WithClause::new();
    for (index, insert) in inserts.drain(..inserts.len() - 1).enumerate() {
        let mut named = CommonTableExpression::new();
        named.table_name(format!("insert_{index}")).query(insert);
        others.cte(named);
    }
    inserts[0].with_cte(others);
    inserts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_final_limit_becomes_text() {
        for (sql, plain, parameters) in [
            ("SELECT ? LIMIT ?", "SELECT ? LIMIT 7", 1),
            ("SELECT $1 LIMIT $2", "SELECT $1 LIMIT 7", 1),
            ("SELECT $1 LIMIT $2 FOR UPDATE", "SELECT $1 LIMIT $2 FOR UPDATE", 2),
            ("SELECT 1 LIMIT ? OFFSET ?", "SELECT 1 LIMIT ? OFFSET ?", 2),
        ] {
            let values = [1u64.into(), 7u64.into()];
            let query = Statement::from_sql_and_values(DbBackend::Sqlite, sql, values);
            let Statement { sql, values, .. } = with_plain_limit(query);
            assert_eq!((sql.as_str(), values.unwrap().0.len()), (plain, parameters));
        }
    }
}
