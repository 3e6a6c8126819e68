//! `trefoil adopt` and `trefoil release`

use std::collections::BTreeSet;

use clap::{ArgGroup, Args};
use trefoil_admin::{Adoption, Counterpart, Hindrance, NewAdoption, Pod};
use trefoil_pods::Method;

use super::Out;
use super::wait::{Patience, Watch};
use crate::admin::parse;
use crate::failure::Result;
use crate::names::Names;
use crate::output::{cell, items, text};
use crate::{Admin, Connection, Exit, Failure, printable};

#[derive(Args)]
#[command(group = ArgGroup::new("projects").required(true))]
pub struct Adopt {
    #[command(flatten)]
    pub(super) connection: Connection,
    pod: String,
    /// A name or an id
    #[arg(long, group = "projects")]
    project: Option<String>,
    /// Each project that has anything in the pod, in the order that sharing needs
    #[arg(long, group = "projects")]
    all_projects: bool,
    /// Say what would be adopted and what is in the way, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Args)]
pub struct Release {
    #[command(flatten)]
    pub(super) connection: Connection,
    pod: String,
    /// A name or an id
    #[arg(long)]
    project: String,
    #[command(flatten)]
    patience: Patience,
}

pub(super) async fn adopt(wanted: Adopt, admin: &Admin, out: Out) -> Result {
    let (pod, names) = (admin.pod(&wanted.pod).await?, admin.names().await?);
    let request = async |project_id: &str, dry_run| {
        let new = NewAdoption { pod_id: pod.pod_id, project_id: project_id.into(), dry_run };
        let started: Adoption = admin.write(Method::POST, &["adoptions"], &new).await?;
        let last = follow(admin, started.clone(), &names, wanted.patience).await?;
        Ok::<_, Failure>(last.unwrap_or(started))
    };
    let mut all = Vec::new();
    match &wanted.project {
        Some(project) => {
            all.push(request(text(&admin.project(project).await?["id"]), wanted.dry_run).await?)
        }
        None => {
            for project in candidates(admin, &pod).await? {
                match request(&project, true).await {
                    Ok(plan) if has_anything(&plan) => all.push(plan),
                    // Only the service project is refused so.
                    Err(failure) if failure.exit != Exit::Usage => return Err(failure),
                    _ => {}
                }
            }
            all = in_order(all);
            let planned = BTreeSet::from_iter(all.iter().map(|it| Some(it.project_id.clone())));
            for plan in all.iter_mut().filter(|_| wanted.dry_run) {
                plan.report.obstacles.retain(|it| !planned.contains(&it.needs_project));
            }
            // Projects that use each other's networks take another turn.
            let mut left = if wanted.dry_run { Vec::new() } else { Vec::from_iter(0..all.len()) };
            let mut spare_turns = 2;
            while !left.is_empty() && spare_turns > 0 {
                for &at in &left {
                    all[at] = request(&all[at].project_id, false).await?;
                }
                let before = left.len();
                left.retain(|&at| all[at].state == "blocked" && all[at].report.only_waits());
                spare_turns -= usize::from(left.len() == before);
            }
        }
    }
    let accounts = Vec::from_iter(all.iter().map(|it| account(it, &pod, &names)));
    let accounts = if all.is_empty() {
        printable(&format!("No project has anything in {}.", pod.region_name))
    } else {
        accounts.join("\n\n")
    };
    out.show(&all, accounts)?;
    match all.iter().filter(|it| !it.report.obstacles.is_empty()).count() {
        0 => Ok(()),
        count => Err(Failure::new(
            Exit::Findings,
            format!("something is in the way of {count} of {} projects", all.len()),
        )),
    }
}

/// Of a pod with a Keystone of its own, only a mapped project can be adopted.
async fn candidates(admin: &Admin, pod: &Pod) -> Result<Vec<String>> {
    if pod.keystone.is_none() {
        let all = admin.session.get(&["projects"], &[]).await?;
        return Ok(items(&all["projects"]).iter().map(|it| text(&it["id"]).into()).collect());
    }
    let own = [("pod_id", &*pod.pod_id.to_string())];
    let all = admin.list::<Counterpart>("counterparts", &own).await?;
    Ok(all.into_iter().filter(|it| it.is_mapped).map(|it| it.project_id).collect())
}

pub(super) async fn release(wanted: Release, admin: &Admin, out: Out) -> Result {
    let (pod, names) = (admin.pod(&wanted.pod).await?, admin.names().await?);
    let filters = admin.filters(Some(&wanted.pod), Some(&wanted.project)).await?;
    let found = admin.list::<Adoption>("adoptions", &crate::admin::borrowed(&filters)).await?.pop();
    let was_blocked = found.as_ref().is_some_and(|it| it.state == "blocked");
    let Some(id) = found.and_then(|it| it.id) else {
        let message = format!("project {} is not adopted from {}", wanted.project, pod.region_name);
        return Err(Failure::new(Exit::NotFound, message));
    };
    let started: Adoption =
        parse(&admin.delete(&["adoptions", &id.to_string()], &[]).await?["adoption"])?;
    match follow(admin, started.clone(), &names, wanted.patience).await? {
        Some(kept) if !kept.report.obstacles.is_empty() => {
            out.show(&kept, lines("In the way", &kept.report.obstacles, &names).join("\n"))?;
            Err(Failure::new(Exit::Findings, format!("project {} stays adopted", wanted.project)))
        }
        _ if was_blocked => out.say(
            &started,
            &format!("Project {} was not adopted, and the attempt is dropped.", wanted.project),
        ),
        _ => out
            .say(&started, &format!("Project {} is {}'s again.", wanted.project, pod.region_name)),
    }
}

/// Waits until its job has ended. `None` if the adoption has.
async fn follow(
    admin: &Admin,
    mut adoption: Adoption,
    names: &Names,
    patience: Patience,
) -> Result<Option<Adoption>> {
    let (mut watch, project) = (Watch::start(patience), names.of(&adoption.project_id));
    while let Some(id) = adoption.id.filter(|_| adoption.is_busy) {
        let Adoption { state, error, report, .. } = &adoption;
        let doing = if state == "releasing" { "releasing" } else { "adopting" };
        let doing = match (error, report.remaining) {
            (Some(error), _) => format!("{doing} {project}, to be tried again: {error}"),
            (None, 0) => format!("{doing} {project}"),
            (None, left) => format!("{doing} {project}: {left} resources to go"),
        };
        if !watch.pause(report.remaining, &doing).await {
            return Err(Failure::new(
                Exit::TimedOut,
                format!("still {doing}; that goes on by itself"),
            ));
        }
        adoption = match admin.show(&["adoptions", &id.to_string()]).await {
            Err(failure) if failure.exit == Exit::NotFound => return Ok(None),
            shown => shown?,
        };
    }
    Ok(Some(adoption))
}

/// A key pair is its user's, who may have other projects.
fn has_anything(plan: &Adoption) -> bool {
    plan.report.found.keys().any(|kind| kind != "key_pair") || !plan.report.obstacles.is_empty()
}

/// Each after those that it needs, as far as they do not need it.
fn in_order(mut left: Vec<Adoption>) -> Vec<Adoption> {
    let mut ordered = Vec::new();
    while !left.is_empty() {
        let waiting = BTreeSet::from_iter(left.iter().map(|it| Some(it.project_id.clone())));
        let is_free = |it: &mut Adoption| {
            it.report.obstacles.iter().all(|it| !waiting.contains(&it.needs_project))
        };
        let before = ordered.len();
        ordered.extend(left.extract_if(.., is_free));
        if ordered.len() == before {
            ordered.append(&mut left);
        }
    }
    ordered
}

fn account(adoption: &Adoption, pod: &Pod, names: &Names) -> String {
    let (report, project, region) =
        (&adoption.report, names.of(&adoption.project_id), &pod.region_name);
    let outcome = match (adoption.state.as_str(), report.obstacles.is_empty()) {
        ("planned", true) => "can be adopted",
        ("planned", false) => "cannot be adopted",
        ("adopted", _) => "is adopted",
        _ => "is not adopted",
    };
    let found = Vec::from_iter(report.found.iter().map(|(kind, count)| format!("{kind} {count}")));
    let head = [
        format!("Project {project} {outcome} from {region}."),
        format!("  It has: {}", cell(&found)),
    ];
    let all = [
        head.map(|it| printable(&it)).into(),
        lines(
            if adoption.state == "adopted" { "Not taken in" } else { "In the way" },
            &report.obstacles,
            names,
        ),
        lines("Note", &report.notes, names),
    ];
    all.concat().join("\n")
}

fn lines(label: &str, all: &[Hindrance], names: &Names) -> Vec<String> {
    let both = |it: &Hindrance| {
        // The remedy keeps the id, since it is a command and names need not be unique.
        let named = it.needs_project.as_ref().map(|id| it.problem.replace(id, &names.of(id)));
        let problem = named.as_ref().unwrap_or(&it.problem);
        [format!("  {label}: {} {problem}.", it.subject), format!("    {}", it.remedy)]
    };
    all.iter().flat_map(both).map(|line| printable(&line)).collect()
}
