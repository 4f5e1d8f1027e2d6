//! A stand-in for three clouds: their metadata services, the keys that they sign with, and where they publish those.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_lc_rs::rsa;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::formats::{der, rsa_numbers, rsa_signature, signed_as_aws, signed_as_azure};
use crate::support::loopback::LoopbackServer;
use crate::support::site::Site;

/// The account that `Clouds::config` lists for each kind.
pub const ACCOUNTS: [(&str, &str); 3] = [
    ("aws", "111122223333"),
    ("gcp", "our-project"),
    ("azure", "aaaaaaaa-0000-4000-8000-000000000001"),
];
/// Only named in a certificate. hostgate is told to fetch from the stand-in instead.
const ISSUERS_FOLDER: &str = "http://www.microsoft.com/pkiops/certs/";

/// What a cloud says of one instance.
#[derive(Clone)]
pub struct Instance {
    pub kind: &'static str,
    pub id: String,
    pub account: String,
    pub address: String,
    /// When it started, and when its documents were made.
    pub time: Timestamp,
}

impl Instance {
    pub fn ours(kind: &'static str, number: u32, address: &str) -> Self {
        let (_, account) = ACCOUNTS.into_iter().find(|(name, _)| *name == kind).unwrap();
        Self {
            kind,
            id: format!("i-{number}"),
            account: account.into(),
            address: address.into(),
            time: Timestamp::now(),
        }
    }
}

pub struct Signer {
    key: rsa::KeyPair,
    self_signed: String,
    root: String,
    intermediate: Vec<u8>,
    leaf: Vec<u8>,
}

