//! Adopting what a project has in a pod, and giving it back.

mod direct_changes;
mod extensions;
mod hard_cases;
mod random;
mod release;
mod stack;
mod stretching;

use serde_json::{Map, Value, json};
pub(crate) use stack::Stack;

use crate::harness::{Federation, User, eventually, id};

const COLLECTIONS: [&str; 11] = [
    "networks",
    "subnets",
    "ports",
    "security-groups",
    "security-group-rules",
    "address-groups",
    "routers",
    "floatingips",
    "qos/policies",
    "trunks",
    "rbac-policies",
];

impl Federation {
    /// The user's calls to a pod's Neutron, as from before the top.
    pub(crate) fn direct(&self, user: &User, region: &str) -> User {
        user.at(self.sim.pod(region).neutron().url())
    }

    async fn ask_to_adopt(&self, user: &User, region: &str, dry_run: bool) -> Value {
        let new = json!({"pod_id": self.pod_id(region), "project_id": user.project_id, "dry_run": dry_run});
        self.admin().post("/admin/v1.0/adoptions", json!({"adoption": new})).await.expect(200)["adoption"].take()
    }

    /// The adoption once its job has ended, whatever has come of it.
    async fn try_adopt(&self, user: &User, region: &str) -> Value {
        let path =
            format!("/admin/v1.0/adoptions/{}", id(&self.ask_to_adopt(user, region, false).await));
        self.ended(&path).await.unwrap()
    }

    async fn adopt(&self, user: &User, region: &str) -> Value {
        let adoption = self.try_adopt(user, region).await;
        assert_eq!(
            (&adoption["state"], &adoption["report"]["obstacles"]),
            (&json!("adopted"), &json!([])),
            "{adoption}"
        );
        adoption
    }

    /// What is in the way, if the project stays adopted.
    async fn release(&self, adoption: &Value) -> Option<String> {
        let path = format!("/admin/v1.0/adoptions/{}", id(adoption));
        let answer = self.admin().delete(&path).await.expect(200)["adoption"].take();
        let kept = if answer["is_busy"] == true { self.ended(&path).await } else { Some(answer) };
        kept.map(|it| obstacles(&it))
    }

    async fn ended(&self, path: &str) -> Option<Value> {
        let (admin, mut last) = (self.admin(), None);
        eventually(async || {
            let mut reply = admin.get(path).await;
            let shown = reply.body["adoption"].take();
            if last.as_ref().is_none_or(|it: &Value| it["error"] != shown["error"])
                && shown["error"].is_string()
            {
                eprintln!("the adoption's job has failed: {}", shown["error"]);
            }
            let has_ended = reply.status == 404 || shown["is_busy"] == false;
            last = (reply.status != 404).then_some(shown);
            has_ended
        })
        .await;
        last
    }

    /// Has every job run, and checks that none finds anything to do.
    pub(crate) async fn assert_in_sync(&self) {
        self.settle().await;
        let before = self.calls_that_change();
        for pod in self.sim.pods() {
            self.resync_and_settle(pod.region()).await;
        }
        let calls = self.sim.pods().iter().flat_map(|pod| pod.neutron().calls("*"));
        let last = Vec::from_iter(calls.filter(|it| it.method != "GET")).pop();
        assert_eq!(self.calls_that_change(), before, "{last:?}");
        assert_eq!(self.app().jobs.audit().await.unwrap(), []);
    }
}

fn obstacles(adoption: &Value) -> String {
    said(&adoption["report"]["obstacles"])
}

fn said(hindrances: &Value) -> String {
    let line = |it: &Value| {
        ["subject", "problem", "remedy"].map(|part| it[part].as_str().unwrap()).join(" ")
    };
    Vec::from_iter(hindrances.as_array().unwrap().iter().map(line)).join("\n")
}

/// All that a user sees of Neutron, by collection and id, with every list in order.
async fn answers(user: &User) -> Map<String, Value> {
    let mut all = Map::new();
    for collection in COLLECTIONS {
        for item in user.list(collection).await {
            // One port at the top stands for all of a pod's own.
            if !["network:dhcp", "network:distributed"]
                .contains(&item["device_owner"].as_str().unwrap_or_default())
            {
                all.insert(format!("{collection} {}", id(&item)), in_order(item));
            }
        }
    }
    all.sort_keys();
    all
}

fn in_order(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.into_iter().map(in_order));
            items.sort_by_key(|it| format!("{} {it}", it["id"]));
            items.into()
        }
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields.into_iter().map(|(name, it)| (name, in_order(it))).collect()
        }
        plain => plain,
    }
}

/// Checks that the top answers as the pod does, in each attribute that both show.
#[track_caller]
fn assert_same(pod: &Map<String, Value>, top: &Map<String, Value>, except: &[&str]) {
    fn compare(path: &str, pod: &Value, top: &Value, except: &[&str]) {
        match (pod, top) {
            (Value::Object(pod), Value::Object(top)) => {
                for (name, value) in top.iter().filter(|it| !except.contains(&it.0.as_str())) {
                    pod.get(name)
                        .inspect(|own| compare(&format!("{path} {name}"), own, value, except));
                }
            }
            (Value::Array(pod), Value::Array(top)) if pod.len() == top.len() => {
                pod.iter().zip(top).for_each(|(pod, top)| compare(path, pod, top, except));
            }
            (Value::Null, Value::String(_)) if path.ends_with("description") => {
                assert_eq!(top, "", "{path}")
            }
            _ => assert_eq!(top, pod, "{path}"),
        }
    }
    assert_eq!(Vec::from_iter(top.keys()), Vec::from_iter(pod.keys()));
    // A pod's are those of its agents.
    let except = [except, &["availability_zones"]].concat();
    compare("", &pod.clone().into(), &top.clone().into(), &except);
}

