//! Whether a pod's services would still reach each other once its public endpoints are the top's.
//!
//! No API tells which endpoint one of them calls, so this reads their configuration files.

use std::path::{Path, PathBuf};

use ini::{Ini, ParseOption};
use trefoil_pods::{Cloud, PodEndpoint};

use crate::Finding;
use crate::finding::{Check, listed};

const NAME: &str = "take-over";

/// Each service's files, in the order in which it reads them.
#[derive(clap::Args)]
pub struct ServiceConfigs {
    /// The pod's nova.conf, to check which endpoints it calls. Repeat it for further files
    #[arg(long, value_name = "FILE")]
    nova_conf: Vec<PathBuf>,
    /// The same for neutron.conf
    #[arg(long, value_name = "FILE")]
    neutron_conf: Vec<PathBuf>,
    /// The same for cinder.conf
    #[arg(long, value_name = "FILE")]
    cinder_conf: Vec<PathBuf>,
}

/// How one service finds another.
struct Call {
    caller: &'static str,
    /// Also the name of the section.
    callee: &'static str,
    /// The callee's types in the catalog.
    types: &'static [&'static str],
    option: &'static str,
    default: &'static str,
    wanted: &'static str,
    /// An option with a URL, which makes it ignore the catalog.
    bypass: Option<&'static str>,
}

const CALLS: [Call; 4] = [
    Call {
        caller: "nova",
        callee: "neutron",
        types: &["network"],
        option: "valid_interfaces",
        default: "internal,public",
        wanted: "internal",
        bypass: Some("endpoint_override"),
    },
    Call {
        caller: "nova",
        callee: "cinder",
        types: VOLUME,
        option: "catalog_info",
        default: "volumev3::publicURL",
        wanted: "volumev3::internalURL",
        bypass: Some("endpoint_template"),
    },
    Call {
        caller: "neutron",
        callee: "nova",
        types: &["compute"],
        option: "endpoint_type",
        default: "public",
        wanted: "internal",
        bypass: None,
    },
    Call {
        caller: "cinder",
        callee: "nova",
        types: &["compute"],
        option: "interface",
        default: "public",
        wanted: "internal",
        bypass: None,
    },
];
const VOLUME: &[&str] = &["volumev3", "block-storage"];

pub async fn check_take_over(
    cloud: &Cloud,
    region: &str,
    configs: &ServiceConfigs,
) -> Vec<Finding> {
    let check = Check::new(NAME, region);
    let endpoints = match cloud.endpoints_of(region).await {
        Ok(endpoints) => endpoints,
        Err(error) => return vec![check.failed(error.detail(), "Read Keystone's log.")],
    };
    let has = |types: &[&str], interface: &str| {
        let is_it = |it: &PodEndpoint| {
            it.interface == interface && types.contains(&it.service_type.as_str())
        };
        endpoints.iter().any(is_it)
    };
    if !has(&["network", "compute"], "public") {
        let remedy = "Name the region as `openstack region list` spells it.";
        return vec![check.failed("has no public endpoint of Neutron or Nova", remedy)];
    }
    let types = CALLS.iter().flat_map(|call| call.types);
    let mut lacking =
        Vec::from_iter(types.filter(|it| has(&[it], "public") && !has(&[it], "internal")));
    lacking.dedup();
    let mut findings = vec![match lacking[..] {
        [] => check.ok("each public endpoint has an internal one beside it"),
        _ => check.failed(
            format!("has no internal endpoint for {}", listed(lacking)),
            format!("Run `openstack endpoint create --region {region} TYPE internal URL`."),
        ),
    }];
    let is_made = |call: &&Call| {
        has(call.types, "public") && (call.caller != "cinder" || has(VOLUME, "public"))
    };
    findings.extend(CALLS.iter().filter(is_made).map(|call| call.judge(region, configs)));
    // Two checks read nova.conf.
    findings.dedup_by(|a, b| (&a.subject, &a.finding) == (&b.subject, &b.finding));
    findings
}

impl Call {
    fn judge(&self, region: &str, configs: &ServiceConfigs) -> Finding {
        let Self { caller, callee, option, wanted, .. } = *self;
        let check = Check::new(NAME, format!("{region}/{caller}"));
        let setting = format!("[{callee}] {option} = {wanted}");
        let paths = match caller {
            "nova" => &configs.nova_conf,
            "neutron" => &configs.neutron_conf,
            _ => &configs.cinder_conf,
        };
        if paths.is_empty() {
            return check
                .unchecked(format!("it needs {setting}; --{caller}-conf FILE checks that"));
        }
        let files = match paths.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>() {
            Ok(files) => files,
            Err(why) => {
                return check.failed(why, format!("Give --{caller}-conf a copy of the file."));
            }
        };
        // The last one counts, and a section's name has no case.
        let value = |option: &str| {
            let sections = files.iter().flat_map(Ini::iter);
            let own = sections.filter(|it| it.0.is_some_and(|it| it.eq_ignore_ascii_case(callee)));
            own.flat_map(|it| it.1.get_all(option)).last().filter(|value| !value.is_empty())
        };
        if let Some(url) = self.bypass.and_then(value) {
            return check.ok(format!("calls {callee} at {url}"));
        }
        // As `admin,public` or as `volumev3::adminURL`.
        let chosen = value(option).unwrap_or(self.default).split(',').next().unwrap_or_default();
        match chosen.rsplit(':').next().unwrap_or_default().trim().trim_end_matches("URL") {
            interface @ ("internal" | "admin") => {
                check.ok(format!("calls {callee} at its {interface} endpoint"))
            }
            interface => check.failed(
                format!("calls {callee} at its {interface} endpoint, which would lead to trefoil"),
                format!("Set {setting} in {caller}.conf on each host, and restart {caller}."),
            ),
        }
    }
}

fn read(path: &Path) -> Result<Ini, String> {
    let as_oslo = ParseOption {
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..ParseOption::default()
    };
    Ini::load_from_file_opt(path, as_oslo)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}
