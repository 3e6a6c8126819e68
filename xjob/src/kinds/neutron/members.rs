//! The address group that lists a security group's members, so that a new one costs one call.

use std::collections::BTreeSet;
use std::sync::Arc;

use trefoil_plugin::Error;
use trefoil_plugin::intent::{self, Addresses, Members, Remote};
use trefoil_plugin::ledger::Key;
use trefoil_store::job::Job;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{GroupId, JobKind, Origin, ResourceType};
use uuid::Uuid;

use super::{address_group, uuid};
use crate::JobError;
use crate::error::Result;
use crate::runner::run::{Next, Run};

const NAME: &str = "trefoil-members";
/// Each becomes a flow on every host that has one of the project's ports.
const MOST_ADDRESSES: usize = 20_000;

pub(crate) async fn reconcile(run: &Run) -> Result<Next> {
    let (id, listed): (GroupId, _) = (run.resource(), &run.jobs.groups.listed);
    let last = listed.remove(&run.lease.job).await;
    let Some(list) = &list_of(run, id).await? else { return Ok(Next::Rest) };
    if !intent::are_members_named(run.db(), id, list).await? {
        run.delete_when_free(&[JobKind::SecurityGroup], list).await?;
        run.write(|op| async move { intent::members_removed(&op, id, list).await }).await?;
        return Ok(Next::Rest);
    }
    let members = members(run, id).await?;
    let wanted = members.addresses(None);
    let last = last.filter(|(fence, _)| run.follows(*fence));
    let (bottom_id, held) = match list.bottom_id.clone().zip(last) {
        Some((bottom_id, (_, last))) => (bottom_id, last.addresses(None)),
        None => address_group::observe(run, list, NAME.into(), &wanted).await?,
    };
    if wanted.len() > MOST_ADDRESSES {
        address_group::change(run, &bottom_id, &held, &(&held & &wanted)).await?;
        let count = wanted.len();
        let message = format!(
            "The members of security group {id} have {count} addresses. A rule can name a group \
             with at most {MOST_ADDRESSES}."
        );
        return Err(Error::invalid("SecurityGroupTooLarge", message).into());
    }
    address_group::change(run, &bottom_id, &held, &wanted).await?;
    listed.insert(run.lease.job, (run.lease.fence, members)).await;
    Ok(Next::Rest)
}

/// How the group's copy `user` is to admit the members of `remote`. If their list cannot be brought
/// up to date, the error comes with all that the copy may go on admitting.
pub(super) async fn realise(
    run: &Run,
    (user, bottom_id): (&PodCopy, &str),
    remote: GroupId,
    in_use: &[Remote],
) -> Result<(Addresses, Result<()>)> {
    let group = match user.origin {
        _ if user.top_id == remote.into() => Some(uuid(bottom_id)?),
        Origin::Adopted => lasting_copy(run, remote).await?,
        _ => None,
    };
    let own_pod = group.map(|_| run.pod.id);
    let expansion = async || members(run, remote).await.map(|it| it.addresses(own_pod));
    let mut list = list_of(run, remote).await?.filter(|it| it.project_id == user.project_id);
    if list.is_none() {
        let prefixes = expansion().await?;
        if !prefixes.is_empty() && address_group::are_honoured(run).await? {
            list = run.write(async |op| intent::want_members(&op, remote, user).await).await?;
        }
        if list.is_none() {
            return Ok((Addresses { copy: None, group, prefixes }, Ok(())));
        }
    }
    let id_of = |list: Option<PodCopy>| list?.bottom_id.as_deref().map(uuid);
    let copy = id_of(list).transpose()?;
    // A boot need not wait until its own address is listed, since the pod knows that one.
    if copy.is_some_and(|id| in_use.contains(&Remote::AddressGroup(id))) {
        let record = Job::new(JobKind::GroupMembers, remote, run.pod.id).record(run.db()).await?;
        if record.is_none_or(|it| it.failures == 0) {
            return Ok((Addresses { copy, group, prefixes: BTreeSet::new() }, Ok(())));
        }
    }
    let listed = run.require(JobKind::GroupMembers, remote).await;
    let listed = listed.and(run.needed(ResourceType::GroupMembers, remote).await);
    Ok(match listed.and_then(|id| uuid(&id)) {
        Ok(id) => (Addresses { copy: Some(id), group, prefixes: BTreeSet::new() }, Ok(())),
        Err(error) => (Addresses { copy, group, prefixes: expansion().await? }, Err(error)),
    })
}

/// The pod's id for an adopted group, which it keeps with members or without.
async fn lasting_copy(run: &Run, group: GroupId) -> Result<Option<Uuid>> {
    let copy = Key::new(ResourceType::SecurityGroup, group, run.pod.id).find(run.db()).await?;
    let Some(copy) = copy.filter(|it| it.origin == Origin::Adopted) else { return Ok(None) };
    uuid(&copy.bottom_id.ok_or(JobError::Waiting)?).map(Some)
}

async fn list_of(run: &Run, group: GroupId) -> Result<Option<PodCopy>> {
    Ok(Key::new(ResourceType::GroupMembers, group, run.pod.id).find(run.db()).await?)
}

async fn members(run: &Run, group: GroupId) -> Result<Arc<Members>> {
    let known = &run.jobs.groups.members;
    let earlier = known.get(&group).await.filter(|_| run.may_build_on_last());
    let members = Arc::new(Members::read(run.db(), group, earlier.as_deref()).await?);
    known.insert(group, members.clone()).await;
    Ok(members)
}
