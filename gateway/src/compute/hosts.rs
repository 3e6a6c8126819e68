//! `/os-hypervisors`, `/os-services` and `/os-migrations`, over all pods.

use axum::http::Method;
use futures::future::try_join_all;
use serde_json::{Value, json};
use trefoil_store::table::Pod;
use uuid::Uuid;

use crate::error::Fault;
use crate::relay::{Answer, Call, Gathered, Outcome, Paging, add_up, services};

/// Before 2.53 ids are numbers, and each pod counts from 1. So the top puts some bits of the pod's
/// id above these, and stays within the 53 that JavaScript reads exactly.
const OWN_BITS: u32 = 27;
const POD_BITS: u32 = 26;

pub(super) async fn hypervisors(call: &Call, path: &[&str]) -> Outcome {
    call.user.caller.require_admin("see hypervisors")?;
    let is_paged = match path {
        [] | ["detail"] => call.since(33),
        [_, "search" | "servers"] => false,
        ["statistics"] => return statistics(call).await,
        [id, below @ ..] => return show_hypervisor(call, id, below).await,
    };
    let query = call.query.clone().without(&["limit", "marker"]);
    let Gathered(mut all) = call.gather("hypervisors", &query, usize::MAX).await?;
    all.iter_mut().for_each(|(pod, hypervisor)| renumber(pod, hypervisor));
    answer(call, ("hypervisors", "id"), Gathered(all), is_paged)
}

pub(super) async fn services(call: &Call) -> Outcome {
    call.user.caller.require_admin("list services")?;
    let Gathered(mut all) = call.gather("services", &call.query, usize::MAX).await?;
    for (pod, service) in &mut all {
        renumber(pod, service);
        services::rename_zone(pod, service);
    }
    answer(call, ("services", "id"), Gathered(all), false)
}

/// Their numbers stay the pods' own, which clients use below the server.
pub(super) async fn migrations(call: &Call) -> Outcome {
    call.user.caller.require_admin("list migrations")?;
    let (paging, is_paged) = (Paging::read(&call.query)?, call.since(59));
    let most = if is_paged && paging.marker.is_none() { paging.limit } else { usize::MAX };
    let query = call.query.clone().without(&["limit", "marker"]);
    let Gathered(mut all) = call.gather("migrations", &query, most).await?;
    all.sort_by(|(_, a), (_, b)| b["created_at"].as_str().cmp(&a["created_at"].as_str()));
    answer(call, ("migrations", "uuid"), Gathered(all), is_paged)
}

fn answer(call: &Call, (envelope, key): (&str, &str), all: Gathered, is_paged: bool) -> Outcome {
    if !is_paged {
        return Ok(Answer::ok(json!({ envelope: all.into_items() })));
    }
    let marker = |item: &Value| item[key].to_string().trim_matches('"').to_owned();
    let marked = all.into_items().into_iter().map(|item| (marker(&item), item));
    let paging = Paging::read(&call.query)?;
    let page = paging.cut(marked.collect(), |(marker, _)| marker)?;
    let last = page.last().filter(|_| page.len() == paging.limit);
    let links = last.map(|(marker, _)| (format!("{envelope}_links"), call.next_links(marker)));
    let items = (envelope.to_owned(), page.into_iter().map(|(_, item)| item).collect());
    Ok(Answer::ok([items].into_iter().chain(links).collect()))
}

async fn statistics(call: &Call) -> Outcome {
    let (pods, mut sum) = (call.pods().await?, json!({ "hypervisor_statistics": {} }));
    let parts = try_join_all(pods.iter().map(|pod| call.part(call.forward(pod)))).await?;
    parts.iter().for_each(|part| add_up(&mut sum, part));
    Ok(Answer::ok(sum))
}

async fn show_hypervisor(call: &Call, id: &str, below: &[&str]) -> Outcome {
    let (pods, number) = (call.pods().await?, id.parse::<u64>().ok().filter(|_| !call.since(53)));
    let found = match number {
        Some(number) => {
            let own = number % (1 << OWN_BITS);
            pods.into_iter().find(|pod| offset(pod) == number - own).map(|it| (it, own.to_string()))
        }
        None => call.find(&pods, &["os-hypervisors", id]).await?.map(|(pod, _)| (pod, id.into())),
    };
    let missing = || Fault::not_found(format!("Hypervisor with ID '{id}' could not be found."));
    let (pod, own) = found.ok_or_else(missing)?;
    let path = [&["os-hypervisors", &own], below].concat();
    let mut answer = call.send(call.request(&pod, Method::GET, &path).query(&call.query.0)).await?;
    answer.body.get_mut("hypervisor").into_iter().for_each(|it| renumber(&pod, it));
    Ok(answer)
}

fn offset(pod: &Pod) -> u64 {
    Uuid::from(pod.id).as_u64_pair().0 >> (u64::BITS - POD_BITS) << OWN_BITS
}

fn renumber(pod: &Pod, item: &mut Value) {
    for pointer in ["/id", "/service/id"] {
        if let Some(id) = item.pointer_mut(pointer)
            && let Some(own) = id.as_u64()
        {
            *id = offset(pod).saturating_add(own).into();
        }
    }
}
