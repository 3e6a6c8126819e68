//! The client for each pod, whichever Keystone it has.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use trefoil_plugin::compute::flavor;
use trefoil_plugin::foreign::counterpart::{self, Key};
use trefoil_plugin::foreign::{neutrons_elsewhere, workloads_elsewhere};
use trefoil_pods::foreign::{
    Account, CredentialKey, Directory, Foreign, MappedFlavor, Site, Unread,
};
use trefoil_pods::{Cloud, PodClient, Role, Service};
use trefoil_store::table::compute::Flavor;
use trefoil_store::table::pod::OwnKeystone;
use trefoil_store::table::{Counterpart, Pod};
use trefoil_store::value::{CounterpartState, Holding, PodId};
use trefoil_store::{Store, Tx};
use uuid::Uuid;

/// Keystone's own limit.
const LONGEST_ID: usize = 64;

/// By the revision of the settings that each was built from.
type Known = HashMap<PodId, (u64, Arc<Foreign>)>;

/// Clones are cheap.
#[derive(Clone)]
pub struct Clients {
    pub cloud: Cloud,
    store: Store,
    key: Option<CredentialKey>,
    known: Arc<Mutex<Known>>,
}

impl Clients {
    pub fn new(cloud: Cloud, store: Store, key: Option<CredentialKey>) -> Self {
        Self { cloud, store, key, known: Arc::default() }
    }

    pub fn of(&self, pod: &Pod) -> PodClient {
        let Some(own) = &pod.foreign_cloud else { return self.cloud.region(&pod.region_name) };
        let has_mapped_flavors = !own.flavors.is_empty();
        let records = Records { store: self.store.clone(), pod: pod.id, has_mapped_flavors };
        self.foreign(pod, &own.keystone).client(&self.cloud, Arc::new(records))
    }

    pub(crate) fn withholding_changes(&self) -> Self {
        Self { cloud: self.cloud.withholding_changes(), ..self.clone() }
    }

    pub(crate) fn forget(&self, pod: PodId) {
        self.known.lock().remove(&pod);
    }

    fn foreign(&self, pod: &Pod, own: &OwnKeystone) -> Arc<Foreign> {
        let mut known = self.known.lock();
        if let Some((_, foreign)) = known.get(&pod.id).filter(|it| it.0 >= own.revision) {
            return foreign.clone();
        }
        let site = Site {
            auth_url: own.auth_url.clone(),
            region: own.region.clone(),
            interface: own.interface.clone(),
            authorities: own.ca_certificates.clone(),
        };
        let (name, stored) = (&pod.region_name, (&*own.domain_id, &*own.sealed_login));
        let foreign = Arc::new(Foreign::new(&self.cloud, name, &site, stored, self.key.as_ref()));
        known.insert(pod.id, (own.revision, foreign.clone()));
        foreign
    }
}

struct Records {
    store: Store,
    pod: PodId,
    has_mapped_flavors: bool,
}

#[async_trait::async_trait]
impl Directory for Records {
    async fn counterpart(&self, project_id: &str) -> Result<Option<Account>, Unread> {
        Ok(Key::project(self.pod, project_id).find(self.store.read()).await?.map(account))
    }

    async fn want_counterpart(&self, project_id: &str) -> Result<Account, Unread> {
        Ok(account(Key::project(self.pod, project_id).want(&self.store).await?))
    }

    async fn want_stand_in(
        &self,
        project: Uuid,
        user_id: &str,
        role: Role,
    ) -> Result<Account, Unread> {
        Ok(account(
            Key::user(self.pod, project, user_id, &role.to_string()).want(&self.store).await?,
        ))
    }

    async fn confirm(&self, account: Uuid, foreign_id: &str) -> Result<(), Unread> {
        let is_plain = |it: u8| it.is_ascii_alphanumeric() || it == b'-';
        if !(1..=LONGEST_ID).contains(&foreign_id.len()) || !foreign_id.bytes().all(is_plain) {
            return Err("the pod's Keystone has sent a malformed id".into());
        }
        let row =
            &counterpart::get(self.store.read(), account).await?.ok_or("it has been removed")?;
        let confirm = |it: &mut Counterpart| {
            it.foreign_id = Some(foreign_id.into());
            it.state = it.state.max(CounterpartState::Present);
        };
        self.store.write(async |tx: Tx| counterpart::change(&tx, row, confirm).await).await?;
        Ok(())
    }

    async fn top_ids(&self, foreign_ids: Vec<String>) -> Result<HashMap<String, String>, Unread> {
        let rows = counterpart::by_foreign_ids(self.store.read(), self.pod, &foreign_ids).await?;
        Ok(rows.into_iter().filter_map(|row| Some((row.foreign_id?, row.top_id))).collect())
    }

    async fn elsewhere(&self, service: Service, ids: Vec<Uuid>) -> Result<HashSet<Uuid>, Unread> {
        Ok(match service {
            Service::Network => neutrons_elsewhere(self.store.read(), self.pod, &ids).await?,
            Service::Placement => HashSet::new(),
            _ => workloads_elsewhere(self.store.read(), self.pod, &ids).await?,
        })
    }

    async fn flavors(&self) -> Result<Vec<MappedFlavor>, Unread> {
        if !self.has_mapped_flavors {
            return Ok(Vec::new());
        }
        let all = flavor::all(self.store.read()).await?;
        Ok(all.iter().filter_map(|flavor| mapped(flavor, self.pod)).collect())
    }
}

fn account(row: Counterpart) -> Account {
    Account { id: *row.id, foreign_id: row.foreign_id }
}

fn mapped(flavor: &Flavor, pod: PodId) -> Option<MappedFlavor> {
    flavor.provenance.pods.get(&pod).filter(|it| **it == Holding::Borrowed)?;
    let (copy, shown) = (flavor.copies.get(&pod)?, flavor::embedded(flavor));
    let (top_id, foreign_name) = (flavor.id.clone(), copy.name.clone());
    Some(MappedFlavor { top_id, foreign_id: copy.id.clone()?, foreign_name, shown })
}
