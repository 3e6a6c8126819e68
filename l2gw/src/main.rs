//! `trefoil-l2gw`, the Linux gateway agent.

mod config_file;

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use trefoil_l2gw::agent::{self, Installation, Service, WireGuard};
use trefoil_telemetry::{LogFormat, start_logging};

/// Joins a pod's tenant networks to other pods over VXLAN in WireGuard.
///
/// Run it as root, in the network namespace of a host that has Open vSwitch.
#[derive(Parser)]
#[command(name = "trefoil-l2gw", version)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// A TOML file whose keys are these options. The command line overrides it
    #[arg(long = "config", value_name = "FILE", global = true)]
    _config: Option<PathBuf>,
    #[command(flatten)]
    installation: Option<Installation>,
    #[command(flatten)]
    service: Service,
    /// How to write the log: text or json
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "TREFOIL_LOG__FORMAT")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Removes all that a stopped agent has made: ports, devices, namespace and state
    Purge(Installation),
    /// Prints a script that completes these options in a shell
    Completions { shell: Shell },
    /// The process that the agent starts on a kernel without WireGuard
    #[command(hide = true)]
    Wireguard(WireGuard),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = match config_file::expand(&Cli::command(), env::args_os().collect()) {
        Ok(arguments) => Cli::parse_from(arguments),
        Err(fault) => {
            eprintln!("trefoil-l2gw: {fault}");
            // As for a wrong argument.
            return ExitCode::from(2);
        }
    };
    // boringtun reports every handshake that a silent peer misses.
    start_logging(cli.log_format, "info,boringtun=off");
    let outcome = match cli {
        Cli { command: Some(Command::Purge(installation)), .. } => agent::purge(installation).await,
        Cli { command: Some(Command::Wireguard(arguments)), .. } => agent::run_wireguard(arguments),
        Cli { command: Some(Command::Completions { shell }), .. } => {
            // Writing straight to a pipe that has been closed would panic.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "trefoil-l2gw", &mut script);
            return io::stdout()
                .write_all(&script)
                .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        Cli { installation: Some(installation), service, .. } => {
            agent::run(installation, service).await
        }
        Cli { .. } => unreachable!("without a subcommand, clap requires the installation"),
    };
    if let Err(fault) = outcome {
        eprintln!("trefoil-l2gw: {fault}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
