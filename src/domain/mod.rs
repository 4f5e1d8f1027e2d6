//! The model, and the rules about it as pure functions. Nothing here does I/O or reads the clock.

pub mod access;
pub mod address;
pub mod approvals;
pub mod attempt;
pub mod audit;
pub mod backoff;
pub mod callback;
pub mod checked;
pub mod choices;
mod claims;
pub mod connection;
pub mod expected;
pub mod facts;
pub mod handover;
pub mod health;
pub mod host;
pub mod job;
pub mod job_report;
pub mod lasting_host;
pub mod launch;
pub mod limit;
pub mod mac;
pub mod machine_notice;
pub mod name_pattern;
pub mod new_type;
pub mod outline;
pub mod output;
pub mod pending;
pub mod plan;
pub mod problem;
mod problem_code;
pub mod proof;
pub mod provision;
pub mod puppet;
pub mod ruling;
pub mod shift;
pub mod spreadsheet;
pub mod stages;
pub mod system_uuid;
pub mod text;
pub mod time;
pub mod type_choices;
pub mod variables;
pub mod warning;
pub mod yaml;

pub use problem::{Problem, ProblemKind, Result, Retry};
pub use problem_code::Code;

/// For `skip_serializing_if`, so that a record which uses no newer feature is stored and hashed as it always was.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Stores and sends a type as the text that its `Display` and `FromStr` agree on.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Property tests use one seed, so that a failure repeats on every machine.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(0x686f_7374),
        failure_persistence: None,
        ..Config::default()
    }
}
