//! sea-orm's statements and rows, in rusqlite's terms.
//!
//! sea-orm takes another driver's rows only through its `proxy` feature, which in 2.0.4 does not
//! compile beside MySQL, or as the prepared answer of a `MockDatabase`. So that carries them.

use std::collections::BTreeMap;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, Error, Result};
use sea_orm::{
    DbBackend, DbErr, ExecResult, IntoMockRow, MockDatabase, MockDatabaseTrait, MockExecResult,
    QueryResult, Statement, Value,
};
use tracing::dispatcher::{Dispatch, with_default};

/// A row keeps its values by name, and a tuple takes them in the order of the names. So each of a
/// few values is there again under one of these, which sort before any column's name.
const POSITIONS: [&str; 6] = ["\0", "\x01", "\x02", "\x03", "\x04", "\x05"];

/// Where a row's value comes from.
struct Field {
    name: String,
    /// `None` for one that cannot be read.
    index: Option<usize>,
    is_boolean: bool,
}

pub(crate) fn execute(connection: &Connection, statement: &Statement) -> Result<ExecResult> {
    let rows_affected = bound(connection, statement)?.raw_execute()? as u64;
    outcome(connection, rows_affected)
}

pub(crate) fn execute_all(connection: &Connection, sql: &str) -> Result<ExecResult> {
    connection.execute_batch(sql)?;
    outcome(connection, connection.changes())
}

fn outcome(connection: &Connection, rows_affected: u64) -> Result<ExecResult> {
    let last_insert_id = connection.last_insert_rowid().cast_unsigned();
    let outcome = MockExecResult { last_insert_id, rows_affected };
    carry(|carrier, none| carrier.append_exec_results([outcome]).execute(0, none))
}

pub(crate) fn query(connection: &Connection, statement: &Statement) -> Result<Vec<QueryResult>> {
    let mut prepared = bound(connection, statement)?;
    let (mut rows, mut found, mut layout) = (prepared.raw_query(), Vec::new(), None);
    while let Some(row) = rows.next()? {
        let fields = layout.get_or_insert_with(|| fields(row.as_ref()));
        let values = fields.iter().map(|field| {
            let stored = field.index.map_or(ValueRef::Null, |index| row.get_ref_unwrap(index));
            (field.name.as_str(), value(stored, field.is_boolean))
        });
        found.push(BTreeMap::from_iter(values).into_mock_row());
    }
    carry(|carrier, none| carrier.append_query_results([found]).query(0, none))
}

/// Untraced, since the carrier would log all that it holds.
fn carry<T>(ask: impl FnOnce(MockDatabase, Statement) -> Result<T, DbErr>) -> Result<T> {
    let none = Statement::from_string(DbBackend::Sqlite, "");
    let answer =
        with_default(&Dispatch::none(), || ask(MockDatabase::new(DbBackend::Sqlite), none));
    answer.map_err(|error| Error::ToSqlConversionFailure(error.into()))
}

fn bound<'a>(connection: &'a Connection, statement: &Statement) -> Result<CachedStatement<'a>> {
    let mut prepared = connection.prepare_cached(&statement.sql)?;
    for (value, number) in statement.values.iter().flat_map(|values| &values.0).zip(1usize..) {
        prepared.raw_bind_parameter(number, ToSqlOutput::Borrowed(parameter(value)?))?;
    }
    Ok(prepared)
}

fn parameter(value: &Value) -> Result<ValueRef<'_>> {
    Ok(match value {
        Value::String(Some(text)) => ValueRef::Text(text.as_bytes()),
        &Value::Bool(Some(flag)) => ValueRef::Integer(flag.into()),
        &Value::Int(Some(number)) => ValueRef::Integer(number.into()),
        &Value::Unsigned(Some(number)) => ValueRef::Integer(number.into()),
        &Value::BigInt(Some(number)) => ValueRef::Integer(number),
        &Value::BigUnsigned(Some(number)) => {
            ValueRef::Integer(number.try_into().unwrap_or(i64::MAX))
        }
        null if *null == null.as_null() => ValueRef::Null,
        other => {
            let cause = format!("no column holds a value like {other:?}");
            return Err(Error::ToSqlConversionFailure(cause.into()));
        }
    })
}

fn fields(statement: &rusqlite::Statement) -> Vec<Field> {
    let is_narrow = statement.column_count() <= POSITIONS.len();
    let mut fields = Vec::new();
    if !is_narrow {
        // A wider tuple then fails, and does not get its values in the wrong order.
        fields.push(Field { name: String::new(), index: None, is_boolean: false });
    }
    for (index, column) in statement.columns().enumerate() {
        let is_boolean = column.decl_type().is_some_and(|it| it.eq_ignore_ascii_case("boolean"));
        let names = [column.name()].into_iter().chain(is_narrow.then(|| POSITIONS[index]));
        fields.extend(names.map(|name| Field {
            name: name.into(),
            index: Some(index),
            is_boolean,
        }));
    }
    // Each row is then built from sorted names.
    fields.sort_by(|a, b| a.name.cmp(&b.name));
    fields
}

/// sea-orm converts nothing, so every integer is an `i64`, as on the servers.
fn value(stored: ValueRef, is_boolean: bool) -> Value {
    match stored {
        ValueRef::Integer(number) if is_boolean => (number != 0).into(),
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
        ValueRef::Blob(bytes) => bytes.into(),
        ValueRef::Null => Value::String(None),
    }
}

#[cfg(test)]
mod tests {
    use sea_orm::TryGetableMany;

    use super::*;

    fn row(sql: &str) -> QueryResult {
        let connection = Connection::open_in_memory().unwrap();
        let table = "CREATE TABLE t (z boolean, a bigint); INSERT INTO t VALUES (1, 1)";
        connection.execute_batch(table).unwrap();
        query(&connection, &Statement::from_string(DbBackend::Sqlite, sql)).unwrap().remove(0)
    }

    #[test]
    fn values_have_their_types_by_name_and_by_position() {
        let row = row("SELECT z, NULL, a, 'text' FROM t");
        assert_eq!(row.try_get("", "z"), Ok(true));
        assert_eq!(row.try_get_many_by_index(), Ok((true, None::<i64>, 1i64, "text".to_owned())));
    }

    #[test]
    fn a_tuple_too_wide_to_keep_its_order_is_refused() {
        let row = row("SELECT 7, 6, 5, 4, 3, 2, 1");
        assert!(<(i64, i64, i64, i64, i64, i64, i64)>::try_get_many_by_index(&row).is_err());
    }
}
