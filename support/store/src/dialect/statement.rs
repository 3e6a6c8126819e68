//! Statements and expressions that each engine wants written its own way.

use sea_orm::sea_query::{Expr, Func, IntoIden, SelectStatement};
use sea_orm::{ColumnTrait, ConnectionTrait, DbBackend, Statement, Value};

use super::mysql;
use crate::Db;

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
        query.sql.replace_range(head.len().., &limit.min(i64::MAX as u64).to_string());
        values.0.pop();
    }
    query
}

/// An immediate SQLite transaction already excludes every other writer.
pub(crate) fn needs_locks(backend: DbBackend) -> bool {
    backend != DbBackend::Sqlite
}

/// Takes a named lock on a server.
pub(crate) fn lock(backend: DbBackend, name: &str) -> Statement {
    let sql = match backend {
        DbBackend::MySql => mysql::LOCK,
        _ => "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))",
    };
    Statement::from_sql_and_values(backend, sql, [name.into()])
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
