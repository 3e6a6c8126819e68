//! Locks and writes that a transaction holds back, to send several in one round trip.
//!
//! They go before any statement that could tell the difference, so only their errors come late.

use sea_orm::{DbBackend, Statement};

use crate::dialect;

/// A larger write goes alone, which keeps every batch within the limits on parameters.
const MAX_VALUES: usize = 100;

#[derive(Default)]
pub(crate) struct Deferred {
    locks: Vec<String>,
    /// Inserts and updates, each to a table of its own.
    writes: Vec<(&'static str, Statement)>,
}

impl Deferred {
    pub(crate) fn lock(&mut self, name: String) {
        self.locks.push(name);
    }

    /// Returns what has to be sent now.
    pub(crate) fn write(&mut self, table: &'static str, write: Statement) -> Vec<Statement> {
        let backend = write.db_backend;
        let is_large = write.values.as_ref().is_some_and(|values| values.0.len() > MAX_VALUES);
        if is_large || !dialect::joins_writes(backend) {
            return self.take(backend).into_iter().chain([write]).collect();
        }
        let is_second = self.writes.iter().any(|(written, _)| *written == table);
        let due = if is_second { self.take(backend) } else { Vec::new() };
        self.writes.push((table, write));
        due
    }

    /// What has to be sent before `sql`. Only a plain read of other tables overtakes writes.
    pub(crate) fn take_before(&mut self, backend: DbBackend, sql: &str) -> Vec<Statement> {
        let may_overtake = sql.starts_with("SELECT")
            && !self.writes.iter().any(|(table, _)| sql.contains(table) || sql.contains(" FOR "));
        if may_overtake { self.take_locks(backend) } else { self.take(backend) }
    }

    pub(crate) fn take(&mut self, backend: DbBackend) -> Vec<Statement> {
        let mut statements = self.take_locks(backend);
        let writes = self.writes.drain(..).map(|(_, write)| write).collect();
        statements.extend(dialect::joined(backend, writes));
        statements
    }

    fn take_locks(&mut self, backend: DbBackend) -> Vec<Statement> {
        dialect::locks(backend, std::mem::take(&mut self.locks))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POSTGRES: DbBackend = DbBackend::Postgres;

    fn insert(table: &str) -> Statement {
        let sql = format!("INSERT INTO {table} VALUES ($1, $2)");
        Statement::from_sql_and_values(POSTGRES, sql, [1.into(), 2.into()])
    }

    #[test]
    fn writes_wait_until_something_could_see_them() {
        for (sql, sent) in [
            ("SELECT id FROM networks", 0),
            ("SELECT id FROM networks WHERE id IN (SELECT network_id FROM ports)", 1),
            ("SELECT id FROM jobs FOR UPDATE", 1),
            ("DELETE FROM networks", 1),
        ] {
            let mut deferred = Deferred::default();
            assert!(deferred.write("ports", insert("ports")).is_empty());
            assert_eq!(deferred.take_before(POSTGRES, sql).len(), sent, "{sql}");
        }
    }

    #[test]
    fn locks_go_first_and_a_table_is_written_once_in_a_statement() {
        let mut deferred = Deferred::default();
        assert!(deferred.write("ports", insert("ports")).is_empty());
        assert!(deferred.write("tags", insert("tags")).is_empty());
        deferred.lock("network".into());

        let sent = deferred.write("ports", insert("ports"));
        assert!(sent[0].sql.contains("pg_advisory_xact_lock"));
        assert_eq!(
            sent[1].sql,
            "WITH w0 AS (INSERT INTO ports VALUES ($1, $2)) INSERT INTO tags VALUES ($3, $4)"
        );
        assert_eq!(deferred.take(POSTGRES), [insert("ports")]);
    }
}
