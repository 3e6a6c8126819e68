//! Changing a few MACs, and what the agent keeps of that on disk.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;

use trefoil_l2gw_drivers::Error;
use trefoil_l2gw_protocol::{Amendment, Mac, RemoteMac, Wanted};

use super::api::{BLUE, RED, agent, agent_in, wanted};
use super::ip;

fn remote(host: u8, address: u8) -> RemoteMac {
    let ips = [[10, 0, 0, address].into()].into();
    RemoteMac { mac: Mac([0xfa, 0x16, 0x3e, 0, 0, host]), ips, peer: ip("192.0.2.3") }
}

fn setting(after: u64, set: &[RemoteMac]) -> Amendment {
    Amendment { after, generation: after + 1, set: set.into(), ..Amendment::default() }
}

/// What turns the MACs of `earlier` into those of `later`.
pub(super) fn between(earlier: &Wanted, later: &Wanted) -> Amendment {
    let macs =
        |it: &Wanted| &BTreeSet::from_iter(it.remote_macs.iter().map(|it| it.mac)) | &it.local_macs;
    let set = later.remote_macs.iter().filter(|it| !earlier.remote_macs.contains(it));
    Amendment {
        after: earlier.generation,
        generation: later.generation,
        set: set.cloned().collect(),
        set_local: &later.local_macs - &earlier.local_macs,
        remove: macs(earlier).difference(&macs(later)).copied().collect(),
    }
}

fn file(dir: &Path, ending: &str) -> std::path::PathBuf {
    dir.join(format!("networks/{BLUE}.{ending}"))
}

#[tokio::test]
async fn amendments_end_where_the_whole_state_would() {
    let (amended, replaced) = (agent().await, agent().await);
    let mut before = wanted(1);
    amended.driver().apply(BLUE, &before).await.unwrap();

    for (remote_macs, locals) in [
        (vec![remote(2, 2), remote(3, 3)], vec![4]),
        (vec![remote(2, 3), remote(3, 2)], vec![4]),
        (vec![remote(3, 2), remote(4, 3)], vec![2]),
        (vec![remote(3, 2), remote(4, 3)], vec![2, 5]),
        (vec![], vec![]),
    ] {
        let local_macs = locals.into_iter().map(|host| remote(host, 0).mac).collect();
        let after = Wanted { remote_macs, local_macs, ..wanted(before.generation + 1) };
        let amendment = between(&before, &after);
        for _repeated in 0..2 {
            assert_eq!(amended.driver().amend(BLUE, &amendment).await, Ok(true));
        }
        let whole = replaced.driver().apply(BLUE, &after).await.unwrap();
        assert_eq!(amended.driver().observe(BLUE).await, Ok(Some(whole)));
        before = after;
    }
}

#[tokio::test]
async fn an_amendment_that_does_not_fit_changes_nothing() {
    let agent = agent().await;
    let gateway = agent.driver();
    let before = gateway.apply(BLUE, &wanted(5)).await.unwrap();
    let new = [remote(3, 3)];

    assert_eq!(gateway.amend(RED, &setting(5, &new)).await, Ok(false));
    assert_eq!(gateway.amend(BLUE, &setting(6, &new)).await, Ok(false));
    assert_eq!(gateway.amend(BLUE, &setting(3, &new)).await, Err(Error::Stale { generation: 5 }));
    for (amendment, cause) in [
        (Amendment { generation: 5, ..setting(5, &new) }, "greater than"),
        (Amendment { remove: vec![new[0].mac], ..setting(5, &new) }, "also to be removed"),
        (Amendment { set_local: [new[0].mac].into(), ..setting(5, &new) }, "also in another pod"),
        (Amendment { set_local: [Mac([0xff; 6])].into(), ..setting(5, &new) }, "not a unicast"),
        (setting(5, &[remote(3, 2)]), "10.0.0.2 belongs to two MACs"),
        (setting(5, &[remote(3, 3), remote(3, 4)]), "listed twice"),
        (setting(5, &[RemoteMac { peer: ip("192.0.2.9"), ..remote(3, 3) }]), "not a peer"),
    ] {
        let refusal = gateway.amend(BLUE, &amendment).await;
        assert!(
            matches!(&refusal, Err(Error::Permanent(why)) if why.contains(cause)),
            "{refusal:?}"
        );
    }

    assert_eq!(gateway.observe(BLUE).await, Ok(Some(before)));
}

#[tokio::test]
async fn amendments_survive_a_crash_and_do_not_pile_up() {
    let dir = tempfile::tempdir().unwrap();
    let agent = agent_in(dir.path()).await.unwrap();
    let gateway = agent.driver();
    gateway.apply(BLUE, &wanted(1)).await.unwrap();
    let whole = fs::read(file(dir.path(), "json")).unwrap();

    for after in 1..=105 {
        let amendment = setting(after, &[remote(3, after as u8 + 10)]);
        assert_eq!(gateway.amend(BLUE, &amendment).await, Ok(true));
        assert_eq!(fs::read(file(dir.path(), "json")).unwrap() == whole, after <= 100);
    }
    let before = gateway.observe(BLUE).await;
    agent.stop().await.unwrap();
    let journal = fs::read_to_string(file(dir.path(), "log")).unwrap();
    assert_eq!(journal.lines().count(), 5);

    // The second time, it is as if the crash had come just after the journal was folded in.
    for rest in ["{\"after\":106,\"gener", &journal] {
        let log = fs::File::options().create(true).append(true).open(file(dir.path(), "log"));
        log.unwrap().write_all(rest.as_bytes()).unwrap();
        let agent = agent_in(dir.path()).await.unwrap();
        assert_eq!(agent.driver().observe(BLUE).await, before);
        agent.stop().await.unwrap();
    }
}
