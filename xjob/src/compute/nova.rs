//! A pod's Nova, as the service user sees it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trefoil_pods::{Client, Cloud, Error, Method, Request, Service};
use trefoil_store::table::Pod;

/// Servers show their size, and flavors their extra specs. Pods have had it since Rocky.
const MICROVERSION: &str = "compute 2.61";

pub(super) struct Nova(Client);

impl Nova {
    pub(super) fn of(cloud: &Cloud, pod: &Pod) -> Self {
        Self(cloud.as_service(&pod.region_name, Service::Compute))
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> Request {
        self.0.request(method, path).header("OpenStack-API-Version", MICROVERSION)
    }

    pub(super) async fn show<T: DeserializeOwned>(
        &self,
        path: &[&str],
        envelope: &str,
    ) -> Result<Option<T>, Error> {
        match self.request(Method::GET, path).send().await {
            Err(error) if is_gone(&error) => Ok(None),
            reply => reply?.open(envelope).map(Some),
        }
    }

    /// Everything in `/{collection}/detail` that matches, from all pages.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct Identified {
            id: String,
        }

        let (mut items, mut marker) = (Vec::new(), None);
        loop {
            let request = self.request(Method::GET, &[collection, "detail"]).query(filters);
            let after = Vec::from_iter(marker.as_ref().map(|id| ("marker", id)));
            let reply = request.query(&after).send().await?;
            items.extend(reply.open::<Vec<T>>(collection)?);
            let last = reply.open::<Vec<Identified>>(collection)?.pop().map(|item| item.id);
            let links: Value = reply.open(&format!("{collection}_links"))?;
            if links.is_null() || last.is_none() || last == marker {
                return Ok(items);
            }
            marker = last;
        }
    }

    /// Succeeds too if the resource is gone already.
    pub(super) async fn delete(&self, path: &[&str], query: &[(&str, &str)]) -> Result<(), Error> {
        match self.request(Method::DELETE, path).query(query).send().await {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// A 404 without Nova's envelope comes from a misrouted proxy and proves nothing.
fn is_gone(error: &Error) -> bool {
    error.is_kind("itemNotFound")
}
