//! `trefoil pods`

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Out, given, some_change};
use crate::failure::Result;
use crate::output::{attributes, cell, items, note, text};
use crate::{Admin, Table};

#[derive(Subcommand)]
pub enum Action {
    /// List the pods, with their health and how full they are
    List,
    /// Show all that is known of a pod
    Show { pod: String },
    /// Register a region of Keystone's catalog as a pod
    Add {
        region: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change a pod's settings
    Set {
        pod: String,
        /// Its region in Keystone's catalog
        #[arg(long, value_name = "NAME")]
        region: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Have everything in a pod compared with the top now, and repaired
    Resync { pod: String },
    /// Send no new server or volume to a pod. What it has stays usable
    Drain { pod: String },
    /// Give up the servers, volumes and copies of a drained pod that is gone for good
    Abandon {
        pod: String,
        /// Confirm it, since it cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Forget a pod that holds nothing, with its gateways, bindings and jobs
    Remove { pod: String },
}

#[derive(Args, Serialize)]
pub struct Settings {
    /// Whether tenants see each of the pod's own availability zones [default for a new pod: yes,
    /// unless --zone or --pod-zone is given]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    own_zones: Option<bool>,
    /// The one zone that tenants see the pod as. With --own-zones, their name for --pod-zone
    #[arg(long = "zone", value_name = "NAME")]
    az_name: Option<String>,
    /// The zone to ask the pod's own Nova and Cinder for
    #[arg(long = "pod-zone", value_name = "NAME")]
    pod_az_name: Option<String>,
    /// A label
    #[arg(long = "data-center", value_name = "NAME")]
    dc_name: Option<String>,
    /// The VLANs that the pod allocates by itself, or '' for none
    #[arg(long, value_name = "PHYSNET:FIRST:LAST,...", value_delimiter = ',')]
    vlan_ranges: Option<Vec<String>>,
    /// The VNIs that the pod allocates by itself, or '' for none
    #[arg(long, value_name = "FIRST:LAST,...", value_delimiter = ',')]
    vni_ranges: Option<Vec<String>>,
    /// The highest VNI that the pod takes
    #[arg(long, value_name = "VNI")]
    max_vni: Option<u32>,
    /// How many addresses of a subnet the pod needs for DHCP and metadata
    #[arg(long, value_name = "N")]
    service_addresses: Option<u32>,
    /// Whether the pod is drained
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    maintenance: Option<bool>,
    /// Set the pod aside for flavors and volume types with this tag, or '' for none
    #[arg(long = "affinity-tag", value_name = "TAG")]
    resource_affinity_tag: Option<String>,
    /// When the pod counts as full
    #[arg(long, value_name = "PERCENT")]
    capacity_threshold: Option<u32>,
    /// Whether the pod passes flows of which its routers see one direction only
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    asymmetric_routing: Option<bool>,
}

impl Settings {
    /// To the Admin API, a pod that is given no zones is the top's own region.
    fn give_zones(&mut self, region: &str) {
        let named = self.az_name.clone().or(self.pod_az_name.clone());
        if !*self.own_zones.get_or_insert(named.is_none()) {
            self.az_name = named.or(Some(region.into()));
        }
    }

    /// `--zone` and `--own-zones yes` each undo the other, unless a zone is being renamed.
    fn switch_zones(&mut self) {
        match (self.own_zones, self.az_name.as_deref(), &self.pod_az_name) {
            (None, Some(name), None) if !name.is_empty() => self.own_zones = Some(false),
            (Some(true), None, None) => {
                self.az_name = Some(String::new());
                self.pod_az_name = Some(String::new());
            }
            _ => {}
        }
    }

    fn attributes(mut self, region: Option<&str>) -> Map<String, Value> {
        for ranges in [&mut self.vlan_ranges, &mut self.vni_ranges].into_iter().flatten() {
            ranges.retain(|range| !range.is_empty());
        }
        let mut attributes = given(&self);
        attributes.extend(region.map(|region| ("region_name".into(), region.into())));
        attributes
    }
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    match action {
        Action::List => {
            let pods = admin.list("pods", &[("probe", "true")]).await?;
            let header =
                ["POD", "ZONE", "HEALTH", "DRAINED", "FULLEST", "WAITING", "FAILING", "ID"];
            out.show(&pods, Table::of(header, pods.iter().map(row)))
        }
        Action::Show { pod } => {
            let pod = admin.pod(&pod).await?;
            out.show(&pod, attributes(&pod))
        }
        Action::Add { region, mut settings } => {
            settings.give_zones(&region);
            let new = json!({ "pod": settings.attributes(Some(&region)) });
            let pod = &admin.post(&["pods"], new).await?["pod"];
            let known = admin.session.regions_with("network");
            if !known.contains(&*region) {
                let known = Vec::from_iter(known).join(", ");
                note(&format!(
                    "The catalog has no Neutron in region {region} yet, only in: {known}."
                ));
            }
            let zones = &pod["zones"]["server"];
            let place = match items(zones).len() {
                0 => "with its own zones, which its Nova has not told yet".into(),
                1 => format!("in zone {}", cell(zones)),
                _ => format!("in zones {}", cell(zones)),
            };
            out.say(pod, &format!("Registered pod {region} {place}."))
        }
        Action::Set { pod, region, mut settings } => {
            settings.switch_zones();
            let pod =
                change(admin, &pod, some_change(settings.attributes(region.as_deref()))?).await?;
            out.show(&pod, attributes(&pod))
        }
        Action::Resync { pod } => {
            // Any change starts one, even an empty change.
            let pod = change(admin, &pod, json!({})).await?;
            let name = text(&pod["region_name"]);
            out.say(&pod, &format!("Started a resync of pod {name}."))
        }
        Action::Drain { pod } => {
            let pod = change(admin, &pod, json!({"maintenance": true})).await?;
            let name = text(&pod["region_name"]);
            let undo = format!("`trefoil pods set {name} --maintenance no` undoes this");
            out.say(&pod, &format!("Pod {name} gets no new servers or volumes; {undo}."))
        }
        Action::Abandon { pod, .. } => {
            let pod = admin.pod(&pod).await?;
            let answer = admin.post(&["pods", text(&pod["pod_id"]), "abandon"], json!({})).await?;
            out.show(&answer["abandoned"], attributes(&answer["abandoned"]))
        }
        Action::Remove { pod } => {
            let pod = admin.pod(&pod).await?;
            admin.delete(&["pods", text(&pod["pod_id"])], &[]).await?;
            out.say(&pod, &format!("Removed pod {}.", text(&pod["region_name"])))
        }
    }
}

async fn change(admin: &Admin, pod: &str, change: Value) -> Result<Value> {
    let pod = admin.pod(pod).await?;
    let changed = admin.put(&["pods", text(&pod["pod_id"])], json!({ "pod": change })).await?;
    Ok(changed["pod"].clone())
}

fn row(pod: &Value) -> [String; 8] {
    let health = &pod["health"];
    [
        cell(&pod["region_name"]),
        cell(&pod["zones"]["server"]),
        cell(&health["status"]),
        cell(&pod["maintenance"]),
        fullest(&pod["capacity"]).unwrap_or_else(|| "-".into()),
        cell(&health["jobs"]["waiting"]),
        cell(&health["jobs"]["failing"]),
        cell(&pod["pod_id"]),
    ]
}

/// The resource that is nearest to running out, as in `83% MEMORY_MB`.
fn fullest(capacity: &Value) -> Option<String> {
    let readings = capacity.as_object()?.values().filter_map(|it| it["usage"].as_object());
    let shares = readings.flatten().filter_map(|(resource, usage)| {
        let (used, total) = (usage["used"].as_u64()?, usage["total"].as_u64()?);
        Some((used.saturating_mul(100).checked_div(total)?, resource))
    });
    shares.max().map(|(percent, resource)| format!("{percent}% {resource}"))
}
