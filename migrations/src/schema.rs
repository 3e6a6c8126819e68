//! A short way to declare tables. Released migrations depend on it: add to it, never change it.

use sea_orm::sqlx::mysql::MySqlDatabaseError;
use sea_orm::{DbBackend, RuntimeErr};
use sea_orm_migration::prelude::*;

type Name = &'static str;

pub(crate) struct NewTable<'a> {
    manager: &'a SchemaManager<'a>,
    name: Name,
    table: TableCreateStatement,
    indexes: Vec<IndexCreateStatement>,
}

pub(crate) fn table<'a>(manager: &'a SchemaManager<'a>, name: Name) -> NewTable<'a> {
    NewTable { manager, name, table: Table::create().table(name).take(), indexes: Vec::new() }
}

impl NewTable<'_> {
    /// Columns that must hold a value.
    pub(crate) fn required(self, columns: impl IntoIterator<Item = ColumnDef>) -> Self {
        self.optional(columns.into_iter().map(|mut column| column.not_null().take()))
    }

    pub(crate) fn optional(mut self, columns: impl IntoIterator<Item = ColumnDef>) -> Self {
        for column in columns {
            self.table.col(for_engine(self.manager, column));
        }
        self
    }

    /// The columns that every tenant-visible resource has, `id` being the key.
    pub(crate) fn standard(self) -> Self {
        self.required([uuid("id"), string("description"), integer("revision")])
            .required([time("created_at"), time("updated_at")])
            .key(&["id"])
    }

    pub(crate) fn key(mut self, columns: &[Name]) -> Self {
        self.table.primary_key(&mut over(columns));
        self
    }

    pub(crate) fn index(self, columns: &[Name]) -> Self {
        self.add_index(over(columns), columns)
    }

    pub(crate) fn unique(self, columns: &[Name]) -> Self {
        self.add_index(over(columns).unique().take(), columns)
    }

    /// `column` holds the `id` of a row of `parent`, which cannot go while it does.
    pub(crate) fn refers(self, column: Name, parent: Name) -> Self {
        self.foreign_key(column, parent, ForeignKeyAction::NoAction)
    }

    /// `column` holds the `id` of a row of `parent`, and goes with it.
    pub(crate) fn belongs(self, column: Name, parent: Name) -> Self {
        self.foreign_key(column, parent, ForeignKeyAction::Cascade)
    }

    pub(crate) async fn create(self) -> Result<(), DbErr> {
        resumable(self.manager.create_table(self.table).await)?;
        for index in self.indexes {
            resumable(self.manager.create_index(index).await)?;
        }
        Ok(())
    }

    fn add_index(mut self, mut index: IndexCreateStatement, columns: &[Name]) -> Self {
        let mut name = format!("{}_by_{}", self.name, columns.join("_"));
        name.truncate(63);
        self.indexes.push(index.table(self.name).name(name).take());
        self
    }

    fn foreign_key(mut self, column: Name, parent: Name, on_delete: ForeignKeyAction) -> Self {
        self.table.foreign_key(
            ForeignKey::create().from(self.name, column).to(parent, "id").on_delete(on_delete),
        );
        self
    }
}

/// Existing rows get the column's default, or null if it has none.
pub(crate) async fn add_column(
    manager: &SchemaManager<'_>,
    table: Name,
    column: &mut ColumnDef,
) -> Result<(), DbErr> {
    let column = for_engine(manager, column.take());
    resumable(manager.alter_table(Table::alter().table(table).add_column(column).take()).await)
}

/// MySQL commits each change to the schema alone, so an interrupted migration finds some done.
pub(crate) fn resumable(outcome: Result<(), DbErr>) -> Result<(), DbErr> {
    const TABLE_COLUMN_OR_INDEX_EXISTS: [u16; 3] = [1050, 1060, 1061];

    let Err(DbErr::Exec(RuntimeErr::SqlxError(cause))) = &outcome else { return outcome };
    let refusal = cause.as_database_error().and_then(|refusal| refusal.try_downcast_ref());
    match refusal.map(MySqlDatabaseError::number) {
        Some(number) if TABLE_COLUMN_OR_INDEX_EXISTS.contains(&number) => Ok(()),
        _ => outcome,
    }
}

/// As [`resumable`], for dropping or renaming what may have gone already.
pub(crate) fn once(outcome: Result<(), DbErr>) -> Result<(), DbErr> {
    const NO_SUCH_COLUMN_OR_TABLE: [u16; 2] = [1091, 1146];
    let Err(DbErr::Exec(RuntimeErr::SqlxError(cause))) = &outcome else { return outcome };
    let refusal = cause.as_database_error().and_then(|refusal| refusal.try_downcast_ref());
    match refusal.map(MySqlDatabaseError::number) {
        Some(number) if NO_SUCH_COLUMN_OR_TABLE.contains(&number) => Ok(()),
        _ => resumable(outcome),
    }
}

fn for_engine(manager: &SchemaManager, mut column: ColumnDef) -> ColumnDef {
    match (manager.get_database_backend(), column.get_column_type()) {
        // Text must sort by its bytes everywhere, or pages would depend on the server's locale.
        // On MySQL that is a setting of the whole database.
        (DbBackend::Postgres, Some(ColumnType::String(_))) => column.extra(r#"COLLATE "C""#).take(),
        // Its plain text ends at 64 KiB.
        (DbBackend::MySql, Some(ColumnType::Text)) => column.custom("MEDIUMTEXT").take(),
        _ => column,
    }
}

fn over(columns: &[Name]) -> IndexCreateStatement {
    let mut index = Index::create();
    for column in columns {
        index.col(*column);
    }
    index
}

pub(crate) fn uuid(name: Name) -> ColumnDef {
    ColumnDef::new(name).string_len(36).take()
}

/// Text from a small vocabulary, or an address.
pub(crate) fn word(name: Name) -> ColumnDef {
    ColumnDef::new(name).string_len(64).take()
}

pub(crate) fn string(name: Name) -> ColumnDef {
    ColumnDef::new(name).string_len(255).take()
}

pub(crate) fn text(name: Name) -> ColumnDef {
    ColumnDef::new(name).text().take()
}

pub(crate) fn json(name: Name) -> ColumnDef {
    text(name)
}

pub(crate) fn integer(name: Name) -> ColumnDef {
    ColumnDef::new(name).big_integer().take()
}

pub(crate) fn time(name: Name) -> ColumnDef {
    integer(name)
}

pub(crate) fn boolean(name: Name) -> ColumnDef {
    ColumnDef::new(name).boolean().take()
}
