//! What `/pods` does in a pod that has a Keystone of its own.

use trefoil_admin::{self as wire, KeystoneLogin, PodChange};
use trefoil_plugin::admin::Admin;
use trefoil_pods::foreign::{Applicant, Site};
use trefoil_store::table::Pod;
use trefoil_store::table::pod::{ForeignCloud, OwnKeystone};
use trefoil_store::value::{Json, Timestamp};
use trefoil_xjob::flows::afterwards;

use crate::App;
use crate::error::Fault;

pub(super) async fn register(
    app: &App,
    admin: &Admin,
    new: &PodChange,
    login: &KeystoneLogin,
) -> Result<Pod, Fault> {
    let (blank, name) =
        (Pod::blank(Timestamp::now()), new.region_name.as_deref().unwrap_or_default());
    let (applicant, keystone) = examine(app, name, login, "").await?;
    let domain_id = applicant.create_domain(blank.id.into()).await.map_err(for_operator)?;
    let keystone = OwnKeystone { domain_id: domain_id.clone(), ..keystone };
    let foreign_cloud = Some(Json(ForeignCloud { keystone, ..ForeignCloud::default() }));
    let outcome = admin.register(Pod { foreign_cloud, ..blank }, new, &app.config.api.region).await;
    let outcome = outcome.map_err(Fault::from);
    if outcome.as_ref().is_err_and(|fault| !fault.may_have_acted()) {
        afterwards(applicant.delete_domain(&domain_id)).await;
    }
    outcome
}

/// The stored login stays in use until the new one has been shown to work.
pub(super) async fn renew(
    app: &App,
    pod: &Pod,
    login: &KeystoneLogin,
) -> Result<OwnKeystone, Fault> {
    let shared = || Fault::bad_request("The pod shares the top's Keystone, so it takes no login.");
    let old = &pod.foreign_cloud.as_ref().ok_or_else(shared)?.keystone;
    let (applicant, new) = examine(app, &pod.region_name, login, &old.region).await?;
    if new.region != old.region
        || !applicant.has_domain(&old.domain_id).await.map_err(for_operator)?
    {
        return Err(Fault::bad_request(format!(
            "That is another cloud. The pod is region {} of the one with domain {}.",
            old.region, old.domain_id
        )));
    }
    Ok(OwnKeystone { domain_id: old.domain_id.clone(), ..new })
}

pub(super) async fn vacate(app: &App, admin: &Admin, pod: &Pod) -> Result<(), Fault> {
    admin.close_pod(pod.id).await?;
    app.jobs.vacate(pod).await.map_err(|error| {
        let cause = error.detail();
        Fault::conflict(format!(
            "The pod is drained, but not cleared: {cause} With --force, the rest stays there."
        ))
    })
}

pub(super) fn view(
    OwnKeystone { auth_url, region, interface, domain_id, .. }: OwnKeystone,
) -> wire::Keystone {
    wire::Keystone { auth_url, region_name: region, interface, domain_id }
}

/// The pod's own status would say that the operator's token is bad, or that trefoil is down.
pub(super) fn for_operator(error: trefoil_pods::Error) -> Fault {
    match error.refusal() {
        Some(refusal) => Fault::bad_request(&refusal.message),
        None => Fault::conflict(error.detail()),
    }
}

/// `region` is the one to take if the login names none.
async fn examine(
    app: &App,
    name: &str,
    login: &KeystoneLogin,
    region: &str,
) -> Result<(Applicant, OwnKeystone), Fault> {
    let key = app.config.jobs.credential_key.as_ref().ok_or_else(|| {
        Fault::conflict("Set pods.credential_key in trefoil's configuration first: it encrypts the pod's login.")
    })?;
    let site = Site {
        auth_url: login.auth_url.clone(),
        region: login.region_name.as_deref().unwrap_or(region).into(),
        interface: login.interface.as_deref().unwrap_or("public").into(),
        authorities: login.ca_certificates.clone(),
    };
    let applicant = Applicant::examine(&app.cloud, name, site, login.auth.clone())
        .await
        .map_err(for_operator)?;
    let Site { auth_url, region, interface, authorities: ca_certificates } = applicant.site.clone();
    let sealed_login = applicant.seal(key);
    Ok((
        applicant,
        OwnKeystone {
            auth_url,
            region,
            interface,
            ca_certificates,
            sealed_login,
            ..OwnKeystone::default()
        },
    ))
}
