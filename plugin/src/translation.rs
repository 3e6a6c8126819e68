//! Replacing a pod's ids of networks, subnets, ports and groups, wherever a text has them.

use trefoil_store::Db;
use trefoil_store::table::PodCopy;
use trefoil_store::value::{PodId, PortId, ResourceType};
use uuid::Uuid;

use crate::Result;
use crate::ledger::{self, Key};

const UUID_LENGTH: usize = 36;

#[derive(Default)]
pub struct Translation(Vec<PodCopy>);

impl Translation {
    pub async fn of_text(db: &Db, pod: PodId, text: &str) -> Result<Self> {
        match &uuids(text)[..] {
            [] => Ok(Self::default()),
            ids => Ok(Self(ledger::by_bottom_ids(db, pod, ids).await?)),
        }
    }

    /// For a port, its network and that network's subnets.
    pub async fn of_port(db: &Db, pod: PodId, port: PortId) -> Result<Self> {
        let own = Key::new(ResourceType::Port, port, pod).find(db).await?;
        let Some(network) = own.as_ref().and_then(|own| own.network_id) else {
            return Ok(Self::default());
        };
        let around = ledger::within(network, pod, &[ResourceType::Network, ResourceType::Subnet]);
        Ok(Self(around.all(db).await?.into_iter().chain(own).collect()))
    }

    pub fn apply(&self, text: String) -> String {
        let pairs = self.0.iter().filter_map(|it| Some((it.bottom_id.as_ref()?, &it.top_id)));
        pairs.fold(text, |text, (bottom, top)| text.replace(bottom, top.as_str()))
    }
}

fn uuids(text: &str) -> Vec<String> {
    let windows = (0..text.len()).filter_map(|start| text.get(start..start + UUID_LENGTH));
    windows.filter(|window| Uuid::try_parse(window).is_ok()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn ids_are_found_inside_any_text() {
        let id = "0a1b2c3d-0000-4000-8000-000000000001";
        assert_eq!(super::uuids(&format!("Port «{id}» (tap-{id}), not {}", &id[1..])), [id, id]);
    }
}
