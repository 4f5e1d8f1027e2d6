//! Running as a service for a team, and losing nothing.
