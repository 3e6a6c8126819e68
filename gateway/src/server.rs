//! The listener, its routes and its shutdown.

use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::http::{Intake, Reception, identify, intake};
use crate::{App, Config, StartError, admin, compute, network, placement, volume};

/// How long a stopping server waits for requests and jobs that are under way.
const DRAIN_TIME: Duration = Duration::from_secs(25);

/// Every route of the gateway.
pub fn routes() -> Router<App> {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .nest(network::PREFIX, network::routes())
        .nest(compute::PREFIX, compute::routes())
        .nest(volume::PREFIX, volume::routes())
        .nest(placement::PREFIX, placement::routes())
        .nest(admin::PREFIX, admin::routes())
}

/// Keystone and the pods are left out: no other replica would do better while they are down.
async fn ready(State(app): State<App>) -> (StatusCode, &'static str) {
    match tokio::time::timeout(Duration::from_secs(5), app.store.ping()).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}

/// The APIs and the jobs, running. Dropping it starts a shutdown without waiting for it.
pub struct Server {
    app: App,
    tasks: TaskTracker,
    running: DropGuard,
}

impl Server {
    pub async fn start(config: Config, listener: TcpListener) -> Result<Self, StartError> {
        let server = Self::without_apis(App::open(config, listener.local_addr()?).await?);
        let (app, tasks) = (&server.app, &server.tasks);

        let rules =
            Intake { max_body_bytes: app.config.api.max_body_bytes, changes: tasks.clone() };
        // The outer router has no routes, so that its layers run before a route is chosen.
        let service = Router::new()
            .fallback_service(routes().with_state(app.clone()))
            .layer(DefaultBodyLimit::disable())
            .layer(from_fn_with_state(rules, intake))
            .layer(from_fn(identify));
        let reception = Reception {
            service,
            tls: app.config.api.tls.clone().map(Into::into),
            patience: app.config.api.header_timeout,
            stop: server.running.token().clone(),
        };
        tasks.spawn(reception.listen(listener, tasks.clone()));
        Ok(server)
    }

    /// Runs only the jobs.
    pub fn without_apis(app: App) -> Self {
        let (tasks, stopping) = (TaskTracker::new(), CancellationToken::new());
        let (jobs, stop) = (app.jobs.clone(), stopping.clone());
        tasks.spawn(async move { jobs.run(stop).await });
        Self { app, tasks, running: stopping.drop_guard() }
    }

    pub fn app(&self) -> &App {
        &self.app
    }

    /// Stops listening, and lets what is under way finish.
    pub async fn stop(self) {
        drop(self.running);
        self.tasks.close();
        if tokio::time::timeout(DRAIN_TIME, self.tasks.wait()).await.is_err() {
            tracing::warn!("stopping with work unfinished");
        } else if let Err(error) = self.app.store.close().await {
            tracing::warn!(%error, "cannot close the database");
        }
    }
}
