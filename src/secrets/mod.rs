//! References to secrets, and reading them. A secret that has been read cannot be printed or serialised.

pub mod commands;
pub mod hashing;
pub mod keyring;
mod keyring_parts;
pub mod masking;
mod reference;
mod resolve;
mod sources;
pub mod text;

pub use reference::SecretRef;
pub use resolve::resolve_logins;
pub use secrecy::{ExposeSecret, SecretString as Secret};

use crate::domain::connection::Logins;

/// The password and the private keys of one connection.
pub type Keys = Logins<Secret>;
