//! The keys that a file and the environment set, each with the place that set it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use toml::de::{DeTable, DeValue};
use trefoil_files::{NOT_TEXT, is_garbled, read_text};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: std::path::PathBuf, cause: std::io::Error },
    #[error("{place}: {reason}")]
    Syntax { place: Place, reason: String },
    #[error("{place}: unknown key {key}{advice}")]
    Unknown { place: Place, key: String, advice: String },
    #[error("{place}: {key}: {reason}")]
    Invalid { place: Place, key: String, reason: String },
    #[error(
        "{key} is required; set it in the service's file, which --config or TREFOIL_CONFIG names, or as {}",
        variable(key)
    )]
    Missing { key: &'static str },
}

#[derive(Clone, Debug, derive_more::Display)]
pub enum Place {
    #[display("line {_0} of the configuration")]
    Line(usize),
    #[display("environment variable {_0}")]
    Variable(String),
}

const VARIABLE_PREFIX: &str = "TREFOIL_";

fn variable(key: &str) -> String {
    format!("{VARIABLE_PREFIX}{}", key.replace('.', "__").to_uppercase())
}

/// Every value is kept as text, since the environment has nothing else.
enum Text {
    One(String),
    List(Vec<String>),
}

/// Reading a key removes it, so those left at the end are the unknown ones.
pub(super) struct Keys {
    unread: BTreeMap<String, (Place, Text)>,
    /// Every key that has been asked for.
    pub(super) known: BTreeSet<String>,
}

impl Keys {
    pub(super) fn from_toml(text: &str) -> Result<Self, ConfigError> {
        let line = |offset| {
            Place::Line(text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1)
        };
        // The parser's own message would quote the line, which may hold a password.
        let document = DeTable::parse(text).map_err(|error| ConfigError::Syntax {
            place: line(error.span().map_or(0, |span| span.start)),
            reason: error.message().into(),
        })?;

        let mut keys = BTreeMap::new();
        for (section, entries) in document.get_ref() {
            let DeValue::Table(entries) = entries.get_ref() else {
                let reason = format!("{section} must be a [section], or a key inside one");
                return Err(ConfigError::Syntax { place: line(section.span().start), reason });
            };
            for (name, value) in entries {
                let (key, place) =
                    (format!("{section}.{name}").to_lowercase(), line(name.span().start));
                let Some(value) = text_of(value.get_ref()) else {
                    let reason = "expected text, a whole number, true, false or a list".into();
                    return Err(ConfigError::Invalid { place, key, reason });
                };
                if let Some((other, _)) = keys.insert(key.clone(), (place.clone(), value)) {
                    let reason = format!("it is also set on {other}");
                    return Err(ConfigError::Invalid { place, key, reason });
                }
            }
        }
        Ok(Self { unread: keys, known: BTreeSet::new() })
    }

    /// Takes `TREFOIL_<SECTION>__<KEY>`. Variables without the double underscore are not keys.
    pub(super) fn override_with(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in variables {
            if let Some(key) = name.strip_prefix(VARIABLE_PREFIX).filter(|key| key.contains("__")) {
                let key = key.to_lowercase().replacen("__", ".", 1);
                self.unread.insert(key, (Place::Variable(name), Text::One(value)));
            }
        }
    }

    pub(super) fn get<T: FromStr<Err: Display>>(
        &mut self,
        key: &str,
    ) -> Result<Option<T>, ConfigError> {
        self.get_with(key, |text| text.parse().map_err(|error| format!("{error}")))
    }

    pub(super) fn get_with<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        self.take(key, |value| match value {
            Text::One(text) if text.is_empty() => Err("the value is empty".into()),
            Text::One(text) if is_garbled(&text) => Err(NOT_TEXT.into()),
            Text::One(text) => parse(&text),
            Text::List(_) => Err("expected one value, not a list".into()),
        })
    }

    /// The key's value, or what is in the file that `<key>_file` names.
    pub(super) fn secret<T>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        let given = self.get_with(key, &parse)?;
        let read = self.get_with(&format!("{key}_file"), |path| {
            if given.is_some() {
                return Err(format!("{key} is set too"));
            }
            match text_in(path)?.trim_end_matches(['\r', '\n']) {
                "" => Err(format!("{path} is empty")),
                text if text.contains('\n') => Err(format!("{path} has more than one line")),
                text if is_garbled(text) => Err(NOT_TEXT.into()),
                text => parse(text),
            }
        })?;
        Ok(given.or(read))
    }

    pub(super) fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        key: &str,
        valid: RangeInclusive<T>,
    ) -> Result<Option<T>, ConfigError> {
        self.get_with(key, |text| {
            text.trim().parse().ok().filter(|number| valid.contains(number)).ok_or_else(|| {
                format!("'{text}' is not a whole number from {} to {}", valid.start(), valid.end())
            })
        })
    }

    pub(super) fn flag(&mut self, key: &str) -> Result<Option<bool>, ConfigError> {
        self.get_with(key, |text| {
            let word = text.trim().to_lowercase();
            word.parse().map_err(|_| format!("'{text}' is neither true nor false"))
        })
    }

    /// A list, or text with commas, of ranges that do not overlap.
    pub(super) fn ranges<T: FromStr<Err: Display> + Display>(
        &mut self,
        key: &str,
        overlap: fn(&T, &T) -> bool,
    ) -> Result<Option<Vec<T>>, ConfigError> {
        self.take(key, |value| {
            let items = match value {
                Text::List(items) => items,
                Text::One(text) => text.split_terminator(',').map(String::from).collect(),
            };
            let mut ranges = Vec::new();
            for item in items {
                let range = item.parse().map_err(|error| format!("{error}"))?;
                if let Some(earlier) = ranges.iter().find(|earlier| overlap(earlier, &range)) {
                    return Err(format!("{earlier} overlaps {range}"));
                }
                ranges.push(range);
            }
            Ok(ranges)
        })
    }

    pub(super) fn refuse_unread(&mut self) -> Result<(), ConfigError> {
        let Some((key, (place, _))) = self.unread.pop_first() else { return Ok(()) };
        let name = |key: &str| key.rsplit('.').next().map(|name| name.replace('-', "_"));
        let namesakes = self.known.iter().filter(|known| name(known) == name(&key));
        let advice = match Vec::from_iter(namesakes.map(String::as_str)).join(" or ") {
            none if none.is_empty() => none,
            namesakes => format!("; did you mean {namesakes}?"),
        };
        Err(ConfigError::Unknown { place, key, advice })
    }

    fn take<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(Text) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        self.known.insert(key.into());
        let Some((key, (place, value))) = self.unread.remove_entry(key) else { return Ok(None) };
        parse(value).map(Some).map_err(|reason| ConfigError::Invalid { place, key, reason })
    }
}

pub(super) fn text_in(path: &str) -> Result<String, String> {
    read_text(path.as_ref()).map_err(|cause| format!("cannot read {path}: {cause}"))
}

fn text_of(value: &DeValue<'_>) -> Option<Text> {
    let scalar = |value: &DeValue<'_>| match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(number.to_string()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    };
    match value {
        DeValue::Array(items) => {
            items.iter().map(|item| scalar(item.get_ref())).collect::<Option<_>>().map(Text::List)
        }
        value => scalar(value).map(Text::One),
    }
}
