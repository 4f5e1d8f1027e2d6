//! Proved calls a second for each kind, and plain calls beside a flood of bad proofs.

use serde_json::{Value, json};

use crate::intake::{Load, calls, load, post};
use crate::measure::report;
use crate::support::proofs::clouds::{Clouds, Instance, Signer};
use crate::support::proofs::keys::{HostKey, SoftTpm};
use crate::support::proofs::{SSH_NAMESPACE, Terms};
use crate::support::site::Server;

const CONFIG: &str =
    "max_open_per_token = 1000000\n[types.web]\ncommand = [\"true\"]\n[types.db]\ncommand = [\"true\"]";
const PROVED_CALLS: u32 = 3000;
const PLAIN_CALLS: u32 = 10_000;
const BAD_CALLS: u32 = 4000;

/// The load of asking for the challenges, and what each machine's proof is to cover.
fn challenges(server: &Server, token: &str, request: &Value, network: u8) -> (Load, Vec<Terms>) {
    let request = post("/v1/challenges", token, &request.to_string());
    let asked = load(server, 0..PROVED_CALLS, "200", |_| request.clone());
    let terms = asked.bodies.iter().zip(0u16..).map(|(body, number)| Terms {
        listener: server.url.clone(),
        issued: serde_json::from_slice(body).unwrap(),
        address: format!("127.{network}.{}.{}", number / 250, number % 250 + 1),
        host_key: None,
    });
    let terms = terms.collect();
    (asked, terms)
}

pub fn run() {
    let (clouds, tpm, key) = (Clouds::start(), SoftTpm::generate(), HostKey::generate());
    let site = clouds.site(CONFIG);
    let (server, token) = (site.serve(), site.token(&["rack"]));

    for (kind, network) in ["tpm", "ssh", "aws", "gcp", "azure"].into_iter().zip(100..) {
        let (asked, terms) = challenges(
            &server,
            &token,
            &if kind == "tpm" { tpm.offers() } else { json!({}) },
            network,
        );
        // The machines' own work is not timed, since real ones do not share the server's cores.
        let requests = Vec::from_iter(terms.into_iter().zip(0..).map(|(terms, number)| {
            let terms = Terms {
                host_key: Some(key.public()),
                ..terms
            };
            let answer = match kind {
                "tpm" => tpm.answer(&terms.issued, &terms.binding()),
                "ssh" => key.sign(SSH_NAMESPACE, &terms.binding()),
                _ => clouds
                    .contents
                    .signer
                    .document(&Instance::ours(kind, number, &terms.address), &terms.binding())
                    .into(),
            };
            post("/v1/callbacks", &token, &terms.call(kind, answer).to_string())
        }));
        let called = load(&server, 0..PROVED_CALLS, "202", |number| {
            requests[number as usize].clone()
        });

        let rate = f64::from(PROVED_CALLS) / (asked.took + called.took).as_secs_f64();
        report(
            &format!("{kind}: challenge and proved call"),
            format!("{rate:.0} a second"),
            "500",
            rate >= 500.0,
        );
    }

    // Of all bad proofs this costs the most: it is refused only after its signature and its chain have been checked.
    let terms = challenges(&server, &token, &json!({}), 110).1.remove(0);
    let forged = Signer::named("metadata.azure.com").document(&Instance::ours("azure", 0, ""), &terms.binding());
    let bad = post("/v1/callbacks", &token, &terms.call("azure", forged).to_string());

    let alone = calls(&server, &token, 0..PLAIN_CALLS).rate();
    let (beside, flood) = std::thread::scope(|scope| {
        let flood = scope.spawn(|| load(&server, 0..BAD_CALLS, "403", |_| bad.clone()).rate());
        let beside = calls(&server, &token, PLAIN_CALLS..2 * PLAIN_CALLS).rate();
        assert!(!flood.is_finished(), "the flood must outlast the plain calls");
        (beside, flood.join().unwrap())
    });
    let figure = format!(
        "{beside:.0} a second beside {flood:.0} bad ones; {alone:.0} alone; {:.0}%",
        100.0 * beside / alone
    );
    report(
        "plain calls in a flood of bad proofs",
        figure,
        "50%",
        beside / alone >= 0.5,
    );
}
