//! Minions' key pairs: making one here, and keeping encrypted copies, since Terraform asks for each at every plan.

use std::fs::File;
use std::path::{Path, PathBuf};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der, PublicKeyX509Der};
use aws_lc_rs::rsa::{KeySize, PrivateDecryptingKey};
use serde::{Deserialize, Serialize};

use super::keys::{fingerprint, to_pem};
use crate::config::salt::{DottedName, Keygen};
use crate::config::{Config, Home};
use crate::domain::{Problem, Result};
use crate::files::{self, blocking, read_json, write_json};
use crate::platform;
use crate::secrets::hashing::{random_hex, sha256, stretch};
use crate::secrets::{ExposeSecret, Secret, SecretRef, keyring};

/// In PEM.
pub struct Pair {
    pub private: Secret,
    pub public: String,
}

impl Pair {
    /// Of the size that a minion would make for itself.
    pub fn generate() -> Result<Self> {
        let encoded = PrivateDecryptingKey::generate(KeySize::Rsa2048).and_then(|key| {
            Ok((
                AsDer::<Pkcs8V1Der>::as_der(&key)?,
                AsDer::<PublicKeyX509Der>::as_der(&key.public_key())?,
            ))
        });
        let (private, public) = encoded.map_err(|_| Problem::unavailable("no RSA key could be made; try again"))?;
        let encode = |tag, der: &[u8]| to_pem(&pem::Pem::new(tag, der));
        Ok(Self {
            private: encode("PRIVATE KEY", private.as_ref()).into(),
            public: encode("PUBLIC KEY", public.as_ref()),
        })
    }

    /// From a folder as salt_generate_key.py left it.
    pub fn read_from(folder: &Path) -> Result<Option<Self>> {
        let [private, public] = ["private", "pub"].map(|name| files::read_if_present(&folder.join(name)));
        Ok(private?.zip(public?).map(|(private, public)| Self {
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
    /// Each copy has its own salt and so its own key, which is used once. That makes a fixed nonce safe.
    fn cipher(&self, id: &DottedName, secret: &Secret) -> Option<(LessSafeKey, Nonce, Aad<String>)> {
        let key = UnboundKey::new(&AES_256_GCM, &stretch(secret, &self.salt)).ok()?;
        let bound = Aad::from(format!("{id}\n{}", self.public));
        Some((
            LessSafeKey::new(key),
            Nonce::assume_unique_for_key([0; NONCE_LEN]),
            bound,
        ))
    }

    fn seal(pair: &Pair, id: &DottedName, secret: &Secret, salt: String) -> Option<Self> {
        let sealed = Self {
            public: pair.public.clone(),
            salt,
            private: String::new(),
        };
        let ((key, nonce, bound), mut bytes) = (sealed.cipher(id, secret)?, Vec::from(pair.private.expose_secret()));
        key.seal_in_place_append_tag(nonce, bound, &mut bytes).ok()?;
        Some(Self {
            private: hex::encode(bytes),
            ..sealed
        })
    }

    fn open(self, id: &DottedName, secret: &Secret) -> Option<Pair> {
        let ((key, nonce, bound), mut bytes) = (self.cipher(id, secret)?, hex::decode(&self.private).ok()?);
        let private = str::from_utf8(key.open_in_place(nonce, bound, &mut bytes).ok()?).ok()?;
        Some(Pair {
            private: private.into(),
            public: self.public,
        })
    }
}

/// Waits for its turn.
async fn lock(folder: &Path, name: &str) -> Result<File> {
    let (folder, path) = (folder.to_owned(), folder.join(format!(".lock-{name}")));
    blocking(move || {
        let opened = platform::create_private_dir(&folder).and_then(|()| File::create(path));
        let unusable = |error| Problem::io("write in", &folder, format!("{error}; set salt_keygen.directory"));
        opened.and_then(|file| file.lock().map(|()| file)).map_err(unusable)
    })
    .await
}

/// The place of one minion's copy, locked against other runs for as long as this lasts.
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
        let Keygen {
            directory,
            encrypt_with,
            ..
        } = config.salt_keygen.clone();
        let folder = directory.map_or_else(
            || home.state_dir().join("salt-keys"),
            |path| config.directory.join(path),
        );
        let (config_dir, keyring_name) = (config.directory.clone(), home.keyring_name("salt-keygen"));
        // Ids share sixteen locks, so that most runs go side by side and no file is left for each id.
        let _lock = lock(&folder, &sha256(id.as_str().as_bytes())[..1]).await?;
        Ok(Self {
            id,
            folder,
            config_dir,
            encrypt_with,
            keyring_name,
            _lock,
        })
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.id))
    }

    pub fn exists(&self) -> bool {
        self.path().exists()
    }

    /// What the copies are encrypted under. The keyring's is made when it is first needed.
    pub async fn secret(&self) -> Result<Secret> {
        if let Some(reference) = &self.encrypt_with {
            return reference.resolve(&self.config_dir).await;
        }
        let _one_maker = lock(&self.folder, "keyring").await?;
        let from_keyring = async {
            if keyring::find(&self.keyring_name).await?.is_none() {
                keyring::set(&self.keyring_name, random_hex::<32>()?.into()).await?;
            }
            keyring::get(&self.keyring_name).await
        };
        from_keyring
            .await
            .map_err(|problem| problem.about("salt_keygen.encrypt_with is not set"))
    }

    pub fn get(&self, secret: &Secret) -> Result<Option<Pair>> {
        let path = self.path();
        let unreadable = || {
            let fix = "bring back the secret that it was encrypted under (salt_keygen.encrypt_with, or the keyring's)";
            Problem::refused(format!("{} cannot be decrypted; {fix}", path.display()))
        };
        read_json::<Sealed>(&path)?
            .map(|sealed| sealed.open(&self.id, secret).ok_or_else(unreadable))
            .transpose()
    }

    pub fn put(&self, pair: &Pair, secret: &Secret) -> Result<()> {
        let sealed = Sealed::seal(pair, &self.id, secret, random_hex::<16>()?);
        write_json(
            &self.path(),
            &sealed.ok_or_else(|| Problem::unavailable("the pair could not be encrypted"))?,
        )
    }

    /// Returns whether there was one.
    pub fn remove(&self) -> Result<bool> {
        files::remove_if_present(&self.path())
    }
}
