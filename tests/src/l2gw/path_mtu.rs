//! The agent's measurement of the way to another gateway.

use trefoil_l2gw::agent::SimulatedAgent;
use trefoil_l2gw_drivers::{Drivers, Error, PathMtu};

use super::{ip, wan::Wan};
use crate::harness::AGENT_CREDENTIAL;

#[tokio::test]
async fn probes_need_the_credential_and_an_address_that_a_tunnel_could_have() {
    // It sends no packets, whatever it is asked.
    let agent = SimulatedAgent::start(AGENT_CREDENTIAL).await.unwrap();
    let (own, peer) = (ip("192.0.2.1"), ip("192.0.2.2"));
    assert_eq!(agent.driver().path_mtu(own, peer).await, Ok(PathMtu::NotMeasured));

    for target in ["127.0.0.1", "0.0.0.0", "2001:db8::2"] {
        let refusal = agent.driver().path_mtu(own, ip(target)).await;
        assert!(matches!(refusal, Err(Error::Permanent(_))), "{target}: {refusal:?}");
    }
    let drivers = Drivers::new(std::time::Duration::from_secs(30));
    let wrong = format!("not-{AGENT_CREDENTIAL}").into();
    let stranger = drivers.connect("linux", &agent.url(), &wrong).unwrap();
    assert!(stranger.path_mtu(own, peer).await.unwrap_err().to_string().contains("credential"));
}

#[tokio::test]
#[ignore = "needs root"]
async fn the_largest_packet_that_passes_is_found_to_the_byte() {
    let wan = Wan::unlinked(2).await;
    let (near, far) = (&wan.sites[0], &wan.sites[1]);
    let measure = async |from, to| near.gateway.path_mtu(ip(from), ip(to)).await;
    let both = async || {
        let (v4, v6) = (measure("192.0.2.1", "192.0.2.2"), measure("2001:db8::1", "2001:db8::2"));
        <[_; 2]>::from(tokio::join!(v4, v6)).map(Result::unwrap)
    };
    near.wait_for("ip netns exec $HOST ping -c1 -W1 2001:db8::2").await;
    assert_eq!(both().await, [PathMtu::Bytes(1500); 2]);

    // As behind a link that drops large packets and tells nobody.
    far.run(
        "ip netns exec $HOST nft 'table inet narrow { chain narrow {
            type filter hook prerouting priority -500; meta length > 1377 meta l4proto { icmp, ipv6-icmp } drop; }; }'",
    );
    assert_eq!(both().await, [PathMtu::Bytes(1377); 2]);

    near.run("ip -n $HOST link set wan mtu 1300");
    assert_eq!(both().await, [PathMtu::Bytes(1300); 2]);

    assert_eq!(measure("192.0.2.1", "192.0.2.9").await, Ok(PathMtu::Silent));
    let refusal = measure("192.0.2.9", "192.0.2.2").await.unwrap_err();
    assert!(refusal.to_string().contains("not an address of this host"), "{refusal}");
}
