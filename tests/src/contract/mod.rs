//! What trefoil relies on in a pod. Each contract is a test twice over: `simulated` runs it
//! against podsim, and `lab` against real OpenStack, so that the two cannot drift apart.
//!
//! The tests of the clients, which need faults on demand, are here too.

/// Makes both tests for each of these functions, against `Pod1` or against each pod.
macro_rules! contracts {
    (each_pod: $($contract:ident),* $(,)?) => {
        contracts!(@pods pod1 "Pod1": $($contract),*);
        contracts!(@pods pod2 "Pod2": $($contract),*);
        contracts!(@pods pod3 "Pod3": $($contract),*);
    };
    (@pods $pod:ident $region:literal: $($contract:ident),*) => {
        mod $pod {
            use super::*;
            contracts!(@tests $region: $($contract),*);
        }
    };
    (@tests $region:literal: $($contract:ident),*) => {
        mod simulated {
            $(#[tokio::test]
            async fn $contract() {
                super::Subject::simulated($region).await.check(super::$contract).await;
            })*
        }

        mod lab {
            $(#[tokio::test]
            #[ignore = "needs the lab"]
            async fn $contract() {
                super::Subject::lab($region).await.check(super::$contract).await;
            })*
        }
    };
    ($($contract:ident),* $(,)?) => {
        contracts!(@tests "Pod1": $($contract),*);
    };
}

mod accounts;
mod back_ends;
mod clients;
mod compute_catalog;
mod identity;
mod images;
mod networks;
mod ports;
mod routers;
mod security_groups;
mod segments;
mod servers;
mod subject;
mod subnets;
mod volumes;

use serde_json::Value;

use crate::harness::{Reply, User, merged, texts};
use subject::Subject;

/// Attributes, and the status and error type that they are answered with.
type Case = (Value, u16, &'static str);

/// Tries to create `base` with each case's attributes on top.
async fn check_creations(user: &User, collection: &str, base: Value, cases: Vec<Case>) {
    check(cases, |attributes| user.try_create(collection, merged(&base, attributes))).await;
}

async fn check_updates(user: &User, collection: &str, id: &str, cases: Vec<Case>) {
    check(cases, |attributes| user.try_update(collection, id, attributes.clone())).await;
}

/// Reports every case that is answered otherwise, since a run against the lab takes a while.
async fn check<C: IntoFuture<Output = Reply>>(cases: Vec<Case>, call: impl Fn(&Value) -> C) {
    let mut surprises = Vec::new();
    for (attributes, status, kind) in cases {
        let reply = call(&attributes).await;
        if (reply.status, reply.kind()) != (status, kind) {
            surprises.push(format!(
                "{attributes}: not {status} {kind} but {} {}",
                reply.status, reply.body
            ));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

/// Checks the fields that `expected` has, and no others.
#[track_caller]
fn assert_has(actual: &Value, expected: Value) {
    let fields = expected.as_object().unwrap().keys();
    let shown: Value = fields.filter_map(|key| Some((key, actual.get(key)?.clone()))).collect();
    assert_eq!(shown, expected, "in {actual}");
}

/// One text field of each item.
fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    texts(items.as_array().unwrap(), field)
}
