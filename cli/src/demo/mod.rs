//! `trefoil demo`: the real gateway and jobs, in front of simulated pods.
//!
//! The [`story`] acts only through the public HTTP API. What it prints it has read back and
//! checked, so a demo that ends well has shown that the parts work together.

mod client;
mod directory;
mod narration;
mod old_project;
mod stage;
mod story;
mod tables;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use clap::value_parser;
use directory::Directory;
use narration::{heading, say};
use stage::Stage;
use story::Story;
use tokio::net::TcpListener;
use trefoil_gateway::CONSOLE_PREFIX;
use trefoil_podsim::PASSWORD;

use crate::stop_signal;

const USUAL_PORT: u16 = 19999;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Leave the network and servers in place, write DIR/clouds.yaml, and serve until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Where the database and clouds.yaml go [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// How many pods to simulate, from 2 to 8
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(2..=8))]
    pods: u8,
    /// The gateway's port on 127.0.0.1 [default: with --keep 19999 if it is free, or else any]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
}

pub(crate) async fn run(arguments: Arguments) -> Outcome {
    let mut stop = std::pin::pin!(stop_signal()?);
    let listener = listen(&arguments).await?;
    let directory = Directory::open(arguments.dir.as_deref())?;
    let stage = Stage::start(arguments.pods, &directory, listener).await?;
    let outcome = tokio::select! {
        told = tell(&stage, &directory, arguments.keep) => told,
        () = &mut stop => Err("interrupted".into()),
    };
    if arguments.keep && outcome.is_ok() {
        stop.await;
    }
    stage.stop().await;
    outcome
}

async fn listen(arguments: &Arguments) -> Outcome<TcpListener> {
    let bind = async |port| {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        bound.map_err(|error| format!("cannot listen on 127.0.0.1:{port}: {error}").into())
    };
    match arguments.port {
        Some(port) => bind(port).await,
        None if arguments.keep
            && let Ok(usual) = bind(USUAL_PORT).await =>
        {
            Ok(usual)
        }
        None => bind(0).await,
    }
}

async fn tell(stage: &Stage, directory: &Directory, keep: bool) -> Outcome {
    heading(&format!("Trefoil: one tenant network across {} OpenStack clouds", stage.sites.len()));
    say("The clouds (\"pods\") and their Keystone are SIMULATED: no server runs, no packet moves.");
    say("Real: trefoil's APIs, jobs and SQLite database, and each L2 gateway agent, which keeps");
    say(&format!("its tables in memory here. Each step calls the API at {}.", stage.url()));

    let story = Story::stretch_a_network(stage).await?;
    if keep {
        invite(stage, &directory.write_clouds(&stage.sim.auth_url(), stage.region())?);
    } else {
        story.delete_everything().await?;
        old_project::adopt_and_release(stage).await?;
        heading("Done");
        say("To try it with the `openstack` command, run `trefoil demo --keep`.");
    }
    Ok(())
}

fn invite(stage: &Stage, clouds: &Path) {
    let quoted = clouds.display().to_string().replace('\'', r"'\''");
    heading(&format!("Serving at {} until Ctrl-C", stage.url()));
    let console = format!("{}{}", stage.url(), CONSOLE_PREFIX);
    say(&format!("The console is at {console} (user admin, password {PASSWORD}, project admin)."));
    say("");
    say("In another terminal, with python-openstackclient installed:");
    say("");
    say(&format!("export OS_CLIENT_CONFIG_FILE='{quoted}' OS_CLOUD=demo"));
    say("openstack server list");
    say("openstack server create --flavor 1 --image tiny --network blue \\");
    say("    --availability-zone az2 --wait another");
    say("openstack --os-cloud admin network segment list --long");
}
