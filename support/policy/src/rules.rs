//! A service's defaults, with an operator's file over them.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::check::{Check, Question};
use crate::{file, parse};

/// How many rules may lead from one to the next.
const MAX_CHAIN: usize = 32;

/// What a service asks of its rules, and what it tells them.
pub struct Vocabulary<'a> {
    /// By name. They include the rules that only other rules refer to.
    pub defaults: Vec<(String, String)>,
    /// Whether the service ever asks for the rule of this name.
    pub is_enforced: &'a dyn Fn(&str) -> bool,
    pub is_target_key: &'a dyn Fn(&str) -> bool,
    pub is_credential: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Debug)]
pub struct Rules {
    checks: HashMap<String, Check>,
    unused: Vec<String>,
}

type Parsed = BTreeMap<String, Result<Check, String>>;

impl Rules {
    /// The error names each rule that would be asked and cannot be honoured.
    pub fn load(text: &str, vocabulary: &Vocabulary) -> Result<Self, String> {
        let own = file::read(text)?;
        let mut unused = Vec::from_iter(own.keys().cloned());
        let defaults = vocabulary.defaults.iter();
        let parsed = defaults.map(|(name, text)| (name.clone(), parse::rule(text))).chain(own);
        let parsed = Parsed::from_iter(parsed);

        let mut walk =
            Walk { parsed: &parsed, vocabulary, seen: BTreeMap::new(), path: Vec::new() };
        for name in parsed.keys().filter(|name| (vocabulary.is_enforced)(name)) {
            walk.visit(name);
        }
        let (mut checks, mut faults) = (HashMap::new(), Vec::new());
        for (name, outcome) in walk.seen {
            match outcome {
                Ok(check) => checks.extend([(name.to_owned(), check.clone())]),
                Err(why) => faults.push(format!("rule {name} cannot be honoured: {why}")),
            }
        }
        unused.retain(|name| !checks.contains_key(name));
        if faults.is_empty() { Ok(Self { checks, unused }) } else { Err(faults.join("; ")) }
    }

    /// The file's rules that nothing asks for.
    pub fn unused(&self) -> &[String] {
        &self.unused
    }

    /// Those of all the others, with the defaults'.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.checks.keys().map(String::as_str)
    }

    /// `None` if there is no such rule.
    pub fn decide(&self, name: &str, credentials: &Value, target: &Value) -> Option<bool> {
        Some(self.checks.get(name)?.holds(&Question { rules: &self.checks, credentials, target }))
    }
}

/// Finds the rules that the enforced ones lead to, and what is wrong with each.
struct Walk<'a> {
    parsed: &'a Parsed,
    vocabulary: &'a Vocabulary<'a>,
    seen: BTreeMap<&'a str, Result<&'a Check, String>>,
    path: Vec<&'a str>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, name: &'a str) {
        if self.seen.contains_key(name) {
            return;
        }
        self.path.push(name);
        let outcome = self.parsed[name].as_ref().map_err(Clone::clone).and_then(|check| {
            check.leaves().into_iter().try_for_each(|leaf| self.follow(leaf)).map(|()| check)
        });
        self.path.pop();
        self.seen.insert(name, outcome);
    }

    fn follow(&mut self, leaf: &'a Check) -> Result<(), String> {
        let Vocabulary { is_target_key, is_credential, .. } = self.vocabulary;
        if let Some(key) = leaf.target_keys().into_iter().find(|key| !is_target_key(key)) {
            return Err(format!("trefoil does not know a target's {key}"));
        }
        match leaf {
            Check::Credential(keys, _) if !is_credential(&keys[0]) => {
                Err(format!("trefoil does not know a caller's {}", keys[0]))
            }
            Check::Rule(name) if !self.parsed.contains_key(name) => {
                Err(format!("there is no rule {name}; define it in this file"))
            }
            Check::Rule(name) if self.path.contains(&name.as_str()) => {
                Err(format!("it leads back to itself through {name}"))
            }
            Check::Rule(_) if self.path.len() > MAX_CHAIN => {
                Err(format!("it is in a chain of more than {MAX_CHAIN} rules"))
            }
            Check::Rule(name) => {
                self.visit(name);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn load(text: &str) -> Result<Rules, String> {
        let defaults = [("act", "rule:admin"), ("admin", "role:admin")];
        let vocabulary = Vocabulary {
            defaults: defaults.map(|(name, text)| (name.into(), text.into())).into(),
            is_enforced: &|name| name == "act",
            is_target_key: &|key| ["project_id", "kind"].contains(&key),
            is_credential: &|key| key == "project_id",
        };
        Rules::load(text, &vocabulary)
    }

    #[test]
    fn a_file_replaces_the_defaults_that_it_names() {
        let caller = json!({"roles": ["Helper"], "project_id": "p"});
        let target = json!({"project_id": "p", "kind": "network:dhcp"});
        for (text, is_allowed) in [
            ("", false),
            ("# All commented out.\r\n#act: '@'\r\n", false),
            ("admin: role:helper", true),
            ("{\n\t\"act\": \"\"\n}", true),
            ("act: '!'", false),
            ("act: role:helper and project_id:%(project_id)s", true),
            ("act: [[role:admin], [role:helper, 'project_id:p']]", true),
            ("act: 'field:port:kind=~^network:'", true),
            ("act: 'field:port:kind=network'", false),
        ] {
            let decision = load(text).unwrap().decide("act", &caller, &target);
            assert_eq!(decision, Some(is_allowed), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        let deep = format!("act: {}role:a", "not ".repeat(100_000));
        for (text, cause) in [
            ("act: http://judge.test/%(project_id)s", "rule act cannot be honoured: trefoil asks"),
            ("admin: role:a or", "rule admin cannot be honoured: it ends"),
            ("act: (role:a", "a ')' is missing"),
            ("act: role:a role:b", "'role:b' is out of place"),
            ("act: admin", "'admin' is not a check"),
            ("act: rule:absent", "there is no rule absent"),
            ("admin: rule:act", "leads back to itself"),
            ("act: project_id:%(colour)s", "a target's colour"),
            ("act: shoe_size:9", "a caller's shoe_size"),
            ("act: role:100%", "a % must start"),
            ("act:", "put it in quotes"),
            ("act: !", "put it in quotes"),
            ("act: role:a\nact: role:b", "duplicate"),
            (&deep, "nested more than"),
        ] {
            let error = load(text).unwrap_err();
            assert!(error.contains(cause), "{cause}: {error}");
        }
    }

    #[test]
    fn so_is_what_nothing_asks_for() {
        let rules = load("act: rule:mine\nmine: '@'\nadmin: '!'\nother: http://judge.test");
        assert_eq!(rules.unwrap().unused(), ["admin", "other"]);
    }
}
