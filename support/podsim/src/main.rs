//! Serves simulated pods for benchmarks, until its standard input ends.
//!
//! It prints Keystone's URL. Each line that it then reads sets how many milliseconds Nova takes to
//! answer, and is answered with the number of calls that the pods have had since the last one.
//! A line with a port's id and a number adds that many like it to the first pod.

use std::error::Error;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use trefoil_podsim::{Mishap, Sim};

const TENANTS: usize = 8;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let pods = std::env::args().nth(1).and_then(|count| count.parse().ok());
    let sim = Sim::start(pods.ok_or("usage: trefoil-podsim PODS")?).await?;
    for name in (0..TENANTS).map(|number| format!("bench{number}")) {
        sim.add_user(&name, &name, &["member"]);
    }
    println!("{}", sim.auth_url());

    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        if let Some((port, count)) = line.split_once(' ') {
            sim.pods()[0].multiply_port(port, count.parse()?);
            println!();
            continue;
        }
        let (request, mut calls) = (Duration::from_millis(line.parse()?), 0);
        let delay = Mishap::Delay { request, reply: Duration::ZERO };
        for pod in sim.pods() {
            pod.nova().set_fate(move |_| (!request.is_zero()).then_some(delay));
            for service in [pod.neutron(), pod.nova(), pod.cinder(), pod.placement()] {
                calls += service.count("*");
                service.forget_calls();
            }
        }
        println!("{calls}");
    }
    Ok(())
}
