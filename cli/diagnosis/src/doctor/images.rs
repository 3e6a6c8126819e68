//! Whether a pod has the images that users see.

use futures::future::join_all;
use serde::Deserialize;
use trefoil_pods::{Error, PodClient, Service};

use super::checked_pod::{CheckedPod, unusable};
use crate::Finding;
use crate::finding::listed;

/// How many of the newest are looked for in a pod that has a Glance of its own.
const SAMPLE: &str = "20";

#[derive(Deserialize)]
struct Image {
    id: String,
    name: Option<String>,
}

pub(super) async fn check(checked: &CheckedPod<'_>) -> Finding {
    let CheckedPod { cloud, setup, pod, .. } = *checked;
    let (check, region, top) = (checked.check("images"), &pod.region_name, &setup.region);
    let (own, offered) =
        tokio::join!(newest(checked.pod_client.clone()), newest(cloud.region(top)));
    let offered = match (own, offered) {
        (Err(error), _) if pod.is_foreign() => return unusable(&check, Service::Image, &error),
        (Err(Error::NoEndpoint { .. }), _) => {
            return check.unchecked("the catalog does not say which Glance the pod uses");
        }
        (Err(error), _) => return unusable(&check, Service::Image, &error),
        (_, Err(Error::NoEndpoint { .. })) => {
            return check.unchecked(format!("{top} has no Glance"));
        }
        (_, Err(error)) => return unusable(&check, Service::Image, &error),
        (_, Ok(offered)) => offered,
    };
    if offered.is_empty() {
        return check.warning("Glance has no active image", "Run `openstack image create`.");
    }
    if pod.is_foreign() {
        return check.ok("has a Glance of its own, which gets each image on first use");
    }
    let url = async |region: &str| cloud.region(region).endpoint(Service::Image).await.ok();
    if url(region).await == url(top).await {
        return check.ok(format!("uses the Glance of {top}"));
    }

    let glance = cloud.region(region).service(Service::Image);
    let answers = join_all(offered.iter().map(|it| glance.get(&["images", &it.id]).send())).await;
    let mut missing = Vec::new();
    for (image, answer) in offered.iter().zip(answers) {
        match answer {
            Ok(_) => {}
            Err(error) if error.is_not_found() => {
                missing.push(image.name.as_ref().unwrap_or(&image.id))
            }
            Err(error) => return check.unchecked(error.detail()),
        }
    }
    if missing.is_empty() {
        return check.ok(format!("its Glance has the newest {} of {top}'s images", offered.len()));
    }
    check.failed(
        format!("its Glance lacks {}", listed(missing)),
        "Have all pods use one Glance, or copy the images with `openstack image create --id`.",
    )
}

async fn newest(region: PodClient) -> Result<Vec<Image>, Error> {
    let request = region.service(Service::Image).get(&["images"]);
    request.query(&[("status", "active"), ("limit", SAMPLE)]).send().await?.open("images")
}
