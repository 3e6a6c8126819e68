//! `clouds.yaml` and `secure.yaml`, found where OpenStack's clients look for them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::settings::{self, Settings, variable};
use crate::failure::Result;
use crate::{Failure, NOT_TEXT, is_garbled, read_text};

const OTHER_WAYS: &str = "set the OS_* variables, or name a cloud with --os-cloud";

pub(super) fn named(name: &str) -> Result<Settings> {
    let missing = format!(
        "there is no clouds.yaml in ., ~/.config/openstack or /etc/openstack to find cloud '{name}' in"
    );
    settings_of(name, &Document::clouds()?.ok_or_else(|| Failure::usage(missing))?)
}

/// Where there is one cloud, it need not be named.
pub(super) fn the_only() -> Result<Settings> {
    let Some(document) = Document::clouds()? else {
        return Err(Failure::usage(format!("there are no credentials; {OTHER_WAYS}")));
    };
    match Vec::from_iter(document.clouds.keys())[..] {
        [name] => settings_of(name, &document),
        _ => Err(Failure::usage(format!("{}; {OTHER_WAYS}", document.inventory()))),
    }
}

fn settings_of(name: &str, document: &Document) -> Result<Settings> {
    let missing =
        || Failure::usage(format!("there is no cloud '{name}': {}", document.inventory()));
    let (name, cloud) = document.cloud(name).ok_or_else(missing)?;
    let place = document.place(cloud.referenced.line());
    let mut settings = Settings::of_cloud(format!("cloud '{name}' ({place})"));
    document.apply(name, &mut settings)?;
    if let Some(secure) = Document::find("OS_CLIENT_SECURE_FILE", "secure")? {
        secure.apply(name, &mut settings)?;
    }
    Ok(settings)
}

#[derive(Default, Deserialize)]
struct Document {
    #[serde(skip)]
    path: PathBuf,
    #[serde(default, alias = "Clouds", alias = "CLOUDS")]
    clouds: BTreeMap<String, Spanned<Option<Section>>>,
}

impl Document {
    fn clouds() -> Result<Option<Self>> {
        Self::find("OS_CLIENT_CONFIG_FILE", "clouds")
    }

    fn find(naming_variable: &str, stem: &str) -> Result<Option<Self>> {
        let own = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")? + "/.config"));
        let own = own.map(|directory| directory + "/openstack");
        let directories = [Some(".".into()), own, Some("/etc/openstack".into())];
        let mut usual = directories.into_iter().flatten().flat_map(|directory: String| {
            ["yaml", "yml", "json"].map(|end| format!("{directory}/{stem}.{end}"))
        });
        let path = variable(naming_variable).or_else(|| usual.find(|it| Path::new(it).exists()));
        path.map(|path| Self::read(path.into())).transpose()
    }

    fn read(path: PathBuf) -> Result<Self> {
        let text = read_text(&path)
            .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", path.display())))?;
        // A snippet would quote the lines around the mistake, and so the password.
        let options = serde_saphyr::options! { with_snippet: false };
        let parsed = serde_saphyr::from_str_with_options(&text, options);
        let document: Option<Self> = parsed.map_err(|error| {
            // For a tab, the parser names the line before.
            let tabbed = text.lines().position(|it| it.trim_start_matches(' ').starts_with('\t'));
            let (path, reason) = (path.display(), error.to_string());
            Failure::usage(match tabbed.filter(|_| reason.contains("tab")) {
                Some(index) => {
                    format!("line {} of {path}: indent with spaces, not tabs", index + 1)
                }
                None => format!("{path}: {reason}"),
            })
        })?;
        Ok(Self { path, ..document.unwrap_or_default() })
    }

    fn cloud(&self, name: &str) -> Option<(&String, &Spanned<Option<Section>>)> {
        let mut alike = self.clouds.iter().filter(|(it, _)| it.eq_ignore_ascii_case(name));
        self.clouds.get_key_value(name).or_else(|| alike.next().filter(|_| alike.next().is_none()))
    }

    fn apply(&self, name: &str, settings: &mut Settings) -> Result {
        let Some((_, cloud)) = self.cloud(name) else { return Ok(()) };
        let mut seen = BTreeMap::new();
        for (key, Spanned { value, defined, .. }) in cloud.value.iter().flat_map(|it| &it.0) {
            let Some(value) = value.as_deref().filter(|it| !it.is_empty()) else { continue };
            let place = self.place(defined.line());
            if is_garbled(value) {
                return Err(Failure::usage(format!("{place}: {key}: {NOT_TEXT}")));
            }
            if let Some((other, line)) = seen.insert(key, (value, defined.line()))
                && other != value
            {
                return Err(Failure::usage(format!(
                    "{place}: {key} has another value on line {line}"
                )));
            }
            settings.set(key, value, place);
        }
        Ok(())
    }

    fn place(&self, line: u64) -> String {
        format!("line {line} of {}", self.path.display())
    }

    fn inventory(&self) -> String {
        let path = self.path.display();
        match Vec::from_iter(self.clouds.keys().map(String::as_str)).join(", ") {
            names if names.is_empty() => format!("{path} has nothing under `clouds:`"),
            names => format!("{path} has {names}"),
        }
    }
}

/// A cloud's settings, with those under its `auth`. Values stay text: `007` may be a password.
struct Section(Vec<(&'static str, Spanned<Option<String>>)>);

impl<'de> Deserialize<'de> for Section {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Section {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("indented `key: value` lines")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name.eq_ignore_ascii_case("auth") {
                self.0.extend(map.next_value::<Option<Self>>()?.into_iter().flat_map(|it| it.0));
            } else if let Some(key) = settings::key(&name) {
                self.0.push((key, map.next_value()?));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
