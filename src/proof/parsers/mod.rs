//! The parsers of what callers send. Of hostgate they use only `net::ber`, so that tests/fuzz can build them alone.

pub mod ecdsa;
pub mod jwt;
pub mod sealed;
pub mod signed_data;
#[cfg(test)]
mod tests;
pub mod tpm_public;
