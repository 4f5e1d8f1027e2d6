//! A stand-in for NetBox, with devices, their interfaces, and the faults that tests need.
//!
//! Like the real one it ignores the filters that it does not know, which here are all but `status` and `device_id`.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::{Json, Router};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::loopback::LoopbackServer;

pub const TOKEN: &str = "nbt_key.planted-netbox-secret";
const PAGE_SIZE: usize = 15;

#[derive(Default)]
pub struct Contents {
    pub devices: Vec<Value>,
    interfaces: Vec<Value>,
    /// Every request gets this status.
    pub outage: Option<u16>,
    /// Every change gets this status.
    pub write_refusal: Option<u16>,
    /// This many second pages start one device early, and so lack one.
    pub shifted_pages: usize,
    /// The ids of the devices that were changed, in order.
    pub changed: Vec<u64>,
}

pub struct FakeNetbox {
    pub url: String,
    contents: Arc<Mutex<Contents>>,
    _server: LoopbackServer,
}

impl FakeNetbox {
    pub fn start() -> Self {
        let contents = Arc::<Mutex<Contents>>::default();
        let server = LoopbackServer::start(Router::new().fallback(answer).with_state(contents.clone()));
        Self {
            url: server.url.clone(),
            contents,
            _server: server,
        }
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    /// A planned device in site dc1, with one port and a management controller.
    pub fn add_device(&self, name: &str, serial: &str, mac: &str) {
        let mut contents = self.contents();
        let id = contents
            .devices
            .last()
            .map_or(1, |last| last["id"].as_u64().unwrap() + 1);

        contents.devices.push(json!({
            "id": id, "name": name, "serial": serial, "custom_fields": {},
            "status": {"value": "planned", "label": "Planned"}, "site": {"id": 1, "name": "DC 1", "slug": "dc1"},
        }));
        for (mac, is_management) in [(mac.to_uppercase(), false), (format!("0A:00:00:00:00:{id:02X}"), true)] {
            let interface = json!({
                "id": contents.interfaces.len() + 1, "device": {"id": id}, "mgmt_only": is_management,
                "mac_address": null, "mac_addresses": [{"mac_address": mac}],
            });
            contents.interfaces.push(interface);
        }
    }

    pub fn names_with_status(&self, status: &str) -> Vec<String> {
        let devices = self.contents().devices.clone().into_iter();
        let chosen = devices.filter(|device| device["status"]["value"] == status);
        chosen
            .map(|device| device["name"].as_str().unwrap().to_owned())
            .collect()
    }
}

fn refusal(status: u16, detail: &str) -> (StatusCode, Json<Value>) {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"detail": detail})))
}

async fn answer(State(contents): State<Arc<Mutex<Contents>>>, request: Request) -> (StatusCode, Json<Value>) {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let query = Vec::from_iter(query.into_owned());
    let mut contents = contents.lock();

    if let Some(status) = contents.outage {
        return refusal(status, "down");
    }
    if head
        .headers
        .get(header::AUTHORIZATION)
        .is_none_or(|given| *given != format!("Bearer {TOKEN}"))
    {
        return refusal(403, "Invalid v2 token");
    }

    let passes = |name: &str, value: String| {
        let mut wanted = query.iter().filter(|(key, _)| key == name).peekable();
        wanted.peek().is_none() || wanted.any(|(_, wanted)| *wanted == value)
    };
    let mut rows = match head.uri.path() {
        "/api/dcim/devices/" => contents.devices.clone(),
        "/api/dcim/interfaces/" => contents.interfaces.clone(),
        "/api/virtualization/virtual-machines/" => Vec::new(),
        path => return device(&mut contents, &head.method, path, &body),
    };
    rows.retain(|row| match row["status"]["value"].as_str() {
        Some(status) => passes("status", status.into()),
        None => passes("device_id", row["device"]["id"].to_string()),
    });

    let offset: usize = query
        .iter()
        .find(|(key, _)| key == "offset")
        .map_or(0, |(_, value)| value.parse().unwrap());
    let mut results = Vec::from_iter(rows.iter().skip(offset).take(PAGE_SIZE));
    if offset == PAGE_SIZE && contents.shifted_pages > 0 {
        contents.shifted_pages -= 1;
        results[0] = &rows[offset - 1];
    }
    let next = (offset + PAGE_SIZE < rows.len()).then_some("http://127.0.0.1:9/never-followed");
    (
        StatusCode::OK,
        Json(json!({"count": rows.len(), "next": next, "results": results})),
    )
}

fn device(contents: &mut Contents, method: &Method, path: &str, body: &[u8]) -> (StatusCode, Json<Value>) {
    let is_named = |device: &&mut Value| path == format!("/api/dcim/devices/{}/", device["id"]);
    let Some(device) = contents.devices.iter_mut().find(is_named) else {
        return refusal(404, "No Device matches the given query.");
    };

    if method == Method::OPTIONS {
        let actions = contents.write_refusal.is_none().then(|| json!({"PUT": {}}));
        return (StatusCode::OK, Json(json!({"name": "Device", "actions": actions})));
    }
    if let Some(status) = contents.write_refusal {
        return refusal(status, "You do not have permission to perform this action.");
    }
    if let Some(status) = serde_json::from_slice::<Value>(body).unwrap().get("status") {
        device["status"] = json!({"value": status, "label": status});
    }
    contents.changed.push(device["id"].as_u64().unwrap());
    (StatusCode::OK, Json(device.clone()))
}
