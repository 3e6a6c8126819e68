//! The listener, its routes and its shutdown.

use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::http::{self, Admission, Connections, HttpServer, admit, identify};
use crate::{
    App, Config, StartError, admin, app, compute, console, metrics, network, placement, volume,
};

/// How long a stopping server waits for requests and jobs that are under way.
const DRAIN_TIME: Duration = Duration::from_secs(25);
/// Connections to the metrics' own listener.
const SCRAPERS: usize = 64;

/// The routes of the APIs. The console and the metrics come on top, as configured.
pub fn routes() -> Router<App> {
    probes()
        .nest(http::NEUTRON_PREFIX, network::routes())
        .nest(compute::PREFIX, compute::routes())
        .nest(volume::PREFIX, volume::routes())
        .nest(placement::PREFIX, placement::routes())
        .nest(admin::PREFIX, admin::routes())
}

fn probes() -> Router<App> {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}

/// Keystone and the pods are left out: no other replica would do better while they are down.
async fn ready(State(app): State<App>) -> (StatusCode, &'static str) {
    match app.database_check.passes(&app.store).await {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the database takes no changes\n"),
    }
}

/// Keeps back the requests that could allocate something, until the pods have been `checked`.
async fn hold_changes(
    State(checked): State<CancellationToken>,
    request: Request,
    next: Next,
) -> Response {
    if !request.method().is_safe() || request.uri().path().contains("/auto-allocated-topology") {
        checked.cancelled().await;
    }
    next.run(request).await
}

/// The APIs and the jobs, running. Dropping it starts a shutdown without waiting for it.
pub struct Server {
    app: App,
    tasks: TaskTracker,
    running: DropGuard,
    /// Cancelled once the pods have said which addresses, VLAN ids and VNIs they use.
    pods_checked: CancellationToken,
}

impl Server {
    pub async fn start(config: Config, listener: TcpListener) -> Result<Self, StartError> {
        config.policy.log_unused();
        let app = App::open(config, listener.local_addr()?).await?;
        app.trail.check().map_err(StartError::AuditFile)?;
        let server = Self::without_apis(app).await?;
        let (app, tasks) = (&server.app, &server.tasks);

        let mut routes = routes();
        if app.config.observability.console {
            routes = routes.merge(console::routes());
        }
        if app.config.observability.metrics_listen.is_none() {
            routes = routes.merge(metrics::routes_for_admins());
        }
        let routes = routes.route_layer(from_fn_with_state(app.clone(), crate::unadopted::explain));
        let routes = routes.route_layer(map_response(app::metrics::keep_route));
        // The outer router has no routes, so that its layers run before a route is chosen.
        let service = Router::new()
            .fallback_service(routes.with_state(app.clone()))
            .layer(from_fn_with_state(server.pods_checked.clone(), hold_changes))
            .layer(DefaultBodyLimit::disable())
            .layer(from_fn_with_state(Admission::new(app.clone(), tasks.clone()), admit))
            .layer(from_fn_with_state(app.metrics.requests.clone(), identify));
        let http_server = HttpServer {
            service,
            tls: app.config.api.tls.clone().map(Into::into),
            header_timeout: app.config.api.header_timeout,
            connections: Connections::new(app.config.api.max_connections),
            stop: server.running.token().clone(),
        };
        tasks.spawn(http_server.listen(listener, tasks.clone()));
        Ok(server)
    }

    /// Runs only the jobs, and the metrics' own listener if there is to be one.
    pub async fn without_apis(app: App) -> Result<Self, StartError> {
        let (tasks, stopping) = (TaskTracker::new(), CancellationToken::new());
        if let Some(address) = app.config.observability.metrics_listen {
            let listener = TcpListener::bind(address).await.map_err(StartError::MetricsListen)?;
            let address = listener.local_addr().map_err(StartError::MetricsListen)?;
            let http_server = HttpServer {
                service: probes().merge(metrics::routes()).with_state(app.clone()),
                tls: None,
                header_timeout: app.config.api.header_timeout,
                connections: Connections::new(SCRAPERS),
                stop: stopping.clone(),
            };
            tasks.spawn(http_server.listen(listener, tasks.clone()));
            tracing::info!("metrics at http://{address}/metrics");
        }
        let (jobs, stop) = (app.jobs.clone(), stopping.clone());
        let pods_checked = CancellationToken::new();
        let checked = pods_checked.clone();
        tasks.spawn(async move { jobs.check_pods_and_run(checked, stop).await });
        Ok(Self { app, tasks, running: stopping.drop_guard(), pods_checked })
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
