//! `trefoil projects`

use clap::Subcommand;
use trefoil_admin::{Counterpart, Name, NewCounterpart};
use trefoil_pods::Method;

use super::Out;
use crate::admin::{borrowed, parse};
use crate::failure::Result;
use crate::output::cell;
use crate::{Admin, Exit, Failure, Table};

#[derive(Subcommand)]
pub enum Action {
    /// List the projects' counterparts
    List {
        /// Only those of this project
        #[arg(long)]
        project: Option<String>,
        /// Only those in this pod
        #[arg(long)]
        pod: Option<String>,
    },
    /// Have a project that the pod has already stand for one of the top's
    Map { project: String, pod: String, pod_project: Name },
    /// Undo that. The pod keeps its project
    Unmap { project: String, pod: String },
}

pub(super) async fn run(action: Action, admin: &Admin, out: Out) -> Result {
    let list = async |project: Option<&str>, pod: Option<&str>| {
        admin
            .list::<Counterpart>("counterparts", &borrowed(&admin.filters(pod, project).await?))
            .await
    };
    match action {
        Action::List { project, pod } => {
            let (all, names) =
                (list(project.as_deref(), pod.as_deref()).await?, admin.names().await?);
            let row = |it: &Counterpart| {
                [
                    names.of(&it.project_id),
                    names.of(it.pod_id),
                    cell(&it.pod_project_id),
                    cell(&it.is_mapped),
                ]
            };
            out.show(
                &all,
                Table::of(["PROJECT", "POD", "ID IN THE POD", "MAPPED"], all.iter().map(row)),
            )
        }
        Action::Map { project, pod, pod_project } => {
            let sentence = format!("Project {project} is {} in pod {pod}.", &*pod_project);
            let (pod_id, project_id) =
                (admin.pod(&pod).await?.pod_id, parse(&admin.project(&project).await?["id"])?);
            let new = NewCounterpart { pod_id, project_id, pod_project };
            let mapped: Counterpart = admin.write(Method::POST, &["counterparts"], &new).await?;
            out.say(&mapped, &sentence)
        }
        Action::Unmap { project, pod } => {
            let none = || {
                Failure::new(
                    Exit::NotFound,
                    format!("project {project} is not mapped in pod {pod}"),
                )
            };
            let mapped = list(Some(&project), Some(&pod)).await?.pop().ok_or_else(none)?;
            admin.delete(&["counterparts", &mapped.id.to_string()], &[]).await?;
            out.say(&mapped, &format!("Project {project} is no longer mapped in pod {pod}."))
        }
    }
}
