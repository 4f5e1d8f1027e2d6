//! The parsers of what callers send. They use nothing else of hostgate, so that tests/fuzz can build them alone.

pub mod ecdsa;
pub mod jwt;
pub mod signed_data;
#[cfg(test)]
mod tests;
pub mod tpm_public;
