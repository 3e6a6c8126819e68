//! `trefoil audit`

use std::io::{self, Write};

use clap::Args;
use trefoil_xjob::Difference;

use super::{ConfigFile, Outcome};
use crate::App;

/// The exit status of an audit that has findings. 1 is any other failure, and 2 a wrong argument.
pub(super) const DIFFERS: u8 = 3;

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("differences found: {0}")]
pub(super) struct Differs(usize);

pub(super) async fn run(Arguments { file, json }: Arguments) -> Outcome {
    let differences = App::for_audit(file.load()?).await?.jobs.audit().await?;
    let mut out = io::stdout().lock();
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&differences)?)?;
    } else if differences.is_empty() {
        writeln!(out, "The pods and their gateways are as the top wants them.")?;
    } else {
        for Difference { region, subject, finding } in &differences {
            writeln!(out, "{region}: {subject}: {finding}")?;
        }
    }
    if differences.is_empty() { Ok(()) } else { Err(Differs(differences.len()).into()) }
}
