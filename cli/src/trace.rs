//! `trefoil trace`

use clap::{Args, value_parser};
use trefoil_diagnosis::Status;
use trefoil_diagnosis::trace::{Trace, Verdict};
use trefoil_operator::{Connection, Exit, Failure, print, print_json, printable};

use crate::findings::{count, table};
use crate::{Outcome, connect};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The sender, by name or id
    #[arg(value_name = "PORT_OR_SERVER")]
    from: String,
    /// The receiver, by name or id
    #[arg(value_name = "PORT_OR_SERVER")]
    to: String,
    /// [default: icmp, which is an echo request; tcp with --port]
    #[arg(long, ignore_case = true, value_parser = ["icmp", "tcp", "udp", "sctp"])]
    protocol: Option<String>,
    /// The receiver's port number
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// [default: the one with the more direct way, or else 4]
    #[arg(long, value_name = "VERSION", value_parser = ["4", "6"])]
    ip_version: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(arguments: Arguments) -> Outcome {
    let Arguments { from, to, protocol, port, ip_version, connection } = arguments;
    let given = [
        ("from", Some(from)),
        ("to", Some(to)),
        ("protocol", protocol),
        ("port", port.map(|port| port.to_string())),
        ("ip_version", ip_version),
    ];
    let query: Vec<_> = given.iter().filter_map(|(key, it)| Some((*key, it.as_deref()?))).collect();
    let mut answer = connect(&connection).await?.get(&["trace"], &query).await?;
    let trace: Trace =
        serde_json::from_value(answer.get_mut("trace").map(std::mem::take).unwrap_or_default())
            .map_err(|error| format!("the answer is not a trace: {error}"))?;

    if connection.json {
        print_json(&trace)?;
    } else {
        print(format!("{}\n\n{}\n", printable(&trace.flow), table(&trace.steps)))?;
    }
    let (exit, conclusion) = match (trace.verdict, trace.steps.last()) {
        (Verdict::Open, _) if connection.json => return Ok(()),
        (Verdict::Open, _) => {
            return Ok(print(
                "The way is open. If packets are still lost, look inside the servers.",
            )?);
        }
        (Verdict::Blocked, Some(last)) => {
            (Exit::Findings, format!("blocked at {}: {}", last.subject, last.finding))
        }
        _ => {
            let unchecked = count(&trace.steps, Status::Unchecked);
            (
                Exit::Failed,
                format!("cannot tell: nothing was found missing; steps not checked: {unchecked}"),
            )
        }
    };
    Err(Failure::new(exit, conclusion).into())
}