/// For resources that have been changed, where the pod and the top each count their own revisions.
const HISTORY: &[&str] = &["revision_number", "updated_at"];

#[tokio::test]
async fn a_project_reads_back_the_same_and_its_pod_gets_no_write() {
    let top = Federation::start(3).await;
    for region in ["Pod1", "Pod2", "Pod3"] {
        top.sim.add_user(region, region, &["member"]);
        let user = top.user(region, region);
        let stack = Stack::build(&top, &user, region).await;
        let (before, writes) = (answers(&top.direct(&user, region)).await, top.calls_that_change());

        let plan = top.ask_to_adopt(&user, region, true).await;
        assert_eq!(obstacles(&plan), "");
        assert_eq!(plan["report"]["found"]["router"], 1);
        assert!(user.list("routers").await.is_empty());

        top.adopt(&user, region).await;
        let mut after = answers(&user).await;
        // The other pods' external networks are for everybody.
        after.retain(|key, it| before.contains_key(key) || it["project_id"] == user.project_id);
        assert_same(&before, &after, &[]);
        let server = user.nova().server(&stack.server).await;
        assert_eq!(server["OS-EXT-AZ:availability_zone"], "nova");
        assert_eq!(server["security_groups"], json!([{"name": "web"}]));
        let group =
            user.nova().get(&format!("os-server-groups/{}", stack.server_group)).await.expect(200);
        assert_eq!(group["server_group"]["members"], json!([stack.server]));
        user.nova().get("os-keypairs/old").await.expect(200);
        assert_eq!(user.cinder().volume(&stack.volume).await["availability_zone"], "nova");

        top.adopt(&user, region).await;
        top.assert_in_sync().await;
        assert_eq!(top.calls_that_change(), writes);
    }
}

#[tokio::test]
async fn until_then_an_error_says_that_the_project_is_not_adopted() {
    let top = Federation::start(2).await;
    let (demo, nova) = (top.demo(), top.demo().nova());
    let stack = Stack::build(&top, &demo, "Pod1").await;
    let group = format!("os-server-groups/{}", stack.server_group);

    let replies = [
        demo.get(&demo.neutron(&format!("networks/{}", stack.network))).await,
        demo.try_update("routers", &stack.router, json!({"name": "new"})).await,
        demo.try_remove("floatingips", &stack.floating_ip).await,
        demo.try_create("ports", json!({"network_id": stack.network})).await,
        nova.try_boot(crate::harness::on(&stack.network, "az1")).await,
        nova.get("os-keypairs/old").await,
        nova.get(&group).await,
    ];
    for reply in replies {
        let message = reply.expect(409).to_string();
        assert!(message.contains("has not been adopted yet"), "{message}");
    }
    // Nobody else learns that they exist.
    top.alt().get(&demo.neutron(&format!("networks/{}", stack.network))).await.expect(404);

    top.adopt(&demo, "Pod1").await;
    demo.remove("floatingips", &stack.floating_ip).await;
    demo.try_remove("floatingips", &stack.floating_ip).await.expect(404);
}

#[tokio::test]
async fn the_project_brings_its_quotas_and_is_bound_to_its_pod() {
    let top = Federation::start(2).await;
    let (demo, path) = (top.demo(), format!("quotas/{}", top.demo().project_id));
    Stack::build(&top, &demo, "Pod2").await;
    for (region, limit) in [("Pod1", 7), ("Pod2", 5)] {
        let pod = top.pod_neutron(region);
        pod.put(&pod.neutron(&path), json!({"quota": {"router": limit}})).await.expect(200);
    }
    let limit = async || demo.get(&demo.neutron(&path)).await.expect(200)["quota"]["router"].take();

    top.adopt(&demo, "Pod2").await;
    top.adopt(&demo, "Pod2").await;
    assert_eq!(limit().await, 5);
    top.adopt(&demo, "Pod1").await;
    assert_eq!(limit().await, 12);
    let bindings = top.admin().get("/admin/v1.0/bindings").await.expect(200);
    assert_eq!(bindings["pod_bindings"][0]["pod_id"], top.pod_id("Pod2"));
}

#[tokio::test]
async fn ports_are_read_by_the_page() {
    let mut calls = Vec::new();
    for count in [5, 600] {
        let top = Federation::start(1).await;
        let (demo, pod) = (top.demo(), top.sim.pod("Pod1"));
        let direct = top.direct(&demo, "Pod1");
        let port = direct
            .create("ports", json!({"network_id": direct.network("10.0.0.0/16").await}))
            .await;
        pod.multiply_port(id(&port), count);
        top.settle().await;
        pod.neutron().forget_calls();

        top.adopt(&demo, "Pod1").await;
        top.settle().await;

        calls.push(pod.neutron().count("*"));
        assert_eq!(demo.list("ports?device_owner=").await.len(), count + 1);
    }
    assert_eq!(calls[0], calls[1]);
}
