//! The Unix socket on which the engine serves its owner's other processes.

use std::io;
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

use super::{PrivateDir, private_temp_dir};

const SOCKET_NAME: &str = "engine.sock";
/// A little under the limit of every Unix system.
const LONGEST_SOCKET_PATH: usize = 100;

pub struct LocalListener {
    listener: UnixListener,
    path: PathBuf,
    /// Holds the socket if its usual path is too long.
    _short_folder: Option<PrivateDir>,
}

impl LocalListener {
    /// `private_dir` must be one that only its owner can enter, since that is the socket's whole access control.
    pub fn bind(private_dir: &Path) -> io::Result<Self> {
        let mut path = private_dir.join(SOCKET_NAME);
        let mut short_folder = None;
        if path.as_os_str().len() > LONGEST_SOCKET_PATH {
            let folder = private_temp_dir()?;
            path = folder.path().join(SOCKET_NAME);
            short_folder = Some(folder);
        }

        // An engine that was killed leaves its socket behind.
        let _ = std::fs::remove_file(&path);
        Ok(Self {
            listener: UnixListener::bind(&path)?,
            path,
            _short_folder: short_folder,
        })
    }

    pub fn address(&self) -> String {
        self.path.display().to_string()
    }

    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        let (stream, _) = self.listener.accept().await?;
        Ok(stream)
    }
}

pub fn connect_locally(builder: reqwest::ClientBuilder, address: &str) -> reqwest::ClientBuilder {
    builder.unix_socket(address)
}
