//! `clouds.yaml`, `secure.yaml` or `clouds-public.yaml`, found where OpenStack's clients look.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fmt, fs};

use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;
use trefoil_files::{NOT_TEXT, is_garbled, read_text};

use super::settings::{self, Settings, variable};
use crate::Failure;
use crate::failure::Result;

#[derive(Default, Deserialize)]
pub(super) struct File {
    #[serde(skip)]
    path: PathBuf,
    #[serde(default, alias = "Clouds", alias = "CLOUDS", deserialize_with = "sections")]
    clouds: BTreeMap<String, Section>,
    #[serde(default, rename = "public-clouds", deserialize_with = "sections")]
    #[serde(alias = "Public-Clouds", alias = "Public-clouds", alias = "PUBLIC-CLOUDS")]
    profiles: BTreeMap<String, Section>,
}

impl File {
    /// The file that the user has `named`, or the first with this `stem` that may be read.
    pub(super) fn find(named: Option<String>, stem: &str) -> Result<Option<Self>> {
        let mut usual = directories().flat_map(|directory| {
            ["yaml", "yml", "json"].map(|end| format!("{directory}/{stem}.{end}"))
        });
        let path = named.or_else(|| usual.find(|path| fs::File::open(path).is_ok()));
        path.map(|path| Self::read(path.into())).transpose()
    }

    fn read(path: PathBuf) -> Result<Self> {
        let text = read_text(&path)
            .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", path.display())))?;
        // A snippet would quote the lines around the mistake, and so the password.
        // A region may be called `no`.
        let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
        let parsed = serde_saphyr::from_str_with_options(&text, options);
        let file: Option<Self> = parsed.map_err(|error| {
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
        Ok(Self { path, ..file.unwrap_or_default() })
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.clouds.keys().map(String::as_str).collect()
    }

    pub(super) fn cloud(&self, name: &str) -> Option<&Section> {
        look_up(&self.clouds, name)
    }

    pub(super) fn profile(&self, name: &str) -> Option<&Section> {
        look_up(&self.profiles, name)
    }

    /// Overrides `settings` with those of one of this file's sections.
    pub(super) fn apply(&self, section: &Section, settings: &mut Settings) -> Result {
        let mut seen = BTreeMap::new();
        for Entry { key, value, line } in section.entries.iter().filter(|it| !it.value.is_empty()) {
            let place = self.place(*line);
            if is_garbled(value) {
                return Err(Failure::usage(format!("{place}: {key}: {NOT_TEXT}")));
            }
            if let Some((other, line)) = seen.insert(key, (value, line))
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

    pub(super) fn place(&self, line: u64) -> String {
        format!("line {line} of {}", self.path.display())
    }

    pub(super) fn inventory(&self) -> String {
        let path = self.path.display();
        match self.names().join(", ") {
            names if names.is_empty() => format!("{path} has nothing under `clouds:`"),
            names => format!("{path} has {names}"),
        }
    }
}

fn directories() -> impl Iterator<Item = String> {
    let own = [variable("XDG_CONFIG_HOME"), variable("HOME").map(|home| home + "/.config")];
    let site = variable("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
    let site = Vec::from_iter(site.split(':').chain(["/etc"]).map(String::from));
    let parents = own.into_iter().flatten().chain(site);
    [".".into()].into_iter().chain(parents.map(|parent| parent + "/openstack"))
}

fn look_up<'a>(sections: &'a BTreeMap<String, Section>, name: &str) -> Option<&'a Section> {
    let alike = sections.iter().filter(|(it, _)| it.eq_ignore_ascii_case(name));
    let mut alike = alike.map(|(_, section)| section);
    sections.get(name).or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

fn sections<'de, D: Deserializer<'de>>(map: D) -> Result<BTreeMap<String, Section>, D::Error> {
    let sections = BTreeMap::<String, Spanned<Option<Section>>>::deserialize(map)?;
    let placed = |(name, section): (String, Spanned<Option<Section>>)| {
        (name, Section { line: section.referenced.line(), ..section.value.unwrap_or_default() })
    };
    Ok(sections.into_iter().map(placed).collect())
}

/// A cloud, a profile or a region's `values`, with what is under its `auth`.
#[derive(Default)]
pub(super) struct Section {
    pub(super) line: u64,
    pub(super) profile: Option<String>,
    pub(super) regions: Vec<Region>,
    entries: Vec<Entry>,
}

/// Values stay text: `007` may be a password.
struct Entry {
    key: &'static str,
    value: String,
    line: u64,
}

impl<'de> Deserialize<'de> for Section {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Section {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("indented `key: value` lines")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            match (name.to_lowercase().as_str(), settings::key(&name)) {
                ("auth", _) => {
                    let auth = map.next_value::<Option<Self>>()?;
                    self.entries.extend(auth.into_iter().flat_map(|it| it.entries));
                }
                ("profile", _) => self.profile = map.next_value()?,
                // The older name of `profile`.
                ("cloud", _) => self.profile = self.profile.or(map.next_value()?),
                ("regions", _) => self.regions = map.next_value::<Regions>()?.0,
                (_, Some(key @ "region_name")) => {
                    let Spanned { value: Regions(regions), defined, .. } = map.next_value()?;
                    let value = Vec::from_iter(regions.into_iter().map(|it| it.name)).join(",");
                    self.entries.push(Entry { key, value, line: defined.line() });
                }
                (_, Some(key)) => {
                    let Spanned::<Option<String>> { value, defined, .. } = map.next_value()?;
                    let value = value.unwrap_or_default();
                    self.entries.push(Entry { key, value, line: defined.line() });
                }
                (_, None) => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
pub(super) struct Region {
    #[serde(alias = "Name", alias = "NAME")]
    pub(super) name: String,
    #[serde(default, alias = "Values", alias = "VALUES")]
    pub(super) values: Section,
}

/// A region's name, a region with its `values`, or a list of those.
struct Regions(Vec<Region>);

impl<'de> Deserialize<'de> for Regions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Regions {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a region's name or a list of regions")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, name: &str) -> Result<Self, E> {
        Ok(Self(vec![Region { name: name.into(), values: Section::default() }]))
    }

    fn visit_u64<E: serde::de::Error>(self, name: u64) -> Result<Self, E> {
        self.visit_str(&name.to_string())
    }

    fn visit_i64<E: serde::de::Error>(self, name: i64) -> Result<Self, E> {
        self.visit_str(&name.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Ok(Self(vec![Region::deserialize(MapAccessDeserializer::new(map))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Self(regions)) = list.next_element()? {
            self.0.extend(regions);
        }
        Ok(self)
    }
}
