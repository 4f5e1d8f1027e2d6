//! The named pipe on which the engine serves its owner's other processes.

use std::io;
use std::path::Path;

use futures_util::future::select_all;
use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};

/// A pipe has no backlog: a client that finds no free instance fails at once. So this many are kept free.
const FREE_INSTANCES: usize = 32;

pub struct LocalListener {
    name: String,
    free: Vec<NamedPipeServer>,
}

impl LocalListener {
    /// All users share one space of names. This one cannot be guessed, so nobody can make the pipe before we do.
    pub fn bind(_private_dir: &Path) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let name = format!(r"\\.\pipe\hostgate-{}", hex::encode(random));

        // The list of the first instance is that of the whole pipe. By default, it would let everyone read.
        let mut first = ServerOptions::new()
            .first_pipe_instance(true)
            .write_dac(true)
            .create(&name)?;
        super::access::make_pipe_private(&mut first)?;

        let mut listener = Self {
            name,
            free: vec![first],
        };
        listener.refill()?;
        Ok(listener)
    }

    fn refill(&mut self) -> io::Result<()> {
        while self.free.len() < FREE_INSTANCES {
            self.free.push(ServerOptions::new().create(&self.name)?);
        }
        Ok(())
    }

    pub fn address(&self) -> String {
        self.name.clone()
    }

    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        self.refill()?;
        let (outcome, index, _) = select_all(self.free.iter().map(|pipe| Box::pin(pipe.connect()))).await;

        let connected = self.free.remove(index);
        outcome.map(|()| connected)
    }
}

pub fn connect_locally(builder: reqwest::ClientBuilder, address: &str) -> reqwest::ClientBuilder {
    builder.windows_named_pipe(address)
}
