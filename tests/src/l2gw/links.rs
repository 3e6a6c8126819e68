//! The agent's links, without root.

use std::{collections::BTreeMap, net::IpAddr, path::Path, process::Command};

use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::{LinkState, PublicKey, WantedLink, WantedLinks, WireGuardPeer};

use super::{
    api::{BLUE, agent, agent_in, wanted},
    ip,
    site::succeed,
};

fn encrypted(number: u8) -> (IpAddr, WantedLink) {
    let address = IpAddr::from([192, 0, 2, number]);
    let peer =
        WireGuardPeer { public_key: PublicKey([number; 32]), endpoint: (address, 9798).into() };
    (address, WantedLink::Encrypted(peer))
}

fn links(generation: u64, peers: impl Into<BTreeMap<IpAddr, WantedLink>>) -> WantedLinks {
    WantedLinks { generation, tunnel_ip: ip("192.0.2.1"), peers: peers.into() }
}

async fn states(agent: &SimulatedAgent) -> Vec<LinkState> {
    agent.driver().links().await.unwrap().peers.values().map(|link| link.state).collect()
}

#[tokio::test]
async fn the_key_and_the_links_outlast_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let first = agent_in(dir.path()).await.unwrap();
    first.driver().rotate_key().await.unwrap();
    let wanted = links(1, [encrypted(2), (ip("192.0.2.3"), WantedLink::Clear)]);
    let before = first.driver().set_links(&wanted).await.unwrap();
    first.stop().await.unwrap();

    let second = agent_in(dir.path()).await.unwrap();

    assert_eq!(second.driver().links().await.unwrap(), before);
    assert_eq!(states(&second).await, [LinkState::Encrypted, LinkState::Clear]);
}

#[tokio::test]
async fn a_peer_that_the_top_has_forgotten_stays_only_while_a_network_uses_it() {
    let agent = agent().await;
    let driver = agent.driver();
    driver.set_links(&links(1, [2, 3, 4].map(encrypted))).await.unwrap();
    driver.apply(BLUE, &wanted(1)).await.unwrap();

    let seen = driver.set_links(&links(2, [(ip("192.0.2.2"), WantedLink::Keyless)])).await.unwrap();

    let endpoints = Vec::from_iter(seen.peers.values().map(|link| link.endpoint.unwrap().ip()));
    assert_eq!(endpoints, [ip("192.0.2.2"), ip("192.0.2.3")]);
}

#[tokio::test]
async fn links_that_could_not_work_and_late_calls_are_refused() {
    let agent = agent().await;
    let own = agent.driver().set_links(&links(5, [])).await.unwrap().public_key;
    let with = |public_key, endpoint: &str| {
        let peer = WireGuardPeer { public_key, endpoint: endpoint.parse().unwrap() };
        links(5, [(ip("192.0.2.2"), WantedLink::Encrypted(peer))])
    };
    for (wanted, word) in [
        (links(5, [encrypted(1)]), "peers"),
        (links(5, [(ip("2001:db8::2"), WantedLink::Clear)]), "peers"),
        (with(own, "192.0.2.2:1"), "public_key"),
        (with(PublicKey([2; 32]), "192.0.2.2:0"), "endpoint"),
        (with(PublicKey([2; 32]), "[2001:db8::2]:1"), "endpoint"),
    ] {
        let refusal = agent.driver().set_links(&wanted).await;
        assert!(
            matches!(&refusal, Err(Error::Permanent(why)) if why.contains(word)),
            "{refusal:?}"
        );
    }
    assert_eq!(agent.driver().set_links(&links(4, [])).await, Err(Error::Stale { generation: 5 }));
}

#[tokio::test]
async fn a_released_agents_links_stay_clear_until_the_top_has_them_encrypted() {
    let (dir, released) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
    succeed(
        Command::new("cp").arg("-rT").arg(released.join("fixtures/654d151/agent")).arg(dir.path()),
    );
    let agent = agent_in(dir.path()).await.unwrap();
    let mut peers = agent.driver().links().await.unwrap().peers;
    assert!(!peers.is_empty() && peers.values().all(|link| link.state == LinkState::Clear));

    let (peer, _) = peers.pop_first().unwrap();
    let wanted =
        WantedLinks { tunnel_ip: ip("192.0.2.99"), ..links(1, [(peer, WantedLink::Keyless)]) };
    agent.driver().set_links(&wanted).await.unwrap();

    assert_eq!(states(&agent).await[0], LinkState::StillClear);
}
