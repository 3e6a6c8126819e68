//! An HTTP client that holds one user's token.

use futures::future::BoxFuture;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use super::id;

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) project_id: String,
    pub(crate) token: String,
    http: Client,
    url: String,
    neutron_prefix: &'static str,
}

impl User {
    pub(crate) fn new(
        url: &str,
        neutron_prefix: &'static str,
        token: String,
        project_id: String,
    ) -> Self {
        // Fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring is the one provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Loading the system's certificates would take longer than most tests.
        let http = Client::builder().no_proxy().tls_certs_only([]).timeout(super::PATIENCE);
        Self { project_id, token, http: http.build().unwrap(), url: url.into(), neutron_prefix }
    }

    /// The same user at a service that is not the top's.
    pub(crate) fn at(&self, url: &str) -> Self {
        Self::new(url, "", self.token.clone(), self.project_id.clone())
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> Call {
        let request = self.http.request(method, format!("{}{path}", self.url));
        Call(request.header("X-Auth-Token", &self.token))
    }

    pub(crate) fn get(&self, path: &str) -> Call {
        self.request(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Call {
        self.request(Method::POST, path).text(body.to_string())
    }

    pub(crate) fn put(&self, path: &str, body: Value) -> Call {
        self.request(Method::PUT, path).text(body.to_string())
    }

    pub(crate) fn delete(&self, path: &str) -> Call {
        self.request(Method::DELETE, path)
    }
}

/// Neutron's resources, without their envelopes. Those without `try_` panic unless they succeed.
impl User {
    pub(crate) fn try_create(&self, collection: &str, attributes: Value) -> Call {
        self.post(&self.neutron(collection), json!({ envelope(collection): attributes }))
    }

    pub(crate) async fn create(&self, collection: &str, attributes: Value) -> Value {
        self.try_create(collection, attributes).await.expect(201)[envelope(collection)].take()
    }

    pub(crate) async fn show(&self, collection: &str, id: &str) -> Value {
        let reply = self.get(&self.neutron(&format!("{collection}/{id}"))).await;
        reply.expect(200)[envelope(collection)].take()
    }

    /// `query` is a collection with any filters, such as `ports?name=a`.
    pub(crate) async fn list(&self, query: &str) -> Vec<Value> {
        let name = plural(query.split('?').next().unwrap());
        let items = self.get(&self.neutron(query)).await.expect(200)[name].take();
        serde_json::from_value(items).unwrap()
    }

    pub(crate) fn try_update(&self, collection: &str, id: &str, attributes: Value) -> Call {
        let path = self.neutron(&format!("{collection}/{id}"));
        self.put(&path, json!({ envelope(collection): attributes }))
    }

    pub(crate) async fn update(&self, collection: &str, id: &str, attributes: Value) -> Value {
        self.try_update(collection, id, attributes).await.expect(200)[envelope(collection)].take()
    }

    pub(crate) fn try_remove(&self, collection: &str, id: &str) -> Call {
        self.delete(&self.neutron(&format!("{collection}/{id}")))
    }

    pub(crate) async fn remove(&self, collection: &str, id: &str) {
        self.try_remove(collection, id).await.expect(204);
    }

    /// Creates a network with one subnet, and returns the network's id.
    pub(crate) async fn network(&self, cidr: &str) -> String {
        let network = self.create("networks", json!({})).await;
        let version = if cidr.contains(':') { 6 } else { 4 };
        let subnet = json!({"network_id": id(&network), "cidr": cidr, "ip_version": version});
        self.create("subnets", subnet).await;
        id(&network).into()
    }

    /// The full path of something below Neutron's `/v2.0`.
    pub(crate) fn neutron(&self, path: &str) -> String {
        format!("{}/v2.0/{path}", self.neutron_prefix)
    }
}

fn plural(collection: &str) -> String {
    collection.rsplit('/').next().unwrap().replace('-', "_")
}

pub(crate) fn envelope(collection: &str) -> String {
    plural(collection).replace("ies", "y").trim_end_matches('s').into()
}

/// A request that is sent when it is awaited.
#[must_use]
pub(crate) struct Call(RequestBuilder);

impl Call {
    pub(crate) fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    /// A body that is labelled as JSON, whether or not it is.
    pub(crate) fn text(self, body: String) -> Self {
        self.typed("application/json", body)
    }

    pub(crate) fn typed(self, content_type: &str, body: String) -> Self {
        Self(self.0.header("Content-Type", content_type).body(body))
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            let response = self.0.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let text = response.text().await.unwrap();
            let body = match serde_json::from_str(&text) {
                Ok(body) => body,
                Err(_) if text.is_empty() => Value::Null,
                Err(_) => Value::String(text),
            };
            Reply { status, headers, body }
        })
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    /// Null if it is empty, and a string if it is not JSON.
    pub(crate) body: Value,
}

impl Reply {
    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// Checks the status and [`Self::kind`], and returns the error's message.
    #[track_caller]
    pub(crate) fn refused(self, status: u16, kind: &str) -> String {
        assert_eq!((self.status, self.kind()), (status, kind), "{}", self.body);
        let error = self.body.get("NeutronError").unwrap_or(&self.body[kind]);
        error["message"].as_str().unwrap_or_default().into()
    }

    /// The type of a Neutron error, or the envelope of any other. Empty after a success.
    pub(crate) fn kind(&self) -> &str {
        let error = self.body.as_object().filter(|_| self.status >= 400);
        let error = error.and_then(|body| body.iter().next());
        error.map_or("", |(envelope, error)| error["type"].as_str().unwrap_or(envelope))
    }
}
