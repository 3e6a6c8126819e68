//! `trefoil doctor` and `trefoil trace`: one thing is broken at a time, and exactly that is named.

mod doctor;
mod gateway_ports;
mod probe;
mod routers;
mod trace;

use serde_json::Value;

use crate::harness::{Federation, id, on};

/// What a run of the program has printed, and its exit status.
struct Run {
    out: String,
    err: String,
    status: i32,
}

impl Federation {
    async fn run_trefoil(&self, words: &[&str], variables: &[(&str, &str)]) -> Run {
        let mut command = self.command(words);
        command.env("TREFOIL_API__PUBLIC_URL", self.url()).envs(variables.iter().copied());
        let output = command.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            out: text(output.stdout),
            err: text(output.stderr),
            status: output.status.code().unwrap(),
        }
    }

    /// `query` follows `from=`.
    async fn trace(&self, query: &str) -> Value {
        self.admin().get(&format!("/admin/v1.0/trace?from={query}")).await.expect(200)["trace"]
            .take()
    }

    /// Returns the id of a new server of `demo`'s.
    async fn server_called(&self, name: &str, network: &str, zone: &str) -> String {
        let mut server = on(network, zone);
        server["name"] = name.into();
        let server = self.demo().nova().boot(server).await;
        self.settle().await;
        server
    }

    /// Traces while a resource in a pod has other attributes.
    async fn trace_with(
        &self,
        query: &str,
        (region, collection): (&str, &str),
        resource: &Value,
        change: Value,
    ) -> Value {
        let pod = self.sim.pod(region);
        pod.tamper(collection, id(resource), &change);
        let trace = self.trace(query).await;
        let before = change.as_object().unwrap().keys().map(|key| (key, resource[key].clone()));
        pod.tamper(collection, id(resource), &before.collect());
        trace
    }
}

/// Those with this status, as `check: subject: finding`.
#[track_caller]
fn lines(findings: &Value, status: &str) -> Vec<String> {
    let line = |it: &Value| {
        let needs_remedy = matches!(status, "failed" | "warning");
        assert_eq!(it["remedy"].as_str().is_some_and(|it| !it.is_empty()), needs_remedy, "{it}");
        ["check", "subject", "finding"].map(|key| it[key].as_str().unwrap()).join(": ")
    };
    findings.as_array().unwrap().iter().filter(|it| it["status"] == status).map(line).collect()
}

/// `*` in a pattern stands for any text.
#[track_caller]
fn assert_lines(findings: &Value, status: &str, patterns: &[&str]) {
    let fits = |(line, pattern): (&String, &&str)| {
        let rest = |rest, part| Some(str::split_once(rest, part)?.1);
        pattern.split('*').try_fold(line.as_str(), rest).is_some()
    };
    let found = lines(findings, status);
    let all_fit = found.len() == patterns.len() && found.iter().zip(patterns).all(fits);
    assert!(all_fit, "wanted {status} {patterns:#?}, found {found:#?} in {findings}");
}

#[track_caller]
fn assert_open(trace: &Value) {
    assert_eq!(trace["verdict"], "open", "{trace:#}");
    assert_lines(&trace["steps"], "warning", &[]);
}

#[track_caller]
fn assert_blocked(trace: &Value, pattern: &str) {
    assert_lines(&trace["steps"], "failed", &[pattern]);
    assert_eq!([&trace["verdict"], &last_step(trace)["status"]], ["blocked", "failed"]);
}

fn last_step(trace: &Value) -> &Value {
    trace["steps"].as_array().unwrap().last().unwrap()
}
