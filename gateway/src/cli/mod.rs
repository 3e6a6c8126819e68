//! The command line.

mod audit;

use std::fmt;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::field::Field;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use trefoil_pods::Cloud;
use trefoil_store::Store;

use crate::config::ConfigError;
use crate::{App, Config, Server, StartError, demo, register_catalog};

/// One Neutron, Nova and Cinder API in front of several OpenStack clouds.
#[derive(Parser)]
#[command(name = "trefoil", version)]
enum Command {
    /// Run the APIs and the jobs
    Serve(ConfigFile),
    /// Run the jobs alone
    Xjob(ConfigFile),
    /// Print how the pods and their gateways differ from the top, and change nothing
    Audit(audit::Arguments),
    /// Show the main job at work, on simulated pods
    Demo(demo::Arguments),
    /// Manage the database
    #[command(subcommand)]
    Db(Db),
    /// Manage trefoil's entries in Keystone's catalog
    #[command(subcommand)]
    Catalog(Catalog),
}

#[derive(Subcommand)]
enum Db {
    /// Create the schema, or bring it up to date
    Upgrade(ConfigFile),
}

#[derive(Subcommand)]
enum Catalog {
    /// Add trefoil's region and endpoints, or correct them
    Register(ConfigFile),
}

#[derive(Args)]
struct ConfigFile {
    /// A TOML file. TREFOIL_<SECTION>__<KEY> variables override its keys
    #[arg(long, value_name = "FILE", env = "TREFOIL_CONFIG")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    fn load(&self) -> Result<Config, ConfigError> {
        Config::load(self.config.as_deref())
    }
}

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[tokio::main]
pub async fn main() -> ExitCode {
    match run(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trefoil: {error}");
            if error.is::<audit::Differs>() { audit::DIFFERS.into() } else { ExitCode::FAILURE }
        }
    }
}

async fn run(command: Command) -> Outcome {
    let is_service = matches!(command, Command::Serve(_) | Command::Xjob(_));
    start_logging(if is_service { "info" } else { "warn" });
    match command {
        Command::Serve(file) => serve(file.load()?).await,
        Command::Xjob(file) => run_jobs(file.load()?).await,
        Command::Audit(arguments) => audit::run(arguments).await,
        Command::Demo(arguments) => demo::run(arguments).await,
        Command::Db(Db::Upgrade(file)) => upgrade(file.load()?).await,
        Command::Catalog(Catalog::Register(file)) => register(file.load()?).await,
    }
}

/// `RUST_LOG` overrides `level`.
fn start_logging(level: &str) {
    let default = |_| EnvFilter::new(format!("warn,trefoil={level}"));
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(default))
        .fmt_fields(debug_fn(write_field).delimited(" "))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
}

/// Errors quote what users and pods have sent, and that must not pass for a line of its own.
fn write_field(line: &mut Writer, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(line, "{field}=")?;
    }
    format!("{value:?}").chars().try_for_each(|letter| match letter.is_control() {
        true => write!(line, "{}", letter.escape_default()),
        false => line.write_char(letter),
    })
}

/// Starts listening for SIGTERM and SIGINT at once. The future resolves when one has come.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

async fn serve(config: Config) -> Outcome {
    let listener = TcpListener::bind(config.api.listen).await.map_err(StartError::from)?;
    let server = Server::start(config, listener).await?;
    let activity = format!("serving {}", server.app().public_url);
    until_stopped(server, &activity).await
}

async fn run_jobs(config: Config) -> Outcome {
    let address = config.api.listen;
    until_stopped(Server::without_apis(App::open(config, address).await?), "running jobs").await
}

async fn until_stopped(server: Server, activity: &str) -> Outcome {
    let stop_signal = stop_signal()?;
    tracing::info!("{activity}");
    stop_signal.await;
    tracing::info!("stopping");
    server.stop().await;
    Ok(())
}

async fn upgrade(config: Config) -> Outcome {
    let store = Store::open(config.database_url.expose_secret()).await.map_err(StartError::from)?;
    store.close().await?;
    println!("The database is up to date.");
    Ok(())
}

async fn register(Config { api, credentials, clients, .. }: Config) -> Outcome {
    if api.public_url.is_none() && (api.listen.ip().is_unspecified() || api.listen.port() == 0) {
        return Err(format!("clients cannot reach {}; set api.public_url", api.listen).into());
    }
    let (cloud, url) = (Cloud::new(credentials, clients)?, api.public_url_at(api.listen));
    let changes = register_catalog(&cloud, &api.region, &url).await;
    for change in changes.map_err(|error| error.detail())? {
        println!("{change}");
    }
    println!("Region {} is served by {url}.", api.region);
    Ok(())
}
