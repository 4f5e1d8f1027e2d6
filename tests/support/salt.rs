//! A stand-in for salt-api, for the faults and races that a real master cannot be made to show on cue.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

pub const PASSWORD: &str = "salt-api password";
pub const ACCEPTED: &str = "minions";
pub const PENDING: &str = "minions_pre";
pub const REJECTED: &str = "minions_rejected";
pub const DENIED: &str = "minions_denied";

/// Something PEM-shaped that differs for each `seed`.
pub fn public_key(seed: &str) -> String {
    let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("PUBLIC KEY", seed.repeat(40)), layout)
}

/// What happens at the next call of a function.
pub enum Twist {
    /// It reports success and does nothing.
    Ignore,
    /// It is done, and the answer is a proxy's error.
    LoseReply,
    /// It is not done, and the answer is a proxy's error.
    LoseRequest,
    /// It is done, and the answer is a proxy's page with this status.
    ReplaceReply(u16),
    /// It is done, and never answered.
    Hang,
    /// This happens just before.
    After(fn(&mut Master)),
}

#[derive(Default)]
pub struct Master {
    /// By list and id. A null stands for a file that is not text.
    pub keys: BTreeMap<(&'static str, String), Value>,
    pub password: String,
    /// Tokens from earlier logins than this one are dead.
    pub first_valid_login: usize,
    pub logins: usize,
    pub calls: Vec<Value>,
    pub twists: BTreeMap<&'static str, Twist>,
    pub minions_are_silent: bool,
    /// What the next state runs return. A null never ends. After these, they succeed.
    pub returns: Vec<Value>,
    /// The jid of another state run that every minion is busy with. That of `startup_states` is `req`.
    pub busy_with: Option<&'static str>,
    /// The `retcode` beside what a state run returns.
    pub retcode: u8,
    /// Whether `jobs.list_job` answers with a Python error.
    pub job_cache_is_broken: bool,
    /// By jid.
    pub results: BTreeMap<String, Value>,
}

impl Master {
    pub fn put(&mut self, list: &'static str, id: &str, key: impl Into<Value>) {
        self.keys.insert((list, id.into()), key.into());
    }

    pub fn ids(&self, list: &str) -> Vec<String> {
        self.keys
            .keys()
            .filter(|(known, _)| *known == list)
            .map(|(_, id)| id.clone())
            .collect()
    }

    pub fn calls_of(&self, function: &str) -> Vec<Value> {
        self.calls
            .iter()
            .filter(|call| call["fun"] == function)
            .cloned()
            .collect()
    }

    fn asks_for_key_that_is_not_text(&self, call: &Value) -> bool {
        let patterns = call["match"].as_array().unwrap();
        let is_asked_for = |id: &str| patterns.iter().any(|pattern| pattern == "*" || pattern == id);
        self.keys.iter().any(|((_, id), key)| key.is_null() && is_asked_for(id))
    }

    fn move_keys(&mut self, named: &Value, to: Option<&'static str>) -> Value {
        for list in [ACCEPTED, PENDING, REJECTED, DENIED] {
            for id in named[list].as_array().into_iter().flatten().filter_map(Value::as_str) {
                let key = self.keys.remove(&(list, id.into()));
                self.keys.extend(to.zip(key).map(|(to, key)| ((to, id.into()), key)));
            }
        }
        json!({})
    }

