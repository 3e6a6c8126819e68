//! The evaluator beside the real oslo.policy, on generated rules.

use std::process::Command;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Map, Value, json};
use trefoil_policy::{Rules, Vocabulary};

const CHECKS: [&str; 20] = [
    "@",
    "!",
    "role:admin",
    "role:MEMBER",
    "role:a:b",
    "role:%(role)s",
    "project_id:%(project_id)s",
    "project_id:p1",
    "project_id:p%(number)s",
    "user_id:%(user_id)s",
    "domain_id:%(domain_id)s",
    "system_scope:all",
    "is_admin:True",
    "is_admin:true",
    "service_roles:service",
    "token.groups.name:ops",
    "True:%(enabled)s",
    "None:%(domain_id)s",
    "'p1':%(project_id)s",
    "1:%(number)s",
];

/// It may refer to the rules before its own `number`.
fn expression(random: &mut StdRng, number: usize, depth: u32) -> String {
    let mut part = || expression(&mut StdRng::from_rng(random), number, depth.saturating_sub(1));
    if depth > 0 {
        let (left, right) = (part(), part());
        return match random.random_range(0..7) {
            0 => format!("not {left}"),
            1 => format!("({left})"),
            2 => format!("( {left} OR  {right} )"),
            3 | 4 => format!("{left} and {right}"),
            _ => format!("{left} or {right}"),
        };
    }
    match number > 0 && random.random_ratio(1, 8) {
        true => format!("rule:r{}", random.random_range(0..number)),
        false => (*CHECKS.choose(random).unwrap()).into(),
    }
}

fn rule(random: &mut StdRng, number: usize) -> Value {
    let depth = random.random_range(0..5);
    if random.random_ratio(9, 10) {
        return expression(random, number, depth).into();
    }
    let mut checks = |count| Value::from_iter((0..count).map(|_| expression(random, number, 0)));
    (0..depth).map(|count| checks(count % 3)).collect()
}

/// Each key is there or not, with one of its values.
fn object(random: &mut StdRng, choices: &Value) -> Value {
    let pick = |(key, values): (&String, &Value)| {
        let value = values.as_array()?.choose(random)?.clone();
        random.random_ratio(4, 5).then(|| (key.clone(), value))
    };
    choices.as_object().unwrap().iter().filter_map(pick).collect()
}

#[test]
#[ignore = "needs oslo.policy"]
fn generated_rules_decide_as_in_oslo_policy() {
    let random = &mut StdRng::seed_from_u64(1);
    let credentials = json!({
        "roles": [[], ["Admin"], ["member", "a:b"]], "project_id": ["p1", "p2", null], "user_id": ["u1", "u2"],
        "domain_id": ["d", null], "system_scope": ["all", null], "is_admin": [true, false],
        "service_roles": [[], ["x", "service"]], "token": [{"groups": [{"name": "ops"}, {}]}, {"groups": []}],
    });
    let target = json!({
        "project_id": ["p1", "p2", null], "user_id": ["u1"], "domain_id": ["d", null],
        "role": ["ADMIN", "other"], "enabled": [true, false, "True"], "number": [1, 2],
    });
    let files =
        (0..100).map(|_| Map::from_iter((0..20).map(|n| (format!("r{n}"), rule(random, n)))));
    let files = Vec::from_iter(files);
    let cases =
        Vec::from_iter((0..25).map(|_| [&credentials, &target].map(|it| object(random, it))));

    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, json!({"files": files, "cases": cases}).to_string()).unwrap();
    let python = std::env::var("TREFOIL_TEST_PYTHON").unwrap_or("/usr/bin/python3".into());
    let oracle = concat!(env!("CARGO_MANIFEST_DIR"), "/src/access/oslo_decides.py");
    let output = Command::new(python).arg(oracle).arg(input.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let theirs: Vec<bool> = serde_json::from_slice(&output.stdout).unwrap();
    let allowed = theirs.iter().filter(|&&it| it).count();
    assert!(theirs.len() == 50_000 && (10_000..40_000).contains(&allowed), "{allowed}");

    let any = &|_: &str| true;
    let vocabulary = Vocabulary {
        defaults: Vec::new(),
        is_enforced: any,
        is_target_key: any,
        is_credential: any,
    };
    let mut theirs = theirs.into_iter();
    for file in &files {
        let rules = Rules::load(&json!(file).to_string(), &vocabulary).unwrap();
        for (name, text) in file {
            for [credentials, target] in &cases {
                assert_eq!(
                    rules.decide(name, credentials, target),
                    theirs.next(),
                    "{text} {credentials} {target}"
                );
            }
        }
    }
}
