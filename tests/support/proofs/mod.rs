//! The machine's side of a proof, written from docs/proof.md and not from hostgate's code.

pub mod clouds;
pub mod formats;
pub mod keys;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::rig::text;

pub const SSH_NAMESPACE: &str = "hostgate-join-v1";

/// What a machine's proofs cover.
#[derive(Clone)]
pub struct Terms {
    pub listener: String,
    /// The answer to `POST /v1/challenges`.
    pub issued: Value,
    pub address: String,
    pub host_key: Option<String>,
}

impl Terms {
    pub fn binding(&self) -> String {
        let host_key = self.host_key.as_deref().unwrap_or_default();
        let lines = [
            "hostgate-proof-v1",
            &self.listener,
            text(&self.issued["challenge"]),
            &self.address,
            host_key,
            "",
        ];
        hex::encode(digest(&SHA256, lines.join("\n").as_bytes()))
    }

    /// The body of a call of type web.
    pub fn call(&self, kind: &str, answer: impl Into<Value>) -> Value {
        let proof = json!({
            "challenge": self.issued["challenge"], "listener": self.listener, "ssh_host_key": self.host_key,
            "answers": {kind: answer.into()},
        });
        json!({"server_type": "web", "ipaddress": self.address, "hostgate_proof": proof})
    }
}
