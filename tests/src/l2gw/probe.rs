//! The agent's probe: where its frames are seen, and that it goes with its network.

use nix::sys::signal::Signal;
use trefoil_l2gw_protocol::{Mac, ProbeFrame, ProbePort};
use uuid::Uuid;

use super::{
    api::{BLUE, RED, agent, wanted},
    site::{IN_VLAN, MTU, PURGE, Site},
    wan::{NETWORK, Wan},
};

fn port(number: u8) -> ProbePort {
    ProbePort {
        port_id: Uuid::from_u128(100 + u128::from(number)),
        port_mac: Mac([2, 0, 0, 0, 2, number]),
    }
}

async fn with_probes() -> Wan {
    let wan = Wan::stretched(2).await;
    for site in &wan.sites {
        for _ in 0..2 {
            assert_eq!(site.gateway.plug_probe(NETWORK, port(site.number)).await, Ok(true));
        }
        assert!(!site.gateway.probe(NETWORK, &[]).await.unwrap().wired);
        site.run(&format!("ovs-vsctl --timeout=60 set port tfop5000 {IN_VLAN}"));
        assert!(site.gateway.probe(NETWORK, &[]).await.unwrap().wired);
    }
    wan
}

/// Sends the frame from the first site until it has passed so many places on its way, and then
/// expects it at no later one.
async fn passes(sites: &[Site], frame: ProbeFrame, places: usize) {
    let expected: Vec<_> = (0..5).map(|place| place < places).collect();
    let way = async || {
        let near = sites[0].gateway.probe(NETWORK, &[frame]).await.unwrap();
        let far = sites[1].gateway.probe(NETWORK, &[]).await.unwrap();
        assert!(!near.at_probe.contains(&frame.id), "the sender heard itself");
        let all = [near.at_port, near.at_tunnel, far.at_tunnel, far.at_port, far.at_probe];
        Vec::from_iter(all.iter().map(|seen| seen.contains(&frame.id)))
    };
    for _ in 0..3 {
        sites[0]
            .eventually(&format!("{frame:?} passes {places}"), async || way().await == expected)
            .await;
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_frame_is_seen_as_far_as_it_gets() {
    let wan = with_probes().await;
    let far = &wan.sites[1];
    let small = |id| ProbeFrame { id, to: Mac::BROADCAST, size: ProbeFrame::SMALLEST };
    let full = |id| ProbeFrame { id, to: port(2).port_mac, size: MTU as u16 };
    passes(&wan.sites, small(1), 5).await;
    passes(&wan.sites, full(2), 5).await;

    far.run(
        "ip netns exec $HOST nft 'table ip narrow { chain input {
            type filter hook input priority 0; ip length > 1300 drop; }; }'",
    );
    passes(&wan.sites, full(3), 2).await;
    passes(&wan.sites, small(4), 5).await;

    // The switch forgets the flows that it has cached only some time after a change.
    far.run("ovs-vsctl set port tfop5000 tag=2; ovs-appctl -t $PWD/ovs-vswitchd.*.ctl revalidator/purge");
    passes(&wan.sites, small(5), 4).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_probe_goes_with_its_network_even_after_a_crash_or_with_a_purge() {
    let mut wan = with_probes().await;
    let [withdrawn, purged] = &mut wan.sites[..] else { unreachable!() };

    withdrawn.stop_agent(Signal::SIGKILL);
    withdrawn.start_agent().await;
    let error = withdrawn.gateway.probe(NETWORK, &[]).await.unwrap_err();
    assert!(error.to_string().contains("has no probe"), "{error}");
    withdrawn.gateway.withdraw(NETWORK, 1).await.unwrap();
    purged.stop_agent(Signal::SIGTERM);
    purged.run(PURGE);

    for site in &wan.sites {
        assert!(!site.run("ip -n $HOST link; ovs-vsctl list interface").contains("tfo"));
    }
}

#[tokio::test]
async fn a_wrong_request_is_refused_by_name() {
    let agent = agent().await;
    let gateway = agent.driver();
    gateway.apply(BLUE, &wanted(1)).await.unwrap();
    let frame = |size| ProbeFrame { id: 1, to: Mac::BROADCAST, size };
    let plug = async |network, port| gateway.plug_probe(network, port).await.unwrap_err();
    let send = async |frames: &[ProbeFrame]| gateway.probe(BLUE, frames).await.unwrap_err();

    for (error, cause) in [
        (plug(RED, port(1)).await, "is not held"),
        (plug(BLUE, ProbePort { port_mac: Mac::BROADCAST, ..port(1) }).await, "port_mac"),
        (plug(BLUE, ProbePort { port_id: wanted(1).port_id, ..port(1) }).await, "own port"),
        (send(&[frame(45)]).await, "size: 45"),
        (send(&[frame(1443)]).await, "size: 1443"),
        (send(&[frame(46); 501]).await, "at most 500"),
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(gateway.plug_probe(BLUE, port(1)).await, Ok(false));
}
