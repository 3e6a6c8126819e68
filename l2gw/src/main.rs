//! `trefoil-l2gw`, the Linux gateway agent.

use std::{io::IsTerminal, process::ExitCode};

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use trefoil_l2gw::agent::{self, Installation, Service};

/// Joins a pod's tenant networks to other pods over VXLAN.
///
/// Run it as root, in the network namespace of a host that has Open vSwitch.
#[derive(Parser)]
#[command(name = "trefoil-l2gw", version)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    installation: Option<Installation>,
    #[command(flatten)]
    service: Option<Service>,
}

#[derive(Subcommand)]
enum Command {
    /// Removes all that a stopped agent has made: ports, devices, namespace and state
    Purge(Installation),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let outcome = match Cli::parse() {
        Cli { command: Some(Command::Purge(installation)), .. } => agent::purge(installation).await,
        Cli { installation: Some(installation), service: Some(service), .. } => {
            agent::run(installation, service).await
        }
        Cli { .. } => unreachable!("without a subcommand, clap requires both groups of options"),
    };
    if let Err(fault) = outcome {
        eprintln!("trefoil-l2gw: {fault}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
