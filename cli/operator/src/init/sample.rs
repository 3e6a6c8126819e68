//! The sample configuration, filled in.

/// A line `#key = value` shows a default, and one that starts with `# ` explains.
pub const SAMPLE: &str = include_str!("../../../../packaging/trefoil.toml");

/// Sets each `section.key` that has a value, in its place among the sample's comments.
pub(super) fn filled(values: &[(&str, Option<String>)]) -> String {
    let mut section = "";
    let fill = |line: &'static str| {
        if line.starts_with('[') {
            section = line.trim_matches(['[', ']']);
        }
        let name = line.trim_start_matches('#').split(" = ").next().unwrap_or_default();
        match values.iter().find(|(key, _)| key.split_once('.') == Some((section, name))) {
            Some((_, Some(value))) => format!("{name} = {}\n", toml::Value::from(value.as_str())),
            _ => format!("{line}\n"),
        }
    };
    SAMPLE.lines().map(fill).collect()
}
