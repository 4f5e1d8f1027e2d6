//! Generates minions' key pairs, and keeps an encrypted copy of each because Terraform asks for it at every plan.

use std::fs::File;
use std::path::{Path, PathBuf};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der, PublicKeyX509Der};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rsa::{KeySize, PrivateDecryptingKey};
use serde::{Deserialize, Serialize};

use super::keys::{fingerprint, to_pem};
use crate::config::salt::DottedName;
use crate::config::{Config, Home};
use crate::domain::{Problem, Result};
use crate::files::{self, blocking, read_json, write_json};
use crate::platform;
use crate::secrets::hashing::{random_hex, sha256, stretch};
use crate::secrets::{ExposeSecret, Secret, SecretRef, keyring};

/// A minion's keys, in PEM.
pub struct Pair {
    pub private: Secret,
    pub public: String,
}

impl Pair {
    /// Generates a key of the size that a minion would generate for itself.
    pub fn generate() -> Result<Self> {
        let failed = |error: Unspecified| Problem::unavailable("no RSA key could be made; try again").caused_by(error);
        let key = PrivateDecryptingKey::generate(KeySize::Rsa2048).map_err(failed)?;
        let private = AsDer::<Pkcs8V1Der>::as_der(&key).map_err(failed)?;
        let public = AsDer::<PublicKeyX509Der>::as_der(&key.public_key()).map_err(failed)?;

        let encode = |tag, der: &[u8]| to_pem(&pem::Pem::new(tag, der));
        Ok(Self {
            private: encode("PRIVATE KEY", private.as_ref()).into(),
            public: encode("PUBLIC KEY", public.as_ref()),
        })
    }

    /// Reads a pair from a folder that salt_generate_key.py wrote.
    pub fn read_from(folder: &Path) -> Result<Option<Self>> {
        let private = files::read_if_present(&folder.join("private"))?;
        let public = files::read_if_present(&folder.join("pub"))?;

        Ok(private.zip(public).map(|(private, public)| Self {
            private: private.into(),
            public,
        }))
    }

    pub fn fingerprint(&self) -> Option<String> {
        fingerprint(&self.public)
    }
}

/// One copy's file. The id and the public key are bound to the private one, so neither can be swapped.
#[derive(Serialize, Deserialize)]
struct Sealed {
    public: String,
    salt: String,
    /// In hex: AES-256-GCM, under a key that PBKDF2 makes of the secret and the salt.
    private: String,
}

impl Sealed {
    fn seal(pair: &Pair, id: &DottedName, secret: &Secret, salt: String) -> Option<Self> {
        let key = encryption_key(secret, &salt)?;
        let mut bytes = Vec::from(pair.private.expose_secret());
        key.seal_in_place_append_tag(fixed_nonce(), associated_data(id, &pair.public), &mut bytes)
            .ok()?;

        Some(Self {
            public: pair.public.clone(),
            salt,
            private: hex::encode(bytes),
        })
    }

    fn open(self, id: &DottedName, secret: &Secret) -> Option<Pair> {
        let key = encryption_key(secret, &self.salt)?;
        let mut bytes = hex::decode(&self.private).ok()?;
        let private = key
            .open_in_place(fixed_nonce(), associated_data(id, &self.public), &mut bytes)
            .ok()?;

        Some(Pair {
            private: str::from_utf8(private).ok()?.into(),
            public: self.public,
        })
    }
}

fn encryption_key(secret: &Secret, salt: &str) -> Option<LessSafeKey> {
    let key = UnboundKey::new(&AES_256_GCM, &stretch(secret, salt)).ok()?;
    Some(LessSafeKey::new(key))
}

/// A fixed nonce is safe here. Each copy has its own salt, and therefore its own key, which encrypts only once.
fn fixed_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}

fn associated_data(id: &DottedName, public_key: &str) -> Aad<String> {
    Aad::from(format!("{id}\n{public_key}"))
}

/// Waits until no other process holds the lock of this name, and takes it.
async fn lock(folder: &Path, name: &str) -> Result<File> {
    let folder = folder.to_owned();
    let path = folder.join(format!(".lock-{name}"));

    blocking(move || {
        let unusable = |error: std::io::Error| {
            Problem::io("write in", &folder, format!("{error}; set salt_keygen.directory")).caused_by(error)
        };
        platform::create_private_dir(&folder).map_err(unusable)?;

        let file = File::create(path).map_err(unusable)?;
        file.lock().map_err(unusable)?;
        Ok(file)
    })
    .await
}

/// The file for the encrypted copy of one minion's pair. Other processes cannot use it until this is dropped.
pub struct KeptCopy {
    id: DottedName,
    folder: PathBuf,
    config_dir: PathBuf,
    encrypt_with: Option<SecretRef>,
    keyring_name: String,
    _lock: File,
}

impl KeptCopy {
    pub async fn lock(id: DottedName, home: &Home, config: &Config) -> Result<Self> {
        let settings = &config.salt_keygen;
        let folder = match &settings.directory {
            Some(path) => config.directory.join(path),
            None => home.state_dir().join("salt-keys"),
        };

        // All ids share sixteen locks, so that most runs go side by side and no file is left behind for each id.
        let id_hash = sha256(id.as_str().as_bytes());
        let lock = lock(&folder, &id_hash[..1]).await?;

        Ok(Self {
            id,
            folder,
            config_dir: config.directory.clone(),
            encrypt_with: settings.encrypt_with.clone(),
            keyring_name: home.keyring_name("salt-keygen"),
            _lock: lock,
        })
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.id))
    }

    pub fn exists(&self) -> bool {
        self.path().exists()
    }

    /// The secret that the copies are encrypted with.
    pub async fn secret(&self) -> Result<Secret> {
        if let Some(reference) = &self.encrypt_with {
            return reference.resolve(&self.config_dir).await;
        }

        // Without this lock, two processes could each create a secret, and one would be lost.
        let _keyring_lock = lock(&self.folder, "keyring").await?;
        let secret = self.keyring_secret().await;
        secret.map_err(|problem| problem.about("salt_keygen.encrypt_with is not set"))
    }

    /// Reads the secret in the keyring, and creates it if it is missing.
    async fn keyring_secret(&self) -> Result<Secret> {
        if keyring::find(&self.keyring_name).await?.is_none() {
            keyring::set(&self.keyring_name, random_hex::<32>()?.into()).await?;
        }
        keyring::get(&self.keyring_name).await
    }

    pub fn get(&self, secret: &Secret) -> Result<Option<Pair>> {
        let path = self.path();
        let Some(sealed) = read_json::<Sealed>(&path)? else {
            return Ok(None);
        };

        let Some(pair) = sealed.open(&self.id, secret) else {
            let fix = "restore the secret that it was encrypted with (salt_keygen.encrypt_with, or the keyring's)";
            return Err(Problem::refused(format!(
                "{} cannot be decrypted; {fix}",
                path.display()
            )));
        };
        Ok(Some(pair))
    }

    pub fn put(&self, pair: &Pair, secret: &Secret) -> Result<()> {
        let salt = random_hex::<16>()?;
        let sealed = Sealed::seal(pair, &self.id, secret, salt)
            .ok_or_else(|| Problem::unavailable("the key pair could not be encrypted; try again"))?;

        write_json(&self.path(), &sealed)
    }

    /// Returns whether there was a copy.
    pub fn remove(&self) -> Result<bool> {
        files::remove_if_present(&self.path())
    }
}
