//! Two servers on one network.

use serde_json::{Value, json};
use trefoil_l2gw_protocol::Wanted;

use super::{assert_blocked, assert_lines, assert_open, last_step, lines};
use crate::harness::{Federation, eventually, id, inside, merged};

const PING: &str = "web&to=db";

struct Pair {
    top: Federation,
    network: String,
    web: String,
    db: String,
}

impl Pair {
    /// `web` is in Pod1 and `db` in Pod2, both in the default group.
    async fn start() -> Self {
        let top = Federation::start(2).await;
        let network = top.demo().network("10.0.0.0/24").await;
        let subnet = json!({"network_id": network, "cidr": "fd00::/64", "ip_version": 6});
        top.demo().create("subnets", subnet).await;
        let web = top.server_called("web", &network, "az1").await;
        let db = top.server_called("db", &network, "az2").await;
        Self { top, network, web, db }
    }

    async fn port_of(&self, server: &str) -> String {
        id(&self.top.demo().list(&format!("ports?device_id={server}")).await[0]).into()
    }

    /// Puts `db` into a new group alone, and returns that.
    async fn guard_db(&self) -> String {
        let demo = self.top.demo();
        let group = id(&demo.create("security-groups", json!({"name": "guard"})).await).to_owned();
        demo.update("ports", &self.port_of(&self.db).await, json!({"security_groups": [group]}))
            .await;
        self.top.settle().await;
        group
    }
}

#[tokio::test]
async fn an_open_way_is_walked_layer_by_layer_and_nothing_is_changed() {
    let pair = Pair::start().await;
    let top = &pair.top;
    let changes = top.calls_that_change();

    let trace = top.trace(PING).await;

    assert_open(&trace);
    let steps = lines(&trace["steps"], "ok");
    let mut layers: Vec<_> = steps.iter().map(|step| step.split(':').next().unwrap()).collect();
    layers.dedup();
    assert_eq!(layers, ["intent", "copies", "groups", "gateways"]);
    assert_eq!(steps.iter().filter(|step| step.contains("has the remote MAC")).count(), 2);

    let by_ids = format!("{}&to={}", pair.web, pair.port_of(&pair.db).await);
    let trace = top.trace(&format!("{by_ids}&ip_version=6&protocol=UDP&port=53")).await;
    assert_open(&trace);
    assert!(trace["flow"].as_str().unwrap().starts_with("UDP port 53 from server web (fd00::"));
    assert_eq!(top.calls_that_change(), changes);
}

#[tokio::test]
async fn what_the_tenant_has_not_asked_for_is_named() {
    let pair = Pair::start().await;
    let (top, demo) = (&pair.top, pair.top.demo());
    demo.create("ports", json!({"name": "spare", "network_id": pair.network})).await;
    assert_blocked(&top.trace("web&to=spare").await, "intent: port spare: no server has the port");

    let bare = demo.nova().boot(inside("az1")).await;
    assert_blocked(&top.trace(&format!("web&to={bare}")).await, "intent: server vm: has no port");

    top.server_called("twin", &demo.network("10.0.0.0/24").await, "az1").await;
    assert_blocked(&top.trace("db&to=twin").await, "intent: *has the same prefix");
    assert_blocked(&top.trace("db&to=twin&ip_version=6").await, "server twin: has no IPv6 address");

    demo.nova().act(&pair.db, json!({"os-stop": null})).await.expect(202);
    let trace = top.trace(PING).await;
    assert_blocked(&trace, "copies: server db in Pod2: is SHUTOFF");
    assert_eq!(last_step(&trace)["remedy"], format!("Run `openstack server start {}`.", pair.db));

    demo.update("ports", &pair.port_of(&pair.web).await, json!({"admin_state_up": false})).await;
    assert_blocked(&top.trace(PING).await, "intent: server web: the port is disabled");
}

