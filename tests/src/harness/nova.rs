//! A client for the top's Nova, and the parts of a boot request.

use reqwest::Method;
use serde_json::{Value, json};
use trefoil_podsim::IMAGE_ID;

use super::{Reply, User, id, merged};

/// One user's calls to Nova at one microversion. Paths start after `/v2.1`.
#[derive(Clone)]
pub(crate) struct Nova {
    user: User,
    minor: u32,
}

impl User {
    pub(crate) fn nova(&self) -> Nova {
        Nova { user: self.clone(), minor: 93 }
    }
}

impl Nova {
    pub(crate) fn at(&self, minor: u32) -> Self {
        Self { minor, ..self.clone() }
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: Value) -> Reply {
        let call = self.user.request(method, &format!("/compute/v2.1/{path}"));
        let call = call.header("OpenStack-API-Version", &format!("compute 2.{}", self.minor));
        if body.is_null() { call.await } else { call.text(body.to_string()).await }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, Value::Null).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body).await
    }

    pub(crate) async fn put(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PUT, path, body).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, Value::Null).await
    }

    pub(crate) async fn try_boot(&self, fields: Value) -> Reply {
        self.post("servers", request(fields)).await
    }

    /// Returns the server's id.
    pub(crate) async fn boot(&self, fields: Value) -> String {
        id(&self.try_boot(fields).await.expect(202)["server"]).into()
    }

    pub(crate) async fn server(&self, id: &str) -> Value {
        self.get(&format!("servers/{id}")).await.expect(200)["server"].take()
    }

    /// `query` follows `servers`, as in `/detail?name=a`.
    pub(crate) async fn servers(&self, query: &str) -> Vec<Value> {
        let servers = self.get(&format!("servers{query}")).await.expect(200)["servers"].take();
        serde_json::from_value(servers).unwrap()
    }

    pub(crate) async fn act(&self, id: &str, action: Value) -> Reply {
        self.post(&format!("servers/{id}/action"), action).await
    }

    /// Deletes a server and sees that it has gone.
    pub(crate) async fn destroy(&self, id: &str) {
        self.delete(&format!("servers/{id}")).await.expect(204);
        self.get(&format!("servers/{id}")).await.refused(404, "itemNotFound");
    }

    /// The project's instances, cores and RAM.
    pub(crate) async fn usage(&self) -> [i64; 3] {
        let limits = self.get("limits").await.expect(200)["limits"]["absolute"].take();
        ["totalInstancesUsed", "totalCoresUsed", "totalRAMUsed"]
            .map(|it| limits[it].as_i64().unwrap())
    }
}

/// A boot request for a tiny server without networks, but for `fields`. Null leaves a field out.
pub(crate) fn request(fields: Value) -> Value {
    let server = json!({"name": "vm", "imageRef": IMAGE_ID, "flavorRef": "1", "networks": "none"});
    let mut server = merged(&server, &fields);
    server.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    json!({"server": server})
}

pub(crate) fn on(network: &str, zone: &str) -> Value {
    json!({"networks": [{"uuid": network}], "availability_zone": zone})
}

pub(crate) fn inside(zone: &str) -> Value {
    json!({"availability_zone": zone})
}
