//! A cloud's settings, put together as openstacksdk does. Each of these overrides what precedes it:
//! its profile in `clouds-public.yaml`, `clouds.yaml`, `secure.yaml`, and its region's `values`.

use super::file::{File, Section};
use super::settings::{Settings, variable};
use crate::Failure;
use crate::failure::Result;

const OTHER_WAYS: &str = "set the OS_* variables, or name a cloud with --os-cloud";
const PLACES: &str = "., ~/.config/openstack or /etc/openstack";

pub(super) fn named(name: &str, variables: Settings) -> Result<Settings> {
    let files = files()?;
    let is_in_a_file = files.iter().any(|file| file.cloud(name).is_some());
    // The clients count the variables as one more cloud.
    if !is_in_a_file && name == variable("OS_CLOUD_NAME").as_deref().unwrap_or("envvars") {
        return Ok(variables);
    }
    settings_of(name, &files, variables)
}

/// Where there is one cloud, it need not be named.
pub(super) fn the_only(variables: Settings) -> Result<Settings> {
    let files = files()?;
    let Some(file) = files.iter().find(|file| !file.names().is_empty()).or(files.first()) else {
        return Err(Failure::usage(format!("there are no credentials; {OTHER_WAYS}")));
    };
    match file.names()[..] {
        [name] => settings_of(name, &files, variables),
        _ => Err(Failure::usage(format!("{}; {OTHER_WAYS}", file.inventory()))),
    }
}

fn files() -> Result<Vec<File>> {
    let clouds = File::find(variable("OS_CLIENT_CONFIG_FILE"), "clouds")?;
    let secure = File::find(variable("OS_CLIENT_SECURE_FILE"), "secure")?;
    Ok(clouds.into_iter().chain(secure).collect())
}

fn settings_of(name: &str, files: &[File], variables: Settings) -> Result<Settings> {
    let mut layers = Vec::from_iter(files.iter().filter_map(|it| Some((it, it.cloud(name)?))));
    let &(file, cloud) = layers.first().ok_or_else(|| no_such_cloud(name, files))?;
    let mut origin = format!("cloud '{name}' ({})", file.place(cloud.line));

    let profiles;
    if let Some(wanted) = layers.iter().rev().find_map(|(_, cloud)| cloud.profile.as_deref()) {
        profiles = File::find(None, "clouds-public")?;
        match profiles.as_ref().and_then(|file| Some((file, file.profile(wanted)?))) {
            Some(profile) => layers.insert(0, profile),
            // The cloud may be complete without it.
            None => origin += &format!(", whose profile '{wanted}' is in no clouds-public.yaml,"),
        }
    }

    let mut settings = Settings::of_cloud(origin);
    for (file, section) in &layers {
        if !section.regions.is_empty() {
            settings.unset("region_name");
        }
        file.apply(section, &mut settings)?;
    }
    enter_region(&layers, variables.get("region_name"), &mut settings)?;
    Ok(settings.with_blanks_from(variables))
}

/// The region is the one `asked` for, unless the cloud's `region_name` rules that out, or else the
/// cloud's first.
fn enter_region(
    layers: &[(&File, &Section)],
    asked: Option<&str>,
    settings: &mut Settings,
) -> Result {
    let listing = layers.iter().rfind(|(_, section)| !section.regions.is_empty());
    let named = settings.get("region_name").into_iter().flat_map(|names| names.split(','));
    let named = Vec::from_iter(named.map(str::trim));
    let first = named.first().copied().or(listing.map(|(_, it)| it.regions[0].name.as_str()));
    let asked = asked.filter(|asked| named.is_empty() || named.contains(asked));
    let Some(name) = asked.or(first).map(String::from) else { return Ok(()) };

    if let Some((file, section)) = listing
        && let Some(region) = section.regions.iter().find(|region| region.name == name)
    {
        file.apply(&region.values, settings)?;
    }
    settings.set_region(&name);
    Ok(())
}

fn no_such_cloud(name: &str, files: &[File]) -> Failure {
    Failure::usage(match Vec::from_iter(files.iter().map(File::inventory)).join("; ") {
        found if found.is_empty() => {
            format!("there is no readable clouds.yaml in {PLACES} to find cloud '{name}' in")
        }
        found => format!("there is no cloud '{name}': {found}"),
    })
}