fn authority(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

impl Signer {
    /// Azure's signer has `name` in its certificate.
    pub fn named(name: &str) -> Self {
        Self::issued_by(name, "Test%20CA.crt")
    }

    /// `issuer_file` is what its certificate names in Microsoft's folder.
    pub fn issued_by(name: &str, issuer_file: &str) -> Self {
        let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
        let root = CertifiedIssuer::self_signed(authority("Test root"), KeyPair::generate().unwrap()).unwrap();
        let intermediate =
            CertifiedIssuer::signed_by(authority("Test CA"), KeyPair::generate().unwrap(), &root).unwrap();

        let mut leaf = CertificateParams::new([name.to_owned()]).unwrap();
        let issuer = der(
            0x30,
            &[
                b"\x06\x08\x2b\x06\x01\x05\x05\x07\x30\x02",
                &der(0x86, &[ISSUERS_FOLDER.as_bytes(), issuer_file.as_bytes()]),
            ],
        );
        leaf.custom_extensions.push(CustomExtension::from_oid_content(
            &[1, 3, 6, 1, 5, 5, 7, 1, 1],
            der(0x30, &[&issuer]),
        ));
        Self {
            key: rsa::KeyPair::from_pkcs8(key.serialized_der()).unwrap(),
            self_signed: leaf.self_signed(&key).unwrap().pem(),
            root: root.pem(),
            intermediate: intermediate.der().to_vec(),
            leaf: leaf.signed_by(&key, &intermediate).unwrap().der().to_vec(),
        }
    }

    /// The instance's answer, for a call with this binding.
    pub fn document(&self, instance: &Instance, binding: &str) -> String {
        let Instance {
            kind,
            id,
            account,
            address,
            time,
        } = instance;
        match *kind {
            "aws" => {
                let document = json!({"accountId": account, "instanceId": id, "region": "eu-west-1", "pendingTime": time, "privateIp": address});
                BASE64_STANDARD.encode(signed_as_aws(document.to_string().as_bytes(), &self.key))
            }
            "gcp" => self.token(
                binding,
                *time,
                json!({"compute_engine": {"project_id": account, "instance_id": id}}),
            ),
            _ => {
                let after = |hours| {
                    (*time + SignedDuration::from_hours(hours))
                        .strftime("%m/%d/%y %H:%M:%S -0000")
                        .to_string()
                };
                let period = json!({"createdOn": after(0), "expiresOn": after(6)});
                let document =
                    json!({"vmId": id, "subscriptionId": account, "nonce": &binding[..32], "timeStamp": period});
                let (_, leaf) = x509_parser::parse_x509_certificate(&self.leaf).unwrap();
                let signer = (leaf.issuer().as_raw(), leaf.raw_serial());
                BASE64_STANDARD.encode(signed_as_azure(
                    document.to_string().as_bytes(),
                    &self.key,
                    &[&self.leaf],
                    signer,
                ))
            }
        }
    }

    /// A token of Google's, with these claims under `google`.
    pub fn token(&self, audience: &str, time: Timestamp, google: Value) -> String {
        let issued = time.as_second();
        let claims = json!({"iss": "https://accounts.google.com", "aud": audience, "iat": issued, "exp": issued + 3600, "google": google});
        let signed = [json!({"alg": "RS256", "kid": "one"}), claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(rsa_signature(signed.as_bytes(), &self.key))
        )
    }
}

pub struct Contents {
    pub signer: Signer,
    /// The path of each request.
    pub asked: Mutex<Vec<String>>,
    /// Every answer is a proxy's web page.
    pub is_behind_portal: AtomicBool,
}

pub struct Clouds {
    pub contents: Arc<Contents>,
    server: LoopbackServer,
}

impl Clouds {
    pub fn start() -> Self {
        Self::signing_as("westeurope.metadata.azure.com")
    }

    pub fn signing_as(name: &str) -> Self {
        let contents = Arc::new(Contents {
            signer: Signer::named(name),
            asked: Mutex::default(),
            is_behind_portal: AtomicBool::new(false),
        });
        Self {
            server: LoopbackServer::start(Router::new().fallback(answer).with_state(contents.clone())),
            contents,
        }
    }

    /// A home that trusts these clouds, and whose machines run on them. `config` comes first.
    pub fn site(&self, config: &str) -> Site {
        let (url, [(_, aws), (_, gcp), (_, azure)]) = (&self.server.url, ACCOUNTS);
        let mut site = Site::new(&format!(
            "{config}\n[proof.aws]\naccounts = [\"{aws}\"]\nca_file = \"aws.pem\"\n\
             [proof.gcp]\naccounts = [\"{gcp}\"]\nkeys_url = \"{url}/keys\"\n\
             [proof.azure]\naccounts = [\"{azure}\"]\nca_file = \"azure.pem\"\nissuers_url = \"{url}/issuers\"\n"
        ));
        site.write("aws.pem", &format!("# eu-west-1\n{}", self.contents.signer.self_signed));
        site.write("azure.pem", &self.contents.signer.root);
        site.env.insert("HOSTGATE_METADATA_URL".into(), url.clone());
        site
    }
}

async fn answer(State(contents): State<Arc<Contents>>, request: Request) -> Result<Vec<u8>, StatusCode> {
    let (signer, path) = (&contents.signer, request.uri().path());
    contents.asked.lock().push(path.into());
    let query: HashMap<_, _> = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    let has = |name: &str, value: &str| request.headers().get(name).is_some_and(|sent| sent == value);
    let document = |kind, binding: &str| signer.document(&Instance::ours(kind, 1, "127.0.0.1"), binding);

    let text = match path {
        _ if contents.is_behind_portal.load(Ordering::Relaxed) => "<html>Sign in</html>".into(),
        "/latest/api/token" if request.method() == "PUT" && has("x-aws-ec2-metadata-token-ttl-seconds", "60") => {
            "session".into()
        }
        "/latest/dynamic/instance-identity/rsa2048" if has("x-aws-ec2-metadata-token", "session") => {
            textwrap::fill(&document("aws", ""), 76)
        }
        "/computeMetadata/v1/instance/service-accounts/default/identity"
            if has("metadata-flavor", "Google") && query["format"] == "full" =>
        {
            document("gcp", &query["audience"])
        }
        "/metadata/attested/document" if has("metadata", "true") && query["nonce"].len() <= 32 => {
            json!({"encoding": "pkcs7", "signature": document("azure", &query["nonce"])}).to_string()
        }
        "/keys" => {
            let [n, e] = rsa_numbers(&signer.key).map(|number| BASE64_URL_SAFE_NO_PAD.encode(number));
            json!({"keys": [{"kid": "one", "n": n, "e": e}]}).to_string()
        }
        "/issuers/Test%20CA.crt" => return Ok(signer.intermediate.clone()),
        _ => return Err(StatusCode::NOT_FOUND),
    };
    Ok(text.into())
}