#[tokio::test]
async fn what_has_been_changed_in_a_pod_is_named() {
    let Pair { top, db, .. } = Pair::start().await;
    let pod = top.sim.pod("Pod2");
    let port = &pod.find("ports", "device_id", &db)[0];
    let gateways = &pod.find("ports", "device_owner", "trefoil:l2gw")[0];
    for (port, change, named) in [
        (port, json!({"admin_state_up": false}), "copies: server db in Pod2: *disabled in the pod"),
        (port, json!({"fixed_ips": []}), "copies: server db in Pod2: *lacks the address 10.0.0."),
        (port, json!({"mac_address": "02:00:00:00:00:01"}), "copies: *has MAC 02:00:00:00:00:01"),
        (port, json!({"binding:host_id": ""}), "copies: *is bound to no host"),
        (port, json!({"binding:vif_type": "binding_failed"}), "copies: *could not be bound"),
        (port, json!({"status": "DOWN"}), "copies: server db in Pod2: *is DOWN"),
        (port, json!({"security_groups": []}), "groups: ingress of server db: *in other groups"),
        (gateways, json!({"admin_state_up": false}), "gateways: *port of pod2-host1 is disabled"),
        (gateways, json!({"port_security_enabled": true}), "gateways: *has port security"),
        (gateways, json!({"status": "DOWN"}), "gateways: *port of pod2-host1 is DOWN"),
    ] {
        assert_blocked(&top.trace_with(PING, ("Pod2", "ports"), port, change).await, named);
    }
    for (collection, named) in [
        ("servers", "copies: server db in Pod2: has been deleted"),
        ("networks", "copies: *the network is gone from Pod2"),
        ("subnets", "copies: *the subnet is gone from Pod2"),
        ("ports", "copies: server db in Pod2: the port is gone from Pod2"),
    ] {
        let service = if collection == "servers" { pod.nova() } else { pod.neutron() };
        service.refuse_all(&format!("GET /{collection}/*"), 404, "NotFound");
        assert_blocked(&top.trace(PING).await, named);
        service.heal();
    }
    assert_open(&top.trace(PING).await);
}

#[tokio::test]
async fn groups_are_judged_at_the_top_and_in_the_pods() {
    let pair = Pair::start().await;
    let (top, demo) = (&pair.top, pair.top.demo());
    let default = demo.list("security-groups?name=default").await.remove(0);
    let guard = pair.guard_db().await;
    assert_blocked(&top.trace(PING).await, "groups: ingress of server db: no rule of guard admits");

    let rule = json!({
        "security_group_id": guard, "direction": "ingress", "remote_group_id": id(&default),
        "protocol": "tcp", "port_range_min": 5432, "port_range_max": 5432,
    });
    demo.create("security-group-rules", rule).await;
    top.settle().await;
    let sql = "web&to=db&port=5432";
    assert_open(&top.trace(sql).await);
    assert_blocked(&top.trace("web&to=db&port=22").await, "no rule of guard admits TCP port 22");
    assert_blocked(
        &top.trace(&format!("{sql}&ip_version=6")).await,
        "groups: ingress of server db",
    );

    let copy = &top.sim.pod("Pod2").find("security-group-rules", "direction", "ingress");
    let copy = copy.iter().find(|rule| rule["port_range_min"] == 5432).unwrap();
    let stranger = json!({"remote_ip_prefix": "10.9.9.9/32"});
    let trace = top.trace_with(sql, ("Pod2", "security-group-rules"), copy, stranger).await;
    assert_blocked(
        &trace,
        "groups: ingress of server db: *of guard admits it, but Pod2 lacks the rule",
    );

    let wider = json!({"port_range_min": 1});
    let trace =
        top.trace_with("web&to=db&port=22", ("Pod2", "security-group-rules"), copy, wider).await;
    assert_eq!(trace["verdict"], "open");
    assert_lines(&trace["steps"], "warning", &["no rule admits it at the top, but Pod2 does"]);

    let rules = default["security_group_rules"].as_array().unwrap();
    for rule in rules.iter().filter(|rule| rule["direction"] == "egress") {
        demo.remove("security-group-rules", id(rule)).await;
    }
    top.settle().await;
    assert_blocked(&top.trace(sql).await, "groups: egress of server web: no rule of default");

    for server in [&pair.web, &pair.db] {
        let open = json!({"security_groups": [], "port_security_enabled": false});
        demo.update("ports", &pair.port_of(server).await, open).await;
    }
    top.settle().await;
    assert_open(&top.trace(PING).await);
}

#[tokio::test]
async fn an_address_group_admits_only_its_addresses() {
    let pair = Pair::start().await;
    let (top, demo, guard) = (&pair.top, pair.top.demo(), pair.guard_db().await);
    let offices = demo.create("address-groups", json!({"addresses": ["192.0.2.0/24"]})).await;
    let default = demo.list("security-groups?name=default").await.remove(0);
    for group in [&*guard, id(&default)] {
        let rule = json!({"security_group_id": group, "direction": "ingress", "remote_address_group_id": id(&offices)});
        demo.create("security-group-rules", rule).await;
    }
    top.settle().await;
    // The server web is in a pod with a copy of the address group, and db in one without.
    let ways = [PING, "db&to=web"];
    for way in ways {
        assert_blocked(&top.trace(way).await, "groups: ingress of server *: no rule of");
    }

    let path = demo.neutron(&format!("address-groups/{}/add_addresses", id(&offices)));
    demo.put(&path, json!({"addresses": ["10.0.0.0/8"]})).await.expect(200);
    top.settle().await;
    for way in ways {
        assert_open(&top.trace(way).await);
    }
}

