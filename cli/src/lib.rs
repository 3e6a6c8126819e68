//! The commands of the `trefoil` program.

mod audit;
mod catalog;
mod demo;
mod doctor;
mod findings;
mod init;
mod trace;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use trefoil_gateway::config::ConfigError;
use trefoil_gateway::{App, Config, Server, StartError};
use trefoil_operator::{Account, Admin, Connection, Exit, Failure, print};
use trefoil_store::Store;
use trefoil_telemetry::{LogFormat, start_logging};

/// One Neutron, Nova and Cinder API in front of several OpenStack clouds.
#[derive(Parser)]
#[command(name = "trefoil", version)]
enum Command {
    /// Write a configuration from clouds.yaml or the OS_* variables, and register pods
    Init(trefoil_operator::init::Arguments),
    /// Run the APIs and the jobs
    Serve(ConfigFile),
    /// Run the jobs alone
    Xjob(ConfigFile),
    #[command(flatten)]
    Operator(Box<trefoil_operator::Command>),
    /// Check Keystone, the database, the pods and their gateways, and say how to mend what fails
    Doctor(doctor::Arguments),
    /// Say why one port or server cannot reach another
    Trace(trace::Arguments),
    /// Print how the pods and their gateways differ from the top, and change nothing
    Audit(audit::Arguments),
    /// Show the main job at work, on simulated pods
    Demo(demo::Arguments),
    /// Manage the database
    #[command(subcommand)]
    Db(Db),
    /// Manage trefoil's entries in Keystone's catalog
    #[command(subcommand)]
    Catalog(catalog::Action),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
}

#[derive(Subcommand)]
enum Db {
    /// Create the schema, or bring it up to date
    Upgrade(ConfigFile),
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

/// An unoptimised build, as the demo is, can need more than the usual 2 MiB. What is not used
/// takes no memory.
const STACK_BYTES: usize = 8 << 20;

pub fn main() -> ExitCode {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.enable_all().thread_stack_size(STACK_BYTES).build();
    match runtime.map_err(Into::into).and_then(|it| it.block_on(run(Command::parse()))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trefoil: {error}");
            error.downcast_ref().map_or(Exit::Failed, |failure: &Failure| failure.exit).into()
        }
    }
}

async fn run(command: Command) -> Outcome {
    if !matches!(command, Command::Serve(_) | Command::Xjob(_)) {
        start_logging(LogFormat::Text, "warn");
    }
    match command {
        Command::Serve(file) => serve(load_and_log(&file)?).await,
        Command::Xjob(file) => run_jobs(load_and_log(&file)?).await,
        Command::Init(arguments) => init::run(arguments).await,
        Command::Operator(command) => {
            let config = command.connection().config.clone();
            Ok(command.run(|| service_user(config.as_deref())).await?)
        }
        Command::Completions { shell } => completions(shell),
        Command::Doctor(arguments) => doctor::run(arguments).await,
        Command::Trace(arguments) => trace::run(arguments).await,
        Command::Audit(arguments) => audit::run(arguments).await,
        Command::Demo(arguments) => demo::run(arguments).await,
        Command::Db(Db::Upgrade(file)) => upgrade(file.load()?).await,
        Command::Catalog(action) => catalog::run(action).await,
    }
}

/// A service logs as its configuration says, so it starts to only once that has been read.
fn load_and_log(file: &ConfigFile) -> Result<Config, ConfigError> {
    let config = file.load()?;
    start_logging(config.observability.log_format, "warn,trefoil=info");
    Ok(config)
}

async fn connect(connection: &Connection) -> Result<Admin, Failure> {
    connection.open(|| service_user(connection.config.as_deref())).await
}

fn service_user(config: Option<&std::path::Path>) -> Result<Account, Failure> {
    let Config { api, credentials, clients, .. } = Config::load(config).map_err(misconfigured)?;
    Ok(Account::service(&credentials, &clients, &api.region, &api.public_url_at(api.listen)))
}

fn misconfigured(error: ConfigError) -> Failure {
    Failure::new(Exit::Usage, error.to_string())
}

fn completions(shell: Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "trefoil", &mut script);
    Ok(print(String::from_utf8(script)?.trim_end())?)
}

/// Starts listening for SIGTERM and SIGINT at once. The future resolves when one has come.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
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
    let server = Server::without_apis(App::open(config, address).await?).await?;
    until_stopped(server, "running jobs").await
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
    Ok(print("The database is up to date.")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clap would hand one's value to the other, and panic if their types differ.
    #[test]
    fn no_option_has_the_name_of_a_common_one() {
        fn check(command: &clap::Command, mut common: Vec<clap::Id>) {
            for option in command.get_arguments() {
                assert!(!common.contains(option.get_id()), "{command}: {}", option.get_id());
                common.extend(option.is_global_set().then(|| option.get_id().clone()));
            }
            command.get_subcommands().for_each(|below| check(below, common.clone()));
        }
        check(&Command::command(), Vec::new());
    }
}
