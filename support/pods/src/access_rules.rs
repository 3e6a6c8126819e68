//! The calls that an application credential is limited to.

use serde::Deserialize;

/// The credential's owner writes the patterns, and some take exponential time to match.
const MOST_STEPS: u32 = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct AccessRules(Vec<AccessRule>);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct AccessRule {
    service: String,
    method: String,
    path: String,
}

impl AccessRules {
    /// A service may have several types in the catalog, and a call several spellings of its path.
    pub fn allow(&self, service_types: &[&str], method: &str, paths: &[&str]) -> bool {
        let mut steps = MOST_STEPS;
        let is_candidate =
            |rule: &&AccessRule| rule.method == method && service_types.contains(&&*rule.service);
        self.0.iter().filter(is_candidate).any(|rule| {
            let pattern = rule.path.trim_end_matches('/').as_bytes();
            paths.iter().any(|path| matches(pattern, path.as_bytes(), &mut steps))
        })
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }
}

/// `**` stands for anything, and `*` or `{name}` for some of one segment.
fn matches(pattern: &[u8], path: &[u8], steps: &mut u32) -> bool {
    let Some(left) = steps.checked_sub(1) else { return false };
    *steps = left;
    let segment = || 1..=path.iter().take_while(|&&byte| byte != b'/').count();
    let name_end = || pattern.iter().position(|&byte| byte == b'}');
    let (lengths, rest) = match pattern {
        [] => return path.is_empty(),
        [b'*', b'*', rest @ ..] => (0..=path.len(), rest),
        [b'*', rest @ ..] => (segment(), rest),
        [b'{', ..] if let Some(end) = name_end() => (segment(), &pattern[end + 1..]),
        [byte, rest @ ..] if path.first() == Some(byte) => (1..=1, rest),
        _ => return false,
    };
    // Or a long path would cost its length again at each step.
    *steps = steps.saturating_sub(*lengths.end() as u32 / 64);
    lengths.into_iter().any(|length| matches(rest, &path[length..], steps))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(path: &str) -> AccessRules {
        let (service, method) = ("compute".into(), "GET".into());
        AccessRules(vec![AccessRule { service, method, path: path.into() }])
    }

    #[test]
    fn a_path_must_match_whole() {
        for (pattern, path, is_allowed) in [
            ("/v2.1/servers", "/v2.1/servers", true),
            ("/v2.1/servers/", "/v2.1/servers", true),
            ("/v2.1/servers", "/v2x1/servers", false),
            ("/v2.1/servers", "/v2.1/servers/1", false),
            ("/v2.1/servers/*", "/v2.1/servers/1", true),
            ("/v2.1/servers/*", "/v2.1/servers", false),
            ("/v2.1/servers/*", "/v2.1/servers/1/ips", false),
            ("/v2.1/servers/{id}/ips", "/v2.1/servers/1/ips", true),
            ("/v2.1/**", "/v2.1/servers/1/ips", true),
            ("/v2.1/os-*", "/v2.1/os-keypairs", true),
            ("/v2.1/{", "/v2.1/{", true),
        ] {
            assert_eq!(only(pattern).allow(&["compute"], "GET", &[path]), is_allowed, "{pattern}");
        }
    }

    #[test]
    fn so_must_the_service_and_the_method() {
        assert!(!only("/**").allow(&["network"], "GET", &["/a"]));
        assert!(!only("/**").allow(&["compute"], "PUT", &["/a"]));
    }

    #[test]
    fn a_pattern_that_would_take_for_ever_is_a_refusal() {
        let (pattern, path) = ("**a".repeat(70) + "b", "a".repeat(60_000));
        assert!(!only(&pattern).allow(&["compute"], "GET", &[&path]));
    }
}
