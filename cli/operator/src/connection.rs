//! The flags of every command that calls the Admin API, and the way from them to a client.

use std::path::PathBuf;

use trefoil_admin::KeystoneLogin;
use url::Url;

use crate::account::http_url;
use crate::failure::Result;
use crate::session::Session;
use crate::{Account, Admin, Failure};

const HEADING: &str = "Common options";

#[derive(clap::Args)]
pub struct Connection {
    /// Print JSON instead of tables
    #[arg(long, global = true, help_heading = HEADING)]
    pub json: bool,
    /// Log in as this cloud of clouds.yaml [default: --config, else OS_CLOUD, else the OS_* variables]
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME")]
    pub os_cloud: Option<String>,
    /// Log in as the service user of this configuration
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE", env = "TREFOIL_CONFIG")]
    pub config: Option<PathBuf>,
    /// Certificate authorities to trust beside the system's, in PEM
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    pub os_cacert: Option<PathBuf>,
    /// Where trefoil is [default: the catalog's entry of type tricircle]
    #[arg(long, global = true, help_heading = HEADING, value_name = "URL", env = "TREFOIL_ENDPOINT")]
    #[arg(value_parser = http_url)]
    pub endpoint: Option<Url>,
}

impl Connection {
    /// `service_user` reads trefoil's configuration, and is called only if that is to be used.
    pub async fn open(&self, service_user: impl Fn() -> Result<Account>) -> Result<Admin> {
        self.open_as(account(self, self.os_cloud.as_deref(), service_user)?).await
    }

    /// As [`Self::open`], for a command in which `--os-cloud` may name a pod's own cloud. It does if
    /// there is another way to log in, and that cloud's Keystone is not trefoil's.
    pub(crate) async fn open_beside_pod(
        &self,
        service_user: impl Fn() -> Result<Account>,
    ) -> Result<(Admin, Option<KeystoneLogin>)> {
        if let Some(cloud) = &self.os_cloud
            && let Ok(own) = account(self, None, &service_user)
            && let Some(mut pods) = Account::apart_from(&own, cloud)?
        {
            pods.trust(None)?;
            // Trefoil may reach a pod that this machine does not, and says what is wrong with it.
            if !Session::open(&pods).await.is_ok_and(|it| !it.endpoints("tricircle").is_empty()) {
                return Ok((self.open_as(own).await?, Some(pods.into_login()?)));
            }
        }
        Ok((self.open(service_user).await?, None))
    }

    async fn open_as(&self, mut account: Account) -> Result<Admin> {
        account.trust(self.os_cacert.as_deref())?;
        let session = Session::open(&account).await?;
        let endpoint = match &self.endpoint {
            Some(given) => given.clone(),
            None => listed_endpoint(&session, account)?,
        };
        Ok(Admin::new(session, &endpoint))
    }
}

fn account(
    connection: &Connection,
    cloud: Option<&str>,
    service_user: impl Fn() -> Result<Account>,
) -> Result<Account> {
    let is_configured =
        connection.config.is_some() || std::env::var_os("TREFOIL_KEYSTONE__AUTH_URL").is_some();
    match cloud {
        None if is_configured => service_user(),
        cloud => Account::find(cloud),
    }
}

/// The region only has to settle a choice, since an operator's own is often a pod's.
fn listed_endpoint(session: &Session, account: Account) -> Result<Url> {
    let listed = Vec::from_iter(session.endpoints("tricircle"));
    let in_region = listed.iter().find(|(region, _)| Some(*region) == account.region.as_deref());
    let advice = match (in_region, account.unlisted_url, &listed[..]) {
        (None, Some(url), _) => return Ok(url),
        (Some((_, url)), ..) | (None, None, [(_, url)]) => match http_url(url) {
            Ok(url) => return Ok(url),
            Err(reason) => format!("the catalog lists trefoil at '{url}': {reason}; correct it"),
        },
        (None, None, []) => format!(
            "the catalog has no {} endpoint of type tricircle; if this is a foreign pod's cloud, \
             set TREFOIL_CONFIG to log in at the top; otherwise run `trefoil catalog register`",
            account.interface
        ),
        (None, None, _) => {
            let regions = Vec::from_iter(session.regions_with("tricircle")).join(", ");
            format!(
                "the catalog has a trefoil in each of {regions}; set region_name or OS_REGION_NAME"
            )
        }
    };
    Err(Failure::usage(format!("{advice}, or give --endpoint")))
}
