//! Deciding, launching, following and cleaning up, on both backends.