#[tokio::test]
async fn the_job_that_fails_to_bring_what_is_missing_is_named() {
    let pair = Pair::start().await;
    let (top, guard) = (&pair.top, pair.guard_db().await);
    top.sim.pod("Pod2").neutron().refuse_all("POST /security-group-rules", 400, "NoWay");
    let rule = json!({"security_group_id": guard, "direction": "ingress", "protocol": "icmp"});
    top.demo().create("security-group-rules", rule).await;
    eventually(async || last_step(&top.trace(PING).await)["job"].is_object()).await;

    let trace = top.trace(PING).await;

    assert_blocked(&trace, "groups: ingress of server db: *Pod2 lacks the rule");
    let (job, remedy) = (&last_step(&trace)["job"], &last_step(&trace)["remedy"]);
    assert_eq!(job["kind"], "security_group");
    assert!(job["error"].as_str().unwrap().contains("NoWay"), "{job}");
    assert!(remedy.as_str().unwrap().contains(&format!("trefoil jobs redo {}", id(job))));
}

#[tokio::test]
async fn the_gateways_own_tables_are_read() {
    let Pair { top, network, .. } = Pair::start().await;
    let (app, pod) = (top.app(), top.pod_id("Pod1").parse().unwrap());
    let intent = app.plugin.gateway_intent(network.parse().unwrap(), pod).await.unwrap();
    let inspection = app.inspector.inspect(intent.connections).await.unwrap().remove(0);
    let generation = inspection.observed.unwrap().unwrap().generation;
    let wanted = Wanted { generation, ..inspection.wanted.unwrap() };
    let (gateway, network) = (top.agent("Pod1").driver(), network.parse().unwrap());
    let trace_with = async |change: fn(&mut Wanted)| -> Value {
        let mut changed = wanted.clone();
        change(&mut changed);
        gateway.apply(network, &changed).await.unwrap();
        top.trace(PING).await
    };

    let trace = trace_with(|it| (it.peers, it.remote_macs) = Default::default()).await;
    assert_blocked(&trace, "gateways: *from Pod1 to Pod2: pod1-host1 has no tunnel to pod2-host1");
    let trace = trace_with(|it| {
        let stranger = [192, 0, 2, 9].into();
        it.peers.insert(stranger);
        it.remote_macs.iter_mut().for_each(|remote| remote.peer = stranger);
    });
    assert_blocked(&trace.await, "gateways: *pod1-host1 sends * to 192.0.2.9, not 192.0.2.2");
    let trace = trace_with(|it| it.port_id = uuid::Uuid::from_u128(1)).await;
    assert_blocked(&trace, "gateways: *in Pod1: *is not plugged");
    assert_blocked(&trace_with(|it| it.vni += 1).await, "gateways: *in Pod1: *the wrong VNI");

    let trace = trace_with(|it| it.remote_macs[0].mac.0[0] = 2).await;
    assert_blocked(&trace, "gateways: *pod1-host1 answers for 10.0.0.");
    assert_open(&trace_with(|it| it.population = false).await);

    gateway.withdraw(network, generation).await.unwrap();
    assert_blocked(&top.trace(PING).await, "gateways: *in Pod1: no gateway holds the network");

    let path = format!("/admin/v1.0/l2_gateways/{}?force=true", inspection.connection.gateway_id);
    top.admin().delete(&path).await.expect(200);
    assert_blocked(&top.trace(PING).await, "gateways: *in Pod1: the pod has no L2 gateway");
}

#[tokio::test]
async fn what_cannot_be_asked_is_neither_open_nor_blocked() {
    let Pair { top, .. } = Pair::start().await;
    top.sim.pod("Pod2").stop().await;

    let trace = top.trace(PING).await;

    assert_eq!(trace["verdict"], "unknown");
    let unchecked = lines(&trace["steps"], "unchecked");
    assert!(unchecked.iter().all(|step| step.contains("Pod2") || step.contains("of server db")));
    assert!(lines(&trace["steps"], "ok").iter().any(|step| step.contains("has a tunnel")));
}

