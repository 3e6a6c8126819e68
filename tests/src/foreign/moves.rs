//! Moves from one Glance to another.

use serde_json::{Value, json};

use super::{AWAY, Hybrid};
use crate::harness::{eventually, id};

#[tokio::test]
async fn a_server_moves_into_the_pod_and_back_with_all_that_it_had() {
    let both = Hybrid::start().await;
    let (top, web) = (&both.top, both.top.web(json!({})).await);
    let before = web.as_seen(top).await;
    both.away.glance().lose_next_reply("POST /images");
    both.away.glance().fail_next("PUT /images/*/file");

    for (region, pod) in [(AWAY, both.pod()), ("Pod1", top.sim.pod("Pod1"))] {
        let ended = top.carry(web.order(), region).await;
        assert_eq!((&ended["state"], &ended["error"]), (&json!("moved"), &Value::Null));

        let disks = ["servers", "volumes"]
            .map(|kind| Vec::from_iter(pod.list(kind).iter().map(|it| pod.data(kind, id(it)))));
        assert_eq!(disks.concat(), ["root", "logs", "data"]);
        assert_eq!(web.as_seen(top).await, before);
        top.assert_no_scaffolding();
        assert_eq!(both.away.images(), Vec::<Value>::new());
    }
    eventually(async || both.counterpart(&top.demo().project_id).await.is_none()).await;
    eventually(async || both.away.leftovers().is_empty()).await;
}
