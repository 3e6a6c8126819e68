//! `trefoil init`: a configuration and a choice of pods, from an admin's credentials.
//!
//! No trefoil runs yet, so the caller writes the pods straight into the database. The file takes
//! its name only after that: a run that fails leaves none behind, and can simply be repeated.

mod regions;
mod sample;

use std::fs;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{self, Path, PathBuf};

pub use regions::Pod;
pub use sample::SAMPLE;
use secrecy::ExposeSecret;
use tempfile::NamedTempFile;
use trefoil_pods::foreign::CredentialKey;
use url::Url;

use crate::account::http_url;
use crate::failure::Result;
use crate::output::text;
use crate::session::Session;
use crate::{Account, Exit, Failure, print, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write
    #[arg(long, value_name = "FILE", env = "TREFOIL_CONFIG", default_value = "trefoil.toml")]
    config: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// The cloud in clouds.yaml whose user becomes the service user [default: OS_CLOUD, else the OS_* variables]
    #[arg(long, value_name = "NAME")]
    os_cloud: Option<String>,
    /// Certificate authorities to trust beside the system's, in PEM
    #[arg(long, value_name = "FILE")]
    os_cacert: Option<PathBuf>,
    /// sqlite://, postgres:// or mysql:// [default: trefoil.db beside the file]
    #[arg(long, value_name = "URL", env = "TREFOIL_DATABASE__URL", hide_env_values = true)]
    database: Option<String>,
    /// The address to listen on [default: 127.0.0.1:19999]
    #[arg(long, value_name = "ADDR:PORT")]
    listen: Option<SocketAddr>,
    /// Where clients will reach trefoil [default: the address that it listens on]
    #[arg(long, value_name = "URL", value_parser = http_url)]
    public_url: Option<Url>,
    /// The region that trefoil is to appear as
    #[arg(long, value_name = "NAME", default_value = "Central")]
    region: String,
    #[command(flatten)]
    choice: regions::Choice,
}

/// A configuration that is written, but not yet under its name.
pub struct Draft {
    pub text: String,
    pub pods: Vec<Pod>,
    /// The regions that could be pods too.
    others: Vec<String>,
    file: NamedTempFile,
    arguments: Arguments,
}

impl Draft {
    pub async fn prepare(arguments: Arguments) -> Result<Self> {
        let Arguments { config, force, listen, public_url, region, choice, .. } = &arguments;
        if !force && config.symlink_metadata().is_ok() {
            return Err(exists(config));
        }
        if let Some(listen) = listen.filter(|it| it.ip().is_unspecified() && public_url.is_none()) {
            return Err(Failure::usage(format!(
                "clients cannot reach {listen}; give --public-url"
            )));
        }
        let mut account = Account::find(arguments.os_cloud.as_deref())?;
        account.trust(arguments.os_cacert.as_deref())?;
        let Some(password) = &account.password else {
            let message = format!(
                "the service user needs a password, unlike the login of {}",
                account.origin
            );
            return Err(Failure::usage(message));
        };
        let session = Session::open(&account).await?;
        let (pods, others) = choice.choose(&session, region)?;

        // The service may start in any directory, so every path is absolute.
        let unwritable = |cause| unwritable(config, cause);
        let path = path::absolute(config).map_err(unwritable)?;
        let ca_file =
            account.ca_file.as_ref().map(path::absolute).transpose().map_err(unwritable)?;
        let mut file = create_beside(&path).map_err(unwritable)?;
        let database = arguments.database.clone().or_else(|| {
            let file = Url::from_file_path(path.with_file_name("trefoil.db")).ok()?;
            Some(format!("sqlite://{}", file.path()))
        });
        // Keystone's names, because the account may have given ids.
        let name =
            |of: &str| session.details.pointer(&format!("/{of}/name")).map(|it| text(it).into());
        let text = sample::filled(&[
            ("api.listen", listen.map(|it| it.to_string())),
            ("api.public_url", public_url.clone().map(Into::into)),
            ("api.region", Some(region.clone())),
            ("database.url", database),
            ("keystone.auth_url", Some(account.auth_url.to_string())),
            ("keystone.username", name("user")),
            ("keystone.password", Some(password.expose_secret().into())),
            ("keystone.project_name", name("project")),
            ("keystone.user_domain_name", name("user/domain")),
            ("keystone.project_domain_name", name("project/domain")),
            ("keystone.interface", Some(account.interface.clone())),
            ("pods.ca_file", ca_file.map(|it| it.display().to_string())),
            ("pods.credential_key", Some(CredentialKey::generate())),
        ]);
        file.write_all(text.as_bytes())
            .and_then(|()| file.as_file().sync_all())
            .map_err(unwritable)?;
        Ok(Self { text, pods, others, file, arguments })
    }

    pub fn keep(self) -> Result {
        let Self { file, others, arguments: Arguments { config, force, .. }, .. } = self;
        let kept = if force { file.persist(&config) } else { file.persist_noclobber(&config) };
        kept.map_err(|failed| match failed.error.kind() {
            io::ErrorKind::AlreadyExists => exists(&config),
            _ => unwritable(&config, failed.error),
        })?;
        let config = printable(&config.display().to_string());
        print(format!("Wrote {config}, which only you can read."))?;
        if !others.is_empty() {
            let (others, how) = (printable(&others.join(", ")), "trefoil pods add REGION");
            print(format!("Regions that can be pods too, with `{how}`: {others}."))?;
        }
        print("\nCheck the ranges under [network], and then run:")?;
        ["catalog register", "serve"]
            .iter()
            .try_for_each(|command| print(format!("  trefoil {command} --config {config}")))
    }
}

/// A temporary file has mode 0600 from its start.
fn create_beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().filter(|_| !path.is_dir()).ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(directory)?;
    NamedTempFile::new_in(directory)
}

fn exists(path: &Path) -> Failure {
    Failure::new(Exit::Conflict, format!("{} exists; --force replaces it", path.display()))
}

fn unwritable(path: &Path, cause: io::Error) -> Failure {
    Failure::new(Exit::Failed, format!("cannot write {}: {cause}", path.display()))
}
