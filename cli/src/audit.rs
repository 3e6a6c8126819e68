//! `trefoil audit`

use clap::Args;
use trefoil_gateway::App;
use trefoil_operator::{Exit, Failure, print, print_json, printable};
use trefoil_xjob::Difference;

use crate::{ConfigFile, Outcome, misconfigured};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(Arguments { file, json }: Arguments) -> Outcome {
    let config = file.load().map_err(misconfigured)?;
    let differences = App::for_audit(config).await?.jobs.audit().await?;
    if json {
        print_json(&differences)?;
    } else if differences.is_empty() {
        print("The pods and their gateways are as the top wants them.")?;
    } else {
        for Difference { region, subject, finding } in &differences {
            print(printable(&format!("{region}: {subject}: {finding}")))?;
        }
    }
    match differences.len() {
        0 => Ok(()),
        count => Err(Failure::new(Exit::Findings, format!("differences found: {count}")).into()),
    }
}
