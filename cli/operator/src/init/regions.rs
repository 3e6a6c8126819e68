//! Which of the catalog's regions become pods.

use crate::failure::Result;
use crate::names::called;
use crate::session::Session;
use crate::{Exit, Failure, prompt};

const OWN_ZONES: &str = "each of its own";

#[derive(Clone)]
pub struct Pod {
    pub region: String,
    /// The one zone that tenants are to see, in place of the pod's own.
    pub zone: Option<String>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct Choice {
    /// Register this region as a pod, with its own zones or as the one zone ZONE. May be repeated
    #[arg(long = "pod", value_name = "REGION[=ZONE]", value_parser = pod)]
    pods: Vec<Pod>,
    /// Register every region that has a Neutron
    #[arg(long)]
    all_pods: bool,
    /// Register none [default: on a terminal, ask about each region]
    #[arg(long)]
    no_pods: bool,
}

impl Choice {
    /// The pods, and the regions that were passed over. `own` is trefoil's region.
    pub(super) fn choose(&self, session: &Session, own: &str) -> Result<(Vec<Pod>, Vec<String>)> {
        let tops = session.regions_with("tricircle");
        let mut offered =
            Vec::from_iter(session.regions_with("network").difference(&tops).copied());
        // Registering trefoil in the catalog would take over that cloud's endpoints.
        if offered.contains(&own) {
            let message = format!("region {own} is a cloud already; name another with --region");
            return Err(Failure::new(Exit::Conflict, message));
        }
        let mut pods = Vec::new();
        if self.all_pods {
            pods.extend(offered.iter().map(|&it| Pod { region: it.into(), zone: None }));
        } else if !self.pods.is_empty() {
            pods = self.pods.iter().map(|pod| listed(pod, &offered)).collect::<Result<_>>()?;
        } else if !self.no_pods && prompt::is_attended() {
            for &region in &offered {
                if prompt::confirm(&format!("Register region {region} as a pod?"))? {
                    let zone =
                        prompt::ask("  Which availability zone should tenants see?", OWN_ZONES)?;
                    let zone = Some(zone).filter(|zone| zone != OWN_ZONES);
                    pods.push(Pod { region: region.into(), zone });
                }
            }
        }
        offered.retain(|region| !pods.iter().any(|pod| pod.region == *region));
        Ok((pods, offered.into_iter().map(Into::into).collect()))
    }
}

/// With the catalog's spelling of the region.
fn listed(pod: &Pod, offered: &[&str]) -> Result<Pod> {
    match called(&pod.region, offered.to_vec(), |region| vec![region.to_string()])[..] {
        [region] => Ok(Pod { region: region.into(), zone: pod.zone.clone() }),
        _ => {
            let (region, offered) = (&pod.region, offered.join(", "));
            let message = format!("region {region} is not among those that can be pods: {offered}");
            Err(Failure::new(Exit::NotFound, message))
        }
    }
}

fn pod(text: &str) -> Result<Pod, &'static str> {
    let (region, zone) =
        text.split_once('=').map_or((text, None), |(it, zone)| (it, Some(zone.trim())));
    if region.trim().is_empty() || zone == Some("") {
        return Err("expected REGION or REGION=ZONE");
    }
    Ok(Pod { region: region.trim().into(), zone: zone.map(Into::into) })
}