    fn answer(&mut self, call: &Value) -> Value {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (minion, jid) = (text(&call["tgt"][0]), text(&call["jid"]));
        match call["fun"].as_str().unwrap() {
            "key.list_all" => {
                Value::from_iter([ACCEPTED, PENDING, REJECTED, DENIED].map(|list| (list, self.ids(list))))
            }
            "key.print" if self.asks_for_key_that_is_not_text(call) => json!("UnicodeDecodeError: invalid start byte"),
            // Every key, as if the pattern had matched more than it should.
            "key.print" => self.keys.iter().fold(json!({}), |mut printed, ((list, id), key)| {
                printed[list][id] = key.clone();
                printed
            }),
            "key.accept_dict" => self.move_keys(&call["match"], Some(ACCEPTED)),
            "key.reject_dict" => self.move_keys(&call["match"], Some(REJECTED)),
            "key.delete_dict" => self.move_keys(&call["match"], None),
            "key.gen_accept" => {
                let public = public_key(&self.calls.len().to_string());
                self.put(ACCEPTED, &text(&call["id_"]), public.trim_end());
                json!({"pub": public.trim_end(), "priv": public.replace("PUBLIC", "RSA PRIVATE").replace("\nM", "\nS")})
            }
            "test.ping" => json!({minion: !self.minions_are_silent}),
            "saltutil.find_job" if self.busy_with.is_some_and(|other| call["arg"][0] == other) => {
                json!({minion: {"jid": call["arg"][0], "fun": "state.highstate"}})
            }
            "saltutil.find_job" if self.results.contains_key(&text(&call["arg"][0])) => {
                json!({minion: {"jid": call["arg"][0]}})
            }
            "saltutil.find_job" | "saltutil.kill_job" => json!({minion: {}}),
            "state.apply" => {
                let fine = json!({"test_|-fine_|-fine_|-nop": {"result": true, "comment": "Success!"}});
                let returned = match self.busy_with {
                    Some(other) => json!([format!(
                        "The function \"state.highstate\" is running as PID 7 and was started at  with jid {other}"
                    )]),
                    None if self.returns.is_empty() => fine,
                    None => self.returns.remove(0),
                };
                let result = match returned {
                    Value::Null => json!({}),
                    returned => json!({&minion: {"return": returned, "retcode": self.retcode}}),
                };
                self.results.insert(jid.clone(), result);
                json!({"jid": jid, "minions": [minion]})
            }
            "jobs.list_job" if self.job_cache_is_broken => json!("Exception occurred in runner jobs.list_job: OSError"),
            "jobs.list_job" => match self.results.get(&jid) {
                Some(result) => json!({"Function": "state.apply", "Result": result}),
                None => json!({"Function": "unknown-function", "Result": {}}),
            },
            other => panic!("the stand-in has no {other}"),
        }
    }
}

type Shared = State<Arc<Mutex<Master>>>;

async fn log_in(State(master): Shared, Json(login): Json<Value>) -> Response {
    let mut master = master.lock();
    master.logins += 1;
    if login["password"] != master.password {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    Json(json!({"return": [{"token": master.logins.to_string(), "perms": [".*", "@wheel", "@runner"]}]}))
        .into_response()
}

async fn call(State(master): Shared, headers: HeaderMap, Json([call]): Json<[Value; 1]>) -> Response {
    let (twist, result) = {
        let mut master = master.lock();
        if headers["x-auth-token"].to_str().unwrap().parse::<usize>().unwrap() < master.first_valid_login {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        master.calls.push(call.clone());
        let twist = master.twists.remove(call["fun"].as_str().unwrap());
        if let Some(Twist::After(event)) = twist {
            event(&mut master);
        }
        let is_done = !matches!(twist, Some(Twist::Ignore | Twist::LoseRequest));
        (twist, if is_done { master.answer(&call) } else { json!({}) })
    };
    match twist {
        Some(Twist::LoseReply | Twist::LoseRequest) => StatusCode::BAD_GATEWAY.into_response(),
        Some(Twist::ReplaceReply(status)) => (StatusCode::from_u16(status).unwrap(), "<p>A proxy</p>").into_response(),
        Some(Twist::Hang) => std::future::pending().await,
        _ if call["client"] == "wheel" => {
            Json(json!({"return": [{"data": {"success": true, "return": result}}]})).into_response()
        }
        _ => Json(json!({"return": [result]})).into_response(),
    }
}

pub struct FakeSalt {
    master: Arc<Mutex<Master>>,
    url: String,
    _runtime: tokio::runtime::Runtime,
}

impl FakeSalt {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let master = Arc::new(Mutex::new(Master {
            password: PASSWORD.into(),
            ..Master::default()
        }));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new()
            .route("/login", routing::post(log_in))
            .route("/", routing::post(call));
        runtime.spawn(axum::serve(listener, routes.with_state(master.clone())).into_future());
        Self {
            master,
            url,
            _runtime: runtime,
        }
    }

    pub fn master(&self) -> MutexGuard<'_, Master> {
        self.master.lock()
    }

    /// Makes it the site's Salt. `more` follows the `[salt]` table.
    pub fn serve(&self, site: &super::site::Site, more: &str) {
        site.write("salt-password", PASSWORD);
        let table = format!(
            "url = \"{}\"\nusername = \"hostgate\"\npassword = \"file:salt-password\"",
            self.url
        );
        site.configure(&format!("[salt]\n{table}\n{more}"));
    }
}
