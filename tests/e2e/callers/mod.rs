//! Every kind of caller, and input as people really send it.
