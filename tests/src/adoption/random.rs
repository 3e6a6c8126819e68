//! Random estates of two projects, adopted while the pod and the database fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use trefoil_store::faults::{Access, Mishap};

use super::stack::external_network;
use super::{answers, assert_same};
use crate::harness::{Federation, User, id, request};

const STEPS: usize = 90;
/// Each doubles the pause before the job's next try.
const MISHAPS_PER_TURN: u8 = 3;

/// Tries random things in a pod, which refuses those that make no sense.
struct Builder<'a> {
    top: &'a Federation,
    region: &'a str,
    dice: StdRng,
}

impl Builder<'_> {
    async fn any(&mut self, user: &User, collection: &str) -> Value {
        let mut all = self.top.direct(user, self.region).list(collection).await;
        all.sort_by_key(|it| it["name"].to_string());
        all.choose(&mut self.dice).map_or(json!(crate::harness::NOBODY), |it| it["id"].clone())
    }

    async fn step(&mut self, number: usize, user: &User, other: &User) {
        let (pod, name) = (self.top.direct(user, self.region), format!("n{number:03}"));
        let [network, subnet, port, router, group, remote] = [
            self.any(user, "networks?router:external=false").await,
            self.any(user, "subnets").await,
            self.any(user, "ports").await,
            self.any(user, "routers").await,
            self.any(user, "security-groups").await,
            self.any(user, "security-groups").await,
        ];
        let (external, flip) =
            (external_network(self.top, self.region).await, self.dice.random_bool(0.5));
        let text = |id: &Value| id.as_str().unwrap().to_owned();
        let call = match self.dice.random_range(0..16) {
            0 | 1 => pod.try_create("networks", json!({"name": name, "description": "é", "port_security_enabled": !number.is_multiple_of(5)})),
            2 | 3 => pod.try_create("subnets", json!({
                "name": name, "network_id": network, "cidr": format!("10.{number}.0.0/28"), "ip_version": 4, "enable_dhcp": flip,
                "host_routes": [{"destination": "192.0.2.0/24", "nexthop": format!("10.{number}.0.9")}],
            })),
            4 => pod.try_create("subnets", json!({
                "name": name, "network_id": network, "cidr": format!("fd00:{number}::/64"), "ip_version": 6,
                "ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac",
            })),
            5 => pod.try_create("ports", json!({
                "name": name, "network_id": network, "admin_state_up": flip, "security_groups": [group],
                "allowed_address_pairs": [{"ip_address": "198.51.100.0/24"}],
                "extra_dhcp_opts": [{"opt_name": "tftp-server", "opt_value": "boot"}],
            })),
            6 => pod.try_create("ports", json!({"name": name, "network_id": network, "device_owner": "compute:mine", "device_id": "mine"})),
            7 => pod.try_create("security-groups", json!({"name": name})),
            8 => {
                let remote = if flip { ("remote_group_id", remote) } else { ("remote_ip_prefix", json!("0.0.0.0/0")) };
                let protocol = ["tcp", "6", "icmp"].choose(&mut self.dice);
                pod.try_create("security-group-rules", json!({"security_group_id": group, "direction": "ingress", "protocol": protocol, remote.0: remote.1}))
            }
            9 => pod.try_create("routers", json!({"name": name, "external_gateway_info": flip.then(|| json!({"network_id": external}))})),
            10 | 11 => {
                let what = if number.is_multiple_of(4) { json!({"port_id": port}) } else { json!({"subnet_id": subnet}) };
                pod.put(&pod.neutron(&format!("routers/{}/add_router_interface", text(&router))), what)
            }
            12 => pod.try_create("floatingips", json!({"floating_network_id": external, "port_id": flip.then_some(port)})),
            13 => pod.try_create("rbac-policies", json!({"object_type": "network", "object_id": network, "action": "access_as_shared", "target_tenant": other.project_id})),
            14 => pod.put(&pod.neutron(&format!("ports/{}/tags", text(&port))), json!({"tags": [name]})),
            _ => user.at(self.top.sim.pod(self.region).nova().url()).post("/v2.1/servers", request(json!({"networks": [{"uuid": network}]}))),
        };
        let reply = call.await;
        assert!(reply.status < 500, "{}", reply.body);
    }
}

async fn check(seed: u64) {
    eprintln!("seed {seed}");
    let top =
        Federation::start_with(3, |it| it.jobs.lease = std::time::Duration::from_secs(3)).await;
    let (region, users) = (["Pod1", "Pod2", "Pod3"][seed as usize % 3], [top.demo(), top.alt()]);
    let mut builder = Builder { top: &top, region, dice: StdRng::seed_from_u64(seed) };
    for number in 1..=STEPS {
        let first = usize::from(builder.dice.random_bool(0.4));
        builder.step(number, &users[first], &users[1 - first]).await;
    }
    let mut before = Vec::new();
    for user in &users {
        before.push(answers(&top.direct(user, region)).await);
    }
    top.settle().await;
    let (pod, writes) = (top.sim.pod(region), top.calls_that_change());
    pod.set_page_size(7);

    // Two projects that use each other's networks take another turn.
    let mishaps_left = Arc::new(AtomicU8::new(0));
    let left = mishaps_left.clone();
    top.app().store.set_fate(move |access| {
        let mishap = *[Mishap::Outage, Mishap::LoseReply].choose(&mut rand::rng())?;
        let take =
            || left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(1));
        (access == Access::Commit && rand::random_bool(0.03) && take().is_ok()).then_some(mishap)
    });
    let mut adoptions = [Value::Null, Value::Null];
    for turn in 0..5 {
        let at = turn % 2;
        if adoptions[at]["state"] != "adopted" {
            pod.neutron()
                .fail_next(["GET /ports", "GET /subnets", "GET /security-groups"][turn % 3]);
            let path = format!(
                "/admin/v1.0/adoptions/{}",
                id(&top.ask_to_adopt(&users[at], region, false).await)
            );
            mishaps_left.store(MISHAPS_PER_TURN, Ordering::Relaxed);
            adoptions[at] = top.ended(&path).await.unwrap();
            mishaps_left.store(0, Ordering::Relaxed);
        }
    }
    pod.neutron().heal();
    pod.set_page_size(1000);

    for ((user, before), adoption) in users.iter().zip(&before).zip(&adoptions) {
        assert_eq!(
            (&adoption["state"], super::obstacles(adoption)),
            (&json!("adopted"), String::new())
        );
        assert_same(before, &answers(user).await, &[]);
    }
    top.assert_in_sync().await;
    assert_eq!(top.calls_that_change(), writes);
}

/// `TREFOIL_TEST_SEEDS` is how many to try.
#[tokio::test]
async fn every_answer_is_as_before_and_the_pod_gets_no_write() {
    let seeds = std::env::var("TREFOIL_TEST_SEEDS").map_or(3, |it| it.parse().unwrap());
    for seed in 0..seeds {
        check(seed).await;
    }
}
