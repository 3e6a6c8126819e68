//! Reading and building bodies.

use serde_json::{Value, json};

/// A well-formed id that nothing has.
pub(crate) const NOBODY: &str = "00000000-0000-4000-8000-000000000000";

#[track_caller]
pub(crate) fn id(resource: &Value) -> &str {
    resource["id"].as_str().expect("the resource has no id")
}

pub(crate) fn texts<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| item[field].as_str().unwrap()).collect()
}

/// `base`, with the attributes of `changes` in place of its own.
pub(crate) fn merged(base: &Value, changes: &Value) -> Value {
    let mut merged = base.as_object().unwrap().clone();
    merged.extend(changes.as_object().unwrap().clone());
    merged.into()
}

/// `body` with each of its values, at any depth, replaced in turn by each odd one.
pub(crate) fn mutations(body: &Value) -> Vec<Value> {
    let mut all = vec![json!(null), json!(-1.5), json!(u64::MAX), json!([[]]), json!({"": {}})];
    all.extend([json!(""), json!("../é\n"), json!("x".repeat(300))]);
    let mut replace = |inner: &Value, put: &dyn Fn(&mut Value, Value)| {
        for mutation in mutations(inner) {
            let mut changed = body.clone();
            put(&mut changed, mutation);
            all.push(changed);
        }
    };
    for (key, inner) in body.as_object().into_iter().flatten() {
        replace(inner, &|body, odd| body[key] = odd);
    }
    for (index, inner) in body.as_array().into_iter().flatten().enumerate() {
        replace(inner, &|body, odd| body[index] = odd);
    }
    all
}
