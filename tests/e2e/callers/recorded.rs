//! Requests as real programs put them on the wire.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::*;
use crate::support::PATIENCE;

fn connect(gate: &Gate) -> BufReader<TcpStream> {
    let stream = TcpStream::connect(gate.server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    BufReader::new(stream)
}

fn answer(connection: &mut BufReader<TcpStream>) -> (u16, Value) {
    let head: Vec<String> = connection
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    connection.read_exact(&mut body).unwrap();
    (
        head[0][9..12].parse().unwrap(),
        serde_json::from_slice(&body).unwrap_or_default(),
    )
}

/// Sends a recording to `target`, with the token if it carries none. `rename` changes one name in its body.
fn replay(gate: &Gate, name: &str, target: &str, rename: (&str, &str)) -> (u16, Value) {
    let path = format!("{}/tests/fixtures/requests/{name}.http", env!("CARGO_MANIFEST_DIR"));
    let recording = std::fs::read_to_string(path).unwrap();
    let (head, body) = recording.split_once("\r\n\r\n").unwrap();
    let body = body.replacen(rename.0, rename.1, 1);
    let mut lines = vec![
        format!("POST {target} HTTP/1.1"),
        format!("Content-Length: {}", body.len()),
    ];
    lines.extend(
        head.lines()
            .skip(1)
            .filter(|line| !line.starts_with("Content-Length"))
            .map(String::from),
    );
    if !head.contains("Authorization") {
        lines.push(format!(
            "Authorization: Basic {}",
            BASE64_STANDARD.encode(format!("x:{}", gate.token))
        ));
    }
    let mut connection = connect(gate);
    write!(connection.get_mut(), "{}\r\n\r\n{body}", lines.join("\r\n")).unwrap();
    answer(&mut connection)
}

#[test]
fn cloud_inits_name_instance_and_host_keys_become_evidence() {
    let gate = Gate::open();
    let id = taken(replay(
        &gate,
        "cloud-init-all",
        "/v1/phone-home/i-0123456789abcdef0/?type=RHEL",
        ("", ""),
    ));
    let record = gate.site.callback(&id);
    assert_fields(
        &record,
        json!({"instance_id": "i-0123456789abcdef0", "server_type": "RHEL", "warnings": []}),
    );
    let keys: Vec<_> = record["ssh_host_keys"]
        .as_array()
        .unwrap()
        .iter()
        .map(|key| key.as_str().unwrap())
        .collect();
    let kinds: Vec<_> = keys.iter().map(|key| key.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(kinds, ["ssh-ed25519", "ecdsa-sha2-nistp256", "ssh-rsa"]);
    assert_contains(keys[2], "3hte6092+4QTr9");
    gate.site
        .run(&["show", &id])
        .expect(0, "web01")
        .expect(0, "i-0123456789abcdef0")
        .expect(0, keys[0]);

    gate.adopt("image", "example");
    let id = taken(replay(
        &gate,
        "cloud-init-subset-basic-auth",
        "/v1/phone-home",
        ("", ""),
    ));
    assert_fields(
        &gate.site.callback(&id),
        json!({"reported_name": "web01", "ssh_host_keys": [], "token": "image"}),
    );
}

#[test]
fn each_body_that_powershell_makes_is_read() {
    let gate = Gate::open();
    gate.adopt("image", "example");
    let send = |name: &str, rename| replay(&gate, &format!("powershell-{name}"), "/v1/callbacks", rename);
    let type_of = |answer| gate.site.callback(&taken(answer))["server_type"].clone();
    for name in ["json", "json-no-content-type", "form", "hashtable-as-json"] {
        assert_eq!(type_of(send(name, ("owner", "server_type"))), "Zoë & co", "{name}");
        let cause = if name.starts_with("json") {
            "2 addresses"
        } else {
            "ConvertTo-Json"
        };
        assert_refused(send(name, ("macs", "macaddress")), 400, cause);
        assert_refused(send(name, ("", "")), 400, "no server_type");
    }
    assert_eq!(type_of(send("multipart", ("hostname", "server_type"))), "WIN-01");
}

#[test]
fn a_caller_that_expects_100_continue_is_told_to_go_on() {
    let (gate, body) = (Gate::open(), clean().to_string());
    let mut connection = connect(&gate);
    let head = format!(
        "Host: h\r\nAuthorization: Bearer {}\r\nContent-Length: {}",
        gate.token,
        body.len()
    );
    write!(
        connection.get_mut(),
        "POST /v1/callbacks HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n"
    )
    .unwrap();
    assert_eq!(answer(&mut connection).0, 100);
    connection.get_mut().write_all(body.as_bytes()).unwrap();
    assert_eq!(answer(&mut connection), (202, json!({"id": "1", "state": "pending"})));
}
