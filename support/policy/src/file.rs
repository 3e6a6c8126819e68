//! A policy file, in YAML or JSON.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::Value;

use crate::check::Check;
use crate::parse;

/// Each rule by its name, or why it cannot be read.
pub(crate) fn read(text: &str) -> Result<BTreeMap<String, Result<Check, String>>, String> {
    // To YAML a bare ! is an empty text, and that lets everybody through.
    let bare = Regex::new(r"(?m)^([^#\n]*):[ \t]+![ \t\r]*(#.*)?$").expect("the pattern is valid");
    if let Some(line) = bare.captures(text) {
        return Err(format!("rule {} is a bare !; put it in quotes", line[1].trim()));
    }
    let options = serde_saphyr::options! { with_snippet: false };
    let file: Option<BTreeMap<String, Value>> = serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| {
            error.to_string().replace(", set DuplicateKeyPolicy in Options if acceptable", "")
        })?;
    Ok(file.into_iter().flatten().map(|(name, value)| (name, rule(&value))).collect())
}

fn rule(value: &Value) -> Result<Check, String> {
    match value {
        Value::String(text) => parse::rule(text),
        Value::Array(alternatives) if alternatives.is_empty() => Ok(Check::All(Vec::new())),
        // The old form: a list of alternatives, each a list of checks.
        Value::Array(alternatives) => {
            let filled = alternatives.iter().filter(|it| it.as_array() != Some(&Vec::new()));
            filled.map(all_of).collect::<Result<_, _>>().map(Check::Any)
        }
        // oslo.policy would let everybody through.
        _ => Err("it is not text; put it in quotes".into()),
    }
}

fn all_of(checks: &Value) -> Result<Check, String> {
    let checks = checks.as_array().map_or(std::slice::from_ref(checks), Vec::as_slice);
    let parse = |check: &Value| parse::check(check.as_str().ok_or("a check is not text")?);
    checks.iter().map(parse).collect::<Result<_, _>>().map(Check::All)
}
