//! As much of OVSDB (RFC 7047) as we need: `transact`, and answering `echo` meanwhile.

mod servers;

use std::time::Duration;
use std::{io, slice};

use serde::Deserialize;
use serde_json::{Value, json};
pub use servers::Servers;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

const CHUNK: usize = 64 << 10;
const DEADLINE: Duration = Duration::from_secs(10);

/// One database. Each transaction connects anew, so restarts need no handling.
pub struct Ovsdb {
    pub servers: Servers,
    pub database: &'static str,
}

/// The result of one operation.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub rows: Vec<Value>,
    pub count: u64,
    error: Option<String>,
    details: Option<String>,
}

impl Ovsdb {
    /// Commits all of the operations or none, and returns an outcome for each.
    pub async fn transact<const N: usize>(
        &self,
        operations: [Value; N],
    ) -> io::Result<[Outcome; N]> {
        let outcomes = self.transact_all(operations.into()).await?;
        outcomes.try_into().map_err(|_| self.failure("results are missing"))
    }

    /// The same for any number of operations.
    pub async fn transact_all(&self, operations: Vec<Value>) -> io::Result<Vec<Outcome>> {
        let params = [json!(self.database)].into_iter().chain(operations).collect();
        let exchange = async { transact(self.servers.connect().await?, params).await };
        let outcomes = timeout(DEADLINE, exchange).await.unwrap_or_else(|late| Err(late.into()));
        outcomes.map_err(|error| self.failure(error))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!("OVSDB at {}: {cause}", self.servers))
    }
}

pub fn select(table: &str, conditions: Value, columns: &[&str]) -> Value {
    json!({"op": "select", "table": table, "where": conditions, "columns": columns})
}

/// The `external_ids` of a row that belongs to that agent.
pub fn mark(owner: &str) -> Value {
    json!(["map", [["trefoil-l2gw", owner]]])
}

/// A set of one is written as its member alone.
pub fn members(set: &Value) -> &[Value] {
    set[1].as_array().filter(|_| set[0] == "set").map_or(slice::from_ref(set), Vec::as_slice)
}

/// The keys and values of a map.
pub fn pairs(map: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    map[1].as_array().into_iter().flatten().map(|pair| (&pair[0], &pair[1]))
}

/// The text that a map has under the key.
pub fn entry<'a>(map: &'a Value, key: &str) -> Option<&'a str> {
    pairs(map).find(|pair| pair.0 == key)?.1.as_str()
}

async fn transact(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    params: Value,
) -> io::Result<Vec<Outcome>> {
    let request = json!({"method": "transact", "params": params, "id": 0});
    stream.write_all(request.to_string().as_bytes()).await?;
    let mut unread = Vec::new();
    let mut reply = loop {
        let message = receive(&mut stream, &mut unread).await?;
        if message["method"] == "echo" {
            let echo = json!({"result": message["params"], "error": null, "id": message["id"]});
            stream.write_all(echo.to_string().as_bytes()).await?;
        } else if message["id"] == 0 {
            break message;
        }
    };
    if !reply["error"].is_null() {
        return Err(io::Error::other(reply["error"].to_string()));
    }
    // Operations after a failed one yield null, and a failed commit adds one more outcome.
    let outcomes: Vec<Option<Outcome>> = serde_json::from_value(reply["result"].take())?;
    let checked = |outcome: Outcome| match (&outcome.error, &outcome.details) {
        (Some(error), Some(details)) => Err(io::Error::other(format!("{error}: {details}"))),
        (Some(error), None) => Err(io::Error::other(error.clone())),
        (None, _) => Ok(outcome),
    };
    outcomes.into_iter().flatten().map(checked).collect()
}

/// Messages follow one another without framing: one ends where its JSON does.
async fn receive(stream: &mut (impl AsyncRead + Unpin), unread: &mut Vec<u8>) -> io::Result<Value> {
    loop {
        // Or a long reply would be parsed from its start after every read.
        if unread.len() < CHUNK || unread.trim_ascii_end().ends_with(b"}") {
            let mut messages = serde_json::Deserializer::from_slice(unread).into_iter();
            match messages.next() {
                Some(Ok(message)) => {
                    unread.drain(..messages.byte_offset());
                    return Ok(message);
                }
                Some(Err(error)) if !error.is_eof() => return Err(error.into()),
                Some(Err(_)) | None => {}
            }
        }
        unread.reserve(CHUNK);
        if stream.read_buf(unread).await? == 0 {
            return Err(io::Error::other("the server closed the connection"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a transaction against a server that says `script`, a few bytes at a time.
    async fn serve(script: &str) -> (io::Result<Vec<Outcome>>, String) {
        let (client, server) = tokio::io::duplex(7);
        let (mut from_client, mut to_client) = tokio::io::split(server);
        let mut heard = String::new();
        let (outcomes, ..) = tokio::join!(
            transact(client, json!(["db"])),
            async { to_client.write_all(script.as_bytes()).await.and(to_client.shutdown().await) },
            from_client.read_to_string(&mut heard),
        );
        (outcomes, heard)
    }

    #[tokio::test]
    async fn an_echo_is_answered_while_the_reply_arrives_in_pieces() {
        let (outcomes, heard) = serve(
            r#"{"method":"echo","params":["hi"],"id":"e"}{"id":0,"result":[{"count":2}],"error":null}"#,
        )
        .await;
        assert_eq!(outcomes.unwrap()[0].count, 2);
        assert!(heard.contains(r#""result":["hi"]"#), "{heard}");
    }

    #[tokio::test]
    async fn every_kind_of_failure_is_an_error() {
        for (script, cause) in [
            (r#"{"id":0,"result":[{"error":"timed out"},null]}"#, "timed out"),
            (
                r#"{"id":0,"result":[{},{"error":"constraint","details":"name"}]}"#,
                "constraint: name",
            ),
            (r#"{"id":0,"result":null,"error":"unknown database"}"#, "unknown database"),
            (r#"{"id":0,"resu"#, "closed the connection"),
            ("HTTP/1.1 400", "expected value"),
        ] {
            let error = serve(script).await.0.unwrap_err().to_string();
            assert!(error.contains(cause), "{script}: {error}");
        }
    }
}
