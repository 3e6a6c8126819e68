//! An empty database for each test: SQLite, or one on the server at `TREFOIL_TEST_DATABASE_URL`.

use sea_orm::{ConnectionTrait, DbBackend, DbErr, Statement};
use tempfile::TempDir;
use url::Url;
use uuid::Uuid;

/// Goes when it is dropped.
pub(crate) enum Database {
    Sqlite(TempDir),
    OnServer { server: Url, name: String },
}

impl Database {
    pub(crate) async fn create() -> Self {
        let Ok(server) = std::env::var("TREFOIL_TEST_DATABASE_URL") else {
            return Self::Sqlite(TempDir::new().unwrap());
        };
        let server = server.parse().expect("TREFOIL_TEST_DATABASE_URL must be a URL");
        let name = format!("trefoil_test_{}", Uuid::new_v4().simple());
        execute(&server, &format!("CREATE DATABASE {name}")).await.unwrap();
        Self::OnServer { server, name }
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Sqlite(directory) => format!("sqlite://{}/top.db", directory.path().display()),
            Self::OnServer { server, name } => {
                let mut url = server.clone();
                url.set_path(name);
                url.into()
            }
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Self::OnServer { server, name } = self else { return };
        let remove = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let dropping = async {
                disconnect_all(server, name).await?;
                let force = if server.scheme() == "mysql" { "" } else { "WITH (FORCE)" };
                execute(server, &format!("DROP DATABASE {name} {force}")).await
            };
            if let Err(error) = runtime.unwrap().block_on(dropping) {
                eprintln!("cannot drop database {name}: {error}");
            }
        };
        // The test's own runtime cannot be blocked on from inside.
        std::thread::scope(|scope| drop(scope.spawn(remove)));
    }
}

/// Ends every connection to a database, as a restart of its server would.
async fn disconnect_all(server: &Url, name: &str) -> Result<(), DbErr> {
    let connection = sea_orm::Database::connect(server.as_str()).await?;
    let backend = connection.get_database_backend();
    let sql = match backend {
        DbBackend::MySql => {
            "SELECT CONCAT('KILL ', id) FROM information_schema.processlist WHERE db"
        }
        _ => {
            "SELECT 'SELECT pg_terminate_backend(' || pid || ')' FROM pg_stat_activity WHERE datname"
        }
    };
    let kills =
        connection.query_all_raw(Statement::from_string(backend, format!("{sql} = '{name}'")));
    for kill in kills.await? {
        // It may have ended by itself.
        _ = connection.execute_unprepared(&kill.try_get_by_index::<String>(0)?).await;
    }
    connection.close().await
}

async fn execute(server: &Url, sql: &str) -> Result<(), DbErr> {
    let connection = sea_orm::Database::connect(server.as_str()).await?;
    connection.execute_unprepared(sql).await?;
    connection.close().await
}
