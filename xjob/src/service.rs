//! A pod's Nova or Cinder, as the service user sees it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trefoil_pods::{Client, Cloud, Error, Method, Request, Service};
use trefoil_store::table::Pod;

pub(crate) struct PodService {
    client: Client,
    microversion: &'static str,
}

impl PodService {
    /// From 2.61, servers show their size and flavors their extra specs. Pods have had it since Rocky.
    pub(crate) fn nova(cloud: &Cloud, pod: &Pod) -> Self {
        let client = cloud.as_service(&pod.region_name, Service::Compute);
        Self { client, microversion: "compute 2.61" }
    }

    pub(crate) fn cinder(cloud: &Cloud, pod: &Pod) -> Self {
        let client = cloud.as_service(&pod.region_name, Service::Volume);
        Self { client, microversion: "volume 3.0" }
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> Request {
        self.client.request(method, path).header("OpenStack-API-Version", self.microversion)
    }

    pub(crate) async fn show<T: DeserializeOwned>(
        &self,
        path: &[&str],
        envelope: &str,
    ) -> Result<Option<T>, Error> {
        match self.request(Method::GET, path).send().await {
            Err(error) if is_gone(&error) => Ok(None),
            reply => reply?.open(envelope).map(Some),
        }
    }

    /// Everything in `/{collection}/detail` that matches.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        self.pages(&[collection, "detail"], collection, filters).await
    }

    /// The items of all pages of the list at `path`.
    pub(crate) async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        envelope: &str,
        filters: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct Identified {
            id: String,
        }

        let (mut items, mut marker) = (Vec::new(), None);
        loop {
            let after = Vec::from_iter(marker.as_ref().map(|id| ("marker", id)));
            let reply = self.request(Method::GET, path).query(filters).query(&after).send().await?;
            items.extend(reply.open::<Vec<T>>(envelope)?);
            let last = reply.open::<Vec<Identified>>(envelope)?.pop().map(|item| item.id);
            let goes_on =
                reply.json::<Map<String, Value>>()?.keys().any(|it| it.ends_with("_links"));
            if !goes_on || last.is_none() || last == marker {
                return Ok(items);
            }
            marker = last;
        }
    }

    /// Succeeds too if the resource is gone already.
    pub(crate) async fn delete(&self, path: &[&str], query: &[(&str, &str)]) -> Result<(), Error> {
        match self.request(Method::DELETE, path).query(query).send().await {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// A 404 without the service's envelope comes from a misrouted proxy and proves nothing.
fn is_gone(error: &Error) -> bool {
    error.is_kind("itemNotFound")
}
