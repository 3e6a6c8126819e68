//! `trefoil bindings`

use clap::Subcommand;
use trefoil_admin::{Binding, BindingKey};
use trefoil_pods::Method;

use super::Out;
use crate::admin::borrowed;
use crate::failure::Result;
use crate::output::cell;
use crate::{Admin, Exit, Failure, Table};

#[derive(Subcommand)]
pub enum Action {
    /// List which projects are bound to which pods
    List {
        /// Only those of this project
        #[arg(long)]
        project: Option<String>,
        /// Only those to this pod
        #[arg(long)]
        pod: Option<String>,
        /// Also those that have been replaced
        #[arg(long)]
        all: bool,
    },
    /// Send a project's new servers and volumes in a pod's zone to that pod
    Add { project: String, pod: String },
    /// Have a project's next request choose a pod afresh
    Remove { project: String, pod: String },
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    match action {
        Action::List { project, pod, all } => {
            let key = key(admin, project.as_deref(), pod.as_deref()).await?;
            let mut bindings = admin.list::<Binding>("bindings", &borrowed(&key)).await?;
            bindings.retain(|binding| all || binding.is_binding);
            let names = admin.names().await?;
            let row = |it: &Binding| {
                let (project, pod) = (names.of(&it.tenant_id), names.of(it.pod_id));
                [project, pod, cell(&it.is_binding), cell(&it.updated_at)]
            };
            let header = ["PROJECT", "POD", "IN FORCE", "SINCE (UTC)"];
            out.show(&bindings, Table::of(header, bindings.iter().map(row)))
        }
        Action::Add { project, pod } => {
            let mut ids = key(admin, Some(&project), Some(&pod)).await?.into_iter();
            let mut next = || ids.next().and_then(|(_, id)| id.parse().ok());
            let new = BindingKey { pod_id: next(), tenant_id: next() };
            let added: Binding = admin.write(Method::POST, &["bindings"], &new).await?;
            out.say(&added, &format!("Bound project {project} to pod {pod}."))
        }
        Action::Remove { project, pod } => {
            let key = key(admin, Some(&project), Some(&pod)).await?;
            let bindings = admin.list::<Binding>("bindings", &borrowed(&key)).await?;
            let Some(binding) = bindings.iter().max_by_key(|it| it.is_binding) else {
                let message = format!("project {project} is not bound to pod {pod}");
                return Err(Failure::new(Exit::NotFound, message));
            };
            admin.delete(&["bindings", &binding.id.to_string()], &[]).await?;
            out.say(binding, &format!("Project {project} is no longer bound to pod {pod}."))
        }
    }
}

/// Bindings still call a project a tenant.
async fn key(
    admin: &Admin,
    project: Option<&str>,
    pod: Option<&str>,
) -> Result<Vec<(&'static str, String)>> {
    let filters = admin.filters(pod, project).await?.into_iter();
    Ok(filters
        .map(|(name, id)| (if name == "project_id" { "tenant_id" } else { name }, id))
        .collect())
}
