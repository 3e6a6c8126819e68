//! `trefoil pods`

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use serde_json::json;
use trefoil_admin::{KeystoneLogin, Losses, Name, Pod, PodChange};
use trefoil_pods::Method;

use super::{Out, evacuation, require_some};
use crate::admin::parse;
use crate::failure::Result;
use crate::output::{attributes, cell, note};
use crate::{Admin, Table};

#[derive(Subcommand)]
pub enum Action {
    /// List the pods, with their health and how full they are
    List,
    /// Show all that is known of a pod
    Show { pod: String },
    /// Register a region of Keystone's catalog as a pod, or with --os-cloud another cloud
    Add {
        region: Name,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change a pod's settings, or with --os-cloud its login
    Set {
        pod: String,
        /// Its region in Keystone's catalog
        #[arg(long, value_name = "NAME")]
        region: Option<Name>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Have everything in a pod compared with the top now, and repaired
    Resync { pod: String },
    /// Send no new server or volume to a pod. What it has stays usable
    Drain { pod: String },
    /// Drain a pod, and move its servers, volumes and routers to others
    Evacuate(evacuation::Evacuate),
    /// Give up the servers, volumes and copies of a drained pod that is gone for good
    Abandon {
        pod: String,
        /// Confirm it, since it cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Forget a pod that holds nothing, with its gateways, bindings and jobs
    Remove {
        pod: String,
        /// Leave in a pod with a Keystone of its own what trefoil has made there
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
pub struct Settings {
    /// Whether tenants see each of the pod's own availability zones [default for a new pod: yes,
    /// unless --zone or --pod-zone is given]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    own_zones: Option<bool>,
    /// The one zone that tenants see the pod as. With --own-zones, their name for --pod-zone
    #[arg(long = "zone", value_name = "NAME")]
    az_name: Option<Name>,
    /// The zone to ask the pod's own Nova and Cinder for
    #[arg(long = "pod-zone", value_name = "NAME")]
    pod_az_name: Option<Name>,
    /// A label
    #[arg(long = "data-center", value_name = "NAME")]
    dc_name: Option<Name>,
    /// The VLANs that the pod allocates by itself, or '' for none
    #[arg(long, value_name = "PHYSNET:FIRST:LAST,...", value_delimiter = ',')]
    vlan_ranges: Option<Vec<String>>,
    /// The VNIs that the pod allocates by itself, or '' for none
    #[arg(long, value_name = "FIRST:LAST,...", value_delimiter = ',')]
    vni_ranges: Option<Vec<String>>,
    /// The highest VNI that the pod takes
    #[arg(long, value_name = "VNI")]
    max_vni: Option<i64>,
    /// How many addresses of a subnet the pod needs for DHCP and metadata
    #[arg(long, value_name = "N")]
    service_addresses: Option<i64>,
    /// Whether the pod is drained
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    maintenance: Option<bool>,
    /// Set the pod aside for flavors and volume types with this tag, or '' for none
    #[arg(long = "affinity-tag", value_name = "TAG")]
    resource_affinity_tag: Option<Name>,
    /// When the pod counts as full
    #[arg(long, value_name = "PERCENT")]
    capacity_threshold: Option<i64>,
    /// Whether the pod passes flows of which its routers see one direction only
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    asymmetric_routing: Option<bool>,
    /// In a pod with a Keystone of its own, use this flavor of the pod's, or '' for none
    #[arg(long, value_name = "FLAVOR=PODS", value_parser = pair)]
    map_flavor: Vec<(Name, Name)>,
    /// The same for a volume type
    #[arg(long, value_name = "TYPE=PODS", value_parser = pair)]
    map_volume_type: Vec<(Name, Name)>,
    /// Whether trefoil is to make no flavors and volume types in such a pod
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new())]
    fixed_catalog: Option<bool>,
}

fn pair(text: &str) -> Result<(Name, Name), String> {
    let (top, own) = text.split_once('=').ok_or("expected the top's name, '=' and the pod's")?;
    Ok((top.parse()?, own.parse()?))
}

impl Settings {
    /// To the Admin API, a pod that is given no zones is the top's own region.
    fn give_zones(&mut self, region: &Name) {
        let named = self.az_name.clone().or(self.pod_az_name.clone());
        if !*self.own_zones.get_or_insert(named.is_none()) {
            self.az_name = named.or(Some(region.clone()));
        }
    }

    /// `--zone` and `--own-zones yes` each undo the other, unless a zone is being renamed.
    fn switch_zones(&mut self) {
        match (self.own_zones, self.az_name.as_deref(), &self.pod_az_name) {
            (None, Some(name), None) if !name.is_empty() => self.own_zones = Some(false),
            (Some(true), None, None) => {
                self.az_name = Some(Name::default());
                self.pod_az_name = Some(Name::default());
            }
            _ => {}
        }
    }

    fn change(self, region_name: Option<Name>, keystone: Option<KeystoneLogin>) -> PodChange {
        let map = |pairs: Vec<_>| (!pairs.is_empty()).then(|| pairs.into_iter().collect());
        let ranges = |texts: Vec<String>| texts.into_iter().filter(|it| !it.is_empty()).collect();
        PodChange {
            region_name,
            az_name: self.az_name,
            pod_az_name: self.pod_az_name,
            own_zones: self.own_zones,
            dc_name: self.dc_name,
            vlan_ranges: self.vlan_ranges.map(ranges),
            vni_ranges: self.vni_ranges.map(ranges),
            max_vni: self.max_vni,
            service_addresses: self.service_addresses,
            maintenance: self.maintenance,
            resource_affinity_tag: self.resource_affinity_tag,
            capacity_threshold: self.capacity_threshold,
            asymmetric_routing: self.asymmetric_routing,
            keystone,
            flavor_map: map(self.map_flavor),
            volume_type_map: map(self.map_volume_type),
            fixed_catalog: self.fixed_catalog,
        }
    }
}

pub(super) async fn run(
    action: Action,
    login: Option<KeystoneLogin>,
    admin: &Admin,
    out: Out,
) -> Result {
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
            let pod: &Pod = &admin
                .write(Method::POST, &["pods"], &settings.change(Some(region), login))
                .await?;
            let region = &pod.region_name;
            let known = admin.session.regions_with("network");
            if !known.contains(&**region) && pod.keystone.is_none() {
                let known = Vec::from_iter(known).join(", ");
                note(&format!(
                    "The catalog has no Neutron in region {region} yet, only in: {known}."
                ));
            }
            let zones = &pod.zones.server;
            let place = match zones.len() {
                0 => "with its own zones, which its Nova has not told yet".into(),
                1 => format!("in zone {}", cell(zones)),
                _ => format!("in zones {}", cell(zones)),
            };
            out.say(pod, &format!("Registered pod {region} {place}."))
        }
        Action::Set { pod, region, mut settings } => {
            settings.switch_zones();
            let wanted = settings.change(region, login);
            require_some(&wanted)?;
            let pod = change(admin, &pod, wanted).await?;
            out.show(&pod, attributes(&pod))
        }
        Action::Resync { pod } => {
            // Any change starts one, even an empty change.
            let pod = change(admin, &pod, PodChange::default()).await?;
            let name = &pod.region_name;
            out.say(&pod, &format!("Started a resync of pod {name}."))
        }
        Action::Drain { pod } => {
            let pod =
                change(admin, &pod, PodChange { maintenance: Some(true), ..PodChange::default() })
                    .await?;
            let name = &pod.region_name;
            let undo = format!("`trefoil pods set {name} --maintenance no` undoes this");
            out.say(&pod, &format!("Pod {name} gets no new servers or volumes; {undo}."))
        }
        Action::Evacuate(wanted) => evacuation::run(wanted, admin, out).await,
        Action::Abandon { pod, .. } => {
            let pod = admin.pod(&pod).await?;
            let path = ["pods", &pod.pod_id.to_string(), "abandon"];
            let lost: Losses =
                parse(&admin.act(Method::POST, &path, json!({})).await?["abandoned"])?;
            out.show(&lost, attributes(&lost))
        }
        Action::Remove { pod, force } => {
            let pod = admin.pod(&pod).await?;
            admin
                .delete(&["pods", &pod.pod_id.to_string()], &[("force", &force.to_string())])
                .await?;
            out.say(&pod, &format!("Removed pod {}.", pod.region_name))
        }
    }
}

async fn change(admin: &Admin, pod: &str, change: PodChange) -> Result<Pod> {
    let id = admin.pod(pod).await?.pod_id.to_string();
    admin.write(Method::PUT, &["pods", &id], &change).await
}

fn row(pod: &Pod) -> [String; 8] {
    [
        cell(&pod.region_name),
        cell(&pod.zones.server),
        cell(&pod.health.status),
        cell(&pod.maintenance),
        cell(&fullest(pod)),
        cell(&pod.health.jobs.waiting),
        cell(&pod.health.jobs.failing),
        cell(&pod.pod_id),
    ]
}

/// The resource that is nearest to running out, as in `83% MEMORY_MB`.
fn fullest(pod: &Pod) -> Option<String> {
    let shares = pod.capacity.values().flat_map(|it| &it.usage).filter_map(|(resource, usage)| {
        Some((usage.used.saturating_mul(100).checked_div(usage.total)?, resource))
    });
    shares.max().map(|(percent, resource)| format!("{percent}% {resource}"))
}