#[tokio::test]
async fn a_bad_question_is_refused_with_its_cause() {
    let Pair { top, network, .. } = Pair::start().await;
    top.alt()
        .create(
            "ports",
            json!({"name": "db", "network_id": top.alt().network("10.1.0.0/24").await}),
        )
        .await;
    let dhcp =
        top.demo().list(&format!("ports?network_id={network}&device_owner=network:dhcp")).await;
    for (query, status, cause) in [
        ("from=web", 400, "`to`"),
        ("from=web&to=", 400, "empty"),
        ("from=web&to=web", 400, "the same port"),
        ("from=web&to=web&colour=red", 400, "colour"),
        ("from=web&to=web&protocol=tcp", 400, "needs a port"),
        ("from=web&to=web&protocol=icmp&port=1", 400, "no ports"),
        ("from=web&to=web&protocol=gre", 400, "gre"),
        ("from=web&to=web&port=0", 400, "1 to 65535"),
        ("from=web&to=web&port=65536", 400, "port"),
        ("from=web&to=web&ip_version=5", 400, "4 or 6"),
        (&format!("from=web&to={}", id(&dhcp[0])), 400, "network:dhcp"),
        ("from=web&to=nobody", 404, "nobody"),
        ("from=web&to=db", 409, "Give an id"),
    ] {
        let body = top.admin().get(&format!("/admin/v1.0/trace?{query}")).await.expect(status);
        assert!(body.to_string().contains(cause), "{query}: {body}");
    }
    top.demo().get("/admin/v1.0/trace?from=web&to=db").await.expect(403);
}

#[tokio::test]
async fn the_command_prints_the_steps_and_exits_by_the_verdict() {
    let pair = Pair::start().await;
    let top = &pair.top;
    let run =
        async |words: &[&str]| top.run_trefoil(words, &[("TREFOIL_ENDPOINT", top.url())]).await;

    let open = run(&["trace", "web", "db"]).await;
    assert_eq!(open.status, 0, "{}", open.err);
    assert!(open.out.starts_with("ICMP echo from server web") && open.out.contains("is open"));
    assert_eq!(run(&["trace", "web", "nobody"]).await.status, 4);

    pair.guard_db().await;
    let blocked = run(&["trace", "web", "db", "--port", "22"]).await;
    assert_eq!(blocked.status, 3);
    assert!(blocked.out.contains("remedy: Run `openstack security group rule create --ingress"));
    assert!(blocked.err.contains("blocked at ingress of server db"), "{}", blocked.err);
    let json = run(&["trace", "web", "db", "--json"]).await;
    assert_blocked(&serde_json::from_str(&json.out).unwrap(), "groups: ");
}

#[tokio::test]
async fn a_stateless_group_must_admit_the_answer_too() {
    let pair = Pair::start().await;
    let (top, demo) = (&pair.top, pair.top.demo());
    let admit = async |group: &str, rule: Value| {
        let base = json!({"security_group_id": group, "direction": "ingress", "protocol": "tcp"});
        demo.create("security-group-rules", merged(&base, &rule)).await;
        top.settle().await;
    };
    admit(&pair.guard_db().await, json!({})).await;
    let bare = demo.create("security-groups", json!({"name": "bare", "stateful": false})).await;
    let joining = json!({"security_groups": [id(&bare)]});
    demo.update("ports", &pair.port_of(&pair.web).await, joining).await;
    admit(id(&bare), json!({"port_range_min": 5432, "port_range_max": 5432})).await;

    let trace = top.trace("web&to=db&port=5432").await.to_string();
    assert!(
        trace.contains("no rule of bare admits TCP answers to ports 32768 to 60999"),
        "{trace}"
    );

    admit(id(&bare), json!({"port_range_min": 1024, "port_range_max": 65535})).await;
    assert_open(&top.trace("web&to=db&port=5432").await);
}

#[tokio::test]
async fn a_subport_is_traced_through_its_trunk() {
    let top = Federation::start(2).await;
    let it = top.trunked().await;
    let boot = json!({"networks": [{"port": id(&it.parent)}], "availability_zone": "az1"});
    top.demo().nova().boot(boot).await;
    top.server_called("db", it.subport["network_id"].as_str().unwrap(), "az2").await;
    let question = format!("{}&to=db", id(&it.subport));

    let trace = top.trace(&question).await;
    assert_open(&trace);
    assert!(trace.to_string().contains("as VLAN 7"), "{trace}");

    let pod = top.sim.pod("Pod1");
    pod.tamper("trunks", id(&pod.list("trunks")[0]), &json!({"sub_ports": []}));
    assert!(last_step(&top.trace(&question).await).to_string().contains("lacks port"));
}
