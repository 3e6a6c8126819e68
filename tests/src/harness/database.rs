//! An empty database for each test: SQLite, or PostgreSQL if `TREFOIL_TEST_DATABASE_URL` is set.

use sea_orm::{ConnectionTrait, DbErr};
use tempfile::TempDir;
use url::Url;
use uuid::Uuid;

/// Goes when it is dropped.
pub(super) enum Database {
    Sqlite(TempDir),
    Postgres { server: Url, name: String },
}

impl Database {
    pub(super) async fn create() -> Self {
        let Ok(server) = std::env::var("TREFOIL_TEST_DATABASE_URL") else {
            return Self::Sqlite(TempDir::new().unwrap());
        };
        let server = server.parse().expect("TREFOIL_TEST_DATABASE_URL must be a URL");
        let name = format!("trefoil_test_{}", Uuid::new_v4().simple());
        execute(&server, &format!("CREATE DATABASE {name}")).await.unwrap();
        Self::Postgres { server, name }
    }

    pub(super) fn url(&self) -> String {
        match self {
            Self::Sqlite(directory) => format!("sqlite://{}/top.db", directory.path().display()),
            Self::Postgres { server, name } => {
                let mut url = server.clone();
                url.set_path(name);
                url.into()
            }
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Self::Postgres { server, name } = self else { return };
        let remove = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let sql = format!("DROP DATABASE {name} WITH (FORCE)");
            if let Err(error) = runtime.unwrap().block_on(execute(server, &sql)) {
                eprintln!("cannot drop database {name}: {error}");
            }
        };
        // The test's own runtime cannot be blocked on from inside.
        std::thread::scope(|scope| drop(scope.spawn(remove)));
    }
}

async fn execute(server: &Url, sql: &str) -> Result<(), DbErr> {
    let connection = sea_orm::Database::connect(server.as_str()).await?;
    connection.execute_unprepared(sql).await?;
    connection.close().await
}
