//! Several homes that share one database, each with its `hostgate serve`.

use serde_json::Value;

use super::database::Database;
use super::eventually;
use super::ports::free_address;
use super::postgres::Postgres;
use super::relay::Relay;
use super::rig::text;
use super::site::{Listener, Server, Site};

pub struct Replica {
    pub name: String,
    pub server: Option<Server>,
    pub site: Site,
    /// Its way to the database.
    pub network: Relay,
    pub listener_address: String,
    pub api_address: String,
}

impl std::ops::Deref for Replica {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Replica {
    /// With the config, the environment and the files at the top of `model`.
    fn like(model: &Site, name: String, postgres: &Postgres, database: &Database) -> Self {
        let mut site = Site::without_config();
        for file in std::fs::read_dir(model.root())
            .unwrap()
            .flatten()
            .filter(|file| file.path().is_file())
        {
            let file = file.file_name().into_string().unwrap();
            site.write(&file, &model.read(&file));
        }
        for (variable, value) in &model.env {
            let own = value.replace(model.root().to_str().unwrap(), site.root().to_str().unwrap());
            site.env.insert(variable.clone(), own);
        }

        let network = Relay::to(postgres.address());
        let url = database.url().replace(&postgres.address(), &network.address);
        site.env.insert("DATABASE_URL".into(), url);

        let [listener_address, api_address] = [(); 2]
            .map(|()| free_address())
            .map(|(ip, port)| format!("{ip}:{port}"));
        let config = site.read("config.toml").replacen("127.0.0.1:0", &listener_address, 1);
        site.write(
            "config.toml",
            &format!("store.name = {name:?}\n{config}\n[api]\nbind = {api_address:?}\n"),
        );
        site.use_database();

        Self {
            name,
            server: None,
            site,
            network,
            listener_address,
            api_address,
        }
    }

    pub fn start(&mut self) {
        self.server = Some(self.site.serve());
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.server = None;
    }

    pub fn stop(&mut self) {
        let server = self.server.take().expect("it runs");
        server.send_sigterm();
        assert!(server.wait().success(), "{}", self.read("serve.log"));
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("it runs")
    }

    pub fn listener(&self) -> &Listener {
        self.server()
    }

    /// The leader's name, as this replica sees it.
    pub fn leader(&self) -> Option<String> {
        let status: Value = serde_json::from_str(&self.run(&["status", "--json"]).out).ok()?;
        let leader = status["replicas"]
            .as_array()?
            .iter()
            .find(|replica| replica["leader"] == true)?;
        Some(text(&leader["name"]).into())
    }
}

pub struct Replicas {
    pub all: Vec<Replica>,
    /// For machines.
    pub token: String,
    pub database: Database,
    pub postgres: Postgres,
}

impl std::ops::Index<usize> for Replicas {
    type Output = Replica;

    fn index(&self, index: usize) -> &Replica {
        &self.all[index]
    }
}

impl Replicas {
    /// They are called `r0`, `r1` and so on, and `r0` leads. They share their generated certificates.
    pub fn start(model: &Site, count: usize) -> Self {
        let postgres = Postgres::started();
        let database = postgres.database();
        let mut all = Vec::from_iter((0..count).map(|n| Replica::like(model, format!("r{n}"), &postgres, &database)));

        all[0].start();
        eventually(|| all[0].leader().ok_or(all[0].read("serve.log")));
        for index in 1..count {
            for file in ["state/listener-tls.pem", "state/api-tls.pem"] {
                if all[0].path(file).exists() {
                    all[index].write(file, &all[0].read(file));
                }
            }
            all[index].start();
        }

        Self {
            token: all[0].token(&["rack"]),
            all,
            database,
            postgres,
        }
    }

    /// Waits until `observer` sees a leader other than `old`, and returns that one's index.
    #[track_caller]
    pub fn wait_for_leader(&self, observer: usize, old: Option<usize>) -> usize {
        eventually(|| {
            let name = self[observer].leader();
            let index = self.all.iter().position(|replica| Some(&replica.name) == name.as_ref());
            index
                .filter(|index| Some(*index) != old)
                .ok_or(format!("the leader is {name:?}"))
        })
    }

    /// Waits until each replica sees all of them, and a leader.
    pub fn wait_until_whole(&self) -> usize {
        for replica in &self.all {
            eventually(|| {
                let ran = replica.run(&["status", "--json"]);
                let status: Value = serde_json::from_str(&ran.out).unwrap_or_default();
                let is_whole = status["replicas"]
                    .as_array()
                    .is_some_and(|all| all.len() == self.all.len());
                is_whole.then_some(()).ok_or(format!("{ran:#?}"))
            });
        }
        self.wait_for_leader(0, None)
    }

    /// An operator's machine, which knows the address of every replica.
    pub fn laptop(&self) -> Site {
        let mut laptop = Site::without_config();
        let urls = Vec::from_iter(
            self.all
                .iter()
                .map(|replica| format!("https://{}", replica.api_address)),
        );
        let fingerprint = text(&self[0].json(&["status"])["api"]["fingerprint"]).to_owned();

        laptop.env.extend([
            ("HOSTGATE_SERVER".into(), urls.join(", ")),
            ("HOSTGATE_FINGERPRINT".into(), fingerprint),
            ("HOSTGATE_TOKEN".into(), self[0].token(&["ada", "--role", "operator"])),
        ]);
        laptop
    }
}
