//! Serves simulated agents for benchmarks, until its standard input ends. It prints their URLs.

use std::error::Error;

use trefoil_l2gw::agent::SimulatedAgent;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [count, credential] = &arguments[..] else {
        return Err("usage: simulated_agents COUNT CREDENTIAL".into());
    };
    let mut agents = Vec::new();
    for _ in 0..count.parse()? {
        let agent = SimulatedAgent::start(credential).await?;
        println!("{}", agent.url());
        agents.push(agent);
    }
    tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await??;
    Ok(())
}
